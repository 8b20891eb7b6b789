"""A simulated ear: the cues and readings that the real one would give, without any audio.

It errs as the real one does. Voicing starts late, lingers and drops out; the word being spoken is missing, clipped or
guessed; finished words are now and then misheard, and may change between readings.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterable

from bothways.clock import TICK_S, TICKS_PER_BLOCK, end_of
from bothways.dialogue import Dialogue, Speech, Word
from bothways.ears.cues import Cues
from bothways.ears.whisper import plain

FILLERS = ("um", "uh", "er", "hmm")
PHANTOMS = ("you", "the", "oh", "so", "i", "and", "uh", "yeah", "okay", "bye", "thank you", "what")


class Confusions:
    """Words that begin or end alike."""

    def __init__(self, words: Iterable[str]) -> None:
        self._alike = defaultdict(list)
        for word in sorted(set(words)):
            if word.isalpha() and len(word) > 1:
                for key in self._keys(word):
                    self._alike[key].append(word)

    @staticmethod
    def _keys(word: str) -> tuple[tuple[str, int], ...]:
        return (word[: max(2, len(word) - 2)] + "-", len(word) // 3), ("-" + word[1:], 0)

    def mishear(self, word: str, rng: random.Random) -> str:
        alike = [other for key in self._keys(word) for other in self._alike.get(key, [])]
        return rng.choice(alike) if alike and word.isalpha() else word


class SimulatedEar:
    def __init__(self, dialogue: Dialogue, confusions: Confusions, rng: random.Random) -> None:
        self.cues = Cues()
        self._rng, self._confusions = rng, confusions
        self._error_rate = rng.choice([0, 0, 0, 0.02, 0.04, 0.1])
        self._block = -1
        self._voiced: set[int] = set()
        self._words: list[tuple[Word, str]] = []
        self._traced: dict[int, str] = {}
        self._read_words = 0
        for speech in dialogue.user:
            self._add(speech)
        self._words.sort(key=lambda pair: pair[0].start)

    def _add(self, speech: Speech) -> None:
        rng = self._rng
        if speech.trace:
            for block, (voiced, reading) in enumerate(speech.trace, round(speech.start / TICK_S) // TICKS_PER_BLOCK):
                self._voiced |= {block * TICKS_PER_BLOCK + i for i, tick in enumerate(voiced) if tick}
                self._traced[block] = reading
            return
        dropout, linger = rng.choice([0, 0.02, 0.08]), rng.choice([-1, 0, 0, 0, 0, 1, 1, 2])
        for word in speech.words or [Word("", speech.start, speech.end)]:
            ticks = range(round(word.start / TICK_S) + (rng.random() < 0.1), round(word.end / TICK_S) + linger)
            self._voiced |= {tick for tick in ticks if rng.random() > dropout} | {ticks.start}
            heard = plain(word.text)
            if heard in FILLERS and len(speech.words) > 1 and rng.random() < 0.6:
                heard = ""
            elif re.fullmatch("[2-9][1-9]", heard) and rng.random() < 0.08:
                heard = f"{heard[0]}0 {heard[1]}"  # "Twenty, two", with a pause in it.
            elif rng.random() < self._error_rate:
                heard = self._confusions.mishear(heard, rng)
            self._words.append((word, heard))

    def hear(self, talking: bool) -> None:
        self._block += 1
        first = self._block * TICKS_PER_BLOCK
        self.cues.hear([tick in self._voiced for tick in range(first, first + TICKS_PER_BLOCK)], talking)
        if self.cues.wants_reading:
            traced = self._traced.get(self._block)
            self.cues.read(self._read(end_of(self._block)) if traced is None else traced)

    def _read(self, now: float) -> str:
        rng, reading = self._rng, []
        self._read_words = 0
        for word, heard in self._words:
            if word.start >= now:
                break
            share = (now - word.start) / (word.end - word.start)
            self._read_words += share > 0.5
            if rng.random() < (share - 0.35) / 0.75:
                flickers = rng.random() < self._error_rate / 4
                reading.append(self._confusions.mishear(heard, rng) if flickers else heard)
            elif heard and share > 0.2 and rng.random() < 0.6:
                clipped = heard[: max(2, round(len(heard) * share))]
                reading.append(self._confusions.mishear(clipped, rng) if reading else rng.choice(PHANTOMS))
        return " ".join(filter(None, reading))

    def settle(self) -> None:
        del self._words[: self._read_words]
        self._read_words = 0
        self.cues.settle()
