"""The `bothways` command. Each subcommand imports what it needs, so that `--help` is instant."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from bothways.bases import ModelError

if TYPE_CHECKING:
    from bothways.model import Model
    from bothways.tools.tool import Tool

app = typer.Typer(
    help="A voice model that listens, speaks and acts at the same time.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
bench = typer.Typer(help="Measure the model.", no_args_is_help=True)
app.add_typer(bench, name="bench")

ModelName = Annotated[str, Option("--model", metavar="NAME|DIR", help="'default', or a folder that train wrote.")]
ToolsFile = Annotated[Path | None, Option("--tools", help="A JSON list of function tools, in place of the home's.")]
Instructions = Annotated[str, Option(help="A name, rules or facts for the assistant.")]
Corpus = Annotated[Path, Option("--data", exists=True, file_okay=False, help="A corpus folder.")]
Seed = Annotated[int, Option(min=0)]
Port = Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")]
JsonFile = Annotated[Path | None, Option("--json", help="Also write the figures here.")]
EXTRAS = {"torch": "train", "transformers": "train", "scipy": "train", "num2words": "train", "jiwer": "bench"}


def _load(model: str, tools: Path | None) -> "tuple[Model, list[Tool] | None]":
    from bothways import load, load_tools

    offered = load_tools(tools) if tools else None
    return load(model), offered


@app.command()
def talk(
    mic: Annotated[bool, Option("--mic", help="Talk in the terminal instead.")] = False,
    port: Port = 0,
    model: ModelName = "default",
    tools: ToolsFile = None,
) -> None:
    """Start the server and open the page."""
    loaded, offered = _load(model, tools)
    if mic:
        from bothways import terminal

        terminal.talk(loaded.call(offered), lambda text: typer.echo(text, nl=False))
        return

    import threading
    import webbrowser

    from bothways.server import app as server

    def ready(url: str) -> None:
        typer.echo(f"Talk at {url} (Ctrl-C to stop)")
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    server.serve(server.create_app(loaded, offered), "127.0.0.1", port, ready)


@app.command()
def serve(
    host: str = "127.0.0.1",
    port: Port = 8000,
    calls: Annotated[int, Option(min=1, help="Callers at once. The next is told that it is busy.")] = 2,
    key: Annotated[str | None, Option("--api-key", envvar="BOTHWAYS_API_KEY", help="Needed off loopback.")] = None,
    model: ModelName = "default",
    tools: ToolsFile = None,
) -> None:
    """Serve the page and the Live protocol. The port opens once the model is ready."""
    from bothways.server import app as server

    server.check_exposure(host, key)
    application = server.create_app(*_load(model, tools), key, calls)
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
) -> None:
    """Play each recording to the model as a separate call."""
    from bothways import reply as files
    from bothways.terminal import transcript

    checked = dict(files.check(inputs, out))
    for problem in filter(None, checked.values()):
        typer.echo(problem, err=True)
    if playable := [source for source, problem in checked.items() if not problem]:
        loaded, offered = _load(model, tools)
        out.mkdir(parents=True, exist_ok=True)
        for source in playable:
            events = files.reply(files.open_call(loaded, offered, seed, instructions), source, out, tail)
            typer.echo(f"{source}{''.join(transcript(events))}")
    raise typer.Exit(len(playable) < len(checked))


@app.command()
def synth(
    out: Annotated[Path, Option(file_okay=False, help="Where dialogues.jsonl, and any audio, go.")],
    count: Annotated[int, Option(min=1)] = 100,
    data: Annotated[Path | None, Option(exists=True, file_okay=False, help="A corpus folder, for more text.")] = None,
    audio: Annotated[bool, Option("--audio", help="Also voice each dialogue as a two-channel WAV file.")] = False,
    seed: Seed = 0,
) -> None:
    """Make timed two-channel dialogues from text."""
    from bothways.data.synth import synthesise

    synthesise(out, count, data, audio, seed)


@app.command()
def train(
    recipe: Annotated[Literal["default"], Argument(metavar="RECIPE", help="'default' makes every shipped weight.")],
    data: Corpus,
    out: Annotated[Path, Option(file_okay=False, help="Then works as --model. Run again to resume.")],
    minutes: Annotated[float, Option(min=0.1, help="The time budget.")] = 150,
    steps: Annotated[int | None, Option(min=1, help="Steps in each stage, in place of a time budget.")] = None,
    start: Annotated[str | None, Option("--from", metavar="NAME|DIR", help="Train this model further.")] = None,
    backbone: Annotated[str | None, Option(help="Another SmolLM2 as the base, by its name on the hub.")] = None,
) -> None:
    """Train a model on a CPU, or on a GPU if there is one."""
    from bothways.card import Card, model_folder
    from bothways.train.default import Recipe
    from bothways.train.loop import Budget

    if start and backbone:
        raise ValueError("--from keeps that model's backbone, so leave out --backbone")
    card = Card(backbone=backbone) if backbone else None
    Recipe(data, out, Budget(60 * minutes, steps), model_folder(start) if start else None, card).run()
    typer.echo(f"Trained. Try it: bothways talk --model {out}")


@bench.command()
def voices(
    data: Corpus,
    checks: Annotated[
        list[str] | None, Option("--only", help="turns, ear, padded, interrupt, long, noise, speech.")
    ] = None,
    cases: Annotated[int | None, Option(min=1, help="At most this many cases in each check.")] = None,
    model: ModelName = "default",
    file: JsonFile = None,
) -> None:
    """Turn-taking, hearing and speech, on recordings of real people that training never reads."""
    from bothways.bench import report
    from bothways.bench.voices import measure

    report(measure(_load(model, None)[0], data, checks, cases), file)


@bench.command()
def speed(
    minutes: Annotated[float, Option(min=0.1, help="Length of the conversation.")] = 2,
    model: ModelName = "default",
    file: JsonFile = None,
) -> None:
    """Start-up, memory, and compute in a busy conversation."""
    from bothways.bench import report
    from bothways.bench.speed import measure

    report(measure(model, minutes), file)


def main() -> None:
    logging.getLogger("bothways").addHandler(logging.StreamHandler())
    logging.getLogger("bothways").setLevel(logging.INFO)
    try:
        app()
    except (ValueError, ModelError, OSError) as error:
        sys.exit(f"bothways: {error}")
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        sys.exit(f"bothways: this command needs {error.name}: install bothways with the [{EXTRAS[error.name]}] extra")
