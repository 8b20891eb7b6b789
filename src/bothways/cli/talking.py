"""The commands that hold conversations."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import bothways
from bothways.cli.options import (
    BackendAll,
    BackendModel,
    BackendUrl,
    Instructions,
    McpFile,
    ModelName,
    Port,
    Seed,
    ToolsFile,
    offered_tools,
    open_backend,
)

app = typer.Typer()


@app.command()
def talk(
    mic: Annotated[bool, Option("--mic", help="Talk in the terminal instead.")] = False,
    port: Port = 0,
    model: ModelName = "default",
    tools: ToolsFile = None,
    mcp: McpFile = None,
    backend_url: BackendUrl = None,
    backend_model: BackendModel = None,
    backend_all: BackendAll = False,
) -> None:
    """Start the server and open the page."""
    import threading
    import webbrowser

    from bothways import terminal
    from bothways.server import app as server

    def ready(url: str) -> None:
        typer.echo(f"Talk at {url} (Ctrl-C to stop)")
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    backend = open_backend(backend_url, backend_model, backend_all)
    with offered_tools(tools, mcp) as offered:
        loaded = bothways.load(model)
        if mic:
            terminal.talk(loaded.call(offered, backend=backend), lambda text: typer.echo(text, nl=False))
        else:
            server.serve(server.create_app(loaded, offered, backend=backend), "127.0.0.1", port, ready)


@app.command()
def serve(
    host: str = "127.0.0.1",
    port: Port = 8000,
    calls: Annotated[int, Option(min=1, help="Callers at once. The next is told that it is busy.")] = 2,
    key: Annotated[str | None, Option("--api-key", envvar="BOTHWAYS_API_KEY", help="Needed off loopback.")] = None,
    model: ModelName = "default",
    tools: ToolsFile = None,
    mcp: McpFile = None,
    backend_url: BackendUrl = None,
    backend_model: BackendModel = None,
    backend_all: BackendAll = False,
) -> None:
    """Serve the page and the Live protocol. The port opens once the model is ready."""
    from bothways.server import app as server

    server.check_exposure(host, key)
    backend = open_backend(backend_url, backend_model, backend_all)
    with offered_tools(tools, mcp) as offered:
        application = server.create_app(bothways.load(model), offered, key, calls, backend=backend)
        server.serve(application, host, port, lambda url: typer.echo(f"Serving at {url}"))


@app.command()
def reply(
    inputs: Annotated[list[Path], Argument(metavar="IN...", help="Recordings of the user.")],
    out: Annotated[Path, Option(file_okay=False, help="Where <stem>.wav and <stem>.jsonl go.")],
    tail: Annotated[float, Option(min=0, max=3600, help="Seconds of quiet added after each recording.")] = 8,
    seed: Seed = 0,
    instructions: Instructions = "",
    model: ModelName = "default",
    tools: ToolsFile = None,
    mcp: McpFile = None,
    backend_url: BackendUrl = None,
    backend_model: BackendModel = None,
    backend_all: BackendAll = False,
) -> None:
    """Play each recording to the model as a separate call."""
    from bothways import reply as files
    from bothways.terminal import transcript

    backend = open_backend(backend_url, backend_model, backend_all)
    checked = dict(files.check(inputs, out))
    for problem in filter(None, checked.values()):
        typer.echo(problem, err=True)
    if playable := [source for source, problem in checked.items() if not problem]:
        with offered_tools(tools, mcp) as offered:
            loaded = bothways.load(model)
            out.mkdir(parents=True, exist_ok=True)
            for source in playable:
                call = files.open_call(loaded, offered, seed, instructions, backend=backend)
                typer.echo(f"{source}{''.join(transcript(files.reply(call, source, out, tail)))}")
    raise typer.Exit(len(playable) < len(checked))
