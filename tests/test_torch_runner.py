"""The PyTorch runner against `transformers` itself, on tiny random models."""

import random
from collections import Counter
from functools import partial

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, DynamicCache

from bothways.backbone import attention, memory, sequence, torch_runner
from bothways.backbone.compile import compile_backbone
from bothways.backbone.onnx_runner import OnnxRunner, choose
from bothways.backbone.sampler import Sampler
from bothways.backbone.sequence import GREEDY, Head, Pick, Sampling, Slot
from bothways.backbone.torch_runner import TorchRunner
from bothways.bases import ModelError
from bothways.batching import together
from bothways.compiled import session_options

SIZE, WIDTH = 1100, 64
TEXT, SPEECH, MARK = Head([*range(700), 1090]), Head(range(800, 1000)), Head([1099])
WARM = Sampling(0.9, 0.8)


def config(family: str, **changes):
    sizes = {"hidden_size": WIDTH, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": SIZE, "head_dim": 16}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    return AutoConfig.for_model(family, **sizes, **heads, pad_token_id=None, eos_token_id=None, **changes)


def tiny(family: str, **changes):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config(family, **changes))
    for name, parameter in model.named_parameters():
        parameter.data.normal_(1 if "norm" in name else 0, 0.2)
    return model.eval()


def feeds(seed: int) -> list[list]:
    """Three blocks' forced tokens and rows."""
    rng = np.random.default_rng(seed)
    item = lambda: int(rng.integers(SIZE)) if rng.random() < 0.7 else rng.normal(0, 0.2, WIDTH).astype("f")  # noqa: E731
    return [[item() for _ in range(rng.integers(1, 20))] for _ in range(3)]


def program(feed, sampling, guesses, chosen):
    heads = TEXT, TEXT, MARK, SPEECH, SPEECH, TEXT
    if (index := len(chosen)) == len(heads):
        return None
    return Slot({0: feed, 4: [5, 6]}.get(index, ()), heads[index], sampling, guesses[index] if guesses else None)


def converse(runner, seed, sampling=GREEDY, guesses=(None,) * 3):
    stream = runner.open(seed)
    blocks = [stream.run(partial(program, feed, sampling, g)) for feed, g in zip(feeds(seed), guesses, strict=True)]
    stream.close()
    return blocks, stream.passes


@torch.inference_mode()
def plain(model, seed):
    table, cache, waiting, blocks = model.get_input_embeddings().weight, DynamicCache(), [], []
    for feed in feeds(seed):
        blocks.append(chosen := [])
        while slot := program(feed, GREEDY, None, chosen):
            rows = [torch.from_numpy(x) if isinstance(x, np.ndarray) else table[x] for x in [*waiting, *slot.feed]]
            out = model(None, None, None, cache, torch.stack(rows)[None])
            waiting = [int(slot.head.tokens[out.logits[0, -1, slot.head.tokens].argmax()])]
            chosen += waiting
    return blocks


@pytest.fixture(scope="module")
def runner():
    return TorchRunner(tiny("glm"), calls=6, limit=128, device="cpu")


@pytest.mark.parametrize("family", memory.FAMILIES)
def test_batched_equals_single_equals_the_plain_loop(family, monkeypatch):
    model, seeds = tiny(family), range(5)
    expected = [plain(model, seed) for seed in seeds]
    runner = TorchRunner(model, calls=5, limit=128, device="cpu")
    assert [converse(runner, seed)[0] for seed in seeds] == expected
    assert [blocks for blocks, _ in together(partial(converse, runner, seed) for seed in seeds)] == expected
    monkeypatch.setattr(torch_runner, "BUCKETS", (7,))
    monkeypatch.setattr(sequence, "LONGEST_PASS", 5)
    assert [blocks for blocks, _ in together(partial(converse, runner, seed) for seed in seeds)] == expected
    assert plain(model, 0) == expected[0]


@pytest.mark.parametrize("sampling", [GREEDY, WARM])
def test_guesses_and_neighbours_change_only_the_number_of_passes(runner, sampling):
    alone = [converse(runner, seed, sampling) for seed in range(6)]
    assert converse(runner, 0, sampling, alone[0][0]) == (alone[0][0], 3)
    rng = random.Random(0)
    for _ in range(4):
        guesses = [
            [[rng.choice([token, token, rng.randrange(SIZE), None]) for token in block] for block in blocks]
            for blocks, _ in alone
        ]
        mixed = together(partial(converse, runner, seed, sampling, guesses[seed]) for seed in range(6))
        assert [blocks for blocks, _ in mixed] == [blocks for blocks, _ in alone]
        assert sum(passes for _, passes in mixed) < sum(passes for _, passes in alone)


def test_guesses_that_keep_failing_are_no_longer_fed(runner, monkeypatch):
    stream, fed = runner.open(0), []
    run = stream.context.run
    monkeypatch.setattr(stream.context, "run", lambda *question: fed.append(len(question[1])) or run(*question))
    stream.ask([1], SPEECH, draft=[0] * 30, count=30)
    assert fed[0] == 1 + sequence.MOST_GUESSES
    assert set(fed[10:]) == {1}


def slow_flash(q, keys, values, borders, starts, most_queries, most_keys, *_, seqused_k):
    """What FlashAttention's variable-length kernel computes, down to an infinite log-sum-exp where there is no key."""
    out, mass = torch.zeros_like(q), torch.full((q.shape[1], len(q)), torch.inf)
    for first, last, start, length in zip(borders, borders[1:], starts, seqused_k, strict=False):
        assert last - first <= most_queries
        assert length <= most_keys
        if length:
            k, v = (x[start : start + length].repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (keys, values))
            scores = torch.einsum("qhd,khd->hqk", q[first:last], k) / q.shape[2] ** 0.5
            out[first:last], mass[:, first:last] = (
                torch.einsum("hqk,khd->qhd", scores.softmax(2), v),
                scores.logsumexp(2),
            )
    return out, mass


@pytest.mark.parametrize("calls", [1, 3, 30])
@pytest.mark.parametrize(("heads", "shared"), [(32, 2), (28, 4), (4, 4)])
def test_the_gpu_attention_is_laid_out_like_the_cpu_one(monkeypatch, heads, shared, calls):
    monkeypatch.setattr(torch.ops.aten, "_flash_attention_forward", slow_flash)
    rng, places = random.Random(calls), []
    for row in rng.sample(range(30), calls):
        first = rng.choice([0, rng.randrange(30)])
        places += [(64 * row, first + step) for step in range(rng.choice([1, 9, 30]))]
    starts, positions = torch.tensor([*places, *[(64 * 30, 0)] * 3]).T
    torch.manual_seed(0)
    inputs = torch.randn(len(starts), heads, 8), *torch.randn(2, 64 * 30 + 1, shared, 8)
    expected = attention.call_by_call(starts, positions)(*inputs)
    torch.testing.assert_close(attention.flash(starts, positions, 64, heads, shared)(*inputs), expected)
    torch.testing.assert_close(attention.run_by_run(starts, positions, 64, heads // shared)(*inputs), expected)


def test_the_seed_decides_the_sample(runner):
    samples = [tuple(runner.open(seed).ask([1, 2], SPEECH, WARM, count=8)) for seed in (0, 0, 1)]
    assert samples[0] == samples[1] != samples[2]


def test_ask_ends_at_the_stop_token(runner):
    tokens = runner.open(0).ask([1, 2], TEXT, WARM, count=6)
    stream = runner.open(0)
    assert stream.ask([1, 2], TEXT, WARM, tokens, 6, stop=tokens[2]) == tokens[: tokens.index(tokens[2]) + 1]
    assert stream.passes == 1


@pytest.mark.parametrize("history", [[1, 2, 3], [1, 2, 9, 9], [4, 5], [1, 2, 3, 4, 5, 6, 7]])
def test_a_restart_equals_a_new_stream(runner, history):
    stream = runner.open(0)
    stream.ask([1, 2, 3, 4, 5, 6], TEXT, count=4)
    stream.restart(history)
    assert stream.ask([], TEXT, count=4) == runner.open(0).ask(history, TEXT, count=4)


def test_both_samplers_follow_temperature_top_p_and_bias():
    logits = np.log(np.array([0.1, 0.9, 0.4, 0.2, 0.3], np.float32)) / 2
    head = Head([0, 2, 3, 4], bias={0: np.log(5) / 2})
    picks = [Pick(0, head, Sampling(0.5, 0.7), (index + 0.5) / 120) for index in range(120)]
    tokens = Sampler(torch.eye(5))(torch.from_numpy(logits)[None], [0] * len(picks), picks)
    assert Counter(tokens) == {0: 50, 2: 40, 4: 30}
    assert [choose(logits[head.tokens], pick) for pick in picks] == tokens


def test_limits_are_enforced_and_spare_the_other_calls():
    runner = TorchRunner(tiny("llama"), calls=2, limit=16, device="cpu")
    expected = runner.open(0).ask([1], TEXT, count=16, draft=[3] * 16)
    good, bad = runner.open(0), runner.open(0)
    with pytest.raises(ValueError, match="room for 2 calls"):
        runner.open(0)

    def misuse():
        cases = ([SIZE], TEXT), ([np.zeros(3)], TEXT), ([1], Head([0, SIZE])), ([1] * 17, TEXT), ([], TEXT)
        for (feed, head), words in zip(cases, ["a token", "a row", "a head", "at most 16", "must be fed"], strict=True):
            bad.restart([])
            with pytest.raises(ValueError, match=words):
                bad.ask(feed, head)

    assert together([partial(good.ask, [1], TEXT, count=16), misuse])[0] == expected
    bad.close()
    with pytest.raises(ValueError, match="closed"):
        bad.ask([1], TEXT)
    assert runner.open(0).ask([1], TEXT) == expected[:1]


def test_the_onnx_runner_samples_the_same_tokens(tmp_path):
    tiny("llama", max_position_embeddings=4096).save_pretrained(tmp_path / "model")
    compile_backbone(tmp_path / "model", None, tmp_path, exact=True)
    runners = OnnxRunner(tmp_path, session_options(1)), TorchRunner.load(tmp_path / "model", 3, 128, "cpu")
    guesses = [[1, 2, 3, 800, 801, 4]] * 3
    onnx, pytorch = (together(partial(converse, each, seed, WARM, guesses) for seed in range(3)) for each in runners)
    assert onnx == pytorch


def test_a_folder_loads(tmp_path):
    (model := tiny("qwen2")).save_pretrained(tmp_path)
    assert converse(TorchRunner.load(tmp_path, limit=128, device="cpu"), 0)[0] == plain(model, 0)


@pytest.mark.parametrize(
    ("capability", "free", "words"), [((9, 0), 2e9, r"3\.0 GB .* has 2\.0 GB free"), ((7, 5), 9e9, r"7\.5, and 8\.0")]
)
def test_a_small_or_old_card_is_refused_before_any_weights_are_read(tmp_path, monkeypatch, capability, free, words):
    config("glm").save_pretrained(tmp_path)
    card = {"is_available": True, "device_count": 1, "get_device_capability": capability, "get_device_name": "card"}
    for name, value in (card | {"mem_get_info": (free, free), "memory_reserved": 0, "memory_allocated": 0}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    with pytest.raises(ModelError, match=words):
        TorchRunner.load(tmp_path, device="cuda")


@pytest.mark.parametrize(("family", "changes"), [("mistral", {}), ("llama", {"mlp_bias": True})])
def test_other_architectures_are_refused(family, changes):
    with pytest.raises(ModelError, match=r"mistral|mlp_bias"):
        memory.require(config(family, **changes), 1, 16, "cpu")
