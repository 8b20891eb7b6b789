"""The car's seats. A request that names none is for the driver's."""

from dataclasses import dataclass, field
from typing import Literal

from bothways.tools.home.values import Output, Setting, dialed, spoken

Place = Literal["driver", "passenger", "front", "rear", "all"]
Move = Literal["forward", "back", "up", "down", "recline", "upright"]

SEATS = ("driver", "passenger", "rear")
MOST_STEPS = 5

_GROUPS = {"front": SEATS[:2], "all": SEATS}
_LEVELS = ("off", "on low", "on medium", "on high")
_MOVES = {
    "forward": ("slide", 1, "further forward"),
    "back": ("slide", -1, "further back"),
    "up": ("height", 1, "higher"),
    "down": ("height", -1, "lower"),
    "recline": ("recline", 1, "more reclined"),
    "upright": ("recline", -1, "more upright"),
}


@dataclass
class Seat:
    heating: int = 0
    cooling: int = 0
    slide: int = 0
    height: int = 0
    recline: int = 0


@dataclass(kw_only=True)
class Seats:
    seats: dict[str, Seat] = field(default_factory=lambda: {name: Seat() for name in SEATS})

    def set_seat_heating(self, level: Setting, seat: Place | None = None) -> Output:
        """Set a seat's heating from 0 to 3, or step it."""
        return self._dial("heating", "cooling", level, seat)

    def set_seat_cooling(self, level: Setting, seat: Place | None = None) -> Output:
        """Set a seat's ventilation from 0 to 3, or step it."""
        return self._dial("cooling", "heating", level, seat)

    def move_seat(self, direction: Move, seat: Literal["driver", "passenger"] | None = None) -> Output:
        """Move a seat or its backrest one step."""
        axis, step, words = _MOVES[direction]
        moved = self.seats[seat or "driver"]
        if abs(position := getattr(moved, axis) + step) > MOST_STEPS:
            raise ValueError("the seat goes no further")
        setattr(moved, axis, position)
        return spoken(seat=seat, position=words)

    def _dial(self, dial: str, opposite: str, level: Setting, place: Place | None) -> Output:
        seats = [self.seats[name] for name in _GROUPS.get(place or "", [place or "driver"])]
        position = dialed("level", level, max(getattr(seat, dial) for seat in seats), len(_LEVELS) - 1)
        for seat in seats:
            setattr(seat, dial, position)
            if position:
                setattr(seat, opposite, 0)
        return spoken(seat=None if place == "all" else place, **{dial: _LEVELS[position]})
