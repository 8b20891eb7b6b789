"""`bothways synth --count`: the dialogues that the default model is trained on, as files, and with voices if asked."""

import json
import random
from dataclasses import asdict
from pathlib import Path

from tqdm import trange

from bothways.audio import write_wav
from bothways.clock import EAR_RATE
from bothways.corpus.studio import Studio, default_layout
from bothways.data.corpus import clips
from bothways.data.mixture import Mixture
from bothways.data.timing import timed

USER_VOICE = "en_US-john-medium"


def synthesise(out: Path, count: int, corpus: Path | None, audio: bool, seed: int) -> None:
    if (out / "dialogues.jsonl").exists():
        raise ValueError(f"{out} already holds dialogues; choose another --out")
    mixture = Mixture(corpus)
    studio = Studio([USER_VOICE], noises=clips(corpus, "noise") if corpus and audio else [], keep=False)
    out.mkdir(parents=True, exist_ok=True)
    with (partial := out / "dialogues.partial").open("w", encoding="utf-8") as lines:
        for index in trange(count, desc="dialogues"):
            script = mixture.script(rng := random.Random(f"synth {seed} {index}"))
            sample = studio.sample(script, f"{seed} {index}") if audio else None
            record = asdict(sample.dialogue if sample else timed(default_layout(), script, rng))
            if sample and sample.audio is not None:
                record["audio"] = f"dialogue-{index:06}.wav"
                write_wav(out / record["audio"], [sample.audio], 2, EAR_RATE)
            lines.write(json.dumps(record) + "\n")
    partial.replace(out / "dialogues.jsonl")
