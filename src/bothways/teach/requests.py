"""Requests for a user's tools: made from their schemas, or from their examples with other values."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from bothways.data.templates import expand, load, spoken_number
from bothways.ears.whisper import plain
from bothways.teach.examples import Example
from bothways.tools.amounts import amounts
from bothways.tools.arguments import Argument, arguments_of
from bothways.tools.tool import Tool
from bothways.tools.words import words_of

EXAMPLE_SHARE = 0.8
"""Of the requests for a tool with many examples."""
_WORD_LISTS = {"location": "city", "destination": "city", "recipient": "person", "text": "message", "note": "message"}
_ANY_TEXT = "(<noun>|<adjective> <noun>|<name>|<product>|<topic>)"
_WISH = "(I'd like|I want|I need|can I get|can I have|give me|let's have|I'll take) (a|a|the|)"


class Requests:
    def __init__(self, tools: Sequence[Tool], examples: Sequence[Example]) -> None:
        self.arguments = {tool.name: {argument.name: argument for argument in arguments_of(tool)} for tool in tools}
        self._examples: defaultdict[str, list[Example]] = defaultdict(list)
        for example in examples:
            self._examples[example.name].append(example)
        self._owners = Counter(v for each in self.arguments.values() for a in each.values() for v in map(str, a.values))
        self.tools = [tool for tool in tools if self._can_invent(tool) or self._examples[tool.name]]
        """Those for which requests can be made."""

    def request(self, tool: Tool, rng: random.Random) -> Example:
        examples = self._examples[tool.name]
        if examples and (not self._can_invent(tool) or rng.random() < EXAMPLE_SHARE * min(1, (len(examples) + 3) / 12)):
            return self._recombined(rng.choice(examples), rng)
        return self.invented(tool, rng)

    def invented(self, tool: Tool, rng: random.Random, without: str = "") -> Example:
        """The tool's name or description, and its values in any order. The argument `without` goes unsaid."""
        arguments, phrases, telling = {}, [], False
        for name, argument in self.arguments[tool.name].items():
            wanted = argument.required or rng.random() < 0.5
            if wanted and name != without and (drawn := self.value(tool.name, argument, rng)):
                arguments[name] = drawn[0]
                phrases.append(self._phrase(tool, argument, drawn[1], rng))
                telling = telling or (argument.kind == "enum" and self._owners[str(drawn[0])] == 1)
        rng.shuffle(phrases)
        openings = [" ".join(words_of(tool.name))] * 2
        if 2 <= len(about := plain(re.split(r"[.\n(]", tool.description)[0]).split()) <= 8:
            openings.append(" ".join(about))
        if telling:
            openings.append(expand(_WISH, rng))
        return Example(" ".join([rng.choice(openings), *phrases]), tool.name, arguments)

    def value(self, tool: str, argument: Argument, rng: random.Random) -> tuple[Any, str] | None:
        """A valid value and how it is said, if one can be made up."""
        if argument.many:
            drawn = dict(filter(None, (self._single(tool, argument, rng) for _ in range(rng.randint(1, 3)))))
            return (list(drawn), " and ".join(drawn.values())) if drawn else None
        return self._single(tool, argument, rng)

    def _single(self, tool: str, argument: Argument, rng: random.Random) -> tuple[Any, str] | None:
        if argument.kind == "other":
            return None
        if argument.kind == "switch":
            return (on := rng.random() < 0.5), "on" if on else "off"
        if argument.kind == "enum":
            value = rng.choice(argument.values)
            return (value, _said(words_of(value), rng)) if words_of(value) else None
        given = [example.arguments.get(argument.name) for example in self._examples[tool]]
        known = [value for value in [*given, *argument.schema.get("examples", [])] if type(value) in (str, int, float)]
        for _ in range(50):
            made = _number(argument, rng) if argument.kind == "number" else _text(argument, rng)
            value = rng.choice(known) if known and rng.random() < 0.5 else made
            for value in argument.valid([plain(value) if isinstance(value, str) else value]):  # noqa: B020
                return value, spoken_number(value, rng) if isinstance(value, int) else str(value)
        return None

    def _can_invent(self, tool: Tool) -> bool:
        arguments = self.arguments[tool.name]
        required = tool.parameters.get("required", [])
        is_known = arguments or not tool.parameters.keys() & {"$ref", "allOf", "anyOf", "oneOf"}
        return bool(is_known) and all(
            name in arguments and self.value(tool.name, arguments[name], random.Random(0)) for name in required
        )

    def _phrase(self, tool: Tool, argument: Argument, said: str, rng: random.Random) -> str:
        name = " ".join(argument.words)
        alike = sum(other.kind == argument.kind for other in self.arguments[tool.name].values()) > 1
        if argument.kind == "switch":
            return rng.choice([f"{'with' if said == 'on' else 'without'} {name}", f"{name} {said}"])
        if argument.kind == "number" and (argument.unit or name.endswith("s")):
            return f"{rng.choice(['for', 'with', 'at'])} {said} {argument.words[-1]}"
        named = [f"{name} {said}", f"with {name} {said}", f"with the {name} {said}"]
        bare = [said, said, said, f"with {said}", f"for {said}", f"to {said}"]
        is_shared = any(self._owners[str(value)] > 1 for value in argument.values)
        return rng.choice(named if alike and (argument.kind != "enum" or is_shared) else named + bare * 2)

    def _recombined(self, example: Example, rng: random.Random) -> Example:
        words, arguments = example.text.split(), dict(example.arguments)
        for name, (start, end) in sorted(example.places.items(), key=lambda item: item[1], reverse=True):
            if rng.random() < 0.75 and (drawn := self.value(example.name, self.arguments[example.name][name], rng)):
                arguments[name], words[start:end] = drawn[0], drawn[1].split()
        return Example(" ".join(words), example.name, arguments)


def _said(words: list[str], rng: random.Random) -> str:
    """The ear writes most numbers as digits."""
    for amount in reversed(amounts(words)):
        if amount.end == amount.start + 1 and amount.values[0] > 2 and rng.random() < 0.6:
            words[amount.start] = f"{amount.values[0]:g}"
    return " ".join(words)


def _number(argument: Argument, rng: random.Random) -> float:
    if argument.values:
        return float(rng.choice(argument.values))
    schema = argument.schema
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    low: Any = schema.get("minimum", schema.get("exclusiveMinimum", 1 if high is None else min(0, high - 10)))
    top = low + rng.choice([8, 30, 100]) if high is None else min(high, low + rng.choice([10, 100, 10_000]))
    step = schema.get("multipleOf", 0.1 if top - low <= 2 and schema.get("type") != "integer" else 1)
    return float(round(round(rng.uniform(low, top) / step) * step, 6))


def _text(argument: Argument, rng: random.Random) -> str:
    lists = [name for word in argument.words if (name := _WORD_LISTS.get(word, word)) in load("words")]
    return expand(f"<{lists[0]}>" if lists and "{" not in load("words")[lists[0]] else _ANY_TEXT, rng)
