"""`bothways show`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bothways.cli.options import ModelName

app = typer.Typer()


@app.command()
def show(
    file: Annotated[
        Path, Argument(exists=True, help="Either file that reply wrote, or the folder or a file that synth wrote.")
    ],
    index: Annotated[int | None, Option(min=0, help="Which of synth's samples, counted from 0.")] = None,
    out: Annotated[Path | None, Option(dir_okay=False, help="The SVG picture. By default it goes beside FILE.")] = None,
    row: Annotated[float, Option(min=2, max=120, help="Seconds in each row of the picture.")] = 8,
    tokens: Annotated[bool, Option(help="Print the tokens.")] = True,
    model: ModelName = "default",
) -> None:
    """A call or a training sample as a picture of its channels, and as tokens."""
    from bothways.show import files, picture
    from bothways.show.tokens import layout_of, table

    out = out or (file if file.stem else file.resolve()).with_name(
        f"{file.stem or 'sample'}{'' if index is None else f'-{index}'}.svg"
    )
    if out.suffix.lower() != ".svg":
        raise ValueError(f"{out}: the picture is SVG, so --out must end in .svg")
    scene = files.read(file, index)
    picture.save(picture.draw(scene, row), out)
    if tokens:
        typer.echo("\n".join(table(scene, layout_of(model))))
    typer.echo(f"The picture is in {out}")
