"""`bothways bench serve`."""

from typing import Annotated

import typer
from typer import Option

from bothways.cli.options import JsonFile, ModelName

app = typer.Typer()


@app.command()
def serve(
    only: Annotated[
        list[str] | None, Option(metavar="NAME", help="gap, silence, long, drops or instructions. May be repeated.")
    ] = None,
    cases: Annotated[int | None, Option(min=1, help="At most this many turns, minutes or calls in each.")] = None,
    model: ModelName = "default",
    file: JsonFile = None,
) -> None:
    """The server by the wall clock: gaps, interruptions, a long call, dropped calls and instructions."""
    from bothways.bench import check_outputs, report
    from bothways.bench.serve.checks import measure

    check_outputs([file])
    report(measure(model, only, cases), file)
