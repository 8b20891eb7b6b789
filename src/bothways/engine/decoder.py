"""Puts the layout's questions to the backbone, in as few passes as it can."""

from collections.abc import Iterable, Sequence
from pathlib import Path as File

import numpy as np

from bothways.backbone.runner import Backbone, Cache
from bothways.backbone.tree import Item, Path
from bothways.layouts.folded import Slot

DRAFT_TOKENS = 3
SPARE_SLOTS = 48
TEMPERATURE = 0.7
LEAST_SHARE = 0.6
"""A word is sampled only among those at least this likely beside the likeliest."""
REPEAT_TOKENS = 5


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()


class Drafter:
    """Guesses the next tokens: what followed the last two in training, or else earlier in this call."""

    def __init__(self, file: File) -> None:
        self._usual = {(a, b): c for a, b, c in np.load(file).tolist()}

    def extend(self, path: Path) -> list[Item]:
        draft = list(path)
        for _ in range(DRAFT_TOKENS):
            pair = draft[-2], draft[-1]
            earlier = (draft[i + 2] for i in range(len(path) - 3, -1, -1) if (draft[i], draft[i + 1]) == pair)
            if (token := self._usual.get(pair) or next(earlier, None)) is None:
                break
            draft.append(token)
        return draft


class Decoder:
    """One call's cache and random numbers."""

    def __init__(self, backbone: Backbone, drafter: Drafter, seed: int) -> None:
        self._backbone, self._drafter = backbone, drafter
        self.cache = Cache(backbone)
        self._rng = np.random.default_rng(seed)
        self._used: list[Path] = []

    def chances(self, slot: Slot, drafts: Iterable[Path] = ()) -> np.ndarray:
        """For a choice among markers."""
        self._used.append(slot.path)
        logits = self._backbone.logits(self.cache.hidden(slot.path, drafts), slot.among)
        return softmax(logits)

    def best(self, slot: Slot) -> int:
        return int(slot.among[int(self.text_logits(slot).argmax())])

    def sample(self, slot: Slot, written: Sequence[int]) -> int:
        """The next token of a reply that has `written` so far, and never one that would repeat a phrase of it.

        The first word often says whether it will act, so that is never left to chance.
        """
        if len(written) == 1:
            return self.best(slot)
        logits, among = self.text_logits(slot), np.asarray(slot.among)
        if len(written) > 40:
            tail, span = list(written[-REPEAT_TOKENS:]), REPEAT_TOKENS
            repeats = [written[i + span] for i in range(len(written) - span) if written[i : i + span] == tail]
            logits[np.searchsorted(among, repeats)] = -np.inf
        near = np.flatnonzero(logits >= logits.max() + np.log(LEAST_SHARE))
        return int(among[near[(logits[near] / TEMPERATURE + self._rng.gumbel(size=len(near))).argmax()]])

    def draft(self, path: Path) -> list[Item]:
        """`path` and its likely continuation, to ride along with another pass."""
        self._used.append(draft := self._drafter.extend(path))
        return draft

    def text_logits(self, slot: Slot) -> np.ndarray:
        return self._backbone.logits(self.cache.hidden(slot.path, [self.draft(slot.path)]), slot.among)

    def close_block(self, keep: Sequence[Path]) -> None:
        """Once enough positions are out of use, free all but `keep` and what this block asked about."""
        if len(self.cache) > max(map(len, keep)) + SPARE_SLOTS:
            self.cache.keep([*keep, *self._used[-2:]])
        self._used.clear()
