"""The ablation's four models: each is trained with the recipes' own trainer, and scored, once."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from bothways.backbone.sequence import Sampling
from bothways.backbone.torch_runner import TorchRunner
from bothways.batching import together
from bothways.bench import Figures
from bothways.bench.ablation import Shape, cut_down, length, once
from bothways.bench.bayling import scoring
from bothways.bench.bayling.material import TOPICS, Material, read_sequences
from bothways.card import BaylingCard
from bothways.layouts.bayling import EQUAL, WEIGHTED, Layout, Weights
from bothways.layouts.bayling_small import small_ids
from bothways.layouts.vocabulary import Vocabulary
from bothways.train import prepared, run
from bothways.train.bayling_timing import example, preference
from bothways.train.recipe import Recipe, read_recipe


@dataclass(frozen=True)
class Variant:
    sequences: str
    weights: Weights
    start: str | None = None
    length: float = 1
    rate: float = 1
    """Both as shares of the recipe's."""


VARIANTS = {
    "equal": Variant("duplex", EQUAL, "turn-based"),
    "weighted": Variant("duplex", WEIGHTED, "turn-based"),
    "dpo": Variant("pairs", WEIGHTED, "weighted", length=0.1, rate=0.05),
    "turn-based": Variant("turns", EQUAL, length=0.2),
}
"""As in the paper, a duplex model starts from one that can already answer in turns."""
COLUMNS = {
    "reply in 3 s": "reply_within_3_s_rate",
    "lasting": "lasting_reply_rate",
    "false starts": "false_start_rate",
    "too early": "early_rate",
    "gap": "gap_s",
    "barge-ins": "barge_ins",
    "stop in 2 s": "stop_within_2_s_rate",
    "overlap": "overlap_s",
    "answer right": "first_answer_right",
    "next answer right": "second_answer_right",
}


def backbone(recipe: Recipe, out: Path) -> Path:
    """The one that all the models start from."""
    settings = {"backbone": recipe.backbone, **(shape := recipe.settings(Shape)).model_dump()}
    if once(out / "base.json", lambda: settings) != settings:
        raise ValueError(f"{out} holds models of another backbone: choose another --out")
    if not (out / "base" / "tokenizer.json").exists():
        cut_down(run.base_of(recipe), out / "base", shape, "\n".join(topic.answer for topic in TOPICS))
    return out / "base"


class Ablation:
    def __init__(self, material: Path, out: Path, recipe: Recipe) -> None:
        self._folder, self._out, self._material = material, out, Material.read(material)
        self._gpu = torch.cuda.is_available()
        self._sft = recipe.changed(backbone=str(base := backbone(recipe, out).absolute()))
        self._text = Vocabulary(base / "tokenizer.json")
        if self._text.text_tokens != self._material.tokens.text:
            raise ValueError(f"{material} was prepared for another tokenizer than this recipe's")
        self._card = card = BaylingCard()
        self._layout = Layout(small_ids(self._text), self._material.ratio, Sampling(card.temperature, card.top_p))

    def figures(self, name: str) -> Figures:
        return self.train(name) | once(self._out / f"{name}.json", partial(self.score, name))

    def train(self, name: str) -> Figures:
        figures = once(self._out / f"{name}.trained.json", partial(self._train, name))
        if figures["recipe"] != self._settings(name):
            raise ValueError(f"{self._out} holds models that were trained otherwise: choose another --out")
        return figures

    def score(self, name: str) -> Figures:
        cases, ratio = self._material.cases, self._material.ratio
        calls = min(len(cases), 256 if self._gpu else 50)
        limit = max(len(case.codes) // ratio.user + 1 for case in cases) * ratio.tokens
        runner = TorchRunner.load(self._out / name / run.BACKBONE, calls, limit)
        play = scoring.turn_based if name == "turn-based" else scoring.duplex
        jobs = [partial(play, runner, self._layout, self._text.decode, case, seed) for seed, case in enumerate(cases)]
        return scoring.summary(
            [case for first in range(0, len(jobs), calls) for case in together(jobs[first:][:calls])]
        )

    def _recipe(self, name: str) -> Recipe:
        recipe, variant = self._sft, VARIANTS[name]
        changes = length(recipe, variant.length) | {"rate": variant.rate * recipe.rate}
        if variant.sequences == "pairs":
            changes |= recipe.model_dump(include={"rank", "row", "precision", "seed"})
            recipe = read_recipe("bayling-dpo")
        return recipe.changed(start=variant.start and str(self._out / variant.start), **changes)

    def _settings(self, name: str) -> Figures:
        return self._recipe(name).model_dump(exclude_none=True, exclude={"backbone", "start", "options"})

    def _train(self, name: str) -> Figures:
        variant, recipe = VARIANTS[name], self._recipe(name)
        if variant.start:
            self.train(variant.start)
        if not (folder := self._out / f"{name}.examples").exists():
            prepared.write(folder, self._material.tokens, self._examples(variant))
        is_done = (self._out / name / run.BACKBONE).exists()
        training = {} if is_done else run.train(recipe, folder, self._out / name)
        if name != "turn-based":
            self._card.write(self._out / name)
        shutil.rmtree(folder)
        device = torch.cuda.get_device_name() if self._gpu else "CPU"
        return {"recipe": self._settings(name), "device": device, "training": training}

    def _examples(self, variant: Variant) -> list[Any]:
        sequences = read_sequences(self._folder / f"{variant.sequences}.npz")
        if variant.sequences == "pairs":
            pairs = zip(sequences[::2], sequences[1::2], strict=True)
            return [preference(self._layout, pair, variant.weights) for pair in pairs]
        return [example(self._layout, laid, variant.weights) for laid in sequences]
