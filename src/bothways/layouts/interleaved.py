"""Blocks in the paper's token order, one after another, and back.

    <user> notes, heard words, frame, frame </user> <assistant> anchor, 4 speech tokens </assistant> actions <end>

The anchor is text, PAD while the sound catches up with it, or SILENCE. Notes and heard words are our additions.
"""

from collections.abc import Sequence
from itertools import takewhile
from os.path import commonprefix

from bothways.backbone.tree import Item
from bothways.clock import FRAMES_PER_BLOCK, TICKS_PER_BLOCK
from bothways.layouts.sla import Block
from bothways.layouts.vocabulary import Mark, Vocabulary


def tokens(v: Vocabulary, blocks: Sequence[Block]) -> list[Item]:
    out: list[Item] = []
    heard: list[int] = []
    for block in blocks:
        out += [v[Mark.USER_BEGIN], *(token for note in block.notes for token in note)]
        if block.heard != heard:
            same = len(commonprefix([heard, block.heard]))  # noqa: RUF071
            out += [v[Mark.USER], *[v[Mark.UNHEAR]] * (len(heard) - same), *block.heard[same:]]
            heard = block.heard
        anchor = block.text or [v[Mark.PAD if block.speaking else Mark.SILENCE]]
        out += [*block.frames, v[Mark.USER_END], v[Mark.ASSISTANT_BEGIN], *anchor, *block.speech]
        out += [v[Mark.ASSISTANT_END], *block.actions, v[Mark.ACTION_END]]
    return out


def blocks(v: Vocabulary, items: Sequence[Item]) -> list[Block]:
    stream, out = iter(items), []

    def until(mark: Mark) -> list:
        return list(takewhile(lambda item: item != v[mark], stream))

    heard: list[int] = []
    for _ in stream:
        user, assistant, actions = until(Mark.USER_END), until(Mark.ASSISTANT_END)[1:], until(Mark.ACTION_END)
        block = Block(tuple(user[-FRAMES_PER_BLOCK:]), heard=list(heard), actions=actions)
        for token in user[:-FRAMES_PER_BLOCK]:
            if (mark := v.mark(token)) is Mark.USER:
                target = block.heard
            elif mark is Mark.UNHEAR:
                block.heard.pop()
            elif mark is not None:
                block.notes.append(target := [token])
            else:
                target.append(token)
        anchor, block.speech = assistant[:-TICKS_PER_BLOCK], tuple(assistant[-TICKS_PER_BLOCK:])
        block.speaking = anchor != [v[Mark.SILENCE]]
        block.text = [token for token in anchor if v.mark(token) not in (Mark.SILENCE, Mark.PAD)]
        heard = block.heard
        out.append(block)
    return out
