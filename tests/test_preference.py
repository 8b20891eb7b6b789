import random

from hypothesis import given
from hypothesis import strategies as st

from bothways.layouts.folded import Slot
from bothways.layouts.vocabulary import Mark
from bothways.train.lessons import Lesson
from bothways.train.preference import pairs, stretches


def moment(timing):
    return next((block for block, changes in timing if changes), None)


@given(st.integers(0, 6), st.integers(0, 6), st.integers(0, 99))
def test_the_right_moment_is_preferred_to_an_early_and_a_late_one(waits, due, seed):
    made = list(pairs([False] * waits + [True] * due, random.Random(seed)))
    assert all(moment(preferred) == (waits if due else None) for preferred, _ in made)
    rejected = [moment(timing) for _, timing in made]
    assert sum(block is not None and block < waits for block in rejected) == bool(waits)
    assert sum(block is None or block > waits for block in rejected) == bool(due)


def test_a_stretch_ends_with_its_change_of_turn(vocabulary):
    start, stop = ([vocabulary[m] for m in marks] for marks in ((Mark.SILENCE, Mark.START), (Mark.PAD, Mark.STOP)))
    answers = [(start, 0), (start, 1), (vocabulary.reply_tokens, 5), (start, 1), (start, 0), (stop, 0), (stop, 1)]
    lessons = [(slot, Lesson(Slot([], among), among[index])) for slot, (among, index) in enumerate(answers)]
    assert [[slot for slot, _ in stretch] for stretch in stretches(lessons, vocabulary)] == [[0, 1, 3], [4], [5, 6]]
