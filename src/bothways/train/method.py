"""What a training method gives the trainer: its tokens, and data as examples of plain arrays."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, model_validator

from bothways.train.recipe import Recipe

if TYPE_CHECKING:
    from torch import nn

FEATURE = -1
"""In place of a token: this position takes the front end's next row."""
METHODS = {
    "bayling-sft": "bothways.train.bayling:Sft",
    "bayling-dpo": "bothways.train.bayling:Dpo",
    "sla-cpt": "bothways.train.sla:Cpt",
    "sla-sft-interleaved": "bothways.train.sla:Sft",
    "sla-dpo-interleaved": "bothways.train.sla:Dpo",
}
"""A recipe names a method and cannot name code. Classes are imported when they are asked for."""
FOLDED = ("default", "sla-sft", "sla-dpo")
"""These train on trees of lessons that are drawn afresh for each step, in `folded.py`."""

Front = Callable[[int], "nn.Module"]
"""Makes a front end for a backbone of this width.

The module is called with a list of the `features` of a row's examples, as tensors on the device. It returns one
matrix with a row for each of their FEATURE positions, in order, and a dictionary of figures to show. If that holds a
`loss`, it is added to the backbone's. Only its parameters are saved from a run, so it may keep no running statistics.
"""


class Tokens(BaseModel):
    """The base model's text tokens keep their ids, and the added ones follow them."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    text: int
    added: list[str] = []
    """Their names, for the exported tokenizer."""
    like: dict[str, list[int]] = {}
    """An added token that is listed here starts from the mean of these text tokens."""
    near: dict[str, list[float]] = {}
    """One that is listed here starts from a random projection of this vector, so that like sounds start alike."""
    heads: list[list[tuple[int, int]]] = []
    """The sets that an answer may be chosen from, each as ranges of ids. Without any, it is chosen from all."""

    @model_validator(mode="after")
    def _heads_are_sets(self) -> Self:
        for head in self.spans:
            edges = [0, *(edge for span in head for edge in span), self.size]
            if not head or edges != sorted(edges):
                raise ValueError("a head's ranges must lie in the vocabulary and not overlap")
        return self

    @property
    def size(self) -> int:
        return self.text + len(self.added)

    @property
    def spans(self) -> list[list[tuple[int, int]]]:
        return [sorted(head) for head in self.heads] or [[(0, self.size)]]


@dataclass(frozen=True)
class Example:
    """One sequence. The state at position i is asked for `targets[i]`, wherever `weights[i]` is not zero."""

    tokens: ArrayLike
    targets: ArrayLike
    weights: ArrayLike
    heads: ArrayLike | None = None
    """For each position, an index into `Tokens.heads`. By default the first."""
    scored: ArrayLike | None = None
    """In a pair, how much each position counts in the likelihood. By default 1 wherever there is a weight."""
    features: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Whatever the front end needs: arrays of any shape."""


class Pair(NamedTuple):
    preferred: Example
    rejected: Example


class Method(Protocol):
    tokens: Tokens
    front: Front | None

    def __init__(self, recipe: Recipe, base: Path) -> None:
        """`base` is the backbone's folder. Check `recipe.settings(...)` here, and load nothing heavy."""

    def examples(self, data: Path) -> Iterable[Example] | Iterable[Pair]:
        """One pass over the data, the same for the same `recipe.seed`. The trainer shuffles and repeats it."""

    def finish(self, out: Path) -> None:
        """Make `out` a model. It already holds `backbone/` and any `front.safetensors`. Write `model.json` last."""


def find_method(name: str) -> type[Method]:
    if name in FOLDED:
        raise ValueError(f"{name} draws its examples afresh for each step, so there are none to prepare")
    if name not in METHODS:
        raise ValueError(f"method: {name!r} is not one of {', '.join((*FOLDED, *METHODS))}")
    module, kind = METHODS[name].split(":")
    found: type[Method] = getattr(import_module(module), kind)
    return found
