"""What an earlier release stored still opens."""

import json
import shutil

import pytest
from conftest import ask, labels

import bothways
from bothways.bases import ModelError
from bothways.bench.player import Player
from bothways.card import DEFAULT_MODEL, ENDING
from bothways.reply import open_call
from bothways.weights import load_adapter, save_adapter


def test_a_model_of_format_1_talks(tmp_path, say):
    folder = shutil.copytree(DEFAULT_MODEL, tmp_path / "old")
    (folder / ENDING).unlink()
    with pytest.raises(ModelError, match=ENDING):
        bothways.load(folder)
    (folder / "model.json").write_text(json.dumps({"format": 1}))
    voicing = load_adapter(folder / "voicing.safetensors")
    save_adapter(folder / "voicing.safetensors", voicing | {"enter.weight": voicing["enter.weight"][:, :160]})
    model = bothways.load(folder)
    player = Player(open_call(model))
    assert "paris" in ask(player, say("What is the capital of France?")) and labels(player) == ["response"]
    assert not model.layout.settings.overhears
    with pytest.raises(ValueError, match="train it further"):
        model.call(backend=bothways.Backend("http://127.0.0.1:1/v1"))
