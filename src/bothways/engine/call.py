"""What an application does with a conversation: sound and text in, sound and events out."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from bothways.audio import Resampler, as_float
from bothways.batching import own_time
from bothways.clock import BLOCK_S, EAR_BLOCK, EAR_RATE, VOICE_RATE, Audio
from bothways.ears.cues import Senses
from bothways.engine.errands import Event
from bothways.engine.floor import Eagerness, Floor, Release
from bothways.tools.home import Home
from bothways.tools.tool import Tool
from bothways.voices.pronunciations import Pronunciations

if TYPE_CHECKING:
    from bothways.model import Model
    from bothways.tools.backend import Backend

LONGEST_TEXT = 20_000
"""Characters, far past any limit in tokens, from which a text is refused without being read."""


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

    block_s = BLOCK_S
    """How much sound goes in and comes out at a time. The model may decide less often: see `Model.block_s`."""

    def __init__(
        self,
        model: "Model",
        tools: Sequence[Tool] | None = None,
        *,
        instructions: str = "",
        rate: int = VOICE_RATE,
        seed: int = 0,
        eagerness: Eagerness = "medium",
        voice: str | None = None,
        pronunciations: Mapping[str, str] | None = None,
        push_to_talk: bool = False,
        backend: "Backend | None" = None,
        senses: Senses = "all",
        result_blocks: int | None = None,
        remote_tools: bool = False,
        now: Callable[[], datetime] = datetime.now,
    ) -> None:
        self._model, self._compute_ms, self._spent_s = model, Counter[int](), 0.0
        self._resampler, self._input = Resampler(rate, EAR_RATE), np.zeros(0, np.float32)
        self._floor = Floor()
        self._talk = model.converse(
            Home(now=now) if tools is None else None,
            backend,
            self._floor,
            seed=seed,
            senses=senses,
            result_blocks=result_blocks,
            remote_tools=remote_tools,
        )
        self.update(
            instructions=instructions,
            tools=tools,
            eagerness=eagerness,
            voice=voice,
            pronunciations=pronunciations,
            push_to_talk=push_to_talk,
        )

    def push(self, audio: np.ndarray) -> Output:
        """Play any amount of mono sound to the model, as floats or 16-bit integers."""
        pieces = list(self.stream(audio))
        sound = [piece for piece in pieces if isinstance(piece, np.ndarray)]
        return Output(np.concatenate([np.zeros(0, np.float32), *sound]), [p for p in pieces if isinstance(p, dict)])

    def stream(self, audio: np.ndarray) -> Iterator[Audio | Event]:
        """Like `push`, but each block's sound and each event is yielded as soon as it exists."""
        audio = np.zeros_like(as_float(audio)) if self._floor.is_muted else as_float(audio)
        self._input = np.concatenate([self._input, self._resampler.push(audio)])
        while len(self._input) >= EAR_BLOCK:
            block, self._input = self._input[:EAR_BLOCK], self._input[EAR_BLOCK:]
            resumed = own_time()
            for piece in self._talk.step(block):
                self._spent_s += own_time() - resumed
                yield piece
                resumed = own_time()
            self._spent_s += own_time() - resumed
            if self.blocks % round(self._model.block_s / BLOCK_S) == 0:
                self._compute_ms[round(1000 * self._spent_s)] += 1
                self._spent_s = 0.0

    def type(self, text: str) -> None:
        """Give the user's words as text."""
        self._talk.tell("typed", _bounded(text))

    def prompt(self, text: str) -> None:
        """Ask it to speak when there is room: "Greet the user.", or a sentence to pass on."""
        self._talk.tell("prompt", _bounded(text))

    def inform(self, text: str) -> None:
        """Give it something to know, which asks for no answer and is in time forgotten."""
        self._talk.tell("context", _bounded(text))

    def instruct(self, text: str) -> None:
        """Add a rule or facts that last for the whole call."""
        self._talk.instruct(_bounded(text))

    def recall(self, role: Literal["user", "assistant"], text: str) -> None:
        """Add a turn from before this call to its history. Only the start of a long one is kept."""
        self._talk.recall(role, text[:LONGEST_TEXT])

    def resolve(self, call_id: str, output: Any) -> None:
        """Hand in the output of a call, when the call was opened with `remote_tools`."""
        self._talk.resolve(call_id, output)

    def say(self, text: str, interruptible: bool = True) -> str:
        """Speak these very words, after any reply that is sounding or waiting. Returns the reply's id."""
        self._model.require("say")
        return self._floor.say(_bounded(text), interruptible)

    def respond(self) -> str:
        """Have it reply in its own words, as soon as no reply is sounding. Returns the reply's id."""
        return self._floor.respond()

    def cancel(self) -> bool:
        """Stop the reply that is sounding, and drop those that wait. Returns whether there were any."""
        return self._floor.cancel()

    def truncate(self, reply_id: str, seconds: float) -> str:
        """Remember only the first `seconds` of a reply, as the listener heard no more. Returns those words."""
        return self._talk.truncate(self._floor.find(reply_id), seconds)

    def press(self, interrupt: bool = True) -> None:
        """With `push_to_talk`: the user's turn begins."""
        self._floor.press(interrupt)

    def release(self, then: Release = "respond") -> None:
        """The user's turn ends. Its words are answered, kept until `respond`, or discarded."""
        self._floor.release(then)

    def update(
        self,
        *,
        instructions: str | None = None,
        tools: Sequence[Tool] | Home | None = None,
        eagerness: Eagerness | None = None,
        voice: str | None = None,
        pronunciations: Mapping[str, str] | None = None,
        push_to_talk: bool | None = None,
        remote_tools: bool | None = None,
    ) -> None:
        """Replace the settings that are given: all of them, or none if one is refused."""
        model, talk = self._model, self._talk
        if eagerness is not None and eagerness not in get_args(Eagerness):
            raise ValueError(f"eagerness must be low, medium or high, not {eagerness!r}")
        if voice is not None and voice not in model.voices:
            raise ValueError(f"the voice {voice[:64]!r} is not loaded: choose from {', '.join(model.voices) or 'none'}")
        if pronunciations:
            model.require("pronunciations")
        listed = talk.pronunciations if pronunciations is None else Pronunciations(pronunciations, model.pronunciations)
        talk.brief(instructions and _bounded(instructions), tools)
        talk.eagerness, talk.pronunciations = eagerness or talk.eagerness, listed
        talk.voice = model.voices[voice] if voice else talk.voice
        if push_to_talk is not None:
            self._floor.use_button(push_to_talk)
        if remote_tools is not None:
            talk.run_tools_remotely(remote_tools)

    @property
    def blocks(self) -> int:
        """How many of 160 ms have been played."""
        return self._talk.blocks

    @property
    def hearing(self) -> str:
        """The user's words that are not final yet."""
        return self._talk.hearing

    @property
    def speaking(self) -> bool:
        """Whether a reply is sounding."""
        return self._floor.current is not None

    @property
    def home(self) -> Home | None:
        """The simulated home and car, unless other tools replace them."""
        return self._talk.home

    def close(self) -> list[Event]:
        """The last events: words that were still open, results of calls that were, and `stats`."""
        times = list(self._compute_ms.elements())
        p50, p99 = np.percentile(times or [0], [50, 99]).round(1).tolist()
        stats = {"blocks": self.blocks, "compute_p50_ms": p50, "compute_p99_ms": p99, "compute_s": sum(times) / 1000}
        return [*self._talk.close(), self._talk.event("stats", **stats)]
