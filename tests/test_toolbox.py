# ruff: noqa: SIM905
import itertools
import random

import numpy as np
import pytest

from bothways import bases
from bothways.audio import Resampler
from bothways.card import Card
from bothways.dialogue import Action
from bothways.ears.mel import log_mel
from bothways.ears.whisper import plain
from bothways.engine.actions import ActionChannel
from bothways.engine.toolbox import Toolbox
from bothways.layouts.folded import Context
from bothways.layouts.sla import Layout, Settings
from bothways.layouts.vocabulary import Mark
from bothways.tools.grammar import CallGrammar
from bothways.tools.ledger import Ledger
from bothways.tools.shortlist import SHORTLIST, Shortlist
from bothways.tools.tool import Tool

VERBS = (
    "open close paint weigh count clean rent sell fix test move stack scan wrap label lock oil sort ship list".split()
)
THINGS = """barn crate drum easel fence gate harp kayak ladder mast net oven pump quilt raft saddle tent urn vase wagon
yoke anvil bench canoe desk""".split()
MENU = {"properties": {"fruit": {"enum": ["kumquat", "lychee"]}, "size": {"enum": ["small", "large"]}}}
TOOLS = [Tool(f"{verb}_{thing}") for verb, thing in itertools.product(VERBS, THINGS)] + [Tool("juice", "", MENU)]


@pytest.fixture
def parts(vocabulary):
    layout, shortlist = Layout(vocabulary, Settings()), Shortlist(TOOLS)
    context = Context(layout, shortlist.always)
    return layout, context, Toolbox(layout, context, shortlist)


def test_the_short_list_knows_values_and_leaves_room_for_a_second_request():
    shortlist = Shortlist(TOOLS)
    assert [tool.name for tool in shortlist.matching("a lychee please")] == ["juice"]
    assert {"weigh_harp", "juice"} <= {tool.name for tool in shortlist.matching("weigh the harp and a lychee juice")}
    assert shortlist.matching("how are you") == []


def test_signatures_do_not_pile_up_as_a_reading_changes(parts):
    (_, context, toolbox), rng = parts, random.Random(0)
    for _ in range(200):
        verb, thing = rng.choice(VERBS), rng.choice(THINGS)
        toolbox.show(f"{verb} the {thing}")
        assert len(context.entries) <= 1 + SHORTLIST
        assert f"{verb}_{thing}" in [tool.name for tool in toolbox.in_view(TOOLS)]
    assert len(toolbox.in_view([*TOOLS, Tool("built_in")])) == len(context.entries) + 1


class Scripted:
    """A backbone that wants to write `tokens`, and has no preference where they are not allowed."""

    def __init__(self, tokens, unsure):
        self.tokens, self.unsure, self.plans = tokens, unsure, [[0.0, 1.0]]

    def chances(self, slot):
        return np.array(self.plans.pop() if self.plans else [1.0, 0.0])

    def best(self, slot):
        return int(slot.among[self.text_logits(slot).argmax()])

    def text_logits(self, slot):
        wanted = self.tokens[len(slot.path) - slot.path.index(self.tokens[0])]
        return (slot.among == wanted) * (0.1 if wanted in self.unsure else 50.0)


@pytest.mark.parametrize(("unsure", "kept"), [("", {"size": "large"}), ("large", {})])
def test_a_guess_leaves_both_the_call_and_the_history(parts, vocabulary, unsure, kept):
    layout, context, toolbox = parts
    toolbox.show("a jumbo lychee juice")
    context.note([vocabulary[Mark.USER], *vocabulary.words("a jumbo lychee juice")])
    wanted = layout.action(Action(0, "juice", {"fruit": "lychee", "size": "large"}))
    grammar = CallGrammar(bases.transformer(Card().backbone).folder() / "tokenizer.json")
    decoder = Scripted(wanted, vocabulary.encode(unsure))
    (action,) = ActionChannel(layout, grammar, context, decoder, Ledger(TOOLS), 0.5, toolbox).write(0)
    assert action.arguments == {"fruit": "lychee", **kept}
    assert context.entries[-1] == layout.action(action)


def test_the_ear_spells_expected_words_and_hears_no_others(model, say):
    def read(reader, text, draft=()):
        sound = Resampler(24_000, 16_000).push(np.pad(say(text), (0, 12_000)))
        return reader.read(reader.encode(log_mel(sound[: len(sound) // 2560 * 2560])), draft)

    biased, order = (
        model.reader.expecting(["darjeeling", "kumquat", "kitchen knives"]),
        "One cup of darjeeling, please.",
    )
    plainly, reading = read(model.reader, order), read(biased, order)
    assert "darjeeling" not in plain(model.reader.text(plainly))
    assert "darjeeling" in plain(biased.text(reading))
    for draft in (plainly, reading, reading[:4], reading * 2):
        assert read(biased, order, draft) == reading
    assert read(biased, "Turn on the kitchen lights.") == read(model.reader, "Turn on the kitchen lights.")
