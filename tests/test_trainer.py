"""The trainer for linear orders, on tiny random models."""

import json
import socket
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForCausalLM, AutoTokenizer

from bothways import bases, compiled
from bothways.backbone.compile import compile_backbone
from bothways.backbone.runner import Backbone, Cache
from bothways.bench.training import measure
from bothways.train import language, linear_cpu, loop, lora, losses, packing, prepared, run
from bothways.train.claim import fingerprint
from bothways.train.linear import Trainee
from bothways.train.recipe import Recipe, names, read_recipe
from bothways.weights import save_adapter

LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
YARN = {"factor": 4.0, "original_max_position_embeddings": 512}
BACKBONES = {
    "llama": {"tie_word_embeddings": True},
    "llama-3": {"rope_parameters": {"rope_type": "llama3", **LLAMA3}, "attention_bias": True, "mlp_bias": True},
    "qwen2": {"shard": "20KB", "rope_parameters": {"rope_type": "yarn", **YARN}, "max_position_embeddings": 2048},
    "qwen3": {"head_dim": 32, "rope_parameters": {"rope_type": "linear", "factor": 2.0}},
    "mistral": {},
    "glm": {"head_dim": 32},
    "glm4": {"head_dim": 32},
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny.language_model(tmp_path_factory.mktemp("base"), tie_word_embeddings=True)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prepared, "SHARD_BYTES", 4000)
        return prepared.write(tmp_path_factory.mktemp("data"), tiny.TOKENS, tiny.examples(60, features=True)).folder


@pytest.fixture
def recipe(base):
    return Recipe(method="test", backbone=str(base), steps=8, rank=4, rate=0.01, row=96, precision="float32")


def row_of(folder, examples, batched=False):
    units = prepared.write(folder, tiny.TOKENS, examples).units(64, 0)
    row = sorted(islice(units, len(examples)), key=lambda unit: unit.indices[0])
    return packing.pack(row, tiny.TOKENS, batched)


def shaken(trainee):
    for value in lora.trained(trainee).values():
        value.data += 0.05 * torch.randn_like(value)
    return trainee


def weights_in(out):
    return load_file(out / "backbone/model.safetensors") | load_file(out / "front.safetensors")


@pytest.mark.parametrize("name", BACKBONES)
@pytest.mark.parametrize("rank", [4, "full"])
def test_the_engine_and_stock_transformers_give_the_trainers_logits(tmp_path, monkeypatch, name, rank):
    monkeypatch.setattr(language, "CHUNK", 8)
    base = tiny.language_model(tmp_path / "base", name.split("-")[0], **BACKBONES[name])
    trainee, (example,) = shaken(Trainee(base, tiny.TOKENS, rank, torch.float32)), tiny.examples(1)
    with torch.no_grad():
        ours = trainee.logits(trainee.states(row_of(tmp_path / "data", [example]))[0], [(0, tiny.TOKENS.size)])
        trainee.export(out := tmp_path / "out", torch.float32)
        stock = AutoModelForCausalLM.from_pretrained(out)(torch.tensor(example.tokens)[None]).logits[0]
    assert torch.allclose(ours, stock, atol=1e-4)

    for exact, tolerance in ((True, 1e-4), (False, 0.1 * float(ours.abs().max()))):
        (folder := tmp_path / str(exact)).mkdir()
        compile_backbone(out, None, folder, exact)
        backbone = Backbone(folder, compiled.session_options(1))
        cache, path = Cache(backbone), example.tokens.tolist()
        for end in (3, 4, len(path)):
            for among in ([5, tiny.TEXT + 3], np.arange(tiny.TOKENS.size)):
                assert np.allclose(backbone.logits(cache.hidden(path[:end]), among), ours[end - 1, among], 0, tolerance)


def test_an_older_config_with_shards_compiles_to_the_same_model(tmp_path):
    base = tiny.language_model(tmp_path / "base", "qwen2", **BACKBONES["qwen2"])
    with torch.no_grad():
        expected = AutoModelForCausalLM.from_pretrained(base)(torch.arange(40)[None]).logits[0, -1]
    config = json.loads((base / "config.json").read_text())
    del config["rope_parameters"]
    config |= {"rope_theta": 10_000, "rope_scaling": {"type": "yarn", **YARN}, "sliding_window": 8}
    (base / "config.json").write_text(json.dumps(config), encoding="utf-8-sig")
    compile_backbone(bases.transformer(str(base)).folder(), None, tmp_path, exact=True)
    backbone = Backbone(tmp_path, compiled.session_options(1))
    assert np.allclose(backbone.logits(Cache(backbone).hidden(list(range(40))), np.arange(96)), expected, 0, 1e-4)
    bases.weight_files(base)[1].unlink()
    with pytest.raises(bases.ModelError, match=r"00002-of-\d+\.safetensors is missing"):
        bases.transformer(str(base)).folder()


@pytest.mark.parametrize("family", ["llama", "gpt_neox"])
@pytest.mark.parametrize("batched", [False, True])
def test_packed_examples_do_not_see_each_other(tmp_path, monkeypatch, family, batched):
    monkeypatch.setattr(language, "CHUNK", 8)
    monkeypatch.setattr(language, "LONGEST_PLAIN", 20)
    trainee = shaken(Trainee(tiny.language_model(tmp_path, family), tiny.TOKENS, 4, torch.float32, tiny.Front)).eval()
    examples, values = tiny.examples(7, features=True), list(lora.trained(trainee).values())

    def loss(row):
        return losses.weighted(trainee(row)[0], row.weights)

    together = loss(row_of(tmp_path / "all", examples, batched))
    apart = sum(loss(row_of(tmp_path / str(index), [each])) for index, each in enumerate(examples))
    assert torch.isclose(together, apart)
    for a, b in zip(torch.autograd.grad(together, values), torch.autograd.grad(apart, values), strict=True):
        assert torch.allclose(a, b, atol=1e-3 * float(b.abs().max()))


def test_the_cpus_norm_and_likelihoods_have_the_plain_gradients(monkeypatch):
    monkeypatch.setattr(linear_cpu, "CACHED_LOGITS", 16)
    model, x = torch.nn.Sequential(torch.nn.RMSNorm(8, 1e-5)).requires_grad_(False), torch.randn(5, 8)
    model[0].weight.normal_()

    def gradient(score):
        likelihood = score(model(x.requires_grad_()), torch.arange(5))
        return likelihood, *torch.autograd.grad(likelihood @ torch.arange(5.0), x)

    plain = gradient(losses.likelihoods)
    linear_cpu.lean_norms(model)
    assert not isinstance(model[0], torch.nn.RMSNorm)
    torch.testing.assert_close(gradient(linear_cpu.CachedLikelihoods.apply), plain, atol=1e-4, rtol=1e-4)


def test_the_loss_is_weighted_cross_entropy_within_each_head(tmp_path, base):
    trainee, (example,) = shaken(Trainee(base, tiny.TOKENS, 4, torch.float32)), tiny.examples(1)
    row = row_of(tmp_path / "data", [example])
    logits, expected = trainee.logits(trainee.states(row)[0], [(0, tiny.TOKENS.size)]), 0
    for scores, target, weight, head in zip(logits, example.targets, example.weights, example.heads, strict=True):
        allowed = [token for span in tiny.TOKENS.heads[head] for token in range(*span)]
        expected += weight * (scores[allowed].logsumexp(0) - scores[target])
    assert torch.isclose(losses.weighted(trainee(row)[0], row.weights), expected)


@given(st.lists(st.integers(1, 70), max_size=200))
def test_packing_loses_nothing_and_overfills_no_row(lengths):
    units = [SimpleNamespace(length=length, index=index) for index, length in enumerate(lengths)]
    rows = list(packing.rows(iter(units), 64))
    assert sorted(unit.index for row in rows for unit in row) == list(range(len(units)))
    assert all(len(row) == 1 or sum(unit.length for unit in row) <= 64 for row in rows)


def test_each_epoch_holds_every_example_once(data, monkeypatch):
    monkeypatch.setattr(prepared, "MIXED_SHARDS", 2)
    read = [
        unit.shard.read(unit.indices[0])[0]["weights"] for unit in islice(prepared.Prepared(data).units(64, 0), 120)
    ]
    first, second = ([each.tolist() for each in half] for half in (read[:60], read[60:]))
    written = [np.float32(example.weights).tolist() for example in tiny.examples(60)]
    assert first != second and sorted(first) == sorted(second) == sorted(written)


@pytest.mark.parametrize(
    "changes",
    [{"precision": "bfloat16", "row": 16, "rows": 4}, {"precision": "bfloat16", "rank": "full", "recompute": True}],
)
def test_it_learns_and_draws_curves(tmp_path, recipe, data, changes):
    figures = run.train(recipe.changed(epochs=3.0, **changes), data, tmp_path, tiny.Front)
    curve = [point.value for point in EventAccumulator(str(tmp_path / "curves")).Reload().Scalars("loss")]
    assert len(curve) == figures["steps"] and np.mean(curve[-5:]) < 0.5 * curve[0]
    assert AutoTokenizer.from_pretrained(tmp_path / "backbone").decode([tiny.TEXT + 3]) == "<added3>"
    assert not (tmp_path / "work").exists()


def test_dpo_goes_on_from_a_model_and_moves_towards_the_preferred(tmp_path, recipe, data):
    run.train(recipe, data, first := tmp_path / "first", tiny.Front)
    pairs = prepared.write(tmp_path / "pairs", tiny.TOKENS, tiny.pairs(20)).folder
    run.train(recipe.changed(start=str(first), sft_weight=0.0), pairs, second := tmp_path / "second", tiny.Front)
    assert EventAccumulator(str(second / "curves")).Reload().Scalars("loss")[0].value == pytest.approx(np.log(2))
    before, after = (
        AutoModelForCausalLM.from_pretrained(out / "backbone")(torch.tensor([[21, 35, 28]])).logits[0, -1]
        for out in (first, second)
    )
    assert after[7] - after[8] > before[7] - before[8] + 1
    for name in ("model.embed_tokens.weight", "layers.1.weight"):
        assert torch.equal(weights_in(first)[name], weights_in(second)[name])


@pytest.mark.parametrize("paired", [False, True])
def test_a_killed_run_resumes_to_the_same_weights_and_no_other_run_does(tmp_path, recipe, data, monkeypatch, paired):
    other = prepared.write(tmp_path / "pairs", tiny.TOKENS, tiny.pairs(20)).folder
    data, other = (other, data) if paired else (data, other)
    recipe, descend, steps, out = recipe.changed(checkpoint_minutes=0.0), loop.descend, [], tmp_path / "killed"

    def dying(*arguments):
        steps.append(figures := descend(*arguments))
        if len(steps) == 5:
            raise KeyboardInterrupt
        return figures

    monkeypatch.setattr(loop, "descend", dying)
    with pytest.raises(KeyboardInterrupt):
        run.train(recipe, data, out, tiny.Front)
    for arguments, key in (((recipe.changed(rate=0.5), data), "rate"), ((recipe, other), "data")):
        with pytest.raises(ValueError, match=f"differs in {key}:"):
            run.train(*arguments, out, tiny.Front)
    run.train(recipe, data, out, tiny.Front)
    assert len(steps) == 9
    run.train(recipe, data, tmp_path / "whole", tiny.Front)
    assert all(torch.equal(value, weights_in(out)[name]) for name, value in weights_in(tmp_path / "whole").items())
    with pytest.raises(ValueError, match="nothing is overwritten"):
        run.train(recipe, data, out, tiny.Front)


def test_two_processes_give_the_weights_of_one(tmp_path, recipe, data):
    pairs = prepared.write(tmp_path / "pairs", tiny.TOKENS, tiny.pairs(20)).folder
    cases = [("ddp", 4, data), ("fsdp", "full", data), ("fsdp", 4, pairs)]
    arguments = []
    for index, (parallel, rank, folder) in enumerate(cases):
        own = recipe.changed(steps=3, row=32, rows=4, rate=1e-3, parallel=parallel, rank=rank)
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in own.model_dump(exclude_none=True).items()]
        (file := tmp_path / f"{index}.toml").write_text("".join(lines))
        arguments += [file, folder, tmp_path / f"two{index}"]
        run.train(own, folder, tmp_path / f"one{index}", tiny.Front)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}".split()
    script = Path(__file__).with_name("trainer_process.py")
    done = subprocess.run([sys.executable, "-m", *launch, script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]
    for index in range(len(cases)):
        one, two = (weights_in(tmp_path / f"{name}{index}") for name in ("one", "two"))
        assert all(torch.allclose(value, two[name], atol=2e-5) for name, value in one.items())


@pytest.mark.parametrize("rank", [4, "full"])
def test_the_reference_is_the_model_itself_in_bfloat16_too(tmp_path, recipe, rank):
    pairs = prepared.write(tmp_path / "pairs", tiny.TOKENS, tiny.pairs(20)).folder
    figures = run.train(recipe.changed(steps=1, rank=rank, precision="bfloat16"), pairs, tmp_path / "out")
    assert figures["dpo"] == pytest.approx(np.log(2))


def test_a_time_budget_ends_the_run_and_a_diverging_one_is_stopped(tmp_path, recipe, data):
    assert run.train(recipe.changed(minutes=1e-6), data, tmp_path / "short", tiny.Front)["steps"] == 1
    with pytest.raises(ValueError, match="try a lower rate"):
        run.train(recipe.changed(rate=1e30), data, tmp_path / "wild", tiny.Front)
    assert run.train(recipe, data, tmp_path / "wild", tiny.Front)["steps"] == recipe.steps


def test_the_throughput_bench_times_all_three_trainers(base, data, tmp_path):
    examples = prepared.write(tmp_path, tiny.TOKENS, tiny.examples(20)).folder
    rates = measure(str(base), examples, 64, 2, compiles=False)["positions_per_s"]
    assert len(rates) == 3 and all(rate > 0 for rate in rates.values())
    with pytest.raises(ValueError, match="holds features"):
        measure(str(base), data, 64, 2, compiles=False)


def test_what_does_not_fit_is_an_error(tmp_path, base):
    rows = dict.fromkeys(("added_in", "added_out", "cues"), np.ones((2, 32), np.float32))
    for layer, width in (("model.layers.7.mlp.up_proj", 48), ("model.layers.0.mlp.up_proj", 64)):
        ranks = {f"{layer}.lora_a": np.ones((2, 32), np.float32), f"{layer}.lora_b": np.ones((width, 2), np.float32)}
        save_adapter(adapter := tmp_path / "adapter.safetensors", rows | ranks)
        with pytest.raises(bases.ModelError, match=f"there is no {layer}"):
            compile_backbone(base, adapter, tmp_path)
    with pytest.raises(bases.ModelError, match="does not fit this model"):
        lora.load(Trainee(base, tiny.TOKENS, 4, torch.float32), adapter)
    with pytest.raises(bases.ModelError, match="its architecture is gpt_neox"):
        compile_backbone(tiny.language_model(tmp_path / "neox", "gpt_neox"), None, tmp_path)
    with pytest.raises(bases.ModelError, match="scales or caps"):
        Trainee(tiny.language_model(tmp_path / "cohere", "cohere"), tiny.TOKENS, 4, torch.float32)
    pickled = tiny.language_model(tmp_path / "pickled")
    (pickled / "model.safetensors").rename(pickled / "pytorch_model.bin")
    with pytest.raises(bases.ModelError, match=r"model\.safetensors is missing"):
        bases.transformer(str(pickled)).folder()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [({"heads": [1, 0]}, "not in its head"), ({"tokens": [1, 100]}, "outside the"), ({"weights": [1]}, "one length")],
)
def test_a_bad_example_is_named_and_leaves_nothing(tmp_path, changes, reason):
    good = tiny.Example([1, 2], [2, 3], [1, 1])
    with pytest.raises(ValueError, match=f"example 2: .*{reason}"):
        prepared.write(tmp_path / "data", tiny.TOKENS, [good, replace(good, **changes)])
    assert not list(tmp_path.iterdir())


def test_data_is_known_by_its_content(tmp_path):
    for name, content in (("a", "one"), ("b", "one"), ("c", "two")):
        (tmp_path / name / "out").mkdir(parents=True)
        (tmp_path / name / "talk.jsonl").write_text(content)
        (tmp_path / name / "out/weights").write_text(name)
    a, b, c = (fingerprint(tmp_path / name, tmp_path / name / "out") for name in "abc")
    assert a == b != c


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("setps = 3", "setps: unknown key"),
        ("rate = '1e-3'", "rate: Input should be a valid number"),
        ("rate = nan", "rate: .*finite"),
        ("rank = 0", "rank: .*greater than"),
        ("format = 2", "format: "),
        ("steps = 3\nminutes = 1", "give exactly one of"),
        ("steps = ", ".*line 2"),
    ],
)
def test_a_bad_recipe_names_its_place(tmp_path, text, message):
    (file := tmp_path / "mine.toml").write_text(f"extends = 'sla-sft'\n{text}\n")
    with pytest.raises(ValueError, match=rf"mine\.toml: {message}"):
        read_recipe(file)


def test_recipes_are_read_as_editors_save_them(tmp_path):
    (file := tmp_path / "MINE.TOML").write_bytes(b"\xef\xbb\xbfextends = 'sla-sft'\r\n\r\nsteps = 3\r\n")
    assert read_recipe(file) == read_recipe("sla-sft").changed(steps=3)
    assert {"default", "sla-cpt", "sla-sft", "sla-dpo", "bayling-sft", "bayling-dpo"} <= set(names())
    assert all(read_recipe(name).method for name in names())
