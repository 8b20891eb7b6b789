"""For content that others wrote: what is wrong with a file, and the JSON in a language model's answer."""

import json
from typing import Any

from pydantic import ValidationError


def first_problem(error: ValidationError, *within: str) -> str:
    """One line, such as `calls.0.name: Field required`."""
    first = error.errors()[0]
    place, problem = ".".join(map(str, (*within, *first["loc"]))), first["msg"].removeprefix("Value error, ")
    return f"{place}: {problem}" if place else problem


def object_in(answer: str) -> dict[str, Any] | None:
    """Thinking aloud and a code fence may surround it."""
    answer = answer.rpartition("</think>")[2]
    try:
        return dict(json.loads(answer[answer.index("{") : answer.rindex("}") + 1]))
    except (ValueError, RecursionError):
        return None
