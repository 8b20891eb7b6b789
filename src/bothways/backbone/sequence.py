"""One call's tokens in a linear order, on any runner.

A layout gives a *program*: a pure function from the tokens chosen so far to the next slot. Since it is pure, a stream
can follow its guesses ahead and check them all in one pass. Guesses change the number of passes, never the tokens.
"""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from bothways.weights import Matrix

Input = int | Matrix
"""What fills one position: a token, or a row that stands in for a token's embedding."""
LONGEST_PASS = 256
MOST_GUESSES = 7
"""Checked in one pass, for one call."""
FIRST_LUCK, LEAST_CHANCE = 0.9, 0.3
"""A wrong guess costs a busy GPU as much as a token. So guesses are followed only while their heads' records say so."""


class Head:
    """The tokens that a slot allows, and what to add to the logits of some. Make it once: runners cache it."""

    def __init__(self, tokens: Iterable[int], bias: Mapping[int, float] | None = None) -> None:
        self.tokens = np.unique(tokens if isinstance(tokens, np.ndarray) else np.fromiter(tokens, np.int64))
        if not len(self.tokens) or self.tokens[0] < 0:
            raise ValueError("a head needs at least one token, and none below 0")
        self.end = int(self.tokens[-1]) + 1
        self.bias = np.zeros(len(self.tokens), np.float32)
        for token, change in (bias or {}).items():
            self.bias[self.tokens == token] = change
        self.only = int(self.tokens[0]) if len(self.tokens) == 1 else None
        """A head of one token forces it, and costs no pass."""


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.0
    """Zero takes the likeliest token."""
    top_p: float = 1.0
    """The token that crosses this share is kept."""

    def __post_init__(self) -> None:
        if not (self.temperature >= 0 and 0 < self.top_p <= 1):
            raise ValueError("the temperature must be 0 or more, and top-p above 0 and at most 1")


GREEDY = Sampling()


class Slot(NamedTuple):
    """Force `feed`, then choose one token of `head`, which will probably be `guess`."""

    feed: Sequence[Input]
    head: Head
    sampling: Sampling = GREEDY
    guess: int | None = None


Program = Callable[[Sequence[int]], Slot | None]
"""From the tokens chosen so far in this run to the next slot, or None at the end. It is also shown wrong guesses."""


class Pick(NamedTuple):
    """Choose the token that follows `position`. With the likeliest first, `draw` in [0, 1) points at one."""

    position: int
    head: Head
    sampling: Sampling
    draw: float


class Context(Protocol):
    """One call's keys and values."""

    def run(self, start: int, inputs: Sequence[Input], picks: Sequence[Pick]) -> list[int]:
        """One pass: replace all from position `start` on with `inputs`, and give a token for each pick."""

    def close(self) -> None: ...


class Runner(ABC):
    """Weights that all calls share."""

    limit: int
    """Positions in one call."""

    @abstractmethod
    def context(self) -> Context: ...

    def open(self, seed: int) -> "Stream":
        return Stream(self.context(), self.limit, seed)


class Stream:
    """One call's history and random numbers."""

    def __init__(self, context: Context, limit: int, seed: int) -> None:
        self.context, self.limit = context, limit
        self.history: list[Input] = []
        """All that was fed or chosen. Change it only through the methods."""
        self.passes = 0
        self._cached = 0
        self._random = random.Random(seed)
        self._draws: list[float] = []
        self._luck: WeakKeyDictionary[Head, float] = WeakKeyDictionary()

    def __len__(self) -> int:
        return len(self.history)

    def feed(self, inputs: Iterable[Input]) -> None:
        """Force `inputs`. They ride along with the next pass."""
        self.history += inputs

    def restart(self, history: Iterable[Input]) -> None:
        """Go on from another history. The beginning that it shares with the old one is not computed again."""
        old, self.history = self.history[: self._cached], list(history)
        pairs = enumerate(zip(old, self.history, strict=False))
        self._cached = next((i for i, (a, b) in pairs if not _same(a, b)), min(len(old), len(self.history)))

    def run(self, program: Program) -> list[int]:
        """The tokens chosen in the program's slots. They join the history, each after its slot's feed."""
        chosen: list[int] = []
        while (slot := program(chosen)) is not None:
            if slot.head.only is not None:
                self.history += (*slot.feed, slot.head.only)
                chosen.append(slot.head.only)
            else:
                self._advance(program, slot, chosen)
        return chosen

    def ask(
        self,
        feed: Sequence[Input],
        head: Head,
        sampling: Sampling = GREEDY,
        draft: Sequence[int] = (),
        count: int = 1,
        stop: int | None = None,
    ) -> list[int]:
        """Force `feed`, then choose `count` tokens of one head, or fewer if the last is `stop`."""

        def program(chosen: Sequence[int]) -> Slot | None:
            if (done := len(chosen)) == count or (done and chosen[-1] == stop):
                return None
            return Slot((), head, sampling, draft[done] if done < len(draft) else None)

        self.feed(feed)
        return self.run(program)

    def close(self) -> None:
        self.context.close()

    def _advance(self, program: Program, first: Slot, chosen: list[int]) -> None:
        """One pass, which settles `first` and as many slots after it as were guessed right."""
        self.history += first.feed
        if not self.history:
            raise ValueError("something must be fed before the first token is chosen")
        self._cached = min(self._cached, len(self.history) - 1)
        while len(self.history) - self._cached > LONGEST_PASS:
            self._pass(self.history[self._cached : self._cached + LONGEST_PASS], [])
        start, end = self._cached, len(self.history)
        ahead, slots = self._look_ahead(program, first, chosen)
        picks = [self._pick(index, end + fed - 1, slot) for index, (slot, fed, _) in enumerate(slots)]
        tokens = self._pass(self.history[start:] + ahead, picks)
        for token, settled in zip(tokens, slots, strict=True):
            slot, fed, before = settled
            del self._draws[0]
            if slot.guess is not None:
                luck = self._luck.get(slot.head, FIRST_LUCK)
                self._luck[slot.head] = luck + ((token == slot.guess) - luck) / 8
            if token != slot.guess:
                break
        self._cached = end + fed
        self.history += (*ahead[:fed], token)
        chosen[:] = *before, token

    def _look_ahead(
        self, program: Program, slot: Slot, chosen: list[int]
    ) -> tuple[list[Input], list[tuple[Slot, int, list[int]]]]:
        """The inputs that follow if all guesses are right, and each open slot with the inputs and tokens before it."""
        ahead: list[Input] = []
        slots, token, chance = [(slot, 0, chosen)], slot.guess, 1.0
        while token is not None and len(slots) <= MOST_GUESSES:
            chance *= self._luck.get(slot.head, FIRST_LUCK) if slot.head.only is None else 1
            if chance < LEAST_CHANCE or (following := program(chosen := [*chosen, token])) is None:
                break
            slot = following
            ahead += (token, *slot.feed)
            if len(self.history) + len(ahead) > self.limit:
                break
            if (token := slot.head.only) is None:
                slots.append((slot, len(ahead), chosen))
                token = slot.guess
        return ahead[: slots[-1][1]], slots

    def _pick(self, index: int, position: int, slot: Slot) -> Pick:
        if index == len(self._draws):
            self._draws.append(self._random.random())
        return Pick(position, slot.head, slot.sampling, self._draws[index])

    def _pass(self, inputs: Sequence[Input], picks: Sequence[Pick]) -> list[int]:
        if self._cached + len(inputs) > self.limit:
            raise ValueError(f"a call holds at most {self.limit} positions: restart it from a shorter history")
        tokens = self.context.run(self._cached, inputs, picks)
        self._cached += len(inputs)
        self.passes += 1
        return tokens


def _same(a: Input, b: Input) -> bool:
    return a is b or (np.ndim(a) == np.ndim(b) and bool(np.all(a == b)))
