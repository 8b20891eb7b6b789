import threading

import pytest

from bothways import tool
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
    assert calls.collect(7) == [Result(ids[0], True, 2), Result(ids[1], False, {"error": "division by zero"})]
    assert calls.collect(8) == calls.cancel() == []


def test_the_clock_does_not_wait_for_a_slow_tool_which_fails_in_the_end(monkeypatch):
    release = threading.Event()
    calls = Ledger([Tool("slow", function=release.wait)])
    first = calls.submit("slow", {}, 0)
    monkeypatch.setattr(ledger, "TIMEOUT_S", -1)
    second = calls.submit("slow", {}, 0)
    assert calls.collect(1) == [Result(second, False, {"error": "it took too long"})]
    assert calls.cancel() == [Result(first, False, {"error": "cancelled"})]
    release.set()


@pytest.mark.parametrize(
    ("heard", "runs"),
    [
        (["yes"], True),
        (["um yeah go ahead please"], True),
        ([], False),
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
    for words in heard:
        calls.hear(words)
    assert (calls.submit("unlock", {}, 1) is not None) == runs
    assert calls.submit("unlock", {}, 2) is None


def test_a_yes_covers_only_the_call_that_was_held():
    calls = Ledger([Tool("unlock", confirm=True)])
    calls.submit("unlock", {"door": "back"}, 0)
    calls.hear("yes")
    assert calls.submit("unlock", {"door": "front"}, 1) is None


def test_remote_results_are_taken_once():
    calls = Ledger([Tool("look")], remote=True)
    call_id = calls.submit("look", {}, 0)
    assert calls.collect(9) == []
    calls.resolve(call_id, "found")
    with pytest.raises(ValueError, match="no open call"):
        calls.resolve(call_id, "again")
    assert calls.collect(9) == [Result(call_id, True, "found")]


def test_the_shortlist_finds_a_tool_among_many():
    tools = [*(Tool(f"get_report_{n}", "Get a report") for n in range(500)), Tool("waterPlants", "Water the garden")]
    assert Shortlist(tools).matching("get the plants some water")[0] == "waterPlants() Water the garden"
