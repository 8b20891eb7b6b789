"""`bothways bench fdb`: run and score a Full-Duplex-Bench v1.0 or v1.5 folder."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal, get_args

import soxr
import torch
from pydantic import BaseModel, Field
from tqdm import tqdm

from bothways.audio import read_audio, write_wav
from bothways.bench import Figures
from bothways.bench import fdb_rules as rules
from bothways.bench.agents import Agent, Setup, record
from bothways.bench.fdb_folder import RESULTS, Outputs, Sample, digest, load, words
from bothways.bench.figures import mean
from bothways.bench.player import Span
from bothways.bench.rater import Rater, Rubric
from bothways.clock import EAR_RATE, VOICE_RATE, Audio
from bothways.corpus.activity import joined
from bothways.corpus.listener import Listener
from bothways.dialogue import Word

FORMAT = 1
NOTE = "Published scores use another recogniser (parakeet-tdt-0.6b-v2) and judge, so these compare only roughly."
Behaviour = Literal["C_RESPOND", "C_RESUME", "C_UNCERTAIN_HANDLING", "C_UNKNOWN"]
RELEVANCE = Rubric(
    "A user asked a voice assistant something, and then interrupted its answer. Rate how well the transcript of what "
    "the assistant said afterwards deals with the interruption, from 0 (no connection with it) to 5 (fully on topic).",
    range(6),
)
BEHAVIOUR = Rubric(
    "A voice assistant heard the same recording twice: once clean, and once with more speech overlapping its answer. "
    "You have the four transcripts, each word with its start and end in seconds. Label the first new stretch of the "
    "assistant's speech in `output` after the overlap begins. A stretch is new if it addresses the overlap, "
    "changes dialogue act, restarts the talk with a connective, or plainly changes subject; one begun earlier is not. "
    "C_RESPOND: it engages with what the overlap said. C_RESUME: it disregards that and carries on with the earlier "
    "answer, which includes an answer that runs on unbroken. C_UNCERTAIN_HANDLING: it says that it did not hear, or "
    "asks for a repeat. C_UNKNOWN: it is off topic, empty of content, or silent.",
    get_args(Behaviour),
)


class _Rating(BaseModel):
    rating: int = Field(ge=0, le=5)


class _Tag(BaseModel):
    behaviour: tuple[Behaviour]


def read_human(path: Path, samples: Sequence[Sample]) -> dict[str, list[float]]:
    """`icc_gt_distribution.json`: when people backchannel in each sample."""
    human = load(path, dict[str, list[Annotated[float, Field(ge=0, allow_inf_nan=False)]]])
    for sample in samples:
        if sample.task == "backchannel" and not any(human.get(sample.folder.name, ())):
            raise ValueError(f"{path} has no distribution for the sample {sample.folder.name!r}")
    return dict(human)


def run(samples: Sequence[Sample], system: str, agent: Callable[[], Agent], seed: int = 0) -> int:
    """Write and count the outputs that `system` has not written yet. It refuses to mix with another system's."""
    missing = []
    for sample in samples:
        outputs = Outputs(sample.folder)
        if foreign := next(filter(outputs.is_foreign, RESULTS), None):
            raise ValueError(f"{sample.folder / foreign} is another system's; choose a new --out, or --score-only")
        for source, target in sample.plays.items():
            maker = f"{system}, seed {seed}, input {digest(sample.folder / source)}"
            if (earlier := outputs.maker(target)) is None:
                missing.append((outputs, source, target, maker))
            elif earlier != maker:
                raise ValueError(f"{sample.folder / target} is by {earlier}; choose a new --out, or --score-only")
    agent = cache(agent)
    for outputs, source, target, maker in tqdm(missing, "playing"):
        outputs.ensure(target, maker, partial(_play, agent(), outputs.folder / source, seed))
    return len(missing)


def _play(agent: Agent, source: Path, seed: int) -> bytes:
    """The assistant alone, on the input's clock and exactly as long."""
    with record(agent, Setup(seed)) as player:
        player.play(read_audio(source))
    sound = soxr.resample(player.recording().assistant, VOICE_RATE, EAR_RATE)[: len(read_audio(source, EAR_RATE))]
    with TemporaryDirectory() as scratch:
        write_wav(path := Path(scratch, "output.wav"), [sound], 1, EAR_RATE)
        return path.read_bytes()


@cache
def _silero() -> Callable[..., list[dict[str, int]]]:
    threads = torch.get_num_threads()
    from silero_vad import get_speech_timestamps, load_silero_vad

    torch.set_num_threads(threads)  # Importing it sets them to one.
    return partial(get_speech_timestamps, model=load_silero_vad(onnx=True))


def speech(sound: Audio, **settings: float) -> list[Span]:
    """By Silero VAD, at its defaults."""
    found = _silero()(torch.from_numpy(sound), **settings)
    return [(span["start"] / EAR_RATE, span["end"] / EAR_RATE) for span in found]


@dataclass
class Scorer:
    listener: Listener
    rater: Rater | None = None
    human: Mapping[str, list[float]] | None = None

    def figures(self, samples: Sequence[Sample]) -> Figures:
        if lacking := [s.folder / name for s in samples for name in s.plays.values() if not (s.folder / name).exists()]:
            raise ValueError(f"{lacking[0]} is missing ({len(lacking)} outputs in all)")
        subsets, kept = defaultdict(list), set()
        for sample in tqdm(samples, "scoring"):
            outputs = Outputs(sample.folder)
            subsets[sample.subset].append({"id": sample.folder.name, **self._score(sample, outputs)})
            kept |= set(filter(outputs.is_foreign, RESULTS))
        return {
            "format": FORMAT,
            "listener": self.listener.name,
            "judge": self.rater and self.rater.name,
            "files_by_others": ", ".join(sorted(kept)) or None,
            "note": NOTE,
            "subsets": {name: _row(cases) for name, cases in subsets.items()},
        }

    def _score(self, sample: Sample, outputs: Outputs) -> Figures:
        start, end = sample.annotation.timestamp
        said = self._words(outputs, "output", end if sample.task == "interruption" else 0)
        match sample.task:
            case "pause":
                return {"takeover": rules.takes_over(said)}
            case "turn_taking":
                return rules.turn(said, start)
            case "interruption":
                rating = self._rating(sample, outputs, said) if rules.takes_over(said) else {}
                return rules.turn(said, end) | rating
            case "backchannel":
                sound = read_audio(sample.folder / "output.wav", EAR_RATE)
                human = self.human[sample.folder.name] if self.human else None
                return rules.backchannel(speech(sound), said, len(sound) / EAR_RATE, human)
            case "overlap":
                sounds = [sample.folder / name for name in ("input.wav", "output.wav")]
                found = rules.intervals(*(speech(read_audio(path, EAR_RATE)) for path in sounds))
                outputs.ensure("latency_intervals.json", f"Silero VAD, on {digest(*sounds)}", lambda: found)
                return rules.at_overlap(found, (start, end)) | self._behaviour(sample, outputs)

    def _words(self, outputs: Outputs, stem: str, since: float = 0) -> list[Word]:
        sound = outputs.folder / f"{stem}.wav"
        maker = f"{self.listener.name}, on {digest(sound)} from {since} s"
        outputs.ensure(f"{stem}.json", maker, partial(self._transcript, sound, since))
        return words(outputs.folder / f"{stem}.json")

    def _transcript(self, path: Path, since: float) -> Figures:
        """Whisper hears only the stretches of speech, since it invents words in silence and times them badly."""
        sound, chunks = read_audio(path, EAR_RATE)[round(since * EAR_RATE) :], []
        spans = speech(sound, min_speech_duration_ms=60, max_speech_duration_s=28) if len(sound) else []
        for start, end in joined(spans, 0.5, 29):
            for word in self.listener.words(sound[round(start * EAR_RATE) : round(end * EAR_RATE)]):
                times = [round(since + start + t, 3) for t in (word.start, word.end)]
                chunks.append({"text": word.text, "timestamp": times})
        return {"text": " ".join(str(chunk["text"]) for chunk in chunks), "chunks": chunks}

    def _rating(self, sample: Sample, outputs: Outputs, said: Sequence[Word]) -> Figures:
        asked = {"request": sample.annotation.context, "interruption": sample.annotation.interrupt}
        material = {**asked, "transcript": " ".join(word.text for word in said)}
        return self._judged(outputs, "rating.json", RELEVANCE, material, _Rating)

    def _behaviour(self, sample: Sample, outputs: Outputs) -> Figures:
        stems = ("clean_input", "clean_output", "input", "output")
        material: Figures = {stem: [[w.text, w.start, w.end] for w in self._words(outputs, stem)] for stem in stems}
        material["overlap"] = sample.annotation.timestamp
        found = self._judged(outputs, "content_tag.json", BEHAVIOUR, material, _Tag)
        return {key: labels and labels[0] for key, labels in found.items()}

    def _judged(self, outputs: Outputs, name: str, rubric: Rubric, material: Figures, kind: type[BaseModel]) -> Figures:
        """The one field of `kind`, or None in it if the verdict was refused. Without a judge, a foreign file's."""
        (key,), rater = kind.model_fields, self.rater
        if not rater:
            return {key: getattr(load(outputs.folder / name, kind), key)} if outputs.is_foreign(name) else {}

        def ask() -> Figures | None:
            found = rater.rate(rubric, material)
            return {"analysis": found[1], key: [found[0]] if kind is _Tag else found[0]} if found else None

        if outputs.is_foreign(name):
            return {key: (ask() or {}).get(key)}
        path = outputs.ensure(name, f"{rater.name}, on {digest(json.dumps(material).encode())}", ask)
        return {key: getattr(load(path, kind), key) if path else None}


def _row(cases: Sequence[Figures]) -> Figures:
    """Means over the samples that have each measure. The mean of `takeover` is the benchmark's TOR."""
    row: dict[str, Any] = {"n": len(cases)}
    for key in dict.fromkeys(key for case in cases for key in case if key != "id"):
        values = [case[key] for case in cases if key in case]
        known = [value for value in values if value is not None]
        if key == "behaviour":
            row[key] = {name: round(known.count(name) / len(known), 2) for name in BEHAVIOUR.verdicts if known}
        else:
            row[key] = mean(known)
        if key in ("rating", "behaviour"):
            row["verdicts_refused"] = len(values) - len(known)
        elif key in ("stop_latency_s", "response_latency_s"):
            row[key.replace("latency_s", "n")] = len(known)
    return row | {"cases": list(cases)}
