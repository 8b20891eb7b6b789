"""Wrong timings of a dialogue, for DPO. Early ones are rejected as well as late ones, or cutting in would win."""

import random
from collections.abc import Iterator
from dataclasses import replace

from bothways.clock import BLOCK_S, block_at
from bothways.dialogue import Dialogue, Reply
from bothways.train.sla_examples import moved

LATE_BLOCKS, EARLY_BLOCKS = (4, 12), (3, 10)


def mistimings(dialogue: Dialogue, rng: random.Random) -> Iterator[tuple[int, Dialogue, int]]:
    """The block in which a turn rightly changes or goes on, the dialogue up to a wrong change, and that one's block."""
    for index, reply in enumerate(dialogue.assistant):
        free = block_at(dialogue.assistant[index - 1].end) + 2 if index else 0
        for right, wrong, block in (*_starts(reply, free, rng), *_stops(reply, dialogue, rng)):
            actions = [action for action in dialogue.actions if block_at(action.t) < min(right, block)]
            yield right, replace(dialogue, assistant=[*dialogue.assistant[:index], wrong], actions=actions), block


def _starts(reply: Reply, free: int, rng: random.Random) -> Iterator[tuple[int, Reply, int]]:
    if reply.due is not None and (right := block_at(reply.start)) == block_at(reply.due):
        for shift in (rng.randint(*LATE_BLOCKS), -rng.randint(*EARLY_BLOCKS)):
            if right + shift >= free:
                yield right, Reply(moved(reply.words, shift * BLOCK_S), None), right + shift


def _stops(reply: Reply, dialogue: Dialogue, rng: random.Random) -> Iterator[tuple[int, Reply, int]]:
    """Late after an interruption, and needless after words that were talked through."""
    last = reply.words[-1].end - BLOCK_S
    if reply.stop is not None and reply.stop_due is not None and block_at(reply.stop) == block_at(reply.stop_due):
        if (late := reply.stop + rng.randint(*LATE_BLOCKS) * BLOCK_S) < last:
            yield _stop_block(reply, reply.stop), replace(reply, stop=late), _stop_block(reply, late)
    elif reply.stop is None:
        for t in (speech.end + BLOCK_S for speech in dialogue.user if reply.start < speech.start < speech.end < last):
            yield _stop_block(reply, t), replace(reply, stop=t), _stop_block(reply, t)


def _stop_block(reply: Reply, t: float) -> int:
    """The first whose anchor is SILENCE, if the reply stops at `t`."""
    return block_at(reply.start) + block_at(t - reply.start) + 1
