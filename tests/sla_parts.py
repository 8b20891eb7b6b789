"""For the tests of DuplexSLA's own order: a backbone that knows its answers, and made-up speech."""

import numpy as np

from bothways.backbone.sequence import Runner
from bothways.dialogue import Word
from bothways.layouts.vocabulary import Mark
from bothways.train.sla_examples import spoken


class Oracle(Runner):
    """Takes the first of `wishes(history)` that the slot allows."""

    limit = 4096

    def __init__(self, wishes):
        self.wishes, self.history, self.asked = wishes, [], []

    def context(self):
        return self

    def run(self, start, inputs, picks):
        self.history[start:] = inputs
        self.asked += [pick.position + 1 for pick in picks]
        wished = (self.wishes(self.history[: pick.position + 1]) for pick in picks)
        return [
            next((token for token in wishes if token in pick.head.tokens), int(pick.head.tokens[0]))
            for wishes, pick in zip(wished, picks, strict=True)
        ]

    def close(self):
        pass


def reciting(items):
    return Oracle(lambda history: [item for item in items[len(history) :][:1] if isinstance(item, int)])


def following(v, blocks):
    """Writes the anchors and actions of `blocks` in the paper's order, whatever the voice makes of them."""

    def wishes(history):
        tokens = [item for item in history if isinstance(item, int)]
        index = tokens.count(v[Mark.USER_BEGIN]) - 1
        block = blocks[min(index, len(blocks) - 1)]
        own = tokens[len(tokens) - tokens[::-1].index(v[Mark.ASSISTANT_BEGIN]) :]
        if v[Mark.ASSISTANT_END] in own:
            return [*block.actions[len(own) - own.index(v[Mark.ASSISTANT_END]) - 1 :][:1], v[Mark.ACTION_END]]
        later = [token for other in blocks[: index + 9] for token in other.text]
        written = sum(is_text(v, tokens, at) for at in range(len(tokens)))
        return [*later[written:][:1], v[Mark.PAD], v[Mark.SILENCE]] if block.speaking else [v[Mark.SILENCE]]

    return Oracle(wishes)


def is_text(v, tokens, at):
    """Whether this token is a reply's."""
    while at > 0 and (tokens[at] < v.text_tokens or tokens[at] == v[Mark.END]):
        if tokens[at := at - 1] in (v[Mark.ASSISTANT_BEGIN], v[Mark.PAD]):
            return True
    return False


def in_a_row(text, start, each=0.3):
    return [Word(word, start + each * n, start + each * (n + 1)) for n, word in enumerate(text.split())]


def clip(text, speaker, seed=0):
    words = in_a_row(text, 0.1)
    return spoken(
        words,
        np.random.default_rng(seed).integers(256, size=(round(100 * words[-1].end) + 10, 80), dtype="u1"),
        speaker,
    )
