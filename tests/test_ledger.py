import re
import sys
import threading
from unittest.mock import patch

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from bothways import tool
from bothways.clock import BLOCK_S
from bothways.tools import ledger
from bothways.tools.ledger import Ledger, Result
from bothways.tools.shortlist import Shortlist
from bothways.tools.tool import Tool


@tool
def divide(a: int, b: int) -> float:
    return a / b


def test_results_come_a_fixed_number_of_blocks_later_in_order():
    calls = Ledger([divide], result_blocks=2)
    ids = [calls.submit("divide", {"a": 6, "b": b}, block=5) for b in (3, 0)]
    assert calls.collect(6) == []
    assert calls.collect(7) == [Result(ids[0], "done", 2), Result(ids[1], "failed", {"error": "division by zero"})]
    assert calls.collect(8) == calls.cancel() == []


def test_the_clock_does_not_wait_for_a_slow_tool_which_fails_in_the_end(monkeypatch):
    release = threading.Event()
    calls = Ledger([Tool("slow", function=release.wait)])
    first = calls.submit("slow", {}, 0)
    monkeypatch.setattr(ledger, "TIMEOUT_S", -1)
    second = calls.submit("slow", {}, 0)
    assert calls.collect(1) == [Result(second, "failed", {"error": "it took too long"})]
    assert calls.cancel() == [Result(first, "cancelled", {"error": "cancelled"})]
    release.set()


@pytest.mark.parametrize(
    ("heard", "runs"),
    [
        (["yes"], True),
        (["um yeah go ahead please"], True),
        ([], False),
        (["Yes, please."], True),
        (["no"], False),
        (["yes but not now"], False),
        (["i'm not sure"], False),
        (["what time is it", "yes"], False),
        (["yes", "no wait"], False),
    ],
)
def test_a_confirm_tool_runs_only_straight_after_a_yes_and_only_once(heard, runs):
    calls = Ledger([Tool("unlock", confirm=True)])
    calls.hear("yes")
    assert calls.submit("unlock", {}, 0) is None
    calls.spoke()
    for words in heard:
        calls.hear(words)
    assert (calls.submit("unlock", {}, 1) is not None) == runs
    assert calls.submit("unlock", {}, 2) is None


def test_a_yes_covers_only_the_call_that_was_held():
    calls = Ledger([Tool("unlock", confirm=True)])
    calls.submit("unlock", {"door": "back"}, 0)
    calls.spoke()
    calls.hear("yes")
    assert calls.submit("unlock", {"door": "front"}, 1) is None


def test_the_rest_of_the_turn_neither_releases_nor_drops_the_calls_held_in_it():
    calls, doors = Ledger([Tool("unlock", confirm=True)]), [{"door": "back"}, {"door": "front"}]
    for door in doors:
        assert calls.submit("unlock", door, 0) is None
        calls.hear("yes")
        assert calls.submit("unlock", door, 0) is None
        calls.hear("turn on the lights")
    calls.spoke()
    calls.hear("yes")
    calls.spoke()
    assert [calls.submit("unlock", door, 9) for door in doors * 2] == ["call_1", "call_2", None, None]


@pytest.mark.parametrize(("late", "runs"), [(0, True), (1, False)])
def test_a_hold_expires(late, runs):
    calls = Ledger([Tool("unlock", confirm=True)])
    calls.submit("unlock", {}, 0)
    calls.spoke()
    calls.hear("yes")
    assert bool(calls.submit("unlock", {}, int(ledger.HOLD_S / BLOCK_S) + late)) == runs


@pytest.mark.parametrize(
    ("function", "status"),
    [
        (lambda: {"error": "jammed"}, "failed"),
        (lambda: {"ok": False}, "failed"),
        (lambda: {"success": False}, "failed"),
        (sys.exit, "failed"),
        (lambda: {"error": None, "value": 3}, "done"),
        (lambda: {"ok": True, "error": 0.02}, "done"),
        (lambda: False, "done"),
    ],
)
def test_an_output_that_reports_a_failure_is_one(function, status):
    calls = Ledger([Tool("try", function=function)], result_blocks=0)
    calls.submit("try", {}, 0)
    assert [(result.status, result.ok) for result in calls.collect(0)] == [(status, status == "done")]


def test_a_call_that_is_cancelled_before_its_turn_never_runs():
    release, ran, before = threading.Event(), [], set(threading.enumerate())
    calls = Ledger([Tool("slow", function=release.wait), Tool("next", function=lambda: ran.append(1))])
    calls.submit("slow", {}, 0)
    calls.submit("next", {}, 0)
    assert [result.status for result in calls.cancel()] == ["cancelled"] * 2
    release.set()
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert not ran


class Conversation(RuleBasedStateMachine):
    """Anything in any order, checked against the history of what happened."""

    def __init__(self):
        super().__init__()
        self.calls = Ledger([Tool("look"), Tool("unlock", confirm=True)], remote=True)
        self.block, self.made, self.open, self.history = 0, [], {}, {"front": [], "back": []}

    def happen(self, what):
        for history in self.history.values():
            history.append((what, self.block))

    @rule(blocks=st.sampled_from([1, 100]))
    def time_passes(self, blocks):
        self.block += blocks
        due = {call_id: status for call_id, status in self.open.items() if status}
        assert [(result.id, result.status) for result in self.calls.collect(self.block)] == list(due.items())
        self.open = {call_id: None for call_id in self.open if call_id not in due}

    @rule()
    def speak(self):
        self.calls.spoke()
        self.happen("s")

    @rule(words=st.sampled_from(["yes", "yes", "no", "and the lights"]), asked=st.booleans())
    def hear(self, words, asked):
        if asked:
            self.speak()
        self.calls.hear(words)
        self.happen("y" if words == "yes" else "n")

    @rule(door=st.sampled_from(["front", "back"]))
    def unlock(self, door):
        """Since this door last opened: held, then a reply, then nothing but yeses, all in time."""
        recent = "".join(what for what, block in self.history[door] if (self.block - block) * BLOCK_S <= ledger.HOLD_S)
        call_id = self.calls.submit("unlock", {"door": door}, self.block)
        if call_id:
            assert re.search("h[hyn]*s[hs]*y[hsy]*$", recent)
            self.history[door] = []
            self.began(call_id, None)
        else:
            assert not re.fullmatch("[syn]*h[yn]*s+y[sy]*", recent) or len(recent) < len(self.history[door])
            self.history[door].append(("h", self.block))

    @rule(overdue=st.booleans())
    def look(self, overdue):
        with patch.object(ledger, "TIMEOUT_S", -1 if overdue else 1000):
            self.began(self.calls.submit("look", {}, self.block), "failed" if overdue else None)
        if overdue:
            self.time_passes(0)

    def began(self, call_id, status):
        assert call_id not in self.made
        self.made.append(call_id)
        self.open[call_id] = status

    @precondition(lambda self: self.made)
    @rule(data=st.data(), ok=st.booleans())
    def resolve(self, data, ok):
        call_id = data.draw(st.sampled_from(self.made))
        if self.open.get(call_id, "ended"):
            with pytest.raises(ValueError, match="no open call"):
                self.calls.resolve(call_id, {"ok": ok})
        else:
            self.calls.resolve(call_id, {"ok": ok})
            self.open[call_id] = "done" if ok else "failed"

    def teardown(self):
        ended = sorted((result.id, result.status) for result in self.calls.cancel())
        assert ended == sorted((call_id, status or "cancelled") for call_id, status in self.open.items())
        assert self.calls.cancel() == []


TestEachCallEndsOnceAndNoneRunsWithoutItsYes = Conversation.TestCase
Conversation.TestCase.settings = settings(max_examples=40)


def test_remote_results_are_taken_once():
    calls = Ledger([Tool("look")], remote=True)
    call_id = calls.submit("look", {}, 0)
    assert calls.collect(9) == []
    calls.resolve(call_id, "found")
    with pytest.raises(ValueError, match="no open call"):
        calls.resolve(call_id, "again")
    assert calls.collect(9) == [Result(call_id, "done", "found")]


def test_the_shortlist_finds_a_tool_among_many():
    tools = [*(Tool(f"get_report_{n}", "Get a report") for n in range(500)), Tool("waterPlants", "Water the garden")]
    assert Shortlist(tools).matching("get the plants some water")[0].signature == "waterPlants() Water the garden"
