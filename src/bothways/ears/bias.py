"""Phrases that the ear should expect, as a trie of Whisper's tokens with a bonus for following it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from bothways.tools.words import COMMON

TO_BEGIN, TO_CONTINUE = 3.5, 5.0
"""Added to a token's logit. Both only tip a choice that the sound leaves open."""
FEW_BEGINNINGS = 200
"""With more first tokens than this, their bonus shrinks: expecting everything is expecting nothing."""
FREQUENT_TOKENS = 3000
"""Whisper numbers its tokens by frequency. These begin too much other speech to be favoured as beginnings."""
LONGEST = 8


class Bias:
    def __init__(self, phrases: Iterable[str], encode: Callable[[str], list[int]], usable: np.ndarray) -> None:
        """`usable` is the token of each column of the logits, in ascending order."""
        following: defaultdict[tuple[int, ...], set[int]] = defaultdict(set)
        for phrase in phrases:
            for written in {phrase, phrase.capitalize(), phrase.title()}:
                tokens = encode(" " + written)[:LONGEST]
                # "A" or "the" begins too much else to say that a phrase is under way.
                for index in range(2 if phrase.split()[0] in COMMON else 0, len(tokens)):
                    following[tuple(tokens[:index])].add(tokens[index])
        following[()] -= set(range(FREQUENT_TOKENS))
        column = {token: index for index, token in enumerate(usable.tolist())}
        self._next = {key: [column[t] for t in tokens if t in column] for key, tokens in following.items()}
        self._first = np.array(self._next.pop(()), np.intp)
        self._to_begin = TO_BEGIN * min(1, FEW_BEGINNINGS / max(1, len(self._first)))

    def add(self, logits: np.ndarray, tokens: Sequence[int]) -> None:
        """The rows of `logits` follow each of the last of `tokens`. A row's bonus depends only on what precedes it."""
        for end, row in enumerate(logits, len(tokens) - len(logits) + 1):
            begun = (tuple(tokens[start:end]) for start in range(max(0, end - LONGEST), end))
            columns = [column for prefix in begun for column in self._next.get(prefix, ())]
            continued = row[columns] + TO_CONTINUE
            row[self._first] += self._to_begin
            row[columns] = continued
