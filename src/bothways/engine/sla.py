"""A call in DuplexSLA's own order: features in, and text, labels, calls and the user's transcript out."""

from collections import deque
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from bothways.backbone.sequence import Head, Input
from bothways.card import BACKBONE, FRONT, SlaCard
from bothways.clock import BLOCK_S, VOICE_BLOCK, Audio, end_of
from bothways.dialogue import NoteKind
from bothways.ears.features import FeatureEar
from bothways.engine.errands import Errands, Event
from bothways.engine.mouths import Wording
from bothways.engine.parts import Stage
from bothways.engine.sla_actions import Actions
from bothways.engine.writer import LONGEST_REPLY
from bothways.layouts.channels import LONGEST_ANCHOR, Channels
from bothways.layouts.folded import Context
from bothways.layouts.interleaved import At, Floor, State
from bothways.layouts.program import Decoder, Heads
from bothways.layouts.sla import LONGEST_NOTE
from bothways.layouts.vocabulary import Mark, Vocabulary
from bothways.tools.grammar import CallGrammar
from bothways.tools.home import Home
from bothways.tools.tool import Tool
from bothways.voices.speech import Speech
from bothways.weights import readable


def load_parts(folder: Path, card: SlaCard) -> tuple[FeatureEar, "SlaOrder"]:
    with readable(folder / FRONT):
        ear = FeatureEar(load_file(folder / FRONT))
    return ear, SlaOrder(folder / BACKBONE / "tokenizer.json", card)


class SlaOrder:
    name, block_s = "sla", BLOCK_S

    def __init__(self, tokenizer_file: Path, card: SlaCard) -> None:
        self.card, self.channels = card, Channels(v := Vocabulary(tokenizer_file), card.form)
        self.heads, self.grammar = Heads(self.channels.order, v.reply_tokens[:-1]), CallGrammar(tokenizer_file)
        self.longest_block = self.channels.longest_block + LONGEST_NOTE
        self.has_tools = card.form.task == "dialogue"
        self.built_in = [tool.signature for tool in Home(now=datetime.now).tools()]
        """These are learned, and not shown."""

    def open(self, stage: Stage) -> "SlaScript":
        return SlaScript(self, stage)


class SlaScript:
    def __init__(self, order: SlaOrder, stage: Stage) -> None:
        self._order, self._stage, self._channels = order, stage, order.channels
        self._layout, self._v = order.channels.layout, order.channels.vocabulary
        self._decoder = Decoder(order.heads, stage.stream)
        self._results = Context(self._layout)
        self.errands = Errands(self._layout, self._results, None, stage.event, stage.result_blocks, stage.remote_tools)
        self.errands.offer(stage.tools)
        self._actions = Actions(order.channels, order.grammar, self._decoder, self.errands, stage.event)
        self._notes: deque[list[int]] = deque()
        self._instructions: list[str] = []
        self._tools: Sequence[Tool] = ()
        self._reply: _Reply | None = None

    @property
    def idle(self) -> bool:
        return not (self._reply or self._decoder.state.call)

    @property
    def hearing(self) -> str:
        return self._actions.open_words

    def pinned(self) -> list[int]:
        try:
            prompt = self._prompt(self._instructions)
        except ValueError:
            self._stage.tools = self._tools
            self.errands.offer(self._tools)
            raise
        self._tools = self._stage.tools
        return prompt

    def tell(self, kind: NoteKind, text: str) -> None:
        if kind == "instructions":
            stream, before = self._stage.stream, self._prompt(self._instructions, self._tools)
            stream.restart([*self._prompt([*self._instructions, text]), *stream.history[len(before) :]])
            self._instructions.append(text)
            self._tools = self._stage.tools
            return
        self._notes.append(self._layout.admitted_note(kind, text, len(self._notes)))

    def hush(self) -> None:
        self._reply = None

    def close(self) -> Iterator[Event]:
        yield from self._actions.settle()
        yield from self.errands.close()

    def step(self, heard: Sequence[Input], block: int) -> Iterator[Audio | Event]:
        decoder = self._decoder
        decoder.patience = -self._order.card.silence_penalty[self._stage.eagerness]
        yield from self.errands.collect(block)
        decoder.may_call = self.errands.ledger.has_room
        decoder.open(heard, self._take_notes())
        if self._reply and self._reply.speech.done:
            self._reply = None
            yield self._stage.event("reply", status="done")
        self._write_anchor()
        yield from self._speak(block)
        while decoder.state.at is not At.USER:
            self._advance()
        yield from self._actions.report(block)

    def _prompt(self, instructions: Sequence[str], tools: Sequence[Tool] | None = None) -> list[int]:
        signatures = [tool.signature for tool in (self._stage.tools if tools is None else tools)]
        shown = () if signatures == self._order.built_in else signatures
        prompt, room = (
            self._channels.prompt(self._channels.form.task, shown, instructions),
            self._order.card.context // 2,
        )
        if len(prompt) > room:
            raise ValueError(f"instructions and tools take {len(prompt)} tokens, and at most {room} fit")
        return prompt

    def _take_notes(self) -> list[list[int]]:
        """As many as one block has room for."""
        for waiting in (self._results.entries, self._actions.failed):
            self._notes += waiting
            waiting.clear()
        notes: list[list[int]] = []
        while self._notes and sum(map(len, notes)) + len(self._notes[0]) <= LONGEST_NOTE:
            if (note := self._notes.popleft())[0] == self._v[Mark.TYPED]:
                self.errands.ledger.hear(self._v.decode(note).strip())
            notes.append(note)
        return notes

    def _advance(self, first: Head | None = None) -> None:
        """Up to the next slot that the voice or the grammar has a say in. A quiet block has none."""
        decoder = self._decoder

        def is_shared(state: State) -> bool:
            return state.at is At.SPEECH or decoder.is_in_json(state)

        if decoder.is_in_json(decoder.state):
            self._actions.write_json()
        else:
            decoder.run(is_shared, first)

    def _write_anchor(self) -> None:
        """The backbone's turn decision, unless the reply is over or the application has overruled it."""
        decoder, stage, of = self._decoder, self._stage, self._order.heads.of
        first, floor = None, decoder.state.floor
        if decoder.is_calling(decoder.state):
            pass
        elif not self._reply and floor is not Floor.QUIET:
            first = of(False, Mark.SILENCE)
        elif not self._reply and (stage.is_asked or stage.is_held):
            first = of(True) if stage.is_asked else of(False, Mark.SILENCE)
        elif self._reply and self._reply.tokens > LONGEST_REPLY and floor is Floor.WRITING:
            first = of(False, Mark.END)
        self._advance(first)
        while decoder.state.at is At.ANCHOR:
            self._advance()

    def _speak(self, block: int) -> Iterator[Audio | Event]:
        decoder, stage, reply = self._decoder, self._stage, self._reply
        if decoder.state.at is not At.SPEECH:
            self._reply = None
            if reply:
                yield stage.event("reply", status="interrupted")
            yield reply.speech.cut() if reply else np.zeros(VOICE_BLOCK, np.float32)
            return
        if not reply and decoder.said:
            assert stage.voice
            self._reply = reply = _Reply(stage.voice.open(stage.seed, stage.pronunciations), self._v)
            self._actions.began_reply(block)
            yield stage.event("reply", status="started")
        tokens, audio = self._layout.silent, np.zeros(VOICE_BLOCK, np.float32)
        if reply and self._write_ahead(reply):
            sound = reply.speech.step()
            tokens, audio = self._v.speech(sound.tokens), sound.audio
            if sound.words:
                text = " ".join(word for word, _ in sound.words)
                yield stage.event("said", t=end_of(block) + sound.words[0][1], text=text)
        yield audio
        for token in tokens:
            decoder.force(token)

    def _write_ahead(self, reply: "_Reply") -> bool:
        """Give the voice this block's text, and more if the form allows it. Returns whether it can go on."""
        decoder = self._decoder
        reply.write(decoder.said)
        may_add = self._channels.form.words_ahead and decoder.block.text == decoder.said
        while may_add and reply.speech.wants_text and (count := len(decoder.said)) < LONGEST_ANCHOR:
            decoder.run(lambda _: True, self._order.heads.of(True, Mark.END))
            reply.write(decoder.said[count:])
        reply.has_begun = reply.has_begun or not reply.speech.wants_text
        return reply.has_begun


class _Reply:
    def __init__(self, speech: Speech, vocabulary: Vocabulary) -> None:
        self.speech, self.tokens, self.has_begun = speech, 0, False
        self._wording, self._end = Wording(vocabulary), vocabulary[Mark.END]

    def write(self, tokens: Sequence[int]) -> None:
        self.tokens += len(tokens)
        self.speech.write(self._wording.add(tokens))
        if self._end in tokens:
            self.speech.end()
