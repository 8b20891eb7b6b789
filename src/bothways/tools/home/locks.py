"""The locks of the house and the car. A request that names no door is for all of them."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from bothways.tools.home.values import Output, listed

Door = Literal["front", "back", "garage", "car"]

DOORS: tuple[Door, ...] = get_args(Door)


@dataclass(kw_only=True)
class Locks:
    locked: dict[Door, bool] = field(default_factory=lambda: dict.fromkeys(DOORS, True))

    def lock_door(self, door: Door | None = None) -> Output:
        """Lock a door, the car or everything."""
        self.locked |= dict.fromkeys([door] if door else DOORS, True)
        return self.get_locks(door)

    def unlock_door(self, door: Door | None = None) -> Output:
        """Unlock a door, the car or everything."""
        self.locked |= dict.fromkeys([door] if door else DOORS, False)
        return self.get_locks(door)

    def get_locks(self, door: Door | None = None) -> Output:
        """Whether doors are locked."""
        if door:
            return {"door": door_name(door), "state": "locked" if self.locked[door] else "unlocked"}
        unlocked = [name for name in DOORS if not self.locked[name]]
        if len(unlocked) in (0, len(DOORS)):
            return {"doors": "unlocked" if unlocked else "locked"}
        if len(unlocked) == 1:
            return self.get_locks(unlocked[0])
        return {"unlocked": listed([door_name(name) for name in unlocked])}


def door_name(door: str) -> str:
    return door if door == "car" else f"{door} door"
