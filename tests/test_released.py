"""The released files' loaders, on random checkpoints in their format."""

import base64
import json
import math
import os
import shutil
from contextlib import ExitStack

import numpy as np
import pytest
import released_files as files
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from starlette.testclient import TestClient
from torch.nn import functional
from transformers import GlmForCausalLM
from typer.testing import CliRunner

import bothways
from bothways.audio import read_audio, write_wav
from bothways.backbone import memory
from bothways.bases import FOLDER_VARIABLE, ModelError
from bothways.cli import app
from bothways.glm import flow, hift, lm, released
from bothways.glm.decoder import Decoder
from bothways.glm.files import BAYLING, INDEX, SPEECH_DECODER, SPEECH_TOKENIZER, is_released
from bothways.glm.sizes import DecoderSizes, read_sizes
from bothways.glm.tensors import check_shapes
from bothways.glm.text import TextTokenizer
from bothways.glm.tokenizer import SpeechTokenizer, TokenizerSizes, load_tokenizer
from bothways.server.app import create_app


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return files.write_release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def text(model):
    return TextTokenizer(model)


@pytest.fixture
def spare(model, tmp_path):
    """A copy to damage."""
    return shutil.copytree(model.parent, tmp_path / "spare") / model.name


@pytest.fixture
def question(tmp_path):
    write_wav(tmp_path / "question.wav", [np.random.default_rng(0).normal(0, 0.1, 20_000)], channels=1)
    return tmp_path / "question.wav"


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def empty(shapes):
    return {name: torch.empty(shape, device="meta") for name, shape in shapes}


def values(state):
    return sum(tensor.numel() for tensor in state.values())


def test_the_full_size_lm_has_the_released_tensors(spare):
    edit(spare / "config.json", **files.LM)
    config = lm.lm_config(spare)
    with torch.device("meta"):
        network = GlmForCausalLM(config)
    check_shapes(network, lm.renamed(empty(files.lm_shapes(files.LM)).items(), config), spare)
    assert network.num_parameters() == 9_542_557_696
    assert config.rms_norm_eps == 3.90625e-08


def test_the_full_size_codec_has_the_released_tensors(tmp_path):
    heard, drawn, voiced = map(empty, (files.tokenizer_shapes(), files.flow_shapes(), files.hift_shapes()))
    assert values(heard) == 343_599_360
    assert (len(drawn), values(drawn)) == (1185, 111_166_208)
    assert (len(voiced), values(voiced)) == (227, 20_460_591)
    del heard["embed_positions2.weight"]
    with torch.device("meta"):
        check_shapes(SpeechTokenizer(TokenizerSizes()), heard.items(), tmp_path)
        check_shapes(flow.Flow(DecoderSizes()), flow.renamed(drawn).items(), tmp_path)
        check_shapes(hift.Hift(DecoderSizes()), hift.folded(voiced).items(), tmp_path)


def chatglm(stored, tokens):
    """The logits as ChatGLM defines them, from its own names."""

    def norm(x, name):
        return x * (x.square().mean(-1, keepdim=True) + 3.90625e-08).rsqrt() * stored[f"{name}.weight"]

    def linear(x, name):
        return functional.linear(x, stored[f"{name}.weight"], stored.get(f"{name}.bias"))

    def rotated(x):
        angles = torch.arange(len(tokens))[:, None] * 20_000 ** -torch.tensor([0, 0.5])
        pairs = torch.complex(x[..., 0:4:2], x[..., 1:4:2]) * torch.polar(torch.ones(1), angles)
        return torch.cat([torch.view_as_real(pairs).flatten(2), x[..., 4:]], 2)

    x = stored["transformer.embedding.word_embeddings.weight"][tokens]
    for at in ("transformer.encoder.layers.0", "transformer.encoder.layers.1"):
        fused = linear(norm(x, f"{at}.input_layernorm"), f"{at}.self_attention.query_key_value")
        q, k, v = fused.view(-1, 8, 8).transpose(0, 1).split([4, 2, 2])
        scores = rotated(q) @ rotated(k)[[0, 0, 1, 1]].mT / math.sqrt(8)
        mixed = (scores + torch.full_like(scores, -math.inf).triu(1)).softmax(2) @ v[[0, 0, 1, 1]]
        x = x + linear(mixed.transpose(0, 1).flatten(1), f"{at}.self_attention.dense")
        gate, up = linear(norm(x, f"{at}.post_attention_layernorm"), f"{at}.mlp.dense_h_to_4h").chunk(2, 1)
        x = x + linear(functional.silu(gate) * up, f"{at}.mlp.dense_4h_to_h")
    return linear(norm(x, "transformer.encoder.final_layernorm"), "transformer.output_layer")


def test_the_lm_computes_what_chatglm_does(model):
    stored = {name: each.float() for path in model.glob("*.safetensors") for name, each in load_file(path).items()}
    tokens = torch.arange(3, 330, 7)
    loaded = lm.load_lm(model, dtype=torch.float32)
    torch.testing.assert_close(loaded(tokens[None]).logits[0], chatglm(stored, tokens), atol=1e-4, rtol=0)
    assert not loaded.training


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_layers": 3}, "tensors missing: 11, the first being model.layers.2"),
        ({"num_layers": 1}, "unexpected tensor model.layers.1"),
        ({"padded_vocab_size": 400}, r"has shape \[352, 32\], but the settings call for \[400, 32\]"),
        ({"rmsnorm": False}, "config.json: rmsnorm"),
        ({"hidden_size": "wide"}, "config.json: hidden_size"),
    ],
)
def test_the_lm_loads_strictly(spare, change, message):
    edit(spare / "config.json", **change)
    with pytest.raises(ModelError, match=message):
        lm.load_lm(spare)


@pytest.mark.parametrize("name", ["../other.safetensors", "pytorch_model.bin"])
def test_an_index_names_only_safetensors_beside_it(spare, name):
    edit(spare / INDEX, weight_map={"weight": name})
    with pytest.raises(ModelError, match="same folder"):
        lm.load_lm(spare)


@pytest.mark.parametrize("damage", ["gone", "empty", "cut", "pointer"])
@pytest.mark.parametrize(
    "name",
    ["config.json", "tokenizer.model", "tokenizer_config.json", "model-00002-of-00002.safetensors"]
    + [f"../{part.alias}/{name}" for part in (SPEECH_TOKENIZER, SPEECH_DECODER) for name in part.base.files],
)
def test_a_damaged_file_is_named_in_one_line(spare, name, damage):
    path = spare / name
    content = {"cut": path.read_bytes()[:-9][:5000], "pointer": b"version https://git-lfs.github.com/spec/v1\n"}
    if name.endswith((".yaml", ".model")):
        content["cut"] = content["cut"][:200]
    path.write_bytes(content.get(damage, b""))
    if damage == "gone":
        path.unlink()
    with pytest.raises(ModelError, match=path.name) as raised:
        released.Released(spare, "cpu")
    assert "\n" not in str(raised.value)


def test_nothing_in_the_files_is_executed(spare):
    folder = SPEECH_DECODER.folder(spare)
    (folder / "config.yaml").write_text(files.TINY_DECODER.format(trap=folder / "executed"))

    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(folder / "executed"),)

    torch.save({"weight": Trap()}, folder / "hift.pt")
    with pytest.raises(ModelError, match="not a file of plain tensors"):
        Decoder.load(folder)
    assert not (folder / "executed").exists()


def test_the_decoder_takes_its_settings_from_the_file(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(files.TINY_DECODER.replace("0.7", "0.5").replace("192", "96"), "utf-8-sig", newline="\r\n")
    assert (read_sizes(path).guidance, read_sizes(path).speaker_width) == (0.5, 96)
    path.write_text(files.TINY_DECODER.replace("22050", "24000"))
    with pytest.raises(ModelError, match=r"hift\.sampling_rate"):
        read_sizes(path)


def test_the_speech_tokenizer_may_be_stored_with_a_prefix_and_its_training_state(spare):
    path = SPEECH_TOKENIZER.folder(spare) / "model.safetensors"
    stored = {name: tensor.clone() for name, tensor in load_file(path).items()} | {"ema_count": torch.ones(64)}
    save_file({f"model.encoder.{name}": tensor for name, tensor in stored.items()}, path)
    assert load_tokenizer(path.parent).codebook.weight.equal(stored["codebook.weight"])


def test_hub_names_and_local_folders_find_their_parts(spare, tmp_path, monkeypatch):
    assert is_released(spare) and is_released(BAYLING) and not is_released(tmp_path)
    inside = SPEECH_DECODER.folder(spare).rename(spare / "glm-4-voice-decoder")
    assert SPEECH_DECODER.folder(spare) == inside
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    shutil.copytree(inside, tmp_path / SPEECH_DECODER.base.repo)
    shutil.copytree(SPEECH_TOKENIZER.folder(spare), tmp_path / SPEECH_TOKENIZER.base.repo)
    shutil.copytree(spare, tmp_path / BAYLING)
    assert released.Released(BAYLING, "cpu").runner.limit == files.TINY_LM["seq_length"]


def test_the_id_after_the_last_speech_token_is_silence(text):
    ids = released.ids(text)
    assert len(ids.user) == len(ids.speech) == files.CODES - 1
    assert (ids.silence, ids.pad, ids.epad) == (ids.speech.stop, ids.speech.stop + 1, ids.speech.stop + 2)
    assert max(ids.text) < text["<|endoftext|>"]


def test_the_turn_based_model_gets_the_same_ids_but_holds_no_call(text, tmp_path):
    base = files.write_lm(tmp_path / "glm-4-voice-9b", duplex=False)
    (base / "added_tokens.json").unlink()
    turn_based = TextTokenizer(base)
    assert (turn_based.silence, turn_based.pad, turn_based.epad) == (text.silence, text.pad, text.epad)
    assert lm.load_lm(base).config.vocab_size >= turn_based.size
    with pytest.raises(ModelError, match="bayling-sft"):
        released.Released(base, "cpu")


@given(st.lists(st.text() | st.sampled_from(["[SILENCE]", "<|assistant|>", "<|audio_3|>", "你好"])).map("".join))
def test_any_text_stays_text_and_comes_back(text, words):
    tokens = text.encode(words)
    assert all(token < text.text_tokens for token in tokens)
    assert text.decode([text.assistant, *tokens, text.pad]) == words


def test_pieces_merge_by_rank_and_a_character_may_span_tokens(text):
    assert text.encode("hello wo") == [259, 260, ord("o")]
    first, second = text.encode("你")
    assert (text.decode([first]), text.decode([first, second])) == ("\ufffd", "你")


def test_too_little_gpu_memory_is_reported_before_any_weights_are_read(spare, monkeypatch):
    edit(spare / "config.json", **files.LM)
    (spare / INDEX).unlink()
    monkeypatch.setattr(memory, "_free_bytes", lambda device: 16 * 10**9)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "small card")
    with pytest.raises(ModelError, match=r"2\d\.\d GB of GPU memory is needed"):
        released.Released(spare, "cuda")


def test_reply_speaks_and_goes_on_past_the_context(spare, question, tmp_path):
    edit(spare / "config.json", seq_length=128)
    command("reply", question, "--out", tmp_path / "out", "--model", spare, "--tail", 6)
    events = [json.loads(line) for line in (tmp_path / "out" / "question.jsonl").read_text().splitlines()]
    sound = read_audio(tmp_path / "out" / "question.wav", channel=0)
    began = next(event["t"] for event in events if event["type"] == "reply")
    assert began > 1.2 and not sound[: round(began * 24_000) - 24].any()
    assert sound[round(began * 24_000) :][:19_200].std() > 1e-3
    assert sound[round(5.6 * 24_000) :].std() > 1e-3


@pytest.mark.parametrize(("duplex", "ending"), [(True, "Dialogue: "), (False, "It takes turns")])
def test_check_tries_every_part(question, tmp_path, duplex, ending):
    model, out = files.write_release(tmp_path / "models", duplex), tmp_path / "out"
    printed = command("check", model, question, "--out", out, "--tail", 1)
    assert "63 speech tokens" in printed and "Speech tokenizer: 20 codes" in printed and ending in printed
    assert all(0 <= len(read_audio(out / f"question.{kind}.wav")) - 38_400 <= 280 for kind in ("live", "whole"))
    assert (out / "question.jsonl").exists() == duplex


def test_check_refuses_before_it_writes(model, question, tmp_path):
    with pytest.raises(ModelError, match="default is not a released model"):
        command("check", "default", question)
    with pytest.raises(ValueError, match="would overwrite the input"):
        command("check", model, question, "--out", question.parent)
    write_wav(question, [np.zeros(61 * 8000)], channels=1, rate=8000)
    with pytest.raises(ValueError, match="longer than 60 s"):
        command("check", model, question, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_two_callers_are_served_together(model):
    sound = base64.b64encode(np.random.default_rng(0).normal(0, 3000, 48_000).astype("<i2").tobytes()).decode()
    client = TestClient(create_app(bothways.load(model, calls=2), key="key", calls=2))
    with ExitStack() as stack:
        headers = {"authorization": "Bearer key"}
        callers = [stack.enter_context(client.websocket_connect("/v1/live/sessions", headers=headers)) for _ in "ab"]
        for caller in callers:
            caller.send_json({"type": "session.start", "session": {"model": "any"}})
            caller.send_json({"type": "session.input_audio.append", "audio": sound})
        for caller in callers:
            played = 0
            while played < 2 * 24_000:
                event = caller.receive_json()
                assert event["type"] != "error", event
                if event["type"] == "session.output_audio.delta":
                    played += len(base64.b64decode(event["delta"])) // 2
