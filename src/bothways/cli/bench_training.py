"""`bothways bench train`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from bothways.cli.options import JsonFile

app = typer.Typer()


@app.command()
def train(
    backbone: Annotated[str, Option(metavar="NAME|DIR")] = "HuggingFaceTB/SmolLM2-135M-Instruct",
    data: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="What train --prepare wrote. Default: random tokens.")
    ] = None,
    row: Annotated[int | None, Option(min=16, help="Positions in a step. Default: to suit the device.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Timed steps, for each trainer.")] = None,
    compiles: Annotated[bool, Option("--compile", help="Ours with compile = true.")] = False,
    file: JsonFile = None,
) -> None:
    """Training throughput, beside a stock transformers Trainer with PEFT."""
    from bothways.bench import check_outputs, report
    from bothways.bench.training import measure

    check_outputs([file])
    report(measure(backbone, data, row, steps, compiles), file)
