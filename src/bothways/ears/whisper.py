"""The streaming ear: it re-reads the last few seconds as they grow, so no word is frozen early."""

import re
from collections.abc import Mapping
from difflib import SequenceMatcher

import numpy as np

from bothways.clock import TICK_S, TICKS_PER_BLOCK, Audio
from bothways.ears.cues import Cues, Senses
from bothways.ears.ending import finality
from bothways.ears.mel import BANDS, HISTORY, log_mel
from bothways.ears.reader import Reader
from bothways.ears.voicing import ROWS_PER_TICK, Voicing
from bothways.weights import Matrix

LEAD = 6
"""Ticks kept before the first voiced one."""
LONGEST = 212
"""Ticks in a full window, which is then split at its best pause."""
LONG_PAUSE = 30
"""Quiet ticks after which a window ends, and the next sound begins a new one."""
MOST_TAKEN = 80
NEARER_DB = 6


def plain(text: str) -> str:
    """Words as the backbone reads them: lower case, and without punctuation, which Whisper adds to cut-off phrases."""
    words = re.findall(
        r"(?:(?<!\w)-(?=\d))?[$£€]?\w+(?:(?:'|(?<=\d)[.:,](?=\d))\w+)*[%°]?|[+*/=&]",
        text.lower().replace("\u2019", "'"),
    )
    # A slow "twenty-three" is written "20, 3".
    return re.sub(r"\b([2-9])0 ([1-9])(?=[%°]| (?:degrees|percent|minutes|seconds))", r"\1\2", " ".join(words))


def words_after(taken: list[str], words: list[str]) -> list[str]:
    """What a new reading adds to an earlier one. If the last word was clipped then, it comes again, whole."""
    if not taken:
        return words
    early = words[: len(taken) + 2]
    matcher = SequenceMatcher(None, [plain(word) for word in taken], [plain(word) for word in early], autojunk=False)
    old, new, size = [(0, 0, 0), *matcher.get_matching_blocks()][-2]
    return words[new + size + max(0, len(taken) - old - size - 1) :]


class Ear:
    """One call's hearing."""

    def __init__(
        self,
        reader: Reader,
        voicing: Mapping[str, Matrix],
        ending: Mapping[str, Matrix] | None = None,
        senses: Senses = "all",
    ) -> None:
        self.cues = Cues(senses)
        self._reader, self._voicing, self._ending = reader, Voicing(voicing), ending
        self._finality: float | None = None
        self._taken: list[str] = []
        """Words that were settled in mid-speech. Their sound is still read, since a cut would split a word."""
        self._before = np.zeros(HISTORY, np.float32)
        self._window = np.zeros((0, ROWS_PER_TICK, BANDS), np.float32)
        self._voiced = np.zeros(0, bool)
        self._unread = 0
        self._stitched = ""
        self._draft: list[int] = []

    def read_with(self, reader: Reader) -> None:
        """Use a reader that expects other phrases."""
        self._reader = reader

    @property
    def text(self) -> str:
        """The open words as Whisper wrote them."""
        return " ".join(words_after(self._taken, self._words()))

    def hear(self, block: Audio, talking: bool) -> None:
        mel = log_mel(block, self._before)
        self._before = block[-HISTORY:]
        voiced = [chance > 0.5 for chance in self._voicing.push(mel)]
        levels = 10 * np.log10((10**mel).reshape(TICKS_PER_BLOCK, -1).sum(1))
        self.cues.hear(voiced, levels.tolist(), talking)
        self._window = np.concatenate([self._window, mel.reshape(TICKS_PER_BLOCK, ROWS_PER_TICK, BANDS)])
        self._voiced = np.concatenate([self._voiced, voiced])
        self._unread += TICKS_PER_BLOCK
        if self.cues.quiet >= LONG_PAUSE or not self._voiced.any():
            self._close(len(self._voiced) - LEAD, self._draft)
        if self.cues.wants_reading:
            if split := self._nearer_voice() or (len(self._voiced) > LONGEST and self._best_pause()):
                head = self._read(split)
                rest = self._draft[len(head) :]
                self._close(split, head)
                self._draft = rest
            self._draft, self._unread = self._read(len(self._voiced)), 0
            self.cues.read(plain(self.text), self._finality)

    def settle(self, answered: bool = True) -> str:
        """Hand over the open words and start afresh, keeping any sound that they do not cover."""
        text = self.text
        if answered and self.cues.quiet < 2 and len(words := self._words()) < MOST_TAKEN:
            self._taken = words
        else:
            self._close(len(self._voiced) - self._unread, [])
            self._stitched, self._taken = "", []
        self.cues.settle(answered)
        return text

    def _words(self) -> list[str]:
        return (self._stitched + self._reader.text(self._draft)).split()

    def _read(self, ticks: int) -> list[int]:
        self._finality = None
        if (voiced := self._voiced[:ticks].sum()) < 2:
            return []
        memory = self._reader.encode(self._window[:ticks].reshape(-1, BANDS))
        if self._ending and self.cues.quiet:
            self._finality = finality(self._ending, memory, self.cues.quiet)
        reading = self._reader.read(memory, self._draft)
        # Now and then Whisper gives up after a word. Then it carries on from what it had read a moment ago.
        if len(reading) < voiced * TICK_S and len(reading) + 4 < len(self._draft) and ticks == len(self._voiced):
            return self._reader.read(memory, self._draft, trusted=len(self._draft) - 2)
        return reading

    def _close(self, ticks: int, reading: list[int]) -> None:
        """Drop the window's first `ticks`, whose words are `reading`."""
        self._stitched += self._reader.text(reading)
        self._window, self._voiced, self._draft = self._window[max(ticks, 0) :], self._voiced[max(ticks, 0) :], []

    def _nearer_voice(self) -> int:
        """Where a much louder voice has just come in, or 0. In one window Whisper would follow only the first."""
        levels = np.where(self._voiced, self._window.max(axis=(1, 2)), -np.inf)
        before = max(0, len(levels) - max(self._unread, 2 * TICKS_PER_BLOCK) - 4)
        if self._voiced[:before].sum() < 20 or levels[before:].max() < levels[:before].max() + NEARER_DB / 10:
            return 0
        return before + max(0, int((levels[before:] > levels[:before].max()).argmax()) - 3)

    def _best_pause(self) -> int:
        """The middle of the quietest 200 ms that leaves enough sound on both sides."""
        loudness = self._window.max(axis=(1, 2)) + 2 * self._voiced
        first, last = 75, len(loudness) - 20
        return first + int(np.convolve(loudness, [1, 2, 3, 2, 1], "same")[first:last].argmin())
