"""The experiments' speech, prepared once. This is their only step that needs audio libraries."""

import json
from pathlib import Path

from bothways.bench.sla.world import assistant_words
from bothways.layouts.sla import pronounce
from bothways.train.sla_clips import read_clips
from bothways.weights import write_atomically

SETS = ("an4", "speech-commands")
TRAINING, HELD_OUT, PHONES = "train", "held-out", "phones.json"


def prepare(corpus: Path, out: Path) -> None:
    from bothways.train.sla_sources import prepare_speech

    words = assistant_words()
    for name in SETS:
        for side in (TRAINING, HELD_OUT):
            files = prepare_speech(corpus / "speech" / name, out / side, side == HELD_OUT)
            words |= {word.text for file in files for clip in read_clips(file) for word in clip.words}
    write_atomically(out / PHONES, json.dumps({word: pronounce(word) for word in sorted(words)}).encode())
