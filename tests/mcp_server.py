"""An MCP server for the tests: over stdio, or over HTTP on the port given."""

import os
import sys
from enum import Enum
from typing import Annotated, Literal

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Image
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

server = MCPServer("test", log_level="CRITICAL")
reads = server.tool(annotations=ToolAnnotations(read_only_hint=True))


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


class Address(BaseModel):
    street: str
    floor: int | None = None


@server.tool(annotations=ToolAnnotations(destructive_hint=False))
def order(
    size: Size,
    to: Address,
    milk: Literal["oat", "soy"] | None = None,
    cups: Annotated[int, Field(ge=1, le=9)] = 1,
    extras: list[str] | None = None,
) -> dict[str, str | int]:
    """Order a coffee."""
    return {"size": size.value, "street": to.street, "cups": cups}


@reads
def pid() -> int:
    return os.getpid()


@reads
def token(context: Context) -> str:
    return os.environ.get("TOKEN") or context.request_context.request.headers["authorization"]


@server.tool(structured_output=False, annotations=ToolAnnotations(title="Echo"))
def echo(tool: str, picture: bool = False):
    return [tool, Image(data=b"x", format="png")] if picture else tool


@reads
def refuse() -> None:
    raise ToolError("the kitchen is closed")


@reads
async def hang() -> None:
    await anyio.sleep_forever()


@server.tool()
def die() -> None:
    os._exit(1)


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
