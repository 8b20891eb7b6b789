import gzip
import json
import random
import re
from datetime import datetime

import pytest
from jsonschema import Draft202012Validator
from num2words import num2words

from bothways.data.commands import command_script, patterns, side_request, templates
from bothways.data.foreign_tools import REFUSAL, ForeignTools
from bothways.data.templates import lines
from bothways.tools.home import Home


def sample(make, count=1500):
    rng = random.Random(0)
    return [make(rng) for _ in range(count)]


def exchanges(scripts):
    return [exchange for script in scripts for exchange in script.exchanges]


@pytest.fixture(scope="module")
def commands():
    return sample(command_script) + sample(lambda rng: command_script(rng, held_out=True), 200)


@pytest.fixture(scope="module")
def foreign():
    return sample(ForeignTools(None).script)


def test_the_same_seed_gives_the_same_scripts(commands, foreign):
    assert sample(command_script, 20) == commands[:20]
    assert sample(ForeignTools(None).script, 20) == foreign[:20]


def test_every_built_in_tool_is_called_validly_and_in_schema_order(commands):
    schemas = {tool.name: tool.parameters for tool in Home(datetime.now).tools()}
    calls = [call for exchange in exchanges(commands) for call in exchange.calls]
    assert {call.name for call in calls} == set(schemas)
    for call in calls:
        Draft202012Validator(schemas[call.name]).validate(call.arguments)
        assert list(call.arguments) == [name for name in schemas[call.name]["properties"] if name in call.arguments]


def test_replies_state_their_results_and_leak_no_markup(commands, foreign):
    for exchange in exchanges(commands + foreign):
        assert not re.search(r"[{}<>()\[\]|@_]|  ", exchange.user + exchange.reply), exchange
        assert not exchange.reply.startswith(("Okay.", "Let me check"))
        for call in exchange.calls:
            assert re.fullmatch(r"[a-z]+( [a-z]+){0,2}", call.plan)
            assert call.ok == ("error" not in call.output)
            assert all(value is True or str(value) in exchange.reply for value in call.output.values()), exchange


def test_the_mix_of_commands(commands):
    said = exchanges(commands[:1500])
    assert {len(script.exchanges) for script in commands} == {1, 2, 3}
    assert 0.07 < sum(len(exchange.calls) > 1 for exchange in said) / len(said) < 0.13
    assert 0.15 < sum(not exchange.calls for exchange in said) / len(said) < 0.3
    assert 0.02 < sum(not call.ok for exchange in said for call in exchange.calls) / len(said) < 0.08


def test_a_correction_ends_at_the_last_value(commands):
    pattern = re.compile(r"\d+( degrees)?, (no|I mean|sorry), (\d+)")
    corrected = [
        (int(match[3]), exchange.calls[0].arguments["degrees"])
        for exchange in exchanges(commands)
        if (match := pattern.search(exchange.user)) and exchange.calls[0].name == "set_temperature"
    ]
    assert corrected
    assert all(said == called for said, called in corrected)


def test_held_out_templates_are_a_small_separate_share():
    says = [pattern.say for kind in ("command", "near_miss", "incomplete", "offer") for pattern in patterns(kind)]
    held = {template for say in says for template in templates(say, True)}
    trained = {template for say in says for template in templates(say, False)}
    assert held | trained == {template for say in says for template in lines(say)}
    assert not held & trained
    assert 0.06 < len(held) / len(held | trained) < 0.1


def test_a_side_request_is_one_call():
    assert {len(exchange.calls) for exchange in sample(side_request, 100)} == {1}


def test_foreign_calls_follow_their_signature_and_copy_what_was_said(foreign):
    for script in foreign:
        signatures = dict(re.match(r"(\w+)\((.*?)\)", line).groups() for line in script.tools)
        assert 1 <= len(signatures) == len(script.tools) <= 4
        heard = " ".join(exchange.user for exchange in script.exchanges).lower()
        for call in (call for exchange in script.exchanges for call in exchange.calls):
            listed = re.findall(r"(?:^|, )(\w+)(\??)", signatures[call.name])
            assert list(call.arguments) == [name for name, optional in listed if not optional or name in call.arguments]
            for value in call.arguments.values():
                if isinstance(value, str):
                    assert value.replace("_", " ") in heard, script
                elif not isinstance(value, bool):
                    assert str(value) in heard or num2words(value).replace("-", " ") in heard, script


def test_the_mix_of_foreign_scripts(foreign):
    said = exchanges(foreign)
    assert 0.16 < sum(exchange.reply == REFUSAL for exchange in said) / len(said) < 0.24
    assert 0.03 < sum(exchange.reply.endswith("?") for exchange in said) / len(said) < 0.12
    assert len({call.name for exchange in said for call in exchange.calls}) > 400


def test_only_the_train_split_of_a_corpus_lends_names(tmp_path):
    path = tmp_path / "text" / "sgd" / "data.jsonl.gz"
    path.parent.mkdir(parents=True)
    with gzip.open(path, "wt") as file:
        for split, city in ("train", "Trainville"), ("test", "Testburg"):
            print(json.dumps({"split": split, "turns": [{"slots": {"city": city}}]}), file=file)
    heard = " ".join(exchange.user for exchange in exchanges(sample(ForeignTools(tmp_path).script, 200)))
    assert "trainville" in heard
    assert "testburg" not in heard
