"""Voice agents behind one interface, and the recording of a conversation with one.

with record(Ours(model), Setup(seed=1)) as player:
    player.play(sound)
    player.answer()
recording = player.recording()
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from bothways.bench.player import Line, Player, Span, audible, backlog
from bothways.clock import BLOCK_S, VOICE_BLOCK, VOICE_RATE, Audio
from bothways.ears.cues import Senses
from bothways.engine.call import Call, Event
from bothways.model import Model
from bothways.reply import HOME_CLOCK, open_call
from bothways.tools.home import Home
from bothways.tools.tool import Tool

Turn = tuple[Literal["user", "assistant"], str]


@dataclass(frozen=True)
class Setup:
    """What an agent is given before the first sound."""

    seed: int = 0
    history: Sequence[Turn] = ()
    tools: Sequence[Tool] | None = None
    """None for the built-in ones."""
    instructions: str = ""


def on_offer(tools: Sequence[Tool] | None) -> Sequence[Tool]:
    """These tools, or else the built-in ones of a fresh home."""
    return Home(lambda: HOME_CLOCK).tools() if tools is None else tools


class Agent:
    name: str
    block = VOICE_BLOCK
    """The samples that it takes and gives at a time."""
    has_tools = True
    has_labels = False
    real_time = False
    """Whether it runs by the wall clock, so that its compute is already in its sound and cannot be told apart."""
    preempts = False
    """Whether it listens beside its other work, so that a stop is never late and drops the sound still being made."""

    def open(self, setup: Setup) -> Line:
        raise NotImplementedError


class Ours(Agent):
    name = "bothways"
    has_labels = True

    def __init__(self, model: Model, senses: Senses = "all") -> None:
        self.model, self._senses, self.has_tools = model, senses, model.supports("tools")

    def open(self, setup: Setup) -> Call:
        call = open_call(self.model, setup.tools, setup.seed, setup.instructions, senses=self._senses)
        # A model that takes only sound starts without the earlier turns.
        for role, text in setup.history if self.model.supports("recall") else ():
            call.recall(role, text)
        return call


@dataclass
class Recording:
    """Both sides at 24 kHz, equally long and on one clock, in which compute takes no time."""

    user: Audio
    assistant: Audio
    events: list[Event]
    """As `bothways reply` writes them."""
    block_s: float = BLOCK_S
    compute_s: list[float] = field(default_factory=list)
    """For each block. Empty if it is not known."""
    first_sound_s: list[float] = field(default_factory=list)
    """For each block, the compute until its sound was out."""

    @property
    def seconds(self) -> float:
        return len(self.user) / VOICE_RATE

    @cached_property
    def spans(self) -> list[Span]:
        """When the assistant was audible."""
        return audible(self.assistant, starts=self.labels("response"))

    def of_type(self, kind: str) -> list[Event]:
        return [event for event in self.events if event["type"] == kind]

    def labels(self, name: str) -> list[float]:
        return [event["t"] for event in self.of_type("label") if event["name"] == name]

    def text(self, kind: str, since: float = 0) -> str:
        """What was `heard` or `said`."""
        return " ".join(event["text"] for event in self.of_type(kind) if event["t"] >= since)

    def live(self, t: float, sound: bool = True) -> float:
        """When a sound, or else an event, at `t` would have come with its block's compute and the backlog before it."""
        if not self.compute_s:
            return t
        block = min(max(int(t / self.block_s + 1e-6) - 1, 0), len(self.compute_s) - 1)
        spent = self.first_sound_s if sound else self.compute_s
        return t + float(backlog(self.compute_s, self.block_s)[block]) + spent[block]


class Recorder(Player[Line]):
    """A player that also keeps the user's side."""

    def __init__(self, agent: Agent, setup: Setup) -> None:
        super().__init__(agent.open(setup), agent.block)
        self._timed = not agent.real_time
        self._user: list[Audio] = []

    def play(self, audio: Audio) -> None:
        self._user.append(np.pad(audio, (0, -len(audio) % self.block)))
        super().play(audio)

    def recording(self) -> Recording:
        """All so far. It runs one block past `now`, as the assistant's next block is already made."""
        quiet = np.zeros(self.block, np.float32)
        user, assistant = np.concatenate([*self._user, quiet]), np.concatenate([quiet, *self.sounds])
        times = (list(self.block_s), list(self.first_sound_s)) if self._timed else ([], [])
        return Recording(user, assistant, sorted(self.events, key=lambda e: e["t"]), self.block / VOICE_RATE, *times)


@contextmanager
def record(agent: Agent, setup: Setup) -> Iterator[Recorder]:
    """Open a line, and at the end close it and add its last events."""
    recorder = Recorder(agent, setup)
    try:
        yield recorder
    finally:
        recorder.events += recorder.call.close()
