"""BayLing-Duplex's layout: blocks of user speech, assistant text and assistant speech, with nothing between them.

    user x 10, text x 5, speech x 10 | user x 10, text x 5, speech x 10 | ...

The text channel reads SILENCE ... ASSISTANT, the words, PAD ..., EPAD, SILENCE ... A block hears one stretch of time,
and its text and speech belong to the next. `Layout.program` is the order, for training and decoding alike.
"""

import enum
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bothways.backbone.sequence import GREEDY, Head, Program, Sampling, Slot

_SLACK = 1e-6
"""So that a time on a token's border stays on it."""


@dataclass(frozen=True)
class Ratio:
    """Tokens of each channel in a block. The paper's N:M:N has more speech tokens here if the voice is faster."""

    user: int = 10
    text: int = 5
    speech: int = 10
    user_hz: float = 12.5

    @property
    def block_s(self) -> float:
        return self.user / self.user_hz

    @property
    def tokens(self) -> int:
        return self.user + self.text + self.speech


PAPER = Ratio()


@dataclass(frozen=True)
class Ids:
    """Where a model keeps its tokens. `user` and `speech` hold the codes in order, and may be the same range."""

    silence: int
    assistant: int
    pad: int
    epad: int
    user: range
    speech: range
    text: Sequence[int] | np.ndarray
    """All that a reply may be written in."""


@dataclass(frozen=True)
class Weights:
    """In the loss. Other text and the assistant's speech weigh 1, and the user's speech nothing."""

    silence: float = 0.1
    role: float = 10.0
    """ASSISTANT and EPAD."""


WEIGHTED, EQUAL = Weights(), Weights(1.0, 1.0)


class Turn(NamedTuple):
    """A reply's text, and when it sounds. If it is `cut`, the text that finds no room before its end is dropped."""

    start: float
    end: float
    text: Sequence[int]
    cut: bool = False


class State(enum.Enum):
    SILENT = enum.auto()
    WRITING = enum.auto()
    SPEAKING = enum.auto()
    """The text is complete."""


@dataclass
class Cue:
    """One reply's share of a block. Times count from the start of the block's sound."""

    opens: float | None = None
    text: list[int] = field(default_factory=list)
    written: bool = False
    closes: float | None = None


class Layout:
    """`eagerness` is taken from the logit of SILENCE."""

    def __init__(self, ids: Ids, ratio: Ratio = PAPER, sampling: Sampling = GREEDY, eagerness: float = 0.0) -> None:
        self.ids, self.ratio, self.sampling = ids, ratio, sampling
        self.slot_s = ratio.block_s / ratio.text
        self._speech = Head(ids.speech)
        self._heads = {
            State.SILENT: Head([ids.silence, ids.assistant], {ids.silence: -eagerness}),
            State.WRITING: Head(np.append(ids.text, [ids.pad, ids.epad])),
            State.SPEAKING: Head([ids.pad, ids.epad]),
        }
        self._guesses = {State.SILENT: ids.silence, State.SPEAKING: ids.pad}
        self._states = {ids.silence: State.SILENT, ids.epad: State.SILENT, ids.pad: State.SPEAKING}

    def after(self, token: int) -> State:
        """The state after a token of the text channel."""
        return self._states.get(token, State.WRITING)

    def program(
        self, heard: Sequence[int], state: State, before: Sequence[int] = (), forced: Sequence[int] = ()
    ) -> Program:
        """One block, given the ear's codes. In silence, the speech tokens `before` it are the guess for its own."""
        ratio, user = self.ratio, [self.ids.user[code] for code in heard]

        def next_slot(chosen: Sequence[int]) -> Slot | None:
            done = len(chosen)
            now = self.after(chosen[min(done, ratio.text) - 1]) if done else state
            if done < ratio.text:
                head = Head([forced[done]]) if done < len(forced) else self._heads[now]
                return Slot(() if done else user, head, self.sampling, self._guesses.get(now))
            if done < ratio.text + ratio.speech:
                return Slot((), self._speech, self.sampling, before[-1] if before and now is State.SILENT else None)
            return None

        return next_slot

    def read(self, state: State, text: Sequence[int]) -> tuple[State, list[Cue]]:
        """What a block's text asks of the voice, and the state after it."""
        ids, cues = self.ids, [] if state is State.SILENT else [Cue()]
        for slot, token in enumerate(text):
            if token == ids.assistant:
                cues.append(Cue(opens=(slot + 1) * self.slot_s))
            elif token == ids.epad:
                cues[-1].closes = slot * self.slot_s
            elif token == ids.pad:
                cues[-1].written = True
            elif token != ids.silence:
                cues[-1].text.append(token)
        return self.after(text[-1]), cues

    def opening(self, start: float) -> int:
        """Equation 2: the slot of ASSISTANT. Half slots round down here and up in `closing`, to hold all the sound."""
        ratio = self.ratio
        return math.floor((start - ratio.block_s) * ratio.user_hz + _SLACK) * ratio.text // ratio.user - 1

    def closing(self, end: float) -> int:
        """Equation 3: the slot of EPAD."""
        ratio = self.ratio
        return -(-math.ceil((end - ratio.block_s) * ratio.user_hz - _SLACK) * ratio.text // ratio.user)

    def text_channel(self, turns: Sequence[Turn], blocks: int) -> list[int]:
        """A whole reply's EPAD waits for its last word, unless the next reply is due."""
        ids, channel = self.ids, list[int]()
        for index, turn in enumerate(turns):
            first = max(self.opening(turn.start), len(channel))
            last = max(self.closing(turn.end), first + 1 + (0 if turn.cut else len(turn.text)))
            if index + 1 < len(turns):
                last = max(min(last, self.opening(turns[index + 1].start) - 1), first + 1)
            channel += [*[ids.silence] * (first - len(channel)), ids.assistant, *turn.text[: last - first - 1]]
            channel += [*[ids.pad] * (last - len(channel)), ids.epad]
        slots = blocks * self.ratio.text
        return channel[:slots] + [ids.silence] * (slots - len(channel))

    def sequence(
        self, user: Sequence[int], speech: Sequence[int], turns: Sequence[Turn], weights: Weights = WEIGHTED
    ) -> tuple[list[int], list[float]]:
        """Tokens and their weights, from the codes of two tracks that begin together. Silence has codes like any sound.

        The assistant's track is shifted by a block, so it must be a block longer for all of the user's to be used.
        """
        ratio = self.ratio
        blocks = min(len(user) // ratio.user, len(speech) // ratio.speech - 1)
        text, state = self.text_channel(turns, max(blocks, 0)), State.SILENT
        weighed: list[tuple[int, float]] = []
        for block in range(blocks):
            words = _part(text, block, ratio.text)
            sounds = [self.ids.speech[code] for code in _part(speech, block + 1, ratio.speech)]
            weighed += self._replay(self.program(_part(user, block, ratio.user), state), [*words, *sounds], weights)
            state = self.after(words[-1])
        return [token for token, _ in weighed], [weight for _, weight in weighed]

    def turn_based(
        self, heard: Sequence[int], speech: Sequence[int], text: Sequence[int]
    ) -> tuple[list[int], list[float]]:
        """One exchange without the clock: all of the user's turn and ASSISTANT, then blocks that hear nothing."""
        ids, ratio = self.ids, self.ratio
        blocks = max(len(speech) // ratio.speech, -(-(len(text) + 1) // ratio.text))
        words = [*text, *[ids.pad] * (blocks * ratio.text - len(text) - 1), ids.epad]
        sounds = [ids.speech[code] for code in (*speech, *[speech[-1]] * (blocks * ratio.speech - len(speech)))]
        weighed = [(token, 0.0) for token in self.prompt(heard)]
        for block in range(blocks):
            chosen = [*_part(words, block, ratio.text), *_part(sounds, block, ratio.speech)]
            weighed += self._replay(self.program((), State.WRITING), chosen, EQUAL)
        return [token for token, _ in weighed], [weight for _, weight in weighed]

    def prompt(self, heard: Sequence[int]) -> list[int]:
        """What a turn-based model answers."""
        return [*(self.ids.user[code] for code in heard), self.ids.assistant]

    def _replay(self, program: Program, chosen: list[int], weights: Weights) -> Iterator[tuple[int, float]]:
        ids = self.ids
        special = {ids.silence: weights.silence, ids.assistant: weights.role, ids.epad: weights.role}
        for done, token in enumerate(chosen):
            slot = program(chosen[:done])
            assert slot is not None
            for fed in slot.feed:
                yield int(fed), 0.0
            yield token, special.get(token, 1.0)


def _part(channel: Sequence[int], block: int, size: int) -> Sequence[int]:
    return channel[block * size : (block + 1) * size]
