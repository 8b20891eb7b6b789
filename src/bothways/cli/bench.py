"""`bothways bench`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

import bothways
from bothways.cli.options import (
    URL_BACKEND,
    URL_MODEL,
    Corpus,
    JsonFile,
    ModelName,
    Seed,
    ToolsFile,
    Url,
    UrlBackend,
    UrlKey,
    UrlModel,
    offered_tools,
    open_remote,
)

app = typer.Typer(help="Measure the model.", no_args_is_help=True)


@app.command()
def dialogue(
    cases: Annotated[int | None, Option(min=1, help="This many in all, spread evenly over the scenarios.")] = None,
    only: Annotated[list[str] | None, Option(metavar="NAME", help="A scenario to run. May be repeated.")] = None,
    seed: Seed = 0,
    split: Annotated[Literal["dev", "test"], Option(help="Tune on dev: it has other sentences and voices.")] = "test",
    data: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="A corpus folder, to add real voices.")
    ] = None,
    own: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="A JSONL file of your recordings and their calls.")
    ] = None,
    peers: Annotated[bool, Option("--peers", help="Also measure a cascade and a silence timer.")] = False,
    url: Url = None,
    url_model: UrlModel = URL_MODEL,
    url_backend: UrlBackend = URL_BACKEND,
    key: UrlKey = None,
    senses: Annotated[
        Literal["all", "voicing", "words"], Option(help="What the model hears beside the words.")
    ] = "all",
    jobs: Annotated[int, Option(min=1, max=64, help="Above 1, processes of one thread each.")] = 1,
    model: ModelName = "default",
    tools: ToolsFile = None,
    file: JsonFile = None,
    html: Annotated[Path | None, Option(help="Also write a page with plots and playable failures.")] = None,
) -> None:
    """Turn-taking, tool calls and disturbances in seeded conversations, scored from the sound."""
    from bothways.bench import check_outputs, page, save
    from bothways.bench.cases import make_cases
    from bothways.bench.dialogue import Systems, measure
    from bothways.bench.own import read_cases
    from bothways.bench.table import table

    check_outputs([file, html], inputs=[own, tools])
    with offered_tools(tools) as found:
        # Only the calls are scored, so nothing is run.
        offered = found and [replace(tool, function=None) for tool in found]
    remote = open_remote(url, key, url_model, url_backend)
    chosen = make_cases(cases, only, seed, split, data, read_cases(own, offered, seed) if own else (), offered)
    figures, failures = measure(Systems(model, peers, remote, 1 if jobs > 1 else None, senses), chosen, jobs)
    figures = {"seed": seed, "split": split, "senses": senses} | figures
    print(table(figures))
    save(figures, file)
    if html:
        page.write(html, figures, failures)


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
    from bothways.bench import check_outputs, report
    from bothways.bench.voices import measure

    check_outputs([file])
    report(measure(bothways.load(model), data, checks, cases), file)


@app.command()
def speed(
    minutes: Annotated[
        float | None, Option(min=0.02, help="Length of the conversation: 2, or with --shape 0.1 for each trial.")
    ] = None,
    model: ModelName = "default",
    shape: Annotated[
        Literal["bayling-9b", "sla-7b", "bayling-tiny"] | None,
        Option(help="Time random weights of this shape on PyTorch, instead of a model."),
    ] = None,
    calls: Annotated[int | None, Option(min=1, max=4096, help="With --shape, the most calls to try.")] = None,
    everything: Annotated[
        bool, Option("--all", help="Also install, an hour of audio, 500 files, synth, train and teach. About an hour.")
    ] = False,
    only: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A row to time, such as calls, audio, files or install. May be repeated."),
    ] = None,
    size: Annotated[float, Option(min=0.001, max=10, help="This share of the long rows' usual work.")] = 1,
    file: JsonFile = None,
) -> None:
    """Compute in a busy conversation, and the time and memory of each command."""
    from bothways.bench import Figures, check_outputs, report

    check_outputs([file])
    if shape:
        if model != "default" or everything or only or size != 1:
            raise ValueError("--shape makes its own weights, so it takes no --model, --all, --only or --size")
        from bothways.bench import shapes

        return report(shapes.measure(shape, 60 * (minutes or 0.1), calls), file)
    if calls:
        raise ValueError("--calls needs --shape")
    from bothways.bench.speed import ROWS, USUAL, measure

    figures: Figures = {}
    try:
        measure(figures, model, only or (ROWS if everything else USUAL), max(0.1, minutes or 2), size)
    finally:
        if figures:
            report(figures, file)
