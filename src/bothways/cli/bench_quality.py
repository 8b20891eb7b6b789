"""`bothways bench qa` and `bothways bench fdb`: the benchmarks that listen to what is said."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import bothways
from bothways.cli.options import (
    URL_BACKEND,
    URL_MODEL,
    JsonFile,
    ModelName,
    Seed,
    Url,
    UrlBackend,
    UrlKey,
    UrlModel,
    open_remote,
)

if TYPE_CHECKING:
    from bothways.bench.agents import Agent
    from bothways.bench.rater import Rater
    from bothways.bench.remote import Remote

app = typer.Typer()

ListenerName = Annotated[str, Option("--listener", metavar="NAME|DIR", help="The Whisper that transcribes replies.")]
Judge = Annotated[
    str | None, Option(metavar="URL", help="An OpenAI-compatible server. Its key is read from BOTHWAYS_JUDGE_KEY.")
]
JudgeModel = Annotated[str | None, Option(metavar="NAME", help="The model that judges.")]
LISTENER = "openai/whisper-base"


@app.command()
def qa(
    source: Annotated[
        Path | None,
        Argument(metavar="[FILE]", exists=True, dir_okay=False, help="JSON lines or CSV: question, answers, audio."),
    ] = None,
    data: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="A corpus folder, for WebQuestions.")
    ] = None,
    cases: Annotated[int | None, Option(min=1, help="An even sample of this many questions.")] = None,
    split: Annotated[str, Option(help="The rows to use, if they name their split.")] = "test",
    untuned: Annotated[bool, Option(help="Also give the text to the model's backbone as its makers left it.")] = True,
    listener: ListenerName = LISTENER,
    judge: Judge = None,
    judge_model: JudgeModel = None,
    url: Url = None,
    url_model: UrlModel = URL_MODEL,
    url_backend: UrlBackend = URL_BACKEND,
    key: UrlKey = None,
    model: ModelName = "default",
    seed: Seed = 0,
    file: JsonFile = None,
) -> None:
    """Spoken questions: right, wrong or declined, by the transcribed reply."""
    from bothways.bench import check_outputs, questions, report
    from bothways.card import Card, model_folder

    if data and not source:
        source = data / "text" / "webquestions" / "data.jsonl.gz"
    elif data or not source:
        raise ValueError("give either a FILE of questions or --data CORPUS")
    asked = questions.read(source, split, cases)
    check_outputs([file], [source, *(question.audio for question in asked)])
    rater, agent = _rater(judge, judge_model), open_remote(url, key, url_model, url_backend) or _ours(model)

    from bothways.bench import qa
    from bothways.bench.untuned import Untuned
    from bothways.corpus.listener import Listener

    backbone = Card.read(model_folder(model)).backbone if untuned else None
    baseline = Untuned(backbone, system=qa.BRIEFLY).answer if backbone else None
    answered = qa.answer(agent, asked, Listener(listener), baseline, "test" if split == "test" else "dev", seed)
    about = {"system": agent.name, "backbone": backbone, "listener": listener, "judge": judge_model, "split": split}
    try:
        if rater:
            qa.rate(answered, rater)
    finally:  # A judge that fails costs only its ratings.
        report({**about, "seed": seed, **qa.figures(answered)}, file)


@app.command()
def fdb(
    folder: Annotated[
        Path, Argument(metavar="DIR", exists=True, file_okay=False, help="The root, a subset or one sample.")
    ],
    out: Annotated[
        Path | None, Option(file_okay=False, help="Copy the samples here and write beside the copies, not into DIR.")
    ] = None,
    score_only: Annotated[bool, Option("--score-only", help="Score the outputs that are there already.")] = False,
    human: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="icc_gt_distribution.json, for the backchannels' JSD.")
    ] = None,
    listener: ListenerName = LISTENER,
    judge: Judge = None,
    judge_model: JudgeModel = None,
    url: Url = None,
    url_model: UrlModel = URL_MODEL,
    url_backend: UrlBackend = URL_BACKEND,
    key: UrlKey = None,
    model: ModelName = "default",
    seed: Seed = 0,
    file: JsonFile = None,
) -> None:
    """Run and score a Full-Duplex-Bench v1.0 or v1.5 folder. Run it again to resume."""
    from bothways.bench import check_outputs, fdb, fdb_folder, report
    from bothways.corpus.listener import Listener

    if score_only and url:
        raise ValueError("--score-only runs no system, so leave out --url")
    samples = fdb_folder.find(folder)
    check_outputs([file], [human, *(path for sample in samples for path in sample.folder.iterdir())])
    distributions = fdb.read_human(human, samples) if human else None
    remote = open_remote(url, key, url_model, url_backend)
    system = None if score_only else _identity(model, remote)
    scorer = fdb.Scorer(rater=_rater(judge, judge_model), listener=Listener(listener), human=distributions)
    if out:
        samples = fdb_folder.mirror(samples, folder, out, with_sound=score_only)
    played = fdb.run(samples, system, lambda: remote or _ours(model), seed) if system else 0
    report({"system": system, "played_now": played, **scorer.figures(samples)}, file)


def _rater(url: str | None, model: str | None) -> "Rater | None":
    if not url and not model:
        return None
    if not url or not model:
        raise ValueError("--judge URL and --judge-model NAME go together")
    from bothways.bench.rater import Rater

    (rater := Rater(url, model)).check()
    return rater


def _ours(model: str) -> "Agent":
    from bothways.bench.agents import Ours

    return Ours(bothways.load(model))


def _identity(model: str, remote: "Remote | None") -> str:
    """What tells one system's outputs from another's, without loading it."""
    from bothways.bench.fdb_folder import digest
    from bothways.card import Card, model_folder

    if remote:
        return f"{remote.model} with {remote.backend} at {remote.url}"
    card = Card.read(folder := model_folder(model))
    weights = digest(card.model_dump_json().encode(), *sorted(folder.glob("*.safetensors")))
    return f"bothways model {weights}"
