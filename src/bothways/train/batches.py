"""Lessons packed into rows of trees, and those as plain arrays. Nothing here needs the model, so workers can do it."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeVar

import numpy as np
import torch
from torch.utils.data import DataLoader

from bothways.backbone.tree import Tree
from bothways.ears.cues import CUES
from bothways.layouts.vocabulary import Vocabulary
from bothways.train.lessons import Lesson

Arrays = dict[str, np.ndarray]
Made = TypeVar("Made")


@dataclass
class Row:
    size: int = 384
    """Positions. A dialogue that would overflow them ends early."""
    tree: Tree = field(default_factory=Tree)
    lessons: list[tuple[int, Lesson]] = field(default_factory=list)
    """Each with the slot whose state must give its answer."""

    def fill(self, lessons: Iterable[Lesson]) -> bool:
        """Add lessons until they run out, or return False once one does not fit."""
        for lesson in lessons:
            path = lesson.slot.path
            if len(self.tree.nodes) + len(path) - self.tree.find(path).depth - 1 > self.size:
                return False
            self.lessons.append((self.tree.add(path).slot, lesson))
        return True


def filled(size: int, dialogue: Callable[[random.Random], Iterable[Lesson]], rng: random.Random) -> Row:
    """A row that is nearly full, unless several dialogues running were too long for what is left of it."""
    row, refusals = Row(size), 0
    while refusals < 8 and (not refusals or len(row.tree.nodes) < 0.9 * size):
        refusals += not row.fill(dialogue(rng))
    return row


def inputs(trees: list[Tree], v: Vocabulary) -> Arrays:
    """For each position its text token or -1, how often each added row is summed into it, and its place in its tree.

    In a depth-first walk, a position's descendants are numbered from its `enter` up to its `leave`.
    """
    shape = len(trees), -(-max(len(tree.nodes) for tree in trees) // 64) * 64
    text, depth = np.full(shape, -1), np.zeros(shape, int)
    enter = np.tile(np.arange(shape[1]), (len(trees), 1))
    leave, added = enter + 1, np.zeros((*shape, v.added_tokens + CUES), np.uint8)
    for row, tree in enumerate(trees):
        sizes = [1] * (len(tree.nodes) + 1)
        for node in reversed(tree.nodes):
            assert node.parent
            sizes[node.parent.slot] += sizes[node.slot]
        free = [0] * len(sizes)
        for node in tree.nodes:
            assert node.parent
            at, first = (row, node.slot), free[node.parent.slot]
            free[node.slot] = first + 1
            free[node.parent.slot] = first + sizes[node.slot]
            depth[at], enter[at], leave[at] = node.depth, first, first + sizes[node.slot]
            if isinstance(node.item, bytes):
                added[at][[v.added_tokens + cue for cue in node.item]] = 1
                continue
            for token in node.item if isinstance(node.item, tuple) else (node.item,):
                if token < v.text_tokens:
                    text[at] = token
                else:
                    added[at][token - v.text_tokens] += 1
    return {"text": text, "added": added, "depth": depth, "enter": enter, "leave": leave}


def targets(rows: list[Row], v: Vocabulary) -> dict[str, Arrays]:
    """Choices among markers, and text. `allowed` are the markers that may answer, which for text follow its tokens."""
    groups = {}
    for name, is_choice in (("choices", True), ("text", False)):
        group = [
            (index, slot, lesson)
            for index, row in enumerate(rows)
            for slot, lesson in row.lessons
            if isinstance(lesson.slot.among, list) == is_choice
        ]
        allowed = np.zeros((len(group), v.added_tokens), bool)
        for marks, (*_, lesson) in zip(allowed, group, strict=True):
            marks[np.subtract(lesson.slot.among if is_choice else lesson.slot.among[-1:], v.text_tokens)] = True
        if group:
            groups[name] = {
                "row": np.array([index for index, _, _ in group]),
                "slot": np.array([slot for _, slot, _ in group]),
                "allowed": allowed,
                "answer": np.array([lesson.answer - v.text_tokens * is_choice for *_, lesson in group]),
                "weight": np.array([2 * lesson.weight / (len(rows) * rows[0].size) for *_, lesson in group], "f"),
            }
    return groups


def workers() -> int:
    """Processes that keep a GPU fed. On a CPU the cores are better spent on the model."""
    return max(1, torch.get_num_threads() - 1) if torch.cuda.is_available() else 0


def ahead(make: Callable[[int], Made], workers: int) -> Callable[[int], Made]:
    """`make`, for steps that are asked for in order. With `workers`, forked processes have them ready."""
    if not workers:
        return make
    loaded: list[Iterator[Made]] = []

    def step(number: int) -> Made:
        if not loaded:
            steps: Any = _Steps(make)
            options: Any = {"num_workers": workers, "multiprocessing_context": "fork", "prefetch_factor": 4}
            loaded.append(iter(DataLoader(steps, None, sampler=count(number), collate_fn=lambda made: made, **options)))
        return next(loaded[0])

    return step


@dataclass
class _Steps:
    make: Callable[[int], Any]

    def __getitem__(self, number: int) -> Any:
        return self.make(number)
