"""The turns that the backbone hands to a back end: its tool work, and its answer until that has been spoken."""

from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from bothways.tools.backend import Answer, Request

TURNS, LONGEST_TURN = 40, 4000
"""How much of the conversation the back end reads, in messages and in characters of each."""


class Transcript:
    """The conversation as chat messages."""

    def __init__(self) -> None:
        self.rules: list[str] = []
        self._turns: deque[tuple[str, str]] = deque(maxlen=TURNS)

    def add(self, role: Literal["system", "user", "assistant"], text: str) -> None:
        if role != "system" and self._turns and self._turns[-1][0] == role:
            text = f"{self._turns.pop()[1]} {text}"
        self._turns.append((role, text[-LONGEST_TURN:]))

    def retract(self, said: str, heard: str) -> None:
        """Only the start of a reply reached the user."""
        for index, (role, text) in reversed(list(enumerate(self._turns))):
            if role == "assistant" and said in text:
                before, _, after = text.rpartition(said)
                self._turns[index] = role, f"{before}{heard}{after}".strip()
                return

    def question(self) -> list[dict[str, Any]]:
        """Up to the user's last words."""
        turns = [*(("system", rule) for rule in self.rules), *self._turns]
        while turns and turns[-1][0] == "assistant":
            turns.pop()
        return [{"role": role, "content": text} for role, text in turns]


@dataclass(kw_only=True)
class Dictation:
    """Words for the voice that the backbone did not write."""

    _text: str = ""
    _ended: bool = False

    @classmethod
    def of(cls, text: str) -> "Dictation":
        return cls(_text=text, _ended=True)

    @property
    def has_words(self) -> bool:
        return bool(self._text.strip())

    @property
    def is_spent(self) -> bool:
        return self._ended and not self.has_words

    def next_word(self) -> str:
        word, *rest = self._text.split(maxsplit=1)
        self._text = "".join(rest) + " " * self._text[-1].isspace()
        return word


@dataclass
class Delegation(Dictation):
    """One turn. With `patient`, the clock waits for the back end, so that a file gives the same output every time."""

    id: str
    answer: "Answer"
    patient: bool
    announced: bool = False
    """Whether the backbone has been given its result."""

    def poll(self) -> "list[Request]":
        """Take in what has come, and return the calls that the back end asks for."""
        if self.patient:
            self.answer.wait()
        if not self._ended:
            self._ended = self.answer.done
            self._text += self.answer.take_text()
            if self._ended and self.answer.error and (self.announced or self._text):
                self._text += f" Sorry, {self.answer.error}."
        return self.answer.take_requests()

    def cancel(self) -> None:
        self.answer.cancel()
        self._text, self._ended = "", True
