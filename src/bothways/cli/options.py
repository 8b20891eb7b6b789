"""Options that several commands share."""

import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from bothways.bench.remote import Remote
    from bothways.tools.backend import Backend
    from bothways.tools.tool import Tool

ModelName = Annotated[str, Option("--model", metavar="NAME|DIR", help="'default', or a folder that train wrote.")]
ToolsFile = Annotated[
    Path | None, Option("--tools", help="Tools in place of the home's: a JSON list, a .py file or an mcpServers file.")
]
McpFile = Annotated[Path | None, Option("--mcp", help="An mcpServers file. Its tools join those of --tools.")]
BackendUrl = Annotated[
    str | None,
    Option(
        "--backend",
        metavar="URL",
        help="An OpenAI-compatible server for hard questions. Its key is read from BOTHWAYS_BACKEND_KEY.",
    ),
]
BackendModel = Annotated[str | None, Option("--backend-model", metavar="NAME", help="Default: the first it lists.")]
BackendAll = Annotated[bool, Option("--backend-all", help="Give the back end every answer of substance.")]
Device = Annotated[
    str | None, Option(help="Run a model in a paper's own order on PyTorch: cpu, cuda or cuda:N.", show_default=False)
]
Voices = Annotated[
    list[str] | None,
    Option(
        "--voice",
        metavar="NAME|FILE",
        help="A Piper voice, such as en_GB-cori-high or an .onnx file. Repeat it to offer several; the first speaks.",
    ),
]
PronunciationsFile = Annotated[
    Path | None, Option("--pronunciations", help="A file of lines such as 'Siobhan = shiv awn'.")
]
Instructions = Annotated[str, Option(help="A name, rules or facts for the assistant.")]
Corpus = Annotated[Path, Option("--data", exists=True, file_okay=False, help="A corpus folder.")]
Seed = Annotated[int, Option(min=0)]
Port = Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")]
JsonFile = Annotated[Path | None, Option("--json", help="Also write the figures here.")]
Url = Annotated[str | None, Option(help="Measure the server at this address, which speaks the Live protocol.")]
UrlModel = Annotated[str, Option(help="The voice model to ask that server for.")]
UrlBackend = Annotated[str, Option(help="The model that it delegates tools to.")]
UrlKey = Annotated[str | None, Option("--api-key", envvar="BOTHWAYS_URL_API_KEY", help="That server's key.")]
URL_MODEL, URL_BACKEND = "gpt-live-1.1", "gpt-5.6-luna"


@contextmanager
def offered_tools(tools: Path | None, mcp: Path | None = None) -> "Iterator[list[Tool] | None]":
    """None stands for the home's."""
    from bothways.tools.files import open_tools

    with ExitStack() as stack:
        # Being terminated must also leave this block, which ends the servers that it started.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda n, _: sys.exit(128 + n)))
        paths = [path for path in (tools, mcp) if path]
        yield stack.enter_context(open_tools(*paths)) if paths else None


def open_backend(url: str | None, model: str | None, everything: bool = False) -> "Backend | None":
    from bothways.tools.backend import Backend

    if url is None and (model or everything):
        raise ValueError(f"--backend-{'model' if model else 'all'} needs --backend URL")
    return None if url is None else Backend(url, model, everything=everything)


def open_remote(url: str | None, key: str | None, model: str, backend: str) -> "Remote | None":
    from bothways.bench.remote import Remote

    return Remote(url, key, model, backend) if url else None
