"""The models of the experiments. Each step keeps its result in one folder, and several processes may share the work."""

import json
import math
import random
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, cycle
from pathlib import Path

import numpy as np
from filelock import FileLock

from bothways.bench import Figures, check_names
from bothways.bench.ablation import Shape, cut_down, length, once
from bothways.bench.sla import scoring
from bothways.bench.sla.clips import HELD_OUT, PHONES, SETS, TRAINING
from bothways.bench.sla.world import CALLS, SCENARIOS, Scenario, World
from bothways.card import BACKBONE
from bothways.layouts.channels import PROMPTS, Channels
from bothways.layouts.form import Form
from bothways.layouts.vocabulary import Vocabulary
from bothways.tools.tool import call_text
from bothways.train import prepared, run
from bothways.train.claim import WORK
from bothways.train.method import Example
from bothways.train.recipe import Recipe, read_recipe
from bothways.train.sla_clips import read_clips
from bothways.train.sla_examples import Examples, Recording, added_tokens, as_reply, mixed, pieced
from bothways.train.sla_options import Pretraining

FORM = Form(lean=True, transcribes=False)
ARMS = {
    "action": (True, FORM),
    "text-1": (True, FORM.model_copy(update={"calls": "text", "action_budget": 1})),
    "text-10": (True, FORM.model_copy(update={"calls": "text"})),
    "untranscribed": (False, FORM),
}
"""Whether pretraining has the transcription tasks, and the form of post-training."""
ROWS = {"calls": ("action", "text-1", "text-10"), "stage": ("action", "untranscribed")}
_OF_CALLS = {"cases": "n", "calls right": "calls_right", "call delay": "call_delay_s", "reply delay": "reply_delay_s"}
COLUMNS = {
    "hearing": {"words": "n", "speakers": "speakers", "errors": "word_errors", "lag": "lag_s", "±1 block": "on_time"},
    "calls": _OF_CALLS | {"gap in speech": "gap_s"},
    "stage": _OF_CALLS | {"stopped": "stopped", "talked on": "talked_on"},
}
POST_LENGTH, POST_SPEAKERS = 0.4, 0.25
"""Post-training's shares of pretraining's."""
POST_SCENARIOS: tuple[Scenario, ...] = (*SCENARIOS, "aside", "aside")
"""Keeping a word in mind while speaking is the slowest thing to learn."""
POSITIONS = 2_000_000
"""Drawn for each stage, which may repeat them."""
CASES = 64
"""Of each scenario."""


class StudyOptions(Pretraining, Shape):
    pass


class Study:
    def __init__(self, clips: Path, work: Path, minutes: float | None, size: float, recipe: str) -> None:
        self._clips, self._work, self._positions, self._cases = clips, work, size * POSITIONS, math.ceil(size * CASES)
        self._recipe = read_recipe(recipe).changed(minutes=minutes)
        self._options = self._recipe.settings(StudyOptions)
        self._phones: dict[str, list[int]] = json.loads((clips / PHONES).read_bytes())
        settings = {"size": size, "recipe": self._recipe.model_dump(mode="json")}
        with FileLock(work / "settings.lock"):
            if once(work / "settings.json", lambda: settings) != settings:
                raise ValueError(f"{work} holds experiments with other settings: choose another --out")
            if not (tokenizer := work / "base" / "tokenizer.json").exists():
                calls = (f"{call.plan}\n{call_text(call.name, call.arguments or {})}\n" for call in CALLS.values())
                text = " ".join(["", *self._phones, *PROMPTS.values(), *calls])
                cut_down(run.base_of(self._recipe), tokenizer.parent, self._options, text)
        self._vocabulary, self._base = Vocabulary(tokenizer), str(tokenizer.parent.absolute())

    def rows(self, experiment: str, only: Sequence[str] | None = None) -> dict[str, Figures]:
        names = ROWS.get(experiment, (*SETS, "both"))
        check_names("row", only, names)
        if experiment == "hearing":
            rows = once(self._work / "hearing.json", self.transcription)
            return {name: rows[name] for name in only or names}
        return {arm: once(self._work / f"{arm}.json", partial(self.conduct, arm)) for arm in only or names}

    def transcription(self) -> Figures:
        channels = self._channels(FORM.model_copy(update={"task": "user"}))
        player = scoring.Player(self.pretrained(transcribes=True), channels)
        clips = {name: self._read(HELD_OUT, name) for name in SETS}
        outcomes = {name: player.play(some, FORM.delay + 3) for name, some in clips.items()}
        clips["both"], outcomes["both"] = list(chain(*clips.values())), list(chain(*outcomes.values()))
        return {name: scoring.transcription(channels, clips[name], outcomes[name]) for name in clips}

    def conduct(self, arm: str) -> Figures:
        channels, rng = self._channels(ARMS[arm][1]), random.Random("cases")
        world = World(self._read(HELD_OUT), self._phones, paced=False)
        cases = [world.episode(name, rng) for _ in range(self._cases) for name in SCENARIOS]
        played = list(zip(cases, scoring.Player(self.post_trained(arm), channels).play(cases), strict=True))
        return scoring.conduct(channels, {name: played[at :: len(SCENARIOS)] for at, name in enumerate(SCENARIOS)})

    def pretrained(self, transcribes: bool) -> Path:
        name = "pretrained" if transcribes else "pretrained-on-dialogue"
        return self._trained(name, self._pretraining(transcribes), lambda: self._recipe.changed(backbone=self._base))

    def post_trained(self, arm: str) -> Path:
        def recipe() -> Recipe:
            start, shorter = self.pretrained(ARMS[arm][0]), length(self._recipe, POST_LENGTH)
            gently = (self._recipe.front_rate or self._recipe.rate) / 4
            return self._recipe.changed(start=str(start), front_rate=gently, **shorter)

        return self._trained(arm, self._post_training(ARMS[arm][1]), recipe)

    def _trained(self, name: str, examples: Iterable[Example], recipe: Callable[[], Recipe]) -> Path:
        out, data = self._work / name, self._work / f"{name}.examples"
        with FileLock(self._work / f"{name}.lock"):
            if (out / WORK).exists() or not (out / BACKBONE).exists():
                if not data.exists():
                    prepared.write(data, added_tokens(self._vocabulary), examples)
                run.train(recipe(), data, out, self._options.front(self._options.ear_width, self._options.ear_depth))
            shutil.rmtree(data, ignore_errors=True)
        return out

    def _pretraining(self, transcribes: bool) -> Iterator[Example]:
        clips, rng, make = self._read(TRAINING), random.Random("pretraining"), self._examples(FORM)
        world = World(clips, self._phones, paced=True)

        def drawn() -> Iterator[Recording]:
            """Longer clips more often, since an excerpt holds only some of their words."""
            pool = [clip for clip in clips for _ in range(1 + len(clip.words) // 2)]
            while True:
                yield from rng.sample(pool, len(pool))

        sources = {"dialogue": (make.of(world.small_talk(rng), "dialogue") for _ in cycle([None]))}
        if transcribes:
            sources["user"] = (make.of(recording, "user") for recording in pieced(drawn(), rng))
            sources["assistant"] = (make.of(as_reply(clip), "assistant") for clip in drawn())
        yield from _up_to(mixed(sources, self._options.mixture.model_dump()), self._positions)

    def _post_training(self, form: Form) -> Iterator[Example]:
        clips = [c for c in self._read(TRAINING) if zlib.crc32(c.speaker.encode()) < POST_SPEAKERS * 2**32]
        world, rng, make = World(clips, self._phones, paced=True), random.Random("post-training"), self._examples(form)
        episodes = (world.episode(scenario, rng) for scenario in cycle(POST_SCENARIOS))
        examples = (example for episode in episodes for example in make.of(episode, "dialogue"))
        yield from _up_to(examples, self._positions)

    def _channels(self, form: Form) -> Channels:
        return Channels(self._vocabulary, form, self._phones.__getitem__)

    def _examples(self, form: Form) -> Examples:
        return Examples(self._channels(form), self._options.token_weights, self._recipe.row)

    def _read(self, side: str, name: str = "") -> list[Recording]:
        return [clip for file in sorted((self._clips / side).glob(f"{name}*.safetensors")) for clip in read_clips(file)]


def _up_to(examples: Iterable[Example], positions: float) -> Iterator[Example]:
    for example in examples:
        yield example
        if (positions := positions - np.size(example.tokens)) <= 0:
            return
