# ruff: noqa: RUF001
"""Turns text that arrives in pieces into spoken words, one written word at a time."""

import re
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from bothways.voices.lexicon import phones_of
from bothways.voices.phones import PAUSES, STRESS, is_vowel
from bothways.voices.pronunciations import Pronunciations, Sounds
from bothways.voices.spoken import needs_next, spoken

_MOST_PHONES = 24
_WEAK_AT_END = {"it", "you", "me", "him", "her", "us", "them", "for", "to", "of", "with", "at"}
_WHOLE = re.compile(r"\s*+(?<!\S)(\S++)(?=\s)")


class Written(NamedTuple):
    """A written word, and where it ends in the text."""

    text: str
    end: int


@dataclass(frozen=True)
class Word:
    """A spoken word. Of those that read one written word, only the first has `written`."""

    text: str
    phones: tuple[str, ...]
    written: Written | None = None
    pause: str = ""

    def stressed(self) -> "Word":
        """This word with a main stress, if it has none."""
        phones = list(self.phones)
        vowels = [i for i, phone in enumerate(phones) if is_vowel(phone)]
        if vowels and "ˈ" not in "".join(phones):
            i = max(vowels, key=lambda i: phones[i][0] in STRESS)
            phones[i] = "ˈ" + phones[i].lstrip(STRESS)
        return replace(self, phones=tuple(phones))


class Reader:
    """The text of one reply, and the words read from it that wait to be given sound."""

    def __init__(self, pronunciations: Pronunciations | None = None) -> None:
        self._listed = pronunciations or Pronunciations({})
        self.text = ""
        self.ended = False
        self.words: list[Word] = []
        self._position = 0
        self._before = ""

    def end(self) -> None:
        self.text += " "
        self.ended = True

    @property
    def exhausted(self) -> bool:
        return self.ended and not self.words and not _WHOLE.match(self.text, self._position)

    def waiting(self, most: int) -> int:
        """How many whole words have no sound yet, counting up to `most` of those not read."""
        return len(self.words) + len(list(islice(_WHOLE.finditer(self.text, self._position), most)))

    def read(self) -> bool:
        """Add the next written word to `words`, if enough of the text is there to know how it is said."""
        match = _WHOLE.match(self.text, self._position)
        if not match:
            if self.ended:
                self._pause(".")
            return False
        ahead = list(islice(_WHOLE.finditer(self.text, self._position), self._listed.longest))
        written = [word[1] for word in ahead]
        if not self.ended and self._listed.begins(written):
            return False
        size, sounds = self._listed.find(written)
        begins_line = "\n" in match[0]
        match, after = ahead[size - 1] if size else match, ""
        if needs_next(match[1]):
            if following := _WHOLE.match(self.text, match.end()):
                after = following[1]
            elif not self.ended:
                return False
        if begins_line:
            self._pause(".")
        pieces = [
            (piece, () if piece in PAUSES else phones_of(piece)) for piece in spoken(match[1], self._before, after)
        ]
        if size:
            pieces = sounds + [piece for piece in pieces[-1:] if piece[0] in PAUSES]
        self._add(pieces, Written(" ".join(written[:size]) or match[1], match.end()))
        self._position, self._before = match.end(), match[1]
        return True

    def _add(self, pieces: Sounds, written: Written | None) -> None:
        for piece, phones in pieces:
            if piece in PAUSES:
                self._pause(piece)
            for start in range(0, len(phones), _MOST_PHONES):
                self.words.append(Word(piece, phones[start : start + _MOST_PHONES], written))
                written = None

    def _pause(self, pause: str) -> None:
        """End a clause. Its last word takes stress, or the one before that does, as in "got it"."""
        words = self.words
        if words and not words[-1].pause:
            at = -2 if words[-1].text.lower() in _WEAK_AT_END and len(words) > 1 and not words[-2].pause else -1
            if at == -1 or words[at].text.lower() not in _WEAK_AT_END:
                words[at] = words[at].stressed()
            words[-1] = replace(words[-1], pause=pause)
