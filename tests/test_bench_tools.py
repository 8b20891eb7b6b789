import numpy as np
import pytest
from jsonschema import Draft202012Validator

from bothways.bench.agents import Agent
from bothways.bench.attempt import LONGEST_WAIT_S, attempt
from bothways.bench.tools import domains, make_cases, orders_tool
from bothways.clock import BLOCK_S, VOICE_BLOCK

WANTED = "feed_fish", {"tank": 2}


@pytest.mark.parametrize(("split", "count"), [("dev", 4), ("test", 8)])
def test_every_case_says_exactly_its_arguments(split, count):
    cases = list(make_cases(720, split))
    assert len(domains(split)) == count
    assert {case.expected[0] for case in cases if case.expected} == {name for each in domains(split) for name in each}
    for case in cases:
        assert not set(case.text) & set("[]{}()|")
        assert len(case.tools) == 3 - (case.kind == "nothing_fits")
        if case.expected:
            name, arguments = case.expected
            Draft202012Validator(next(tool for tool in case.tools if tool.name == name).parameters).validate(arguments)
            for value in arguments.values():
                said = {True: "with ", False: "without "}[value] if isinstance(value, bool) else str(value)
                assert said.replace("_", " ").lower() in case.text.lower()


class Caller(Agent):
    """Makes one of its calls in each block after the tenth."""

    def __init__(self, calls):
        self.calls, self.blocks = list(calls), 0

    def open(self, setup):
        return self

    def stream(self, block):
        self.blocks += 1
        yield np.zeros_like(block)
        if self.blocks > 10 and self.calls:
            name, arguments = self.calls.pop(0)
            yield {"type": "call", "t": self.blocks * BLOCK_S, "name": name, "arguments": arguments}

    def close(self):
        return []


@pytest.mark.parametrize(
    ("calls", "expected", "right"),
    [
        ([WANTED], WANTED, True),
        ([WANTED, WANTED], WANTED, False),
        ([("feed_fish", {"tank": 2, "food": "flakes"})], WANTED, False),
        ([], WANTED, False),
        ([WANTED], None, False),
        ([], None, True),
    ],
)
def test_only_the_exact_call_is_right_and_a_settled_case_stops(calls, expected, right):
    agent = Caller(calls)
    assert attempt(agent, [], np.zeros(8 * VOICE_BLOCK, np.float32), expected).right is right
    assert (agent.blocks * BLOCK_S < LONGEST_WAIT_S) == bool(calls)


def test_a_grammar_becomes_a_tool(tmp_path):
    with pytest.raises(ValueError, match="has no speech"):
        orders_tool(tmp_path)
    (folder := tmp_path / "speech" / "picovoice-orders").mkdir(parents=True)
    grammar = "{expressions: {order: ['$a:a $b:b', '$b:b']}, slots: {a: ['x ', y], b: [z]}}"
    (folder / "coffee_maker.yaml").write_text(f"context: {grammar}")
    parameters = orders_tool(tmp_path)["parameters"]
    assert (parameters["properties"]["a"]["enum"], parameters["required"]) == (["x", "y"], ["b"])
