"""The recipe for every weight that ships: voicing, ear, endings, backbone and the table of drafts.

Each stage writes its file when it ends and is skipped if that exists, so the same command resumes a killed run.
"""

import json
import random
import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from bothways import bases, compiled
from bothways.audio import Resampler
from bothways.card import Card
from bothways.clock import EAR_RATE, Audio
from bothways.data.acoustics import Acoustics
from bothways.data.corpus import Clip, clips
from bothways.data.hearing import SimulatedEar
from bothways.data.mixture import Mixture
from bothways.data.timing import timed
from bothways.data.traces import trace
from bothways.data.voiced import voice_requests
from bothways.dialogue import Trace
from bothways.ears.reader import Reader
from bothways.ears.whisper import Ear
from bothways.layouts.sla import Layout, Settings
from bothways.layouts.vocabulary import Vocabulary
from bothways.train import answers, backbone, ear, ending, preference, voicing
from bothways.train.drills import drill
from bothways.train.lessons import Lesson, lessons
from bothways.train.loop import Budget, device
from bothways.voices.piper import load_voice
from bothways.weights import load_adapter, save_adapter, write_atomically

SPEECH = {
    "mini-librispeech": 0.32,
    "speechocean762": 0.18,
    "kathleen": 0.06,
    "an4": 0.05,
    "picovoice-wake-words": 0.02,
    "fsdd": 0.02,
}
REQUEST_SHARE = 0.08
"""How often the teacher reads a crop of each set, and of the requests in synthetic voices."""
TEACHERS = {"openai/whisper-base.en": "openai/whisper-small.en"}
"""On a GPU the ear learns from a larger Whisper with the same tokens. Otherwise it learns from itself."""
TIME = {"teacher": 0.07, "ear": 0.1, "voicing": 0.03, "ending": 0.02, "traces": 0.02}
TIME |= {"requests": 0.04, "answers": 0.02, "backbone": 0.7}
"""The share of the budget that goes to each stage."""
DRAFT_DIALOGUES = 6000
DRILL_SHARE = 0.5
FURTHER_RATE = 1.6e-4
"""On a CPU, from trained weights."""
Lessons = Callable[[random.Random], Iterator[Lesson]]


class Stages:
    """With `start`, a model folder, its hearing is kept and its backbone is trained further.

    What a model of an older format lacks is trained too.
    """

    mixed_back = 0.25
    """The share of the starting weights that is mixed back in after a CPU's small, noisy steps."""

    def __init__(self, corpus: Path, out: Path, budget: Budget, start: Path | None = None, card: Card | None = None):
        self.corpus, self.out, self.work, self.start, self._budget = corpus, out, out / "work", start, budget
        card = Card.read(start) if start else card or Card()
        self._kept = () if not start else ("ear",) if card.format == 1 else ("ear", "voicing", "ending")
        self.card = card.model_copy(update={"format": Card().format})
        self.speech = [(share, found) for name, share in SPEECH.items() if (found := clips(corpus, name))]
        if not self.speech:
            raise ValueError(f"{corpus} has no speech to train on: expected speech/<set>/manifest.jsonl for one of "
                             + ", ".join(SPEECH))  # fmt: skip
        self.acoustics = Acoustics(clips(corpus, "noise"), np.random.default_rng(0))
        self.whisper, self.language = (bases.transformer(repo).folder() for repo in (self.card.ear, self.card.backbone))
        self.layout = Layout(Vocabulary(self.language / "tokenizer.json"), Settings(self.card.action_budget))

    def run(self) -> None:
        self.work.mkdir(parents=True, exist_ok=True)
        # cuDNN plans afresh for each shape, and few windows or answers have the same.
        torch.backends.cuda.enable_cudnn_sdp(False)
        stages = {"ear": self._ear, "voicing": self._voicing, "ending": self._ending, "backbone": self._backbone}
        for name, stage in stages.items():
            if not (file := self.out / f"{name}.safetensors").exists():
                if self.start and name in self._kept:
                    write_atomically(file, (self.start / file.name).read_bytes())
                else:
                    stage(file)
        write_atomically(self.out / "model.json", self.card.model_dump_json(indent=2).encode() + b"\n")
        shutil.rmtree(self.work)

    def budget(self, stage: str) -> Budget:
        share = 0.92 if self.start and stage == "backbone" else TIME[stage]
        return Budget(self._budget.seconds * share, self._budget.steps)

    def _ear(self, file: Path) -> None:
        larger = TEACHERS.get(self.card.ear) if device().type == "cuda" else None
        teacher = bases.transformer(larger or self.card.ear).folder()
        speech = [*self.speech, (REQUEST_SHARE, requests := self.requests())]
        crops = ear.label(teacher, speech, self.work / "teacher", self.budget("teacher"))
        crops += ear.dictated(self.whisper, requests[: 3 * len(crops) // 2])
        ear.distil(self.whisper, crops, self.acoustics, self.budget("ear"), self.work, file)

    def _voicing(self, file: Path) -> None:
        speech = [clip for _, found in self.speech for clip in found[:1500]]
        start = self.start / file.name if self.start else None
        voicing.train(speech, self.acoustics, self.budget("voicing"), self.work, file, start)

    def _ending(self, file: Path) -> None:
        ending.train(self._reader(), self._utterances(), self.acoustics, self.budget("ending"), file)

    def _utterances(self) -> Iterator[Audio]:
        """Recordings of whole sentences and, since few of those ask for anything, requests in the model's own voice."""
        rng, voice, mixture = random.Random(0), load_voice(self.card.voice, compiled.session_options()), Mixture(None)
        shares, sets = zip(*self.speech[:4], strict=True)
        while True:
            if rng.random() < 0.3:
                sound = voice.speak(" ".join(mixture.script(rng).exchanges[0].user.split()[-10:]))[0]
                yield Resampler(100 * rng.randint(160, 280), EAR_RATE).push(sound)
            else:
                yield rng.choice(rng.choices(sets, np.sqrt(shares).tolist())[0]).load()

    def _reader(self) -> Reader:
        return Reader(compiled.ear(self.whisper, self.out / "ear.safetensors"), compiled.session_options())

    def _backbone(self, file: Path) -> None:
        mixture, layout = Mixture(self.corpus, self.traces(), self.answers()), self.layout

        def dialogue(rng: random.Random) -> Iterator[Lesson]:
            if rng.random() < DRILL_SHARE:
                return drill(layout, mixture, rng)
            # Smaller budgets now and then, so that the setting can be lowered without training again.
            varied = Layout(
                layout.vocabulary, Settings(rng.choice([10, 20, self.card.action_budget, self.card.action_budget]))
            )
            drawn = timed(varied, mixture.script(rng), rng, mixture.sentences)
            return lessons(varied, drawn, SimulatedEar(drawn, mixture.confusions, rng), rng)

        drafted = DRAFT_DIALOGUES if self._budget.steps is None else min(DRAFT_DIALOGUES, 50 * self._budget.steps)
        np.save(self.out / "drafts.npy", _usual_tokens(layout, mixture, drafted))
        start = self.start / file.name if self.start else None
        self._fit(dialogue, trained := self.work / file.name, start)
        new = load_adapter(trained)
        old = load_adapter(start) if start and device().type == "cpu" else new
        save_adapter(file, {name: value + self.mixed_back * (old[name] - value) for name, value in new.items()})

    def _fit(self, dialogue: Lessons, file: Path, start: Path | None, **options: Any) -> None:
        options.setdefault("rate", FURTHER_RATE if start and device().type == "cpu" else None)
        backbone.train(
            self.language, self.layout.vocabulary, dialogue, self.budget("backbone"), self.work, file, start, **options
        )

    def requests(self) -> list[Clip]:
        if not ((folder := self.work / "speech" / "requests") / "manifest.jsonl").exists():
            voice_requests(Mixture(self.corpus), self.card.voice, folder, self._steps("requests"))
        return clips(self.work, "requests")

    def _steps(self, stage: str) -> Iterator[int]:
        budget, began = self.budget(stage), time.monotonic()
        within = takewhile(lambda step: step < 4 or budget.spent(step, time.monotonic() - began) < 1, count())
        return iter(tqdm(within, stage))

    def answers(self) -> list[tuple[str, str]]:
        if device().type != "cuda":
            return []
        if not (file := self.work / "answers.json").exists():
            found = answers.own_answers(self.language, self.corpus, self.budget("answers"))
            write_atomically(file, json.dumps(found).encode())
        return [(question, reply) for question, reply in json.loads(file.read_bytes())]

    def traces(self) -> list[Trace]:
        if not (file := self.work / "traces.json").exists():
            reader = self._reader()
            weights = load_adapter(self.out / "voicing.safetensors")
            short: list[Clip] = [c for _, found in self.speech[:4] for c in found if 1.5 < c.seconds < 7]
            random.Random(0).shuffle(short)
            drawn = zip(short, self._steps("traces"), strict=False)
            found = [trace(Ear(reader, weights), clip, self.acoustics) for clip, _ in drawn]
            write_atomically(file, json.dumps([each for each in found if each]).encode())
        stored: list[Trace] = json.loads(file.read_bytes())
        return stored


class PreferenceStages(Stages):
    """Timing DPO on the same dialogues."""

    mixed_back = 0

    def _fit(self, dialogue: Lessons, file: Path, start: Path | None, **options: Any) -> None:
        super()._fit(dialogue, file, start, rate=preference.RATE, objective=preference.objective)


def _usual_tokens(layout: Layout, mixture: Mixture, dialogues: int) -> np.ndarray:
    """Rows of three tokens: two, and the one that mostly follows them in replies and calls."""
    following: defaultdict[tuple[int, int], Counter[int]] = defaultdict(Counter)
    rng = random.Random(0)
    for _ in range(dialogues):
        for exchange in mixture.script(rng).exchanges:
            texts = [layout.reply(exchange.reply), *(layout.action(use.action(0)) for use in exchange.calls)]
            if exchange.calls:
                texts.append(layout.reply(exchange.acknowledgement))
            for tokens in texts:
                for a, b, c in zip(tokens, tokens[1:], tokens[2:], strict=False):
                    following[a, b][c] += 1
    best = ((pair, *counts.most_common(1)[0], counts.total()) for pair, counts in following.items())
    return np.array([(*pair, c) for pair, c, n, total in best if n >= 3 and n > 0.3 * total], np.int32).reshape(-1, 3)
