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
    Device,
    Instructions,
    McpFile,
    ModelName,
    Port,
    PronunciationsFile,
    Seed,
    ToolsFile,
    Voices,
    offered_tools,
    open_backend,
)

app = typer.Typer()
TALK_CALLS = 2


@app.command()
def talk(
    mic: Annotated[bool, Option("--mic", help="Talk in the terminal instead.")] = False,
    port: Port = 0,
    model: ModelName = "default",
    device: Device = None,
    voice: Voices = None,
    pronunciations: PronunciationsFile = None,
    tools: ToolsFile = None,
    mcp: McpFile = None,
    backend_url: BackendUrl = None,
    backend_model: BackendModel = None,
    backend_all: BackendAll = False,
) -> None:
    """Start the server and open the page."""
    import logging
    import threading
    import webbrowser

    from bothways import terminal
    from bothways.server import host, service
    from bothways.server.app import create_app

    def ready(url: str) -> None:
        typer.echo(f"Talk at {url} (Ctrl-C to stop)")
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    backend = open_backend(backend_url, backend_model, backend_all)
    with offered_tools(tools, mcp) as offered:
        loaded = bothways.load(model, voice=voice, pronunciations=pronunciations, device=device, calls=TALK_CALLS)
        if mic:
            terminal.talk(loaded.call(offered, backend=backend), lambda text: typer.echo(text, nl=False))
        else:
            service.LOG.setLevel(logging.WARNING)
            host.serve(create_app(loaded, offered, None, TALK_CALLS, backend), "127.0.0.1", port, ready)


@app.command()
def serve(
    host: str = "127.0.0.1",
    port: Port = 8000,
    calls: Annotated[
        int | None, Option(min=1, help="Callers at once. The next is told that it is busy. Default: by the cores.")
    ] = None,
    key: Annotated[str | None, Option("--api-key", envvar="BOTHWAYS_API_KEY", help="Needed off loopback.")] = None,
    origins: Annotated[
        list[str] | None, Option("--allow-origin", metavar="URL", help="Another site whose pages may connect.")
    ] = None,
    drain: Annotated[float, Option(min=0, help="Seconds that calls may go on after SIGTERM.")] = 25,
    backlog: Annotated[float, Option(min=0.5, help="Seconds behind at which a caller's audio is dropped.")] = 2,
    patience: Annotated[float, Option(min=0.5, help="Seconds after which an unreachable caller is dropped.")] = 2,
    log_transcripts: Annotated[bool, Option("--log-transcripts", help="Also log what is said and called.")] = False,
    model: ModelName = "default",
    device: Device = None,
    voice: Voices = None,
    pronunciations: PronunciationsFile = None,
    tools: ToolsFile = None,
    mcp: McpFile = None,
    backend_url: BackendUrl = None,
    backend_model: BackendModel = None,
    backend_all: BackendAll = False,
) -> None:
    """Serve the page, and the Live and Realtime protocols. The port opens once the model is ready."""
    from bothways.server import guard
    from bothways.server.app import create_app, default_capacity
    from bothways.server.host import serve
    from bothways.server.service import Limits

    guard.check_exposure(host, key)
    allowed = list(map(guard.origin, origins or ()))
    backend = open_backend(backend_url, backend_model, backend_all)
    with offered_tools(tools, mcp) as offered:
        calls = calls or default_capacity()
        loaded = bothways.load(model, voice=voice, pronunciations=pronunciations, device=device, calls=calls)
        limits = Limits(backlog_s=backlog, patience_s=patience)
        application = create_app(
            loaded, offered, key, calls, backend, origins=allowed, limits=limits, log_transcripts=log_transcripts
        )
        serve(application, host, port, lambda url: typer.echo(f"Serving at {url}"), drain)


@app.command()
def reply(
    inputs: Annotated[list[Path], Argument(metavar="IN...", help="Recordings of the user.")],
    out: Annotated[Path, Option(file_okay=False, help="Where <stem>.wav and <stem>.jsonl go.")],
    tail: Annotated[float, Option(min=0, max=3600, help="Seconds of quiet added after each recording.")] = 8,
    seed: Seed = 0,
    instructions: Instructions = "",
    model: ModelName = "default",
    device: Device = None,
    voice: Voices = None,
    pronunciations: PronunciationsFile = None,
    tools: ToolsFile = None,
    mcp: McpFile = None,
    backend_url: BackendUrl = None,
    backend_model: BackendModel = None,
    backend_all: BackendAll = False,
) -> None:
    """Play each recording to the model as a separate call."""
    from bothways import reply as files
    from bothways.audio import AudioError
    from bothways.engine.call import Event
    from bothways.terminal import transcript

    def show(source: Path, outcome: list[Event] | AudioError) -> None:
        if isinstance(outcome, AudioError):
            typer.echo(outcome, err=True)
        else:
            typer.echo(f"{source}{''.join(transcript(outcome))}")

    backend = open_backend(backend_url, backend_model, backend_all)
    checked, played = dict(files.check(inputs, out)), 0
    for problem in filter(None, checked.values()):
        typer.echo(problem, err=True)
    if playable := [source for source, problem in checked.items() if not problem]:
        with offered_tools(tools, mcp) as offered:
            loaded = bothways.load(model, voice=voice, pronunciations=pronunciations, device=device)
            out.mkdir(parents=True, exist_ok=True)
            played = files.reply_all(
                loaded, playable, out, tail, show, offered, seed=seed, instructions=instructions, backend=backend
            )
    raise typer.Exit(played < len(checked))
