"""One reply's sound in BayLing's layout, a block at a time: from its text by Piper, or from its codes by a vocoder."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bothways.clock import BLOCK_S, TICKS_PER_BLOCK, VOICE_RATE, Audio
from bothways.engine.parts import Text, Vocoder
from bothways.layouts.bayling import Cue
from bothways.voices.phones import SILENT
from bothways.voices.speech import Sound, Speech

FINISHING_STEPS = 3
"""EPAD cuts a reply, unless it is within this many steps of 160 ms of its end."""
BYTES_PER_S = 16
"""The pace of speech in UTF-8, which is about the same for English and Chinese."""
_FADE = np.cos(np.linspace(0, np.pi / 2, round(0.015 * VOICE_RATE), dtype=np.float32)) ** 2
_WHOLE_WORDS = re.compile(r".*[\s\u3000-\u9fff\uff00-\uffef]", re.DOTALL)


@dataclass
class Spoken:
    """Times count from the start of the block. The sound of a reply's last block may run past its end."""

    audio: Audio
    words: list[tuple[str, float]] = field(default_factory=list)
    codes: list[int] = field(default_factory=list)
    """From a voice that writes the speech tokens itself: those from the start of the block."""
    status: str | None = None
    """How the reply ended, if it did."""


def faded(audio: Audio, at: int) -> Audio:
    """Up to a short fade from sample `at`."""
    tail = audio[at : at + len(_FADE)]
    return np.concatenate([audio[:at], tail * _FADE[: len(tail)]])


class Wording:
    """A reply's text as its tokens come. A character that spans tokens waits for the last of them."""

    def __init__(self, text: Text) -> None:
        self._text, self._tokens = text, list[int]()

    def add(self, tokens: Sequence[int]) -> str:
        self._tokens += tokens
        if (piece := self._text.decode(self._tokens)).endswith("\ufffd") and len(self._tokens) < 16:
            return ""
        self._tokens = []
        return piece


class PhoneMouth:
    """Piper reads the text, and the phones that it sounds are the speech tokens."""

    def __init__(self, speech: Speech, text: Text, block_s: float) -> None:
        self._speech, self._wording, self._steps = speech, Wording(text), round(block_s / BLOCK_S)

    def speak(self, cue: Cue, codes: Sequence[int]) -> Spoken:
        speech = self._speech
        speech.write(self._wording.add(cue.text))
        if cue.written or cue.closes is not None:
            speech.end()
        first = _steps(cue.opens or 0)
        last = self._steps if cue.closes is None else max(first, _steps(cue.closes))
        sounds = self._take(last - first)
        phones = [SILENT] * first * TICKS_PER_BLOCK + [token for sound in sounds for token in sound.tokens]
        rest = self._take(0 if cue.closes is None else FINISHING_STEPS)
        audio = np.concatenate([_silence(first * BLOCK_S), *(sound.audio for sound in (*sounds, *rest))])
        if cue.closes is None or speech.done:
            return Spoken(audio, _words([*sounds, *rest], first), phones, "done" if speech.done else None)
        return Spoken(faded(audio, round(last * BLOCK_S * VOICE_RATE)), _words(sounds, first), phones, "interrupted")

    def _take(self, steps: int) -> list[Sound]:
        return [self._speech.step() for _ in range(steps) if not self._speech.done]


class CodecMouth:
    """Codes say nothing of words, so their times are guessed from `BYTES_PER_S`, and so is whether EPAD cut any off."""

    def __init__(self, vocoder: Vocoder, seed: int, text: Text, block_s: float) -> None:
        self._vocoding, self._wording, self._block_s = vocoder.open(seed), Wording(text), block_s
        self._lag_s, self._audio = vocoder.lag_s, _silence(vocoder.lag_s)
        self._unsaid, self._said_bytes, self._spoken_s = "", 0, 0.0

    def speak(self, cue: Cue, codes: Sequence[int]) -> Spoken:
        self._unsaid += self._wording.add(cue.text)
        self._spoken_s += (self._block_s if cue.closes is None else cue.closes) - (cue.opens or 0)
        sounds = [self._vocoding.push(codes)] if codes else []
        if cue.closes is not None:
            sounds.append(self._vocoding.flush())
        self._audio = np.concatenate([self._audio, *sounds])
        piece = self._take_words(cue)
        words = [(piece.strip(), (cue.opens or 0) + self._lag_s)] if piece.strip() else []
        if cue.closes is not None:
            return Spoken(self._audio, words, status="interrupted" if self._unsaid.strip() else "done")
        audio, self._audio = np.split(self._audio, [round(self._block_s * VOICE_RATE)])
        return Spoken(audio, words)

    def _take_words(self, cue: Cue) -> str:
        slack = 1 if cue.closes is None else 1.35
        room = max(0, round(slack * BYTES_PER_S * self._spoken_s) - self._said_bytes)
        piece = self._unsaid.encode()[:room].decode(errors="ignore")
        if piece != self._unsaid or not (cue.written or cue.closes is not None):
            piece = whole[0] if (whole := _WHOLE_WORDS.match(piece)) else ""
        self._unsaid, self._said_bytes = self._unsaid[len(piece) :], self._said_bytes + len(piece.encode())
        return piece


def _steps(seconds: float) -> int:
    return math.ceil(seconds / BLOCK_S - 1e-6)


def _silence(seconds: float) -> Audio:
    return np.zeros(round(seconds * VOICE_RATE), np.float32)


def _words(sounds: Sequence[Sound], first: int) -> list[tuple[str, float]]:
    return [(word, step * BLOCK_S + t) for step, sound in enumerate(sounds, first) for word, t in sound.words]
