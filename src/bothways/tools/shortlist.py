"""Which of an application's tools to show the backbone when there are too many, and which words the ear may expect."""

import math
from collections import defaultdict
from collections.abc import Sequence

from bothways.tools.arguments import arguments_of
from bothways.tools.tool import Tool
from bothways.tools.words import COMMON, stems, words_of

NO_TOOLS = "none"
"""The signature that says there are no tools. With no signature at all, the model assumes the built-in ones."""
SHOWN_WHOLE = 6
SHORTLIST = 3
LEAST_SHARE = 0.4
"""A tool is listed only if it scores this much beside the best."""
MOST_PHRASES = 2000
_WEIGHTS = {"about": 0.4, "arguments": 0.7, "values": 0.8, "description": 1.0, "name": 1.6}


class Shortlist:
    """Ranks tools by the rare words that they share with what was heard."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self.tools = tools
        self.pinned = tools[: SHOWN_WHOLE if len(tools) <= SHOWN_WHOLE else 1]
        self.always = [tool.signature for tool in self.pinned] or [NO_TOOLS]
        self._users: defaultdict[str, dict[int, float]] = defaultdict(dict)
        values: list[str] = []
        names: list[str] = []
        for index, tool in enumerate(tools):
            arguments = arguments_of(tool)
            own = [value for argument in arguments if argument.kind == "enum" for value in argument.values]
            texts = {"name": tool.name, "description": tool.description, "values": " ".join(own)}
            texts["arguments"] = " ".join(tool.parameters.get("properties", {}))
            texts["about"] = " ".join(argument.about for argument in arguments)
            for part, weight in _WEIGHTS.items():
                for stem in stems(texts[part]):
                    self._users[stem][index] = weight
            values += [" ".join(words_of(value)) for value in own]
            names += [word for word in words_of(f"{tool.name} {texts['arguments']}") if len(word) > 3]
        self.phrases = [phrase for phrase in dict.fromkeys(values + names) if phrase and phrase not in COMMON]
        """Enum values and the words of names."""
        del self.phrases[MOST_PHRASES:]

    def matching(self, heard: str) -> list[Tool]:
        """The best first. Words that a listed tool accounts for count less, which leaves room for a second request."""
        worth = {
            s: math.log(1 + len(self.tools) / len(self._users[s])) for s in sorted(stems(heard)) if s in self._users
        }
        listed: dict[int, float] = {}
        while len(listed) < SHORTLIST:
            scores: defaultdict[int, float] = defaultdict(float)
            for stem, value in worth.items():
                for index, weight in self._users[stem].items():
                    scores[index] += value * weight * (index not in listed)
            best = max(scores, key=scores.__getitem__, default=None)
            if best is None or scores[best] <= LEAST_SHARE * max(listed.values(), default=0):
                break
            listed[best] = scores[best]
            worth = {stem: value * (0.7 if best in self._users[stem] else 1) for stem, value in worth.items()}
        return [self.tools[index] for index in listed]
