"""The conversation for linear orders, with a backbone that writes what a test tells it to."""

from itertools import count

import numpy as np
import pytest
from conftest import of_type, quiet

from bothways import compiled
from bothways.backbone.sequence import Runner
from bothways.card import BaylingCard
from bothways.clock import VOICE_RATE
from bothways.engine.bayling import Bayling, ratio_of
from bothways.layouts.bayling import Ids
from bothways.model import LinearModel
from bothways.tools.home import Home
from bothways.voices.piper import load_voice

S, A, P, E = range(256, 260)
IDS = Ids(S, A, P, E, user=range(400, 1400), speech=range(300, 400), text=range(256))
PIECES = {1: b"Good", 2: b" morning", 3: b" to", 4: b" you", 5: b" all", 6: b"."}


class Bytes:
    def decode(self, tokens):
        return b"".join(PIECES.get(token, bytes([token])) for token in tokens).decode(errors="replace")


class Counting:
    """An ear whose codes are the number of the block."""

    def open(self):
        self._blocks = count()
        return self

    def hear(self, audio):
        return [next(self._blocks)] * (len(audio) // 1280)


class Humming:
    lag_s = 0.4

    def open(self, seed):
        self._held = 5
        return self

    def push(self, codes):
        held, self._held = self._held, 0
        return np.full((len(codes) - held) * 1920, 0.5, np.float32)

    def flush(self):
        return np.full(5 * 1920, 0.5, np.float32)


class Scripted(Runner):
    limit = 4096

    def __init__(self, text, size):
        self.text, self.size, self.seen, self.longest, self.closed = text, size, [], 0, False

    def context(self):
        return self

    def run(self, start, inputs, picks):
        self.seen[start:] = inputs
        self.longest = max(self.longest, len(self.seen))
        return [self._choose(pick) for pick in picks]

    def _choose(self, pick):
        first = (pick.position + 1) // self.size * self.size
        slot = 5 * IDS.user.index(self.seen[first]) + pick.position + 1 - first - 10
        wanted = self.text[slot] if slot < len(self.text) else S
        return next(token for token in (wanted, S, P, 300) if token in pick.head.tokens)

    def close(self):
        self.closed = True


def humming(text, context=1024):
    card = BaylingCard(released="any")
    parts = Scripted(text, 25), Counting(), Bayling(card, IDS, Bytes(), Humming())
    return LinearModel(parts, context)


@pytest.fixture(scope="module")
def reading():
    voice, card = load_voice(BaylingCard().voice, compiled.session_options(1)), BaylingCard()

    def reading(text):
        parts = Scripted(text, ratio_of(card).tokens), Counting(), Bayling(card, IDS, Bytes())
        return LinearModel(parts, 1024, [voice])

    return reading


def sounding(audio):
    """From and to, on the input's clock: what comes out is played one block of 160 ms later."""
    loud = np.flatnonzero(np.abs(audio) > 0.01) / VOICE_RATE + 0.16
    return loud[0], loud[-1]


def statuses(events):
    return [(event["id"], event["status"]) for event in of_type(events, "reply")]


def test_codes_sound_only_in_replies_and_the_call_goes_on_after_the_first():
    out = humming([S] * 5 + [A, *b"Hi", P, P, P, P, E] + [S] * 12 + [A, *b"Yes", E]).call().push(quiet(8))
    assert len(out.audio) == 8 * VOICE_RATE
    assert statuses(out.events) == [(f"reply_{n}", status) for n in (1, 2) for status in ("started", "done")]
    assert [event["text"] for event in of_type(out.events, "said")] == ["Hi", "Yes"]
    assert sounding(out.audio[: 4 * VOICE_RATE]) == pytest.approx((2.0, 3.6), abs=1e-3)
    assert np.count_nonzero(out.audio) == 3 * 19_200


def test_a_character_that_spans_tokens_and_blocks_stays_whole():
    out = humming([S, S, A, *"你好吗".encode(), P, P, P, E]).call().push(quiet(5))
    assert "".join(event["text"] for event in of_type(out.events, "said")) == "你好吗"


def test_a_call_outlasts_its_context_and_keeps_whole_blocks():
    model = humming(([A, *b"ok", *[P] * 30, E, S]) * 8, context=150)
    events = model.call().push(quiet(47)).events
    assert [status for _, status in statuses(events)] == ["started", "done"] * 8
    assert model.runner.longest <= 150
    assert model.runner.seen[0] > IDS.user[50]


def test_piper_reads_the_text_and_its_phones_are_fed_back(reading):
    model = reading([S, S, A, 1, 2, 3, 4, 5, 6, *[P] * 8, E])
    out = model.call().push(quiet(4.8))
    assert of_type(out.events, "reply")[-1] | {"t": 0} == {
        **{"t": 0, "type": "reply", "status": "done"},
        **{"id": "reply_1", "text": "Good morning to you all."},
    }
    assert sounding(out.audio)[0] == pytest.approx(of_type(out.events, "said")[0]["t"], abs=0.1)
    speech = np.reshape(model.runner.seen[: 5 * 35], (5, 35))[:, 15:] - IDS.speech.start
    assert [bool(block.any()) for block in speech] == [False, True, True, False, False]


def test_words_that_epad_cuts_off_are_never_said(reading):
    out = reading([A, 1, 2, 3, 4, 5, 1, 2, 3, 4, 5, 1, E]).call().push(quiet(4))
    ending = of_type(out.events, "reply")[-1]
    assert (ending["status"], [event["name"] for event in of_type(out.events, "label")]) == (
        "interrupted",
        ["response", "interrupt"],
    )
    assert 3 <= len(ending["text"].split()) < 9
    assert sounding(out.audio)[1] <= 0.8 + 12 * 0.16 + 0.02


def test_cancel_does_not_wait_for_the_next_block():
    model = humming([A, *b"a long reply", *[P] * 40])
    call = model.call()
    assert call.push(quiet(1.92)).audio[-1] and call.speaking and call.cancel()
    out = call.push(quiet(3))
    assert statuses(out.events) == [("reply_1", "cancelled")]
    assert np.count_nonzero(out.audio) <= 0.015 * VOICE_RATE
    assert E in model.runner.seen


def test_push_to_talk_replies_only_when_the_button_is_let_go():
    call = humming([A, P, P, P, P] * 3).call(push_to_talk=True)
    call.press()
    assert not call.push(quiet(2.4)).events
    call.release()
    assert of_type(call.push(quiet(1.6)).events, "reply")[0]["cause"] == "respond"


def test_closing_ends_the_reply_frees_the_cache_and_times_whole_blocks():
    model = humming([A, *[P] * 40])
    call = model.call()
    call.push(quiet(2.4))
    events = call.close()
    assert statuses(events) == [("reply_1", "cancelled")]
    assert events[-1]["blocks"] == 15
    assert model.runner.closed


@pytest.mark.parametrize(
    "control",
    [
        lambda model: model.call(instructions="Be brief."),
        lambda model: model.call(Home(now=None).tools()),
        lambda model: model.call(pronunciations={"a": "b"}),
        lambda model: model.call().type("Hello"),
        lambda model: model.call().say("Hello"),
        lambda model: model.call().recall("user", "Hello"),
        lambda model: model.call().resolve("call_1", {}),
    ],
)
def test_what_the_layout_cannot_honour_is_refused(control):
    with pytest.raises(ValueError, match="bayling layout does not support"):
        control(humming([]))
