"""A timed dialogue as questions for the backbone, with the right answers and their weights.

The loss is the papers' weighted cross-entropy: plain silence counts a tenth, and a change of turn about ten. Here a
tenth of the plain blocks are drawn, which is the same on average and ten times cheaper, and a change of turn is spread
over the three or so blocks in which it is due. Which blocks are drawn depends only on what the model can see.
"""

import copy
import random
from collections.abc import Iterator
from dataclasses import dataclass

from bothways.clock import TICKS_PER_BLOCK, block_at, end_of
from bothways.data.hearing import SimulatedEar
from bothways.dialogue import Dialogue, Reply
from bothways.ears.cues import Cues
from bothways.layouts.folded import Context, Slot
from bothways.layouts.sla import Block, Layout
from bothways.layouts.vocabulary import Mark

SILENCE_SHARE = 0.1
CHOICE_WEIGHT = 10 / 3
CALL_WEIGHT = 1.5
WAITED_TICKS = 64


@dataclass(frozen=True)
class Lesson:
    slot: Slot
    answer: int
    weight: float = 1.0


def lessons(layout: Layout, dialogue: Dialogue, ear: SimulatedEar, rng: random.Random) -> Iterator[Lesson]:
    return (lesson for _, lesson in timed_lessons(layout, dialogue, ear, rng))


def timed_lessons(
    layout: Layout, dialogue: Dialogue, ear: SimulatedEar, rng: random.Random, share: float = 1
) -> Iterator[tuple[float, Lesson]]:
    """Each with the end of its block. A `share` below 1 draws fewer blocks of every kind."""
    v, context, cues = layout.vocabulary, Context(layout, dialogue.tools, dialogue.backend), ear.cues
    blocks = layout.blocks(dialogue)
    changes, actions_due = _due(dialogue)
    replies = {block_at(reply.start): reply for reply in dialogue.assistant}
    stops = {block_at(reply.stop): reply for reply in dialogue.assistant if reply.stop is not None}

    def step(index: int, block: Block) -> Iterator[Lesson]:
        for note in block.notes:
            context.note(note)
        ear.hear(talking=context.reply is not None)
        context.open_block(v.words(cues.reading), cues.frames())
        if drawn := rng.random() < share * _share(context, cues, layout):
            slot = context.turn()
            yield Lesson(slot, slot.among[index in changes], CHOICE_WEIGHT)

        anchor = Mark.PAD if context.reply else Mark.SILENCE
        if index in stops:
            anchor = Mark.STOP
            context.stop(_said(stops[index], end_of(index)))
        elif index in replies:
            anchor = Mark.START
            if replies[index].due is not None and context.heard:
                yield from _had_it_waited(layout, context, cues, rng, share)
            context.start()
        for token in block.text:
            reply = replies[max(start for start in replies if start <= index)]
            if reply.due is not None and not reply.dictated:
                yield Lesson(context.text(), token)
            context.write(token)
        context.sound(v[anchor], block.speech)

        asked = anchor is Mark.START or (drawn and rng.random() < _action_share(context, cues, layout))
        yield from _actions(layout, context, block, actions_due.get(index), asked)
        if context.reply and index + 1 not in stops and not (index + 1 < len(blocks) and blocks[index + 1].speaking):
            context.finish()
        context.close_block(cues.quiet)
        if cues.reading and not context.heard:
            ear.settle(context.answered)

    return ((end_of(index), lesson) for index, block in enumerate(blocks) for lesson in step(index, block))


def _had_it_waited(layout: Layout, context: Context, cues: Cues, rng: random.Random, share: float) -> Iterator[Lesson]:
    """The quiet blocks that would have followed a finished turn, had no reply begun.

    Without them, long quiet would be seen mostly in hesitations, and a model that missed its moment would never speak.
    """
    later, frames = copy.copy(cues), cues.frames()
    while later.quiet < WAITED_TICKS:
        later.hear([False] * TICKS_PER_BLOCK, [0] * TICKS_PER_BLOCK, talking=False)
        later.unread = 0
        context.open_block(context.heard, later.frames())
        if rng.random() < share * _share(context, later, layout):
            slot = context.turn()
            yield Lesson(slot, slot.among[1], CHOICE_WEIGHT)
    context.open_block(context.heard, frames)


def _actions(layout: Layout, context: Context, block: Block, due: Mark | None, asked: bool) -> Iterator[Lesson]:
    v = layout.vocabulary
    for token in block.actions:
        mark, slot = v.mark(token), context.action()
        if context.call:
            if mark is not Mark.CALL_END:
                yield Lesson(slot, token, CALL_WEIGHT)
        elif asked and token in slot.among:
            yield Lesson(slot, token, CHOICE_WEIGHT)
        context.act(token)
        asked, due = asked or mark is Mark.CALL_END, None
    if asked and not context.call and len(block.actions) < layout.settings.action_budget:
        slot = context.action()
        yield Lesson(slot, v[due] if due and v[due] in slot.among else v[Mark.ACTION_END], CHOICE_WEIGHT)


def _due(dialogue: Dialogue) -> tuple[set[int], dict[int, Mark]]:
    """The blocks in which it is right to start or stop, and those in which an action is right but has not come."""
    changes: set[int] = set()
    for reply in dialogue.assistant:
        if reply.due is not None:
            changes.update(range(block_at(reply.due), block_at(reply.start) + 1))
        if reply.stop_due is not None:
            changes.update(range(block_at(reply.stop_due), block_at(reply.end) + (reply.stop is not None)))
    return changes, {
        index: Mark[action.name.upper()] if action.arguments is None else Mark.PLAN
        for action in dialogue.actions
        if action.due is not None
        for index in range(block_at(action.due), block_at(action.t))
    }


def _share(context: Context, cues: Cues, layout: Layout) -> float:
    """The chance that a block is trained on."""
    if _goes_on(cues):
        return 0.7
    if context.reply:
        if context.heard:
            return 0.3 if cues.quiet < 2 else 0.7 if cues.quiet < 12 else 0.3
        if cues.quiet < 4 or _last(context, layout) is Mark.RESULT:
            return 0.2
        return SILENCE_SHARE if cues.talking < 24 else SILENCE_SHARE / 10
    if context.heard:
        return SILENCE_SHARE / 2 if cues.quiet < 2 else 0.7 if cues.quiet < 12 else 0.2 if cues.quiet < 28 else 0.06
    if _last(context, layout) in (Mark.RESULT, Mark.TYPED, Mark.PROMPT, Mark.PLAN):
        return 0.35
    return SILENCE_SHARE / 4


def _action_share(context: Context, cues: Cues, layout: Layout) -> float:
    """The chance that a drawn block's action channel is trained on too."""
    if _goes_on(cues) or (_last(context, layout) is Mark.RESULT and not context.heard):
        return 1
    return 0.8 if context.reply else 0.5 if context.heard else 0.1


def _goes_on(cues: Cues) -> bool:
    """Whether a second request may have just begun. Such blocks are rare, so more of them are drawn."""
    return cues.quiet < 8 and not {"and", "then", "also"}.isdisjoint(cues.reading.split()[2:][-2:])


def _last(context: Context, layout: Layout) -> Mark | None:
    return layout.vocabulary.mark(context.entries[-1][0]) if context.entries else None


def _said(reply: Reply, until: float) -> str:
    return " ".join(word.text for word in reply.words if word.start < until)
