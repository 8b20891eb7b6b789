"""The commands that make data and models."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from bothways.cli.options import Corpus, Seed

app = typer.Typer()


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
    recipe: Annotated[
        Literal["default", "sla-dpo"],
        Argument(metavar="RECIPE", help="'default' makes every shipped weight; 'sla-dpo' tunes a model's timing."),
    ],
    data: Corpus,
    out: Annotated[Path, Option(file_okay=False, help="Then works as --model. Run again to resume.")],
    minutes: Annotated[float, Option(min=0.1, help="The time budget.")] = 150,
    steps: Annotated[int | None, Option(min=1, help="Steps in each stage, in place of a time budget.")] = None,
    start: Annotated[str | None, Option("--from", metavar="NAME|DIR", help="Train this model further.")] = None,
    backbone: Annotated[str | None, Option(help="Another SmolLM2 as the base, by its name on the hub.")] = None,
) -> None:
    """Train a model on a CPU, or on a GPU if there is one."""
    from bothways.card import Card, model_folder
    from bothways.train.default import PreferenceRecipe, Recipe
    from bothways.train.loop import Budget

    kind = Recipe
    if recipe == "sla-dpo":
        kind, start, steps = PreferenceRecipe, start or "default", steps or 200
    if start and backbone:
        raise ValueError("--from keeps that model's backbone, so leave out --backbone")
    card = Card(backbone=backbone) if backbone else None
    kind(data, out, Budget(60 * minutes, steps), model_folder(start) if start else None, card).run()
    typer.echo(f"Trained. Try it: bothways talk --model {out}")
