"""Requests in synthetic voices, for the ear to learn the words of. The benchmark's voices are not among them."""

import json
import random
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from bothways import audio
from bothways.clock import VOICE_RATE
from bothways.corpus.voices import spoken
from bothways.data.mixture import Mixture
from bothways.data.talker import HUSHES, NODS
from bothways.weights import write_atomically

FLITE = ("slt", "rms", "awb", "kal16")
"""Used beside the model's own voice where `flite` is installed."""


def voice_requests(mixture: Mixture, own: str, folder: Path, steps: Iterable[int]) -> None:
    """One clip a step, as a speech set of a corpus."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, rows = random.Random(0), []
    for step in steps:
        while not 0 < len((text := rng.choice(mixture.script(rng).exchanges).user).split()) < 20:
            pass
        text = f"{rng.choice(NODS + HUSHES).capitalize()}." if rng.random() < 0.03 else text
        file = folder / f"{step}.wav"
        if shutil.which("flite") and rng.random() < 0.45:
            subprocess.run(["flite", "-voice", rng.choice(FLITE), "-t", text, "-o", file], check=True)
            sound = audio.read_audio(file)
        else:
            sound = spoken(own, text).sound
        audio.write_wav(file, [sound := np.pad(sound, VOICE_RATE // 7)], 1)
        rows.append(json.dumps({"audio": file.name, "text": text, "speaker": "", "seconds": len(sound) / VOICE_RATE}))
    write_atomically(folder / "manifest.jsonl", "\n".join(rows).encode())
