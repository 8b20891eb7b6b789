# ruff: noqa: RUF001
"""Spoken words to phones: a dictionary, then spelling, word endings and a letter-to-sound model."""

import re
import sqlite3
import threading
from base64 import b64decode, b64encode
from functools import cache, lru_cache

import gruut_lang_en
import pycrfsuite

from bothways.voices.phones import PAUSES, STRESS, is_vowel, split_phones, token_of
from bothways.voices.spoken import spoken

_DATA = gruut_lang_en.get_lang_dir() / "espeak"
_LOCK = threading.Lock()
_LETTER_NAMES = (
    "ˈeɪ bˈiː sˈiː dˈiː ˈiː ˈɛf dʒˈiː ˈeɪtʃ ˈaɪ dʒˈeɪ kˈeɪ ˈɛl ˈɛm "
    "ˈɛn ˈoʊ pˈiː kjˈuː ˈɑːɹ ˈɛs tˈiː jˈuː vˈiː dˈʌbəljˌuː ˈɛks wˈaɪ zˈiː"
)
_LETTERS = dict(zip("abcdefghijklmnopqrstuvwxyz", _LETTER_NAMES.split(), strict=True))
_SHOUTED = {"THE", "AND", "NOT", "NO", "YES", "ON", "OFF", "ALL", "YOU", "ARE", "IS", "TO", "DO", "OF", "NOW", "PIN"}
_PREFERRED = {"a": "ɐ", "i": "aɪ", "live": "lˈɪv", "lives": "lˈɪvz", "use": "jˈuːz", "miz": "mˈɪz", "ok": "ˌoʊkˈeɪ"}
_PREFERRED |= {"bothways": "bˈoʊθweɪz", "hmm": "hˈʌm", "mm": "ˈʌm", "mhm": "ʌmhˈʌm", "macchiato": "mˌɑːkiˈɑːtoʊ"}
"""Readings that suit conversation better than the dictionary's."""
_VARIANTS = {"ɾ": "t", "ʔ": "t", "n̩": "ən", "ᵻ": "ɪ", "oː": "ɔː", "r": "ɹ", "x": "k", "ɬ": "l", "ɑ̃": "ɑːn"}
_VARIANTS |= {"ɚɹ": "ɚ", "ɜːɹ": "ɜː", "ɹɹ": "ɹ"}
"""The dictionary's symbols that have no speech token of their own."""
_PIECE = re.compile(r"[A-Z]+s?(?![a-z])(?:'[sS])?|[A-Z]?[a-z']{1,24}")
"""One part of a camel-case word, or of one too long to be a word."""


@cache
def _dictionary() -> sqlite3.Connection:
    """The packaged table has no index, so it is copied into one that has."""
    database = sqlite3.connect("file::memory:", uri=True, check_same_thread=False)
    database.execute("ATTACH ? AS source", (f"{(_DATA / 'lexicon.db').as_uri()}?immutable=1",))
    database.executescript(
        "CREATE TABLE words (word TEXT PRIMARY KEY, ipa TEXT) WITHOUT ROWID;"
        "INSERT OR IGNORE INTO words SELECT word, phonemes FROM source.word_phonemes WHERE pron_order = 0;"
        "DETACH source"
    )
    return database


@cache
def _tagger() -> pycrfsuite.Tagger:
    tagger = pycrfsuite.Tagger()
    tagger.open(str(_DATA / "g2p" / "model.crf"))
    return tagger


def _look_up(word: str) -> str:
    """The dictionary's reading, or nothing. It writes some final n sounds as they are before a k."""
    with _LOCK:
        row = _dictionary().execute("SELECT ipa FROM words WHERE word = ?", (word,)).fetchone()
    ipa = _PREFERRED.get(word) or (row[0].replace(" ", "") if row else "")
    return re.sub("ŋ$", "n", ipa) if word.endswith(("n", "ne")) else ipa


def _guess(word: str) -> str:
    """The letter-to-sound model's reading. It sees three letters either side, and its labels are base64."""
    letters = [b64encode(letter.encode()).decode() for letter in word]
    features = [
        ["bias", *["begin"] * (i == 0), *["end"] * (i == len(word) - 1)]
        + [f"grapheme{f'{j - i:+}' * (j != i)}:{letters[j]}" for j in range(max(i - 3, 0), min(i + 4, len(word)))]
        for i in range(len(word))
    ]
    with _LOCK:
        labels = _tagger().tag(features)
    ipa = re.sub("[_|]", "", "".join(b64decode(label).decode() for label in labels))
    return ipa if "ˈ" in ipa else re.sub("ˌ?(?=[aeiouæɑɔɛɜɪʊʌ])", "ˈ", ipa, count=1)


def _spell(word: str) -> str:
    names = [_LETTERS[letter] for letter in word if letter in _LETTERS]
    return "".join(names[:-1]).replace("ˈ", "ˌ") + "".join(names[-1:])


def with_s(ipa: str) -> str:
    return ipa + ("ɪz" if ipa.endswith(tuple("szʃʒ")) else "s" if ipa.endswith(tuple("ptkfθ")) else "z")


def _ipa(word: str) -> str:
    lower = word.lower()
    if len(word) == 1 and word not in "aI":
        return _spell(lower)
    if plural := re.fullmatch(r"([A-Z]{2,})'?s", word):
        return with_s(_ipa(plural[1]))
    is_acronym = word.isupper() and word.isalpha() and word not in _SHOUTED
    if is_acronym and 1 < len(word) <= 3:
        return _spell(lower)
    if known := _look_up(lower):
        return known
    if lower.endswith("s") and (stem := _look_up(lower[:-1].removesuffix("'"))):
        return with_s(stem)
    if (is_acronym and len(word) <= 5) or not re.search("[aeiouy]", lower):
        return _spell(lower)
    if len(pieces := _PIECE.findall(word)) > 1:
        return "".join(map(_ipa, pieces))
    return _guess(lower.replace("'", ""))


@lru_cache(maxsize=16_384)
def phones_of(word: str) -> tuple[str, ...]:
    """The phones of one word from `spoken`, with stress marks."""
    ipa = _ipa(word)
    for variant, phone in _VARIANTS.items():
        ipa = ipa.replace(variant, phone)
    phones = split_phones(ipa)
    return tuple(phone if is_vowel(phone) else phone.lstrip(STRESS) for phone in phones)


@lru_cache(maxsize=65_536)
def _tokens(written_word: str) -> tuple[int, ...]:
    return tuple(token_of(phone) for word in spoken(written_word) if word not in PAUSES for phone in phones_of(word))


def pronounce(written_word: str) -> list[int]:
    """The speech tokens of one whitespace-separated written word, one per phone. Empty if nothing is said."""
    return list(_tokens(written_word))
