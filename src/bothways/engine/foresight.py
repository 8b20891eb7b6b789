"""What the backbone will most likely be asked next, so that few passes answer it all. It decides nothing."""

import copy
from collections.abc import Iterator
from functools import partial
from itertools import chain

from bothways.backbone.tree import Path
from bothways.clock import TICKS_PER_BLOCK
from bothways.dialogue import CHECKING, ON_IT
from bothways.ears.cues import SILENT_DB, Cues
from bothways.engine.decoder import Decoder
from bothways.engine.drafter import CallDrafter
from bothways.layouts.folded import Context, Slot
from bothways.layouts.sla import Layout
from bothways.layouts.vocabulary import Mark
from bothways.voices.speech import Speech

PREPARE_ABOVE = 0.003
"""In a pause, the chance of starting from which the reply's first words are worth passes of their own."""
PREPARING_PASSES = 2
_ASK_FOR_A_REPLY = (Mark.RESULT, Mark.TYPED, Mark.PROMPT)


class Foresight:
    def __init__(self, layout: Layout, context: Context, cues: Cues, decoder: Decoder, calls: CallDrafter) -> None:
        self._layout, self._v = layout, layout.vocabulary
        self._context, self._cues, self._decoder, self._calls = context, cues, decoder, calls
        self._acknowledgements = [layout.reply(text)[1:] for text in (ON_IT, CHECKING)]
        self.start_chance = 0.0

    def before_turn(self, speech: Speech | None, is_composed: bool) -> None:
        self._decoder.riders = partial(self._riders, speech, is_composed, has_sounded=False)

    def after_sound(self, speech: Speech | None, is_composed: bool) -> None:
        self._decoder.riders = partial(self._riders, speech, is_composed, has_sounded=True)

    def forget(self) -> None:
        self._decoder.riders = tuple

    def close_block(self) -> None:
        """A reply is prepared while the backbone is not yet sure that it is due."""
        if self.start_chance > PREPARE_ABOVE and not self._context.reply and (slot := self._next_reply()):
            for _ in range(PREPARING_PASSES):
                self._decoder.prepare(self._opening(slot))
        self.start_chance = 0
        self.forget()

    def _opening(self, slot: Slot) -> Path:
        """A reply's first words. If they only acknowledge a request, also the call that will follow them."""
        v, decoder = self._v, self._decoder
        words = decoder.ahead(slot, [v[Mark.ASSISTANT]])[len(slot.path) :]
        for usual in self._acknowledgements:
            if words and words[: len(usual)] == usual[: len(words)]:
                if decoder.cache.missing(path := [*slot.path, *usual, v[Mark.PLAN]]):
                    return path
                verb = decoder.best(Slot(path, v.plan_tokens))
                request = v.decode(self._context.heard) or self._request()
                return [*path, verb, *self._calls.guess([v[Mark.PLAN], verb], request)]
        return [*slot.path, *words]

    def _riders(self, speech: Speech | None, is_composed: bool, has_sounded: bool) -> Iterator[Path]:
        """This block if nothing changes, the text, and the next two blocks if the user stays quiet."""
        context, cues = self._context, copy.copy(self._cues)
        if not has_sounded:
            yield self._sounded(context, speech, 0)
        elif context.call:
            yield context.after_call(self._calls.guess(context.call, self._request()))
            return
        elif context.begins_answer:
            yield [*context.history(), self._v[Mark.PLAN]]
        yield from self._text(is_composed)
        is_writing = speech and not has_sounded and is_composed and speech.wants_text
        if context.heard or context.answered or cues.quiet < TICKS_PER_BLOCK or is_writing:
            return
        cues.hear([False] * TICKS_PER_BLOCK, [SILENT_DB] * TICKS_PER_BLOCK, talking=speech is not None)
        (later := copy.copy(context)).open_block([], cues.frames())
        yield from (self._sounded(later, speech, blocks - has_sounded) for blocks in (1, 2))

    def _request(self) -> str:
        """The user's words, if they are among the last few entries."""
        asking = (self._v[Mark.USER], self._v[Mark.TYPED])
        return next((self._v.decode(entry) for entry in self._context.entries[:-4:-1] if entry[0] in asking), "")

    def _sounded(self, context: Context, speech: Speech | None, later: int) -> Path:
        slot = context.turn()
        tokens = self._v.speech(speech.upcoming(later)) if speech else self._layout.silent
        return [*slot.path, (int(slot.among[0]), *tokens)]

    def _text(self, is_composed: bool) -> Iterator[Path]:
        context = self._context
        if context.reply and context.reply[-1] != self._v[Mark.END]:
            if is_composed:
                yield self._decoder.ahead(context.text(), context.reply)
        elif slot := self._next_reply():
            yield self._decoder.ahead(slot, [self._v[Mark.ASSISTANT]])

    def _next_reply(self) -> Slot | None:
        """The question for its first word, if something waits for an answer."""
        context, v = self._context, self._v
        is_paused = context.heard and self._cues.quiet and not context.reply
        is_asked = not context.heard and context.entries and v.mark(context.entries[-1][0]) in _ASK_FOR_A_REPLY
        if not (is_paused or is_asked):
            return None
        heard = [v[Mark.USER], *context.heard] if context.heard else []
        return Slot([v.first, *chain(*context.entries), *heard, v[Mark.ASSISTANT]], v.reply_tokens)
