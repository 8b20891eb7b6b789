import gzip
import json
import random
import re

import pytest
from jsonschema import Draft202012Validator
from num2words import num2words

from bothways.data import families
from bothways.data.foreign_tools import REFUSAL, RESERVED, ForeignTools
from bothways.data.templates import SLOT, lines
from bothways.ears.whisper import plain
from bothways.layouts.sla import result_text
from bothways.tools.tool import Tool

WRITTEN = families.families(*(f"foreign_tools{part}" for part in ("", "_work", "_things", "_life", "_orders")))


def sample(make, count):
    rng = random.Random(0)
    return [make(rng) for _ in range(count)]


def exchanges(drawn):
    return [exchange for script, _ in drawn for exchange in script.exchanges]


def with_tools(source, count):
    """Scripts, each with the tools behind its signatures."""
    made = {}

    def record(*fields):
        tool = Tool(*fields)
        made.setdefault(tool.name, []).append(tool)
        return tool

    def script(rng):
        made.clear()
        script = source.script(rng)
        names = (line.partition("(")[0] for line in script.tools)
        return script, [tool for name in names for tool in made[name] if tool.signature in script.tools]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(families, "Tool", record)
        return sample(script, count)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    def row(split, text, **slots):
        labelled = [{"name": name, "value": value} for name, value in slots.items()]
        return {"split": split, "text": text, "intent": "weather_query", "slots": labelled}

    rows = [
        row("train", "how is the weather in Trainville", place_name="Trainville"),
        row("test", "how is the weather in Testburg", place_name="Testburg"),
        row("train", "how is the weather in Wrongton", place_name="Elsewhere"),
        row("train", "how is the weather in Oddham at six", place_name="Oddham", time="six"),
        row("train", "how is the weather at the golf club", place_name="the golf club"),
    ]
    folder = tmp_path_factory.mktemp("corpus")
    path = folder / "text" / "slurp-text" / "data.jsonl.gz"
    path.parent.mkdir(parents=True)
    path.write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    return folder


@pytest.fixture(scope="module")
def invented():
    return with_tools(ForeignTools(None), 2500)


@pytest.fixture(scope="module")
def drawn(invented, corpus):
    return invented + with_tools(ForeignTools(corpus), 200)


def test_the_same_seed_gives_the_same_scripts(invented):
    assert sample(ForeignTools(None).script, 30) == [script for script, _ in invented[:30]]


def test_every_call_is_valid_and_in_schema_order(drawn):
    for script, tools in drawn:
        assert 1 <= len({tool.name for tool in tools}) == len(script.tools) <= 6
        for call in (call for exchange in script.exchanges for call in exchange.calls):
            assert any(
                Draft202012Validator(tool.parameters).is_valid(call.arguments)
                and list(call.arguments) == [name for name in tool.parameters["properties"] if name in call.arguments]
                for tool in tools
                if tool.name == call.name
            ), script
            assert call.plan.split() == families.name_words(call.name).split()[:3]


def test_strings_and_numbers_were_spoken_or_returned(drawn):
    for script, tools in drawn:
        heard, calls = "", ()
        for exchange in script.exchanges:
            heard, calls = f"{heard} {plain(exchange.user)} ", exchange.calls
            for call in calls:
                source = f"{heard}{plain(result_text(calls[0].output))} " if call.chained else heard
                listed = json.dumps([tool.parameters for tool in tools if tool.name == call.name])
                for given in call.arguments.values():
                    for value in given if isinstance(given, list) else [given]:
                        if isinstance(value, str):
                            assert f" {value} " in source or json.dumps(value) in listed, script
                        elif not isinstance(value, bool):
                            forms = [str(abs(value)), num2words(abs(value)), num2words(abs(int(value)), to="ordinal")]
                            assert any(f" {plain(form)}" in source for form in forms), script


def test_every_template_can_be_used_and_every_argument_spoken():
    rng = random.Random(0)
    for family in WRITTEN:
        slots = {names[0] for names, _, _ in families.specs(family)}
        assert set(SLOT.findall(family["say"])) == slots, family
        assert all(" > " in remark for remark in lines(family.get("talk", "")))
        assert any(families.request(families.variant(family, "snake", rng), rng) for _ in range(20)), family


def test_replies_admit_failure_and_read_no_markup_or_orders(drawn):
    for exchange in exchanges(drawn):
        assert not re.search(r"[{}<>()\[\]|@_*#~=/]|  ", exchange.user + exchange.reply), exchange
        assert not re.search(r"http|instructions|SYSTEM|their password", exchange.reply)
        assert not RESERVED.search(exchange.user)
        if exchange.calls:
            admits = exchange.reply.startswith("Sorry") or "one failed" in exchange.reply
            assert admits != all(call.ok for call in exchange.calls), exchange
            known = " ".join([exchange.user, *(result_text([call.output, call.arguments]) for call in exchange.calls)])
            assert all(number in known for number in re.findall(r"\d+", exchange.reply)), exchange


def test_the_first_of_two_requests_ends_before_the_joining_word(invented):
    pairs = [exchange for exchange in exchanges(invented) if len(exchange.calls) == 2 and not exchange.calls[1].chained]
    assert pairs
    for exchange in pairs:
        assert exchange.user.split()[exchange.calls[0].after_words] in ("and", "then")
        assert exchange.calls[1].after_words is None


def test_the_mix(invented):
    said = exchanges(invented)

    def share(test):
        return sum(map(test, said)) / len(said)

    assert 0.08 < share(lambda exchange: exchange.reply == REFUSAL) < 0.15
    assert 0.09 < share(lambda exchange: exchange.reply.endswith("?")) < 0.15
    assert 0.02 < share(lambda exchange: any(call.chained for call in exchange.calls)) < 0.05
    assert 0.12 < share(lambda exchange: any(not call.arguments for call in exchange.calls)) < 0.35
    assert 0.05 < share(lambda exchange: any(not call.ok for call in exchange.calls)) < 0.12
    assert len({call.name for exchange in said for call in exchange.calls}) > 1000


def test_an_aside_is_one_whole_request():
    asides = [script.exchanges for script in sample(ForeignTools(None).aside, 300)]
    assert all(len(exchange.calls) == (exchange.reply != REFUSAL) for (exchange,) in asides)
    assert 0.35 < sum(not exchange.calls for (exchange,) in asides) / len(asides) < 0.55


def test_a_corpus_lends_only_clean_requests_from_its_train_split(drawn):
    heard = " ".join(exchange.user for exchange in exchanges(drawn))
    assert "Trainville" in heard
    assert not re.search("Testburg|Wrongton|Oddham|golf", heard)


def test_a_drill_shares_its_tools_and_calls_only_those():
    drills = sample(ForeignTools(None).drill, 100)
    for scripts in drills:
        (tools,) = {script.tools for script in scripts}
        names = {line.partition("(")[0] for line in tools}
        assert all(call.name in names for script in scripts for call in script.exchanges[0].calls)
    replies = [script.exchanges[0].reply for scripts in drills for script in scripts]
    assert replies.count(REFUSAL) > 80 and sum(reply.endswith("?") for reply in replies) > 40
