# ruff: noqa: RUF001
"""Written text to the words people say, one written word at a time, given its neighbours."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from anyascii import anyascii

from bothways.voices.numbers import cardinal, digits, ordinal, pair, year
from bothways.voices.phones import PAUSES

_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_MONTH_NAMES = {name: month for month in _MONTHS for name in (month, month[:3])} | {"Sept": "September"}
_TITLES = {"Dr": "doctor", "Mr": "mister", "Mrs": "missus", "Ms": "miz", "Prof": "professor", "Mt": "mount"}
_TITLES |= {"St": "saint", "vs": "versus", "e.g": "for example", "i.e": "that is", "approx": "approximately"}
_STREETS = {"St": "street", "Dr": "drive"}
_SHORT = {"etc": "et cetera", "Jr": "junior", "Sr": "senior", "Ave": "avenue", "Rd": "road", "Blvd": "boulevard"}
_SHORT |= {"Inc": "incorporated", "Ltd": "limited", "dept": "department", "Apt": "apartment", "Ph.D": "P H D"}
_SHORT |= {name: month for name, month in _MONTH_NAMES.items() if name != month}
_CURRENCIES = {"$": ("dollar", "cent"), "£": ("pound", "penny"), "€": ("euro", "cent"), "¥": ("yen", "sen")}
_SCALES = {"k": "thousand", "K": "thousand", "M": "million", "B": "billion", "bn": "billion", "T": "trillion"}
_UNITS = {
    **{"km": "kilometer", "m": "meter", "cm": "centimeter", "mm": "millimeter", "mi": "mile", "ft": "foot"},
    **{"kg": "kilogram", "g": "gram", "mg": "milligram", "lb": "pound", "lbs": "pound", "oz": "ounce"},
    **{"L": "liter", "ml": "milliliter", "mL": "milliliter", "tsp": "teaspoon", "tbsp": "tablespoon"},
    **{"h": "hour", "hr": "hour", "hrs": "hour", "min": "minute", "mins": "minute", "sec": "second"},
    **{"ms": "millisecond", "mph": "mile per hour", "km/h": "kilometer per hour", "m/s": "meter per second"},
    **{"KB": "kilobyte", "MB": "megabyte", "GB": "gigabyte", "TB": "terabyte", "kcal": "kilocalorie"},
    **{"Hz": "hertz", "GHz": "gigahertz", "kW": "kilowatt", "kWh": "kilowatt-hour", "¢": "cent"},
    **{"°": "degree", "°C": "degree Celsius", "°F": "degree Fahrenheit"},
}
_PLURALS = {
    "foot": "feet",
    "penny": "pence",
    "yen": "yen",
    "hertz": "hertz",
    "gigahertz": "gigahertz",
    "half": "halves",
}
_SIGNS = {"%": "percent", "&": "and", "+": "plus", "=": "equals", "@": "at", "×": "times", "÷": "divided by"}
_SIGNS |= {"°": "degrees"}
_BETWEEN_NUMBERS = {"-": "minus", "–": "to", "x": "times", "*": "times", "/": "divided by"}
_BETWEEN_NUMBERS |= {"<": "is less than", ">": "is greater than"}
_KEPT = "£€¥¢°×÷–"

_NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<![\w.])(?=\.\d))(?:\.\d+)*"
_UNIT = "|".join(sorted(_UNITS, key=len, reverse=True))
_MERIDIEM = r"[AaPp]\.?[Mm]\b"
_MARKUP = re.compile(r"</?[A-Za-z|][^<>]*>|\]\([^)]*\)|&\w+;|https?://|^:[a-z_]+:$|^[:;]-?[()DP]$|^```\w*|\[\d+\]")
_EDGES = re.compile(r"""[("'*_`\[{~]*(.*[^)"'*_`\]}.,;:!?])?(.*)""")


class _Place(NamedTuple):
    """The written words on either side, without their punctuation."""

    before: str
    after: str


def _plain(word: str) -> str:
    """A word in ASCII, without markup or emoji."""
    word = _MARKUP.sub(" ", unicodedata.normalize("NFC", word).replace("−", "-").replace("—", ",").replace("℃", "°C"))
    word = re.sub(r"(?<=\d)(?=[½¼¾⅓⅔])", " and ", word)
    return " ".join("".join(map(_latin, word)).split())


def _latin(char: str) -> str:
    if char in _KEPT or char.isascii():
        return char
    is_text = unicodedata.category(char)[0] in "LMNP" and char not in "•·‣ℹ"
    return re.sub(r"^:\w+:$", "", anyascii(char)) if is_text else " "


def _parts(word: str) -> tuple[str, str]:
    """A word's core, and the punctuation that follows it."""
    match = _EDGES.match(_plain(word))
    return (match[1] or "", match[2]) if match else ("", "")


def _plural(noun: str) -> str:
    head, space, rest = noun.partition(" ")
    return _PLURALS.get(head, re.sub("ty$", "tie", head) + "s") + space + rest


def _noun(amount: str, noun: str) -> str:
    return noun if amount.lstrip("-0") == "1" else _plural(noun)


def _price(match: re.Match[str], place: _Place) -> str:
    sign, amount, scale = match.groups()
    unit, coin = _CURRENCIES[sign]
    whole, _, cents = amount.partition(".")
    if scale:
        return f"{cardinal(amount)} {_SCALES[scale]} {_plural(unit)}"
    if place.after in _SCALES.values():
        return cardinal(amount)
    if len(cents) != 2:
        return f"{cardinal(amount)} {_noun(amount, unit)}"
    counts = [(count.lstrip("0"), noun) for count, noun in ((whole, unit), (cents, coin))]
    return " and ".join(f"{cardinal(n)} {_noun(n, noun)}" for n, noun in counts if n) or f"zero {_plural(unit)}"


def _time(match: re.Match[str], place: _Place) -> str:
    hour, minutes, seconds = str(int(match[1])), match[2], (match[3] or "").lstrip("0")
    if minutes != "00":
        rest = pair(minutes)
    elif re.match(_MERIDIEM, match.string[match.end() :] or place.after):
        rest = ""
    else:
        rest = "o'clock" if 0 < int(hour) <= 12 else "hundred"
    return f"{cardinal(hour)} {rest}" + (f" and {cardinal(seconds)} {_noun(seconds, 'second')}" if seconds else "")


def _date(month: str, day: str, written_year: str) -> str:
    if int(month) > 12:
        month, day = day, month
    return f"{_MONTHS[(int(month) - 1) % 12]} {ordinal(day)} , {year(written_year)}"


def _phone(match: re.Match[str], _: _Place) -> str:
    return "plus " * match[0].startswith("+") + " , ".join(map(digits, re.findall(r"\d+", match[0])))


def _fraction(match: re.Match[str], place: _Place) -> str:
    top, bottom = match.groups()
    if int(top) >= int(bottom):
        return f"{cardinal(top)} {cardinal(bottom)}"
    part = {"2": "half", "4": "quarter"}.get(bottom) or ordinal(bottom)
    return "and " * place.before.isdigit() + f"{cardinal(top)} {part if top == '1' else _plural(part)}"


def _number(match: re.Match[str], place: _Place) -> str:
    written = match[0]
    if written.isdigit() and len(written) <= 2 and 0 < int(written) <= 31:
        if place.before in _MONTH_NAMES:
            return ordinal(written)
        if place.after in _MONTHS:
            return f"{ordinal(written)} of"
    if written == "911" or (len(written) == 3 and re.fullmatch(r"\d{3}-\d{4}", place.after)):
        return digits(written) + " ," * (written != "911")
    is_year = re.fullmatch(r"1[1-9]\d\d|20\d\d", written) and not _is_counted(place.after)
    return year(written) if is_year else cardinal(written)


def _is_counted(word: str) -> bool:
    return word in _UNITS or word in {"people", "feet"} or (len(word) > 4 and word.islower() and word.endswith("s"))


def _decade(match: re.Match[str], _: _Place) -> str:
    *head, last = (year(match[1]) if len(match[1]) == 4 else cardinal(match[1])).split()
    return " ".join([*head, _plural(last)])


_RULES: list[tuple[str, Callable[[re.Match[str], _Place], str]]] = [
    (r"\b(\d{4})-(\d\d)-(\d\d)(?:T|\b)", lambda m, _: _date(m[2], m[3], m[1])),
    (r"\b(\d\d?)/(\d\d?)/(\d{4})\b", lambda m, _: _date(m[1], m[2], m[3])),
    (r"^(?!\d+0-\d+00$)(?:\+?\d{1,3}[-.])?(?:\(?\d{3}[-.)]\d{3}[-.]|\d{3}-)\d{4}$|^\+\d{7,}$", _phone),
    (r"([$£€¥])(\d[\d,.]*)[-–][$£€¥]?(\d[\w,.]*)", lambda m, _: f"{m[2]} to {m[1]}{m[3]}"),
    (r"(?:(?<=[\d%])|(?<=\d[AaPp][Mm]))[-–](?=\d)", lambda *_: "to"),
    (r"^[-–](?=[$£€¥.]?\d)", lambda *_: "minus"),
    (r"#(?=\d)", lambda *_: "number"),
    (r"(?<=\d)[x*](?=\d)", lambda *_: "times"),
    (rf"([$£€¥])({_NUMBER})(?:({'|'.join(_SCALES)})\b)?", _price),
    (r"(?<!\d)([012]?\d):([0-5]\d)(?::([0-5]\d))?(?!\d)", _time),
    (rf"(?<=[\d ]){_MERIDIEM}", lambda m, _: f"{m[0][0].upper()} M"),
    (r"(?<![\d/])(\d\d?)/(\d\d?)(?![\d/])", _fraction),
    (r"(\d+(?:,\d{3})*)(?:st|nd|rd|th)\b", lambda m, _: ordinal(m[1])),
    (r"\b(\d0|[12]\d\d0)'?s\b", _decade),
    (rf"({_NUMBER})({_UNIT})(?![\w/])", lambda m, _: f"{cardinal(m[1])} {_noun(m[1], _UNITS[m[2]])}"),
    (_NUMBER, _number),
    (r"\.(?=(?:com|org|net|edu|gov|io|ai)\b)|(?<=www)\.", lambda *_: "dot"),
    (r"\b(?:[A-Za-z]\.)+[A-Za-z]\b", lambda m, _: m[0].upper().replace(".", " ")),
    (f"[{''.join(_SIGNS)}]", lambda m, _: _SIGNS[m[0]]),
    (r"--+|–|\.{2,}|;", lambda *_: ","),
]


def _read(core: str, place: _Place) -> str:
    """The words for a written word without its outer punctuation."""
    after_number = bool(re.search(r"\d$", place.before))
    if after_number and core in _UNITS:
        return _noun(place.before, _UNITS[core])
    if after_number and re.fullmatch(_MERIDIEM, core):
        return f"{core[0].upper()} M"
    if after_number and core in _SCALES.values() and place.before[0] in _CURRENCIES:
        return f"{core} {_plural(_CURRENCIES[place.before[0]][0])}"
    if core in _BETWEEN_NUMBERS and after_number and place.after[:1].isdigit():
        return "to" if core == "-" and ":" in place.after else _BETWEEN_NUMBERS[core]
    if core == "-":
        return ","
    for pattern, rule in _RULES:
        core = re.sub(pattern, lambda match: f" {rule(match, place)} ", core)  # noqa: B023
    return core


def needs_next(word: str) -> bool:
    """Whether the reading of a written word depends on the word after it."""
    core, tail = _parts(word)
    if tail:
        return (tail == ")" and core.isdigit()) or (tail == "." and (core in _STREETS or _is_shortened(core)))
    return core in _BETWEEN_NUMBERS or core in _STREETS or core[-1:].isdigit()


def _is_shortened(core: str) -> bool:
    return core in _SHORT or bool(re.search(r"[A-Za-z]\.[A-Za-z]$", core))


def spoken(word: str, before: str = "", after: str = "") -> list[str]:
    """What is said for one written word: plain words, capitals to spell out, and the marks in `PAUSES`."""
    core, tail = _parts(word)
    after = after if needs_next(word) else ""
    left, left_tail = _parts(before)
    open_left = not left_tail or (left_tail == "." and (left in _SHORT or left in _TITLES))
    place = _Place(left if open_left else "", "" if tail.strip(")") else _parts(after)[0])
    runs_on = bool(after) and not _parts(after)[0][:1].isupper()
    if core in _STREETS and re.match("[A-Z0-9]", place.before) and (runs_on or not after or tail.strip(".")):
        text = _STREETS[core]
    elif core in _TITLES:
        text, runs_on = _TITLES[core], True
    elif core == "A" and not tail and not place.before:
        text = "a"
    else:
        text = _SHORT.get(core) or _read(core, place)
    is_initial = re.fullmatch("[A-HJ-Z]", core) and place.before[:1].isupper()
    if is_initial or (runs_on and (core in _TITLES or _is_shortened(core))):
        tail = tail.removeprefix(".")
    marks = [mark for mark in "?!.," if mark in re.sub(r"[;:]|\.{2,}", ",", tail)]
    return re.findall(r"[A-Za-z]+(?:'[A-Za-z]+)*|,", text) + marks[:1]


def spoken_text(text: str) -> str:
    """A whole text as it is said."""
    words = ["", *text.split(), ""]
    said = (spoken(word, before, after) for before, word, after in zip(words, words[1:], words[2:], strict=False))
    return "".join(piece if piece in PAUSES else f" {piece}" for pieces in said for piece in pieces).strip()
