"""Guesses at the next tokens, which ride along with a pass. A wrong one costs a little time, and nothing else."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path as File
from typing import Any

import numpy as np

from bothways.backbone.tree import Item, Path
from bothways.layouts.vocabulary import Mark, Vocabulary
from bothways.tools.arguments import arguments_of
from bothways.tools.shortlist import Shortlist
from bothways.tools.tool import Tool, call_text
from bothways.tools.words import words_of

LONGEST_GUESS = 14


class Drafter:
    """What followed the last two tokens in training, or else earlier in this call."""

    def __init__(self, file: File) -> None:
        self._usual = {(a, b): c for a, b, c in np.load(file).tolist()}

    def extend(self, path: Path, most: int) -> list[Item]:
        draft = list(path)
        for _ in range(most):
            pair = draft[-2], draft[-1]
            earlier = (draft[i + 2] for i in range(len(path) - 3, -1, -1) if (draft[i], draft[i + 1]) == pair)
            if (token := self._usual.get(pair) or next(earlier, None)) is None:
                break
            draft.append(token)
        return draft


class CallDrafter:
    """The rest of a call's JSON, from the tool that best fits its plan and from what the user said."""

    def __init__(self, vocabulary: Vocabulary, tools: Sequence[Tool], shortlist: Shortlist | None) -> None:
        self._v, self._tools, self._shortlist = vocabulary, tools, shortlist

    def guess(self, call: list[int], heard: str) -> list[int]:
        v = self._v
        if v[Mark.CALL_BEGIN] not in call:
            return []
        split = call.index(v[Mark.CALL_BEGIN])
        plan, written = v.decode(call[:split]), call[split + 1 :]
        for text in self._texts(plan, v.decode(written), heard):
            if (tokens := v.encode(text))[: len(written)] == written:
                return tokens[len(written) :][:LONGEST_GUESS]
        return []

    def _texts(self, plan: str, written: str, heard: str) -> Iterator[str]:
        self._shortlist = self._shortlist or Shortlist(self._tools)
        for tool in self._shortlist.matching(f"{plan} {heard}"):
            yield _likely_call(tool, heard)
        # Free text is copied from the user's words.
        if (value := re.search(r'"arguments":.*":"([^"]+)$', written)) and value[1] in heard:
            yield f'{written}{heard.partition(value[1])[2]}"}}}}'


def _likely_call(tool: Tool, heard: str) -> str:
    """As far as the first value that cannot be told from the words."""
    words, arguments = words_of(heard), dict[str, Any]()
    numbers = [int(word) for word in words if word.isdecimal() and len(word) < 10]
    for argument in arguments_of(tool):
        if named := [value for value in argument.values if set(words_of(str(value))) <= set(words)]:
            arguments[argument.name] = named[0]
        elif argument.kind == "number" and numbers:
            arguments[argument.name] = numbers.pop(0)
        elif argument.required:
            return call_text(tool.name, arguments | {argument.name: ""}).removesuffix('"}}')
    return call_text(tool.name, arguments)
