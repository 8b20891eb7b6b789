"""Which of an application's tools to show the backbone, when there are too many to show them all."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from bothways.tools.tool import Tool

NO_TOOLS = "none"
"""The signature that says there are no tools. With no signature at all, the model assumes the built-in ones."""
SHOWN_WHOLE = 6
SHORTLIST = 3


def _stems(text: str) -> set[str]:
    return {word.lower().removesuffix("s")[:5] for word in re.findall(r"[A-Z]?[a-z]{2,}|[A-Z]{3,}", text)}


class Shortlist:
    """Ranks tools by the rare words that they share with what was heard."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools
        self._users = defaultdict(list)
        for index, tool in enumerate(tools):
            for stem in _stems(f"{tool.signature} {tool.description}") - _stems("the for and to of in on my is you it"):
                self._users[stem].append(index)
        self.always = [tool.signature for tool in tools[: SHOWN_WHOLE if len(tools) <= SHOWN_WHOLE else 1]] or [
            NO_TOOLS
        ]

    def matching(self, heard: str) -> list[str]:
        scores: Counter[int] = Counter()
        for stem in sorted(_stems(heard)):
            for index in (users := self._users.get(stem, [])):
                scores[index] += round(100 * math.log(1 + len(self._tools) / len(users)))
        return [self._tools[index].signature for index, _ in scores.most_common(SHORTLIST)]
