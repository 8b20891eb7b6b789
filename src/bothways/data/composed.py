"""Families of tools put together from any noun and any action, so that no tool can be known by heart.

Siblings differ in one word, which leaves a model no way to choose, or to refuse, but to read the signature.
"""

import random
import re
from collections import Counter
from collections.abc import Sequence

from bothways.data.families import Family
from bothways.data.templates import expand, lines, load, words
from bothways.tools.words import COMMON

TOPIC = "composed"
_NOUN = re.compile(r"\b(?:the|a|my|your) (?:([a-z]{3,10}) )?([a-z]{2,9}[a-rt-z])(?=[.,?!]| (?:is|was|of|in|on|and)\b)")


class Words:
    """Nouns, and words that describe them, as found in `sentences` and in the word lists."""

    def __init__(self, sentences: Sequence[str]) -> None:
        found = [match for sentence in sentences for match in _NOUN.findall(sentence)]
        listed = [word for name in ("goods", "noun", "space") for word in words(name) if word[-1] != "s"]
        self.nouns = _usual([noun for _, noun in found]) + listed
        self.adjectives = _usual([adjective for adjective, _ in found]) + words("adjective")


def _usual(found: list[str]) -> list[str]:
    return [
        word
        for word, count in Counter(found).items()
        if word and count > 1 and word not in COMMON and word[-2:] not in ("ly", "ed")
    ]


def composed(vocabulary: Words, rng: random.Random, like: Family | None = None) -> Family:
    """With `like`, one that shares its thing, its action, or only its setting."""
    table, kept = load("composed"), rng.random()
    thing = like["thing"] if like and kept < 0.6 else _thing(vocabulary, rng)
    setting = _filled(rng.choice(lines(table["parts"]["settings"])), {"&": rng.choice(vocabulary.nouns)})
    kind = rng.choices(("change", "set", "look"), (55, 23, 22))[0]
    kin = rng.choice([*table["looks"], *["setting"] * 4] if kind == "look" else list(table["changes"]))
    verbs = rng.choice(lines(table["changes"][kin])) if kind == "change" else ""
    if like and (0.6 <= kept < 0.85 or (kept < 0.25 and "%" in like["pattern"])):
        kind, kin, verbs = like["action"]
        setting = setting if kept < 0.25 else like["setting"]
    family = {"change": _change(verbs), "set": _setter(vocabulary, rng), "look": _look(kin)}[kind]
    pattern = family["name"]
    family["key"] = kind, kin * (kind != "set"), thing.split()[-1], setting * ("%" in pattern)
    count = rng.choices(range(4), (14, 36, 34, 16) if verbs else (45, 42, 13, 0))[0]
    _add_arguments(family, vocabulary, rng, count, {setting, thing})
    family["server"] = rng.choice(vocabulary.nouns)
    signs = {"@": thing, "%": setting}
    family |= {field: _filled(text, signs) for field, text in family.items() if isinstance(text, str)}
    return family | {
        "topic": TOPIC,
        "thing": thing,
        "setting": setting,
        "action": (kind, kin, verbs),
        "pattern": pattern,
    }


def _thing(vocabulary: Words, rng: random.Random) -> str:
    return " ".join(rng.choices(vocabulary.nouns, k=1 + (rng.random() < 0.15)))


def _change(verbs: str) -> Family:
    say = f"({verbs}) (the|the|the|a|my) #; ({verbs}) (the|a) #; (I want|I need|I'd like) to ({verbs}) (the|a|my) #"
    return {"name": f"({verbs}) @", "about": f"({verbs.title()}) (a|the) @", "say": say, "takes": ""}


def _setter(vocabulary: Words, rng: random.Random) -> Family:
    kind = _values(vocabulary, rng) if rng.random() < 0.5 else rng.choice(("1-10", "0-100", "20-900"))
    family = {"name": "(set|set|set|change|adjust) @ %", "about": "(Set|Change) the (@ %|% of (a|the) @)"}
    return family | {"say": load("composed")["parts"]["setter"], "takes": f"value|%|%|%: {kind}"}


def _look(kin: str) -> Family:
    name, say, finds = load("composed")["looks"].get(kin, " >  > ").split(" > ")
    name = name.replace("(@ %|%)", "@ %")
    return {"name": name, "about": name, "say": say, "finds": finds, "takes": ""}


def _values(vocabulary: Words, rng: random.Random) -> str:
    if rng.random() < 0.4:
        return rng.choice(lines(load("composed")["parts"]["values"]))
    pool = rng.choice((vocabulary.adjectives, vocabulary.nouns))
    values = (" ".join(rng.choices(pool, k=1 + (rng.random() < 0.1))) for _ in range(rng.randint(3, 5)))
    return ", ".join(dict.fromkeys([*values, rng.choice(("other", "standard", "custom", "classic"))]))


def _add_arguments(family: Family, vocabulary: Words, rng: random.Random, count: int, taken: set[str]) -> None:
    """`taken` are names that no argument may have."""
    parts, takes = load("composed")["parts"], lines(family["takes"])
    before, after, ends, is_kind = "", "", "", False
    for spec in rng.sample(lines(parts["arguments"]), count):
        signs = {"!": rng.choice(lines(parts["units"])), "%": rng.choice(lines(parts["settings"]))}
        spec = _filled(spec, signs | {"&": rng.choice(vocabulary.nouns), "^": _values(vocabulary, rng)})
        head, said = spec.split(" > ")
        names, kind = head.split(": ")
        name, slot = rng.choice(names.split("|")), f"slot{len(takes)}"
        place = {"before": said.endswith(("#", "#s")), "after": said.startswith("#")}
        clashes = {name, kind, *(where for where, is_there in place.items() if is_there)}
        if taken & clashes or (said.endswith("#s") and ("%" in family["name"] or "finds" in family)):
            continue
        taken |= clashes
        if said.endswith("#s"):
            family["say"] = re.sub(r"\(the\|[a-z|]*\) #", "#s", family["say"])
        takes.append(f"{slot}|{name}{'?' * (rng.random() < 0.45)}: {kind}")
        said = f"[{expand(said.replace('#s', '').replace('#', ''), rng).replace('{}', f'{{{slot}}}')}]"
        if place["before"]:
            before, is_kind = said, ", " in kind
        elif place["after"]:
            after = said
        else:
            ends += f" ~{said}"
    family["takes"], family["slots_are_not_names"] = "; ".join(takes), True
    # Often only a value says what the request is about. A model that never sees this refuses whatever it cannot match.
    named = before.strip("[]") if is_kind and rng.random() < 0.5 else f"{before} @\\1"
    templates = (re.sub("#(s?)", f"{named} {after}", template) + ends for template in lines(family["say"]))
    family["say"] = "\n".join(templates)


def _filled(text: str, signs: dict[str, str]) -> str:
    for sign, word in signs.items():
        text = text.replace(sign, word)
    return text
