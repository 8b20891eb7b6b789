"""Routes through an invented town, where a place's address and distance follow from its name."""

import zlib
from dataclasses import dataclass, field
from datetime import timedelta

from bothways.tools.home.clock import Clocked, clock_time
from bothways.tools.home.values import Output, counted

MAX_STOPS = 5
MINUTES_A_MILE = 2
MINUTES_A_STOP = 6

_STREETS = ("Oak", "Maple", "Main", "Park", "Lake", "Hill", "Mill", "River", "Church", "Station", "Market", "Bridge")
_WAYS = ("Street", "Road", "Avenue", "Lane")


@dataclass(kw_only=True)
class Navigation(Clocked):
    town: int = 0
    """Seeds the addresses and distances."""
    destination: str | None = None
    stops: list[str] = field(default_factory=list)
    _found: dict[str, int] = field(default_factory=dict)

    def navigate(self, destination: str) -> Output:
        """Start directions to a place or an address."""
        self.destination, self.stops = _named(destination), []
        return {"destination": self.destination}

    def add_stop(self, place: str) -> Output:
        """Add a stop to the current route."""
        self._require_route()
        if len(self.stops) >= MAX_STOPS:
            raise ValueError("the route has too many stops")
        self.stops.append(_named(place))
        return {"stop": self.stops[-1]}

    def cancel_navigation(self) -> Output:
        """End the current route."""
        self._require_route()
        self.destination, self.stops = None, []
        return {"route": "canceled"}

    def get_arrival_time(self) -> Output:
        """When the current route ends, and how far that is."""
        self._require_route()
        minutes = self._minutes_left()
        arrival = clock_time(self.now() + timedelta(minutes=minutes))
        return {"miles": self._miles_left(), "minutes": minutes, "arrival": arrival}

    def find_nearby(self, place: str) -> Output:
        """Find the nearest place of a kind, such as a pharmacy."""
        lot = self._lot(_named(place))
        address = f"{lot % 97 + 2} {_STREETS[lot // 100 % len(_STREETS)]} {_WAYS[lot // 10_000 % len(_WAYS)]}"
        self._found[address.lower()] = miles = lot % 5 + 2
        return {"address": address, "distance": counted(miles, "mile")}

    def _lot(self, place: str) -> int:
        return zlib.crc32(place.lower().encode(errors="replace"), self.town)

    def _miles_left(self) -> int:
        if not self.destination:
            return 0
        return self._found.get(self.destination.lower(), self._lot(self.destination) % 24 + 2) + len(self.stops)

    def _minutes_left(self) -> int:
        return self._miles_left() * MINUTES_A_MILE + len(self.stops) * MINUTES_A_STOP

    def _require_route(self) -> None:
        if not self.destination:
            raise ValueError("no route is set")


def _named(place: str) -> str:
    if not place.strip():
        raise ValueError("I need the name of a place")
    return place.strip()
