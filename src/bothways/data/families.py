"""Tools made from the families in `templates/foreign_tools*.toml`, and requests for them."""

import random
import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from num2words import num2words

from bothways.data.templates import SLOT, expand, lines, load, spoken_number
from bothways.ears.whisper import plain
from bothways.tools.tool import Tool

Family = dict[str, Any]
Value = tuple[str, Any]
"""What is said, and what is meant."""

LIST = "list of "
_SEGMENT = re.compile(r"\[([^\[\]]*\{(\w+)\}[^\[\]]*)\]")
_ANY_ORDER = re.compile(r"(?:~\[[^\]]*\] ?)+")
_RANGE = re.compile(r"(-?[\d.]+)-(-?[\d.]+)(th)?")
_FORMS = {"snake": 52, "camel": 20, "pascal": 3, "kebab": 4, "reversed": 5, ".": 6, "_": 6, "__": 4}


@dataclass(frozen=True)
class Argument:
    name: str
    required: bool
    schema: dict[str, Any]
    kind: str = ""


@dataclass(frozen=True)
class Variant:
    """One family, with its names chosen."""

    family: Family
    tool: Tool
    arguments: dict[str, Argument] = field(default_factory=dict)
    """By slot, in schema order."""
    thing: str = ""

    @property
    def plan(self) -> str:
        return " ".join(name_words(self.tool.name).split()[:3])

    @property
    def asks(self) -> bool:
        return "finds" in self.family


@dataclass(frozen=True)
class Request:
    variant: Variant
    text: str
    values: dict[str, Value]
    """By slot, the missing one too."""
    missing: str | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        return {a.name: self.values[slot][1] for slot, a in self.variant.arguments.items() if slot in self.values}


@cache
def families(*names: str) -> list[Family]:
    return [{"topic": topic} | entry for name in names for topic, entries in load(name).items() for entry in entries]


def name_form(rng: random.Random) -> str:
    """How an application spells its names. Punctuation stands for a server's prefix, joined on with it."""
    return rng.choices(list(_FORMS), list(_FORMS.values()))[0]


def identifier(phrase: str, form: str) -> str:
    first, *rest = phrase.split()
    return first + "".join(word.title() if form in ("camel", "pascal") else f"_{word}" for word in rest)


def name_words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()


def listed(items: list[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"


def specs(family: Family) -> list[tuple[list[str], bool, str]]:
    """Each argument's names, whether it is optional, and its kind."""
    pairs = (spec.split(": ", 1) for spec in lines(family.get("takes", "")))
    return [(head.rstrip("?").split("|"), head.endswith("?"), kind) for head, kind in pairs]


def assemble(family: Family, arguments: dict[str, Argument], form: str, rng: random.Random, thing: str = "") -> Variant:
    if rng.random() < 0.3:
        arguments = dict(rng.sample(list(arguments.items()), len(arguments)))
    parameters = {
        "type": "object",
        "properties": {argument.name: argument.schema for argument in arguments.values()},
        "required": [argument.name for argument in arguments.values() if argument.required],
    }
    name = _tool_name(expand(family["name"].replace("@", thing), rng), family.get("server") or family["topic"], form)
    about = expand(family["about"].replace("@", thing), rng) if rng.random() < 0.82 else ""
    return Variant(family, Tool(name, about, parameters), arguments, thing)


def variant(family: Family, form: str, rng: random.Random, thing: str = "") -> Variant:
    thing = thing or expand(family.get("each", ""), rng)
    arguments = {}
    for names, optional, kind in specs(family):
        if optional and rng.random() < 0.15:
            continue
        always = all(f"{{{names[0]}}}" in template for template in lines(family.get("say", "")))
        required = not optional or (always and rng.random() < 0.1)
        name = identifier(rng.choice(names[family.get("slots_are_not_names", 0) :]).replace("@", thing), form)
        arguments[names[0]] = Argument(name, required, _schema(kind, rng), kind)
    return assemble(family, arguments, form, rng, thing)


def request(tool: Variant, rng: random.Random, incomplete: bool = False) -> Request | None:
    """None if the template drawn does not suit the tool, or cannot leave out something that is required."""
    template = expand(rng.choice(lines(tool.family["say"])).replace("@", tool.thing), rng)
    slots, fixed = SLOT.findall(template), set(SLOT.findall(_SEGMENT.sub("", template)))
    required = [slot for slot, argument in tool.arguments.items() if argument.required]
    absent = [slot for slot in required if slot not in slots]
    droppable = [slot for slot in absent or required if slot not in fixed and not _is_switch(tool.arguments[slot].kind)]
    if len(absent) > incomplete or fixed - tool.arguments.keys() or (incomplete and not droppable):
        return None
    missing = rng.choice(droppable) if incomplete else None
    optional = [slot for slot in tool.arguments if slot in slots and slot not in required]
    share = rng.choice((0.25, 0.45, 0.7))
    chosen = [slot for slot in optional if slot in fixed or rng.random() < share]
    if len(optional) > 2 and not chosen:
        chosen = [rng.choice(optional)]
    values = {slot: _value(tool.arguments[slot], rng) for slot in required + chosen}
    said = {slot: spoken for slot, (spoken, _) in values.items() if slot != missing}
    if len(set(said.values())) < len(said):
        return None
    if said and rng.random() < 0.05:
        slot = rng.choice(list(said))
        slip = _value(tool.arguments[slot], rng)[0]
        if slip not in said.values() and len(f"{slip} {said[slot]}".split()) < 5:
            said[slot] = f"{slip}, {expand('<repair>', rng)}, {said[slot]}"
    return Request(tool, fill(template, said, rng), values, missing)


def fill(template: str, said: dict[str, str], rng: random.Random) -> str:
    """An expanded template with each of `said` in one of its places."""
    segments = list(_SEGMENT.finditer(template))
    kept = {segment[2]: segment.start() for segment in rng.sample(segments, len(segments)) if segment[2] in said}
    template = _SEGMENT.sub(lambda segment: segment[0] if segment.start() in kept.values() else "[]", template)

    def shuffled(run: re.Match[str]) -> str:
        parts = re.findall(r"\[([^\]]+)\]", run[0])
        rng.shuffle(parts)
        for index in range(len(parts) - 1, 0, -1):
            if parts[index].startswith("with ") and parts[index - 1].startswith("with "):
                parts[index] = "and" + parts[index].removeprefix("with")
        return " ".join(parts) + " "

    text = re.sub(r"[\[\]]", "", _ANY_ORDER.sub(shuffled, template))
    return expand(SLOT.sub(lambda slot: said[slot[1]], text), rng).replace(" ,", ",")


def draw(kind: str, rng: random.Random) -> Value:
    """A value of a kind, with numbers in digits."""
    if kind.startswith(LIST):
        items = dict(draw(kind.removeprefix(LIST), rng) for _ in range(rng.choice((1, 2, 2, 3, 3))))
        return listed(list(items)), list(items.values())
    if span := _RANGE.fullmatch(kind):
        number = round(rng.uniform(float(span[1]), float(span[2])), 1 if "." in kind else 0)
        number = int(number) if number == int(number) else number
        return str(number), number
    value, _, forms = rng.choice(kind.split(", ")).partition("=")
    value = expand(value, rng)
    return expand(rng.choice(forms.split("/")), rng) or value, {"true": True, "false": False}.get(value, value)


def _tool_name(phrase: str, topic: str, form: str) -> str:
    name, (first, *rest) = identifier(phrase, form), phrase.split()
    if form == "pascal":
        return name[0].upper() + name[1:]
    if form == "kebab":
        return name.replace("_", "-")
    if form == "reversed" and rest and not {"to", "from", "for", "by", "in", "on", "up"} & set(rest):
        return f"{'_'.join(rest)}.{first}"
    return f"{topic}{form}{name}" if not form.isalpha() and topic[:4] not in phrase else name


def _is_switch(kind: str) -> bool:
    return kind == "bool" or kind.startswith("true=")


def _schema(kind: str, rng: random.Random) -> dict[str, Any]:
    if kind.startswith(LIST):
        return {
            "type": "array",
            "items": {"type": "string"} if "<" in kind else {"enum": kind[len(LIST) :].split(", ")},
        }
    if _is_switch(kind):
        return {"enum": ["on", "off"]} if kind == "bool" and rng.random() < 0.35 else {"type": "boolean"}
    if _RANGE.fullmatch(kind):
        return {"type": "number" if "." in kind or rng.random() < 0.2 else "integer"}
    if kind == "<code>":
        return {"type": rng.choice(("integer", "string"))}
    if "=" in kind or ("," in kind and "<" not in kind and rng.random() < 0.88):
        values = [entry.partition("=")[0] for entry in kind.split(", ")]
        count = len(values) if rng.random() < 0.2 else min(len(values), rng.randint(3, 5))
        chosen = sorted(rng.sample(values, count), key=values.index)
        spell = rng.choices((str, _snake, str.title, lambda value: _snake(value).upper()), (50, 36, 8, 6))[0]
        return {"enum": [spell(value) for value in chosen]}
    return {"type": "string"}


def _snake(value: str) -> str:
    return value.replace(" ", "_")


def _value(argument: Argument, rng: random.Random) -> Value:
    kind, schema = argument.kind, argument.schema
    if "items" in schema:
        item = Argument(argument.name, True, schema["items"], kind.removeprefix(LIST))
        items = dict(_value(item, rng) for _ in range(rng.choice((1, 2, 2, 3, 3))))
        return listed(list(items)), list(items.values())
    if kind == "bool":
        state = rng.choice(("on", "off"))
        return state, state if "enum" in schema else state == "on"
    if "enum" in schema:
        value = rng.choice(schema["enum"])
        entries = {entry.partition("=")[0]: entry for entry in kind.split(", ")}
        return draw(entries[value.lower().replace("_", " ")], rng)[0], value
    spoken, value = draw(kind, rng)
    if _RANGE.fullmatch(kind):
        if kind.endswith("th"):
            return num2words(value, to="ordinal" if rng.random() < 0.75 else "ordinal_num").replace("-", " "), value
        spoken = spoken_number(abs(value), rng)
        return (rng.choice(("minus ", "minus ", "negative ")) if value < 0 else "") + spoken, value
    return spoken, value if _is_switch(kind) else plain(value) if schema["type"] == "string" else int(value)
