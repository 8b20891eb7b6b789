"""BayLing-Duplex's layout: blocks of user speech, assistant text and assistant speech, with nothing between them.

    user x 10, text x 5, speech x 10 | user x 10, text x 5, speech x 10 | ...

The text channel reads SILENCE ... ASSISTANT, the words, PAD ..., EPAD, SILENCE ... A block hears one stretch of time,
and its text and speech belong to the next. `Layout.program` is the order, for training and decoding alike.
"""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bothways.backbone.sequence import GREEDY, Head, Input, Program, Sampling, Slot

_SLACK = 1e-6
"""So that a time on a token's border stays on it."""


@dataclass(frozen=True)
class Ratio:
    """Tokens of each channel in a block. The paper's N:M:N has more speech tokens here if the voice is faster."""

    user: int = 10
    text: int = 5
    speech: int = 10
    user_hz: float = 12.5
    lead: int = 0
    """For a voice that reads the text: with fewer text slots than this left in a block, it starts in the next."""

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


class Laid(NamedTuple):
    """A training sequence. The tokens that are not `chosen` are forced, and have no loss."""

    tokens: np.ndarray
    chosen: np.ndarray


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
        self, heard: Sequence[Input], state: State, before: Sequence[Input] = (), forced: Sequence[int] = ()
    ) -> Program:
        """One block, given the ear's codes. Its text begins with `forced`.

        In silence, the last token of the block `before` it is the guess for its speech.
        """
        ratio, user = self.ratio, [self.ids.user[int(code)] for code in heard]
        quiet = int(before[-1]) if before else None

        def next_slot(chosen: Sequence[int]) -> Slot | None:
            done = len(chosen)
            now = self.after(chosen[min(done, ratio.text) - 1]) if done else state
            if done < ratio.text:
                head = Head([forced[done]]) if done < len(forced) else self._heads[now]
                return Slot(() if done else user, head, self.sampling, self._guesses.get(now))
            if done < ratio.text + ratio.speech:
                return Slot((), self._speech, self.sampling, quiet if now is State.SILENT else None)
            return None

        return next_slot

    def read(self, state: State, text: Sequence[int]) -> tuple[State, list[Cue]]:
        """What a block's text asks of the voice, and the state after it."""
        ids, cues = self.ids, [] if state is State.SILENT else [Cue()]
        for slot, token in enumerate(text):
            if token == ids.assistant:
                cues.append(Cue(opens=self._first_sound(slot) * self.slot_s))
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

    def onset(self, start: float) -> float:
        """When a reply that is due at `start` begins to sound."""
        return self.ratio.block_s + self._first_sound(self.opening(start)) * self.slot_s if self.ratio.lead else start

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

    def sequence(self, user: Sequence[int], speech: Sequence[int], turns: Sequence[Turn]) -> Laid:
        """From the codes of two tracks that begin together. Silence has codes like any sound.

        The assistant's track is shifted by a block, so it must be a block longer for all of the user's to be used.
        """
        ratio = self.ratio
        blocks = max(0, min(len(user) // ratio.user, len(speech) // ratio.speech - 1))
        return self._replay([], State.SILENT, user, self.text_channel(turns, blocks), speech[ratio.speech :])

    def turn_based(self, heard: Sequence[int], speech: Sequence[int], text: Sequence[int]) -> Laid:
        """One exchange without the clock: all of the user's turn and ASSISTANT, then blocks that hear nothing."""
        ids, ratio = self.ids, self.ratio
        blocks = max(-(-len(speech) // ratio.speech), -(-(len(text) + 1) // ratio.text))
        words = [*text, *[ids.pad] * (blocks * ratio.text - len(text) - 1), ids.epad]
        return self._replay(
            self.prompt(heard), State.WRITING, (), words, [*speech, *[speech[-1]] * ratio.speech * blocks]
        )

    def prompt(self, heard: Sequence[int]) -> list[int]:
        """What a turn-based model answers."""
        return [*(self.ids.user[code] for code in heard), self.ids.assistant]

    def weigh(self, laid: Laid, weights: Weights) -> np.ndarray:
        """The weight of each token in the loss."""
        ids, tokens = self.ids, laid.tokens
        kinds = [~laid.chosen, tokens == ids.silence, (tokens == ids.assistant) | (tokens == ids.epad)]
        return np.select(kinds, [0, weights.silence, weights.role], 1).astype(np.float32)

    def _first_sound(self, opening: int) -> int:
        left = -(opening + 1) % self.ratio.text
        return opening + 1 + (left if left < self.ratio.lead else 0)

    def _replay(
        self, tokens: list[int], state: State, user: Sequence[int], text: Sequence[int], speech: Sequence[int]
    ) -> Laid:
        """`tokens`, and then what decoding would make if it chose this text and speech."""
        ratio, chosen = self.ratio, [False] * len(tokens)
        for block in range(len(text) // ratio.text):
            first, words = self.program(_part(user, block, ratio.user), state)(()), _part(text, block, ratio.text)
            assert first
            tokens += (
                *map(int, first.feed),
                *words,
                *(self.ids.speech[code] for code in _part(speech, block, ratio.speech)),
            )
            chosen += [False] * len(first.feed) + [True] * (ratio.text + ratio.speech)
            state = self.after(words[-1])
        return Laid(np.array(tokens, np.int32), np.array(chosen, bool))


def _part(channel: Sequence[int], block: int, size: int) -> Sequence[int]:
    return channel[block * size : (block + 1) * size]
