"""Checking a tool's JSON Schema, and narrowing it to the arguments that a model may write."""

import json
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from llguidance import LLMatcher

Schema = dict[str, Any]

MAX_DEPTH = 32
MAX_SCHEMA_BYTES = 64_000

_ONE = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_MAPS = ("properties", "patternProperties", "$defs", "definitions")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_COMPILE_OPTIONS = {"whitespace_flexible": False, "coerce_one_of": True}


def check_schema(schema: Any) -> None:
    """Raise a one-line ValueError that names the place, unless calls can be constrained to `schema`."""
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        raise ValueError('parameters: must be a JSON Schema of type "object"')
    _check_depth(schema, 0)
    if len(json.dumps(schema)) > MAX_SCHEMA_BYTES:
        raise ValueError(f"parameters: larger than {MAX_SCHEMA_BYTES} bytes")
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        place = ".".join(["parameters", *map(str, error.absolute_path)])
        raise ValueError(f"{place}: {error.message}") from None
    nodes = _nodes(schema, "parameters")
    for place, node in nodes:
        if "$ref" in node:
            try:
                _target(node["$ref"], schema)
            except ValueError as error:
                raise ValueError(f"{place}: {error}") from None
    if problem := _compile_error(arguments_schema(schema)):
        # The compiler names no place: blame the innermost part that fails alone in the same way.
        place = next((at for at, node in reversed(nodes) if _compile_error(node) == problem), "parameters")
        raise ValueError(f"{place}: unsupported schema: {problem}")


def arguments_schema(schema: Schema) -> Schema:
    """`schema` with no unlisted properties unless it asks for them, and no null for optional ones."""
    narrowed = json.loads(json.dumps({"type": "object", **schema}))
    if not narrowed.keys() & {"$ref", *_LISTS}:
        narrowed.setdefault("properties", {})
    nodes = _nodes(narrowed, "")
    for _, node in nodes:
        node.pop("x-guidance", None)
        if node.get("format") not in _FORMATS:
            node.pop("format", None)
        if "oneOf" in node and "anyOf" not in node:
            node["anyOf"] = node.pop("oneOf")
    # A part of a combination cannot be closed: it would forbid the properties of the other parts.
    parts = {id(resolve(part, narrowed)) for _, node in nodes if _combines(node) for part in _branches(node)}
    for _, node in nodes:
        if "properties" not in node:
            continue
        required = node.get("required", [])
        for name, value in node["properties"].items():
            if name not in required and isinstance(value, dict):
                _drop_null(value)
        if id(node) not in parts and not any("properties" in resolve(part, narrowed) for part in _branches(node)):
            for name in required:
                node["properties"].setdefault(name, node.get("additionalProperties", {}))
            node.setdefault("additionalProperties", False)
    return {**narrowed, "x-guidance": _COMPILE_OPTIONS}


def resolve(node: Any, root: Schema) -> Schema:
    """`node` with its references followed."""
    for _ in range(MAX_DEPTH):
        if not isinstance(node, dict):
            break
        if "$ref" not in node:
            return node
        node = _target(node["$ref"], root)
    return {}


def _target(reference: str, root: Schema) -> Any:
    if reference != "#" and not reference.startswith("#/"):
        raise ValueError(f"only local references (#/...) are supported, not {reference!r}")
    node: Any = root
    try:
        for step in reference.split("/")[1:]:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        raise ValueError(f"the reference {reference!r} leads nowhere") from None
    return node


def _branches(node: Schema) -> list[Any]:
    return [*node.get("allOf", []), *node.get("anyOf", []), *([{"$ref": node["$ref"]}] if "$ref" in node else [])]


def _combines(node: Schema) -> bool:
    return "properties" in node or len(node.get("allOf", [])) > 1


def _drop_null(node: Schema) -> None:
    for key, null in (("type", "null"), ("enum", None)):
        if isinstance(node.get(key), list):
            node[key] = [value for value in node[key] if value != null] or node[key]
    if "anyOf" in node:
        kept = [part for part in node["anyOf"] if not (isinstance(part, dict) and part.get("type") == "null")]
        node["anyOf"] = kept or node["anyOf"]
    elif not node.keys() & {"type", "enum", "const", "allOf", "$ref"}:
        node["type"] = ["string", "number", "boolean", "array", "object"]


def _nodes(node: Any, place: str) -> list[tuple[str, Schema]]:
    """Every schema within `node` and its place, parents first."""
    if not isinstance(node, dict):
        return []
    children = [(key, node[key]) for key in _ONE if key in node]
    children += [(f"{key}.{index}", child) for key in _LISTS for index, child in enumerate(node.get(key, []))]
    children += [(f"{key}.{name}", child) for key in _MAPS for name, child in node.get(key, {}).items()]
    return [(place, node), *(found for key, child in children for found in _nodes(child, f"{place}.{key}"))]


def _check_depth(value: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"parameters: nested more than {MAX_DEPTH} deep")
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_depth(child, depth + 1)


def _compile_error(schema: Schema) -> str:
    failed, messages = LLMatcher.validate_grammar_with_warnings(LLMatcher.grammar_from_json_schema(json.dumps(schema)))
    return messages[0].splitlines()[0] if failed else ""
