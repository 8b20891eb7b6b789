"""DuplexSLA's layout: a dialogue cut into 160 ms blocks of three channels.

A block holds two user frames, the assistant's text anchor with four speech tokens, and a budget of action tokens.
`interleaved` puts blocks in the paper's token order, and `folded` in the default model's.
"""

import json
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from bothways.clock import BLOCK_S, TICK_S, TICKS_PER_BLOCK, block_at, end_of
from bothways.dialogue import Action, Dialogue, Note, NoteKind, Reply, Speech, Word
from bothways.layouts.vocabulary import Mark, Vocabulary
from bothways.voices.phones import SILENT

NOTE_MARKS: dict[NoteKind, Mark] = {kind: Mark[kind.upper()] for kind in get_args(NoteKind)}
LONGEST_SIGNATURE = 120
LONGEST_NOTE = 256
MOST_WAITING_NOTES = 256
LABELS = (Mark.RESPONSE, Mark.INTERRUPT, Mark.BACKCHANNEL, Mark.OVERHEARD)


@dataclass(frozen=True)
class Settings:
    action_budget: int = 32
    """Action tokens in one block. The rest wait for the next."""
    words_ahead: int | None = 3
    """How far the text runs ahead of the sound. With None it is written one token a block."""
    overhears: bool = True
    """Whether the backbone may dismiss words as meant for someone else. One of format 1 was not taught to."""


PAPER = Settings(action_budget=10, words_ahead=None)


@dataclass
class Block:
    frames: tuple[bytes, ...] = (b"", b"")
    notes: list[list[int]] = field(default_factory=list)
    heard: list[int] = field(default_factory=list)
    """The reading of the user's open words, whole."""
    speaking: bool = False
    text: list[int] = field(default_factory=list)
    speech: tuple[int, ...] = ()
    actions: list[int] = field(default_factory=list)


def result_text(output: Any) -> str:
    """A tool's output as the backbone reads it: `room: kitchen, on: true`."""
    if isinstance(output, dict):
        return ", ".join(f"{key}: {result_text(value)}" for key, value in output.items()) or "ok"
    if isinstance(output, list):
        return ", ".join(map(result_text, output)) or "none"
    return output if isinstance(output, str) else json.dumps(output)


def pronounce(word: str) -> Sequence[int]:
    from bothways.voices import lexicon  # the token orders are also used where no voice is installed

    return lexicon.pronounce(word)


class Layout:
    def __init__(
        self, vocabulary: Vocabulary, settings: Settings, phones: Callable[[str], Sequence[int]] = pronounce
    ) -> None:
        self.vocabulary, self.settings, self._phones = vocabulary, settings, phones
        self.silent = vocabulary.speech([SILENT] * TICKS_PER_BLOCK)

    def note(self, kind: NoteKind, text: str) -> list[int]:
        return [self.vocabulary[NOTE_MARKS[kind]], *self.vocabulary.words(text)]

    def admitted_note(self, kind: NoteKind, text: str, waiting: int) -> list[int]:
        """An application's text, which is refused if it is too long or too many are `waiting`."""
        if len(note := self.note(kind, text)) > LONGEST_NOTE:
            raise ValueError(f"the text takes {len(note)} tokens, and at most {LONGEST_NOTE} fit")
        if waiting >= MOST_WAITING_NOTES:
            raise ValueError(f"{MOST_WAITING_NOTES} texts are already waiting for the next block of audio")
        return note

    def reply(self, text: str) -> list[int]:
        return [self.vocabulary[Mark.ASSISTANT], *self.vocabulary.words(text), self.vocabulary[Mark.END]]

    def signature(self, text: str) -> list[int]:
        return [self.vocabulary[Mark.TOOL], *self.vocabulary.words(text)][:LONGEST_SIGNATURE]

    def action(self, action: Action) -> list[int]:
        from bothways.tools.tool import call_text  # as for `pronounce`

        v = self.vocabulary
        if action.arguments is None:
            return [v[Mark[action.name.upper()]]]
        call = v.encode(call_text(action.name, action.arguments))
        return [v[Mark.PLAN], *v.words(action.plan), v[Mark.CALL_BEGIN], *call, v[Mark.CALL_END]]

    def read_action(self, tokens: Sequence[int], t: float) -> Action:
        if len(tokens) == 1:
            return Action(t, Mark(tokens[0] - self.vocabulary.text_tokens).name.lower())
        split = tokens.index(self.vocabulary[Mark.CALL_BEGIN])
        call = json.loads(self.vocabulary.decode(tokens[split:]))
        return Action(t, call["function"], call["arguments"], self.vocabulary.decode(tokens[:split])[1:])

    def blocks(self, dialogue: Dialogue, transcript: Sequence[tuple[float, list[int]]] = ()) -> list[Block]:
        """Everything but what is heard, which is the ear's to fill in. Blocks are added until all is written.

        The words of a `transcript` join the action channel's queue at their times.
        """
        blocks: list[Block] = []

        def at(index: int) -> Block:
            blocks.extend(Block(speech=self.silent) for _ in range(index + 1 - len(blocks)))
            return blocks[index]

        at(block_at(dialogue.seconds))
        for note in dialogue.notes:
            at(block_at(note.t)).notes.append(self.note(note.kind, note.text))
        for reply in dialogue.assistant:
            for index, (text, speech) in enumerate(self.spoken(reply), block_at(reply.start)):
                block = at(index)
                block.speaking, block.text, block.speech = True, text, speech
        # First in, first out: an action begins in its own block or after the one before it, whichever is later.
        index = 0
        queue = [*transcript, *((action.t, self.action(action)) for action in dialogue.actions)]
        for t, tokens in sorted(queue, key=lambda entry: entry[0]):
            index = max(index, block_at(t))
            for token in tokens:
                index += len(at(index).actions) == self.settings.action_budget
                at(index).actions.append(token)
        return blocks

    def spoken(self, reply: Reply) -> Iterator[tuple[list[int], tuple[int, ...]]]:
        """The text and speech tokens of each block of a reply."""
        v, ahead = self.vocabulary, self.settings.words_ahead
        pieces = [v.words(word.text) for word in reply.words]
        pieces[-1].append(v[Mark.END])
        waiting = deque((index, token) for index, tokens in enumerate(pieces) for token in tokens)
        phones = [SILENT] * (round((reply.words[-1].end - reply.start) / TICK_S) + 2 * TICKS_PER_BLOCK)
        for word in reply.words:
            first, last = (round((t - reply.start) / TICK_S) for t in (word.start, word.end))
            sounds = self._phones(word.text) or [SILENT]
            phones[first:last] = [sounds[tick * len(sounds) // (last - first)] for tick in range(last - first)]
        step = begun = 0
        while (now := reply.start + step * BLOCK_S) < reply.end - 1e-6 or (waiting and reply.stop is None):
            while begun < len(reply.words) and reply.words[begun].start < now + BLOCK_S:
                begun += 1
            text: list[int] = []
            while waiting and (not text if ahead is None else waiting[0][0] < begun + ahead):
                text.append(waiting.popleft()[1])
            sound = phones[step * TICKS_PER_BLOCK :][:TICKS_PER_BLOCK]
            yield text, v.speech(sound) if len(sound) == TICKS_PER_BLOCK else self.silent
            step += 1

    def dialogue(self, blocks: Sequence[Block]) -> Dialogue:
        """Blocks read back. Times fall on block ends, and the words of a turn all span the whole of it."""
        v, dialogue = self.vocabulary, Dialogue(end_of(len(blocks) - 1))
        kinds = {v[mark]: kind for kind, mark in NOTE_MARKS.items()}
        action: list[int] = []
        for index, block in enumerate(blocks):
            dialogue.notes += [Note(end_of(index), kinds[note[0]], v.decode(note)[1:]) for note in block.notes]
            for token in block.actions:
                if not action:
                    began = end_of(index)
                action.append(token)
                if v.mark(token) in (*LABELS, Mark.CALL_END):
                    dialogue.actions.append(self.read_action(action, began))
                    action = []
        for first, last in _runs([block.speaking for block in blocks]):
            text = [token for block in blocks[first:last] for token in block.text]
            words = [Word(word, end_of(first), end_of(last)) for word in v.decode(text).split()]
            dialogue.assistant.append(Reply(words, end_of(first), None if v[Mark.END] in text else end_of(last)))
        for first, last in _runs([bool(block.heard) for block in blocks]):
            span = end_of(first), end_of(last - 1)
            dialogue.user.append(Speech(*span, [Word(w, *span) for w in v.decode(blocks[last - 1].heard).split()]))
        return dialogue


def _runs(flags: list[bool]) -> Iterator[tuple[int, int]]:
    edges = [i for i, pair in enumerate(zip([False, *flags], [*flags, False], strict=True)) if pair[0] != pair[1]]
    return zip(edges[::2], edges[1::2], strict=True)
