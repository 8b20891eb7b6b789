"""The fifty built-in tools: a simulated home and car.

Outputs are tiny, and their values can be spoken as they are. So can the errors. Ranges are checked here and not in the
schemas, where the call grammar would turn "two hundred degrees" into some other number.
"""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import cache, partial
from typing import Any

from pydantic import validate_call

from bothways.tools.home.car import Car
from bothways.tools.home.climate import Climate
from bothways.tools.home.clock import Clock, clock_time
from bothways.tools.home.locks import Locks
from bothways.tools.home.media import Media
from bothways.tools.home.navigation import Navigation
from bothways.tools.home.notes import Notes
from bothways.tools.home.rooms import Rooms
from bothways.tools.home.seats import Seats
from bothways.tools.tool import Tool, tool

NEED_A_YES = frozenset({"unlock_door"})


@dataclass(kw_only=True)
class Home(Rooms, Climate, Clock, Media, Notes, Locks, Car, Seats, Navigation):
    """Each base is one area. Its fields are its state, and its public methods are its tools."""

    def tools(self) -> list[Tool]:
        return [replace(described, function=partial(method, self)) for described, method in _tools()]

    def state(self) -> dict[str, Any]:
        """Everything that a page shows, as JSON."""
        route = {"destination": self.destination, "stops": list(self.stops), "minutes": self._minutes_left()}
        return {
            "lights": {room: asdict(light) for room, light in self.lights.items()},
            "blinds": dict(self.blinds),
            "locked": dict(self.locked),
            "degrees": self.degrees,
            "timer_seconds": self._seconds_left() or None,
            "alarm": self.alarm and clock_time(self.alarm),
            "reminders": [{"task": note.task, "time": note.due and clock_time(note.due)} for note in self.reminders],
            "music": {"query": self.music, "playing": self.playing, "track": self.track, "volume": self.volume},
            "shopping_list": list(self.items),
            "air": {"fan": self.fan, "ac": self.ac, "recirculation": self.recirculation, "defrost": dict(self.defrost)},
            "windows": dict(self.windows),
            "sunroof": self.sunroof,
            "trunk": self.trunk,
            "wipers": self.wipers,
            "headlights": self.headlights,
            "seats": {name: asdict(seat) for name, seat in self.seats.items()},
            "fuel": self.get_range(),
            "tires": dict(self.tires),
            "route": route if self.destination else None,
        }

    def news(self) -> str | None:
        """Something to announce, once."""
        return self._due()


@cache
def _tools() -> list[tuple[Tool, Callable[..., Any]]]:
    """Describing fifty functions takes longer than a block, so it is done once."""
    home = Home(now=datetime.now)
    return [
        (tool(getattr(home, name), confirm=name in NEED_A_YES), validate_call(member))
        for area in Home.__bases__
        for name, member in vars(area).items()
        if inspect.isfunction(member) and not name.startswith("_")
    ]
