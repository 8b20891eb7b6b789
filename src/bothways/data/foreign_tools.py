"""Conversations about invented tools, renamed every time, so that a model learns to read a signature."""

import gzip
import json
import random
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bothways.data.commands import side_request
from bothways.data.script import Exchange, Script, ToolUse
from bothways.data.templates import SLOT, capitalized, expand, lines, load, sentence, spoken_number
from bothways.tools.tool import Tool

REFUSAL = "Sorry, I can't do that."

_SEGMENT = re.compile(r"\[([^\[\]]*\{(\w+)\}[^\[\]]*)\]")
_SGD_SLOTS = {
    "city": ("city", "location", "destination", "origin"),
    "venue": ("restaurant_name", "hotel_name", "stylist_name"),
    "title": ("movie_name", "title", "song_name", "album"),
    "person": ("recipient_account_name", "artist", "directed_by"),
}


@dataclass(frozen=True)
class _Argument:
    name: str
    required: bool
    kind: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class _Variant:
    """One family of `foreign_tools.toml`, with its names chosen."""

    family: dict[str, Any]
    thing: str
    plan: str
    arguments: dict[str, _Argument]
    """By slot, in schema order."""
    tool: Tool


class ForeignTools:
    def __init__(self, corpus: Path | None) -> None:
        """With a `corpus`, names of places, people and titles also come from the train split of its `text/sgd`."""
        self._families: list[dict[str, Any]] = load("foreign_tools")["family"]
        self._names = _sgd_names(corpus / "text" / "sgd" / "data.jsonl.gz") if corpus else {}

    def script(self, rng: random.Random) -> Script:
        *offered, absent = self._variants(rng.choices((1, 2, 3, 4), (30, 38, 24, 8))[0] + 1, rng)
        exchanges: list[Exchange] = []
        for _ in range(rng.choices((1, 2), (80, 20))[0]):
            if rng.random() >= 0.22:
                exchanges += self._use(rng.choice(offered), rng)
            elif rng.random() < 0.4 and not any(variant.family.get("home") for variant in offered):
                exchanges.append(Exchange(side_request(rng).user, REFUSAL))
            else:
                exchanges.append(Exchange(self._use(absent, rng)[0].user, REFUSAL))
        return Script(tuple(exchanges), tools=tuple(variant.tool.signature for variant in offered))

    def _variants(self, count: int, rng: random.Random) -> list[_Variant]:
        """Distinct tools, often on one topic, so that the choice between them takes reading."""
        variants: list[_Variant] = []
        while len(variants) < count:
            topic = rng.choice(variants).family["topic"] if variants and rng.random() < 0.35 else None
            family = rng.choice([family for family in self._families if topic in (None, family["topic"])])
            new = self._variant(family, rng)
            if not any((old.family, old.thing) == (family, new.thing) or old.plan == new.plan for old in variants):
                variants.append(new)
        return variants

    def _variant(self, family: dict[str, Any], rng: random.Random) -> _Variant:
        thing = expand(family.get("each", ""), rng)
        camel = rng.random() < 0.25
        specs = lines(family.get("takes", ""))
        if rng.random() < 0.4:
            rng.shuffle(specs)
        arguments = {}
        for spec in specs:
            head, kind = spec.split(": ")
            names = head.rstrip("?").split("|")
            optional = head.endswith("?")
            if not (optional and rng.random() < 0.25):
                name = _identifier(rng.choice(names).replace("@", thing), camel)
                required = not optional or rng.random() < 0.15
                arguments[names[0]] = _Argument(name, required, kind, self._schema(kind, rng))
        parameters = {
            "type": "object",
            "properties": {argument.name: argument.schema for argument in arguments.values()},
            "required": [argument.name for argument in arguments.values() if argument.required],
        }
        name = expand(family["name"].replace("@", thing), rng)
        about = expand(family["about"].replace("@", thing), rng) if rng.random() < 0.92 else ""
        plan = " ".join(name.split()[:3])
        return _Variant(family, thing, plan, arguments, Tool(_identifier(name, camel), about, parameters))

    def _schema(self, kind: str, rng: random.Random) -> dict[str, Any]:
        if kind == "bool":
            return {"type": "boolean"} if rng.random() < 0.6 else {"enum": ["on", "off"]}
        if kind[0].isdigit():
            return {"type": rng.choice(("integer", "integer", "number"))}
        if kind == "<code>":
            return {"type": rng.choice(("integer", "string"))}
        if "," in kind and "<" not in kind and rng.random() < 0.8:
            values = kind.split(", ")
            chosen = rng.sample(values, rng.randint(2, min(4, len(values))))
            return {"enum": [value.replace(" ", "_") for value in chosen] if rng.random() < 0.5 else chosen}
        return {"type": "string"}

    def _value(self, argument: _Argument, rng: random.Random) -> tuple[str, Any]:
        """What is said for an argument, and its value."""
        kind = argument.kind
        if "enum" in argument.schema:
            value = rng.choice(argument.schema["enum"])
            return value.replace("_", " "), value
        if kind == "bool":
            return rng.choice((("on", True), ("off", False)))
        if kind[0].isdigit():
            number = rng.randint(*map(int, kind.split("-")))
            return spoken_number(number, rng), number
        names = self._names.get(kind.strip("<>"))
        text = rng.choice(names) if names and rng.random() < 0.5 else expand(rng.choice(kind.split(", ")), rng)
        return text, text if argument.schema["type"] == "string" else int(text)

    def _use(self, variant: _Variant, rng: random.Random) -> list[Exchange]:
        """A request and its call, with a question between them if something required went unsaid."""
        template = expand(rng.choice(lines(variant.family["say"])).replace("@", variant.thing), rng)
        required = [slot for slot, argument in variant.arguments.items() if argument.required]
        droppable = [slot for _, slot in _SEGMENT.findall(template) if slot in required]
        missing = rng.choice(droppable) if droppable and rng.random() < 0.14 else None
        values = {
            slot: self._value(argument, rng)
            for slot, argument in variant.arguments.items()
            if argument.required or rng.random() < 0.5
        }
        said = {slot: spoken for slot, (spoken, _) in values.items() if slot != missing}
        if said and rng.random() < 0.05:
            slot = rng.choice(list(said))
            if (slip := self._value(variant.arguments[slot], rng)[0]) != said[slot]:
                said[slot] = f"{slip}, {expand('<repair>', rng)}, {said[slot]}"
        template = _SEGMENT.sub(lambda segment: segment[1] if segment[2] in said else "", template)
        user = sentence(" ".join(SLOT.sub(lambda slot: said[slot[1]], template).split()), rng)
        arguments = {variant.arguments[slot].name: value for slot, (_, value) in values.items()}
        ok, output, reply = _outcome(variant, rng)
        calls = (ToolUse(variant.plan, variant.tool.name, arguments, ok, output),)
        asks = "finds" in variant.family
        if missing is None:
            return [Exchange(user, reply, calls, asks)]
        question = f"What {_words(variant.arguments[missing].name)} should I use?"
        answer = expand("(||||||use|let's say|oh)", rng) + f" {values[missing][0]}"
        return [Exchange(user, question), Exchange(capitalized(answer.strip()) + ".", reply, calls, asks)]


def _outcome(variant: _Variant, rng: random.Random) -> tuple[bool, dict[str, Any], str]:
    """Whether the call worked, its output, and the reply that reports it."""
    if rng.random() < 0.1:
        error = expand("<failure>", rng)
        return False, {"error": error}, f"Sorry, {error}."
    looks_up = "finds" in variant.family
    fields = lines(variant.family.get("finds") or variant.family.get("gives", ""))
    if not fields or rng.random() < (0.06 if looks_up else 0.55):
        return True, {"ok": True}, "Done."
    camel = rng.random() < 0.15
    output: dict[str, Any] = {}
    for spec in fields[: rng.randint(1, 2)]:
        key, value = (expand(part, rng) for part in spec.split(": "))
        output[_identifier(key, camel)] = int(value) if value.isdigit() else value
    facts = " and ".join(f"the {_words(key)} is {value}" for key, value in output.items())
    return True, output, f"{'' if looks_up else 'Done. '}{capitalized(facts)}."


def _identifier(phrase: str, camel: bool) -> str:
    first, *rest = phrase.split()
    return first + "".join(word.title() if camel else f"_{word}" for word in rest)


def _words(identifier: str) -> str:
    return re.sub(r"_|(?=[A-Z])", " ", identifier).lower()


def _sgd_names(path: Path) -> dict[str, list[str]]:
    """Short, speakable slot values by word list, or nothing if the corpus lacks this set."""
    if not path.exists():
        return {}
    found = defaultdict(set)
    with gzip.open(path, "rt", encoding="utf-8") as file:
        for dialogue in map(json.loads, file):
            for turn in dialogue["turns"] if dialogue["split"] == "train" else ():
                for slot, value in turn.get("slots", {}).items():
                    if value != "dontcare" and re.fullmatch(r"[A-Za-z]{3,}( [A-Za-z]+){0,2}", value):
                        found[slot].add(value.lower())
    return {kind: sorted({value for slot in slots for value in found[slot]}) for kind, slots in _SGD_SLOTS.items()}
