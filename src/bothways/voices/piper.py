"""A Piper voice that streams."""

import hashlib
from pathlib import Path

import onnxruntime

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
