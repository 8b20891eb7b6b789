"""A Piper voice that streams."""

import hashlib
from pathlib import Path

import numpy as np
import onnxruntime

from bothways import bases
from bothways.clock import BLOCK_S, Audio
from bothways.compiled import cache_folder
from bothways.voices.network import Network
from bothways.voices.speech import Speech

_FORMAT = 1
"""Raise this when `split` changes the graphs it writes."""


class PiperVoice:
    """Speaks any number of replies at once. The first load of a voice file splits it into `cache`."""

    def __init__(self, onnx_file: Path, cache: Path, options: onnxruntime.SessionOptions) -> None:
        stat = onnx_file.stat()
        identity = f"{_FORMAT} {onnxruntime.__version__} {stat.st_size} {stat.st_mtime_ns}"
        stem = f"{onnx_file.stem}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
        encoder, decoder = cache / f"{stem}-encoder.onnx", cache / f"{stem}-decoder.onnx"
        if not (encoder.exists() and decoder.exists()):
            from bothways.voices.split import split  # onnx is slow to import

            split(onnx_file, encoder, decoder)
        self._network = Network(Path(f"{onnx_file}.json"), encoder, decoder, options)

    def open(self, seed: int) -> Speech:
        """Begin a reply."""
        return Speech(self._network, seed)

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


def load_voice(name: str, options: onnxruntime.SessionOptions) -> PiperVoice:
    """By Piper's name for it, such as `en_US-john-medium`."""
    base = bases.piper(name)
    return PiperVoice(base.folder() / base.files[0], cache_folder(), options)
