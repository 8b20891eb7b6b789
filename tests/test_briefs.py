import random
import re

from bothways.data.briefs import UNKNOWN, brief
from bothways.data.composed import Words, composed
from bothways.ears.whisper import plain

VOCABULARY = Words(["She found the tall ladder.", "He lost a tall ladder, and a key."])


def test_words_are_nouns_and_what_comes_before_them():
    assert "ladder" in VOCABULARY.nouns and "tall" in VOCABULARY.adjectives
    assert "key" not in VOCABULARY.nouns


def test_answers_come_from_the_instructions():
    rng, lengths, unknown = random.Random(0), [], 0
    for _ in range(200):
        script = brief(VOCABULARY, (), rng)
        lengths.append(len(script.instructions.split()))
        assert not re.search(r"[{}<>()|&^]", script.instructions + "".join(e.user + e.reply for e in script.exchanges))
        for exchange in script.exchanges:
            unknown += exchange.reply == UNKNOWN
            assert all(number in script.instructions for number in re.findall(r"\d+", exchange.reply))
            if exchange.reply.startswith("My name is"):
                assert plain(exchange.reply).split()[-1] in plain(script.instructions).split()
    assert min(lengths) < 40 and max(lengths) > 300 and unknown > 40


def test_siblings_share_a_thing_or_an_action():
    rng = random.Random(0)
    pairs = [(first := composed(VOCABULARY, rng), composed(VOCABULARY, rng, first)) for _ in range(300)]
    assert sum(one["thing"] == two["thing"] and one["key"] != two["key"] for one, two in pairs) > 120
    assert sum(one["action"] == two["action"] and one["thing"] != two["thing"] for one, two in pairs) > 50
