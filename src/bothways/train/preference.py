"""BayLing-Duplex's timing DPO: pairs that share the user's sound and the reply's words, and differ only in when.

The paper rejects late starts and late stops. Early starts and false stops are rejected here too, or the cheapest way
to win every pair would be to cut in. A timing's likelihood is that of its turn decisions in the blocks that are drawn.
"""

import random
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from bothways.layouts.vocabulary import Mark, Vocabulary
from bothways.train import lora
from bothways.train.backbone import Objective, Row, Trainee
from bothways.train.lessons import Lesson
from bothways.train.loop import Losses
from bothways.train.losses import dpo

BETA = 0.5
SFT_WEIGHT = 0.5
RATE = 3e-5
Timing = list[tuple[int, bool]]
"""Blocks, each with whether the turn changes in it."""


def pairs(is_due: Sequence[bool], rng: random.Random) -> Iterator[tuple[Timing, Timing]]:
    """Preferred and rejected timings of the blocks up to one change of turn, or of some that should have none."""

    def changing_at(block: int) -> Timing:
        return [(index, index == block) for index in range(min(block + 1, len(is_due)))]

    due = [*is_due, True].index(True)
    if due:
        yield changing_at(due), changing_at(rng.randrange(due))
    if due < len(is_due):
        yield changing_at(due), changing_at(rng.randint(due + 1, len(is_due)))


def stretches(lessons: Sequence[tuple[int, Lesson]], v: Vocabulary) -> Iterator[list[tuple[int, Lesson]]]:
    """A row's turn decisions, cut wherever a change of turn has come."""
    stretch: list[tuple[int, Lesson]] = []
    for slot, lesson in lessons:
        if lesson.slot.among[1] in (v[Mark.START], v[Mark.STOP]):
            last = stretch[-1][1] if stretch else lesson
            if last.slot.among != lesson.slot.among or _is_due(last) > _is_due(lesson):
                yield stretch
                stretch = []
            stretch.append((slot, lesson))
    if stretch:
        yield stretch


def _is_due(lesson: Lesson) -> bool:
    return lesson.answer == lesson.slot.among[1]


def objective(model: Trainee, v: Vocabulary, beta: float = BETA, sft_weight: float = SFT_WEIGHT) -> Objective:
    """The reference is the model as it is now."""
    reference = {name: value.detach().clone() for name, value in lora.trained(model).items()}

    def losses(rows: list[Row], hidden: Tensor, rng: random.Random) -> Losses:
        with torch.no_grad():
            before = torch.func.functional_call(model, reference, ([row.tree for row in rows],))
        margins = []
        for index, row in enumerate(rows):
            for stretch in stretches(row.lessons, v):
                slots, marks = [slot for slot, _ in stretch], [m - v.text_tokens for m in stretch[0][1].slot.among]
                gain = _log_chances(hidden[index, slots], model.added_out[marks])
                gain = gain - _log_chances(before[index, slots], reference["added_out"][marks])
                for preferred, rejected in pairs([_is_due(lesson) for _, lesson in stretch], rng):
                    margins.append(_total(gain, preferred) - _total(gain, rejected))
        measured = model.losses(rows, hidden)
        timing = dpo(torch.stack(margins), beta).mean() if margins else 0 * measured["loss"]
        return measured | {"loss": timing + sft_weight * measured["loss"], "dpo": timing.detach()}

    return losses


def _log_chances(states: Tensor, heads: Tensor) -> Tensor:
    return (states.float() @ heads.T).log_softmax(-1)


def _total(gain: Tensor, timing: Timing) -> Tensor:
    return gain[[block for block, _ in timing], [int(changes) for _, changes in timing]].sum()
