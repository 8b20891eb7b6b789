"""Piper's two halves: words to frames, and frames to sound."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from bothways.clock import Audio
from bothways.sessions import in_turns
from bothways.voices.accent import symbols_of
from bothways.voices.lexicon import phones_of
from bothways.voices.phones import SILENT, token_of
from bothways.voices.reader import Word

Latent = NDArray[np.float32]
"""Channels by frames."""

HOP = 256
"""Samples in a frame."""
CONTEXT = 18
"""Frames that the flow reads on either side of those being rendered."""
_COARSE_CONTEXT = 9
_FINE_CONTEXT = 2
"""The vocoder's later stages cost the most and look the least far, so the context is cropped on the way."""
_FIRST_UPSAMPLING = 8

_LENGTH = 0.92
_LONGEST_QUIET = 4
"""Frames for one silent symbol. Pauses are added afterwards, so that they do not vary."""
_LEVEL = 0.085
_KNEE = 0.65
_PEAK = 0.9


class Frames(NamedTuple):
    """The sound of one word: the distribution of each frame's latent, and its speech token."""

    mean: Latent
    spread: Latent
    tokens: NDArray[np.int64]


class Network:
    """Holds no state of any reply, so calls can share it."""

    def __init__(
        self, settings: dict[str, Any], encoder: Path, decoder: Path, options: onnxruntime.SessionOptions
    ) -> None:
        self.rate: int = settings["audio"]["sample_rate"]
        self._ids: dict[str, list[int]] = settings["phoneme_id_map"]
        self._british = not settings["espeak"]["voice"].lower().startswith("en-us")
        self._replaced: dict[str, list[str]] = settings.get("phoneme_map") or {}
        self._noise = np.float32(settings["inference"]["noise_scale"])
        self._scales = np.array([0, settings["inference"]["length_scale"] * _LENGTH, 0], np.float32)
        self.encoder, self.decoder = (in_turns(file, options) for file in (encoder, decoder))
        sample = self.encode([Word(text, phones_of(text)) for text in ("many", "happy", "days")])
        latent = np.hstack([frames.mean for frames in sample])
        self.channels = len(latent)
        self._gain = _LEVEL / float(self._decode(latent, 0, latent.shape[1]).std())

    def encode(self, words: Sequence[Word]) -> list[Frames]:
        """The frames of each of some consecutive words."""
        spellings = [self._spell(words, i) for i in range(len(words))]
        ids = np.array([[self._ids[symbol][0] for spelling in spellings for symbol, _ in spelling]])
        inputs = {"input": ids, "input_lengths": np.array([ids.size]), "scales": self._scales}
        inputs["duration_noise"] = np.zeros((1, 2, ids.size), np.float32)
        mean, log_scale, durations = (output[0] for output in self.encoder(inputs))
        result, start = [], 0
        for word, spelling in zip(words, spellings, strict=True):
            owners = np.array([owner for _, owner in spelling])
            counts = np.ceil(durations[0, start : start + len(owners)]).astype(np.int64).clip(1)
            counts = np.where(owners < 0, counts.clip(max=_LONGEST_QUIET), counts)
            columns = start + np.repeat(np.arange(len(owners)), counts)
            spread = np.exp(log_scale[:, columns]) * self._noise
            result.append(Frames(mean[:, columns], spread, _tokens(word, np.repeat(owners, counts))))
            start += len(owners)
        return result

    def _spell(self, words: Sequence[Word], i: int) -> list[tuple[str, int]]:
        """Piper's symbols for a word, each with the index of its phone, or -1 for quiet.

        Piper puts a blank between symbols, and a phone begins to sound in the blank before it.
        """
        word, is_last = words[i], i == len(words) - 1
        following = "" if is_last or word.pause else words[i + 1].phones[0]
        spelling = [("^", -1)] if i == 0 else [(" ", -1 if words[i - 1].pause else 0)]
        for owner, symbols in enumerate(symbols_of(word.text, word.phones, following, self._british)):
            known = [new for symbol in symbols for new in self._replaced.get(symbol, [symbol]) if new in self._ids]
            spelling += [(each, owner) for symbol in known for each in ("_", symbol)]
        spelling.append(("_", len(word.phones) - 1))
        if word.pause:
            spelling += [(word.pause, -1), ("_", -1)]
        return spelling + [("$", -1)] * is_last

    def render(self, latent: Latent, start: int, end: int) -> Audio:
        """The sound of frames `start` to `end`, at a steady level and never clipped. The other frames are context."""
        audio = self._decode(latent, start, end) * self._gain
        excess = np.maximum(np.abs(audio) - _KNEE, 0)
        room = _PEAK - _KNEE
        return audio - np.sign(audio) * (excess - room * np.tanh(excess / room))

    def _decode(self, latent: Latent, start: int, end: int) -> Audio:
        coarse, fine = max(start - _COARSE_CONTEXT, 0), max(start - _FINE_CONTEXT, 0)
        crops = {
            "coarse_start": coarse,
            "coarse_end": end + _COARSE_CONTEXT,
            "fine_start": (fine - coarse) * _FIRST_UPSAMPLING,
            "fine_end": (end + _FINE_CONTEXT - coarse) * _FIRST_UPSAMPLING,
        }
        inputs = {"latent": latent[None], "mask": np.ones((1, 1, latent.shape[1]), np.float32)}
        (audio,) = self.decoder(inputs | {name: np.array([at]) for name, at in crops.items()})
        return audio.ravel()[(start - fine) * HOP : (end - fine) * HOP]


def _tokens(word: Word, owners: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each frame's token. A phone with no symbol of its own takes the last third of the one before it."""
    for phone in range(1, len(word.phones)):
        if phone not in owners[:-1]:
            before = np.flatnonzero(owners == phone - 1)
            owners[before[len(before) * 2 // 3 :]] = phone
    return np.array([*map(token_of, word.phones), SILENT])[owners]
