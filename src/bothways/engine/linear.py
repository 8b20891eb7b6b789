"""One conversation in a paper's own order. It keeps every call's 160 ms clock, however long its blocks."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bothways.audio import Resampler
from bothways.clock import BLOCK_S, EAR_BLOCK, EAR_RATE, VOICE_BLOCK, VOICE_RATE, Audio, end_of
from bothways.dialogue import NoteKind
from bothways.ears.echo import Canceller
from bothways.engine.errands import Event
from bothways.engine.floor import Eagerness, Floor, Turn
from bothways.engine.mouths import faded
from bothways.engine.parts import Stage
from bothways.tools.home import Home
from bothways.tools.tool import Tool

if TYPE_CHECKING:
    from bothways.model import LinearModel

FULL, KEPT = 0.75, 0.4
"""Shares of the context: from the first on, an idle block shortens the history to the second."""
_OF_A_REPLY = ("reply", "said")


class LinearConversation:
    """It offers the tools of `home` until `brief` gives it others."""

    def __init__(
        self,
        model: "LinearModel",
        home: Home | None,
        floor: Floor,
        *,
        seed: int,
        result_blocks: int | None,
        remote_tools: bool,
    ) -> None:
        self._model, self.home, self._floor = model, home, floor
        self.eagerness: Eagerness = "medium"
        self.voice, self.pronunciations = next(iter(model.voices.values()), None), model.pronunciations
        self.blocks, self._instructions = 0, ""
        self._ear, self._stream = model.ear.open(), model.runner.open(seed)
        tools = home.tools() if home else ()
        self._stage = Stage(self._stream, self.event, seed, self.eagerness, tools, result_blocks, remote_tools, floor)
        self._script = model.order.open(self._stage)
        self._canceller, self._loopback = Canceller(), Resampler(VOICE_RATE, EAR_RATE)
        self._played = np.zeros(EAR_BLOCK, np.float32)
        self._heard: list[Audio] = []
        self._sound = np.zeros(0, np.float32)
        self._events: deque[Event] = deque()
        """Those of replies, until their sound is played."""
        self._sizes: deque[int] = deque()
        """Of the blocks in the history."""
        self._restart()

    # What the application gives it.

    def brief(self, instructions: str | None, tools: Sequence[Tool] | Home | None) -> None:
        if tools and not isinstance(tools, Home):
            self._model.require("tools")
        if instructions is not None and instructions != self._instructions:
            if self._instructions:
                self._model.require("replacing instructions")
            self.instruct(instructions)
        if tools is not None and self._script.errands:
            self._stage.tools, self.home = (tools.tools(), tools) if isinstance(tools, Home) else (tools, None)
            self._script.errands.offer(self._stage.tools)
        self._restart()

    def instruct(self, text: str) -> None:
        self._script.tell("instructions", text)
        self._instructions = text

    def tell(self, kind: NoteKind, text: str) -> None:
        self._script.tell(kind, text)

    def recall(self, role: Literal["user", "assistant"], text: str) -> None:
        self._model.require("recall")

    def resolve(self, call_id: str, output: Any) -> None:
        self._model.require("tools")
        assert self._script.errands
        self._script.errands.ledger.resolve(call_id, output)

    def run_tools_remotely(self, remote: bool) -> None:
        if self._script.errands:
            self._script.errands.ledger.remote = remote

    def truncate(self, turn: Turn, seconds: float) -> str:
        """The history is a record of sound on a clock, so it keeps all that was played."""
        turn.words = [word for word in turn.words if word[1] < seconds]
        if turn is self._floor.current:
            turn.stop = turn.stop or "cancelled"
        return turn.text

    @property
    def hearing(self) -> str:
        return self._script.hearing

    def close(self) -> Iterator[Event]:
        self._floor.cancel()
        yield from self._obey()
        yield from self._script.close()
        self._stream.close()

    def event(self, kind: str, t: float | None = None, **fields: Any) -> Event:
        return {"t": round(end_of(self.blocks) if t is None else t, 3), "type": kind, **fields}

    # 160 ms.

    def step(self, block: Audio) -> Iterator[Audio | Event]:
        yield from self._obey()
        self._heard.append(self._canceller.clean(block, self._played))
        if len(self._heard) < round(self._model.block_s / BLOCK_S):
            yield from self._play()
        else:
            yield from self._decide()
        self.blocks += 1

    def _obey(self) -> Iterator[Event]:
        """What the application has asked since the last step. A stop does not wait for the layout's next block."""
        floor = self._floor
        while floor.dropped:
            yield self.event("reply", id=floor.dropped.popleft().id, status="cancelled", text="")
        then, floor.released = floor.released, None
        if then == "respond":
            floor.respond()
        if (turn := floor.current) and turn.stop:
            self._script.hush()
            self._events.clear()
            self._sound = faded(self._sound, 0)
            yield self._stamped(self.event("reply", status=turn.stop))

    def _decide(self) -> Iterator[Audio | Event]:
        stage, stream, count = self._stage, self._stream, len(self._heard)
        stage.eagerness, stage.voice, stage.pronunciations = self.eagerness, self.voice, self.pronunciations
        if self.home and (news := self.home.news()):
            self._script.tell("prompt", news)
        self._make_room()
        heard, self._heard, before = self._ear.hear(np.concatenate(self._heard)), [], len(stream)
        for piece in self._script.step(heard, self.blocks // count):
            if not isinstance(piece, dict):
                self._sound = piece
                yield from self._play()
            elif piece["type"] in _OF_A_REPLY:
                self._events.append(piece)
            else:
                yield piece
        yield from self._due()
        self._sizes.append(len(stream) - before)

    def _play(self) -> Iterator[Audio | Event]:
        yield from self._due()
        audio, self._sound = self._sound[:VOICE_BLOCK], self._sound[VOICE_BLOCK:]
        audio = np.pad(audio, (0, VOICE_BLOCK - len(audio)))
        self._played = self._loopback.push(audio)
        yield audio

    def _due(self) -> Iterator[Event]:
        """A reply starts before its first sound is played, and ends after its last."""
        now = end_of(self.blocks) + 1e-3
        while self._events:
            is_ending = self._events[0].get("status", "started") != "started"
            if self._events[0]["t"] > (now if is_ending else now + BLOCK_S - 2e-3):
                return
            yield self._stamped(self._events.popleft())

    def _stamped(self, event: Event) -> Event:
        floor = self._floor
        if event.get("status") == "started":
            turn = floor.begin(bool(floor.queue), event["t"])
            return {**event, "id": turn.id, "cause": turn.cause}
        assert floor.current
        turn = floor.current
        if event["type"] == "said":
            turn.words.append((event["text"], event["t"] - turn.began))
            return event
        floor.current = None
        return {**event, "id": turn.id, "text": turn.text}

    def _make_room(self) -> None:
        context, used = self._model.context, len(self._stream)
        if used + self._model.order.longest_block > context or (self._script.idle and used > FULL * context):
            room = min(KEPT * context, context - len(self._script.pinned()) - self._model.order.longest_block)
            while self._sizes and sum(self._sizes) > room:
                self._sizes.popleft()
            self._restart()

    def _restart(self) -> None:
        history = self._stream.history
        self._stream.restart([*self._script.pinned(), *history[len(history) - sum(self._sizes) :]])
