"""The tools of one call: which of them the backbone is shown, and what their arguments may be."""

from collections.abc import Iterator, Sequence

from bothways.layouts.folded import Context
from bothways.layouts.sla import Layout
from bothways.layouts.vocabulary import Mark
from bothways.tools.grounding import Entry, Grounded, Grounding, Source
from bothways.tools.shortlist import SHORTLIST, Shortlist
from bothways.tools.tool import Tool

RECENT_ENTRIES = 16
_SOURCES: dict[Mark | None, Source] = {Mark.USER: "user", Mark.TYPED: "user", Mark.ASSISTANT: "assistant"}
_SOURCES |= {Mark.RESULT: "result", Mark.INSTRUCTIONS: "fact", Mark.CONTEXT: "fact", Mark.PROMPT: "fact"}


class KnownTools:
    """Tools that live in the weights, as the built-in ones do."""

    def __init__(self, layout: Layout, context: Context, tools: Sequence[Tool]) -> None:
        self._layout, self._v, self._context = layout, layout.vocabulary, context
        self._grounding, self._names = Grounding(tools), {tool.name for tool in tools}

    def in_view(self, tools: Sequence[Tool]) -> list[Tool]:
        return list(tools)

    def narrow(self, tool: Tool, rivals: Sequence[str]) -> Grounded:
        return self._grounding.complete(tool.name, list(self._recent())) if tool.name in self._names else Grounded(tool)

    def _recent(self) -> Iterator[Entry]:
        entries = self._context.entries
        for index, entry in enumerate(entries):
            mark = self._v.mark(entry[0])
            if index < len(entries) - RECENT_ENTRIES and mark is not Mark.INSTRUCTIONS:
                continue
            if mark is Mark.PLAN and entry[-1] == self._v[Mark.CALL_END]:
                yield self._layout.read_action(entry, 0)
            # A reply that the user cut short, as after a hesitation, does not end the user's request.
            elif mark in _SOURCES and not (entry[-1] == self._v[Mark.CUT] and len(entry) < 8):
                yield _SOURCES[mark], self._v.decode(entry).strip()


class Toolbox(KnownTools):
    """An application's own. `context` must have been opened with the short list's `always`."""

    def __init__(self, layout: Layout, context: Context, shortlist: Shortlist) -> None:
        super().__init__(layout, context, shortlist.tools)
        self._shortlist, self._pinned = shortlist, len(context.entries)
        self._signatures = {tool.name: layout.signature(tool.signature) for tool in shortlist.pinned}
        self._heard = ""
        self._wanted: list[list[int]] = []
        for tool in shortlist.pinned:
            self._grounding.form(tool.name)

    def show(self, heard: str, most: int = 1) -> None:
        """Add signatures of tools that `heard` may be about. Each costs a prefill, so a block adds only one."""
        if heard != self._heard:
            self._heard, self._wanted = heard, list(map(self._signature, self._shortlist.matching(heard)))
        entries = self._context.entries
        for entry in [entry for entry in self._wanted if entry not in entries][:most]:
            # Those added for the same words end the history, so taking one back leaves the rest of the cache good.
            first = len(entries)
            while first > self._pinned and entries[first - 1][0] == self._v[Mark.TOOL]:
                first -= 1
            if len(entries) - first >= SHORTLIST:
                del entries[max(index for index in range(first, len(entries)) if entries[index] not in self._wanted)]
            self._context.note(entry)

    def in_view(self, tools: Sequence[Tool]) -> list[Tool]:
        """`tools` without those of ours that the backbone has neither been shown nor seen called."""
        seen = {name for name, entry in self._signatures.items() if entry in self._context.entries}
        seen |= {entry.name for entry in self._recent() if not isinstance(entry, tuple)}
        return [tool for tool in tools if tool.name in seen or tool.name not in self._names]

    def narrow(self, tool: Tool, rivals: Sequence[str]) -> Grounded:
        if tool.name not in self._names:
            return Grounded(tool)
        return self._grounding.narrow(tool.name, list(self._recent()), [n for n in rivals if n in self._names])

    def _signature(self, tool: Tool) -> list[int]:
        if tool.name not in self._signatures:
            self._signatures[tool.name] = self._layout.signature(tool.signature)
        return self._signatures[tool.name]
