"""Requests for the built-in tools, worded from the templates in `templates/commands`."""

import inspect
import random
import re
import zlib
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from num2words import num2words

from bothways.data.templates import DIGIT_SHARE, SLOT, expand, lines, load, spoken_number
from bothways.tools.home import Home
from bothways.tools.home.rooms import COLORS, ROOMS

AREAS = ("rooms", "house", "notes", "media", "cabin", "travel", "no_call")
HELD_OUT_SHARE = 0.08
CORE_TEMPLATES = 3
"""A pattern's first templates are its commonest phrasings, which are never held out."""
_AROUND_THE_HOUR = {10: "(10|ten) past", 15: "(|a) quarter past", 20: "(20|twenty) past", 30: "half past"}
_AROUND_THE_HOUR |= {45: "(|a) quarter to"}

Arguments = dict[str, Any]
Value = tuple[str, Arguments]
"""What is said for a slot, and the arguments that it sets."""


@dataclass(frozen=True)
class Pattern:
    """Ways to say one thing. `commands/tools.toml` explains the fields."""

    say: str
    tool: str = ""
    fixed: Arguments = field(default_factory=dict)
    weight: float = 1
    reply: str = ""
    answer: str = ""
    after: list[str] = field(default_factory=list)
    when: Arguments = field(default_factory=dict)
    needs: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    passes: dict[str, str] = field(default_factory=dict)
    then: str = ""
    verbs: str = ""
    drilled: bool = False


@dataclass(frozen=True)
class Request:
    text: str
    tool: str
    arguments: Arguments


def table(name: str) -> dict[str, Any]:
    return load("commands/tools")[name]


@cache
def patterns(kind: str) -> list[Pattern]:
    return [Pattern(**entry) for area in AREAS for entry in load(f"commands/{area}").get(kind, [])]


@cache
def templates(say: str, held_out: bool) -> list[str]:
    """One side of a pattern's templates. A pattern with only a handful holds none out."""
    everything = lines(say)
    ranked = sorted(everything[CORE_TEMPLATES:], key=lambda template: zlib.crc32(template.encode()))
    held = ranked[: round(HELD_OUT_SHARE * len(everything))]
    return [template for template in everything if (template in held) == held_out]


@cache
def argument_names(tool: str) -> list[str]:
    return list(inspect.signature(getattr(Home, tool)).parameters)[1:] if tool else []


class Phrasing:
    def __init__(self, rng: random.Random, held_out: bool) -> None:
        self.rng, self.held_out = rng, held_out

    def pattern(self, kind: str) -> Pattern:
        fitting = [pattern for pattern in patterns(kind) if templates(pattern.say, self.held_out)]
        return self.choose(fitting or patterns(kind))

    def choose(self, among: list[Pattern]) -> Pattern:
        return self.rng.choices(among, [pattern.weight for pattern in among])[0]

    def template(self, pattern: Pattern) -> str:
        return expand(self.rng.choice(templates(pattern.say, self.held_out) or lines(pattern.say)), self.rng)

    def request(self, pattern: Pattern) -> Request:
        return self.fill(pattern, self.template(pattern), {})

    def values(self, template: str) -> dict[str, Value]:
        return {slot: self.slot(slot) for slot in SLOT.findall(template)}

    def fill(self, pattern: Pattern, template: str, given: dict[str, Value]) -> Request:
        values = self.values(template) | given
        arguments = pattern.fixed | {key: value for _, part in values.values() for key, value in part.items()}
        text = expand(SLOT.sub(lambda slot: values[slot[1]][0], template), self.rng)
        text = re.sub(r"(?<=[a-z])%", " percent", text)
        ordered = {key: arguments[key] for key in argument_names(pattern.tool) if key in arguments}
        return Request(text, pattern.tool, ordered)

    def alone(self, slot: str, value: Value) -> str:
        """A slot's value as it is said outside its sentence."""
        return expand(table("alone").get(slot, "{}").format(value[0]), self.rng)

    def slot(self, slot: str) -> Value:
        rng = self.rng
        wild = rng.random() < 0.05
        key: str
        value: Any
        match slot:
            case _ if slot in table("slots"):
                [(key, ways)] = table("slots")[slot].items()
                said, value = rng.choice(list(ways.items()))
                return expand(said, rng), {key: value}
            case "duration":
                return self._duration()
            case "time" | "around":
                return self._time(slot == "around")
            case "room" | "color":
                key, value = slot, rng.choice(COLORS if slot == "color" else (*ROOMS, *ROOMS[:3]))
            case "degrees":
                usual = rng.choice((rng.randint(15, 28), rng.randint(60, 80)))
                key, value = slot, rng.choice((5, 40, 45, 95, 100, 120, 200)) if wild else usual
            case "step":
                key, value = "degrees", rng.randint(2, 5)
            case "level":
                usual = rng.choice((rng.randrange(10, 101, 10), rng.randrange(5, 101, 5), rng.randint(1, 99)))
                key, value = slot, rng.choice((110, 120, 150, 200)) if wild else usual
            case "number":
                key, value = "a", rng.randint(1, rng.choice((12, 30, 100, 100, 1000)))
            case "share":
                key, value = "a", rng.choice((rng.randrange(5, 100, 5), rng.randint(1, 30)))
            case "other":
                key, value = "b", 0 if wild else rng.randint(2, rng.choice((9, 12, 30, 100)))
            case "minutes":
                key, value = slot, rng.randint(2, 45)
            case _:
                key, value = table("copied").get(slot, slot), expand(f"<{slot}>", rng)
        return (spoken_number(value, rng) if isinstance(value, int) else value), {key: value}

    def _duration(self) -> Value:
        rng = self.rng
        if rng.random() < 0.12:
            return rng.choice(list(table("durations").items()))
        shapes = "minutes", "seconds", "hours", "hours minutes", "minutes seconds"
        counts = {
            "hours": rng.choice((1, 1, 2, 2, 3, 4, 6, 8, 12, 36)),
            "minutes": rng.choice((rng.randint(1, 20), rng.randrange(5, 60, 5), rng.randint(1, 59))),
            "seconds": rng.choice((10, 15, 20, 30, 45, rng.randint(2, 59))),
        }
        units = rng.choices(shapes, (66, 14, 8, 6, 6))[0].split()
        said = [f"{spoken_number(counts[unit], rng)} {unit[:-1] if counts[unit] == 1 else unit}" for unit in units]
        return rng.choice((" and ", " ")).join(said), {unit: counts[unit] for unit in units}

    def _time(self, around: bool) -> Value:
        """A time of day, with only the parts that are said as arguments. One `around` the hour is past or to it."""
        rng = self.rng
        if rng.random() < 0.03:
            return "noon", {"hour": 12, "period": "pm"}
        hour = rng.choice((rng.randint(5, 9), rng.randint(1, 12)))
        minute = rng.choice((0, 0, 0, 0, 30, 30, 15, 45, rng.randrange(10, 60, 5)))
        minute = rng.choice((*_AROUND_THE_HOUR, 15, 45)) if around else minute
        period = rng.choice(("", "", "am", "am", "pm"))
        if minute in _AROUND_THE_HOUR and hour < 11 and (around or rng.random() < 0.4):
            said = f"{_AROUND_THE_HOUR[minute]} {spoken_number(hour + (minute > 30), rng)}"
        elif not minute:
            said = spoken_number(hour, rng) + " o'clock" * (not period and rng.random() < 0.4)
        elif rng.random() < DIGIT_SHARE:
            said = f"{hour}{rng.choice('::.')}{minute}"
        else:
            said = f"{num2words(hour)} {num2words(minute).replace('-', ' ')}"
        later = "in the afternoon" if hour % 12 < 6 else "(in the evening|tonight)"
        ending = {"": "", "am": "(am|AM|a.m.|in the morning)", "pm": f"(pm|PM|p.m.|{later})"}[period]
        parts = {"hour": hour, "minute": minute, "period": period}
        return expand(f"{said} {ending}", rng), {key: part for key, part in parts.items() if part}
