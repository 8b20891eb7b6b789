import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bothways import bases
from bothways.backbone.runner import SLOTS, Cache
from bothways.backbone.tree import Tree
from bothways.card import DEFAULT_MODEL
from bothways.data.hearing import SimulatedEar
from bothways.data.mixture import Mixture
from bothways.data.timing import timed
from bothways.train import lora
from bothways.train.backbone import Row, Trainee
from bothways.train.lessons import lessons

paths = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6), min_size=1, max_size=8)


@given(paths, paths, st.integers(0, 8))
def test_each_position_sees_exactly_its_own_path(first, later, kept):
    tree = Tree()
    for path in first:
        tree.add(path)
    tree.keep(first[:kept])
    start = len(tree.nodes)
    ends = [tree.add(path) for path in later]
    assert np.array_equal(tree.visible()[start:], tree.visible(start))
    for path, end in zip(later, ends, strict=True):
        assert [tree.nodes[slot].item for slot in np.flatnonzero(tree.visible()[end.slot])] == path
    assert len(tree.nodes) == len({tuple(p[: n + 1]) for p in first[:kept] + later for n in range(len(p))})


def close(a, b):
    return np.linalg.norm(a - b) < 0.1 * np.linalg.norm(b)


def test_drafts_neighbours_and_freed_slots_change_nothing(model):
    v = model.layout.vocabulary
    ours, other = ([v.first, *v.words("the cat sat on the " + end)] for end in ("mat all day", "roof at night"))
    alone = Cache(model.backbone).hidden(ours).copy()
    cache = Cache(model.backbone)
    assert not close(cache.hidden(other), alone)
    cache.hidden(ours[:-2], [ours[:-1], [*other, 100]])
    passes = cache.passes
    cache.hidden(ours[:-1])
    assert cache.passes == passes
    cache.keep([ours])
    assert len(cache) == len(ours) - 1
    assert close(cache.hidden(ours), alone)


def test_a_full_cache_makes_room(model):
    cache, v = Cache(model.backbone), model.layout.vocabulary
    path = [v.first, *v.words("one two three")]
    expected = cache.hidden(path).copy()
    for branch in range(SLOTS // 250 + 1):
        cache.hidden([v.first, *[100 + branch] * 250])
    assert len(cache) < SLOTS and close(cache.hidden(path), expected)


def test_the_int8_engine_agrees_with_the_trainer_in_float32(model):
    layout, mixture, rng, row = model.layout, Mixture(None), random.Random(1), Row()
    trainee = Trainee(bases.transformer(model.card.backbone).folder(), layout.vocabulary, torch.float32)
    lora.load(trainee, DEFAULT_MODEL / "backbone.safetensors")
    while True:
        dialogue = timed(layout, mixture.script(rng), rng)
        if not row.fill(lessons(layout, dialogue, SimulatedEar(dialogue, mixture.confusions, rng), rng)):
            break
    with torch.no_grad():
        head = torch.cat([trainee.model.embed_tokens.weight, trainee.added_out])
        exact = trainee([row.tree])[0] @ head.T
    cache, divergences = Cache(model.backbone), []
    for slot, lesson in row.lessons:
        ours = torch.from_numpy(model.backbone.logits(cache.hidden(lesson.slot.path), lesson.slot.among))
        theirs = exact[slot, lesson.slot.among]
        divergences.append(float(theirs.softmax(0) @ (theirs.log_softmax(0) - ours.log_softmax(0))))
    print(f"mean KL divergence {np.mean(divergences):.4f} over {len(divergences)} positions")
    assert len(divergences) > 100 and np.mean(divergences) == pytest.approx(0, abs=0.01)
