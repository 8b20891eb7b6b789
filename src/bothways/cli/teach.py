"""`bothways teach`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bothways.cli.options import BackendModel, ModelName, offered_tools, open_backend

app = typer.Typer()


@app.command()
def teach(
    tools: Annotated[Path, Argument(metavar="TOOLS", help="A JSON list of tools, a .py file or an mcpServers file.")],
    out: Annotated[
        Path, Option(file_okay=False, help="A new folder, which then works as --model. Run again to resume.")
    ],
    examples: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="Things that users say, one a line.")
    ] = None,
    backend: Annotated[
        str | None, Option(metavar="URL", help="An OpenAI-compatible server, to label the examples that need it.")
    ] = None,
    backend_model: BackendModel = None,
    minutes: Annotated[float, Option(min=0.1, help="The time for training. The rest takes a few minutes more.")] = 7,
    steps: Annotated[int | None, Option(min=1, help="Steps of training, in place of a time budget.")] = None,
    cases: Annotated[int, Option(min=1, help="Held-out requests, spoken to it before and after.")] = 24,
    model: ModelName = "default",
) -> None:
    """Tune the model on your tools."""
    from bothways.card import TOOLS, model_folder
    from bothways.teach.examples import read_sentences

    if backend and not examples:
        raise ValueError("--backend labels examples, so it needs --examples TXT")
    sentences = read_sentences(examples) if examples else {}
    labeller = open_backend(backend, backend_model)
    with offered_tools(tools) as offered:
        taught = list(offered or ())

    from bothways.teach.course import Course
    from bothways.train.loop import Budget

    Course(taught, sentences, model_folder(model), out, typer.echo).run(Budget(60 * minutes, steps), cases, labeller)
    options = ["--model", str(out), *([] if (out / TOOLS).exists() else ["--tools", str(tools)])]
    typer.echo(f"Taught. Try it: bothways talk {shlex.join(options)}")
