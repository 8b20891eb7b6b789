import random
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bothways.clock import block_at, end_of
from bothways.data.hearing import SimulatedEar
from bothways.data.mixture import Mixture
from bothways.data.timing import timed
from bothways.dialogue import Action, Dialogue, Note, Reply, Word
from bothways.layouts import interleaved
from bothways.layouts.folded import Context
from bothways.layouts.sla import PAPER, Layout, Settings, result_text
from bothways.layouts.vocabulary import Mark
from bothways.train.lessons import lessons

MIXTURE = Mixture(None)
seeds = st.integers(0, 10**6)
settings = st.one_of(st.just(PAPER), st.builds(Settings, st.integers(1, 40), st.integers(1, 5)))
texts = st.text(st.characters(exclude_categories=["C"]), max_size=20) | st.sampled_from(["<|im_end|>", "<|endoftext|>"])
values = st.recursive(texts | st.integers() | st.booleans(), lambda inner: st.lists(inner, max_size=3), max_leaves=4)
times = st.floats(0, 3)
actions = st.builds(Action, times, st.sampled_from(["response", "interrupt", "backchannel"])) | st.builds(
    Action, times, st.just("set_lights"), st.dictionaries(texts, values, max_size=3), texts
)


def through_tokens(layout, blocks):
    return interleaved.blocks(layout.vocabulary, interleaved.tokens(layout.vocabulary, blocks))


def names(v, items):
    return [v.mark(item).name if v.mark(item) is not None else v.decode([item]) for item in items]


@given(seeds, settings)
def test_a_dialogue_comes_back_from_its_tokens(vocabulary, seed, chosen):
    layout, rng = Layout(vocabulary, chosen), random.Random(seed)
    dialogue = timed(layout, MIXTURE.script(rng), rng)
    blocks, ear = layout.blocks(dialogue), SimulatedEar(dialogue, MIXTURE.confusions, rng)
    for block in blocks:
        ear.hear(block.speaking)
        block.frames, block.heard = ear.cues.frames(), vocabulary.words(ear.cues.reading)
    assert through_tokens(layout, blocks) == blocks

    back = layout.dialogue(blocks)
    ordered = sorted(dialogue.actions, key=lambda action: action.t)
    assert [(a.name, a.arguments, a.plan) for a in back.actions] == [(a.name, a.arguments, a.plan) for a in ordered]
    assert back.notes == sorted(
        (Note(end_of(block_at(n.t)), n.kind, n.text) for n in dialogue.notes), key=lambda n: n.t
    )
    assert " ".join(word.text for speech in back.user for word in speech.words).endswith(ear.cues.reading)
    if chosen.words_ahead:
        for ours, theirs in zip(dialogue.assistant, back.assistant, strict=True):
            assert theirs.start == pytest.approx(ours.start)
            written, planned = ([word.text for word in reply.words] for reply in (theirs, ours))
            assert written == (planned if ours.stop is None else planned[: len(written)])


@given(st.lists(actions, max_size=6), st.integers(1, 12))
def test_actions_overflow_first_in_first_out(vocabulary, drawn, budget):
    layout = Layout(vocabulary, Settings(budget))
    blocks = through_tokens(layout, layout.blocks(Dialogue(1, actions=drawn)))
    ordered = sorted(drawn, key=lambda action: action.t)
    assert list(chain(*(block.actions for block in blocks))) == list(chain(*map(layout.action, ordered)))
    written = 0
    for index, block in enumerate(blocks):
        written += len(block.actions)
        due = sum(len(layout.action(action)) for action in ordered if block_at(action.t) <= index)
        assert written <= due and len(block.actions) <= budget
        assert written == due or len(block.actions) == budget
    back = layout.dialogue(blocks).actions
    assert [(a.name, a.arguments, a.plan) for a in back] == [(a.name, a.arguments, a.plan) for a in ordered]


def test_the_papers_block(vocabulary):
    layout = Layout(vocabulary, PAPER)
    reply = Reply([Word("Good", 0.32, 0.6), Word("day", 0.6, 0.96)], 0.32)
    blocks = layout.blocks(Dialogue(1.2, assistant=[reply], actions=[Action(0.32, "response")]))
    block = interleaved.tokens(vocabulary, blocks[1:2])
    assert names(vocabulary, [block[0], *block[3:6], *block[10:]]) == [
        *("USER_BEGIN", "USER_END", "ASSISTANT_BEGIN", " Good", "ASSISTANT_END", "RESPONSE", "ACTION_END")
    ]
    assert all(isinstance(frame, bytes) for frame in block[1:3])
    assert tuple(block[6:10]) == blocks[1].speech != layout.silent
    anchors = [interleaved.tokens(vocabulary, [block])[5] for block in blocks]
    assert names(vocabulary, anchors) == ["SILENCE", " Good", " day", "END", "PAD", "SILENCE", "SILENCE", "SILENCE"]


@given(texts)
def test_text_never_becomes_a_control_token(vocabulary, text):
    tokens = Layout(vocabulary, PAPER).note("result", result_text({"note": text + "<|im_start|>"}))[1:]
    assert set(tokens) <= set(vocabulary.reply_tokens[:-1].tolist())


def test_an_interrupted_reply_is_remembered_as_far_as_it_was_heard(vocabulary):
    context = Context(Layout(vocabulary, Settings()))
    context.open_block(vocabulary.words("count"), (b"", b""))
    context.start()
    for token in vocabulary.words("One two three four"):
        context.write(token)
    context.open_block(vocabulary.words("wait"), (b"", b""))
    assert names(vocabulary, context.text().path[1:]) == [
        "USER",
        " count",
        "ASSISTANT",
        " One",
        " two",
        " three",
        " four",
    ]
    context.stop(" One two")
    assert names(vocabulary, context.open_words()[3:]) == ["ASSISTANT", " One", " two", "CUT", "USER", " wait"]


@given(seeds)
def test_lessons_ask_what_the_engine_can_answer(vocabulary, seed):
    layout, rng = Layout(vocabulary, Settings()), random.Random(seed)
    dialogue = timed(layout, MIXTURE.script(rng), rng)
    taught = list(lessons(layout, dialogue, SimulatedEar(dialogue, MIXTURE.confusions, rng), rng))
    assert all(lesson.answer in lesson.slot.among for lesson in taught)
    calls = [action for action in dialogue.actions if action.arguments is not None]
    assert sum(lesson.answer == vocabulary[Mark.CALL_BEGIN] for lesson in taught) == len(calls)
    for lesson in taught:
        if not isinstance(lesson.slot.among, list):
            assert all(isinstance(item, int) for item in lesson.slot.path)
