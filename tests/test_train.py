"""The whole recipe at a tiny size, with base models from a folder and no hub."""

import json
import os
import random
import shutil
import wave

import numpy as np
import pytest
import torch
from conftest import run
from transformers import LlamaConfig, LlamaForCausalLM

from bothways import bases
from bothways.audio import read_audio, write_wav
from bothways.card import FILES, Card
from bothways.data.corpus import clips
from bothways.data.mixture import Mixture
from bothways.data.timing import timed
from bothways.layouts.sla import Layout, Settings
from bothways.tools.delegate import DELEGATE
from bothways.train import loop, lora


def test_a_killed_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", -1)

    def train(checkpoint, killed_at=None):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(6, 4))
        lora.adapt(model, "0", rank=2)
        model.to(loop.device())

        def losses(step):
            if step == killed_at:
                raise KeyboardInterrupt
            x = torch.randn(5, 6, generator=torch.Generator().manual_seed(step))
            return {"loss": model(x.to(loop.device())).square().mean()}

        loop.fit(model, losses, 0.1, loop.Budget(0, steps=12), tmp_path / checkpoint)
        return model[0].lora_b

    with pytest.raises(KeyboardInterrupt):
        train("killed", killed_at=7)
    resumed = train("killed", killed_at=3)
    assert resumed.any() and torch.equal(resumed, train("whole"))


def test_the_merged_adapter_has_the_gradients_of_the_plain_one():
    layer, x = lora.LowRank(torch.nn.Linear(6, 4), 2), torch.randn(3, 5, 6, requires_grad=True)
    torch.nn.init.normal_(layer.lora_b)
    plain = x @ layer.weight.T + layer.bias + x @ layer.lora_a.T @ layer.lora_b.T
    ours, theirs = (torch.autograd.grad(y.square().sum(), [x, layer.lora_a, layer.lora_b]) for y in (layer(x), plain))
    assert all(torch.allclose(a, b, atol=1e-3) for a, b in zip(ours, theirs, strict=True))


def test_train_default_writes_a_model_that_runs(tmp_path, say):
    card, folder, speech = Card(), tmp_path / "bases", tmp_path / "corpus/speech/mini-librispeech"
    for base in (bases.transformer(card.ear), bases.piper(card.voice)):
        (folder / base.repo).parent.mkdir(parents=True)
        (folder / base.repo).symlink_to(base.folder())
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    tiny = LlamaConfig(vocab_size=49152, num_hidden_layers=2, tie_word_embeddings=True, **shape)
    LlamaForCausalLM(tiny).save_pretrained(folder / "tiny")
    shutil.copy(bases.transformer(card.backbone).folder() / "tokenizer.json", folder / "tiny")
    speech.mkdir(parents=True)
    write_wav(speech / "a.wav", [say("The boat came back before the storm.")], 1)
    (speech / "manifest.jsonl").write_text(json.dumps({"audio": "a.wav", "text": "", "speaker": "a", "seconds": 3}))
    environment = os.environ | {"BOTHWAYS_BASES": str(folder), "BOTHWAYS_CACHE": str(tmp_path / "cache")}

    def bothways(*arguments):
        done = run(*arguments, cwd=tmp_path, env=environment | {"HF_HUB_OFFLINE": "1"})
        assert done.returncode == 0, done.stderr

    bothways("train", "default", "--data", "corpus", "--out", "first", "--steps", 1, "--backbone", "tiny")
    bothways("train", "default", "--data", "corpus", "--out", "second", "--steps", 2, "--from", "first")
    same = [(tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes() for name in FILES[:3]]
    assert same == [True, True, False]
    bothways("train", "sla-dpo", "--data", "corpus", "--out", "third", "--steps", 2, "--from", "second")
    assert (tmp_path / "third" / FILES[2]).read_bytes() != (tmp_path / "second" / FILES[2]).read_bytes()
    bothways("reply", speech / "a.wav", "--out", "out", "--tail", 0, "--model", "third")
    stats = json.loads((tmp_path / "out/a.jsonl").read_text().splitlines()[-1])
    assert stats["blocks"] == len(read_audio(speech / "a.wav")) // 3840


def test_training_cannot_read_the_test_sets(tmp_path):
    for name in ("common-voice-sample", "an4"):
        (tmp_path / "speech" / name).mkdir(parents=True)
        rows = [{"audio": f"{n}", "text": "", "speaker": f"s{n // 2}", "seconds": 1} for n in range(100)]
        (tmp_path / "speech" / name / "manifest.jsonl").write_text("\r\n\r\n".join(map(json.dumps, rows)))
    assert not clips(tmp_path, "common-voice-sample")
    trained, held = ({clip.speaker for clip in clips(tmp_path, "an4", side)} for side in (False, True))
    assert held and not trained & held and len(trained | held) == 50


def test_synthesis_covers_what_happens_in_talk(vocabulary):
    layout, mixture, rng = Layout(vocabulary, Settings()), Mixture(None), random.Random(0)
    dialogues = [timed(layout, mixture.script(rng), rng) for _ in range(400)]
    assert {a.name for d in dialogues for a in d.actions} > {
        "response",
        "interrupt",
        "backchannel",
        "overheard",
        "set_timer",
        DELEGATE.name,
    }
    assert {note.kind for d in dialogues for note in d.notes} == {"instructions", "typed", "prompt", "result"}
    spoken = [speech.words for d in dialogues for speech in d.user]
    assert [] in spoken and any(word.text == "um" for words in spoken for word in words)
    assert any(b.start - a.end > 1 for words in spoken for a, b in zip(words, words[1:], strict=False))  # noqa: RUF007
    assert any(a.arguments and r.start + 1 < a.t < r.end for d in dialogues for a in d.actions for r in d.assistant)


def test_synth_writes_dialogues_whose_sound_is_where_their_words_are(tmp_path):
    assert run("synth", "--out", tmp_path, "--count", 2, "--audio").returncode == 0
    for line in (tmp_path / "dialogues.jsonl").read_text().splitlines():
        dialogue = json.loads(line)
        with wave.open(str(tmp_path / dialogue["audio"])) as file:
            assistant = np.frombuffer(file.readframes(file.getnframes()), "<i2")[::2]
        assert np.flatnonzero(assistant)[0] / 16_000 == pytest.approx(
            dialogue["assistant"][0]["words"][0]["start"], abs=0.05
        )
        assert len(read_audio(tmp_path / dialogue["audio"])) / 24_000 == pytest.approx(dialogue["seconds"], abs=0.01)
    assert "already holds" in run("synth", "--out", tmp_path).stderr
