"""Sound in and out: any file as mono samples, and causal resampling."""

import wave
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np

from bothways.clock import VOICE_RATE, Audio

RATES = range(4_000, 384_001)
_UNKNOWN_SIZE = 0x7FFF0000
"""Programs that stream a WAV file put at least this, or zero, where its size belongs."""
_LONGEST_OGG_PAGE = 65_307


class AudioError(ValueError):
    """A file that cannot be played, named with the cause."""


def as_float(audio: np.ndarray) -> Audio:
    audio = np.asarray(audio)
    if audio.ndim != 1 or (audio.dtype != np.int16 and audio.dtype.kind != "f"):
        raise ValueError(f"audio must be one channel of floats or int16, not {audio.dtype} of shape {audio.shape}")
    if audio.dtype == np.int16:
        return audio.astype(np.float32) / np.float32(32768)
    return np.nan_to_num(audio).clip(-32768, 32768).astype(np.float32)


def as_int16(audio: Audio) -> np.ndarray:
    return np.rint(audio * 32768).clip(-32768, 32767).astype("<i2")


class Resampler:
    """A stream at another rate. It is delayed by its filter's few milliseconds, so it never waits for later samples."""

    def __init__(self, source: int, target: int) -> None:
        if source not in RATES:
            raise ValueError(f"the sample rate must be between {RATES[0]} and {RATES[-1]} Hz, not {source}")
        self._source, self._target = source, target
        self._filter = av.AudioResampler("flt", "mono", target, threads=1)
        self._owed = 0
        self._convert(np.zeros(40 * source // min(source, target), np.float32))
        self._ready = np.zeros(2, np.float32)

    def push(self, audio: Audio) -> Audio:
        """Exactly as much time as came in."""
        if self._source == self._target or not len(audio):
            return audio
        count, self._owed = divmod(self._owed + len(audio) * self._target, self._source)
        ready = np.concatenate([self._ready, self._convert(audio)])
        self._ready = ready[count:]
        return ready[:count]

    def _convert(self, audio: Audio) -> Audio:
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(audio[None]), "flt", "mono")
        frame.sample_rate = self._source
        return np.concatenate([audio[:0], *(piece.to_ndarray()[0] for piece in self._filter.resample(frame))])


def read_stream(path: Path, rate: int, channel: int | None = None) -> Iterator[Audio]:
    """A file's first audio track in pieces at `rate`: as mono, or one `channel` of a stereo file.

    Raises AudioError, at the latest when it ends.
    """
    try:
        if not path.stat().st_size:
            raise AudioError(f"{path}: the file is empty")
        # Opened here, a name is never taken for a URL; and a playlist may not reach the network.
        with path.open("rb") as file, av.open(file, "r", container_options={"protocol_whitelist": "file"}) as container:
            if not container.streams.audio:
                raise AudioError(f"{path}: the file has no audio track")
            stream, planar, samples = container.streams.audio[0], av.AudioResampler("fltp", threads=1), 0
            resampler = None
            for decoded in container.decode(stream):
                resampler = resampler or Resampler(decoded.sample_rate, rate)
                for frame in planar.resample(decoded):
                    rows = frame.to_ndarray()
                    if channel is not None and len(rows) != 2:
                        found = "mono" if len(rows) == 1 else f"{len(rows)} channels"
                        raise AudioError(f"{path}: {found}, and it must be stereo")
                    yield (piece := resampler.push(as_float(rows.mean(0) if channel is None else rows[channel])))
                    samples += len(piece)
            promised = float((stream.duration or 0) * (stream.time_base or 0))
            if _is_cut_short(path, container.format.name, promised - samples / rate):
                raise AudioError(f"{path}: the file is truncated after {samples / rate:.1f} s")
            if not samples:
                raise AudioError(f"{path}: the file holds no sound")
    except AudioError:
        raise
    except (av.FFmpegError, ValueError) as error:
        raise AudioError(f"{path}: not an audio file, or a truncated or damaged one") from error
    except OSError as error:
        raise AudioError(f"{path}: {error.strerror}") from error


def _is_cut_short(path: Path, container: str, missing_s: float) -> bool:
    """FFmpeg plays what there is without complaint, and revises the length of a WAV or Ogg file to match."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(1 << 20)
        file.seek(max(0, size - _LONGEST_OGG_PAGE))
        tail = file.read()
    if container == "wav":
        return head[:4] == b"RIFF" and size + 64 < int.from_bytes(head[4:8], "little") < _UNKNOWN_SIZE
    if container == "ogg":
        page = tail[tail.rfind(b"OggS\0") :]
        return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
    # Without a header that counts their frames, these two only estimate their length.
    estimated = container == "aac" or (container == "mp3" and b"Xing" not in head and b"Info" not in head)
    return not estimated and missing_s > 0.25


def write_wav(path: Path, pieces: Iterable[Audio], channels: int, rate: int = VOICE_RATE) -> None:
    """16-bit samples, from pieces with one column for each channel."""
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        for piece in pieces:
            file.writeframesraw(as_int16(piece).tobytes())


def read_audio(path: Path | str, rate: int = VOICE_RATE, channel: int | None = None) -> Audio:
    """A whole file as mono samples at `rate`, or one `channel` of a stereo file."""
    return np.concatenate(list(read_stream(Path(path), rate, channel)))
