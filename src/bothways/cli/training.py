"""`bothways train`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer()


@app.command()
def train(
    recipe: Annotated[
        str,
        Argument(
            metavar="RECIPE", help="default, sla-cpt, sla-sft, sla-dpo, bayling-sft, bayling-dpo, or a TOML file."
        ),
    ],
    data: Annotated[
        Path,
        Option(exists=True, help="Dialogues, recordings, shards or prepared files; for 'default', a corpus folder."),
    ],
    out: Annotated[Path, Option(file_okay=False, help="Then works as --model. Run again to resume.")],
    minutes: Annotated[float | None, Option(min=0.01, help="A time budget, in place of the recipe's length.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Steps in each stage, in place of a time budget.")] = None,
    start: Annotated[str | None, Option("--from", metavar="NAME|DIR", help="Train this model further.")] = None,
    backbone: Annotated[str | None, Option(metavar="NAME|DIR", help="Another Hugging Face causal LM.")] = None,
    seed: Annotated[int | None, Option(min=0)] = None,
    prepare: Annotated[
        bool, Option("--prepare", help="Only write the examples to --out, to be another run's --data.")
    ] = False,
) -> None:
    """Train a model on a CPU, or on GPUs if there are any."""
    from bothways.train.recipe import names, read_recipe

    if start and backbone:
        raise ValueError("--from keeps that model's backbone, so leave out --backbone")
    if f"{recipe}-interleaved" in names() and start and Path(start, "backbone").is_dir():
        recipe += "-interleaved"
    chosen = read_recipe(recipe).changed(
        steps=steps, minutes=None if steps else minutes, start=start, backbone=backbone, seed=seed
    )
    from bothways.train import run

    if prepare:
        run.prepare(chosen, data, out)
        typer.echo(f"Prepared. Train with --data {out}")
    else:
        run.run(chosen, data, out)
        typer.echo(f"Trained. Try it: bothways talk --model {out}")
