import json
import random
import shutil
from itertools import pairwise

import numpy as np
import pytest
import torch
from conftest import quiet
from released_files import write_release
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM, MimiConfig, MimiModel

import bothways
from bothways import bases, compiled
from bothways.audio import Resampler
from bothways.bases import ModelError
from bothways.bench.ablation import once, table
from bothways.bench.bayling.material import Case, Question
from bothways.bench.bayling.scoring import Reply as Found
from bothways.bench.bayling.scoring import judge, summary
from bothways.card import Card, read_card
from bothways.corpus.sample import Sample
from bothways.corpus.shards import write_shards
from bothways.dialogue import Dialogue, Reply, Speech, Word
from bothways.ears.mimi import FRAME, load_mimi
from bothways.layouts.bayling import Ids, Layout, Ratio, State
from bothways.train.bayling import Sft
from bothways.train.bayling_timing import Exchange, Quiet, Timing
from bothways.train.recipe import read_recipe
from bothways.train.run import base_of, run

S, A, P, E = range(90, 94)
LAYOUT = Layout(Ids(S, A, P, E, user=range(100, 200), speech=range(200, 300), text=range(90)), Ratio())
EXCHANGES = [Exchange([n] * 25, 2.0, [n] * 12, [n] * 100) for n in (1, 2, 3)]
TINY_MIMI = {
    **{"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_filters": 4, "upsample_groups": 16},
    **{"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8, "sliding_window": 12, "norm_eps": 1e-5},
    **{"codebook_dim": 8, "vector_quantization_hidden_dimension": 8, "codebook_size": 64, "num_quantizers": 2},
    **{"upsampling_ratios": [8, 6, 5, 4], "rope_theta": 10000.0, "layer_scale_initial_scale": 1.0},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bayling")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(compiled.FLOAT32_VARIABLE, "1")
        yield folder


@pytest.fixture(scope="module")
def mimi(folder):
    torch.manual_seed(0)
    network = MimiModel(MimiConfig(**TINY_MIMI)).eval()
    for name, value in network.state_dict().items():
        if value.ndim > 1 and ("encoder" in name or "input_proj" in name or "embed_sum" in name):
            torch.nn.init.normal_(value, std=1.5 * value[0].numel() ** -0.5)
    network.save_pretrained(folder / "mimi")
    (folder / "mimi/config.json").write_text(json.dumps(TINY_MIMI))
    return network


@pytest.fixture(scope="module")
def shards(folder):
    def words(text, start):
        return [Word(word, start + 0.3 * i, start + 0.3 * i + 0.3) for i, word in enumerate(text.split())]

    user = [Speech(0.5, 1.1, words("Hello there", 0.5)), Speech(3.5, 3.8, words("Thanks", 3.5))]
    replies = [Reply(words("Good morning.", 1.7), 1.7), Reply(words("Goodbye.", 4.2), 4.2)]
    audio = np.random.default_rng(0).uniform(-0.3, 0.3, (6 * 16000, 2)).astype(np.float32)
    write_shards(folder / "shards", [Sample("one", Dialogue(6, user, replies), audio)])
    return folder / "shards"


@pytest.fixture(scope="module")
def recipe(folder, mimi):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    LlamaForCausalLM(LlamaConfig(vocab_size=49152, initializer_range=0.3, **sizes)).save_pretrained(folder / "base")
    shutil.copy(bases.Base(Card().backbone, ("tokenizer.json",)).folder() / "tokenizer.json", folder / "base")
    options = {"timelines": 1, "model": {"ear": str(folder / "mimi"), "temperature": 0}}
    return read_recipe("bayling-sft").changed(backbone=str(folder / "base"), steps=1, rank=2, row=512, options=options)


@pytest.fixture(scope="module")
def trained(folder, recipe, shards):
    run(recipe, shards, folder / "sft")
    pairs = read_recipe("bayling-dpo").changed(start=str(folder / "sft"), steps=1, rank=2, row=1024)
    run(pairs.changed(options={"timelines": 1}), shards, folder / "dpo")
    return folder / "dpo"


def test_mimi_streams_to_the_codes_of_transformers(folder, mimi):
    ear = load_mimi(str(folder / "mimi"), compiled.session_options(1))
    audio = np.random.default_rng(0).uniform(-1, 1, 25 * FRAME).astype(np.float32)
    hearing = ear.open()
    streamed = [code for piece in np.split(audio, [FRAME, 4 * FRAME, 14 * FRAME]) for code in hearing.hear(piece)]
    whole = torch.from_numpy(Resampler(16000, 24000).push(audio))[None, None]
    assert streamed == ear.open().hear(audio) == mimi.encode(whole, num_quantizers=1).audio_codes[0, 0].tolist()
    assert len(set(streamed)) > 3


@pytest.mark.parametrize("seed", range(20))
def test_timelines_have_the_papers_gaps(seed):
    placed = Timing(LAYOUT, random.Random(seed), 0.5).place(EXCHANGES)
    for turn, following in pairwise(placed):
        assert turn.start - turn.asked == pytest.approx(2.8)
        if turn.barge is None:
            assert 0.45 < following.asked - (turn.start + 8) < 3.05
        else:
            assert following.asked == pytest.approx(turn.barge, abs=0.05)
            assert 0.8 <= turn.stop - turn.barge <= 2


@pytest.mark.parametrize("seed", range(20))
def test_a_pair_differs_only_in_that_one_side_is_late(seed):
    timing = Timing(LAYOUT, random.Random(seed), 0.8)
    good, bad = (laid.tokens.reshape(-1, 25) for laid in timing.pair(timing.place(EXCHANGES), Quiet([0], [0])))
    assert np.array_equal(good[:, :10], bad[:, :10])
    good, bad = (side[:, 10:15].ravel().tolist() for side in (good, bad))
    first = next(slot for slot in range(len(good)) if good[slot] != bad[slot])
    assert good[first] in (A, E)
    assert 1 <= 0.16 * (bad.index(good[first], first) - first) <= 4.4


@pytest.mark.parametrize("timing", ["paper", "recorded"])
def test_shards_become_weighted_examples(recipe, shards, timing):
    method = Sft(recipe.changed(options={"timing": timing}), base_of(recipe))
    (example,) = method.examples(shards)
    assert sorted(set(example.weights.tolist())) == pytest.approx([0, 0.1, 1, 10])
    assert list(example.weights).count(10) == 4
    assert not example.weights[example.targets >= method.tokens.size - 2048].any()


def test_stock_transformers_gives_the_engines_tokens(trained):
    model = bothways.load(trained, threads=1)
    layout, stream, state = model.order.layouts["medium"], model.runner.open(0), State.SILENT
    stock, tokens = AutoModelForCausalLM.from_pretrained(trained / "backbone"), []
    for heard in ([3] * 10, range(10)):
        program = layout.program(heard, state)
        tokens += program([]).feed
        start = len(tokens)

        def allowed(_, so_far, program=program, start=start):
            return program(so_far[start:].tolist()).head.tokens.tolist()

        tokens = stock.generate(torch.tensor([tokens]), max_new_tokens=25, prefix_allowed_tokens_fn=allowed)[0].tolist()
        state, _ = layout.read(state, stream.run(program)[:5])
    assert stream.history == tokens
    assert len(set(tokens[10:35])) > 3


def test_a_trained_model_holds_a_call_and_is_not_taken_for_the_default_kind(trained):
    call = bothways.load(trained, threads=1).call()
    reply = call.respond()
    out = call.push(quiet(2.4))
    assert len(out.audio) == len(quiet(2.4))
    assert any(event.get("id") == reply for event in out.events)
    with pytest.raises(ModelError, match="has the bayling layout"):
        Card.read(trained)


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "model.json").write_text('{"format": 4}')
    with pytest.raises(ModelError, match=r"model\.json: format"):
        read_card(tmp_path)


def test_turn_based_glm_is_trained_into_a_model_that_holds_a_call(tmp_path, shards):
    start = str(write_release(tmp_path, duplex=False))
    run(read_recipe("bayling-sft").changed(start=start, steps=1, rank=2), shards, tmp_path / "out")
    call = bothways.load(tmp_path / "out").call()
    call.respond()
    assert call.push(quiet(2.4)).audio.any()


def test_scores_fail_early_replies_and_count_only_real_barge_ins(tmp_path):
    case = Case(codes=[], first=Question(start=1, end=3, fact="Paris"), second=Question(start=6, end=8, fact="Rome"))
    good, early, mute = [Found(3.8, 7.0, ["Paris"]), Found(9, text=["Rome"])], [Found(2, text=["Rome"])], []
    figures = once(tmp_path / "a.json", lambda: summary([judge(case, r, " ".join, 12) for r in (good, early, mute)]))
    columns = ["reply_within_3_s_rate", "barge_ins", "stop_within_2_s_rate", "overlap_s", "second_answer_right"]
    assert table({"a": figures}, {key: key for key in columns}).split()[5:] == [
        "a",
        "33.3%",
        "2",
        "50.0%",
        "3.50",
        "s",
        "33.3%",
    ]
    assert once(tmp_path / "a.json", dict) == figures
    restarted = summary([judge(case, [Found(2.5, 2.7), *good], " ".join, 12)])
    assert [restarted[f"{key}_rate"] for key in ("reply_within_3_s", "lasting_reply", "false_start")] == [0, 1, 0.5]
