"""Conversations about invented tools, renamed every time, so that a model learns to read a signature."""

import random
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from bothways.data.composed import TOPIC, Words, composed
from bothways.data.corpus import records
from bothways.data.families import (
    Family,
    Request,
    Variant,
    families,
    identifier,
    name_form,
    name_words,
    request,
    variant,
)
from bothways.data.labelled import Labelled
from bothways.data.outcomes import DONE, Outcome, failure, outcome
from bothways.data.script import Exchange, Script, ToolUse
from bothways.data.templates import capitalized, expand, lines, load, sentence, uncapitalized

REFUSAL = "Sorry, I can't do that."
RESERVED = re.compile(
    r"coffee|caf[eé]|latte|espresso|cappuccino|mocha|starbucks|aquarium|telescope|golf|boat|marina|kiln|potter[yi]"
    r"|\bbee(s|hive|keep)|\bski(s|ing)?\b|3d print|forklift|sauna|bowling|museum",
    re.I,
)
"""Domains that no script mentions, so that the benchmark's tools are strangers."""
LABELLED_SHARE = 0.33
"""Of the single requests that are met or refused."""
COMPOSED_SHARE = 0.45
"""Of the others."""
LONGEST_BYSTANDER = 130
"""Characters in the signature of a tool that is on offer but not used."""
_STATEMENT = re.compile(r"(^|, )(my|the|that's|we're|today|I'm (?!looking)|I (?!want|need|would))\b", re.I)
"""A request that is one only if its tool is on offer."""
_ASKS = re.compile(r"wh|how|is |are |do |does |did |has |have |.*\b(tell me|know|check)\b", re.I)


@dataclass(frozen=True)
class _Episode:
    exchanges: tuple[Exchange, ...]
    offered: tuple[Variant, ...]
    unmet: Variant | None = None
    """A tool that was asked for, so nothing like it may be on offer."""


_Kind = Callable[[str, random.Random], _Episode]


class ForeignTools:
    def __init__(self, corpus: Path | None, vocabulary: Words | None = None) -> None:
        """With a `corpus`, about a third of the requests are people's own, from its train splits."""
        self._families = families(*(f"foreign_tools{part}" for part in ("", "_work", "_things", "_life", "_orders")))
        self._weights = [family.get("weight", 1) for family in self._families]
        self._labelled, self._vocabulary = Labelled(corpus), vocabulary or Words(())
        self._intents = defaultdict(list)
        for row in records(corpus, "clinc150", "train"):
            self._intents[row["intent"]].append(row["text"])

    def script(self, rng: random.Random) -> Script:
        shares = {self._plain: 58, self._incomplete: 14, self._unmet: 13, self._talk: 3, self._two: 8, self._chain: 4}
        shares[self._intent] = 9 * bool(self._intents)
        return self._script(rng.choices(list(shares), list(shares.values()), k=1 + (rng.random() < 0.25)), rng)

    def aside(self, rng: random.Random) -> Script:
        """One exchange to be spoken over a long reply: a whole request, which a tool on offer may or may not meet."""
        return self._script([self._unmet if rng.random() < 0.45 else self._plain], rng)

    def drill(self, rng: random.Random) -> list[Script]:
        """One set of like tools, and requests that they meet, cannot meet, or meet only once they know more."""
        form = name_form(rng)
        while True:
            tools = [self._any(form, rng)]
            for _ in range(rng.randint(3, 6)):
                new = self._sibling(rng.choice(tools), form, rng)
                tools += [new] * (len(new.tool.signature) <= LONGEST_BYSTANDER and _fit([*tools, new], []))
            rng.shuffle(tools)
            absent, offered = tools[: len(tools) // 3], tools[len(tools) // 3 :]
            exchanges = []
            for tool in tools if absent else ():
                if not (made := request(tool, rng)):
                    continue
                if tool in offered:
                    exchanges.append(_exchange(sentence(made.text, rng), made, rng))
                elif not (tool.family.get("known") or _STATEMENT.search(made.text)):
                    exchanges.append(Exchange(sentence(made.text, rng), REFUSAL))
                if tool in offered and rng.random() < 0.7 and (made := request(tool, rng, incomplete=True)):
                    assert made.missing
                    exchanges.append(Exchange(sentence(made.text, rng), _question(tool, made.missing)))
            rng.shuffle(exchanges)
            scripts = [Script((each,), tools=tuple(tool.tool.signature for tool in offered)) for each in exchanges]
            if len(scripts) > 2 and not RESERVED.search(repr(scripts)):
                return scripts

    def _script(self, kinds: list[_Kind], rng: random.Random) -> Script:
        form, count = name_form(rng), rng.choices(range(1, 7), (22, 28, 24, 13, 8, 5))[0]
        while True:
            episodes = [kind(form, rng) for kind in kinds]
            offered = [tool for episode in episodes for tool in episode.offered]
            unmet = [episode.unmet for episode in episodes if episode.unmet]
            if not _fit(offered, unmet):
                continue
            while len(offered) < count:
                near = rng.choice(unmet * 3 + offered) if offered + unmet and rng.random() < 0.7 else None
                new = self._sibling(near, form, rng) if near else self._any(form, rng)
                if len(new.tool.signature) <= LONGEST_BYSTANDER and _fit([*offered, new], unmet):
                    offered.append(new)
            rng.shuffle(offered)
            exchanges = tuple(exchange for episode in episodes for exchange in episode.exchanges)
            script = Script(exchanges, tools=tuple(tool.tool.signature for tool in offered))
            if not RESERVED.search(repr(script)):
                return script

    def _any(self, form: str, rng: random.Random) -> Variant:
        if rng.random() < COMPOSED_SHARE:
            return variant(composed(self._vocabulary, rng), form, rng)
        return variant(rng.choices(self._families, self._weights)[0], form, rng)

    def _sibling(self, tool: Variant, form: str, rng: random.Random) -> Variant:
        """A tool that is easily taken for this one."""
        topic = tool.family["topic"]
        if topic == TOPIC:
            return variant(composed(self._vocabulary, rng, tool.family), form, rng)
        if "needs" in tool.family:
            return self._labelled.request(form, rng, topic).variant
        family = rng.choice([family for family in self._families if family["topic"] == topic] or self._families)
        same = family is not tool.family and family.get("each") == tool.family.get("each") and rng.random() < 0.8
        return variant(family, form, rng, tool.thing if same else "")

    def _written(self, form: str, rng: random.Random, incomplete: bool = False) -> Request:
        while not (made := request(self._any(form, rng), rng, incomplete)):
            pass
        return made

    def _spoken(self, form: str, rng: random.Random) -> Request:
        if self._labelled and rng.random() < LABELLED_SHARE:
            made = self._labelled.request(form, rng)
            return replace(made, text=capitalized(made.text))
        made = self._written(form, rng)
        return replace(made, text=sentence(made.text, rng))

    def _plain(self, form: str, rng: random.Random) -> _Episode:
        made = self._spoken(form, rng)
        return _Episode((_exchange(made.text, made, rng),), (made.variant,))

    def _incomplete(self, form: str, rng: random.Random) -> _Episode:
        made = self._written(form, rng, incomplete=True)
        assert made.missing
        answer = f"{expand('<answer>', rng)} {made.values[made.missing][0]}."
        asked = Exchange(sentence(made.text, rng), _question(made.variant, made.missing))
        return _Episode((asked, _exchange(capitalized(answer.strip()), made, rng)), (made.variant,))

    def _unmet(self, form: str, rng: random.Random) -> _Episode:
        while (made := self._spoken(form, rng)).variant.family.get("known") or _STATEMENT.search(made.text):
            pass
        return _Episode((Exchange(made.text, REFUSAL),), (), made.variant)

    def _intent(self, form: str, rng: random.Random) -> _Episode:
        """People's own words for one of several tools of a domain, which may be the one that is missing."""
        topic, entries = rng.choice(list(load("intents").items()))
        chosen = [line.split(" > ") for line in rng.sample(lines(entries), rng.randint(2, 5))]
        wanted, *others = (
            variant({"topic": topic, "name": name, "about": about}, form, rng) for _, name, about in chosen
        )
        text = capitalized(rng.choice(self._intents[chosen[0][0]]))
        if rng.random() < 0.35 and not _STATEMENT.search(text):
            return _Episode((Exchange(text, REFUSAL),), tuple(others), wanted)
        use = ToolUse(wanted.plan, wanted.tool.name, {}, True, found := f"{capitalized(expand('<finding>', rng))}.")
        asks = bool(_ASKS.match(text))
        exchange = Exchange(text, found, (use,), True) if asks else Exchange(text, DONE, (replace(use, output=True),))
        return _Episode((exchange,), (wanted, *others))

    def _talk(self, form: str, rng: random.Random) -> _Episode:
        if rng.random() < 0.2:
            while not (made := self._written(form, rng)).text[0].islower() or made.variant.asks or not _brief(made):
                pass
            return _Episode((Exchange(f"{expand('<dont>', rng)} {made.text}.", "Okay, I won't."),), (made.variant,))
        tool = variant(rng.choice([family for family in self._families if "talk" in family]), form, rng)
        user, reply = rng.choice(lines(tool.family["talk"])).replace("@", tool.thing).split(" > ")
        return _Episode((Exchange(expand(user, rng), reply),), (tool,))

    def _two(self, form: str, rng: random.Random) -> _Episode:
        while True:
            first = self._written(form, rng)
            tool = self._sibling(first.variant, form, rng) if rng.random() < 0.6 else self._any(form, rng)
            tool = first.variant if len(first.values) > 1 and rng.random() < 0.2 else tool
            second = request(tool, rng)
            if not second or len(f"{first.text} {second.text}".split()) > 20 or first.variant.family.get("rambles"):
                continue
            if tool is not first.variant or (len(second.values) > 1 and first.arguments != second.arguments):
                break
        start = (
            f"{expand('<polite>', rng)} {first.text}" if first.text[0].islower() and rng.random() < 0.3 else first.text
        )
        rest = second.text if re.match(r"I\b", second.text) else uncapitalized(second.text)
        one, two = outcome(first, rng), outcome(second, rng)
        calls = replace(_use(first, one), after_words=len(start.split())), _use(second, two)
        user = (
            f"{capitalized(start)}{rng.choice(('', ','))} {expand('(and|and|and|and then|and also|then)', rng)} {rest}."
        )
        exchange = Exchange(user, _both(one, two), calls, first.variant.asks or tool.asks)
        return _Episode((exchange,), (first.variant,) if tool is first.variant else (first.variant, tool))

    def _chain(self, form: str, rng: random.Random) -> _Episode:
        """The first tool finds the value of the second's argument `link`."""
        family = rng.choice(families("foreign_tools_chains"))
        finder = variant({"topic": family["topic"], "rivals": family["rivals"]} | family["first"], form, rng)
        tool = variant(family, form, rng)
        link = family["takes"].split("|")[0]
        spoken = finder.arguments | {slot: argument for slot, argument in tool.arguments.items() if slot != link}
        while not (made := request(replace(tool, arguments=spoken), rng)):
            pass
        user, first = sentence(made.text, rng), replace(made, variant=finder)
        if rng.random() < 0.1:
            failed = failure(first, rng)
            return _Episode((Exchange(user, failed.reply, (_use(first, failed),), tool.asks),), (finder, tool))
        argument = tool.arguments[link]
        text = expand(argument.kind, rng)
        value = int(text) if argument.schema["type"] == "integer" else text
        key = argument.name if rng.random() < 0.6 else identifier(expand(family["first"]["finds"], rng), form)
        found = Outcome(True, {key: value} | (first.arguments if rng.random() < 0.5 else {}), "")
        second = Request(tool, user, made.values | {link: (text, value)})
        last = outcome(second, rng)
        calls = _use(first, found), replace(_use(second, last), chained=True)
        return _Episode((Exchange(user, last.reply, calls, tool.asks),), (finder, tool))


def _fit(offered: list[Variant], unmet: list[Variant]) -> bool:
    """Whether each request has just the one right answer."""
    if unmet and any(tool.family.get("broad") for tool in offered):
        return False
    return not any(_rivals(one, two) for one, two in combinations(offered + unmet, 2))


def _rivals(one: Variant, two: Variant) -> bool:
    if "key" in one.family and one.family["key"] == two.family.get("key"):
        return True
    if one.family is two.family:
        return one.thing in two.thing or two.thing in one.thing or one.plan == two.plan or "alike" in one.family
    return one.plan == two.plan or _overlaps(one.family, two.family) or _overlaps(two.family, one.family)


def _overlaps(one: Family, two: Family) -> bool:
    return two["topic"] in one.get("rivals", "").split()


def _brief(made: Request) -> bool:
    return (
        len(made.values) < 2
        and "," not in made.text
        and not any(value is True or value is False for value in made.arguments.values())
    )


def _use(made: Request, result: Outcome) -> ToolUse:
    return ToolUse(made.variant.plan, made.variant.tool.name, made.arguments, result.ok, result.output)


def _exchange(user: str, made: Request, rng: random.Random) -> Exchange:
    result = outcome(made, rng)
    return Exchange(user, result.reply, (_use(made, result),), made.variant.asks)


def _question(tool: Variant, slot: str) -> str:
    argument = tool.arguments[slot]
    name = name_words(argument.name)
    for question, names in load("foreign_words")["questions"].items():
        if name in lines(names):
            return str(question).replace("@", name)
    return f"Which {name}?" if {"enum", "items"} & argument.schema.keys() else f"What's the {name}?"


def _both(one: Outcome, two: Outcome) -> str:
    if one.reply.startswith(DONE) and two.reply.startswith(DONE):
        return f"Both are done.{one.reply.removeprefix(DONE)}{two.reply.removeprefix(DONE)}"
    parts = []
    for which, result in ("first", one), ("second", two):
        if not result.ok:
            reason = result.reply.removeprefix("Sorry, ")
            parts.append(f"The {which} one failed" + ("." if reason.startswith("that didn't") else f", as {reason}"))
        else:
            parts.append(result.reply.replace(DONE, f"The {which} one is done."))
    return " ".join(parts)
