"""BayLing-Duplex's timing: exchanges, already tokenised, put on a clock with the paper's gaps. Times are in seconds."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np

from bothways.layouts.bayling import Ids, Laid, Layout, Turn, Weights
from bothways.train.method import Example, Pair

REPLY_GAP = 0.8
USER_GAP = 0.5, 3.0
STOP_DELAY = 0.8, 2.0
LATE_GAP = 2.0, 5.0
LATE_STOP = 3.0, 5.0
TAIL_S = 0.64
"""The quiet after a turn that is kept with it, since its codes still carry the last word."""
_BREATH = 0.32
"""The least time between two replies: room for EPAD and ASSISTANT."""
_EARLIEST_BARGE = 0.3


@dataclass(frozen=True)
class Exchange:
    user: Sequence[int]
    """The codes of a turn from its first sound, and of the quiet just after it."""
    spoken_s: float
    text: Sequence[int]
    speech: Sequence[int]
    cut: bool = False
    """Its sound was broken off when it was recorded, so it cannot be played to its end."""


@dataclass(frozen=True)
class Quiet:
    """The codes of each channel while nobody speaks. They are repeated as needed."""

    user: Sequence[int]
    speech: Sequence[int]
    opening: Sequence[int] = ()
    """The user's, as a call begins."""


@dataclass(frozen=True)
class Placed:
    exchange: Exchange
    asked: float
    start: float
    """When the reply is due."""
    barge: float | None = None
    """When the user breaks in."""
    stop: float = math.inf


class Timing:
    """`barge_in` is the share of replies that the user's next turn interrupts."""

    def __init__(self, layout: Layout, rng: random.Random, barge_in: float) -> None:
        self._layout, self._rng, self._barge_in = layout, rng, barge_in
        self._user_hz, self._speech_hz = layout.ratio.user_hz, layout.ratio.speech / layout.ratio.block_s

    def place(self, exchanges: Sequence[Exchange]) -> list[Placed]:
        rng, placed = self._rng, list[Placed]()
        t, free = rng.uniform(*USER_GAP), 0.0
        for index, exchange in enumerate(exchanges, 1):
            asked = round(t * self._user_hz) / self._user_hz
            turn = Placed(exchange, asked, max(asked + exchange.spoken_s + REPLY_GAP, free))
            end, delay = self._end(turn), rng.uniform(*STOP_DELAY)
            earliest, latest = self._layout.onset(turn.start) + _EARLIEST_BARGE, end - delay
            t = end + rng.uniform(*USER_GAP)
            if index < len(exchanges) and (exchange.cut or (rng.random() < self._barge_in and earliest < latest)):
                t = max(turn.start, latest) if exchange.cut else rng.uniform(earliest, latest)
                turn = replace(turn, barge=t, stop=t + delay)
            placed.append(turn)
            free = self._end(turn) + _BREATH
        return placed

    def lay(self, placed: Sequence[Placed], quiet: Quiet, seconds: float | None = None) -> Laid:
        """By default up to a pause after the last reply, or to before its end if that was cut."""
        block_s, last = self._layout.ratio.block_s, placed[-1]
        if seconds is None:
            seconds = self._end(last) + (-2 * block_s if last.exchange.cut else self._rng.uniform(*USER_GAP))
        user = list(quiet.opening)
        for turn in placed:
            _put(user, round(turn.asked * self._user_hz), turn.exchange.user, quiet.user)
        _put(user, round(seconds * self._user_hz), (), quiet.user)
        return self.over(user, placed, quiet)

    def over(self, user: Sequence[int], placed: Sequence[Placed], quiet: Quiet) -> Laid:
        """The replies alone, over a whole track of the user's."""
        speech: list[int] = []
        for turn in placed:
            first, end = (max(0, round(t * self._speech_hz)) for t in (self._layout.onset(turn.start), self._end(turn)))
            _put(speech, first, turn.exchange.speech[: max(0, end - first)], quiet.speech)
        _put(speech, (len(user) // self._layout.ratio.user + 1) * self._layout.ratio.speech, (), quiet.speech)
        turns = [Turn(p.start, self._end(p), p.exchange.text, p.barge is not None or p.exchange.cut) for p in placed]
        return self._layout.sequence(user, speech, turns)

    def pair(self, placed: Sequence[Placed], quiet: Quiet) -> tuple[Laid, Laid]:
        """The timeline up to one of its turns, and the same with that turn's start or stop too late."""
        rng = self._rng
        stops = [i for i, turn in enumerate(placed) if turn.barge and turn.barge + LATE_STOP[0] < self._whole(turn)]
        if stops and rng.random() < 0.5:
            *before, turn, following = placed[: rng.choice(stops) + 2]
            assert turn.barge is not None
            late = replace(turn, stop=turn.barge + rng.uniform(*LATE_STOP))
            seconds = self._end(late)
            good, bad = [turn, following], [late, replace(following, start=max(following.start, seconds + _BREATH))]
        else:
            *before, turn = placed[: rng.randrange(len(placed)) + 1]
            turn = replace(turn, barge=None, stop=math.inf)
            late = replace(turn, start=turn.start - REPLY_GAP + rng.uniform(*LATE_GAP))
            good, bad, seconds = [turn], [late], late.start
        seconds += self._layout.ratio.block_s / 2
        return self.lay([*before, *good], quiet, seconds), self.lay([*before, *bad], quiet, seconds)

    def _whole(self, turn: Placed) -> float:
        return self._layout.onset(turn.start) + len(turn.exchange.speech) / self._speech_hz

    def _end(self, turn: Placed) -> float:
        return min(self._whole(turn), turn.stop)


def _put(track: list[int], at: int, codes: Sequence[int], quiet: Sequence[int]) -> None:
    """`codes` end the track from `at` on. Quiet fills any gap before them."""
    track[at:] = *islice(cycle(quiet), max(0, at - len(track))), *codes


def heads(ids: Ids, size: int) -> list[list[tuple[int, int]]]:
    """As the released decoder masks them: a text slot takes all but speech codes, and a speech slot only those."""
    low, high = min(ids.user.start, ids.speech.start), max(ids.user.stop, ids.speech.stop)
    return [[span for span in ((0, low), (high, size)) if span[0] < span[1]], [(ids.speech.start, ids.speech.stop)]]


def example(layout: Layout, laid: Laid, weights: Weights) -> Example:
    """In a pair only the state tokens are compared, since they alone carry the timing."""
    ids, targets = layout.ids, laid.tokens[1:]
    is_speech = (targets >= ids.speech.start) & (targets < ids.speech.stop)
    is_state = np.isin(targets, [ids.silence, ids.assistant, ids.pad, ids.epad])
    return Example(laid.tokens[:-1], targets, layout.weigh(laid, weights)[1:], is_speech.astype(np.int8), is_state)


def preference(layout: Layout, pair: tuple[Laid, Laid], weights: Weights) -> Pair:
    return Pair(*(example(layout, laid, weights) for laid in pair))
