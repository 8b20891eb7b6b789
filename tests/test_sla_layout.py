"""DuplexSLA's own order: one walk gives the training tokens and the decoding program."""

import random
from itertools import chain

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sla_parts import clip, in_a_row, reciting

from bothways.clock import block_at, end_of
from bothways.dialogue import Action, Dialogue, Note, Reply, Speech
from bothways.layouts.channels import Channels
from bothways.layouts.form import Form
from bothways.layouts.interleaved import Order, Weights
from bothways.layouts.program import Decoder, Heads
from bothways.layouts.sla import Block
from bothways.layouts.vocabulary import Mark
from bothways.train.method import FEATURE
from bothways.train.sla_examples import Examples, Recording, excerpt, mixed, pieced
from bothways.train.sla_timing import mistimings

ROW = np.zeros(4, np.float32)
STORY = "Once upon a time a small fox lived beside a river and counted the boats."
forms = st.builds(
    Form, lean=st.booleans(), action_budget=st.integers(1, 12), calls=st.sampled_from(["action", "text"]),
    transcribes=st.booleans(), delay=st.integers(0, 4),
)  # fmt: skip


def conversation(seed=0):
    """A story with a request in it, and a second reply that is interrupted."""
    rng = random.Random(seed)
    user = [in_a_row("a story", rng.uniform(0, 0.5)), in_a_row("lights on", rng.uniform(1.7, 2.2)), in_a_row("no", 8.5)]
    first, second = end_of(8), end_of(rng.randint(45, 50))
    replies = [Reply(in_a_row(STORY, first), first), Reply(in_a_row(STORY, second), second, end_of(56), end_of(56))]
    call = Action(user[1][-1].end + 0.1, "set_lights", {"on": True}, "lights on")
    actions = [Action(first, "response"), call, Action(end_of(56), "interrupt")]
    speech = [Speech(words[0].start, words[-1].end, words) for words in user]
    return Dialogue(10, speech, replies, actions, [Note(6, "result", "ok")])


@settings(max_examples=8)
@given(st.integers(0, 999), forms)
def test_decoding_asks_for_just_the_tokens_that_training_teaches(vocabulary, seed, form):
    channels = Channels(vocabulary, form)
    blocks = channels.blocks(conversation(seed))
    items, weights = channels.order.encode(blocks, Weights(finish=1))
    assert channels.order.decode(items) == blocks

    backbone = reciting(items)
    decoder = Decoder(Heads(channels.order), backbone.open(0))
    written = [decoder.step([ROW, ROW], block.notes) for block in blocks]
    assert written == blocks
    assert [item if isinstance(item, int) else b"" for item in decoder.stream.history] == items
    assert set(np.flatnonzero(weights)) <= set(backbone.asked)


def test_an_idle_block_takes_one_pass_and_a_full_one_fifteen():
    order = Order(Form(), text_tokens=100)
    speech, plan = tuple(range(order.first_speech + 1, order.first_speech + 5)), [order[Mark.PLAN], *range(9)]
    blocks = [Block(speech=order.silent), Block(speaking=True, text=[7], speech=speech, actions=plan)]
    items, weights = order.encode(blocks, Weights())
    decoder, passes = Decoder(Heads(order), reciting(items).open(0)), []
    for _ in blocks:
        decoder.step([ROW, ROW])
        passes.append(decoder.stream.passes)
    assert passes == [1, 16]
    assert weights == [*[0] * 5, 0.5, *[0] * 5, 1, *[0] * 5, 2, *[0.25] * 4, 0, *[1] * 10, 0]
    assert len(Order(Form(lean=True), 100).encode(blocks[:1], Weights())[0]) == 4


def test_transcripts_are_written_at_their_delays(vocabulary):
    channels, dialogue = Channels(vocabulary, Form()), conversation()

    def written(task):
        return [(n, vocabulary.decode([t])) for n, b in enumerate(channels.blocks(dialogue, task)) for t in b.actions]

    words = [word for speech in dialogue.user for word in speech.words]
    assert written("user") == [(block_at(word.end) + 2, " " + word.text) for word in words]
    assert written("assistant")[:3] == [(8, " Once"), (9, " upon"), (11, " a")]
    assert "".join(text for _, text in written("dialogue")).startswith(' a story lights on lights on{"function"')


def test_a_call_stalls_speech_only_in_the_text_channel(vocabulary):
    def sounding(**form):
        channels = Channels(vocabulary, Form(**form))
        return [n for n, b in enumerate(channels.blocks(conversation())[:44]) if b.speech != channels.layout.silent]

    assert max(np.diff(sounding())) == 1
    assert max(np.diff(sounding(calls="text", action_budget=1))) > 5


@pytest.mark.parametrize("lean", [False, True])
def test_long_recordings_are_cut_between_blocks(vocabulary, lean):
    channels, recording = Channels(vocabulary, Form(lean=lean)), Recording(conversation(), clip("a", "").levels)
    (whole,) = Examples(channels, Weights(), 4096).of(recording, "dialogue")
    parts = Examples(channels, Weights(), 128).of(recording, "dialogue")
    assert len(parts) > 2 and all(len(part.tokens) < 128 for part in parts)
    assert all(8 * np.sum(part.tokens == FEATURE) == len(part.features["levels"]) for part in parts)
    taught = [[t for e in each for t, w in zip(e.targets, e.weights, strict=True) if w] for each in ([whole], parts)]
    assert taught[0] == taught[1]
    with pytest.raises(ValueError, match="need over 12 positions"):
        Examples(channels, Weights(), 12).of(recording, "dialogue")


@pytest.mark.parametrize("lean", [False, True])
def test_a_pair_scores_only_the_turn_decisions_in_which_it_parts(vocabulary, lean):
    make, dialogue = Examples(Channels(vocabulary, Form(lean=lean)), Weights(), 400), conversation()
    silence, levels, kinds = vocabulary[Mark.SILENCE], clip("a", "").levels, []
    for right, wrong, block in mistimings(dialogue, random.Random(1)):
        sides = make.pair((Recording(dialogue, levels), right), (Recording(wrong, levels), block))
        parted = sides[0].scored.argmax()
        assert np.array_equal(sides[0].tokens[: parted + 1], sides[1].tokens[: parted + 1])
        quiet = [(side.targets[side.scored > 0] == silence).tolist() for side in sides]
        assert quiet[0][0] != quiet[1][0] and all(len(set(each[:-1])) <= 1 for each in quiet)
        kinds.append((quiet[0][-1], np.sign(block - right)))
    assert set(kinds) == {(False, 1), (False, -1), (False, 0), (True, 1)}


@given(st.integers(0, 999))
def test_pieced_clips_keep_their_words_on_their_sound(seed):
    rng, source = random.Random(seed), clip("one two three four", "")
    source.levels[:] = 0
    for number, word in enumerate(source.words, 1):
        source.levels[round(100 * word.start) : round(100 * word.end)] = number
    for recording in (excerpt(source, rng), *pieced([source] * 9, rng)):
        for word in recording.words:
            assert source.words[recording.levels[round(50 * (word.start + word.end)), 0] - 1].text == word.text


def test_the_mixture_follows_its_shares(vocabulary):
    make = Examples(Channels(vocabulary, Form()), Weights(), 64)
    sources = {
        "short": iter([make.text("a b")] * 900),
        "long": iter([make.text("a b c d e f")] * 900),
        "none": iter(()),
    }
    lengths = [
        len(e.tokens) for e, _ in zip(mixed(sources, {"short": 3, "long": 1, "none": 5}), range(500), strict=False)
    ]
    assert 2 * lengths.count(2) / sum(lengths) == pytest.approx(0.75, abs=0.01)
    assert list(chain(*(e.targets for e in make.text("word " * 99)))) == vocabulary.encode("word " * 99)
