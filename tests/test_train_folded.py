"""Post-training a model of the default's kind, on a tiny backbone."""

import json
import random
from collections import Counter

import numpy as np
import pytest
import tiny
import torch
from typer.testing import CliRunner

from bothways import compiled
from bothways.backbone.compile import compile_backbone
from bothways.backbone.runner import Backbone, Cache
from bothways.card import FILES, Card
from bothways.cli import app
from bothways.corpus.sample import Sample
from bothways.corpus.shards import Corpus, shards_in, write_shards
from bothways.data.script import Exchange, Script
from bothways.data.timing import timed
from bothways.layouts.sla import Layout, Settings
from bothways.train import batches, folded, lora
from bothways.train.backbone import Trainee

TOOL = {"name": "feed_cat", "description": "Feed the cat.", "parameters": {"type": "object", "properties": {}}}
ANIMALS = ("zebra", "walrus", "beaver", "camel", "falcon", "lizard", "rabbit", "turtle")


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    model = tiny.folded_model(tmp_path_factory.mktemp("start"))
    (model / "tools.json").write_text(json.dumps([TOOL]))
    return model


@pytest.fixture(scope="module")
def layout(vocabulary):
    return Layout(vocabulary, Settings())


@pytest.fixture(scope="module")
def data(tmp_path_factory, layout):
    script = Script(tuple(Exchange("Name another animal.", f"How about the {name}?") for name in ANIMALS))
    samples = (Sample(f"{seed}", timed(layout, script, random.Random(seed))) for seed in range(3))
    write_shards(folder := tmp_path_factory.mktemp("data"), samples)
    return folder


def train(*arguments):
    CliRunner().invoke(app, ["train", *map(str, arguments)], catch_exceptions=False)


def test_sft_then_dpo_write_a_model_with_the_trainers_logits(tmp_path, start, data, layout):
    train("sla-sft", "--data", data, "--out", first := tmp_path / "first", "--from", start, "--steps", 3)
    train("sla-dpo", "--data", data, "--out", second := tmp_path / "second", "--from", first, "--steps", 2)
    for before, after in ((start, first), (first, second)):
        changed = [n for n in (*FILES, "tools.json") if (before / n).read_bytes() != (after / n).read_bytes()]
        assert changed == ["backbone.safetensors"]

    base, adapter = start.parent / "base", second / "backbone.safetensors"
    assert Card.read(second).backbone == str(base)
    lora.load(trainee := Trainee(base, layout.vocabulary, torch.float32), adapter)
    course = folded._Course(Corpus(shards_in(data)), layout, start, replay=0)
    row = batches.filled(128, course.draw, random.Random(0))
    with torch.no_grad():
        head = torch.cat([trainee.head[: layout.vocabulary.text_tokens], trainee.added_out])
        exact = trainee([row.tree])[0] @ head.T
    compile_backbone(base, adapter, tmp_path, exact=True)
    cache = Cache(backbone := Backbone(tmp_path, compiled.session_options(1)))
    for slot, lesson in row.lessons:
        ours = backbone.logits(cache.hidden(lesson.slot.path), lesson.slot.among)
        assert np.allclose(ours, exact[slot, lesson.slot.among], 0, 1e-4)


def test_short_rows_reach_all_of_a_dialogue_among_what_is_replayed(start, data, layout):
    course, rng, v = folded._Course(Corpus(shards_in(data)), layout, start, 0.4), random.Random(0), layout.vocabulary
    answers = Counter(v.decode([lesson.answer]) for _ in range(40) for _, lesson in _row(course, rng).lessons)
    assert answers[v.decode(v.words(ANIMALS[0])[:1])] and answers[v.decode(v.words(ANIMALS[-1])[:1])]
    assert answers["feed"] and len(answers) > 100


def _row(course, rng):
    (row := batches.Row(256)).fill(course.draw(rng))
    return row


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends = 'sla-sft'\nrank = 8", "rank: sla-sft does not take this"),
        ("extends = 'sla-sft'\n[options]\nreplya = 0.1", "options.replya: unknown key"),
        ("method = 'os:system'\nsteps = 1", "method: 'os:system' is not one of"),
        ("extends = 'bayling-dpo'", "give --from"),
    ],
)
def test_a_recipe_that_cannot_be_followed_writes_nothing(tmp_path, data, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        train(tmp_path / "mine.toml", "--data", data, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
