"""One caller's clock: when the model is given its next block, and how far its sound may run ahead of the listener."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bothways.clock import EAR_RATE, VOICE_RATE, Audio

STALL_S = 0.4
"""When a caller's audio is this overdue, the model is played silence until some comes."""
LONGEST_PIECE_S = 1.0
"""Audio is expected again after as long as the last piece lasted, up to this."""
JITTER_S = 0.08
"""How much silence may queue up at the listener."""
QUIET = 0.02
MOST_ACTIONS = 256

Action = Callable[[], object]


class Block(NamedTuple):
    audio: Audio
    due: float
    """When it arrived, or would have if it had not been sent faster than real time."""


class Line:
    """Input runs as fast as it comes while the assistant is quiet, and in real time while it speaks.

    `lead_s` is how often the model decides. The listener holds no more speech than that when it does.
    """

    def __init__(self, block_s: float, lead_s: float, now: float) -> None:
        self._block_s, self._lead_s, self._size = block_s, lead_s, round(block_s * EAR_RATE)
        self._blocks: deque[Block] = deque()
        self._actions: deque[tuple[int, Action]] = deque()
        """Each with the number of blocks that must be gone before it."""
        self._gone = 0
        self._rest = np.zeros(0, np.float32)
        self._silence_at = now + block_s
        self._played_until = self._sound_until = now

    @property
    def waiting_s(self) -> float:
        return len(self._blocks) * self._block_s

    def hear(self, audio: Audio, now: float) -> None:
        if len(audio):
            self._add(audio, now)
            self._silence_at = now + min(len(audio) / EAR_RATE, LONGEST_PIECE_S) + STALL_S

    def flush(self, now: float) -> None:
        """The caller has said that no more is coming, so none is waited for."""
        self._add(np.zeros(-len(self._rest) % self._size, np.float32), now)
        self._silence_at = min(self._silence_at, now + self._block_s)

    def clear(self) -> None:
        """Drop the audio that has come since the last action."""
        kept = max(0, self._actions[-1][0] - self._gone) if self._actions else 0
        self._blocks, self._rest = deque(list(self._blocks)[:kept]), self._rest[:0]

    def then(self, action: Action) -> None:
        """Have `action` done once the model has heard the blocks so far."""
        if len(self._actions) >= MOST_ACTIONS:
            raise ValueError(f"{MOST_ACTIONS} events are already waiting behind audio")
        self._actions.append((self._gone + len(self._blocks), action))

    def action(self) -> Action | None:
        return self._actions.popleft()[1] if self._can_act else None

    def ready_at(self, early: bool) -> float:
        """With `early`, audio that was sent ahead of time need not wait until it is due."""
        if self._can_act:
            return 0
        input_at = (0 if early else self._blocks[0].due) if self._blocks else self._silence_at
        return max(input_at, self._sound_until - self._lead_s)

    def take(self, now: float) -> Block:
        if not self._blocks:
            self._add(np.zeros(self._size - len(self._rest), np.float32), now)
            self._silence_at = max(self._silence_at + self._block_s, now)
        self._gone += 1
        return self._blocks.popleft()

    def shed(self, due_before: float) -> float:
        """Drop overdue blocks, but never the last. Returns their length."""
        return self._drop(lambda block: block.due < due_before, keep=1)

    def catch_up(self, now: float) -> None:
        """While speech holds the input to real time, the only way to gain time is to drop leading quiet."""
        if self._sound_until - self._lead_s > now:
            self._drop(lambda block: bool(np.abs(block.audio).max() < QUIET), keep=2)

    def pace(self, sound: Audio, now: float) -> Audio:
        """What to send of a block's sound: all of it, unless it is silence that would only delay the next reply."""
        start = max(now, self._played_until)
        if not (is_audible := sound.any()):
            sound = sound[: max(0, round((now + self._lead_s + JITTER_S - start) * VOICE_RATE))]
        self._played_until = start + len(sound) / VOICE_RATE
        if is_audible:
            self._sound_until = self._played_until
        return sound

    @property
    def _can_act(self) -> bool:
        return bool(self._actions) and self._actions[0][0] <= self._gone

    def _add(self, audio: Audio, now: float) -> None:
        audio = np.concatenate([self._rest, audio])
        whole = len(audio) // self._size * self._size
        self._rest = audio[whole:]
        for block in audio[:whole].reshape(-1, self._size):
            self._blocks.append(Block(block, max(now, self._blocks[-1].due + self._block_s) if self._blocks else now))

    def _drop(self, is_spare: Callable[[Block], bool], keep: int) -> float:
        gone = self._gone
        while len(self._blocks) > keep and is_spare(self._blocks[0]):
            self._blocks.popleft()
            self._gone += 1
        return (self._gone - gone) * self._block_s
