"""A corpus folder: `speech/<set>/manifest.jsonl` and `text/<set>/data.jsonl.gz`."""

import gzip
import json
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from bothways import audio
from bothways.clock import EAR_RATE, Audio

TEST_ONLY = frozenset({"picovoice-orders", "common-voice-sample", "speech-commands"})
"""Sets that no recipe reads, so that figures measured on them are figures on strangers."""


@dataclass(frozen=True)
class Clip:
    path: Path
    text: str
    speaker: str
    seconds: float
    kind: str = ""
    """For noise: `background` or `event`."""

    def load(self) -> Audio:
        return audio.read_audio(self.path, EAR_RATE)


def is_held_out(key: str, one_in: int = 12) -> bool:
    """A stable split by speaker, template or file name."""
    return zlib.crc32(key.encode()) % one_in == 0


@cache
def clips(corpus: Path, name: str, held_out: bool = False) -> list[Clip]:
    """One side of a speech set, split by speaker, or by file where speakers are unknown. A missing set is empty."""
    manifest = corpus / "speech" / name / "manifest.jsonl"
    if not manifest.is_file() or (name in TEST_ONLY and not held_out):
        return []
    found = []
    for row in _rows(manifest.read_text(encoding="utf-8-sig")):
        key = row["audio"] if row["speaker"] in ("", "unknown") else row["speaker"]
        if (name in TEST_ONLY or row.get("split") == "test" or is_held_out(key)) == held_out:
            path = manifest.parent / row["audio"]
            found.append(Clip(path, row["text"], row["speaker"], row["seconds"], row.get("type", "")))
    return found


def records(corpus: Path | None, name: str, *splits: str) -> list[dict[str, Any]]:
    """The rows of a text set that are in the given splits, or all of them. A missing set is empty."""
    if corpus is None or not (path := corpus / "text" / name / "data.jsonl.gz").is_file():
        return []
    rows = _rows(gzip.decompress(path.read_bytes()).decode("utf-8-sig"))
    return [row for row in rows if not splits or row["split"] in splits]


def _rows(text: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in text.split("\n") if line.strip()]
