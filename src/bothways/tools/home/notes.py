"""The shopping list, and sums."""

import operator
from dataclasses import dataclass, field
from typing import Literal

from bothways.tools.home.values import Output, listed

MAX_ITEMS = 30

_OPERATIONS = {"plus": operator.add, "minus": operator.sub, "times": operator.mul, "divide": operator.truediv}
_OPERATIONS["percent"] = lambda a, b: a * b / 100


@dataclass(kw_only=True)
class Notes:
    items: list[str] = field(default_factory=list)

    def add_item(self, item: str) -> Output:
        """Add an item to the shopping list."""
        if not (item := item.strip()):
            raise ValueError("there is nothing to add")
        if item not in self.items:
            if len(self.items) >= MAX_ITEMS:
                raise ValueError("the list is full")
            self.items.append(item)
        return {"added": item}

    def remove_item(self, item: str) -> Output:
        """Take an item off the shopping list."""
        kept = [entry for entry in self.items if _stem(entry) != _stem(item)]
        if kept == self.items:
            raise ValueError("that is not on the list")
        self.items = kept
        return {"removed": item.strip()}

    def clear_list(self) -> Output:
        """Empty the shopping list."""
        self.items = []
        return {"list": "empty"}

    def get_list(self) -> Output:
        """Read the shopping list."""
        return {"items": listed(self.items) or "nothing"}

    def calculate(
        self, a: float, operation: Literal["plus", "minus", "times", "divide", "percent"], b: float
    ) -> Output:
        """Do arithmetic on two numbers. With percent, it finds a percent of b."""
        if operation == "divide" and b == 0:
            raise ValueError("I can't divide by zero")
        answer = _OPERATIONS[operation](a, b)
        if not abs(answer) < 1e15:
            raise ValueError("that number is too big")
        answer = round(answer, 2) if abs(answer) >= 1 else float(f"{answer:.3g}")
        return {"answer": int(answer) if answer == int(answer) else answer}


def _stem(item: str) -> str:
    return item.strip().casefold().removesuffix("s")
