"""A tool's arguments, sorted by how a value for each is said."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from jsonschema import Draft202012Validator
from referencing import Registry

from bothways.tools.amounts import unit_of
from bothways.tools.schema import Schema, resolve
from bothways.tools.tool import Tool
from bothways.tools.words import words_of

_FORMATTED = re.compile(
    r"\b(format|formatted|iso|yyyy|hh|code|abbreviation|symbol|ticker|url|uri|email|path|sql|json|regex|expression|hex)\b"
)
_PLAIN_KEYS = {"type", "properties", "required", "additionalProperties", "title", "description", "$defs", "$schema"}
_LIST_KEYS = {"type", "items", "minItems", "title", "description", "default", "examples"}
Kind = Literal["enum", "number", "switch", "text", "other"]
"""Text is copied from what was heard. Any other has a format or a structure."""


@dataclass
class Argument:
    name: str
    required: bool
    schema: Schema
    """That of one item, for a list."""
    kind: Kind
    many: bool = False
    values: list[Any] = field(default_factory=list)
    about: str = ""

    @cached_property
    def words(self) -> list[str]:
        return words_of(self.name)

    @cached_property
    def unit(self) -> float | None:
        """In seconds, if it is a length of time."""
        named = [*self.words, *re.findall(r"\b(?:in|of|many) (\w+s)\b", self.about)]
        return next(filter(None, map(unit_of, named)), None)

    def valid(self, values: Sequence[Any]) -> list[Any]:
        validator = Draft202012Validator(self.schema, registry=Registry())
        tidy = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
        return [value for value in dict.fromkeys(tidy) if validator.is_valid(value)]


def arguments_of(tool: Tool) -> list[Argument]:
    """Nothing for a schema whose arguments depend on one another."""
    root, found = tool.parameters, []
    if not root.keys() <= _PLAIN_KEYS or re.search(r'"\$ref": "#(?!/\$defs/)', json.dumps(root)):
        return []
    for name, outer in root.get("properties", {}).items():
        schema = _single(outer, root)
        about = str(
            (outer if isinstance(outer, dict) else {}).get("description", schema.get("description", ""))
        ).lower()
        if many := _types(schema) == {"array"} and schema.keys() <= _LIST_KEYS and schema.get("minItems", 0) <= 1:
            schema = _single(schema.get("items"), root)
        values = [value for value in schema.get("enum", []) if value is not None]
        kind = _kind(schema, values, " ".join(words_of(f"{name} {about}")))
        kind = "other" if many and kind == "switch" else kind
        found.append(Argument(name, name in root.get("required", []), schema, kind, many, values, about))
    return found


def _kind(schema: Schema, values: list[Any], about: str) -> Kind:
    types = _types(schema)
    if schema.keys() & {"anyOf", "oneOf", "allOf", "not", "if", "const"}:
        return "other"
    if values:
        kinds = set(map(type, values))
        return "enum" if kinds == {str} else "number" if kinds <= {int, float} else "other"
    if types == {"string"}:
        return "other" if schema.keys() & {"format", "pattern"} or _FORMATTED.search(about) else "text"
    return "switch" if types == {"boolean"} else "number" if types and types <= {"integer", "number"} else "other"


def _types(schema: Schema) -> set[str]:
    types = schema.get("type", [])
    return ({types} if isinstance(types, str) else set(types)) - {"null"}


def _single(node: Any, root: Schema) -> Schema:
    """`node` without references or a choice of null. A choice among constants is an enum."""
    schema = resolve(node, root)
    options = [resolve(option, root) for option in schema.get("anyOf") or schema.get("oneOf") or []]
    options = [option for option in options if option.get("type") != "null"]
    if options and all(option.keys() & {"const", "enum"} for option in options):
        return {"enum": [value for option in options for value in option.get("enum") or [option.get("const")]]}
    return options[0] if len(options) == 1 else schema
