"""Arguments and outputs that several areas share."""

from collections.abc import Sequence
from typing import Any, Literal

Output = dict[str, Any]
Switch = Literal["on", "off"]
Level = int | Literal["up", "down"]
Setting = int | Literal["on", "off", "up", "down", "low", "medium", "high"]
Opening = int | Literal["open", "closed", "half", "slightly"]

_PERCENT_OPEN = {"open": 100, "closed": 0, "half": 50, "slightly": 15}
_OPEN_WORDS = {100: "open", 0: "closed", 50: "half open", 15: "slightly open"}


def spoken(**values: Any) -> Output:
    """An output without the optional arguments that nobody gave."""
    return {key: value for key, value in values.items() if value is not None}


def within(name: str, value: int, most: int) -> int:
    if not 0 <= value <= most:
        raise ValueError(f"that {name} is out of range")
    return value


def stepped(name: str, level: Level, current: int, step: int, floor: int, most: int = 100) -> int:
    if isinstance(level, str):
        return min(most, current + step) if level == "up" else max(floor, current - step)
    return within(name, level, most)


def dialed(name: str, level: Setting, current: int, most: int) -> int:
    """The new position of a dial that runs from 0, which is off, to `most`."""
    if isinstance(level, int) or level == "up" or level == "down":
        return stepped(name, level, current, step=1, floor=0, most=most)
    middle = (most + 1) // 2
    return {"off": 0, "low": 1, "medium": middle, "high": most, "on": current or middle}[level]


def percent_open(state: Opening) -> int:
    return _PERCENT_OPEN[state] if isinstance(state, str) else within("position", state, 100)


def how_open(percent: int) -> str:
    return _OPEN_WORDS.get(percent, f"{percent} percent open")


def counted(count: int, unit: str) -> str:
    return f"{count} {unit}{'s' * (count != 1)}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
