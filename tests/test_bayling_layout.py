import random

import pytest

from bothways.layouts.bayling import EQUAL, PAPER, WEIGHTED, Cue, Ids, Layout, Ratio, State, Turn

S, A, P, E = range(90, 94)
IDS = Ids(S, A, P, E, user=range(100, 200), speech=range(200, 300), text=range(90))


def weighed(laid, weights=EQUAL):
    return laid.tokens.tolist(), Layout(IDS).weigh(laid, weights).tolist()


def test_the_dialogue_of_figure_1():
    """N = M = 2, at two tokens a second. The reply at 2 s is interrupted at 3 s, and the next starts at 4.5 s."""
    the, time, is_, now, nine_pm = range(5)
    turns = [Turn(2.0, 3.5, [the, time, is_, now], cut=True), Turn(4.5, 5.5, [nine_pm])]
    tokens, weights = weighed(Layout(IDS, Ratio(2, 2, 2, user_hz=2)).sequence(range(12), range(14), turns), WEIGHTED)
    assert tokens == [
        *(100, 101, S, A, 202, 203),
        *(102, 103, the, time, 204, 205),
        *(104, 105, is_, E, 206, 207),
        *(106, 107, A, nine_pm, 208, 209),
        *(108, 109, P, E, 210, 211),
        *(110, 111, S, S, 212, 213),
    ]
    assert weights[:6] == pytest.approx([0, 0, 0.1, 10, 1, 1])
    assert weights[24:30] == [0, 0, 1, 10, 1, 1]


@pytest.mark.parametrize(
    ("t", "opening", "closing"), [(1.6, 4, 5), (1.68, 4, 6), (1.75, 4, 6), (1.76, 5, 6), (2.4, 9, 10)]
)
def test_equations_2_and_3_round_outwards(t, opening, closing):
    assert (Layout(IDS).opening(t), Layout(IDS).closing(t)) == (opening, closing)


def test_a_whole_reply_keeps_all_its_words():
    assert Layout(IDS).text_channel([Turn(0.96, 1.2, [1, 2, 3, 4])], 2) == [A, 1, 2, 3, 4, E, S, S, S, S]


def test_a_block_is_read_as_one_cue_for_each_reply():
    layout = Layout(IDS, Ratio(5, 5, 5, user_hz=1))
    cues = [Cue(None, [7], True, 2), Cue(4, [8], False, None)]
    assert layout.read(State.WRITING, [7, P, E, A, 8]) == (State.WRITING, cues)
    assert layout.read(State.SILENT, [S] * 5) == (State.SILENT, [])


@pytest.mark.parametrize("ratio", [PAPER, Ratio(10, 5, 20), Ratio(4, 3, 8)])
@pytest.mark.parametrize("seed", range(10))
def test_decoding_allows_exactly_the_order_that_training_writes(ratio, seed):
    rng, layout, turns, t = random.Random(seed), Layout(IDS, ratio), [], 0.0
    while t < 15:
        start = t + rng.uniform(0, 2)
        t = start + rng.uniform(0.05, 3)
        turns.append(Turn(start, t, rng.choices(range(90), k=rng.randrange(1, 20)), rng.random() < 0.5))
    user, speech = rng.choices(range(100), k=30 * ratio.user), rng.choices(range(100), k=31 * ratio.speech)
    tokens, weights = weighed(layout.sequence(user, speech, turns))
    assert weights == ([0] * ratio.user + [1] * (ratio.text + ratio.speech)) * 30
    state = State.SILENT
    for block in range(30):
        own = tokens[block * ratio.tokens :][: ratio.tokens]
        program, chosen = layout.program(user[block * ratio.user :][: ratio.user], state), own[ratio.user :]
        assert program([]).feed == own[: ratio.user]
        assert all(token in program(chosen[:done]).head.tokens for done, token in enumerate(chosen))
        assert program(chosen) is None
        state, _ = layout.read(state, chosen[: ratio.text])


def test_a_turn_based_exchange_learns_only_the_answer():
    tokens, weights = weighed(Layout(IDS, Ratio(2, 2, 2)).turn_based([0, 1, 2], [5, 6, 7, 0], [1, 2]))
    assert tokens == [100, 101, 102, A, 1, 2, 205, 206, P, E, 207, 200]
    assert weights == [0] * 4 + [1] * 8
