"""Where a request's words give values for a tool's arguments."""

import enum
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bothways.tools.amounts import SOUND_ALIKES, Amount, amounts
from bothways.tools.arguments import Argument, arguments_of
from bothways.tools.sounds import Phrases
from bothways.tools.tool import Tool
from bothways.tools.words import COMMON, stem, stems, words_of

CLEAR_ERROR, LIKELY_ERROR = 0.5, 0.7
CLEAR_ERROR_IN_TEXT = 0.15
"""Where a tool also takes free text, an unknown word is more likely part of that."""
JOINS = frozenset({"and", "then", "also", "plus", "but"})
REPAIRS = frozenset({"no", "sorry", "mean", "meant", "actually", "wait", "rather", "scratch", "correction"})

_DENIAL = re.compile(
    r"\b(no|not|without|except|skip|hold|instead of|rather than|don't (want|need))( a| an| any| the)?$"
)
_SWITCH_WORDS = stems("enable include add allow show require")


class Strength(enum.IntEnum):
    FAINT = 0
    """The words more likely mean something else, as "for" does."""
    AMBIGUOUS = 1
    """The very words, but common ones such as "on"."""
    LIKELY = 2
    CLEAR = 3


@dataclass
class Mention:
    start: int
    end: int
    options: dict[str, list[Any]]
    """For each argument that it could belong to, the values that it could mean."""
    strength: Strength
    withdrawn: bool = False
    """Corrected or denied."""
    exact: bool = True


class Form:
    """One tool's arguments, ready to be looked for."""

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self.arguments = {argument.name: argument for argument in arguments_of(tool)}
        self._takes_text = any(argument.kind in ("text", "other") for argument in self.arguments.values())
        self._takes_numbers = any(argument.kind == "number" for argument in self.arguments.values())
        self.named = stems(" ".join([tool.name, *self.arguments]))
        self.described = self.named | stems(tool.description)
        meanings = [(words, a.name, value) for a in self.arguments.values() for words, value in self._ways_to_say(a)]
        self._meanings = [meaning for meaning in meanings if meaning[0]]
        self._phrases = Phrases([words for words, _, _ in self._meanings])

    def _ways_to_say(self, argument: Argument) -> Iterator[tuple[list[str], Any]]:
        if argument.kind == "switch":
            words = [word for word in argument.words if stems(word) - _SWITCH_WORDS - stems(self.tool.name)]
            yield from ((phrase, True) for phrase in [words, *([word] for word in words if len(words) > 1)])
        for value in argument.values if argument.kind == "enum" else ():
            yield words_of(value), value
            if value.isupper() and value.isalpha() and len(value) <= 5:
                yield list(value.lower()), value
            if value.lower() in ("none", "no"):
                yield from (([denial, *argument.words[:1]], value) for denial in ("no", "without"))

    def explains(self, word: str) -> bool:
        """Whether a request for this tool could hold `word` without giving any value by it."""
        return word in COMMON or word in REPAIRS or stem(word) in self.described

    def mentions(self, words: Sequence[str]) -> list[Mention]:
        """In the order spoken."""
        found = list(self._by_sound(words))
        taken = {
            index
            for mention in found
            if mention.strength >= Strength.LIKELY
            for index in range(mention.start, mention.end)
        }
        rest = ["" if index in taken else word for index, word in enumerate(words)]
        numbers = amounts(rest)
        counted = {index for amount in numbers for index in range(amount.start, amount.end)}
        alike = [
            Amount(i, i + 1, [SOUND_ALIKES[word]])
            for i, word in enumerate(rest)
            if word in SOUND_ALIKES and counted.isdisjoint((i, i + 1))
        ]
        found += [self._by_number(rest, amount) for amount in numbers + alike]
        found = sorted((mention for mention in found if mention.options), key=lambda mention: mention.start)
        self._withdraw(rest, [mention for mention in found if mention.strength])
        return found

    def _by_sound(self, words: Sequence[str]) -> Iterator[Mention]:
        most = CLEAR_ERROR_IN_TEXT if self._takes_text else CLEAR_ERROR
        for match in self._phrases.cover(words, [self.explains(word) for word in words], LIKELY_ERROR):
            said, options = words[match.start : match.end], dict[str, list[Any]]()
            strength = Strength.CLEAR if match.error <= most else Strength.LIKELY
            for phrase, name, value in (self._meanings[index] for index in match.phrases):
                is_switch = self.arguments[name].kind == "switch"
                options[name] = [True, False] if is_switch else list(dict.fromkeys([*options.get(name, []), value]))
                # "Sixteen inch" sounds much like "eighteen inch", and "seven" like "level". They are not.
                numbers = [[amount.values[0] for amount in amounts(text)] for text in (said, phrase)]
                if match.error and numbers[0] and (numbers[1] or self._takes_numbers) and numbers[0] != numbers[1]:
                    strength = Strength.FAINT
            if all(word in COMMON or stem(word) in self.named for word in said) and not is_switch:
                strength = Strength.AMBIGUOUS
            options = self._beside(words, match.start, match.end, options) or options
            yield Mention(match.start, match.end, options, strength, exact=not match.error)

    def _beside(self, words: Sequence[str], start: int, end: int, options: dict[str, Any]) -> dict[str, Any]:
        """The options whose argument is named next to these words: "lane 3", "4 players", "the depth to 5"."""
        before = list(words[max(0, start - 2) : start])
        signs = [
            name for sign, name in (("%", "percent"), ("°", "degrees"), ("$", "dollars")) if sign in words[end - 1]
        ]
        linked = before[:1] if before[-1:] in (["of"], ["to"], ["is"], ["number"]) else []
        for near in (before[-1:], [*signs, *words[end : end + 1]], linked):
            wanted = {stem(word) for word in near if word}
            if named := {name: values for name, values in options.items() if wanted & self._labels[name]}:
                return named
        return {}

    @cached_property
    def _labels(self) -> dict[str, set[str]]:
        """For each argument, the words of its name and description that no other has."""
        names = {name: {stem(word) for word in a.words} - {"of"} for name, a in self.arguments.items()}
        every = {name: names[name] | stems(a.about) for name, a in self.arguments.items()}
        return {n: names[n] | every[n].difference(*(every[o] for o in every if o != n)) for n in every}

    def _by_number(self, words: Sequence[str], amount: Amount) -> Mention:
        numeric = [argument for argument in self.arguments.values() if argument.kind == "number"]
        units = {argument.unit for argument in numeric} - {None}
        options = {}
        for argument in numeric:
            values = amount.values
            if amount.unit and argument.unit and not (len(units) > 1 and amount.unit in units and values[0] >= 1):
                values = [round(amount.seconds / argument.unit, 6)]
            elif amount.unit and units:
                values = values * (argument.unit == amount.unit)
            elif amount.unit:
                values = [*values, amount.seconds / 60, amount.seconds][: 1 + 2 * (amount.unit > 60)]
            elif argument.schema.get("maximum") == 1 and values[0] > 1:
                values = [values[0] / 100]
            elif values[0] == 0.5:
                values = [0.5, 50]
            if valid := argument.valid(values):
                options[argument.name] = valid
        named = self._beside(words, amount.start, amount.end, options)
        said, before = words[amount.start : amount.end], words[amount.start - 1] if amount.start else ""
        if len(said) == 1 and said[0] in SOUND_ALIKES:
            # "Tank to" and "for players" may hold a number, but "to the tank" does not.
            near = {stem(before), *(stem(word) for word in words[amount.end :][:1] if word.endswith("s"))}
            options = {name: values for name, values in options.items() if near & self._labels[name]}
            return Mention(amount.start, amount.end, options, Strength.FAINT)
        strength = Strength.CLEAR
        if not (named or (amount.unit and units)):
            if said in (["one"], ["second"], ["first"], ["once"], ["half"], ["a", "pair"]):
                strength = Strength.AMBIGUOUS
            elif self._takes_text:
                strength = Strength.LIKELY
        return Mention(amount.start, amount.end, named or options, strength)

    def _withdraw(self, rest: Sequence[str], mentions: list[Mention]) -> None:
        """After "no" or "sorry", a value replaces the one before it. With none before it, "no sugar" is a denial."""
        rest = list(rest)
        for index, mention in enumerate(mentions):
            lead = " ".join(rest[max(0, mention.start - 3) : mention.start])
            denial, argument = _DENIAL.search(lead), self.arguments[next(iter(mention.options))]
            earlier = [m for m in mentions[:index] if not m.withdrawn and m.options.keys() & mention.options.keys()]
            between = rest[earlier[-1].end : mention.start] if earlier else []
            clause = between[max((i + 1 for i, word in enumerate(between) if word in JOINS), default=0) :]
            may_correct = not denial or (denial[1] == "no" and not argument.many and argument.kind != "switch")
            if may_correct and REPAIRS.intersection(clause):
                earlier[-1].withdrawn = True
                mention.options = {name: v for name, v in mention.options.items() if name in earlier[-1].options}
            elif argument.kind == "switch" and (denial or lead.endswith("with")):
                mention.options = {argument.name: [not denial]}
            elif denial and not (argument.kind == "number" and denial[1] in ("no", "hold", "skip")):
                mention.withdrawn = True
            if denial and not (may_correct and earlier):
                # This "no" is spent, and corrects nothing further on.
                rest[mention.start - len(denial[0].split())] = ""
