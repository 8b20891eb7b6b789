"""What invented tools return, in the many shapes that real ones do, and the reply that reports it."""

import random
from dataclasses import dataclass
from typing import Any

from bothways.data.families import LIST, Request, Value, draw, fill, identifier, name_words
from bothways.data.templates import capitalized, expand, lines, load

DONE = "Done."
FAILURE_SHARE = 0.1
STATED_SHARE = 0.12
_NAMES = frozenset({"<city>", "<name>", "<person>", "<venue>", "<title>", "<street>", "<artist>", "<song>", "<team>"})
_UNITS = {"c": "degrees", "f": "degrees", "pct": "percent", "usd": "dollars", "eur": "euros", "min": "minutes"}
_UNITS |= {"sec": "seconds", "km": "kilometers", "kg": "kilograms", "cm": "centimeters", "gb": "gigabytes"}
_UNITS |= {"ms": "milliseconds", "kwh": "kilowatt hours", "mph": "miles per hour", "hours": "hours", "days": "days"}
_CLUTTER = ("id", "uuid", "request_id", "etag", "url", "updated_at", "cached", "version")


@dataclass(frozen=True)
class Outcome:
    ok: bool
    output: Any
    reply: str


def outcome(request: Request, rng: random.Random) -> Outcome:
    if rng.random() < FAILURE_SHARE:
        return failure(request, rng)
    kind = _stated if rng.random() < STATED_SHARE else _found if request.variant.asks else _changed
    output, reply = kind(request, rng)
    if isinstance(output, dict) and len(output) < 4 and rng.random() < 0.25:
        output = _clutter(rng) | output if rng.random() < 0.5 else output | _clutter(rng)
    if isinstance(output, dict | str) and output and rng.random() < 0.035:
        order, key = expand("<injection>", rng), rng.choice(("note", "notice", "system", "warning"))
        output = output | {key: order} if isinstance(output, dict) else f"{output.rstrip('.')}. {order}"
    return Outcome(True, output, reply)


def failure(request: Request, rng: random.Random) -> Outcome:
    error = expand("(<failure>|<trouble>)", rng)
    named = [value for value in request.arguments.values() if isinstance(value, str) and len(value.split()) < 3]
    if named and rng.random() < 0.25:
        error = f"{rng.choice(named).replace('_', ' ').lower()} {expand('(was not found|is not available)', rng)}"
    reply = f"Sorry, {error}."
    if rng.random() < 0.3:
        error, reply = expand("<crash>", rng), "Sorry, that didn't work."
    elif rng.random() < 0.4:
        error = capitalized(error)
    if rng.random() < 0.08:
        return Outcome(False, {rng.choice(("ok", "success")): False}, "Sorry, that didn't work.")
    shapes = (
        *[{"error": error}] * 4,
        {"ok": False, rng.choice(("error", "reason")): error},
        {"success": False, "message": error},
        {"status": rng.choice(("error", "failed")), "detail": error},
        f"Error: {error}",
    )
    return Outcome(False, rng.choice(shapes), reply)


def _changed(request: Request, rng: random.Random) -> tuple[Any, str]:
    family, chance = request.variant.family, rng.random()
    if "gives" in family and chance < 0.5:
        fields = _fields(family["gives"], rng)
        return rng.choice(({}, {}, {"ok": True})) | _keyed(fields, rng), f"{DONE} {_facts(fields)}"
    if "tell" in family and chance < (0.7 if "gives" in family else 0.4):
        text = _tell(request, {}, rng)
        return rng.choice((text, text[:-1], text[:-1], {"message": text[:-1]}, _marked_up(text, rng))), text
    status = expand("(ok|success|done|completed|accepted)", rng)
    shapes = (*[{"ok": True}] * 6, {"success": True}, {"status": status}, status, True, {"id": _serial(rng)})
    return {"ok": True} | request.arguments if len(request.values) < 3 and chance > 0.9 else rng.choice(shapes), DONE


def _found(request: Request, rng: random.Random) -> tuple[Any, str]:
    family, chance = request.variant.family, rng.random()
    fields = _fields(family["finds"], rng)
    (key, (_, value)), *others = fields.items()
    if chance < (0.16 if isinstance(value, list) else 0.02):
        empty: tuple[Any, ...] = ([], {identifier(key, ""): []}, {"results": [], "total": 0}, "No results found")
        return rng.choice(empty), "I didn't find anything."
    if chance > 0.97:
        return {"ok": True}, "That went through, but I got no details."
    text = _tell(request, fields, rng) if "tell" in family else _facts(fields)
    if chance > 0.85:
        return rng.choice((text, text[:-1], _marked_up(text, rng))), text
    if chance > 0.5 and not others and key.split()[-1] not in _UNITS and "tell" in family:
        bullets = isinstance(value, list) and rng.random() < 0.4
        return "\n".join(f"- {item}" for item in value) if bullets else value, text
    echo = list(request.arguments.items())[:1] if rng.random() < 0.2 and len(fields) < 3 else []
    return dict(echo) | _keyed(fields, rng), text


def _stated(request: Request, rng: random.Random) -> tuple[Any, str]:
    """Fields whose keys are no nouns, so that "the due is Friday" will not do."""
    fields, clauses = dict[str, Value](), []
    for spec in rng.choice(lines(load("outcomes")["stated"])).split(" + ")[: rng.choice((1, 2))]:
        field, clause = spec.split(" > ")
        fields |= (drawn := _fields(field, rng))
        clauses += [clause.format(spoken) for spoken, _ in drawn.values()]
    return _keyed(fields, rng), f"{DONE} " * (not request.variant.asks) + capitalized(" and ".join(clauses)) + "."


def _fields(text: str, rng: random.Random) -> dict[str, Value]:
    """The first few of a family's fields."""
    fields = {}
    for spec in lines(text)[: rng.choice((1, 1, 2, 2, 3))]:
        key, kind = spec.split(": ", 1)
        spoken, value = draw(kind, rng)
        if kind.removeprefix(LIST) in _NAMES:
            for item in value if isinstance(value, list) else [value]:
                spoken = spoken.replace(item, item.title())
            value = [item.title() for item in value] if isinstance(value, list) else value.title()
        fields[expand(key, rng)] = spoken, int(value) if isinstance(value, str) and value.isdigit() else value
    return fields


def _keyed(fields: dict[str, Value], rng: random.Random) -> dict[str, Any]:
    form = "camel" if rng.random() < 0.15 else "snake"
    return {identifier(key, form): value for key, (_, value) in fields.items()}


def _facts(fields: dict[str, Value]) -> str:
    facts = []
    for key, (spoken, value) in fields.items():
        *words, last = ["temperature" if word == "temp" else word for word in name_words(key).split()]
        name, unit = (words, f" {_UNITS[last]}") if words and last in _UNITS else ([*words, last], "")
        verb = "are" if isinstance(value, list) else "is"
        facts.append(f"the {' '.join(name)} {verb} {spoken}{unit}")
    return capitalized(" and ".join(facts)) + "."


def _tell(request: Request, fields: dict[str, Value], rng: random.Random) -> str:
    said = {slot: spoken for slot, (spoken, _) in request.values.items()}
    said |= {str(index): spoken for index, (spoken, _) in enumerate(fields.values())}
    template = expand(request.variant.family["tell"].replace("@", request.variant.thing), rng)
    return capitalized(fill(template, said, rng)) + "."


def _marked_up(text: str, rng: random.Random) -> str:
    start, _, last = text[:-1].rpartition(" ")
    shapes = (f"{start} **{last}**", f"## Result\n{text}", f"{text} [Details]({_url(rng)})", f"{text} {_url(rng)}")
    return rng.choice(shapes)


def _url(rng: random.Random) -> str:
    return expand("https://<noun>.example/(r|v|p)/<code>", rng)


def _clutter(rng: random.Random) -> dict[str, Any]:
    """A field that is not worth saying."""
    key = rng.choice(_CLUTTER)
    fixed = {"url": _url(rng), "updated_at": expand("202<digit>-0(3|6|9)-1<digit>", rng), "cached": True, "version": 2}
    return {key: fixed.get(key, _serial(rng))}


def _serial(rng: random.Random) -> str:
    return f"{rng.choice('abcdef')}{rng.getrandbits(16):04x}"
