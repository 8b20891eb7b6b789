"""A scene as the tokens of DuplexSLA's order, one block a line."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from bothways import bases
from bothways.backbone.tree import Item
from bothways.card import Card, model_folder
from bothways.clock import block_at, end_of
from bothways.ears.whisper import plain
from bothways.layouts import interleaved
from bothways.layouts.sla import Block, Layout, Settings
from bothways.layouts.vocabulary import MARKER_ROWS, Mark, Vocabulary
from bothways.show.scene import Scene
from bothways.voices.phones import PHONES

ENDS = (Mark.USER_END, Mark.ASSISTANT_END, Mark.ACTION_END)
LEGEND = (
    "Rebuilt from timed words, in the paper's order. # is an 80 ms user frame, /a/ a 40 ms speech token, /-/ a silent"
    " one.\nEach | stands for the markers between segments."
)


def layout_of(model: str) -> Layout:
    """Needs only the backbone's tokenizer."""
    card = Card.read(model_folder(model))
    folder = bases.Base(card.backbone, ("tokenizer.json",)).folder()
    return Layout(Vocabulary(folder / "tokenizer.json"), Settings(card.action_budget))


def blocks(scene: Scene, layout: Layout) -> list[Block]:
    """With an ear that reads each word as it ends, and never errs."""
    found = layout.blocks(scene.dialogue)
    for reply in scene.dialogue.assistant:
        # Events leave out the words that were cut off, so the last one shown did not end the text.
        if reply.stop == reply.words[-1].end:
            for block in found[block_at(reply.start) : block_at(reply.end)]:
                block.text = [token for token in block.text if token != layout.vocabulary[Mark.END]]
    ends: dict[int, list[int]] = defaultdict(list)
    for word in (word for speech in [*scene.dialogue.user, *scene.overheard] for word in speech.words):
        ends[block_at(word.end)] += layout.vocabulary.words(plain(word.text))
    heard: list[int] = []
    for index, block in enumerate(found):
        block.heard = heard = heard + ends[index] if index in ends else heard
    return found


def table(scene: Scene, layout: Layout) -> Iterator[str]:
    """Blocks that repeat the one before are counted."""
    yield LEGEND
    yield f"{'block':>5} {'ends':>7}  {'user':<28} | {'assistant':<40} | action"
    index, v = 0, layout.vocabulary
    for (user, assistant, action), same in groupby(_segments(v, interleaved.tokens(v, blocks(scene, layout)))):
        count = sum(1 for _ in same)
        repeats = f"  (x{count})" if count > 1 else ""
        yield f"{index:5} {end_of(index):7.2f}  {user:<28} | {assistant:<40} | {action}{repeats}".rstrip()
        index += count


def _segments(v: Vocabulary, items: Sequence[Item]) -> Iterator[list[str]]:
    segments: list[str] = []
    names: list[str] = []
    for item in items:
        if (mark := v.mark(item)) in ENDS:
            segments, names = [*segments, " ".join(names)], []
        elif mark not in (Mark.USER_BEGIN, Mark.ASSISTANT_BEGIN):
            names.append(_name(v, item))
        if mark is Mark.ACTION_END:
            yield segments
            segments = []


def _name(v: Vocabulary, item: Item) -> str:
    if not isinstance(item, int):
        return "#"
    if (mark := v.mark(item)) is not None:
        return f"<{mark.name.lower()}>"
    if item >= v.text_tokens:
        return f"/{PHONES[item - v.text_tokens - MARKER_ROWS] or '-'}/"
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in v.decode([item])).replace(" ", "·")
