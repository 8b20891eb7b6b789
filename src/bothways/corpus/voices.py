"""Text as sound with the time of each word, in any voice, speed and pitch."""

import hashlib
import io
import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import av.filter
import numpy as np
import soxr
from filelock import FileLock

from bothways import bases, compiled
from bothways.audio import as_float, as_int16, read_audio
from bothways.clock import EAR_RATE, VOICE_RATE, Audio
from bothways.dialogue import Word
from bothways.voices.piper import PiperVoice, load_voice
from bothways.voices.spoken import spoken_text
from bothways.weights import write_atomically

PIPER = ("en_US-john-medium", "en_US-ljspeech-medium", "en_GB-cori-high")
FLITE = ("flite-slt", "flite-rms", "flite-awb", "flite-kal16")
AUDIBLE = 0.01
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

    def varied(self, speed: float, pitch: float) -> "Utterance":
        sound = _stretched(soxr.resample(self.sound, VOICE_RATE * pitch, VOICE_RATE), speed / pitch)
        scale = len(sound) / len(self.sound)
        return Utterance(sound, [Word(word.text, word.start * scale, word.end * scale) for word in self.words])


def require(voice: str) -> None:
    """Fail before a long run if a voice cannot be had."""
    if voice in FLITE:
        if not shutil.which("flite"):
            raise ValueError(f"the voice {voice} needs the flite program, which is not installed")
    elif re.fullmatch(r"en_\w+-\w+-\w+", voice):
        bases.piper(voice).folder()
    else:
        raise ValueError(f"{voice!r} is neither an English Piper voice, like {PIPER[0]}, nor one of {', '.join(FLITE)}")


def spoken(voice: str, text: str) -> Utterance:
    """Up to its last sound. The same text always sounds the same."""
    sound, onsets = _flite(voice, text) if voice in FLITE else _piper(voice).speak(text)
    if not onsets or not (loud := np.flatnonzero(np.abs(sound) > AUDIBLE)).size:
        raise ValueError(f"nothing in {text[:80]!r} can be spoken")
    return _utterance(as_int16(sound[: loud[-1] + 1]), [word for word, _ in onsets], [start for _, start in onsets])


def kept(voice: str, text: str) -> Utterance:
    """As `spoken`, but made once, and then read from the cache folder."""
    folder = compiled.cache_folder() / "speakers"
    file = folder / f"{hashlib.sha256(f'{_FORMAT} {voice} {text}'.encode()).hexdigest()[:24]}.npz"
    if not file.exists():
        made = spoken(voice, text)
        texts, starts = [word.text for word in made.words], [word.start for word in made.words]
        np.savez(content := io.BytesIO(), sound=as_int16(made.sound), texts=texts, starts=starts)
        folder.mkdir(exist_ok=True)
        with FileLock(folder / "write.lock"):
            write_atomically(file, content.getvalue())
    with np.load(file) as stored:
        return _utterance(stored["sound"], stored["texts"].tolist(), stored["starts"].tolist())


def _utterance(samples: np.ndarray, texts: list[str], starts: list[float]) -> Utterance:
    # A word ends with its last sound, which before a comma is well ahead of the next word.
    loud = np.flatnonzero(np.abs(sound := as_float(samples)) > AUDIBLE) / VOICE_RATE
    ends = np.maximum(loud[np.searchsorted(loud, [*starts[1:], np.inf]) - 1], starts).tolist()
    return Utterance(sound, list(map(Word, texts, starts, ends)))


@cache
def _piper(name: str) -> PiperVoice:
    """The workers of Ray and of `bench --jobs` are told to keep to one thread."""
    return load_voice(name, compiled.session_options(1 if os.environ.get("OMP_NUM_THREADS") == "1" else None))


def _flite(voice: str, text: str) -> tuple[Audio, list[tuple[str, float]]]:
    """flite does not time its words, so they are aligned."""
    from bothways.corpus.aligner import shared_aligner

    with TemporaryDirectory() as scratch:
        source, target = Path(scratch, "text.txt"), Path(scratch, "sound.wav")
        source.write_text(spoken_text(text) + "\n", encoding="ascii")
        command = ["flite", "-voice", voice.removeprefix("flite-"), "-f", str(source), "-o", str(target)]
        subprocess.run(command, check=True, capture_output=True)
        sound, words = read_audio(target), shared_aligner().align(read_audio(target, EAR_RATE), text)
    first = words[0].start if words else 0
    return sound[samples(first) :], [(word.text, word.start - first) for word in words]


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
