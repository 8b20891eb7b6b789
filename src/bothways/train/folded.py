"""The recipes of the folded order: the default model, and post-training it on other dialogues."""

import logging
import random
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import Field

from bothways import bases
from bothways.backbone.architecture import check_runs
from bothways.card import ADAPTER, ENDING, FILES, TOOLS, Card, model_folder
from bothways.corpus.shards import Corpus
from bothways.corpus.sources import open_corpus
from bothways.data.hearing import SimulatedEar
from bothways.data.mixture import Mixture
from bothways.data.timing import timed
from bothways.dialogue import Dialogue
from bothways.layouts.sla import Layout, Settings
from bothways.layouts.vocabulary import Vocabulary
from bothways.teach.curriculum import Curriculum
from bothways.tools.tool import load_tools
from bothways.train import backbone, default, preference
from bothways.train.claim import WORK, claimed, fingerprint
from bothways.train.drills import drill
from bothways.train.lessons import Lesson, lessons
from bothways.train.loop import Budget, Tuning
from bothways.train.recipe import Recipe, Strict, read_recipe
from bothways.train.team import Team
from bothways.weights import write_atomically

STAGED_KEYS = ("start", "steps", "minutes")
TUNED_KEYS = [*STAGED_KEYS, "seed", "rate", "added_rate", "warmup", "weight_decay", "beta", "sft_weight"]
TUNED_KEYS += ["row", "rows", "precision", "checkpoint_minutes", "options"]
CHECKED_SAMPLES = 100
log = logging.getLogger("bothways")


class Options(Strict):
    replay: Annotated[float, Field(ge=0, lt=1)] = 0.4
    """The share of dialogues that come from what the model already knows."""


def run(recipe: Recipe, data: Path, out: Path) -> None:
    if recipe.method == "default":
        _in_stages(default.Stages, _only(recipe, (*STAGED_KEYS, "backbone")), data, out)
    elif recipe.method == "sla-dpo" and any(data.glob("speech/*/manifest.jsonl")):
        _in_stages(default.PreferenceStages, _only(recipe, STAGED_KEYS), data, out)
    else:
        _tune(_only(recipe, TUNED_KEYS), data, out)


def _only(recipe: Recipe, keys: Collection[str]) -> Recipe:
    """A setting that would have no effect is refused."""
    usual = read_recipe(recipe.method)
    for key, value in recipe:
        if key not in (*keys, "method") and value not in (getattr(usual, key), Recipe.model_fields[key].default):
            raise ValueError(f"{key}: {recipe.method} does not take this here, only {', '.join(keys)}")
    return recipe


def _budget(recipe: Recipe) -> Budget:
    return Budget(60 * (recipe.minutes or 0), recipe.steps)


def _keep(start: Path, out: Path, names: Iterable[str]) -> None:
    for name in names:
        if (start / name).exists():
            write_atomically(out / name, (start / name).read_bytes())


def _in_stages(kind: type[default.Stages], recipe: Recipe, data: Path, out: Path) -> None:
    """The budget may change when such a run is resumed."""
    if Team().size > 1:
        raise ValueError(f"on a corpus folder, {recipe.method} runs in one process")
    start, card = model_folder(recipe.start) if recipe.start else None, None
    if name := recipe.backbone:
        card = Card(backbone=str(Path(name).resolve()) if Path(name, "config.json").is_file() else name)
    stages = kind(data, out, _budget(recipe), start, card)
    check_runs(stages.language)
    if (out / "model.json").exists() and not (out / WORK).exists():
        raise ValueError(f"{out} already holds a model, and nothing is overwritten: choose another --out")
    identity = {"method": recipe.method, "backbone": stages.card.backbone, "data": fingerprint(data, out)}
    with claimed(out, identity | {"weights": start and fingerprint(start / ADAPTER)}, may_hold_files=True):
        if start:
            _keep(start, out, [TOOLS])
        stages.run()


def _tune(recipe: Recipe, data: Path, out: Path) -> None:
    start, team = model_folder(recipe.start or "default"), Team()
    card, options = Card.read(start), recipe.settings(Options)
    base = bases.transformer(card.backbone).folder()
    layout = Layout(Vocabulary(base / "tokenizer.json"), Settings(card.action_budget))
    course = _Course(corpus := open_corpus(data), layout, start, options.replay)
    course.check(recipe.row, data)
    timing = partial(preference.objective, beta=recipe.beta, sft_weight=recipe.sft_weight)
    with ExitStack() as stack:
        if team.leads:
            identity = recipe.identity() | {"data": corpus.fingerprint, "weights": fingerprint(start / ADAPTER)}
            stack.enter_context(claimed(out, identity))
        team.wait()
        backbone.train(
            *(base, layout.vocabulary, course.draw, _budget(recipe), out / WORK, out / ADAPTER, start / ADAPTER),
            rate=recipe.rate,
            objective=timing if recipe.method == "sla-dpo" else None,
            recipe=recipe,
            tuning=Tuning.of(recipe, out, team),
        )
        if team.leads:
            _keep(start, out, [name for name in (*FILES, ENDING, TOOLS, "model.json") if name != ADAPTER])
    team.wait()


class _Course:
    """The corpus's dialogues, among the default mixture's and those of any tools that the model was taught."""

    def __init__(self, corpus: Corpus, layout: Layout, start: Path, replay: float) -> None:
        self._corpus, self._layout, self._replay = corpus, layout, replay
        taught = Curriculum(load_tools(start / TOOLS), []) if (start / TOOLS).exists() else None
        self._taught = taught if taught and taught.requests.tools else None
        self._mixture = taught.mixture if taught else Mixture(None)

    def draw(self, rng: random.Random) -> Iterable[Lesson]:
        if rng.random() >= self._replay:
            all_of_it = self._lessons(next(self._corpus.samples(seed=rng.getrandbits(64), audio=False)).dialogue, rng)
            # A row holds only so much of a dialogue, so each begins at any of its lessons.
            first = rng.randrange(len(all_of_it) or 1)
            return all_of_it[first:] + all_of_it[:first]
        if self._taught and rng.random() < 0.5:
            return self._lessons(timed(self._layout, self._taught.script(rng), rng), rng)
        if rng.random() < default.DRILL_SHARE:
            return drill(self._layout, self._mixture, rng)
        return self._lessons(timed(self._layout, self._mixture.script(rng), rng), rng)

    def _lessons(self, dialogue: Dialogue, rng: random.Random) -> list[Lesson]:
        return list(lessons(self._layout, dialogue, SimulatedEar(dialogue, self._mixture.confusions, rng), rng))

    def check(self, row: int, data: Path) -> None:
        rng, samples = random.Random(0), islice(self._corpus.samples(seed=0, audio=False), CHECKED_SAMPLES)
        lengths = [len(lesson.slot.path) for sample in samples for lesson in self._lessons(sample.dialogue, rng)]
        if not lengths:
            raise ValueError(f"{data} holds nothing to learn from")
        if min(lengths) > row:
            raise ValueError(f"{data}: its tools and instructions fill a row of {row}: set row = {2 * max(lengths)}")
        if max(lengths) > row:
            log.warning("Some moments need up to %d positions, and are left out of rows of %d.", max(lengths), row)
