"""What an application does with a conversation: sound and text in, sound and events out."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bothways.audio import Resampler, as_float
from bothways.clock import EAR_BLOCK, EAR_RATE, VOICE_RATE, Audio
from bothways.dialogue import NoteKind
from bothways.ears.cues import Senses
from bothways.ears.whisper import plain
from bothways.engine.conversation import Conversation
from bothways.engine.errands import Event
from bothways.engine.memory import LONGEST_PINNED
from bothways.layouts.sla import LONGEST_NOTE
from bothways.layouts.vocabulary import Mark
from bothways.tools.home import Home
from bothways.tools.tool import Tool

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
        self._layout, self._v = model.layout, model.layout.vocabulary
        self.home = Home(now=now) if tools is None else None
        """The simulated home and car, unless other tools replace them."""
        self._resampler, self._input = Resampler(rate, EAR_RATE), np.zeros(0, np.float32)
        self._talk = Conversation(
            model,
            tools,
            self.home,
            backend,
            seed=seed,
            start_above=model.card.start_above[eagerness],
            senses=senses,
            result_blocks=result_blocks,
            remote_tools=remote_tools,
        )
        self._transcript = self._talk.errands.transcript
        self._compute_ms: Counter[int] = Counter()
        if instructions:
            self.instruct(instructions)
        self._talk.prefill()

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
            for piece in self._talk.step(block):
                spent += time.perf_counter() - resumed
                yield piece
                resumed = time.perf_counter()
            self._compute_ms[round(1000 * (spent + time.perf_counter() - resumed))] += 1

    def type(self, text: str) -> None:
        """Give the user's words as text."""
        self._tell("typed", plain(_bounded(text)))
        self._transcript.add("user", text)

    def prompt(self, text: str) -> None:
        """Ask it to speak when there is room: "Greet the user.", or a sentence to pass on."""
        self._tell("prompt", text)

    def inform(self, text: str) -> None:
        """Give it something to know, which asks for no answer and is in time forgotten."""
        self._tell("context", text)
        self._transcript.add("system", text)

    def instruct(self, text: str) -> None:
        """Add a rule or facts that last for the whole call."""
        note = self._layout.note("instructions", _bounded(text))
        if (total := self._talk.memory.pinned_tokens() + len(note)) > LONGEST_PINNED:
            raise ValueError(f"instructions and tools take {total} tokens, and at most {LONGEST_PINNED} fit")
        self._talk.context.note(note)
        self._transcript.rules.append(text)

    def recall(self, role: Literal["user", "assistant"], text: str) -> None:
        """Add a turn from before this call to its history. Only the start of a long one is kept."""
        text = text[:LONGEST_TEXT]
        entry = [self._v[Mark.USER], *self._v.words(plain(text))] if role == "user" else self._layout.reply(text)
        self._talk.context.note(entry[:LONGEST_NOTE])
        self._transcript.add(role, text)

    def resolve(self, call_id: str, output: Any) -> None:
        """Hand in the output of a call, when the call was opened with `remote_tools`."""
        self._talk.errands.ledger.resolve(call_id, output)

    @property
    def blocks(self) -> int:
        """How many have been played."""
        return self._talk.blocks

    @property
    def hearing(self) -> str:
        """The user's words that are not final yet."""
        return self._talk.ear.text

    def close(self) -> list[Event]:
        """The last events: words that were still open, results of calls that were, and `stats`."""
        times = list(self._compute_ms.elements())
        p50, p99 = np.percentile(times or [0], [50, 99]).round(1).tolist()
        stats = {"blocks": self.blocks, "compute_p50_ms": p50, "compute_p99_ms": p99, "compute_s": sum(times) / 1000}
        return [*self._talk.close(), self._talk.event("stats", **stats)]

    def _tell(self, kind: NoteKind, text: str) -> None:
        if len(note := self._layout.note(kind, _bounded(text))) > LONGEST_NOTE:
            raise ValueError(f"the text takes {len(note)} tokens, and at most {LONGEST_NOTE} fit")
        if len(self._talk.notes) >= MOST_WAITING_NOTES:
            raise ValueError(f"{MOST_WAITING_NOTES} texts are already waiting for the next block of audio")
        if len(note) > 1:
            self._talk.notes.append(note)
