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
from bothways.tools.words import plan_for, words_of

LONGEST_GUESS = 24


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
    """The rest of a call, from the tool that best fits its plan and from what the user said."""

    def __init__(self, vocabulary: Vocabulary, tools: Sequence[Tool], shortlist: Shortlist | None) -> None:
        self._v, self._tools, self._shortlist = vocabulary, tools, shortlist

    def guess(self, call: list[int], heard: str) -> list[int]:
        v = self._v
        if v[Mark.CALL_BEGIN] not in call:
            return self._from_plan(call[1:], heard)
        split = call.index(v[Mark.CALL_BEGIN])
        plan, written = v.decode(call[:split]), call[split + 1 :]
        for text in self._texts(plan, v.decode(written), heard):
            if (tokens := self._tokens(text))[: len(written)] == written:
                return tokens[len(written) :][:LONGEST_GUESS]
        return []

    def _from_plan(self, plan: list[int], heard: str) -> list[int]:
        """A plan is mostly its tool's name, or else another verb and the name's noun."""
        v = self._v
        if not plan or not (tools := self._matching(begun := v.decode(plan), heard)):
            return []
        whole = v.words(" ".join([*begun.split()[:1], *plan_for(tools[0].name).split()[1:]]))
        ending = whole[len(plan) :] if whole[: len(plan)] == plan else []
        return [*ending, v[Mark.CALL_BEGIN], *self._tokens(_likely_call(tools[0], heard))][:LONGEST_GUESS]

    def _tokens(self, text: str) -> list[int]:
        return [*self._v.encode(text), *[self._v[Mark.CALL_END]] * text.endswith("}}")]

    def _matching(self, plan: str, heard: str) -> list[Tool]:
        self._shortlist = self._shortlist or Shortlist(self._tools)
        return self._shortlist.matching(f"{plan} {heard}")

    def _texts(self, plan: str, written: str, heard: str) -> Iterator[str]:
        for tool in self._matching(plan, heard):
            yield _likely_call(tool, heard)
        # Free text is copied from the user's words.
        if (value := re.search(r'"arguments":.*":"([^"]+)$', written)) and value[1] in heard:
            yield f'{written}{heard.partition(value[1])[2]}"}}}}'


def _likely_call(tool: Tool, heard: str) -> str:
    """As far as the first value that cannot be told from the words."""
    words, arguments = words_of(heard), dict[str, Any]()
    numbers = [int(word) for word in words if word.isdecimal() and len(word) < 10]
    for argument in arguments_of(tool):
        if named := [value for value in argument.values if _is_said(str(value), words)]:
            arguments[argument.name] = named[0]
        elif argument.kind == "number" and numbers:
            arguments[argument.name] = numbers.pop(0)
        elif argument.required:
            return call_text(tool.name, arguments | {argument.name: ""}).removesuffix('"}}')
    return call_text(tool.name, arguments)


def _is_said(value: str, words: list[str]) -> bool:
    """Also without its ending, as "close" says `closed`."""
    return all(part in words or (len(part) > 4 and part[:-1] in words) for part in words_of(value))
