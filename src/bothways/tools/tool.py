"""A tool, made from a typed function or read from a file of OpenAI function tools."""

import asyncio
import inspect
import json
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, cast, overload

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from pydantic import TypeAdapter, validate_call
from referencing import Registry

from bothways.tools.schema import Schema, check_schema, resolve

MAX_TOOLS = 1000
MAX_FILE_BYTES = 4_000_000
MAX_DESCRIPTION_CHARS = 60
MAX_ENUM_VALUES = 6
MAX_ENUM_CHARS = 24
MAX_SIGNATURE_CHARS = 270

_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_TYPE_MARKS = {"integer": "int", "number": "number", "boolean": "bool", "array": "list", "object": "object"}


@dataclass(frozen=True)
class Tool:
    name: str
    description: str = ""
    parameters: Schema = field(default_factory=lambda: {"type": "object", "properties": {}}, hash=False)
    function: Callable[..., Any] | None = None
    confirm: bool = False
    """Whether it may run only after a spoken yes."""
    result: Any = field(default=None, hash=False)
    """What `run` returns when there is no function."""

    @property
    def signature(self) -> str:
        """One short line for a prompt: `get_weather(city, unit?: celsius|fahrenheit) Current weather for a city`.

        A long one lists fewer values, so that it keeps its description.
        """
        lines = map(self._signature, range(MAX_ENUM_VALUES, 0, -1))
        return next((line for line in lines if len(line) <= MAX_SIGNATURE_CHARS), None) or self._signature(1)

    def _signature(self, values: int) -> str:
        required = self.parameters.get("required", [])
        arguments = []
        for name, schema in self.parameters.get("properties", {}).items():
            kind = _kind(schema, self.parameters, values)
            arguments.append(name + ("" if name in required else "?") + (f": {kind}" if kind else ""))
        sentence = re.split(r"(?<=[a-z]{2})\.\s|\n\n", self.description.strip())[0]
        summary = textwrap.shorten(sentence, MAX_DESCRIPTION_CHARS, placeholder="").rstrip(".,")
        return _one_line(f"{self.name}({', '.join(arguments)}) {summary}")

    def run(self, arguments: dict[str, Any]) -> Any:
        """The tool's output; raises on failure. It blocks, even for an async function, so keep it off an event loop."""
        if error := best_match(Draft202012Validator(self.parameters, registry=Registry()).iter_errors(arguments)):
            raise ValueError(": ".join([*map(str, error.absolute_path), error.message]))
        output = self(**arguments)
        if inspect.iscoroutine(output):
            output = asyncio.run(output)
        return {"ok": True} if output is None else output

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs) if self.function else self.result


def call_text(name: str, arguments: dict[str, Any]) -> str:
    """A call as the model writes it."""
    return json.dumps({"function": name, "arguments": arguments}, separators=(",", ":"), ensure_ascii=False)


@overload
def tool(function: Callable[..., Any], *, confirm: bool = False) -> Tool: ...
@overload
def tool(*, confirm: bool = False) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, *, confirm: bool = False) -> Any:
    """Make a tool of a typed function, sync or async. Its docstring is the description."""
    if function is None:
        return partial(tool, confirm=confirm)
    parameters = TypeAdapter(cast(Any, function)).json_schema()
    _check(function.__name__, parameters)
    return Tool(function.__name__, inspect.getdoc(function) or "", parameters, validate_call(function), confirm)


def parse_tools(entries: Any) -> list[Tool]:
    """Tools from a list of OpenAI function tools, flat or nested under `function`.

    At most 1,000 tools, each with a schema of at most 64 kB and 32 levels. Anything else raises a one-line ValueError.
    """
    if not isinstance(entries, list):
        raise ValueError("expected a JSON list of tools")
    if len(entries) > MAX_TOOLS:
        raise ValueError(f"{len(entries)} tools, but at most {MAX_TOOLS} are supported")
    tools: dict[str, Tool] = {}
    for number, entry in enumerate(entries, 1):
        parsed = _parse(entry, number)
        if tools.setdefault(parsed.name, parsed) is not parsed:
            raise ValueError(f"tool {parsed.name!r}: name: used again by tool {number}")
    return list(tools.values())


def load_tools(path: Path | str) -> list[Tool]:
    """Tools from a JSON file of at most 4 MB, in any Unicode encoding. See `parse_tools`."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ValueError(f"larger than {MAX_FILE_BYTES} bytes")
        return parse_tools(json.loads(data))
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    except RecursionError:
        raise ValueError(f"{path}: nested too deeply") from None
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path}: not valid JSON: {error}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _parse(entry: Any, number: int) -> Tool:
    if not isinstance(entry, dict) or not isinstance(entry.get("function", {}), dict):
        raise ValueError(f"tool {number}: must be an object, flat or nested under 'function'")
    fields = {key: value for key, value in (entry | entry.get("function", {})).items() if value is not None}
    name = fields.get("name")
    if not isinstance(name, str):
        raise ValueError(f"tool {number}: name: must be a string")
    if fields.get("type", "function") != "function":
        raise ValueError(f'tool {name!r}: type: must be "function"')
    for key, kind, words in (("description", str, "a string"), ("confirm", bool, "true or false")):
        if key in fields and not isinstance(fields[key], kind):
            raise ValueError(f"tool {name!r}: {key}: must be {words}")
    for key in fields.keys() & {"input_schema", "inputSchema"}:
        raise ValueError(f"tool {name!r}: {key}: the schema belongs under 'parameters'")
    parameters = fields.get("parameters", {"type": "object", "properties": {}})
    _check(name, parameters)
    confirm = any(part.get("confirm") for part in (entry, fields))
    return Tool(name, fields.get("description", ""), parameters, None, confirm, fields.get("result"))


def _check(name: str, parameters: Any) -> None:
    try:
        if not _NAME.fullmatch(name):
            raise ValueError("name: must be 1 to 64 letters, digits, underscores, dots or hyphens")
        check_schema(parameters)
    except ValueError as error:
        raise ValueError(_one_line(f"tool {name[:64]!r}: {error}")[:300]) from None


def _kind(schema: Any, root: Schema, most: int) -> str:
    """An argument's values or type, in brief; nothing for free text."""
    schema = resolve(schema, root)
    marks = []
    for option in schema.get("anyOf") or schema.get("oneOf") or [schema]:
        option = resolve(option, root)
        if values := option.get("enum") or ([option["const"]] if "const" in option else []):
            marks += [str(value)[:MAX_ENUM_CHARS] for value in values if value is not None]
        else:
            types = option.get("type", [])
            marks += [mark for name, mark in _TYPE_MARKS.items() if name in types]
    return "|".join(marks if len(marks) <= most else [*marks[:most], "..."])


def _one_line(text: str) -> str:
    return " ".join(text.split())
