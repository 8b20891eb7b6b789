"""One reply being spoken: text goes in piece by piece, and sound comes out block by block."""

import math
from dataclasses import dataclass

import numpy as np
import soxr

from bothways.clock import BLOCK_S, TICKS_PER_BLOCK, VOICE_BLOCK, VOICE_RATE, Audio
from bothways.voices.network import HOP, Network
from bothways.voices.phones import SILENT
from bothways.voices.pronunciations import Pronunciations
from bothways.voices.reader import Reader
from bothways.voices.timeline import WORDS_AHEAD, Timeline

_CHUNK_BLOCKS = 2
"""Blocks rendered at once, after the first two. Words are planned in the blocks between, which evens out the cost."""
_SPARE_WORDS = 4
_SPARE_PIECES = 2
"""Until that many words wait, each block asks for this many pieces, so that a new clause does not ask all at once."""
_MARGIN = 7
"""Frames rendered past a block's end, for the resampler's delay and for `cut`."""
_MOST_TRIMMED = 4
_AUDIBLE = 0.005
_FADE_IN = 48
_FADE_OUT = round(0.015 * VOICE_RATE)


@dataclass(frozen=True)
class Sound:
    """One block of speech."""

    tokens: tuple[int, ...]
    audio: Audio
    words: list[tuple[str, float]]
    """The written words that begin to sound in this block, each with its start in seconds from the block's."""


class Speech:
    """The same text and seed give the same sound, however the text is cut into pieces."""

    def __init__(self, network: Network, seed: int, pronunciations: Pronunciations | None = None) -> None:
        self._reader = Reader(pronunciations)
        self._timeline = Timeline(network, seed)
        self._resampler = soxr.ResampleStream(network.rate, VOICE_RATE, 1)
        self._block_frames = BLOCK_S * network.rate / HOP
        self._audio = self._overlap = np.zeros(0, np.float32)
        self._block = 0
        self._trimmed = 0
        self._rendered = 0
        self._said = 0
        self._pieces = _SPARE_PIECES
        self._is_cut = False

    def write(self, text: str) -> None:
        """Append a piece of text. A word is whole once whitespace follows it."""
        if not self._reader.ended:
            self._reader.text += text
            self._pieces += 1
            self._read()

    def end(self) -> None:
        """No more text will come."""
        self._reader.end()
        self._read()

    @property
    def wants_text(self) -> bool:
        """Whether more text is needed before the next `step`."""
        tops_up = self._pieces < _SPARE_PIECES and self._reader.waiting(_SPARE_WORDS) < _SPARE_WORDS
        return not self._reader.ended and (tops_up or self._is_short())

    @property
    def done(self) -> bool:
        """Whether all the sound is out."""
        return self._is_cut or (self._reader.exhausted and self._frame(self._block) >= self._timeline.sound_end)

    @property
    def said(self) -> str:
        """The text up to the end of the last word that has begun to sound."""
        return self._reader.text[: self._said]

    def upcoming(self, later: int = 0) -> tuple[int, ...]:
        """The tokens of the next `step`, or of a `later` one: exact once its words are planned, and a guess before."""
        if self._is_cut:
            return (SILENT,) * TICKS_PER_BLOCK
        middles = (self._frame(self._block + later + (tick + 0.5) / TICKS_PER_BLOCK) for tick in range(TICKS_PER_BLOCK))
        return tuple(self._timeline.token_at(int(frame), self._reader.words) for frame in middles)

    def step(self) -> Sound:
        """The next block. It is silent where the text has run out."""
        if self._is_cut:
            return Sound(self.upcoming(), np.zeros(VOICE_BLOCK, np.float32), [])
        if len(self._audio) >= VOICE_BLOCK + _FADE_OUT:
            self._timeline.plan(self._reader.words, self._target(self._lead) + 1)
        while len(self._audio) < VOICE_BLOCK + _FADE_OUT:
            end = self._target(min(self._lead, _CHUNK_BLOCKS)) + _MOST_TRIMMED * (not self._rendered)
            self._render(max(end, self._rendered + _MARGIN))
        sound = Sound(self.upcoming(), self._audio[:VOICE_BLOCK], self._take_words())
        self._audio = self._audio[VOICE_BLOCK:]
        self._block += 1
        self._pieces = 0
        self._timeline.forget(int(self._frame(self._block)))
        self._read()
        return sound

    def cut(self) -> Audio:
        """Stop at once: a block that fades out and is then silent. The reply is then done."""
        fade = self._audio[:_FADE_OUT]
        block = np.zeros(VOICE_BLOCK, np.float32)
        block[: len(fade)] = fade * np.cos(np.linspace(0, np.pi / 2, len(fade))) ** 2
        self._audio, self._is_cut, self._reader.ended = self._audio[:0], True, True
        return block

    def _frame(self, block: float) -> float:
        return self._trimmed + block * self._block_frames

    def _target(self, blocks: int) -> int:
        """The frame to render up to, to have the next few blocks."""
        return math.ceil(self._frame(self._block + blocks)) + _MARGIN

    @property
    def _lead(self) -> int:
        """The blocks that the text must cover. It starts small, since the first sound waits for it."""
        return min(max(self._block, 1), _CHUNK_BLOCKS + 1)

    def _is_short(self) -> bool:
        return self._timeline.reach(self._reader.words, WORDS_AHEAD if self._block else 1) < self._target(self._lead)

    def _read(self) -> None:
        while self._is_short() and self._reader.read():
            pass

    def _render(self, end: int) -> None:
        """Render one frame more than is played, to fade it into the next chunk."""
        self._timeline.plan(self._reader.words, end + 1)
        self._timeline.pad(end + 1)
        audio = self._timeline.render(self._rendered, end + 1)
        if self._rendered:
            audio[:HOP] += (self._overlap - audio[:HOP]) * np.linspace(1, 0, HOP, dtype=np.float32)
        else:
            levels = audio[: _MOST_TRIMMED * HOP].reshape(-1, HOP).std(axis=1)
            self._trimmed = max(int(np.append(levels > _AUDIBLE, True).argmax()) - 1, 0)
            audio = audio[self._trimmed * HOP :]
            audio[:_FADE_IN] *= np.linspace(0, 1, _FADE_IN, dtype=np.float32)
        self._overlap, self._rendered = audio[-HOP:], end
        self._audio = np.concatenate([self._audio, self._resampler.resample_chunk(audio[:-HOP])])

    def _take_words(self) -> list[tuple[str, float]]:
        words, onsets = [], self._timeline.onsets
        while onsets and (offset := (onsets[0][0] - self._frame(self._block)) / self._block_frames) < 1:
            text, self._said = onsets.popleft()[1]
            words.append((text, max(offset, 0) * BLOCK_S))
        return words
