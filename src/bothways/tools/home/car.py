"""The car's body and gauges."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from bothways.tools.home.values import Opening, Output, counted, how_open, percent_open

Window = Literal["driver", "passenger", "front", "rear", "rear left", "rear right"]
Tire = Literal["front left", "front right", "rear left", "rear right"]

TIRES: tuple[Tire, ...] = get_args(Tire)
FULL_RANGE_MILES = 400

_PAIRS = {"front": ("driver", "passenger"), "rear": ("rear left", "rear right")}


@dataclass(kw_only=True)
class Car:
    windows: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_PAIRS["front"] + _PAIRS["rear"], 0))
    sunroof: int = 0
    trunk: str = "closed"
    wipers: str = "off"
    headlights: str = "off"
    fuel_percent: int = 65
    tires: dict[Tire, int] = field(default_factory=lambda: dict.fromkeys(TIRES, 35))

    def set_window(self, state: Opening, window: Window | None = None) -> Output:
        """Open or close the car's windows. A number is percent open."""
        percent = percent_open(state)
        self.windows |= dict.fromkeys(_PAIRS.get(window, [window]) if window else self.windows, percent)
        which = {"windows" if window in _PAIRS else "window": window} if window else {}
        return {**which, "state": how_open(percent)}

    def set_sunroof(self, state: Opening) -> Output:
        """Open or close the sunroof. A number is percent open."""
        self.sunroof = percent_open(state)
        return {"sunroof": how_open(self.sunroof)}

    def set_trunk(self, state: Literal["open", "closed"]) -> Output:
        """Open or close the trunk."""
        self.trunk = state
        return {"trunk": state}

    def set_wipers(self, state: Literal["on", "off", "slow", "fast", "auto"]) -> Output:
        """Run or stop the windshield wipers."""
        self.wipers = state
        return {"wipers": _mode(state)}

    def set_headlights(self, state: Literal["on", "off", "auto", "high beam", "low beam"]) -> Output:
        """Switch the headlights or their beam."""
        self.headlights = state
        return {"headlights": _mode(state)}

    def get_range(self) -> Output:
        """The fuel or charge left, and how far it goes."""
        return {"percent": self.fuel_percent, "range": counted(FULL_RANGE_MILES * self.fuel_percent // 100, "mile")}

    def get_tire_pressure(self, tire: Tire | None = None) -> Output:
        """The pressure of one tire, or of the lowest."""
        if tire:
            return {"tire": tire, "psi": self.tires[tire]}
        lowest = min(TIRES, key=self.tires.__getitem__)
        alike = len(set(self.tires.values())) == 1
        return {"psi": self.tires[lowest]} if alike else {"lowest": lowest, "psi": self.tires[lowest]}


def _mode(state: str) -> str:
    return state if state in ("on", "off") else f"on {state}"
