"""The temperature, which the home and the cabin share, and the cabin's air."""

from dataclasses import dataclass, field
from typing import Literal

from bothways.tools.home.values import Output, Setting, Switch, dialed, spoken

CELSIUS = range(10, 33)
FAHRENHEIT = range(50, 91)
TOP_FAN_SPEED = 7


@dataclass(kw_only=True)
class Climate:
    degrees: int = 21
    fan: int = 2
    ac: bool = False
    recirculation: bool = False
    defrost: dict[str, bool] = field(default_factory=lambda: {"front": False, "rear": False})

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

    def set_fan(self, level: Setting) -> Output:
        """Set the fan speed from 0 to 7, or step it."""
        self.fan = dialed("speed", level, self.fan, TOP_FAN_SPEED)
        return {"speed": self.fan} if self.fan else {"fan": "off"}

    def set_ac(self, state: Switch) -> Output:
        """Turn the air conditioning on or off."""
        self.ac = state == "on"
        return {"ac": state}

    def set_defrost(self, state: Switch, window: Literal["front", "rear"] | None = None) -> Output:
        """Defrost or defog the windshield, the rear window or both."""
        self.defrost |= dict.fromkeys([window] if window else self.defrost, state == "on")
        return spoken(window=window, defrost=state)

    def set_recirculation(self, state: Switch) -> Output:
        """Recirculate the cabin's air, or let outside air in."""
        self.recirculation = state == "on"
        return {"recirculation": state}
