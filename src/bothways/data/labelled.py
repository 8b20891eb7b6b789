"""Requests with labelled slots from a corpus, each given a tool that fits it."""

import gzip
import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from num2words import num2words

from bothways.data.corpus import records
from bothways.data.families import Argument, Family, Request, Value, assemble, families, identifier, name_words, specs
from bothways.ears.whisper import plain

MOST_WORDS = 16
_Row = tuple[str, dict[str, Value]]
_TYPES = {"int": "integer", "bool": "boolean"}
_NUMBERS = {plain(num2words(number)): number for number in range(101)}
_PREPOSITION = re.compile(r"^(at|for|on|in|to|from|by) ")
_UNSPEAKABLE = re.compile(r"""["_/@#()\[\]{}<>|]| '|\d\.\d+\.|[A-Za-z]\d|[a-z][A-Z]|\b[a-z]\. """)
_VAGUE = re.compile(r"(the |my |this |our )?(city|area|town|location|house|home|room|here|me|local.*|.* news)")
_PLACEHOLDERS = frozenset({"address", "country", "location", "lake", "park", "face", "garden"})


class Labelled:
    def __init__(self, corpus: Path | None) -> None:
        everything = families("foreign_tools_labelled")
        by_intent = {intent: index for index, family in enumerate(everything) for intent in family["intents"].split()}
        rows = defaultdict(list)
        for intent, text, slots in _labelled(corpus):
            if intent in by_intent and (row := _clean(everything[by_intent[intent]], text, slots)):
                rows[by_intent[intent]].append(row)
        self._groups = [(everything[index], found) for index, found in rows.items()] + list(_seal(corpus))

    def __bool__(self) -> bool:
        return bool(self._groups)

    def request(self, form: str, rng: random.Random, topic: str | None = None) -> Request:
        groups = [group for group in self._groups if topic in (None, group[0]["topic"])]
        family, rows = rng.choices(groups, [1 + min(len(rows), 80) ** 0.75 for _, rows in groups])[0]
        text, values = max(rng.choices(rows, k=rng.choice((1, 2))), key=lambda row: len(row[1]))
        arguments = {}
        for names, _, kind in specs(family):
            slot, mark = names[0], kind.split()[0]
            if slot not in values and rng.random() < 0.6:
                continue
            schema: dict[str, Any] = {"type": _TYPES.get(mark, "string")}
            if mark == "enum" and rng.random() < 0.7:
                counts = Counter(row[slot][1] for _, row in rows if slot in row)
                seen = [value for value, count in counts.items() if count > 1]
                chosen = {*rng.sample(seen, min(len(seen), 3)), *values.get(slot, ())[1:]}
                schema = {"enum": sorted(chosen)} if len(chosen) > 1 else schema
            arguments[slot] = Argument(
                identifier(rng.choice(names), form), slot in values and rng.random() < 0.5, schema
            )
        return Request(assemble(family, arguments, form, rng), text, values)


def _labelled(corpus: Path | None) -> Iterator[tuple[str, str, list[tuple[str, Any]]]]:
    for name, split in ("slurp-text", "train"), ("topv2-subset", "train"), ("home-assistant-intents", "all"):
        for row in records(corpus, name, split):
            if row["intent"] and row.get("parse", "").count("[IN:") < 2:
                yield row["intent"], row["text"], [(slot["name"], slot["value"]) for slot in row["slots"]]
    for dialogue in records(corpus, "sgd", "train"):
        first, calls = dialogue["turns"][0], (call for turn in dialogue["turns"] for call in turn.get("calls", ()))
        if call := next(calls, None):
            yield call["name"], first["text"], list(first.get("slots", {}).items())


def _untokenized(text: str) -> str:
    return re.sub(r" (?=[,.?!]|'[a-z]|n't)|(?<=\d) (?=:)|(?<=\d :) ", "", text)


def _clean(family: Family, text: str, slots: list[tuple[str, Any]]) -> _Row | None:
    """The row, if it is short and plainly for this tool, and each of its slots has an argument and was spoken."""
    text = _untokenized(text)
    heard = f" {plain(text)} "
    if not 2 <= len(heard.split()) <= MOST_WORDS or _UNSPEAKABLE.search(text):
        return None
    if not re.search(family["needs"], heard) or re.search(family.get("never", "^$"), heard):
        return None
    takes = {label: (names[0], kind.split()[0]) for names, _, kind in specs(family) for label in kind.split()}
    values: dict[str, Value] = {}
    for label, given in slots:
        if label in family.get("ignores", "").split():
            continue
        if label not in takes or takes[label][0] in values:
            return None
        slot, mark = takes[label]
        words = _PREPOSITION.sub("", plain(_untokenized(str(given))))
        if mark == "bool" and words in ("true", "false"):
            values[slot] = words, words == "true"
        elif mark == "int" and (number := int(words) if words.isdigit() else _NUMBERS.get(words)) is not None:
            if not re.search(rf" ({number}%?|{plain(num2words(number))}) ", heard):
                return None
            values[slot] = words, number
        elif mark not in _TYPES and words and f" {words} " in heard and not _VAGUE.fullmatch(words):
            values[slot] = words, words
        else:
            return None
    return (text, values) if all(optional or names[0] in values for names, optional, _ in specs(family)) else None


def _seal(corpus: Path | None) -> Iterator[tuple[Family, list[_Row]]]:
    """Seal-Tools brings a tool of its own for each request."""
    rows = [row for row in records(corpus, "seal-tools", "dev") if len(row["calls"]) == 1]
    if corpus is None or not rows:
        return
    tools = json.loads(gzip.decompress((corpus / "text" / "seal-tools" / "tools.json.gz").read_bytes()))
    for row in rows:
        call = row["calls"][0]
        tool, slots = tools[call["name"]], list(call["arguments"].items())
        if ":" in row["text"] or any(str(value).lower() in _PLACEHOLDERS for _, value in slots):
            continue
        kinds = {name: "int " * (tool["parameters"].get(name, {}).get("type") == "int") + name for name, _ in slots}
        family = {"topic": "api", "name": name_words(call["name"]), "needs": "", "broad": True, "known": True}
        family["about"] = re.sub(r"[^\w ]", "", tool["description"])
        family["takes"] = "; ".join(f"{name_words(name)}: {kind}" for name, kind in kinds.items())
        if re.match(r"get|find|calculate|assess", call["name"]):
            numbers = [key for key, field in tool["responses"].items() if field["type"] in ("int", "float")]
            summary = {"finds": "(summary|info|details): <finding>", "tell": "It says that {0}"}
            family |= {"finds": f"{name_words(numbers[0])}: <amount>"} if numbers else summary
        if cleaned := _clean(family, row["text"], slots):
            yield family, [cleaned]
