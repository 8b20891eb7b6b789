import json
import random
import re
from collections import Counter
from datetime import datetime
from itertools import pairwise

import pytest
from jsonschema import Draft202012Validator

from bothways.data.commands import command_script, several_request, side_request
from bothways.data.phrasing import patterns, templates
from bothways.data.templates import lines
from bothways.ears.whisper import plain
from bothways.tools.home import Home
from bothways.tools.ledger import NEEDS_YES, Ledger


def sample(make, count=1500):
    rng = random.Random(0)
    return [make(rng) for _ in range(count)]


def exchanges(scripts):
    return [exchange for script in scripts for exchange in script.exchanges]


@pytest.fixture(scope="module")
def commands():
    return sample(command_script) + sample(lambda rng: command_script(rng, held_out=True), 200)


def test_the_same_seed_gives_the_same_scripts(commands):
    assert sample(command_script, 20) == commands[:20]


def test_every_built_in_tool_is_called_validly_and_in_schema_order(commands):
    schemas = {tool.name: tool.parameters for tool in Home(datetime.now).tools()}
    calls = [call for exchange in exchanges(commands) for call in exchange.calls]
    assert {call.name for call in calls} == set(schemas)
    for call in calls:
        Draft202012Validator(schemas[call.name]).validate(call.arguments)
        assert list(call.arguments) == [name for name in schemas[call.name]["properties"] if name in call.arguments]


def test_every_call_runs_or_fails_in_words_that_can_be_spoken(commands):
    tools = {tool.name: tool for tool in Home(datetime.now).tools()}
    for call in (call for exchange in exchanges(commands[:500]) for call in exchange.calls):
        try:
            assert json.dumps(tools[call.name].run(call.arguments)) != "{}"
        except ValueError as error:
            assert re.fullmatch(r"[A-Za-z' ]+", str(error)), call


def test_every_tool_has_many_phrasings():
    count = Counter(pattern.tool for pattern in patterns("command") for _ in lines(pattern.say))
    assert len(count) == 50
    assert min(count.values()) >= 10
    assert sum(phrasings >= 25 for phrasings in count.values()) >= 31


def test_replies_state_their_results_and_leak_no_markup(commands):
    for exchange in exchanges(commands):
        assert not re.search(r"[{}<>()\[\]|@_^]|  ", exchange.user + exchange.reply), exchange
        assert not exchange.reply.startswith(("Okay.", "Let me check"))
        for call in exchange.calls:
            assert re.fullmatch(r"[a-z]+( [a-z]+){0,2}", call.plan)
            assert call.ok == ("error" not in call.output and call.output != NEEDS_YES)
        if exchange.reply == "All three are done.":
            assert [call.ok for call in exchange.calls] == [True] * 3
            continue
        reported = [call for call in exchange.calls if call.chained] or exchange.calls
        for call in (call for call in reported if call.output != NEEDS_YES):
            assert all(str(value) in exchange.reply for value in call.output.values()), exchange


def test_the_mix_of_commands(commands):
    said = exchanges(commands[:1500])
    assert {len(script.exchanges) for script in commands} == {1, 2, 3, 4}
    openings = [script.exchanges[0].calls for script in commands[:1500]]
    assert 0.2 < sum(any(call.after_words for call in calls) for calls in openings) / len(openings) < 0.28
    assert 0.02 < sum(any(call.chained for call in calls) for calls in openings) / len(openings) < 0.04
    assert 0.15 < sum(not exchange.calls for exchange in said) / len(said) < 0.3
    assert 0.02 < sum(not call.ok for exchange in said for call in exchange.calls) / len(said) < 0.11


def test_a_correction_ends_at_the_last_value(commands):
    pattern = re.compile(r"\d+(?: degrees|%)?, (?:no|no wait|I mean|sorry|actually|wait), (\d+)\b")
    corrected = [
        (int(match[1]), exchange.calls[0].arguments[name])
        for exchange in exchanges(commands)
        if (match := pattern.search(exchange.user))
        for name in exchange.calls[0].arguments.keys() & {"degrees", "level"}
    ]
    assert corrected
    assert all(said == called for said, called in corrected)


def test_a_correction_in_the_next_turn_repeats_the_call_with_another_value(commands):
    pairs = [pair for script in commands for pair in pairwise(script.exchanges)]
    corrected = [(a.calls[0], b.calls[0]) for a, b in pairs if b.user.startswith(("No, I said", "No, I meant"))]
    assert len(corrected) > 5
    assert all(wrong.name == right.name and wrong.arguments != right.arguments for wrong, right in corrected)


def test_unlocking_is_taught_as_the_ledger_enforces_it(commands):
    tools = Home(datetime.now).tools()
    outcomes = Counter()
    for script in commands:
        ledger = Ledger(tools, remote=True)
        for exchange in script.exchanges:
            ledger.hear(plain(exchange.user))
            for call in (call for call in exchange.calls if call.name == "unlock_door"):
                ran = ledger.submit(call.name, call.arguments, 0) is not None
                assert ran == call.ok == (call.output != NEEDS_YES) != exchange.reply.endswith("are you sure?"), script
                outcomes[ran] += 1
            ledger.spoke()
    assert outcomes[False] > outcomes[True] > 5


def test_a_chained_call_takes_a_value_from_the_result_before_it(commands):
    chains = [exchange.calls for exchange in exchanges(commands) if any(call.chained for call in exchange.calls)]
    assert chains
    for first, second in chains:
        assert first.ok and not first.chained and first.after_words is None
        assert set(second.arguments.values()) <= set(first.output.values())


def test_after_words_cuts_a_sentence_into_its_requests():
    for exchange in sample(several_request, 500):
        words = exchange.user.split()
        *ends, last = (call.after_words for call in exchange.calls)
        assert last is None and 1 <= len(ends) <= 2
        for end in ends:
            assert words[end - 1].endswith(",") or words[end] == "and", exchange
        for call, (start, end) in zip(exchange.calls, pairwise([0, *ends, len(words)]), strict=True):
            assert start < end
            copied = call.arguments.keys() & {"room", "color", "item", "query", "destination", "place", "task"}
            assert all(call.arguments[name] in " ".join(words[start:end]).lower() for name in copied), exchange


def test_held_out_templates_are_a_small_separate_share():
    says = [pattern.say for kind in ("command", "near_miss", "incomplete", "offer") for pattern in patterns(kind)]
    held = {template for say in says for template in templates(say, True)}
    trained = {template for say in says for template in templates(say, False)}
    assert held | trained == {template for say in says for template in lines(say)}
    assert not held & trained
    assert 0.06 < len(held) / len(held | trained) < 0.1


def test_a_side_request_is_one_call_that_needs_no_yes():
    requests = sample(side_request, 500)
    assert {len(exchange.calls) for exchange in requests} == {1}
    assert "unlock_door" not in {exchange.calls[0].name for exchange in requests}
