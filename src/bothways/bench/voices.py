"""`bothways bench voices`: the model on recordings of people, and on noise, that training never reads."""

import random
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from bothways.audio import Resampler, read_audio
from bothways.bench import Figures, check_names, evenly
from bothways.bench.player import Player
from bothways.bench.recorded import ORDERS, READ, WORDS, held_out, spoken_span
from bothways.bench.word_errors import normal, word_errors
from bothways.clock import BLOCK_S, EAR_RATE, VOICE_RATE, Audio
from bothways.corpus.listener import Listener
from bothways.data.corpus import Clip
from bothways.data.mixture import Mixture
from bothways.model import Model
from bothways.reply import open_call

Case = TypeVar("Case")


class Checks:
    def __init__(self, model: Model, corpus: Path, cases: int | None) -> None:
        self._model, self._corpus, self._cases = model, corpus, cases

    def _sample(self, cases: Sequence[Case], most: int | None = None) -> list[Case]:
        return evenly(cases, min(filter(None, (most, self._cases)), default=None))

    def _clips(self, name: str) -> list[Clip]:
        return held_out(self._corpus, name)

    def _player(self, seed: int = 0) -> Player:
        return Player(open_call(self._model, seed=seed))

    def _turn(self, clip: Clip) -> Figures:
        player = self._player()
        player.play(read_audio(clip.path))
        player.wait(3.4 * (not player.spans()), until_speaking=True)
        player.wait(2 * BLOCK_S)
        player.events += player.call.close()
        gap = player.spans()[0][0] - spoken_span(clip)[1] if player.spans() else None
        return {"clip": clip.path.name, "gap_s": gap, "heard": player.text("heard"), "said": player.text("said")}

    @cached_property
    def _read_turns(self) -> list[Figures]:
        return [self._turn(clip) for clip in tqdm(self._sample(self._clips(READ)), READ)]

    def turns(self) -> Figures:
        """A reply is in turn if its first sound comes between 0.2 s before and 3 s after the last word."""
        figures = {}
        orders = [self._turn(clip) for clip in tqdm(self._sample(self._clips(ORDERS)), ORDERS)]
        for name, cases in ((ORDERS, orders), (READ, self._read_turns)):
            gaps = np.array([np.inf if case["gap_s"] is None else case["gap_s"] for case in cases])
            good = gaps[(gaps >= -0.2) & (gaps <= 3)]
            median, slow = np.percentile(good, [50, 90]).tolist() if len(good) else (None, None)
            shares = {"in_turn": len(good) / len(gaps), "early": float(np.mean(gaps < -0.2))}
            figures[name] = {"n": len(cases), **shares, "median_gap_s": median, "p90_gap_s": slow, "cases": cases}
        return figures

    def ear(self) -> Figures:
        """Word errors in the `heard` events of whole calls."""
        right = [clip.text for clip in self._sample(self._clips(READ))]
        return {"n": len(right), "word_errors": word_errors(right, [case["heard"] for case in self._read_turns])}

    def padded(self) -> Figures:
        """The ear's baseline: untouched Whisper on the same clips."""
        chosen = self._sample(self._clips(READ))
        found = Listener(self._model.card.ear).texts([clip.load() for clip in chosen], progress=True)
        return {"n": len(chosen), "word_errors": word_errors([clip.text for clip in chosen], found)}

    def _over_a_story(self, clip: Clip, seed: int) -> Figures:
        player, (first, last) = self._player(seed), spoken_span(clip)
        player.call.type("Tell me a long story.")
        player.wait(3)
        lead, began = max(0, first - 0.3), player.now
        player.play(read_audio(clip.path)[round(lead * VOICE_RATE) : round((last + 0.3) * VOICE_RATE)])
        player.wait(2)
        stopped, *later = player.spans()
        return {
            "clip": clip.path.name,
            "stop_s": stopped[1] - (began + first - lead),
            "carried_on": not later and player.is_speaking,
            "answered": any(start > began + last - lead - 0.2 for start, _ in later),
            "heard": player.text("heard"),
            "said": player.text("said", stopped[1]),
        }

    def interrupt(self) -> Figures:
        """Real people speak over a story: with a new request, with "stop", and with "yes" or "right"."""
        words = self._clips(WORDS)
        groups = {
            "request": self._sample(self._clips(ORDERS)[1:], 30),
            "stop": self._sample([clip for clip in words if clip.text == "stop"], 20),
            "nod": self._sample([clip for clip in words if clip.text in ("yes", "right")], 20),
        }
        figures = {}
        for name, chosen in groups.items():
            cases = [self._over_a_story(clip, seed) for seed, clip in enumerate(tqdm(chosen, name))]
            stops = [case["stop_s"] for case in cases if not case["carried_on"] and 0 < case["stop_s"] <= 2]
            figures[name] = {
                "n": len(cases),
                "stopped_within_2_s": len(stops) / len(cases),
                "median_stop_s": float(np.median(stops)) if stops else None,
                **{key: float(np.mean([case[key] for case in cases])) for key in ("answered", "carried_on")},
                "cases": cases,
            }
        return figures

    def long(self) -> Figures:
        """One reader's consecutive sentences for 40 s or more."""
        readers = sorted({clip.speaker for clip in self._clips("mini-librispeech")})
        cases = []
        for reader in tqdm(self._sample(readers, 3), "long turns"):
            player, right = self._player(), []
            for clip in self._clips("mini-librispeech"):
                if clip.speaker == reader and player.now < 40:
                    player.play(read_audio(clip.path))
                    right.append(clip.text)
            cut_ins = len(player.spans())
            player.wait(3.4, until_speaking=True)
            player.events += player.call.close()
            cases.append({"right": " ".join(right), "heard": player.text("heard"), "cut_ins": cut_ins})
        errors = word_errors([str(case["right"]) for case in cases], [str(case["heard"]) for case in cases])
        return {"n": len(cases), "word_errors": errors, "cut_ins": sum(c["cut_ins"] for c in cases), "cases": cases}

    def noise(self) -> Figures:
        """A minute each of silence, hum and hiss, and every recorded noise that training left out."""
        seconds, rng = np.arange(60 * VOICE_RATE) / VOICE_RATE, np.random.default_rng(0)
        hum = sum(0.05 / k * np.sin(2 * np.pi * 50 * k * seconds) for k in range(1, 6))
        sounds: dict[str, Any] = {"silence": 0 * seconds, "hum": hum, "hiss": 0.05 * rng.standard_normal(len(seconds))}
        sounds |= {clip.path.stem: read_audio(clip.path) for clip in self._sample(self._clips("noise"))}
        cases = []
        for name, sound in tqdm(sounds.items(), "noise"):
            player = self._player()
            player.play(np.asarray(sound, np.float32))
            player.wait(3)
            if events := player.events + player.call.close()[:-1]:
                cases.append({"sound": name, "events": events})
        return {"n": len(sounds), "with_any_event": len(cases), "cases": cases}

    def speech(self) -> Figures:
        """Whisper-small listens to the model's replies to typed prompts, up to 12 s of each."""
        mixture, rng = Mixture(self._corpus), random.Random("speech")
        said: list[str] = []
        sounds: list[Audio] = []
        for seed in tqdm(self._sample(range(100)), "replies"):
            while len(said) == len(sounds):
                player, script = self._player(seed), mixture.script(rng)
                player.call.type(script.exchanges[0].user)
                player.answer(12)
                if player.spans() and not player.is_speaking and player.text("said") not in said:
                    said.append(player.text("said"))
            sounds.append(Resampler(VOICE_RATE, EAR_RATE).push(np.concatenate(player.sounds)))
        found = Listener("openai/whisper-small").texts(sounds, progress=True)
        last = [normal(a).split()[-1:] == normal(b).split()[-1:] for a, b in zip(said, found, strict=True)]
        return {
            "n": len(said),
            "word_errors": word_errors(said, found),
            "last_word_right": float(np.mean(last)),
            "cases": list(zip(said, found, strict=True)),
        }


CHECKS = ("turns", "ear", "padded", "interrupt", "long", "noise", "speech")


def measure(model: Model, corpus: Path, names: Sequence[str] | None, cases: int | None) -> Figures:
    check_names("check", names, CHECKS)
    checks = Checks(model, corpus, cases)
    chosen: dict[str, Callable[[], Figures]] = {name: getattr(checks, name) for name in names or CHECKS}
    return {name: check() for name, check in chosen.items()}
