"""Scripted calls for random weights. The network does all its work, and then the script's token replaces its choice.

Layouts and their guesses are the real ones and never see the script. Words and speech tokens are random, so a guess is
right only where a conversation really repeats itself: silence, padding, and the fixed parts of a tool call.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from bothways.backbone.sequence import Context, Input, Pick, Sampling, Stream
from bothways.clock import BLOCK_S, FRAMES_PER_BLOCK, TICKS_PER_BLOCK
from bothways.layouts import bayling, interleaved
from bothways.layouts.form import Form
from bothways.layouts.program import Decoder, Heads
from bothways.layouts.sla import Block
from bothways.layouts.vocabulary import Mark

CONTEXT = 2000
LIMIT = CONTEXT + 48
SAMPLING = Sampling(0.8, 0.8)
TOKENS_PER_S = 3.5
"""Of text, in speech."""


class Scripted:
    """A context in which every block begins at position CONTEXT. Without `real` it only reads the script."""

    def __init__(self, items: Sequence[Any]) -> None:
        self.items = items
        self.real: Context | None = None
        self.began: int | None = None
        self.stream = Stream(self, 2 * len(items), 0)

    def run(self, start: int, inputs: Sequence[Input], picks: Sequence[Pick]) -> list[int]:
        if self.began is None:
            self.began = start
        if self.real:
            shift = CONTEXT - self.began
            self.real.run(start + shift, inputs, [Pick(pick[0] + shift, *pick[1:]) for pick in picks])
        return [self.items[min(pick.position + 1, len(self.items) - 1)] for pick in picks]

    def close(self) -> None:
        if self.real:
            self.real.close()


class Caller(NamedTuple):
    script: Scripted
    step: Callable[[], Sequence[int]]
    """Runs the next block, and gives the speech codes that are to be heard."""
    plain: list[list[tuple[int, range | None]]]
    """For each block, the plain loop's passes: how many tokens it feeds, and among which it then samples."""


class Scripts(Protocol):
    block_s: float

    def caller(self, rng: random.Random, blocks: int, busiest: bool) -> Caller:
        """A conversation, or with `busiest` nothing but the layout's most costly kind of block."""


def _exchanges(rng: random.Random, seconds: float) -> Iterator[tuple[float, float, float]]:
    """When the user begins, when the reply does, and when that ends. The assistant speaks half of the time."""
    end = 0.0
    while end < seconds:
        asks = end + rng.uniform(0.5, 3)
        answers = asks + rng.uniform(1.5, 5) + 0.8
        yield asks, answers, (end := answers + rng.uniform(2, 10))


class BayLing:
    """With the released model's token ids."""

    block_s = bayling.PAPER.block_s

    def __init__(self) -> None:
        self._words, codes = range(151_329), range(152_353, 168_736)
        ids = bayling.Ids(168_736, 151_337, 168_737, 168_738, codes, codes, np.arange(len(self._words)))
        self._layout = bayling.Layout(ids, sampling=SAMPLING)

    def caller(self, rng: random.Random, blocks: int, busiest: bool) -> Caller:
        layout, ratio, seconds = self._layout, self._layout.ratio, (blocks + 2) * self.block_s
        spans = [(0.0, 0.0, 2 * seconds)] if busiest else _exchanges(rng, seconds)
        turns = [
            bayling.Turn(start, end, rng.choices(self._words, k=round((end - start) * TOKENS_PER_S)))
            for _, start, end in spans
        ]
        user, speech = (rng.choices(range(len(layout.ids.speech)), k=(blocks + 1) * ratio.user) for _ in range(2))
        script = Scripted(layout.sequence(user, speech, turns).tokens.tolist())

        def steps() -> Iterator[Sequence[int]]:
            state, chosen = bayling.State.SILENT, list[int]()
            for at in range(0, len(user), ratio.user):
                chosen = script.stream.run(layout.program(user[at : at + ratio.user], state, chosen))
                state, cues = layout.read(state, chosen[: ratio.text])
                yield [token - layout.ids.speech.start for token in chosen[ratio.text :]] if cues else ()

        among = [self._words] * ratio.text + [layout.ids.speech] * ratio.speech + [None]
        plain = list(zip([ratio.user] + [1] * (len(among) - 1), among, strict=True))
        return Caller(script, steps().__next__, [plain] * blocks)


class Sla:
    """The paper's order, with Step-Audio 2's numbers of text and speech tokens."""

    block_s = BLOCK_S

    def __init__(self, width: int, text_tokens: int = 151_648, speech_tokens: int = 6561) -> None:
        self._order = order = interleaved.Order(Form(), text_tokens)
        self._heads = Heads(order, speech_tokens=speech_tokens)
        self._words, self._codes = range(text_tokens), range(order.first_speech, order.first_speech + speech_tokens)
        self._frames = list(np.random.default_rng(0).normal(0, 0.02, (FRAMES_PER_BLOCK, width)).astype(np.float32))

    def caller(self, rng: random.Random, blocks: int, busiest: bool) -> Caller:
        scripted = self._blocks(rng, blocks, busiest)
        script = Scripted(self._order.encode(scripted, interleaved.Weights())[0])
        decoder = Decoder(self._heads, script.stream, SAMPLING)

        def step() -> Sequence[int]:
            block = decoder.step(self._frames)
            return block.speech if block.speaking else ()

        return Caller(script, step, [self._plain(block) for block in scripted])

    def _blocks(self, rng: random.Random, count: int, busiest: bool) -> list[Block]:
        """Both sides are transcribed on the action channel, and every second request makes a tool call."""
        order, budget = self._order, self._order.form.action_budget
        blocks = [Block((b"",) * FRAMES_PER_BLOCK) for _ in range(count)]
        for times in [(0.0, 0.0, 2 * count * BLOCK_S)] if busiest else _exchanges(rng, count * BLOCK_S):
            asks, answers, ends = (round(t / BLOCK_S) for t in times)
            text = [*rng.choices(self._words, k=round((ends - answers) * BLOCK_S * TOKENS_PER_S)), order[Mark.END]]
            for index, block in enumerate(blocks[answers:ends]):
                block.speaking, block.text = True, text[index : index + 1]
                block.speech = tuple(rng.choices(self._codes, k=TICKS_PER_BLOCK))
            for block in blocks[asks:ends]:
                block.actions = rng.choices(self._words, k=rng.random() < TOKENS_PER_S * BLOCK_S)
            for block in blocks[answers : answers + 1]:
                block.actions += [order[Mark.RESPONSE], *(self._call(rng) if rng.random() < 0.5 else ())]
        waiting: list[int] = []
        for block in blocks:
            waiting += block.actions
            while busiest and len(waiting) < budget:
                waiting += self._call(rng)
            block.actions, waiting = waiting[:budget], waiting[budget:]
        return blocks

    def _call(self, rng: random.Random) -> list[int]:
        """A plan, and `{"function": "NAME", "arguments": {"KEY": "VALUE"}}` for one of fifty tools."""
        order, tool = self._order, 100 + 4 * rng.randrange(50)
        plan, value = rng.choices(self._words, k=rng.randint(6, 14)), rng.choices(self._words, k=rng.randint(1, 4))
        json = [0, 1, 2, 3, tool, tool + 1, tool + 2, 4, 3, 5, 2, 6, tool + 3, 2, 3, *value, 7]
        return [order[Mark.PLAN], *plan, order[Mark.CALL_BEGIN], *json, order[Mark.CALL_END]]

    def _plain(self, block: Block) -> list[tuple[int, range | None]]:
        """Borders are fed with the tokens beside them."""
        text = range(self._codes.start)
        actions = min(len(block.actions) + 1, self._order.form.action_budget)
        sounds = [(1, self._codes)] * TICKS_PER_BLOCK
        return [(FRAMES_PER_BLOCK + 4, text), *sounds, (2, text), *[(1, text)] * (actions - 1)]
