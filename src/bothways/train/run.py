"""A recipe from data to a model. For the linear token orders that is: prepare, train, export."""

import logging
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from bothways import bases
from bothways.backbone.architecture import check_runs, read_config
from bothways.card import BACKBONE, FRONT
from bothways.glm import files as released
from bothways.train import checkpoint, lora, prepared
from bothways.train.claim import PREPARED, WORK, claimed, fingerprint
from bothways.train.language import RELEASED_GLM
from bothways.train.linear import Trainee
from bothways.train.loop import Budget, Tuning, fit, precision
from bothways.train.method import FOLDED, Front, Tokens, find_method
from bothways.train.objective import Objective
from bothways.train.prepared import MANIFEST, Prepared
from bothways.train.recipe import Recipe
from bothways.train.team import Team
from bothways.weights import readable, save_adapter, write_atomically

ADAPTER = "adapter.safetensors"
PREPARING = {"method", "options"}
Figures = dict[str, float]
log = logging.getLogger("bothways")


def run(recipe: Recipe, data: Path, out: Path) -> Figures:
    """`data` is whatever the method reads, or a folder that `prepare` wrote."""
    if recipe.method in FOLDED:
        from bothways.train import folded

        folded.run(recipe, data, out)
        return {}
    method = find_method(recipe.method)(recipe, base := base_of(recipe))
    try:
        if read_config(base)["model_type"] != RELEASED_GLM:
            check_runs(base)
    except bases.ModelError as error:
        log.warning("%s. It can be trained, and `transformers` will run %s.", error, out / BACKBONE)
    is_prepared = (data / MANIFEST).is_file()
    if is_prepared:
        manifest = Prepared(data).manifest
        if manifest.tokens != method.tokens or manifest.made_by not in (None, recipe.model_dump(include=PREPARING)):
            raise ValueError(f"{data} was prepared with another method, options or backbone: prepare it again")

    def examples(folder: Path) -> None:
        prepared.write(folder, method.tokens, method.examples(data))

    return _run(recipe, data, out, method.front, None if is_prepared else examples, method.finish)


def prepare(recipe: Recipe, data: Path, folder: Path) -> Prepared:
    method = find_method(recipe.method)(recipe, base_of(recipe))
    return prepared.write(folder, method.tokens, method.examples(data), recipe.model_dump(include=PREPARING))


def train(recipe: Recipe, folder: Path, out: Path, front: Front | None = None) -> Figures:
    """On a prepared folder, with no method and no audio library. It writes the weights, but not `model.json`."""
    return _run(recipe, folder, out, front)


def base_of(recipe: Recipe) -> Path:
    """The folder of the language model that a recipe starts from."""
    if recipe.start and Path(recipe.start, BACKBONE).is_dir():
        return Path(recipe.start, BACKBONE)
    if not (name := recipe.start or recipe.backbone):
        raise ValueError(f"{recipe.method} needs a model to go on from: give --from")
    if released.is_released(name):
        return released.shards(name)[0].parent
    if recipe.start:
        raise ValueError(f"{recipe.start} is not a model that {recipe.method} can go on from")
    return bases.transformer(name).folder()


def open_trainee(recipe: Recipe, tokens: Tokens, front: Front | None = None) -> Trainee:
    torch.manual_seed(recipe.seed)
    return _with_front(Trainee(base_of(recipe), tokens, recipe.rank, precision(recipe.precision), front), recipe)


def _with_front(trainee: Trainee, recipe: Recipe) -> Trainee:
    if trainee.front and recipe.start:
        file = Path(recipe.start) / FRONT
        try:
            with readable(file):
                trainee.front.load_state_dict(load_file(file))
        except RuntimeError:
            raise bases.ModelError(f"{file} does not fit this recipe's front end") from None
    return trainee


def _run(
    recipe: Recipe,
    data: Path,
    out: Path,
    front: Front | None,
    prepare: Callable[[Path], None] | None = None,
    finish: Callable[[Path], None] | None = None,
) -> Figures:
    team, folder = Team(), out / WORK / PREPARED if prepare else data
    saved = out / WORK / "backbone.checkpoint"
    with ExitStack() as stack:
        if team.leads:
            source = fingerprint(data, out) if prepare else Prepared(data).manifest.digest
            weights = [fingerprint(file) for file in bases.weight_files(base_of(recipe))]
            stack.enter_context(claimed(out, recipe.identity() | {"data": source, "weights": weights}))
            if prepare and not folder.exists():
                prepare(folder)
        team.wait()
        examples = Prepared(folder)
        figures = _fit(recipe, examples, front, team, saved, out)
        if team.leads:
            trained = checkpoint.weights(saved)
            if recipe.rank != "full":
                save_adapter(out / ADAPTER, {name: value.numpy() for name, value in trained.items()})
            _export(recipe, examples.manifest.tokens, front, trained, saved, out)
            if finish:
                finish(out)
    team.wait()
    return figures


def _fit(recipe: Recipe, examples: Prepared, front: Front | None, team: Team, saved: Path, out: Path) -> Figures:
    trainee = open_trainee(recipe, examples.manifest.tokens, front)
    objective = Objective(trainee, examples, recipe, team)
    if team.leads and examples.manifest.longest > objective.longest:
        log.warning("Examples of up to %d positions are cut to %d.", examples.manifest.longest, objective.longest)
    budget = Budget(60 * (recipe.minutes or 0), objective.steps(recipe.epochs) if recipe.epochs else recipe.steps)
    tuning = Tuning.of(recipe, out, team)
    return fit(trainee, objective, recipe.rate, budget, saved, tuning) | {"positions": objective.positions}


def _export(
    recipe: Recipe, tokens: Tokens, front: Front | None, trained: Mapping[str, Tensor], source: Path, out: Path
) -> None:
    """The base is opened again in float32, so that merging rounds nothing."""
    trainee = open_trainee(recipe.changed(precision="float32"), tokens, front)
    lora.assign(trainee, trained, source)
    if trainee.front:
        write_atomically(out / FRONT, save({k: v.contiguous() for k, v in trainee.front.state_dict().items()}))
    if not (out / BACKBONE).exists():
        shutil.rmtree(partial := out / WORK / BACKBONE, ignore_errors=True)
        trainee.export(partial, getattr(torch, recipe.export))
        partial.rename(out / BACKBONE)
