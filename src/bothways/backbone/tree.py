"""Token sequences that share their beginnings, laid out so that one pass computes them all.

Every question put to the backbone is an ordinary causal sequence, a *path*. Paths are merged into a tree, in which a
position attends to its ancestors alone. The trainer packs a dialogue's paths this way, and the engine's cache is the
same tree: so drafts, a revised reading and folded history all cost just the positions that are new.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Item = int | tuple[int, ...] | bytes
"""What fills one position: a token, several tokens whose embeddings are summed, or a user frame's cues."""
Path = Sequence[Item]


@dataclass(slots=True, eq=False)
class Node:
    item: Item
    parent: "Node | None"
    depth: int
    slot: int
    children: dict[Item, "Node"] = field(default_factory=dict)

    @property
    def is_in_tree(self) -> bool:
        return self.parent is not None and self.parent.children.get(self.item) is self

    def line(self, most: int) -> list["Node"]:
        """The newest plain token that follows this node, the newest that follows that, and so on."""
        child = next((node for node in reversed(self.children.values()) if isinstance(node.item, int)), None)
        return [child, *child.line(most - 1)] if child and most else []


class Tree:
    def __init__(self) -> None:
        self._root = Node((), None, -1, -1)
        self.nodes: list[Node] = []
        """In the order of their slots, so parents come first."""

    def find(self, path: Path) -> Node:
        """The last node of `path` that is already here. Its depth is -1 if there is none."""
        node = self._root
        for item in path:
            if (child := node.children.get(item)) is None:
                break
            node = child
        return node

    def add(self, path: Path) -> Node:
        node = self.find(path)
        for item in path[node.depth + 1 :]:
            node.children[item] = child = Node(item, node, node.depth + 1, len(self.nodes))
            self.nodes.append(node := child)
        return node

    def visible(self, start: int = 0) -> NDArray[np.bool_]:
        """For each node from slot `start` on, the slots that it attends to."""
        rows = np.zeros((len(self.nodes) - start, len(self.nodes)), bool)
        for row, node in zip(rows, self.nodes[start:], strict=True):
            if node.parent and node.parent.slot >= start:
                row[:] = rows[node.parent.slot - start]
                row[node.slot] = True
            else:
                row[_lineage(node)] = True
        return rows

    def keep(self, paths: Iterable[Path]) -> list[int]:
        """Drop every node that is on none of `paths`. Returns the old slots of the rest, in their new order."""
        kept = sorted({slot for path in paths for slot in _lineage(self.find(path))})
        survivors = [self.nodes[slot] for slot in kept]
        for node in set(self.nodes).difference(survivors):
            assert node.parent
            del node.parent.children[node.item]
        for slot, node in enumerate(survivors):
            node.slot = slot
        self.nodes = survivors
        return kept


def _lineage(node: Node) -> list[int]:
    slots = []
    while node.parent:
        slots.append(node.slot)
        node = node.parent
    return slots
