"""An application's instructions, short or long, and questions about them. Values are drawn afresh, to be copied."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

from bothways.data.composed import Words
from bothways.data.script import Exchange, Script
from bothways.data.templates import capitalized, expand, lines, load

UNKNOWN = "I don't have that information."
_PROPER = re.compile("<(name|surname|person|venue|firm|city|country|street|language)>")


@dataclass(frozen=True)
class _Fact:
    subject: str
    """Two facts with the same subject would contradict each other."""
    told: str
    exchange: Exchange


def brief(vocabulary: Words, sentences: Sequence[str], rng: random.Random) -> Script:
    """`sentences` are any statements, to pad it with."""
    table, length = load("briefs"), rng.choice((15, 40, 80, 150, 250, 340))
    kinds, named = lines(table["facts"]), _fact(table["name"], vocabulary, rng)
    is_named = rng.random() < 0.85
    facts: dict[str, _Fact] = {}
    parts: list[str] = []
    kind, fact_share = rng.choice(kinds), rng.uniform(0.3, 0.9)
    while not facts or sum(len(part.split()) for part in parts) < length:
        if rng.random() < fact_share:
            kind = kind if "{k}" in kind and rng.random() < 0.3 else rng.choice(kinds)
            if (fact := _fact(kind, vocabulary, rng)).subject not in facts:
                facts[fact.subject] = fact
                parts.append(fact.told)
        elif sentences and rng.random() < 0.15:
            parts.append(rng.choice(sentences))
        else:
            parts.append(_drawn(rng.choice(lines(table["rules"])), vocabulary, rng))
    parts.insert(0, _drawn(rng.choice(lines(table["roles"])), vocabulary, rng))
    if is_named:
        parts.insert(rng.choice((0, 0, 1, rng.randrange(len(parts)))), named.told)
    asked = [fact.exchange for fact in rng.sample(list(facts.values()), min(len(facts), 6))]
    if rng.random() < 0.5 and (absent := _fact(rng.choice(kinds), vocabulary, rng)).subject not in facts:
        asked.append(Exchange(absent.exchange.user, UNKNOWN))
    asked += [named.exchange] * (is_named and rng.random() < 0.6)
    rng.shuffle(asked)
    return Script(tuple(asked), _written(parts, rng))


def _fact(kind: str, vocabulary: Words, rng: random.Random) -> _Fact:
    drawn, *templates = kind.split(" > ")
    values, _, keys = drawn.partition(" / ")
    value, key = _drawn(f"({values})", vocabulary, rng), _drawn(keys, vocabulary, rng)
    value = value.title() if _PROPER.search(values) or "Name:" in kind else value
    told, asked, answer = (_drawn(text, vocabulary, rng).format(v=value, k=key) for text in templates)
    return _Fact(key or kind, capitalized(told), Exchange(asked.replace(" 's", "'s"), capitalized(answer)))


def _drawn(template: str, vocabulary: Words, rng: random.Random) -> str:
    pools = {"&": vocabulary.nouns, "^": vocabulary.adjectives}
    return re.sub(" (?=[.,])", "", re.sub("[&^]", lambda sign: rng.choice(pools[sign[0]]), expand(template, rng)))


def _written(parts: list[str], rng: random.Random) -> str:
    """As prose, paragraphs or a list. Now and then two sentences are one."""
    joints = rng.choice(([" "], [" "], [" ", " ", " ", "\n\n"], ["\n"], ["\n- "]))
    text = parts[0]
    for part in parts[1:]:
        if text.endswith(".") and part.startswith(("The ", "We ", "A ", "Our ")) and rng.random() < 0.2:
            text = f"{text[:-1]}{rng.choice((', and', ' and', ';'))} {part[0].lower()}{part[1:]}"
        else:
            text += rng.choice(joints) + part
    return text
