"""`bothways bench ablation`: small models trained in several ways, and compared."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from bothways.cli.options import JsonFile

app = typer.Typer(help="Train small models in several ways, and compare them.", no_args_is_help=True)


@app.command()
def bayling(
    out: Annotated[Path, Option(file_okay=False, help="For the models. The same command resumes.")],
    minutes: Annotated[float | None, Option(min=0.01, help="For each model, in place of the recipe's steps.")] = None,
    step: Annotated[Literal["all", "prepare"], Option(help="Only prepare needs audio libraries.")] = "all",
    prepared: Annotated[Path | None, Option(file_okay=False, help="The prepared tokens, if not in OUT.")] = None,
    only: Annotated[list[str] | None, Option(metavar="NAME", help="equal, weighted, dpo or turn-based.")] = None,
    size: Annotated[float, Option(min=0.001, max=100, help="Prepare this share of the usual data.")] = 1,
    recipe: Annotated[str, Option(help="A file that extends bayling-study.")] = "bayling-study",
    file: JsonFile = None,
) -> None:
    """BayLing-Duplex's ablation: equal weights, weighted, weighted with DPO, and a turn-based twin."""
    from bothways.bench import check_names, check_outputs, save
    from bothways.bench.ablation import table
    from bothways.bench.bayling.material import INDEX
    from bothways.bench.bayling.models import COLUMNS, VARIANTS, Ablation, backbone
    from bothways.train.recipe import read_recipe

    chosen = read_recipe(recipe).changed(minutes=minutes)
    check_names("model", only, VARIANTS)
    out.mkdir(parents=True, exist_ok=True)
    check_outputs([file])
    if not ((prepared := prepared or out / "prepared") / INDEX).exists():
        from bothways.bench.bayling.prepare import prepare

        prepare(backbone(chosen, out), prepared, out / "recordings", size)
    if step == "all":
        ablation = Ablation(prepared, out, chosen)
        rows = {name: ablation.figures(name) for name in only or VARIANTS}
        print(table(rows, COLUMNS))
        save(rows, file)


@app.command()
def sla(
    experiment: Annotated[Literal["hearing", "calls", "stage", "prepare"], typer.Argument(help="Or only prepare.")],
    out: Annotated[Path, Option(file_okay=False, help="For the models, which the experiments share. They resume.")],
    corpus: Annotated[Path | None, Option(file_okay=False, help="With speech/an4 and speech/speech-commands.")] = None,
    prepared: Annotated[Path | None, Option(file_okay=False, help="The prepared speech, if not in OUT.")] = None,
    minutes: Annotated[float | None, Option(min=0.01, help="Of pretraining, in place of the recipe's steps.")] = None,
    only: Annotated[list[str] | None, Option(metavar="NAME", help="Just this row of the table.")] = None,
    size: Annotated[float, Option(min=0.001, max=100, help="Draw this share of the usual examples and cases.")] = 1,
    recipe: Annotated[str, Option(help="A file that extends sla-study.")] = "sla-study",
    file: JsonFile = None,
) -> None:
    """DuplexSLA: hearing from features alone, the channel of calls, and the two-sided transcription stage."""
    from bothways.bench import check_outputs, save
    from bothways.bench.sla.clips import PHONES, prepare

    out.mkdir(parents=True, exist_ok=True)
    check_outputs([file])
    if not ((prepared := prepared or out / "prepared") / PHONES).exists():
        if not corpus:
            raise ValueError(f"{prepared} holds no prepared speech: give --corpus")
        prepare(corpus, prepared)
    if experiment != "prepare":
        from bothways.bench.ablation import table
        from bothways.bench.sla.study import COLUMNS, Study

        rows = Study(prepared, out, minutes, size, recipe).rows(experiment, only)
        print(table(rows, COLUMNS[experiment]))
        save(rows, file)
