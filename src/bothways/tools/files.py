"""Tools from whichever file a user has: a JSON list, Python functions, or `mcpServers`."""

import json
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from bothways.tools.tool import MAX_FILE_BYTES, Tool, load_tools


@contextmanager
def open_tools(*paths: Path | str) -> Iterator[list[Tool]]:
    """The tools of all the files. MCP servers run until the `with` block ends."""
    tools: dict[str, Tool] = {}
    with ExitStack() as servers:
        # Servers come last, as their tools are the ones that are renamed in a clash.
        for path in sorted(dict.fromkeys(map(Path, paths)), key=_lists_servers):
            if _lists_servers(path):
                from bothways.tools.mcp import mcp_tools

                found = servers.enter_context(mcp_tools(path, taken=list(tools)))
            else:
                found = _run_python(path) if path.suffix.lower() == ".py" else load_tools(path)
            for tool in found:
                if tools.setdefault(tool.name, tool) is not tool:
                    raise ValueError(f"{path}: tool {tool.name!r}: name: used again")
        yield list(tools.values())


def _lists_servers(path: Path) -> bool:
    """A file that cannot be read is left for `load_tools` to explain."""
    try:
        content = path.is_file() and path.stat().st_size <= MAX_FILE_BYTES and json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(content, dict) and bool(content.keys() & {"mcpServers", "servers"})


def _run_python(path: Path) -> list[Tool]:
    """The file is run as a module, and can import the ones beside it."""
    source = path.resolve()
    name = f"_bothways_tools_{path.stem}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(source)
    sys.path.append(str(source.parent))
    try:
        SourceFileLoader(name, str(source)).exec_module(module)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(source)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise ValueError(" ".join(f"{place}: {type(error).__name__}: {error}".split())) from error
    if not (tools := [value for value in vars(module).values() if isinstance(value, Tool)]):
        raise ValueError(f"{path}: no function in it is marked with @bothways.tool")
    return tools
