"""`bothways bench`."""

from typing import Annotated

import typer
from typer import Option

from bothways.cli.options import Corpus, JsonFile, ModelName, load_model

app = typer.Typer(help="Measure the model.", no_args_is_help=True)


@app.command()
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

    report(measure(load_model(model, None)[0], data, checks, cases), file)


@app.command()
def speed(
    minutes: Annotated[float, Option(min=0.1, help="Length of the conversation.")] = 2,
    model: ModelName = "default",
    file: JsonFile = None,
) -> None:
    """Start-up, memory, and compute in a busy conversation."""
    from bothways.bench import report
    from bothways.bench.speed import measure

    report(measure(model, minutes), file)
