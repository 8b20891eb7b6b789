"""Recordings as training sequences and test cases. A question is heard once, and then serves in many timelines."""

import random
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from tqdm import trange

from bothways.bench.bayling.material import INDEX, TOPICS, Case, Material, Question, write_sequences
from bothways.bench.bayling.recordings import TEST, TRAINING, Recording, recording
from bothways.card import BaylingCard
from bothways.layouts.bayling import Laid
from bothways.train.bayling_kit import SmallKit
from bothways.train.bayling_timing import TAIL_S, Exchange, Quiet, Timing
from bothways.weights import write_atomically

RECORDINGS, DIALOGUES, PAIRS, TEST_RECORDINGS = 90, 8000, 1000, 50
EXCHANGES, BARGE_IN = 3, 0.7
SHIFTS = 0, 3, 6
"""Each test recording is played three times, this many frames earlier, so that its turns end all over a block."""
_MISHEARD, _SLIPS = 0.4, 0.06
"""At most this share of codes gives way to a near one, and this share is dropped or doubled."""


class Dialogues:
    def __init__(self, kit: SmallKit, recordings: Sequence[Recording], seed: int) -> None:
        self._kit, self._recordings, self._rng = kit, recordings, random.Random(seed)
        self._timing, self._hz = Timing(kit.layout, self._rng, BARGE_IN), kit.layout.ratio.user_hz
        self._answer = cache(lambda topic: (kit.text.encode(TOPICS[topic].answer), kit.speak(TOPICS[topic].answer)))

    def duplex(self) -> Laid:
        exchanges, quiet = self._draw()
        placed = self._timing.place(exchanges)
        # Most end soon after the last reply begins, since its rest is the same every time.
        return self._timing.lay(placed, quiet, placed[-1].start + 2 if self._rng.random() < 0.6 else None)

    def pair(self) -> tuple[Laid, Laid]:
        exchanges, quiet = self._draw()
        return self._timing.pair(self._timing.place(exchanges[:2]), quiet)

    def turns(self) -> Iterator[Laid]:
        for exchange in self._draw()[0]:
            yield self._kit.layout.turn_based(exchange.user, exchange.speech, exchange.text)

    def _draw(self) -> tuple[list[Exchange], Quiet]:
        heard, exchanges = self._rng.choice(self._recordings), []
        for index in self._rng.sample(range(len(heard.topics)), EXCHANGES):
            start, end = heard.spans[index]
            spoken, after = self._codes(heard, start, end), self._codes(heard, end, end + TAIL_S)
            exchanges.append(Exchange(spoken + after, len(spoken) / self._hz, *self._answer(heard.topics[index])))
        quiet = self._codes(heard, heard.spans[-1, 1] + TAIL_S, len(heard.nearest) / self._hz)
        return exchanges, Quiet(quiet, self._kit.quiet, self._codes(heard, 0, heard.spans[0, 0]))

    def _codes(self, heard: Recording, start: float, end: float) -> list[int]:
        rng, codes = self._rng, []
        misheard = rng.uniform(0, _MISHEARD)
        for best, *near in heard.nearest[round(start * self._hz) : round(end * self._hz)].tolist():
            count = rng.choice([0, 2]) if rng.random() < _SLIPS else 1
            codes += [rng.choice(near) if rng.random() < misheard else best] * count
        return codes


def cases(heard: Recording, hz: float) -> Iterator[Case]:
    codes, cut = heard.nearest[:, 0].tolist(), int(heard.spans[0, 0] * hz) - 1
    for shift in SHIFTS:
        first, second = (
            Question(start=start, end=end, fact=TOPICS[topic].fact)
            for (start, end), topic in zip(heard.spans - shift / hz, heard.topics, strict=True)
        )
        yield Case(codes=codes[: cut - shift] + codes[cut:], first=first, second=second)


def prepare(base: Path, folder: Path, kept: Path, size: float) -> None:
    """`size` is the share of the full amounts. Recordings are `kept`, so a second run hears none again."""
    kit = SmallKit(BaylingCard(), base)
    counts = (max(1, round(size * full)) for full in (RECORDINGS, TEST_RECORDINGS, DIALOGUES, PAIRS))
    training, test = (
        [recording(plan, number, kit.ear, kept) for number in trange(next(counts), desc=f"hearing {plan.name} voices")]
        for plan in (TRAINING, TEST)
    )
    write(kit, folder, training, test, *counts)


def write(
    kit: SmallKit, folder: Path, training: list[Recording], test: list[Recording], count: int, pairs: int
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    dialogues, ratio = Dialogues(kit, training, 0), kit.layout.ratio
    write_sequences(folder / "duplex.npz", (dialogues.duplex() for _ in trange(count, desc="dialogues")))
    write_sequences(folder / "pairs.npz", (side for _ in trange(pairs, desc="pairs") for side in dialogues.pair()))
    write_sequences(
        folder / "turns.npz", (turn for _ in trange(-(-count // 4), desc="turns") for turn in dialogues.turns())
    )
    tracks = [case for heard in test for case in cases(heard, ratio.user_hz)]
    material = Material(tokens=kit.tokens, ratio=ratio, cases=tracks)
    write_atomically(folder / INDEX, material.model_dump_json().encode())
