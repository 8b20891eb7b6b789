"""The lights and blinds of each room."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from bothways.tools.home.values import Level, Opening, Output, Switch, how_open, listed, percent_open, spoken, stepped

Room = Literal["kitchen", "bedroom", "living room", "bathroom", "office", "hallway", "dining room", "garage"]
Color = Literal["white", "red", "orange", "yellow", "green", "blue", "purple", "pink"]

ROOMS: tuple[Room, ...] = get_args(Room)
COLORS: tuple[Color, ...] = get_args(Color)


@dataclass
class Light:
    on: bool = False
    brightness: int = 100
    color: Color = "white"


@dataclass(kw_only=True)
class Rooms:
    lights: dict[Room, Light] = field(default_factory=lambda: {room: Light() for room in ROOMS})
    blinds: dict[Room, int] = field(default_factory=lambda: dict.fromkeys(ROOMS, 100))

    def set_lights(self, state: Switch, room: Room | None = None) -> Output:
        """Turn lights on or off."""
        for light in self._lights(room):
            light.on = state == "on"
            light.brightness = light.brightness or 100
        return spoken(room=room, lights=state)

    def set_brightness(self, level: Level, room: Room | None = None) -> Output:
        """Set the brightness in percent, or step it."""
        lights = self._lights(room)
        current = max(light.brightness * light.on for light in lights)
        percent = stepped("brightness", level, current, step=20, floor=min(current, 10))
        for light in lights:
            light.on, light.brightness = percent > 0, percent
        return spoken(room=room, percent=percent)

    def set_color(self, color: Color, room: Room | None = None) -> Output:
        """Change the color of lights."""
        self.set_lights("on", room)
        for light in self._lights(room):
            light.color = color
        return spoken(room=room, lights=color)

    def get_lights(self, room: Room | None = None) -> Output:
        """Whether lights are on."""
        if room:
            return spoken(room=room, lights="on" if self.lights[room].on else "off")
        lit = [name for name, light in self.lights.items() if light.on]
        if len(lit) in (0, len(ROOMS)):
            return {"lights": "on" if lit else "off"}
        return spoken(room=listed(lit), lights="on") if len(lit) <= 2 else {"lights": "on", "rooms": len(lit)}

    def set_blinds(self, state: Opening, room: Room | None = None) -> Output:
        """Open or close blinds or curtains. A number is percent open."""
        percent = percent_open(state)
        self.blinds |= dict.fromkeys([room] if room else ROOMS, percent)
        return spoken(room=room, blinds=how_open(percent))

    def _lights(self, room: Room | None) -> list[Light]:
        return [self.lights[room]] if room else list(self.lights.values())
