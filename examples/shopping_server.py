"""An MCP server, which `mcp.json` starts. Record "Add milk to my shopping list", then run:

bothways reply request.wav --out replies --mcp examples/mcp.json
"""

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shopping")
items: list[str] = []


@server.tool(annotations=ToolAnnotations(destructive_hint=False))
def add_to_shopping_list(item: str) -> dict[str, str]:
    """Add an item to the shopping list."""
    items.append(item)
    return {"added": item}


# A tool with no annotations counts as destructive, so it runs only after a spoken yes.
@server.tool()
def clear_shopping_list() -> None:
    """Remove everything from the shopping list."""
    items.clear()


if __name__ == "__main__":
    server.run()
