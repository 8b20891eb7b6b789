"""Tools from the MCP servers that an `mcpServers` file lists, over stdio or streamable HTTP."""

import json
import math
import os
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import anyio
import httpx2
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import from_json

from bothways.parsing import first_problem
from bothways.tools.ledger import TIMEOUT_S
from bothways.tools.tool import MAX_TOOLS, Tool, parse_tools

START_S = 60.0
"""For a server to start and list its tools. Its command may first have to download it."""


class _Server(BaseModel):
    """Other programs keep their own keys in the same file, and those are ignored."""

    model_config = ConfigDict(strict=True)

    type: Literal["stdio", "http", "streamable-http", "streamableHttp"] | None = None
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = "."
    url: str = Field("", pattern="^https?://")
    headers: dict[str, str] = {}
    trust: bool = False
    tools: list[str] = ["*"]
    timeout_s: float = Field(TIMEOUT_S, gt=0, le=TIMEOUT_S)

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        return self


class _File(BaseModel):
    servers: dict[str, dict[str, Any]] = Field(validation_alias=AliasChoices("mcpServers", "servers"))


@contextmanager
def mcp_tools(path: Path | str, taken: Collection[str] = ()) -> Iterator[list[Tool]]:
    """The tools of every server in the file. The servers start in the file's folder, and end with the `with` block.

    A name that two servers share, or that is `taken`, becomes `server_name`. A tool needs a spoken yes unless it is
    marked read-only or not destructive, or its server has `"trust": true`. `"tools"` picks some of a server's tools,
    `"timeout_s"` shortens the wait for them, and `${NAME}` in `env` and `headers` is read from the environment.
    """
    path = Path(path)
    with _blaming(str(path)):
        entries = _File.model_validate(json.loads(path.read_bytes())).servers
    servers = {}
    for name, entry in entries.items():
        with _blaming(f"{path}: server {name!r}"):
            if entry.get("disabled") is not True:
                servers[name] = _Server.model_validate(entry)
    with start_blocking_portal(name="mcp") as portal, ExitStack() as sessions:
        found: list[tuple[str, Tool]] = []
        for name, server in servers.items():
            with _blaming(f"{path}: server {name!r}"):
                session = portal.wrap_async_context_manager(_session(server, path.parent))
                client, listed = session.__enter__()
                # An error of the caller's is not the server's business, and would come back in a group.
                sessions.callback(session.__exit__, None, None, None)
                call = partial(_call, portal, client, name, server.timeout_s)
                found += [(name, tool) for tool in _tools(server, listed, call)]
        with _blaming(str(path)):
            tools = _named_apart(found, taken)
        yield tools


@asynccontextmanager
async def _session(server: _Server, folder: Path) -> AsyncIterator[tuple[Client, list[types.Tool]]]:
    with anyio.fail_after(START_S) as starting:
        async with AsyncExitStack() as stack:
            target: Any
            if server.url:
                http = httpx2.AsyncClient(headers=_expanded(server.headers), timeout=httpx2.Timeout(START_S, read=None))
                await stack.enter_async_context(http)
                target = streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True)
            else:
                env, cwd = _expanded(server.env), folder / server.cwd
                target = StdioServerParameters(command=server.command, args=server.args, env=env, cwd=cwd)
            client = await stack.enter_async_context(Client(target))
            page = await client.list_tools()
            listed = list(page.tools)
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor)
                listed += page.tools
            starting.deadline = math.inf
            yield client, listed


def _expanded(values: dict[str, str]) -> dict[str, str]:
    def read(variable: re.Match[str]) -> str:
        if variable[1] not in os.environ:
            raise ValueError(f"the environment variable {variable[1]} is not set")
        return os.environ[variable[1]]

    return {key: re.sub(r"\$\{(?:env:)?(\w+)\}", read, value) for key, value in values.items()}


def _tools(server: _Server, listed: list[types.Tool], call: Callable[..., Any]) -> list[Tool]:
    if missing := set(server.tools) - {"*", *(tool.name for tool in listed)}:
        raise ValueError(f"tools: it has no tool named {min(missing)!r}")
    entries = []
    for tool in listed:
        if "*" in server.tools or tool.name in server.tools:
            hints = tool.annotations or types.ToolAnnotations()
            harmless = server.trust or hints.read_only_hint or hints.destructive_hint is False
            fields = {"name": tool.name, "description": tool.description or tool.title, "parameters": tool.input_schema}
            entries.append(fields | {"confirm": not harmless})
    try:
        return [replace(tool, function=partial(call, tool.name)) for tool in parse_tools(entries)]
    except ValueError as error:
        raise ValueError(f'{error} (list the tools that you want under "tools")') from None


def _named_apart(found: list[tuple[str, Tool]], taken: Collection[str]) -> list[Tool]:
    if len(found) + len(taken) > MAX_TOOLS:
        raise ValueError(f"{len(found) + len(taken)} tools, but at most {MAX_TOOLS} are supported")
    uses = Counter([*taken, *(tool.name for _, tool in found)])
    tools: dict[str, Tool] = {}
    for server, tool in found:
        name = re.sub(r"[^\w.-]", "_", f"{server}_{tool.name}", flags=re.A)[:64] if uses[tool.name] > 1 else tool.name
        if name in tools or name in taken:
            raise ValueError(f"server {server!r}: tool {tool.name!r}: the name {name!r} is taken; rename the server")
        tools[name] = replace(tool, name=name)
    return list(tools.values())


def _call(portal: BlockingPortal, client: Client, server: str, timeout_s: float, tool: str, /, **arguments: Any) -> Any:
    try:
        result = portal.call(partial(client.call_tool, tool, arguments, read_timeout_seconds=timeout_s))
    except MCPError as error:
        reasons = {types.REQUEST_TIMEOUT: "it took too long", types.CONNECTION_CLOSED: f"the {server} server is gone"}
        raise RuntimeError(reasons.get(error.code, error.message)) from error
    text = "\n".join(map(_text, result.content))
    if result.is_error:
        raise RuntimeError(text.removeprefix(f"Error executing tool {tool}").lstrip(": ") or "it failed")
    if (data := result.structured_content) is not None:
        return data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
    try:
        return from_json(text, allow_inf_nan=False) if text.startswith(("{", "[")) else text or None
    except ValueError:
        return text


def _text(block: types.ContentBlock) -> str:
    return getattr(getattr(block, "resource", block), "text", f"({block.type})")


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ValueError(" ".join(f"{place}: {_problem(error)}".split())) from None


def _problem(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _problem(error.exceptions[0])
    if isinstance(error, ValidationError):
        return first_problem(error)
    if isinstance(error, json.JSONDecodeError | UnicodeDecodeError):
        return f"not valid JSON: {error}"
    if isinstance(error, TimeoutError):
        return f"it did not start within {START_S:g} s"
    if isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED:
        return "it ended at once, or cannot be reached"
    return str(error) or type(error).__name__
