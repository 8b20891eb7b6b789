# ruff: noqa: RUF001
"""An application's own readings of words and phrases: respellings, or IPA between slashes."""

import csv
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from bothways.voices.lexicon import phones_of, with_s
from bothways.voices.phones import PAUSES, STRESS, VOWELS, split_phones
from bothways.voices.spoken import spoken_text

Sounds = list[tuple[str, tuple[str, ...]]]
"""Spoken words with their phones. A word with no spelling is said exactly as its phones are."""
MOST_ENTRIES, LONGEST_ENTRY = 20_000, 200
_EDGES = "\"'()[]{}*_.,;:!?“”‘’"
_HEADINGS = {"word", "words", "term", "grapheme", "text"}
_NEAREST = {"g": "ɡ", "r": "ɹ", "ɾ": "t", "ʔ": "t", "x": "k", "ɫ": "l", "ʧ": "tʃ", "ʤ": "dʒ", "y": "j", "ᵻ": "ɪ"}
_NEAREST |= {"əʊ": "oʊ", "ɝ": "ɜː", "ɜ": "ɜː", "ɑ": "ɑː", "ɒ": "ɑː", "a": "ɑː", "u": "uː", "e": "ɛ", "o": "oʊ"}
_NEAREST |= {"eː": "eɪ", "ː": "", "l̩": "əl", "n̩": "ən", "m̩": "əm"}
"""The nearest of our phones to each other symbol that dictionaries use."""
_SYMBOL = re.compile("|".join(sorted([*VOWELS, *_NEAREST], key=len, reverse=True)))
_VOWEL = "|".join(VOWELS)


class Pronunciations:
    """Case does not matter, except that an entry in capitals, such as US, matches only capitals."""

    def __init__(self, entries: Mapping[str, str], under: "Pronunciations | None" = None) -> None:
        if not isinstance(entries, Mapping) or len(entries) > MOST_ENTRIES:
            raise ValueError(f"pronunciations must map at most {MOST_ENTRIES} words to their readings")
        self._sounds: dict[tuple[str, ...], Sounds] = dict(under._sounds) if under else {}
        for written, reading in entries.items():
            sounds, words = _sounds(written, reading), _bare(written.split())
            self._sounds[words if written.isupper() else _folded(words)] = sounds
        self._beginnings = {_folded(key[:size]) for key in self._sounds for size in range(1, len(key))}
        self.longest = max(map(len, self._sounds), default=0)
        """Words in the longest entry."""

    @classmethod
    def read(cls, path: Path) -> "Pronunciations":
        """A JSON object, a PLS lexicon, or lines of a word and its reading with =, a tab or a comma between."""
        try:
            data = path.read_bytes()
            if path.suffix.lower() in (".pls", ".xml"):
                return cls(dict(_lexemes(data)))
            text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
            return cls(json.loads(text) if path.suffix.lower() == ".json" else dict(_rows(text)))
        except OSError as error:
            raise ValueError(f"{path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ValueError(f"{path}: not UTF-8 or UTF-16 text") from None
        except (ValueError, ElementTree.ParseError, csv.Error) as error:
            raise ValueError(f"{path}: {error}") from None

    def begins(self, words: Sequence[str]) -> bool:
        """Whether more words could still make these a listed phrase."""
        return _folded(_bare(words)) in self._beginnings

    def find(self, words: Sequence[str]) -> tuple[int, Sounds]:
        """The longest entry that `words` begin with: how many of them it covers, or 0, and its sounds."""
        for size in range(len(words), 0, -1):
            *first, last = _bare(words[:size])
            stem = re.sub("'[sS]$", "", last)
            for key in ((*first, last), (*first, stem)):
                if sounds := self._sounds.get(key) or self._sounds.get(_folded(key)):
                    return size, sounds if key[-1] == last else [*sounds[:-1], _possessive(*sounds[-1])]
        return 0, []


def _bare(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(word.replace("’", "'").strip(_EDGES) for word in words)


def _folded(words: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(str.casefold, words))


def _possessive(text: str, phones: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    return text, split_phones(with_s("".join(phones)))


def _sounds(written: object, reading: object) -> Sounds:
    if not (isinstance(written, str) and isinstance(reading, str) and written.strip(_EDGES + " ")):
        raise ValueError(f"{written!r:.60}: an entry must be a word and its reading, both as text")
    if len(written) + len(reading) > LONGEST_ENTRY:
        raise ValueError(f"{written!r:.60}: an entry may have at most {LONGEST_ENTRY} characters")
    if ipa := re.fullmatch(r"\s*[/\[](.+)[/\]]\s*", reading):
        sounds = [("", _phones(written, word)) for word in ipa[1].split()]
    else:
        # Capitals in a respelling, as in "shiv-AWN", are for stress and are not spelled out.
        respelled = re.sub(r"\S+-\S+", lambda word: word[0] if word[0].isupper() else word[0].lower(), reading)
        words = re.findall(f"[^ {''.join(PAUSES)}]+", spoken_text(respelled))
        sounds = [(word, phones_of(word)) for word in words]
    if not (sounds := [sound for sound in sounds if sound[1]]):
        raise ValueError(f"{written!r}: its reading has no sound")
    return sounds


def _phones(written: str, ipa: str) -> tuple[str, ...]:
    """Dictionaries mark stress before a syllable, and the voice wants it before the vowel."""
    ipa = re.sub("[.()‿ʰ\u0361-]", "", ipa.replace("'", "ˈ").replace(":", "ː"))
    ipa = _SYMBOL.sub(lambda symbol: _NEAREST.get(symbol[0], symbol[0]), ipa)
    ipa = re.sub(f"([{STRESS}])(.*?)(?={_VOWEL})", r"\2\1", ipa)
    phones = split_phones(ipa if "ˈ" in ipa else re.sub(f"ˌ?(?={_VOWEL})", "ˈ", ipa, count=1))
    if unknown := set(ipa) - set("".join(phones)) - set(STRESS):
        raise ValueError(f"{written!r}: {min(unknown)!r} is not an IPA symbol of English")
    return phones


def _rows(text: str) -> Iterator[tuple[str, str]]:
    rows = [(n, line) for n, line in enumerate(text.splitlines(), 1) if line.strip(" \t,;") and line.strip()[0] != "#"]
    for number, line in rows:
        separator = next((mark for mark in "\t=,;:" if mark in line), ",")
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
        if len(cells) < 2 or not all(cells[:2]):
            raise ValueError(f"line {number}: expected a word and its reading, as in: Nguyen = win")
        if number != rows[0][0] or separator == "=" or cells[0].lower() not in _HEADINGS:
            yield cells[0], cells[1]


def _lexemes(data: bytes) -> Iterator[tuple[str, str]]:
    for lexeme in ElementTree.fromstring(data).iterfind("{*}lexeme"):
        phoneme = lexeme.findtext("{*}phoneme", "").strip().strip("/")
        for grapheme in lexeme.iterfind("{*}grapheme"):
            yield grapheme.text or "", f"/{phoneme}/" if phoneme else lexeme.findtext("{*}alias", "")
