"""The numbers in heard words, whether they are written as digits or spelled out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from bothways.voices.numbers import cardinal, ordinal

SECONDS = {"millisecond": 0.001, "second": 1, "sec": 1, "minute": 60, "min": 60, "hour": 3600, "hr": 3600}
SECONDS |= {"day": 86_400, "week": 604_800}
SOUND_ALIKES = {"to": 2, "too": 2, "for": 4, "won": 1, "ate": 8, "tree": 3, "free": 3, "a": 1, "an": 1}

_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000, "million": 1_000_000}
_PARTS = {"half": 0.5, "quarter": 0.25}
_DIGITS = re.compile(r"(-?)[$£€]?(\d[\d,]{0,17}(?:\.\d{1,9})?)(?::(\d\d))?([a-z]*)[%°]?")


@dataclass
class Amount:
    start: int
    end: int
    values: list[float]
    """The likeliest reading first."""
    unit: float | None = None
    """In seconds, if it is a length of time."""
    seconds: float = 0
    """The whole length that it is part of, as in "one hour and ten minutes"."""


@cache
def _named() -> dict[str, int]:
    numbers = [*range(20), *range(20, 100, 10)]
    named = {spell(str(number)): number for number in numbers for spell in (cardinal, ordinal)}
    return named | {"once": 1, "twice": 2, "couple": 2, "pair": 2}


def unit_of(word: str) -> float | None:
    return SECONDS.get(word.removesuffix("s"))


def amounts(words: Sequence[str]) -> list[Amount]:
    padded, found, index = [*words, "", "", "", ""], [], 0
    while index < len(words):
        if amount := _amount(padded, index):
            found.append(amount)
        index = amount.end if amount else index + 1
    for first, second in pairwise(found):
        if first.unit and second.unit and first.unit > second.unit and second.start - first.end <= 1:
            first.seconds = second.seconds = first.seconds + second.seconds
    # A code may be read out in pieces: "4 5 6".
    code = ""
    for amount, after in zip(found[::-1], [None, *found[:0:-1]], strict=False):
        rest = code if after and after.start == amount.end else ""
        code = f"{amount.values[0]:.0f}{rest}" if amount.values[0] >= 0 and not amount.unit else ""
        if rest and 0 < len(code) < 16:
            amount.values.append(int(code))
    return found


def _amount(words: list[str], start: int) -> Amount | None:
    sign = -1 if words[start] in ("minus", "negative") else 1
    first = start + (sign < 0)
    values, end = _number(words, first)
    if not values:
        article = words[first] in ("a", "an")
        if part := _PARTS.get(words[first + article]):
            values, end = [part], first + article + 1
            end += words[end] == "of"
            end += words[end] in ("a", "an")
        elif article and unit_of(words[first + 1]) and words[first + 1] != "second":
            values, end = [1], first + 1
        else:
            return None
    unit = None
    for _ in range(2):
        if words[end : end + 2] == ["and", "a"] and words[end + 2] in _PARTS:
            values, end = [values[0] + _PARTS[words[end + 2]]], end + 3
        if not unit and (unit := unit_of(words[end])):
            end += 1
    return Amount(start, end, [sign * value for value in values], unit, values[0] * (unit or 0))


def _number(words: list[str], index: int) -> tuple[list[float], int]:
    """The readings of the number that begins at `index`, and where it ends."""
    named, total, part, room = _named(), 0.0, 0.0, float("inf")
    start = index
    if digits := _DIGITS.fullmatch(words[index]):
        part, room, index = float(digits[1] + digits[2].replace(",", "")), 0, index + 1
        if digits[3]:
            return [part, *([int(digits[3])] if int(digits[3]) else [])], index
        # The ear writes a slow "twenty-three" as "20 3".
        if re.fullmatch("[2-9]0 [1-9][%°]?", " ".join(words[start : start + 2])):
            return [part + int(words[index][0]), part, int(words[index][0])], index + 1
    elif words[index] == "a" and words[index + 1] in (*_SCALES, "couple", "pair"):
        start = index = index + 1
    while True:
        word = words[index]
        if word in _SCALES:
            part, room = (part or 1) * _SCALES[word], _SCALES[word] * (word != "dozen")
            total, part = (total + part, 0) if room >= 1000 else (total, part)
        elif named.get(word, room) < room and not (word == "second" and index > start):
            part, room = part + named[word], 10 if named[word] >= 20 else 0
        elif not (word == "and" and 100 <= room < float("inf") and words[index + 1] in named):
            break
        index += 1
    if words[index] == "point" and named.get(words[index + 1], 10) < 10:
        decimals, index = "", index + 1
        while named.get(words[index], 10) < 10:
            decimals, index = decimals + str(named[words[index]]), index + 1
        return [float(f"{total + part:.0f}.{decimals}")], index
    return [total + part] if index > start else [], index
