"""What the application has asked about who speaks. Where it has asked nothing, the backbone alone decides."""

from collections import deque
from dataclasses import dataclass, field
from itertools import count
from typing import Literal, get_args

Eagerness = Literal["low", "medium", "high"]
Cause = Literal["model", "respond", "say"]
Release = Literal["respond", "keep", "discard"]
Stop = Literal["interrupted", "cancelled"]
MOST_QUEUED = 64
REMEMBERED = 16
"""Replies that can still be truncated."""


@dataclass
class Turn:
    """One reply, from when it is asked for or begun."""

    id: str
    cause: Cause
    script: str = ""
    interruptible: bool = True
    stop: Stop | None = None
    """Set when the application wants it stopped."""
    began: float = 0.0
    words: list[tuple[str, float]] = field(default_factory=list)
    """Those that have sounded, each with its start in seconds from the reply's."""
    entry: list[int] = field(default_factory=list)
    """Its tokens in the history."""

    @property
    def text(self) -> str:
        return " ".join(word for word, _ in self.words)


class Floor:
    def __init__(self) -> None:
        self.push_to_talk = self.pressed = False
        self.released: Release | None = None
        """What to do with the user's words, once the last of them has been read."""
        self.current: Turn | None = None
        self.queue: deque[Turn] = deque()
        self.dropped: deque[Turn] = deque()
        """Replies that will never begin, and have not been reported."""
        self._recent: deque[Turn] = deque(maxlen=REMEMBERED)
        self._numbers = count(1)

    @property
    def is_muted(self) -> bool:
        return self.push_to_talk and not self.pressed

    @property
    def is_users(self) -> bool:
        return self.pressed or self.released is not None

    def say(self, text: str, interruptible: bool) -> str:
        if not text.strip():
            raise ValueError("there is nothing to say: the text is empty")
        if len(self.queue) >= MOST_QUEUED:
            raise ValueError(f"{MOST_QUEUED} replies are already waiting to be spoken")
        self.queue.append(turn := self._turn("say", text, interruptible))
        return turn.id

    def respond(self) -> str:
        if not (turn := next((turn for turn in self.queue if turn.cause == "respond"), None)):
            self.queue.append(turn := self._turn("respond"))
        return turn.id

    def cancel(self) -> bool:
        had_any = bool(self.current or self.queue)
        if self.current:
            self.current.stop = "cancelled"
        self.dropped += self.queue
        self.queue.clear()
        return had_any

    def use_button(self, push_to_talk: bool) -> None:
        self.push_to_talk, self.pressed = push_to_talk, self.pressed and push_to_talk

    def press(self, interrupt: bool) -> None:
        self._require_button()
        self.pressed = True
        if interrupt and self.current and self.current.interruptible:
            self.current.stop = self.current.stop or "interrupted"

    def release(self, then: Release) -> None:
        self._require_button()
        if then not in get_args(Release):
            raise ValueError(f"a release must be followed by respond, keep or discard, not {then!r}")
        if self.pressed:
            self.pressed, self.released = False, then

    def begin(self, asked: bool, t: float) -> Turn:
        """The first reply in the queue, or else one that the backbone chose to give."""
        self.current = turn = self.queue.popleft() if asked else self._turn("model")
        turn.began = t
        self._recent.append(turn)
        return turn

    def find(self, reply_id: str) -> Turn:
        if turn := next((turn for turn in self._recent if turn.id == reply_id), None):
            return turn
        raise ValueError(f"none of the last {REMEMBERED} replies has the id {reply_id[:64]!r}")

    def _turn(self, cause: Cause, script: str = "", interruptible: bool = True) -> Turn:
        return Turn(f"reply_{next(self._numbers)}", cause, script, interruptible)

    def _require_button(self) -> None:
        if not self.push_to_talk:
            raise ValueError("this call is not push-to-talk: open it with push_to_talk=True")
