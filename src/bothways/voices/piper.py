"""A Piper voice that streams."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bothways import bases
from bothways.clock import BLOCK_S, Audio
from bothways.compiled import cache_folder
from bothways.voices.network import Network
from bothways.voices.pronunciations import Pronunciations
from bothways.voices.speech import Speech

_FORMAT = 1
"""Raise this when `split` changes the graphs it writes."""


class PiperVoice:
    """Speaks any number of replies at once. The first load of a voice file splits it into `cache`."""

    def __init__(self, onnx_file: Path, cache: Path, options: onnxruntime.SessionOptions, speaker: str = "") -> None:
        self.name = f"{onnx_file.stem}#{speaker}" if speaker else onnx_file.stem
        settings, stat = _settings(onnx_file), onnx_file.stat()
        number = _speaker_number(onnx_file, settings, speaker)
        identity = f"{_FORMAT} {onnxruntime.__version__} {stat.st_size} {stat.st_mtime_ns} {number}"
        stem = f"{onnx_file.stem}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
        encoder, decoder = cache / f"{stem}-encoder.onnx", cache / f"{stem}-decoder.onnx"
        if not (encoder.exists() and decoder.exists()):
            from bothways.voices.split import split  # onnx is slow to import

            split(onnx_file, number, encoder, decoder)
        self.network = Network(settings, encoder, decoder, options)

    def open(self, seed: int, pronunciations: Pronunciations | None = None) -> Speech:
        """Begin a reply."""
        return Speech(self.network, seed, pronunciations)

    def speak(self, text: str, seed: int = 0) -> tuple[Audio, list[tuple[str, float]]]:
        """A whole text at once: its sound, and each written word with its start in seconds."""
        speech = self.open(seed)
        speech.write(text)
        speech.end()
        sounds = [speech.step()]
        while not speech.done:
            sounds.append(speech.step())
        words = [(word, index * BLOCK_S + start) for index, sound in enumerate(sounds) for word, start in sound.words]
        return np.concatenate([sound.audio for sound in sounds]), words


def load_voice(voice: str | Path, options: onnxruntime.SessionOptions) -> PiperVoice:
    """By Piper's name for it, such as `en_US-john-medium`, or its `.onnx` file. `#speaker` picks one of several."""
    name, _, speaker = str(voice).rpartition("#") if re.search(r"#[^/\\.]+$", str(voice)) else (str(voice), "", "")
    if name.lower().endswith(".onnx"):
        return PiperVoice(Path(name).expanduser(), cache_folder(), options, speaker)
    if not re.fullmatch(r"en_[A-Z]{2}-\w+-\w+", name):
        raise ValueError(f"{name!r} is neither an English Piper voice, such as en_US-john-medium, nor an .onnx file")
    base = bases.piper(name)
    return PiperVoice(base.folder() / base.files[0], cache_folder(), options, speaker)


def _settings(onnx_file: Path) -> dict[str, Any]:
    if not onnx_file.is_file():
        raise ValueError(f"{onnx_file}: no such file")
    names = Path(f"{onnx_file}.json"), onnx_file.with_suffix(".json")
    if not (file := next(filter(Path.is_file, names), None)):
        raise ValueError(f"{names[0]} is missing: a Piper voice needs its settings beside it")
    try:
        settings: dict[str, Any] = json.loads(file.read_bytes())
        language = settings["espeak"]["voice"].lower()
        needed = settings["audio"]["sample_rate"], settings["inference"]["length_scale"], settings["phoneme_id_map"]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ValueError(f"{file} does not hold the settings of a Piper voice") from None
    if not language.startswith("en") or settings.get("phoneme_type", "espeak") == "text" or "ə" not in needed[2]:
        raise ValueError(f"{onnx_file} is not a voice that reads English phonemes")
    return settings


def _speaker_number(onnx_file: Path, settings: dict[str, Any], speaker: str) -> int:
    count, names = settings.get("num_speakers", 1), settings.get("speaker_id_map") or {}
    number: int = names.get(speaker, int(speaker) if speaker.isdecimal() else count if speaker else 0)
    if number >= count:
        choices = ", ".join([*list(names)[:5], f"a number below {count}"])
        raise ValueError(f"{onnx_file.stem} has no speaker {speaker!r}: try {choices}")
    return number
