"""`bothways check`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer()


@app.command()
def check(
    model: Annotated[str, Argument(help="BayLing-Models/BayLing-Duplex, GLM-4-Voice, or a folder with their files.")],
    audio: Annotated[Path, Argument(help="A spoken question, of up to a minute.")],
    out: Annotated[Path, Option(file_okay=False, help="Where the sound and the events go.")] = Path("checked"),
    tail: Annotated[float, Option(min=0, max=3600, help="Seconds of quiet in which the model may answer.")] = 12,
) -> None:
    """Try the released 9B weights: speech to tokens to speech, then a short dialogue."""
    from bothways.glm.check import check

    for line in check(model, audio, out, tail):
        typer.echo(line)
