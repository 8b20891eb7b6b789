"""One conversation, stepped a block at a time. All of its state is here or in its parts; the model holds none."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bothways.audio import Resampler
from bothways.backbone.tree import Path
from bothways.clock import EAR_BLOCK, EAR_RATE, TICK_S, VOICE_BLOCK, VOICE_RATE, Audio, end_of
from bothways.dialogue import Action
from bothways.ears.cues import Senses
from bothways.ears.echo import Canceller
from bothways.ears.whisper import Ear
from bothways.engine.actions import ActionChannel
from bothways.engine.decoder import Decoder
from bothways.engine.delegation import Delegation
from bothways.engine.errands import Errands, Event
from bothways.engine.memory import Memory
from bothways.engine.toolbox import Toolbox
from bothways.engine.writer import compose, hand_over, take_down
from bothways.layouts.folded import Context
from bothways.layouts.sla import LONGEST_NOTE
from bothways.layouts.vocabulary import Mark
from bothways.tools.home import Home
from bothways.tools.shortlist import SHORTLIST, Shortlist
from bothways.tools.tool import Tool
from bothways.voices.speech import Speech

if TYPE_CHECKING:
    from bothways.model import Model
    from bothways.tools.backend import Backend


class Conversation:
    """`tools` are the application's own, and None stands for those of `home`."""

    def __init__(
        self,
        model: "Model",
        tools: Sequence[Tool] | None,
        home: Home | None,
        backend: "Backend | None",
        *,
        seed: int,
        start_above: float,
        senses: Senses,
        result_blocks: int | None,
        remote_tools: bool,
    ) -> None:
        self._model, self._layout, self._v = model, model.layout, model.layout.vocabulary
        self._seed, self._start_above, self._home = seed, start_above, home
        self._hands_over_all = bool(backend and backend.everything)
        shortlist = None if tools is None else Shortlist(tools)
        reader = model.reader.expecting(shortlist.phrases) if shortlist else model.home_reader
        self.ear = Ear(reader, model.voicing, model.ending, senses)
        self._canceller, self._loopback = Canceller(), Resampler(VOICE_RATE, EAR_RATE)
        self._played = np.zeros(EAR_BLOCK, np.float32)
        signatures = shortlist.always if shortlist else ()
        self.context = context = Context(
            self._layout, signatures, ("all" if backend.everything else "hard") if backend else None
        )
        offered = home.tools() if home else tools or ()
        self.errands = Errands(self._layout, context, offered, backend, self.event, result_blocks, remote_tools)
        self._ledger = self.errands.ledger
        self._decoder = Decoder(model.backbone, model.drafter, seed)
        self.memory = Memory(self._v, context, self._decoder.cache)
        self._toolbox = Toolbox(self._layout, context, shortlist) if shortlist else None
        self._actions = ActionChannel(
            self._layout, model.grammar, context, self._decoder, self._ledger, model.card.act_above, self._toolbox
        )
        self._speech: Speech | None = None
        self._dictation: Delegation | None = None
        self.notes: deque[list[int]] = deque()
        """Text from the application, waiting for the next block."""
        self._heard_from = 0.0
        self.blocks = 0

    def prefill(self) -> None:
        self._decoder.cache.feed([self.context.history()])

    def close(self) -> Iterator[Event]:
        yield from self._settle()
        yield from self.errands.close()

    def step(self, block: Audio) -> Iterator[Audio | Event]:
        context, cues = self.context, self.ear.cues
        yield from self._listen(block)
        words = yield from self._speak()
        for action in self._actions.write(end_of(self.blocks)):
            yield from self._act(action)
        if words:
            self.errands.transcript.add("assistant", text := " ".join(word for word, _ in words))
            yield self.event("said", t=end_of(self.blocks) + words[0][1], text=text)
        context.close_block(cues.quiet)
        if not context.heard:
            yield from self._settle()
        if self._speech and self._speech.done:
            context.finish()
            yield from self._end_reply("done")
        self.memory.tidy(idle=not (context.reply or context.call or (context.heard and cues.quiet)))
        writing = [context.text().path] if context.reply else []
        self._decoder.close_block([context.open_words(), self.memory.refilling, *writing])
        self.blocks += 1

    def _listen(self, block: Audio) -> Iterator[Event]:
        """The user's segment: results and other text, the reading, and the frames."""
        context, cues = self.context, self.ear.cues
        yield from self.errands.collect(self.blocks)
        if self._home and (news := self._home.news()):
            self.notes.append(self._layout.note("prompt", news)[:LONGEST_NOTE])
        while self.notes:
            if (note := self.notes.popleft())[0] == self._v[Mark.TYPED]:
                self._ledger.hear(typed := self._v.decode(note).strip())
                if self._toolbox:
                    self._toolbox.show(typed, SHORTLIST)
            context.note(note)
        if not cues.voiced and not cues.reading:
            self._heard_from = end_of(self.blocks - 1)
        self.ear.hear(self._canceller.clean(block, self._played), talking=self._speech is not None)
        if self._toolbox:
            self._toolbox.show(cues.reading)
        self.memory.tidy(idle=False)
        context.open_block(self._v.words(cues.reading), cues.frames())

    def _speak(self) -> Generator[Audio | Event, None, list[tuple[str, float]]]:
        """The assistant's segment: the backbone's turn decision, then text and sound. Returns the words begun."""
        context, speech, slot = self.context, self._speech, self.context.turn()
        chance = self._decoder.chances(slot, self._drafts(slot.path, slot.among[0]))[1]
        anchor = slot.among[int(chance > (self._model.card.stop_above if speech else self._start_above))]
        audio, tokens = np.zeros(VOICE_BLOCK, np.float32), self._layout.silent
        if speech and anchor == self._v[Mark.STOP]:
            context.stop(speech.said)
            audio = speech.cut()
            yield from self._end_reply("cancelled")
            self._actions.labels.append(Mark.INTERRUPT)
        elif anchor == self._v[Mark.START]:
            self._dictation = self.errands.dictation()
            is_asked = context.heard or (context.entries and context.entries[-1][0] == self._v[Mark.TYPED])
            context.start()
            yield from self._settle()
            self._ledger.spoke()
            self._speech = self._model.voice.open(self._seed)
            if is_asked and self._hands_over_all:
                hand_over(self._v, context, self._speech, self._decoder)
            self._actions.labels.append(Mark.RESPONSE)
        words: list[tuple[str, float]] = []
        if self._speech:
            if self._dictation:
                take_down(self._v, context, self._speech, self._dictation)
            else:
                compose(self._v, context, self._speech, self._decoder)
            sound = self._speech.step()
            audio, tokens, words = sound.audio, self._v.speech(sound.tokens), sound.words
        context.sound(anchor, tokens)
        self._played = self._loopback.push(audio)
        yield audio
        return words

    def _drafts(self, path: Path, anchor: int) -> Iterator[Path]:
        """What this block will most likely ask next, so that one pass answers it all."""
        context, speech = self.context, self._speech
        yield [*path, (anchor, *(self._v.speech(speech.upcoming()) if speech else self._layout.silent))]
        if speech and speech.wants_text and not self._dictation:
            yield self._decoder.draft(context.text().path)
        elif not speech and context.heard and self.ear.cues.quiet > 3:
            yield [*context.open_words(), self._v[Mark.ASSISTANT]]

    def _end_reply(self, status: str) -> Iterator[Event]:
        if self._dictation:
            yield from self.errands.end_delegation(status, self._dictation)
        self._speech = self._dictation = None

    def _act(self, action: Action) -> Iterator[Event]:
        if not self.context.heard:
            yield from self._settle()
        if action.arguments is not None:
            yield from self.errands.submit(action, self.blocks)
        elif action.name != "overheard":
            yield self.event("label", name=action.name)

    def _settle(self) -> Iterator[Event]:
        """The backbone has dealt with the open words, so they are final."""
        context, cues = self.context, self.ear.cues
        if words := cues.reading:
            end = max(self._heard_from, end_of(self.blocks) - cues.quiet * TICK_S)
            text = self.ear.settle(context.answered)
            kind = "overheard" if context.dismissal is Mark.OVERHEARD else "heard"
            if not context.dismissal:
                self._ledger.hear(words)
                self.errands.transcript.add("user", text)
            yield self.event(kind, text=text, start=self._heard_from, end=round(end, 3))
            self._heard_from = end_of(self.blocks)

    def event(self, kind: str, t: float | None = None, **fields: Any) -> Event:
        return {"t": round(end_of(self.blocks) if t is None else t, 3), "type": kind, **fields}
