"""The built-in tools: a simulated home.

Outputs are tiny, and their values can be spoken as they are. So can the errors. Ranges are checked here and not in the
schemas, where the call grammar would turn "two hundred degrees" into some other number.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, get_args

from bothways.tools.tool import Tool, tool

Room = Literal["kitchen", "bedroom", "living room", "bathroom", "office", "hallway", "dining room", "garage"]
Color = Literal["white", "red", "orange", "yellow", "green", "blue", "purple", "pink"]
Level = int | Literal["up", "down"]
Output = dict[str, Any]

ROOMS: tuple[Room, ...] = get_args(Room)
COLORS: tuple[Color, ...] = get_args(Color)
CELSIUS = range(10, 33)
FAHRENHEIT = range(50, 91)
MAX_ITEMS = 30

_OPERATIONS = {"plus": operator.add, "minus": operator.sub, "times": operator.mul, "divide": operator.truediv}


@dataclass
class Light:
    on: bool = False
    brightness: int = 100
    color: Color = "white"


class Home:
    def __init__(self, now: Callable[[], datetime]) -> None:
        self.now = now
        self.lights = {room: Light() for room in ROOMS}
        self.degrees = 21
        self.timer_end: datetime | None = None
        self.music = "music"
        self.playing = False
        self.track = 1
        self.volume = 50
        self.items: list[str] = []

    def tools(self) -> list[Tool]:
        methods: list[Callable[..., Output]] = [
            *(self.set_lights, self.set_brightness, self.set_color, self.get_lights),
            *(self.set_temperature, self.change_temperature, self.get_temperature),
            *(self.set_timer, self.cancel_timer, self.get_timer),
            *(self.play_music, self.pause_music, self.skip_song, self.set_volume),
            *(self.get_time, self.get_date, self.add_item, self.get_list, self.calculate),
        ]
        return [tool(method) for method in methods]

    def state(self) -> dict[str, Any]:
        """Everything that a page shows, as JSON."""
        return {
            "lights": {room: asdict(light) for room, light in self.lights.items()},
            "degrees": self.degrees,
            "timer_seconds": self._seconds_left() or None,
            "music": {"query": self.music, "playing": self.playing, "track": self.track, "volume": self.volume},
            "shopping_list": list(self.items),
        }

    def news(self) -> str | None:
        """Something to announce, once."""
        if self.timer_end and not self._seconds_left():
            self.timer_end = None
            return "Your timer is done."
        return None

    def set_lights(self, state: Literal["on", "off"], room: Room | None = None) -> Output:
        """Turn lights on or off."""
        for light in self._lights(room):
            light.on = state == "on"
            light.brightness = light.brightness or 100
        return _in_room(room, lights=state)

    def set_brightness(self, level: Level, room: Room | None = None) -> Output:
        """Set the brightness in percent, or step it."""
        lights = self._lights(room)
        current = max(light.brightness * light.on for light in lights)
        percent = _level("brightness", level, current, step=20, floor=min(current, 10))
        for light in lights:
            light.on, light.brightness = percent > 0, percent
        return _in_room(room, percent=percent)

    def set_color(self, color: Color, room: Room | None = None) -> Output:
        """Change the color of lights."""
        self.set_lights("on", room)
        for light in self._lights(room):
            light.color = color
        return _in_room(room, lights=color)

    def get_lights(self, room: Room | None = None) -> Output:
        """Whether lights are on."""
        if room:
            return _in_room(room, lights="on" if self.lights[room].on else "off")
        lit = [name for name, light in self.lights.items() if light.on]
        if len(lit) in (0, len(ROOMS)):
            return {"lights": "on" if lit else "off"}
        return _in_room(_listed(lit), lights="on") if len(lit) <= 2 else {"lights": "on", "rooms": len(lit)}

    def set_temperature(self, degrees: int) -> Output:
        """Set the thermostat, in Celsius or Fahrenheit."""
        if degrees not in CELSIUS and degrees not in FAHRENHEIT:
            raise ValueError("that temperature is out of range")
        self.degrees = degrees
        return self.get_temperature()

    def change_temperature(self, direction: Literal["up", "down"], degrees: int | None = None) -> Output:
        """Make it warmer or cooler."""
        scale, step = (CELSIUS, 1) if self.degrees in CELSIUS else (FAHRENHEIT, 2)
        target = self.degrees + (step if degrees is None else abs(degrees)) * (1 if direction == "up" else -1)
        if target not in scale:
            raise ValueError("that temperature is out of range")
        return self.set_temperature(target)

    def get_temperature(self) -> Output:
        """The temperature indoors."""
        return {"degrees": self.degrees}

    def set_timer(self, hours: int | None = None, minutes: int | None = None, seconds: int | None = None) -> Output:
        """Start the timer, replacing any that is running."""
        parts = hours or 0, minutes or 0, seconds or 0
        total = parts[0] * 3600 + parts[1] * 60 + parts[2]
        if min(parts) < 0 or not 0 < total <= 24 * 3600:
            raise ValueError("that time is out of range")
        self.timer_end = self.now() + timedelta(seconds=total)
        return {"timer": _duration(*parts)}

    def cancel_timer(self) -> Output:
        """Cancel the timer."""
        self.get_timer()
        self.timer_end = None
        return {"timer": "canceled"}

    def get_timer(self) -> Output:
        """The time left on the timer."""
        if not (left := self._seconds_left()):
            raise ValueError("no timer is running")
        hours, minutes, seconds = left // 3600, left // 60 % 60, left % 60
        return {"left": _duration(hours, minutes, 0 if hours else seconds)}

    def play_music(self, query: str | None = None) -> Output:
        """Play a song, artist or genre, or resume."""
        if query and query.strip():
            self.music, self.track = query.strip(), 1
        self.playing = True
        return {"playing": self.music}

    def pause_music(self) -> Output:
        """Pause the music."""
        self._require_music()
        self.playing = False
        return {"music": "paused"}

    def skip_song(self) -> Output:
        """Skip to the next song."""
        self._require_music()
        self.track += 1
        return {"song": "skipped"}

    def set_volume(self, level: Level) -> Output:
        """Set the volume from 0 to 100, or step it."""
        self.volume = _level("volume", level, self.volume, step=10, floor=0)
        return {"volume": self.volume}

    def get_time(self) -> Output:
        """The time now."""
        now = self.now()
        minutes = f":{now:%M}" if now.minute else ""
        return {"time": f"{now.hour % 12 or 12}{minutes} {'AM' if now.hour < 12 else 'PM'}"}

    def get_date(self) -> Output:
        """Today's date."""
        now = self.now()
        suffix = "th" if 11 <= now.day <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(now.day % 10, "th")
        return {"date": f"{now:%A, %B} {now.day}{suffix}"}

    def add_item(self, item: str) -> Output:
        """Add an item to the shopping list."""
        if not (item := item.strip()):
            raise ValueError("there is nothing to add")
        if item not in self.items:
            if len(self.items) >= MAX_ITEMS:
                raise ValueError("the list is full")
            self.items.append(item)
        return {"added": item}

    def get_list(self) -> Output:
        """Read the shopping list."""
        return {"items": _listed(self.items) or "nothing"}

    def calculate(self, a: float, operation: Literal["plus", "minus", "times", "divide"], b: float) -> Output:
        """Do arithmetic on two numbers."""
        if operation == "divide" and b == 0:
            raise ValueError("I can't divide by zero")
        answer = _OPERATIONS[operation](a, b)
        if not abs(answer) < 1e15:
            raise ValueError("that number is too big")
        answer = round(answer, 2) if abs(answer) >= 1 else float(f"{answer:.3g}")
        return {"answer": int(answer) if answer == int(answer) else answer}

    def _lights(self, room: Room | None) -> list[Light]:
        return [self.lights[room]] if room else list(self.lights.values())

    def _seconds_left(self) -> int:
        return max(0, math.ceil((self.timer_end - self.now()).total_seconds())) if self.timer_end else 0

    def _require_music(self) -> None:
        if not self.playing:
            raise ValueError("nothing is playing")


def _in_room(room: str | None, **values: Any) -> Output:
    return {"room": room, **values} if room else values


def _level(name: str, level: Level, current: int, step: int, floor: int) -> int:
    if isinstance(level, str):
        return min(100, current + step) if level == "up" else max(floor, current - step)
    if not 0 <= level <= 100:
        raise ValueError(f"that {name} is out of range")
    return level


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _duration(hours: int, minutes: int, seconds: int) -> str:
    parts = (hours, "hour"), (minutes, "minute"), (seconds, "second")
    return _listed([f"{count} {unit}{'s' * (count != 1)}" for count, unit in parts if count])
