# ruff: noqa: SIM905
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from num2words import num2words

from bothways import bases
from bothways.card import Card
from bothways.dialogue import Action
from bothways.tools.amounts import amounts
from bothways.tools.grammar import CallGrammar
from bothways.tools.grounding import Grounding
from bothways.tools.tool import parse_tools


def entry(name, required, **properties):
    return {"name": name, "parameters": {"type": "object", "properties": properties, "required": required.split()}}


def enum(values):
    return {"enum": values.split(", ")}


COUNT, TEXT = {"type": "integer", "minimum": 1, "maximum": 500}, {"type": "string"}
TOOLS = parse_tools(
    [
        entry(
            "order_tea",
            "tea",
            tea=enum("green tea, iced green tea, earl grey, chai, rooibos, jasmine, oolong"),
            size=enum("small, large, twelve_ounce, sixteen_ounce"),
            sweetener=enum("sugar, honey, brown sugar"),
            extras={"type": "array", "items": enum("lemon, mint, ginger")},
        ),
        entry("set_lamp", "lamp", lamp=enum("left, right, porch"), color=enum("red, blue"), percent=COUNT),
        entry("book_court", "court", court=COUNT, players=COUNT, minutes=COUNT, lights={"type": "boolean"}),
        entry("raise_stage", "inches", inches=COUNT, tilt=enum("forward, level")),
        entry("send_note", "text", text=TEXT, person=TEXT, priority=enum("low, high")),
        entry("track_parcel", "parcel_id", parcel_id=TEXT, day={"type": "string", "format": "date"}),
        entry("move", "source target", source=enum("shed, attic"), target=enum("shed, attic")),
    ]
)
GROUNDING = Grounding(TOOLS)


def narrow(name, *entries):
    entries = [("user", each) if isinstance(each, str) else each for each in entries]
    return GROUNDING.narrow(name, entries, [tool.name for tool in TOOLS])


def due(name, *entries):
    """The arguments that the backbone must write, and has no choice about."""
    schema = narrow(name, *entries).tool.parameters
    options = {key: value.get("enum") or [value.get("const")] for key, value in schema["properties"].items()}
    return {key: options[key][0] for key in schema["required"] if len(options[key]) == 1 and options[key] != [None]}


def call(name, **arguments):
    return Action(0, name, arguments)


@pytest.mark.parametrize(
    ("name", "heard", "arguments"),
    [
        (
            "order_tea",
            "a 12 oz earl gray with hunny",
            {"tea": "earl grey", "size": "twelve_ounce", "sweetener": "honey"},
        ),
        ("order_tea", "ice green tee with brown sugar", {"tea": "iced green tea", "sweetener": "brown sugar"}),
        ("order_tea", "a 14 ounce chai", {"tea": "chai"}),
        ("order_tea", "a large chai no a small one", {"tea": "chai", "size": "small"}),
        ("order_tea", "large chai sorry i mean small jasmine", {"tea": "jasmine", "size": "small"}),
        ("order_tea", "a chai with no sugar", {"tea": "chai"}),
        ("order_tea", "a small chai not large", {"tea": "chai", "size": "small"}),
        ("order_tea", "oolong with mint and lemon no ginger", {"tea": "oolong", "extras": ["mint", "lemon"]}),
        ("set_lamp", "porch lamp to twenty no twenty two percent", {"lamp": "porch", "percent": 22}),
        ("book_court", "book court to please", {"court": 2}),
        ("book_court", "the downer book court free", {"court": 3}),
        ("raise_stage", "bring the stage up seven inches", {"inches": 7}),
        ("book_court", "court 3 for four players", {"court": 3, "players": 4}),
        ("book_court", "court 2 for half an hour with lights", {"court": 2, "minutes": 30, "lights": True}),
        ("book_court", "book 7 for an hour and a half without lights", {"court": 7, "minutes": 90, "lights": False}),
        ("book_court", "court 1 for 2 hours and 10 minutes", {"court": 1, "minutes": 130}),
    ],
)
def test_what_was_clearly_said_is_due(name, heard, arguments):
    assert due(name, heard) == arguments


def test_a_synonym_is_the_backbones_choice_and_a_guess_is_dropped():
    assert narrow("order_tea", "i'd like a chai").tool.parameters["properties"] == {"tea": {"enum": ["chai"]}}
    assert list(narrow("book_court", "book court 3").tool.parameters["properties"]) == ["court", "lights"]
    assert narrow("set_lamp", "the outside lamp").tool.parameters["properties"]["lamp"] == enum("left, right, porch")
    grounded, written = narrow("order_tea", "a big chai"), {"tea": "chai", "size": "large"}
    assert grounded.kept(written, lambda _: 0.95) == written
    assert grounded.kept(written, lambda _: 0.5) == {"tea": "chai"}
    assert "right" in narrow("set_lamp", "the left lamp no the right").tool.parameters["properties"]["lamp"]["enum"]
    assert not due("move", "move it from the shed to the attic")


def test_free_text_is_copied_from_words_and_results():
    grounded = narrow("send_note", "send a note to buy high heels and socks")
    texts = grounded.tool.parameters["properties"]["text"]["enum"]
    assert "buy high heels and socks" in texts
    assert "buy socks" not in texts
    written = {"text": "buy high heels and socks", "person": "socks", "priority": "high"}
    assert grounded.kept(written, lambda _: 1) == {"text": "buy high heels and socks"}
    schema = narrow("track_parcel", "track my last parcel on monday", ("result", "id: AB-17, n: 2")).tool.parameters
    assert "AB-17" in schema["properties"]["parcel_id"]["enum"]
    assert schema["properties"]["day"] == {"type": "string", "format": "date"}
    assert "457" in narrow("track_parcel", "parcel 4 5 7").tool.parameters["properties"]["parcel_id"]["enum"]


def test_two_requests_keep_their_own_values_wherever_the_first_call_falls():
    words = "a large chai with honey and then a jasmine with mint".split()
    first, second = {"tea": "chai", "size": "large", "sweetener": "honey"}, {"tea": "jasmine", "extras": ["mint"]}
    for cut in range(5, len(words) + 1):
        before, after = " ".join(words[:cut]), [" ".join(words[cut:])] * (cut < len(words))
        assert due("order_tea", before) == first
        entries = [before, call("order_tea", **first), ("result", "ok: true"), *after]
        assert due("order_tea", *entries) == second
        assert "large" not in json.dumps(narrow("order_tea", *entries).tool.parameters)


def test_requests_to_two_tools_and_pairs():
    turn = "book court 3 and set the porch lamp to 40"
    assert due("book_court", turn) == {"court": 3}
    assert due("set_lamp", turn, call("book_court", court=3)) == {"lamp": "porch", "percent": 40}
    pair = "make the left and the porch lamp red", call("set_lamp", lamp="left", color="red")
    assert due("set_lamp", *pair) == {"lamp": "porch", "color": "red"}


def test_answers_corrections_and_finished_exchanges():
    asked = "a large tea with honey", ("assistant", "Which tea?"), "chai", ("assistant", "Okay.")
    assert due("order_tea", *asked) == {"tea": "chai", "size": "large", "sweetener": "honey"}
    assert due("order_tea", "is honey healthy", ("assistant", "In small doses."), "a chai") == {"tea": "chai"}
    early = "porch lamp to 20", call("set_lamp", lamp="porch", percent=20), "no 22"
    assert due("set_lamp", *early) == {"lamp": "porch", "percent": 22}
    held = call("send_note", text="Hi", priority="low"), ("result", "confirm: needed"), ("assistant", "Sure?")
    assert due("send_note", "send hi", *held, "yes please") == {"text": "Hi", "priority": "low"}


@given(st.integers(-999_999, 999_999))
def test_spelled_numbers_are_read_back(number):
    words = num2words(number).replace("-", " ").replace(",", "").split()
    assert [amount.values[0] for amount in amounts(["about", *words, "please"])] == [number]


def test_any_words_leave_a_call_that_is_valid_for_the_original_schema(vocabulary):
    grammar, rng = CallGrammar(bases.transformer(Card().backbone).folder() / "tokenizer.json"), random.Random(0)
    pool = """and no sorry the a an half hour 3 999 -2 1,000 7:30 2.5 50% $4 twenty one point chai large mint left right
    red lamp court players lights without shed yes to é 東京 9999999999999999999999999 minus dozen + o'clock""".split()
    closers = [vocabulary.encode(text)[0] for text in '"}]']
    for _ in range(300):
        tool, entries = rng.choice(TOOLS), []
        for _ in range(rng.randint(0, 4)):
            said = (
                rng.choice(["user", "user", "result", "assistant"]),
                " ".join(rng.choices(pool, k=rng.randint(0, 20))),
            )
            entries.append(call("set_lamp", lamp="left") if rng.random() < 0.2 else said)
        grounded = narrow(tool.name, *entries)
        matcher, tokens = grammar.start([grounded.tool]), []
        while not matcher.done:
            allowed = matcher.allowed()
            closing = [token for token in closers if token in allowed and rng.random() < 0.4]
            tokens.append(closing[0] if closing else int(rng.choice(allowed)))
            matcher.accept(tokens[-1])
        arguments = json.loads(vocabulary.decode(tokens))["arguments"]
        Draft202012Validator(tool.parameters).validate(grounded.kept(arguments, lambda _: rng.random()))


def test_a_value_that_was_said_beats_words_that_only_sound_like_another():
    (tool,) = parse_tools([entry("order", "filling", filling=enum("steak, chicken, beans"))])
    narrowed = Grounding([tool]).narrow("order", [("user", "i'll take the chicken")])
    assert narrowed.tool.parameters["properties"]["filling"] == {"enum": ["chicken"]}


@pytest.mark.parametrize(
    ("name", "heard", "arguments", "missing"),
    [
        ("book_court", "book a court for 4 players", {"court": 4, "players": 4}, "court"),
        ("book_court", "book court 4 for 4 players", {"court": 4, "players": 4}, None),
        ("order_tea", "order a large tea", {"tea": "chai", "size": "large"}, "tea"),
        ("order_tea", "order a spiced indian brew", {"tea": "chai"}, None),
    ],
)
def test_a_required_value_needs_grounds_of_its_own(name, heard, arguments, missing):
    assert narrow(name, heard).unspoken(arguments, lambda _: 0.9) == missing


def test_a_known_tool_keeps_every_value_but_must_make_a_spoken_choice():
    schema = GROUNDING.complete("set_lamp", [("user", "make the porch lamp blue")]).tool.parameters
    assert schema["required"] == ["lamp", "color"]
    assert schema["properties"] == TOOLS[1].parameters["properties"]
    assert GROUNDING.complete("set_lamp", [("user", "the porch lamp to 20")]).tool.parameters["required"] == ["lamp"]
