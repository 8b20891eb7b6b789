"""Guesses at the next tokens, which ride along with a pass. A wrong one costs a little time, and nothing else."""

from pathlib import Path as File

import numpy as np

from bothways.backbone.tree import Item, Path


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
