"""Keeps a call's history short enough to go on for ever, without a pause to forget."""

from collections.abc import Callable

from bothways.backbone.runner import Cache
from bothways.backbone.tree import Item
from bothways.layouts.folded import Context
from bothways.layouts.vocabulary import Mark, Vocabulary

KEPT, FULL, OVERFULL = 192, 448, 896
"""History past FULL tokens is cut to KEPT in blocks where no reply is at stake. Past OVERFULL it is cut at once."""
REFILL = 16
"""Tokens of the shorter history computed in one idle block."""


class Memory:
    def __init__(
        self, vocabulary: Vocabulary, context: Context, cache: Cache, is_pinned: Callable[[list[int]], bool]
    ) -> None:
        self._v, self._context, self._cache, self._is_pinned = vocabulary, context, cache, is_pinned
        self.refilling: list[Item] = []
        """The shorter history, while it is being computed beside the longer."""

    def tidy(self, idle: bool) -> None:
        context = self._context
        size = sum(len(entry) for entry in context.entries if not self._is_pinned(entry))
        if size <= FULL or (size <= OVERFULL and not idle):
            return
        shorter = self._shorter()
        self.refilling = path = context.history(shorter)
        missing = self._cache.missing(path)
        if size <= OVERFULL:
            self._cache.feed([path[: len(path) - missing + REFILL]])
        if size > OVERFULL or missing <= REFILL:
            context.entries, self.refilling = shorter, []

    def _shorter(self) -> list[list[int]]:
        """The newest entries, from the start of a user's turn if one is near, and those that must stay."""
        context, size = self._context, 0
        first = turn = len(context.entries)
        while first and (size := size + len(context.entries[first - 1])) <= FULL:
            first -= 1
            if self._v.mark(context.entries[first][0]) in (Mark.USER, Mark.TYPED):
                if size > KEPT and turn < len(context.entries):
                    break
                turn = first
        first = turn if turn < len(context.entries) else first
        return [
            entry
            for index, entry in enumerate(context.entries)
            if index >= first or self._is_pinned(entry) or entry is context.reply or entry is context.call
        ]
