"""The start of a call's history, which is never forgotten: tool signatures, the back end, and instructions."""

from collections.abc import Sequence

from bothways.dialogue import Delegates
from bothways.engine.toolbox import Toolbox
from bothways.layouts.folded import Context
from bothways.layouts.sla import Layout
from bothways.layouts.vocabulary import Mark
from bothways.tools.shortlist import Shortlist

LONGEST_PINNED = 768
"""Tokens of instructions and tool signatures."""


class Briefing:
    """With no short list, the tools are the built-in ones, which need no signatures."""

    def __init__(self, layout: Layout, context: Context, backend: Delegates | None) -> None:
        self._layout, self._v, self._context, self._backend = layout, layout.vocabulary, context, backend
        self._head: list[list[int]] = []
        self.rules: list[str] = []
        self.shortlist: Shortlist | None = None
        self.toolbox: Toolbox | None = None

    def is_pinned(self, entry: list[int]) -> bool:
        return entry[0] == self._v[Mark.INSTRUCTIONS] or any(entry is other for other in self._head)

    def add(self, rule: str) -> None:
        note = self._layout.note("instructions", rule)
        _check([note, *filter(self.is_pinned, self._context.entries)])
        self._context.note(note)
        self.rules.append(rule)

    def replace(self, rules: Sequence[str], shortlist: Shortlist | None) -> None:
        context, is_new = self._context, shortlist is not self.shortlist
        head = Context(self._layout, shortlist.always if shortlist else (), self._backend).entries
        notes = [self._layout.note("instructions", rule) for rule in rules]
        _check(head + notes)
        turns = [entry for entry in context.entries if not self.is_pinned(entry)]
        self._head, context.entries = head, list(head)
        if is_new:
            turns = [entry for entry in turns if entry[0] != self._v[Mark.TOOL]]
            self.toolbox = Toolbox(self._layout, context, shortlist) if shortlist else None
        context.entries += notes + turns
        self.rules[:], self.shortlist = rules, shortlist


def _check(pinned: Sequence[list[int]]) -> None:
    if (total := sum(map(len, pinned))) > LONGEST_PINNED:
        raise ValueError(f"instructions and tools take {total} tokens, and at most {LONGEST_PINNED} fit")
