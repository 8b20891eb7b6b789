"""`bench serve`, against the scripted model."""

import os

import pytest
from scripted_call import ScriptedModel, tone
from test_server import serving

from bothways.bench.qa import verdict
from bothways.bench.serve import checks, drops, turns
from bothways.bench.serve.caller import Piece, Server
from bothways.corpus.voices import Utterance
from bothways.dialogue import Word
from bothways.server.service import Limits


def test_each_brief_holds_the_answers_to_its_questions_and_no_question_gives_one_away():
    cases = turns.instructed()
    assert len(cases) == checks.SIZES["instructions"] and len({case.instructions for case in cases[:8]}) == 8
    for case in cases:
        words, text, answers = case.instructions.split(), case.question.text, case.question.answers
        assert 270 <= len(words) <= 330
        windows = (" ".join(words[at : at + 12]) for at in range(0, len(words), 6))
        assert any(verdict(window, answers, text) == "right" for window in windows), text
        assert verdict(text, answers, text) == "wrong"


def test_a_stall_is_a_piece_that_comes_after_the_buffer_has_run_dry():
    def pieces(*times):
        return [Piece(-9, 0.16, False), *(Piece(at, 0.16, True) for at in times), Piece(9, 0.16, False)]

    assert drops.stalls(pieces(0, 0.2, 0.32, 0.5)) == drops.stalls(pieces()) == []
    assert drops.stalls(pieces(0, 0.16, 0.5, 0.66)) == [pytest.approx(0.18)]


def test_the_stock_sdk_gets_a_gap_and_a_silence(monkeypatch):
    monkeypatch.setattr("bothways.bench.speakers.Speaker.say", lambda *_: Utterance(tone(0.8), [Word("a", 0, 0.8)]))
    with serving(ScriptedModel(reply_blocks=1000), key="key") as (url, _):
        server = Server(url, "key", os.getpid())
        gap, silence = turns.gap(server, 1), turns.silence(server, 1)
    assert gap["in_turn"] == silence["stopped"] == 1 and gap["median_gap_s"] > 0
    assert silence["most_after_onset_s"] > silence["most_after_decision_s"] >= 0


def test_calls_are_dropped_in_each_way_beside_a_neighbour():
    with serving(limits=Limits(backlog_s=100), key="key", calls=2) as (url, _):
        figures = drops.drops(Server(url, "key", os.getpid()), 4)
    assert [figures[way]["n"] for way in ("closed", "cut", "frozen")] == [2, 1, 1]
    assert all(figures[way]["slowest_freed_s"] < drops.GIVE_UP_S for way in ("closed", "cut", "frozen"))
    assert figures["neighbour"]["listened_s"] > 0


def test_an_unknown_check_is_refused():
    with pytest.raises(ValueError, match="no check is called 'speed'"):
        checks.measure("default", ["speed"], None)
