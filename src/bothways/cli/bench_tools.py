"""`bothways bench tools`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

import bothways
from bothways.cli.options import JsonFile, ModelName, Seed

app = typer.Typer()
CASES = 240


@app.command()
def tools(
    data: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="A corpus folder, to add real coffee orders.")
    ] = None,
    cases: Annotated[int | None, Option(min=1, help=f"At most this many in each part. Default: {CASES}.")] = None,
    split: Annotated[Literal["dev", "test"], Option(help="Tune on dev: it has other domains and voices.")] = "test",
    only: Annotated[Literal["unseen", "orders"] | None, Option(help="Run one part.")] = None,
    write_tool: Annotated[
        Path | None, Option(dir_okay=False, help="Only write the coffee orders' tools file, for teach.")
    ] = None,
    seed: Seed = 0,
    model: ModelName = "default",
    file: JsonFile = None,
) -> None:
    """Spoken requests for tools that are known by their schemas alone."""
    from bothways.bench import Figures, check_outputs, report
    from bothways.bench import tools as bench
    from bothways.bench.agents import Ours

    if (write_tool or only == "orders") and not data:
        raise ValueError("the coffee orders need --data CORPUS")
    if only == "orders" and split == "dev":
        raise ValueError("the coffee orders are for testing alone, so they have no dev split")
    check_outputs([file])
    corpus = data if write_tool or (split == "test" and only != "unseen") else None
    entry = bench.orders_tool(corpus) if corpus else None
    if write_tool:
        with write_tool.open("x", encoding="utf-8") as out:
            json.dump([entry], out, indent=1)
        return
    agent = Ours(bothways.load(model))
    figures: Figures = {"format": bench.FORMAT, "split": split, "seed": seed}
    if only != "orders":
        figures |= bench.unseen(agent, cases or CASES, split, seed)
    if corpus:
        figures[bench.ORDERS] = bench.orders(agent, corpus, cases, seed)
    report(figures, file)
