"""Puts the layout's questions to the backbone, in as few passes as it can."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from bothways.backbone.runner import FEW_TOKENS, Backbone, Cache
from bothways.backbone.tree import Item, Node, Path
from bothways.engine.drafter import Drafter
from bothways.layouts.folded import Slot

DRAFT_TOKENS = 3
LEAD_TOKENS = 5
"""How far a reply's text is worked out before the voice asks for it."""
SPARE_SLOTS = 48
TEMPERATURE = 0.7
LEAST_SHARE = 0.6
"""A word is sampled only among those at least this likely beside the likeliest."""
REPEAT_TOKENS = 5


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()


class Decoder:
    """One call's cache and random numbers."""

    def __init__(self, backbone: Backbone, drafter: Drafter, seed: int) -> None:
        self._backbone, self._drafter = backbone, drafter
        self.cache = Cache(backbone)
        self.riders: Callable[[], Iterable[Path]] = tuple
        """What will most likely be asked soon. It is computed along with whatever needs a pass."""
        self._rng = np.random.default_rng(seed)
        self._used: list[Path] = []
        self._ridden: list[Path] = []
        self._logits: dict[Node, np.ndarray] = {}
        self._choices: dict[Node, tuple[np.ndarray, np.ndarray]] = {}

    def chances(self, slot: Slot) -> np.ndarray:
        """For a choice among markers."""
        self._used.append(slot.path)
        return softmax(self._backbone.logits(self.cache.hidden(slot.path, self._riders()), slot.among))

    def best(self, slot: Slot) -> int:
        return int(slot.among[int(self.text_logits(slot).argmax())])

    def sample(self, slot: Slot, written: Sequence[int]) -> int:
        """The next token of a reply that has `written` so far, and never one that would repeat a phrase of it.

        The first word often says whether it will act, so that is never left to chance.
        """
        return self._sample(slot, written, self._rng)

    def ahead(self, slot: Slot, written: Sequence[int]) -> list[Item]:
        """The slot's path, the tokens that `sample` will give as far as the cache knows them, and guesses past that."""
        path, written, rng = list(slot.path), list(written), copy.deepcopy(self._rng)
        while (room := len(slot.path) + LEAD_TOKENS - len(path)) and written[-1] != slot.among[-1]:
            if self.cache.missing(path):
                return self._drafter.extend(path, min(room, DRAFT_TOKENS))
            written.append(self._sample(Slot(path, slot.among), written, rng))
            path.append(written[-1])
        return path

    def prepare(self, path: Path) -> None:
        """Spend a pass on text that may soon be wanted, unless it is known."""
        self._ridden = [path]
        self.cache.feed(self._ridden)

    def text_logits(self, slot: Slot) -> np.ndarray:
        hidden = self.cache.hidden(slot.path, self._riders(slot.path))
        if len(slot.among) <= FEW_TOKENS:
            return self._backbone.logits(hidden, slot.among)
        if (node := self.cache.node(slot.path)) not in self._logits:
            # The head costs the same for a few rows as for one, so the draft's rows go through it too.
            nodes = [node, *node.line(DRAFT_TOKENS)]
            self._logits = dict(zip(nodes, self._backbone.all_logits(self.cache.states(nodes)), strict=True))
        logits: np.ndarray = self._logits[node][slot.among]
        return logits

    def close_block(self, keep: Sequence[Path]) -> None:
        """Once enough positions are out of use, free all but `keep`, the newest drafts and this block's questions."""
        if len(self.cache) > max(map(len, keep)) + SPARE_SLOTS:
            self.cache.keep([*keep, *self._used[-2:], *self._ridden])
            self._choices = {node: choices for node, choices in self._choices.items() if node.is_in_tree}
        self._used.clear()

    def clear(self) -> None:
        self.cache.clear()
        self._logits, self._choices = {}, {}

    def _riders(self, text: Path | None = None) -> Iterator[Path]:
        """Runs only if there is to be a pass."""
        self._ridden = list(self.riders())
        if text and not any(len(path) > len(text) and path[: len(text)] == text for path in self._ridden):
            self._ridden.append(self._drafter.extend(text, DRAFT_TOKENS))
        yield from self._ridden

    def _sample(self, slot: Slot, written: Sequence[int], rng: np.random.Generator) -> int:
        if self.cache.missing(slot.path) or self.cache.node(slot.path) not in self._choices:
            choices = _likeliest(self.text_logits(slot), np.asarray(slot.among), written)
            self._choices[self.cache.node(slot.path)] = choices
        tokens, logits = self._choices[self.cache.node(slot.path)]
        noise = rng.gumbel(size=len(tokens)) if len(written) > 1 else 0
        return int(tokens[(logits / TEMPERATURE + noise).argmax()])


def _likeliest(logits: np.ndarray, among: np.ndarray, written: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The tokens that may be sampled, and their logits."""
    if len(written) > 40:
        tail, span = list(written[-REPEAT_TOKENS:]), REPEAT_TOKENS
        repeats = [written[i + span] for i in range(len(written) - span) if written[i : i + span] == tail]
        logits[np.searchsorted(among, repeats)] = -np.inf
    near = np.flatnonzero(logits >= logits.max() + np.log(LEAST_SHARE))
    return among[near], logits[near]
