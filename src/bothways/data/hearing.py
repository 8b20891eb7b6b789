"""A simulated ear: the cues and readings that the real one would give, without any audio.

It errs as the real one does. Voicing starts late, lingers and drops out; the word being spoken is missing, clipped or
guessed; finished words are now and then misheard, and may change between readings.
"""

import math
import random
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from bothways.clock import TICK_S, TICKS_PER_BLOCK, end_of
from bothways.dialogue import Dialogue, Speech, Word
from bothways.ears.cues import Cues, Senses
from bothways.ears.whisper import plain
from bothways.tools.sounds import distances, sounds

FILLERS = ("um", "uh", "er", "hmm")
PHANTOMS = ("you", "the", "oh", "so", "i", "and", "uh", "yeah", "okay", "bye", "thank you", "what")
ROUNDINGS = ("it", "it", "them", "you", "this", "that", "me", "one")
"""Words that the ear adds in a hesitation, to make a whole sentence."""
FINALITY = 1.4
"""The mean of the ear's log odds of an ending at true endings, and its negative at breaks."""
NEAREST = 24
FIRST_WORD_ERROR = 0.05
"""Added for the first word of a request, whose start is often lost."""


class Confusions:
    """Words that sound alike."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words = sorted(word for word in set(words) if word.isalpha() and len(word) > 1)
        self._near: dict[str, tuple[list[str], list[float]]] = {}

    @cached_property
    def _sounds(self) -> list[str]:
        return sounds(self._words)

    def mishear(self, word: str, rng: random.Random) -> str:
        if not word.isalpha():
            return word
        if word not in self._near:
            sound = sounds([word])
            found = process.extract(sound[0], self._sounds, scorer=Levenshtein.distance, limit=NEAREST)
            found = [match for match in found if self._words[match[2]] != word]
            edits = distances(sound, [match[0] for match in found])[0]
            self._near[word] = [self._words[match[2]] for match in found], np.exp(-2.5 * edits).tolist()
        return rng.choices(*self._near[word])[0]


class SimulatedEar:
    def __init__(self, dialogue: Dialogue, confusions: Confusions, rng: random.Random) -> None:
        senses: list[Senses] = ["all", "voicing", "words"]
        self.cues = Cues(rng.choices(senses, [90, 6, 4])[0])
        self._rng, self._confusions = rng, confusions
        # The words of an application's own tools are often rare, and so misheard more.
        self._error_rate = rng.choice([0, 0, 0.02, 0.04, 0.06, 0.1, *[0.2] * bool(dialogue.tools)])
        self._block = -1
        self._voiced: dict[int, Speech] = {}
        self._endings: set[int] = set()
        """The last voiced ticks of words that sound final."""
        self._finality = 0.0
        self._words: list[tuple[Word, str]] = []
        self._traced: dict[int, str] = {}
        self._read_words = 0
        self._rounded_off: dict[float, str] = {}
        for speech in dialogue.user:
            self._add(speech)
        self._words.sort(key=lambda pair: pair[0].start)

    def _add(self, speech: Speech) -> None:
        rng = self._rng
        if speech.trace:
            for block, (voiced, reading) in enumerate(speech.trace, round(speech.start / TICK_S) // TICKS_PER_BLOCK):
                self._voiced |= {block * TICKS_PER_BLOCK + i: speech for i, tick in enumerate(voiced) if tick}
                self._traced[block] = reading
            self._endings.add(round(speech.end / TICK_S) - 1)
            return
        dropout, linger = rng.choice([0, 0.02, 0.08]), rng.choice([-1, 0, 0, 0, 0, 1, 1, 2])
        is_long = len(speech.words) > 3
        for word in speech.words or [Word("", speech.start, speech.end)]:
            ticks = range(round(word.start / TICK_S) + (rng.random() < 0.1), round(word.end / TICK_S) + linger)
            sounding = [ticks.start, *(tick for tick in ticks if rng.random() > dropout)]
            self._voiced |= dict.fromkeys(sounding, speech)
            if speech.finished if word.end == speech.end else word.text.endswith(tuple(".?!")):
                self._endings.add(sounding[-1])
            heard = plain(word.text)
            if heard in FILLERS and len(speech.words) > 1 and rng.random() < 0.6:
                heard = ""
            elif heard.isdigit() and len(heard) == 2 and heard[0] > "1" and heard[1] > "0" and rng.random() < 0.03:
                heard = f"{heard[0]}0 {heard[1]}"  # "Twenty, two", with a pause in it.
            elif rng.random() < self._error_rate + FIRST_WORD_ERROR * (is_long and word is speech.words[0]):
                heard = self._confusions.mishear(heard, rng)
            self._words.append((word, heard))
        for word, following in pairwise(speech.words):
            if following.start > word.end + 0.3 and rng.random() < 0.08:
                self._rounded_off[word.end] = rng.choice(ROUNDINGS)

    def hear(self, talking: bool) -> None:
        self._block += 1
        rng, cues, end = self._rng, self.cues, (self._block + 1) * TICKS_PER_BLOCK
        voices = [self._voiced.get(tick) for tick in range(end - TICKS_PER_BLOCK, end)]
        levels = [voice.level_db - abs(rng.gauss(0, 9)) if voice else 0 for voice in voices]
        cues.hear([voice is not None for voice in voices], levels, talking)
        if any(voices):
            # Now and then a break sounds just like an ending, or the reverse.
            is_final = (end - 1 - cues.quiet in self._endings) != (rng.random() < 0.04)
            self._finality = rng.gauss(FINALITY if is_final else -FINALITY, math.sqrt(2 * FINALITY))
        if cues.wants_reading:
            traced = self._traced.get(self._block)
            reading = self._read(end_of(self._block)) if traced is None else traced
            cues.read(reading, self._finality + rng.gauss(0, 0.5) if cues.quiet else None)

    def _read(self, now: float) -> str:
        rng, reading = self._rng, []
        self._read_words = 0
        for word, heard in self._words:
            if word.start >= now:
                break
            share = (now - word.start) / (word.end - word.start)
            whole = rng.random() < (share - 0.35) / 0.75
            self._read_words += whole or share >= 1
            if whole:
                flickers = rng.random() < self._error_rate / 4
                reading.append(self._confusions.mishear(heard, rng) if flickers else heard)
            elif heard and share > 0.2 and rng.random() < 0.6:
                clipped = heard[: max(2, round(len(heard) * share))]
                guess = self._confusions.mishear(clipped, rng) if reading else rng.choice(PHANTOMS)
                reading.append(f"{guess} and" if len(heard) > 5 and rng.random() < 0.15 else guess)
        last = max((word.end for word, _ in self._words if word.start < now), default=0)
        return " ".join(filter(None, [*reading, self._rounded_off.get(last) if last < now else ""]))

    def settle(self, answered: bool) -> None:
        del self._words[: self._read_words]
        self._read_words = 0
        self.cues.settle(answered)
