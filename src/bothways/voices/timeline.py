"""The frames of one reply, planned a few words at a time."""

from collections import deque

import numpy as np

from bothways.clock import Audio
from bothways.voices.network import CONTEXT, HOP, Frames, Latent, Network
from bothways.voices.phones import SILENT, token_of
from bothways.voices.reader import Word, Written

WORDS_AHEAD = 2
"""A word's sound is settled once this many words, or a clause end, follow it."""
_WORDS_BEHIND = 3
_MOST_WORDS = 8
_PAUSE_S = {"": 0.0, ",": 0.08, ".": 0.24, "?": 0.28, "!": 0.24}
_PHONE_S = 0.07
_NOISE_FRAMES = 384


class Timeline:
    """Frames are numbered from the start of the reply, and those before `end` are settled."""

    def __init__(self, network: Network, seed: int) -> None:
        self.end = 0
        self.sound_end = 0
        self.onsets: deque[tuple[int, Written]] = deque()
        self._network = network
        self._per_second = network.rate / HOP
        self._noise = np.random.default_rng(seed % 2**64).standard_normal((network.channels, _NOISE_FRAMES), np.float32)
        self._first = 0
        self._latent = self._draft = np.zeros((network.channels, 0), np.float32)
        self._tokens: list[int] = []
        self._gains: list[float] = []
        self._behind: deque[Word] = deque(maxlen=_WORDS_BEHIND)

    def reach(self, words: list[Word], ahead: int) -> float:
        """About how far the waiting words would settle the frames."""
        ready = max([len(words) - ahead, 0, *(i + 1 for i, word in enumerate(words) if word.pause)])
        return self.end + self._per_second * sum(len(w.phones) * _PHONE_S + _PAUSE_S[w.pause] for w in words[:ready])

    def token_at(self, frame: int, words: list[Word]) -> int:
        """A frame's speech token, guessed from the waiting words if it is not settled."""
        if frame < self.end:
            return self._tokens[frame - self._first]
        seconds = (frame - self.end) / self._per_second
        for word in words:
            if (index := int(seconds / _PHONE_S)) < len(word.phones):
                return token_of(word.phones[index]) if seconds >= 0 else SILENT
            seconds -= len(word.phones) * _PHONE_S + _PAUSE_S[word.pause]
        return SILENT

    def plan(self, words: list[Word], until: int) -> None:
        """Take words from the front of `words` until the frames reach `until`, or no word is left."""
        while words and self.end < until:
            size = next((i + 1 for i, word in enumerate(words[:_MOST_WORDS]) if word.pause), _MOST_WORDS)
            window = words[:size]
            sounds = self._network.encode([*self._behind, *window])[-len(window) :]
            is_clause = bool(window[-1].pause)
            while sounds and (
                is_clause or len(sounds) > WORDS_AHEAD or (self.end < until and len(sounds) == len(words))
            ):
                self._settle(words.pop(0), sounds.pop(0))
            self._draft = self._sample(sounds)

    def pad(self, until: int) -> None:
        """Fill with silence up to a frame."""
        if (count := until - self.end) > 0:
            last = self._latent[:, -1:] if self.end else self._noise[:, :1]
            self._append(np.repeat(last, count, axis=1), [SILENT] * count, 0.0)

    def render(self, start: int, end: int) -> Audio:
        """The sound of settled frames. Earlier ones cannot be rendered afterwards."""
        low, high = start - self._first, end - self._first
        if not any(self._gains[low:high]):
            return np.zeros((end - start) * HOP, np.float32)
        context = max(low - CONTEXT, 0)
        latent = np.hstack([self._latent, self._draft])[:, context : high + CONTEXT]
        gains = np.interp(np.arange(low * HOP + 1, high * HOP + 1) / HOP - 1, np.arange(len(self._gains)), self._gains)
        return self._network.render(latent, low - context, high - context) * gains.astype(np.float32)

    def forget(self, before: int) -> None:
        """Drop the frames that nothing from `before` onwards needs."""
        count = max(before - CONTEXT - self._first, 0)
        self._first += count
        self._latent = self._latent[:, count:]
        del self._tokens[:count], self._gains[:count]

    def _settle(self, word: Word, sound: Frames) -> None:
        voiced = np.flatnonzero(sound.tokens)
        if word.written:
            self.onsets.append((self.end + int(voiced[0]), word.written))
        self._append(self._sample([sound]), sound.tokens.tolist(), 1.0)
        self.sound_end = self.end
        self.pad(self.end + round(_PAUSE_S[word.pause] * self._per_second))
        self._behind.append(word)
        if word.pause not in ("", ","):
            self._behind.clear()

    def _sample(self, sounds: list[Frames]) -> Latent:
        """Latents that would follow the settled frames. The noise depends only on a frame's number."""
        if not sounds:
            return self._latent[:, :0]
        mean, spread = np.hstack([s.mean for s in sounds]), np.hstack([s.spread for s in sounds])
        return mean + spread * self._noise.take(self.end + np.arange(mean.shape[1]), axis=1, mode="wrap")

    def _append(self, latent: Latent, tokens: list[int], gain: float) -> None:
        self._latent = np.hstack([self._latent, latent])
        self._tokens += tokens
        self._gains += [gain] * len(tokens)
        self.end += len(tokens)
