"""The benchmark's users: text in seeded voices that training never hears, with the time of each word."""

import hashlib
import io
import random
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import av
import numpy as np
import soxr
from filelock import FileLock
from scipy.signal import fftconvolve

from bothways import compiled
from bothways.audio import as_float, as_int16
from bothways.bench.player import AUDIBLE
from bothways.clock import VOICE_RATE, Audio
from bothways.dialogue import Word
from bothways.voices.piper import PiperVoice, load_voice
from bothways.weights import write_atomically

Split = Literal["dev", "test"]
VOICES = ("en_US-john-medium", "en_GB-cori-high")
VARIANTS = 60
"""Speakers in all. Every third one belongs to `dev`."""
_FORMAT = 1
"""Raise this when the same text would sound different."""
_FADE = round(0.008 * VOICE_RATE)


def samples(seconds: float) -> int:
    return round(seconds * VOICE_RATE)


@dataclass(frozen=True)
class Utterance:
    """24 kHz sound, and its words in seconds from its start."""

    sound: Audio
    words: list[Word]

    @property
    def start(self) -> float:
        return self.words[0].start

    @property
    def end(self) -> float:
        return self.words[-1].end

    def words_from(self, t: float) -> list[Word]:
        """The words, if the sound begins at `t`."""
        return [Word(word.text, word.start + t, word.end + t) for word in self.words]

    def paused(self, before: int, seconds: float) -> "Utterance":
        """With quiet cut in before a word, at the faintest place near its start."""
        at, reach = samples(self.words[before].start), samples(0.03)
        low = max(at - reach, _FADE)
        cut = low + int(np.convolve(self.sound[low : at + reach] ** 2, np.ones(_FADE), "valid").argmin()) + _FADE // 2
        fade = np.minimum(np.abs(np.arange(len(self.sound), dtype=np.float32) - cut) / _FADE, 1)
        sound = np.insert(self.sound * fade, cut, np.zeros(samples(seconds), np.float32))
        words = [*self.words[:before], *self.words_from(seconds)[before:]]
        words[before - 1] = replace(words[before - 1], end=cut / VOICE_RATE)
        words[before] = replace(words[before], start=cut / VOICE_RATE + seconds)
        return Utterance(sound, words)


@dataclass(frozen=True)
class Speaker:
    voice: str
    speed: float = 1
    pitch: float = 1
    level: float = 0.06
    """The root mean square of the speech."""
    room_s: float = 0.2
    """How long the room rings."""
    floor_db: float = -45
    """The noise floor, against the speech."""
    seed: int = 0

    def say(self, text: str, pause: tuple[int, float] | None = None) -> Utterance:
        """From the first sound to the end of the room's ring, without the floor. `pause` is as for `paused`."""
        dry = _synthesised(self.voice, text)
        sound = _stretched(soxr.resample(dry.sound, VOICE_RATE * self.pitch, VOICE_RATE), self.speed / self.pitch)
        scale = len(sound) / len(dry.sound)
        words = [Word(word.text, word.start * scale, word.end * scale) for word in dry.words]
        spoken = Utterance(sound * np.float32(self.level / sound.std()), words)
        if pause:
            spoken = spoken.paused(*pause)
        taps = samples(self.room_s)
        room = np.random.default_rng(self.seed).standard_normal(taps) * np.exp(-6.9 * np.arange(taps) / taps)
        room *= 0.2 / np.linalg.norm(room)
        room[0] = 1
        return Utterance(fftconvolve(spoken.sound, room).astype(np.float32), spoken.words)

    def floor(self, count: int) -> Audio:
        """The microphone's own noise, to lay under a whole case."""
        noise = np.random.default_rng(self.seed).standard_normal(count, np.float32)
        return noise * np.float32(self.level * 10 ** (self.floor_db / 20))


def speaker(key: object, split: Split = "test") -> Speaker:
    """The same key gives the same speaker."""
    number = random.Random(f"speaker {key}").choice([n for n in range(VARIANTS) if (n % 3 == 0) == (split == "dev")])
    rng = random.Random(f"variant {number}")
    speed, pitch, level = rng.uniform(0.9, 1.15), rng.uniform(0.9, 1.12), 10 ** (rng.uniform(-30, -20) / 20)
    # The second voice takes four times as long to synthesise, so it has a third of the variants.
    return Speaker(VOICES[number % 9 >= 6], speed, pitch, level, rng.uniform(0.1, 0.35), rng.uniform(-50, -35), number)


@cache
def _voice(name: str) -> PiperVoice:
    return load_voice(name, compiled.session_options(1))


def _synthesised(voice: str, text: str) -> Utterance:
    """A text is synthesised once in each voice, and then read from the cache folder."""
    folder = compiled.cache_folder() / "speakers"
    file = folder / f"{hashlib.sha256(f'{_FORMAT} {voice} {text}'.encode()).hexdigest()[:24]}.npz"
    if not file.exists():
        sound, onsets = _voice(voice).speak(text)
        if not onsets:
            raise ValueError(f"nothing in {text[:80]!r} can be spoken")
        sound = as_int16(sound[: np.flatnonzero(np.abs(sound) > AUDIBLE)[-1] + 1])
        np.savez(content := io.BytesIO(), sound=sound, texts=[w for w, _ in onsets], starts=[t for _, t in onsets])
        folder.mkdir(exist_ok=True)
        with FileLock(folder / "write.lock"):
            write_atomically(file, content.getvalue())
    with np.load(file) as stored:
        sound, texts, starts = as_float(stored["sound"]), stored["texts"].tolist(), stored["starts"].tolist()
    # A word ends with its last sound, which before a comma is well ahead of the next word.
    loud = np.flatnonzero(np.abs(sound) > AUDIBLE) / VOICE_RATE
    ends = np.maximum(loud[np.searchsorted(loud, [*starts[1:], np.inf]) - 1], starts).tolist()
    return Utterance(sound, list(map(Word, texts, starts, ends)))


def _stretched(sound: Audio, tempo: float) -> Audio:
    """Faster or slower at the same pitch."""
    graph = av.filter.Graph()
    source = graph.add_abuffer(format="flt", layout="mono", sample_rate=VOICE_RATE)
    graph.link_nodes(source, graph.add("atempo", f"{tempo:.4f}"), graph.add("abuffersink")).configure()
    frame = av.AudioFrame.from_ndarray(np.pad(sound, (0, samples(0.3)))[None], "flt", "mono")
    frame.sample_rate = VOICE_RATE
    graph.push(frame)
    graph.push(None)
    pieces = []
    with suppress(av.EOFError):
        while True:
            pieces.append(graph.pull().to_ndarray()[0])
    return np.concatenate(pieces)[: round(len(sound) / tempo)]
