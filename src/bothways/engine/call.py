"""One conversation. All of its state is here or in the parts listed in `__init__`; the model holds none."""

import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bothways.audio import Resampler, as_float
from bothways.backbone.tree import Path
from bothways.clock import EAR_BLOCK, EAR_RATE, TICK_S, VOICE_BLOCK, VOICE_RATE, Audio, end_of
from bothways.dialogue import Action, NoteKind
from bothways.ears.cues import Senses
from bothways.ears.whisper import Ear, plain
from bothways.engine.actions import ActionChannel
from bothways.engine.decoder import Decoder
from bothways.engine.delegation import Delegation
from bothways.engine.errands import Errands, Event
from bothways.engine.memory import LONGEST_PINNED, Memory
from bothways.engine.toolbox import Toolbox
from bothways.engine.writer import compose, take_down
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

Eagerness = Literal["low", "medium", "high"]
LONGEST_TEXT = 20_000
"""Characters, far past any limit in tokens, from which a text is refused without being read."""
MOST_WAITING_NOTES = 256


def _bounded(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise ValueError(f"the text has {len(text)} characters, and at most {LONGEST_TEXT} are read")
    return text


@dataclass(frozen=True)
class Output:
    audio: Audio
    """The assistant's sound at 24 kHz: 160 ms for each whole block of input, and zeros while it is quiet."""
    events: list[Event]


class Call:
    """Opened by `Model.call`. Use it from one thread at a time."""

    def __init__(
        self,
        model: "Model",
        tools: Sequence[Tool] | None = None,
        *,
        instructions: str = "",
        rate: int = VOICE_RATE,
        seed: int = 0,
        eagerness: Eagerness = "medium",
        backend: "Backend | None" = None,
        senses: Senses = "all",
        result_blocks: int | None = None,
        remote_tools: bool = False,
        now: Callable[[], datetime] = datetime.now,
    ) -> None:
        if eagerness not in model.card.start_above:
            raise ValueError(f"eagerness must be low, medium or high, not {eagerness!r}")
        if backend and model.card.format == 1:
            raise ValueError(
                "this model is older than back ends: train it further with `bothways train default --from`"
            )
        self._model, self._layout, self._v = model, model.layout, model.layout.vocabulary
        self._seed, self._start_above = seed, model.card.start_above[eagerness]
        self.home = Home(now) if tools is None else None
        """The simulated home, unless other tools replace it."""
        shortlist = None if tools is None else Shortlist(tools)
        self._resampler, self._input = Resampler(rate, EAR_RATE), np.zeros(0, np.float32)
        reader = model.reader.expecting(shortlist.phrases) if shortlist else model.reader
        self._ear = Ear(reader, model.voicing, model.ending, senses)
        signatures = shortlist.always if shortlist else ()
        self._context = Context(
            self._layout, signatures, ("all" if backend.everything else "hard") if backend else None
        )
        offered = self.home.tools() if self.home else tools or ()
        self._errands = Errands(self._layout, self._context, offered, backend, self._event, result_blocks, remote_tools)
        self._ledger = self._errands.ledger
        self._decoder = Decoder(model.backbone, model.drafter, seed)
        self._memory = Memory(self._v, self._context, self._decoder.cache)
        self._toolbox = Toolbox(self._layout, self._context, shortlist) if shortlist else None
        self._actions = ActionChannel(
            self._layout, model.grammar, self._context, self._decoder, self._ledger, self._toolbox
        )
        self._speech: Speech | None = None
        self._dictation: Delegation | None = None
        self._notes: deque[list[int]] = deque()
        self._heard_from = 0.0
        self._compute_ms: Counter[int] = Counter()
        self.blocks = 0
        if instructions:
            self.instruct(instructions)
        self._decoder.cache.feed([self._context.history()])

    # What the application does.

    def push(self, audio: np.ndarray) -> Output:
        """Play any amount of mono sound to the model, as floats or 16-bit integers."""
        pieces = list(self.stream(audio))
        sound = [piece for piece in pieces if isinstance(piece, np.ndarray)]
        return Output(np.concatenate([np.zeros(0, np.float32), *sound]), [p for p in pieces if isinstance(p, dict)])

    def stream(self, audio: np.ndarray) -> Iterator[Audio | Event]:
        """Like `push`, but each block's sound and each event is yielded as soon as it exists."""
        self._input = np.concatenate([self._input, self._resampler.push(as_float(audio))])
        while len(self._input) >= EAR_BLOCK:
            block, self._input = self._input[:EAR_BLOCK], self._input[EAR_BLOCK:]
            spent, resumed = 0.0, time.perf_counter()
            for piece in self._step(block):
                spent += time.perf_counter() - resumed
                yield piece
                resumed = time.perf_counter()
            self._compute_ms[round(1000 * (spent + time.perf_counter() - resumed))] += 1
            self.blocks += 1

    def type(self, text: str) -> None:
        """Give the user's words as text."""
        self._tell("typed", plain(_bounded(text)))
        self._errands.transcript.add("user", text)

    def prompt(self, text: str) -> None:
        """Ask it to speak when there is room: "Greet the user.", or a sentence to pass on."""
        self._tell("prompt", text)

    def inform(self, text: str) -> None:
        """Give it something to know, which asks for no answer and is in time forgotten."""
        self._tell("context", text)
        self._errands.transcript.add("system", text)

    def instruct(self, text: str) -> None:
        """Add a rule or facts that last for the whole call."""
        note = self._layout.note("instructions", _bounded(text))
        if (total := self._memory.pinned_tokens() + len(note)) > LONGEST_PINNED:
            raise ValueError(f"instructions and tools take {total} tokens, and at most {LONGEST_PINNED} fit")
        self._context.note(note)
        self._errands.transcript.rules.append(text)

    def recall(self, role: Literal["user", "assistant"], text: str) -> None:
        """Add a turn from before this call to its history. Only the start of a long one is kept."""
        text = text[:LONGEST_TEXT]
        entry = [self._v[Mark.USER], *self._v.words(plain(text))] if role == "user" else self._layout.reply(text)
        self._context.note(entry[:LONGEST_NOTE])
        self._errands.transcript.add(role, text)

    def resolve(self, call_id: str, output: Any) -> None:
        """Hand in the output of a call, when the call was opened with `remote_tools`."""
        self._ledger.resolve(call_id, output)

    @property
    def hearing(self) -> str:
        """The user's words that are not final yet."""
        return self._ear.text

    def close(self) -> list[Event]:
        """The last events: words that were still open, results of calls that were, and `stats`."""
        times = list(self._compute_ms.elements())
        p50, p99 = np.percentile(times or [0], [50, 99]).round(1).tolist()
        stats = {"blocks": self.blocks, "compute_p50_ms": p50, "compute_p99_ms": p99, "compute_s": sum(times) / 1000}
        return [*self._settle(), *self._errands.close(), self._event("stats", **stats)]

    def _tell(self, kind: NoteKind, text: str) -> None:
        if len(note := self._layout.note(kind, _bounded(text))) > LONGEST_NOTE:
            raise ValueError(f"the text takes {len(note)} tokens, and at most {LONGEST_NOTE} fit")
        if len(self._notes) >= MOST_WAITING_NOTES:
            raise ValueError(f"{MOST_WAITING_NOTES} texts are already waiting for the next block of audio")
        if len(note) > 1:
            self._notes.append(note)

    # One block.

    def _step(self, block: Audio) -> Iterator[Audio | Event]:
        context, cues = self._context, self._ear.cues
        yield from self._listen(block)
        words = yield from self._speak()
        for action in self._actions.write(end_of(self.blocks)):
            yield from self._act(action)
        if words:
            self._errands.transcript.add("assistant", text := " ".join(word for word, _ in words))
            yield self._event("said", t=end_of(self.blocks) + words[0][1], text=text)
        context.close_block(cues.quiet)
        if not context.heard:
            yield from self._settle()
        if self._speech and self._speech.done:
            context.finish()
            yield from self._end_reply("done")
        self._memory.tidy(idle=not (context.reply or context.call or (context.heard and cues.quiet)))
        writing = [context.text().path] if context.reply else []
        self._decoder.close_block([context.open_words(), self._memory.refilling, *writing])

    def _listen(self, block: Audio) -> Iterator[Event]:
        """The user's segment: results and other text, the reading, and the frames."""
        context, cues = self._context, self._ear.cues
        yield from self._errands.collect(self.blocks)
        if self.home and (news := self.home.news()):
            self.prompt(news)
        while self._notes:
            if (note := self._notes.popleft())[0] == self._v[Mark.TYPED]:
                self._ledger.hear(typed := self._v.decode(note).strip())
                if self._toolbox:
                    self._toolbox.show(typed, SHORTLIST)
            context.note(note)
        if not cues.voiced and not cues.reading:
            self._heard_from = end_of(self.blocks - 1)
        self._ear.hear(block, talking=self._speech is not None)
        if self._toolbox:
            self._toolbox.show(cues.reading)
        self._memory.tidy(idle=False)
        context.open_block(self._v.words(cues.reading), cues.frames())

    def _speak(self) -> Generator[Audio | Event, None, list[tuple[str, float]]]:
        """The assistant's segment: the backbone's turn decision, then text and sound. Returns the words begun."""
        context, speech, slot = self._context, self._speech, self._context.turn()
        chance = self._decoder.chances(slot, self._drafts(slot.path, slot.among[0]))[1]
        anchor = slot.among[int(chance > (self._model.card.stop_above if speech else self._start_above))]
        audio, tokens = np.zeros(VOICE_BLOCK, np.float32), self._layout.silent
        if speech and anchor == self._v[Mark.STOP]:
            context.stop(speech.said)
            audio = speech.cut()
            yield from self._end_reply("cancelled")
            self._actions.labels.append(Mark.INTERRUPT)
        elif anchor == self._v[Mark.START]:
            self._dictation = self._errands.dictation()
            context.start()
            yield from self._settle()
            self._ledger.spoke()
            self._speech = self._model.voice.open(self._seed)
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
        yield audio
        return words

    def _drafts(self, path: Path, anchor: int) -> Iterator[Path]:
        """What this block will most likely ask next, so that one pass answers it all."""
        context, speech = self._context, self._speech
        yield [*path, (anchor, *(self._v.speech(speech.upcoming()) if speech else self._layout.silent))]
        if speech and speech.wants_text and not self._dictation:
            yield self._decoder.draft(context.text().path)
        elif not speech and context.heard and self._ear.cues.quiet > 3:
            yield [*context.open_words(), self._v[Mark.ASSISTANT]]

    def _end_reply(self, status: str) -> Iterator[Event]:
        if self._dictation:
            yield from self._errands.end_delegation(status, self._dictation)
        self._speech = self._dictation = None

    def _act(self, action: Action) -> Iterator[Event]:
        if not self._context.heard:
            yield from self._settle()
        if action.arguments is not None:
            yield from self._errands.submit(action, self.blocks)
        elif action.name != "overheard":
            yield self._event("label", name=action.name)

    def _settle(self) -> Iterator[Event]:
        """The backbone has dealt with the open words, so they are final."""
        context, cues = self._context, self._ear.cues
        if words := cues.reading:
            end = max(self._heard_from, end_of(self.blocks) - cues.quiet * TICK_S)
            text, kind = (
                self._ear.settle(context.answered),
                "overheard" if context.dismissal is Mark.OVERHEARD else "heard",
            )
            if not context.dismissal:
                self._ledger.hear(words)
                self._errands.transcript.add("user", text)
            yield self._event(kind, text=text, start=self._heard_from, end=round(end, 3))
            self._heard_from = end_of(self.blocks)

    def _event(self, kind: str, t: float | None = None, **fields: Any) -> Event:
        return {"t": round(end_of(self.blocks) if t is None else t, 3), "type": kind, **fields}
