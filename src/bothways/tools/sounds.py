# ruff: noqa: RUF001
"""Finding phrases in heard words by their sound, since the ear may spell them as other words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from bothways.voices.lexicon import phones_of
from bothways.voices.phones import PAUSES, PHONES, token_of
from bothways.voices.spoken import spoken

_KINDS = (
    "i iː,ɪ ə ɐ ʌ,ɛ,æ,ɑː ɔ ɔː,ʊ uː,ɚ ɜː ɹ,eɪ,aɪ,ɔɪ,aʊ,oʊ,tʃ dʒ,p b,t d,k ɡ,f v,θ ð,s z,ʃ ʒ,h,m,n ŋ,l,w,j",
    "i iː ɪ ɛ eɪ j,ə ɐ ʌ æ ɑː ɔ ɔː aɪ aʊ oʊ ɔɪ ʊ uː,ɚ ɜː ɹ l w,tʃ dʒ s z ʃ ʒ,p b t d k ɡ f v θ ð h,m n ŋ",
)
"""Phones that are alike, and phones that are roughly alike. A swap within a kind costs a part of a whole edit."""
_VIEWS = [
    {0x100 + PHONES.index(phone): 0x41 + kind for kind, group in enumerate(kinds.split(",")) for phone in group.split()}
    for kinds in _KINDS
]
_WEIGHTS = (0.2, 0.4, 0.4)
LONGEST_SPAN = 8
EDIT_COST = 2.2
"""A match is worth its phones less this much for each edit."""
KNOWN_COST = 0.3


@dataclass(frozen=True)
class Match:
    start: int
    end: int
    phrases: list[int]
    """Those that match equally well."""
    error: float
    """Edits for each phone, counted as if short phrases were shorter still: they match by chance."""


@lru_cache(maxsize=65_536)
def _sound(word: str, before: str) -> str:
    said = [piece for piece in spoken(word, before) if piece not in PAUSES]
    return "".join(chr(0x100 + token_of(phone)) for piece in said for phone in phones_of(piece))


def sounds(words: Sequence[str]) -> list[str]:
    """One character a phone. A unit after digits is read in full."""
    return [_sound(word[:40], "1" * before[-1:].isdigit()) for before, word in zip(["", *words], words, strict=False)]


def distances(first: Sequence[str], second: Sequence[str]) -> np.ndarray:
    """Edits between each of the first sounds and each of the second."""
    total = np.zeros((len(first), len(second)), np.float32)
    for view, weight in zip([{}, *_VIEWS], _WEIGHTS, strict=True):
        rows, columns = ([sound.translate(view) for sound in side] for side in (first, second))
        total += weight * cdist(rows, columns, scorer=Levenshtein.distance, dtype=np.float32)
    return total


class Phrases:
    def __init__(self, phrases: Sequence[Sequence[str]]) -> None:
        self._sounds = ["".join(sounds(words)) for words in phrases]
        self._lengths = np.array([len(sound) for sound in self._sounds], np.float32)
        self._spelled: dict[str, list[int]] = {}
        for index, words in enumerate(phrases):
            self._spelled.setdefault("".join(words), []).append(index)
        self._span = min(LONGEST_SPAN, 2 + max(map(len, phrases), default=0))

    def cover(self, words: Sequence[str], known: Sequence[bool], most_error: float) -> list[Match]:
        """The best matches that do not overlap. Words that are `known` to mean something else resist being misread."""
        heard = sounds(words)
        spans = [(start, end) for end in range(1, len(words) + 1) for start in range(max(0, end - self._span), end)]
        if not spans or not self._sounds:
            return []
        edits = distances(["".join(heard[start:end]) for start, end in spans], self._sounds)
        for row, (start, end) in zip(edits, spans, strict=True):
            row[row > 0] += np.inf if all(known[start:end]) else KNOWN_COST * sum(known[start:end])
            row[self._spelled.get("".join(words[start:end]), [])] = -0.01
        errors = edits.clip(0) / np.maximum(self._lengths - 2, 0.1)
        worth = np.where((errors <= most_error) & (self._lengths > 0), self._lengths + 1 - EDIT_COST * edits, -np.inf)
        # Of two covers with the same phones, the one with fewer phrases wins: "iced tea", not "iced" and "tea".
        best: list[tuple[float, list[Match]]] = [(0, [])]
        for index, ((start, end), top) in enumerate(zip(spans, worth.max(1).tolist(), strict=True)):
            if end == len(best):
                best.append(best[-1])
            if (score := best[start][0] + top - 1.1) > best[end][0]:
                tied = np.flatnonzero(worth[index] >= top - 1e-3)
                best[end] = score, [*best[start][1], Match(start, end, tied.tolist(), float(errors[index, tied[0]]))]
        return best[-1][1]
