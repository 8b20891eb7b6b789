import json
import re
import subprocess
import sys
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from hypothesis import given, settings
from hypothesis import strategies as st

from bothways.clock import BLOCK_S, VOICE_BLOCK, VOICE_RATE
from bothways.voices.lexicon import phones_of, pronounce
from bothways.voices.network import CONTEXT, HOP
from bothways.voices.phones import SILENT
from bothways.voices.piper import PiperVoice, load_voice
from bothways.voices.reader import Word

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
REPLY = "Sure, that is $3.50. It will be ready for you at 7:00 PM!"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    hf_hub_download("rhasspy/piper-voices", f"{VOICE}.json")
    return Path(hf_hub_download("rhasspy/piper-voices", VOICE)), tmp_path_factory.mktemp("voice")


@pytest.fixture(scope="module")
def voice(files):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return PiperVoice(*files, options)


def play(speech, pieces):
    """Yield each block as the engine would get it, with the number of pieces that it asked for."""
    pieces = list(pieces)
    while not speech.done:
        left = len(pieces)
        while speech.wants_text:
            speech.write(pieces.pop(0)) if pieces else speech.end()
        yield speech.step(), left - len(pieces)


def by_word(text):
    return re.findall(r"\s*\S+", text)


def audio_of(voice, pieces, seed=0):
    return np.concatenate([sound.audio for sound, _ in play(voice.open(seed), pieces)])


@pytest.fixture(scope="module")
def sounds(voice):
    return [sound for sound, _ in play(voice.open(0), by_word(REPLY))]


def test_sound_starts_at_once_and_ends_cleanly(sounds):
    assert {(sound.audio.shape, sound.audio.dtype.name, len(sound.tokens)) for sound in sounds} == {
        ((VOICE_BLOCK,), "float32", 4)
    }
    audio = np.concatenate([sound.audio for sound in sounds])
    loud = np.flatnonzero(np.abs(audio) > 0.02) / VOICE_RATE
    assert loud[0] < 0.04
    assert 0.04 < len(audio) / VOICE_RATE - loud[-1] < 0.35
    assert 3.5 < loud[-1] < 6
    assert 0.06 < audio.std() < 0.13
    assert np.abs(audio).max() < 0.98
    assert np.abs(audio[-48:]).max() < 0.005


def test_words_come_in_order_with_their_times(sounds):
    words = [(word, i * BLOCK_S + at) for i, sound in enumerate(sounds) for word, at in sound.words]
    assert [word for word, _ in words] == REPLY.split()
    assert all(0 <= at < BLOCK_S for sound in sounds for _, at in sound.words)
    assert np.diff([at for _, at in words]).min() > 0.04
    pause = words[4][1]
    audio = np.concatenate([sound.audio for sound in sounds])
    assert np.abs(audio[int((pause - 0.25) * VOICE_RATE) : int((pause - 0.08) * VOICE_RATE)]).max() < 1e-3


def test_tokens_follow_the_pronunciation(voice):
    text = "My father likes green cheese."
    tokens = [token for sound, _ in play(voice.open(0), [text]) for token in sound.tokens]
    heard = [token for token, _ in groupby(tokens) if token != SILENT]
    phones = [token for word in text.split() for token in pronounce(word)]
    remaining = iter(phones)
    assert all(token in remaining for token in heard)
    assert len(heard) >= 0.85 * len(phones)


def test_said_and_upcoming_keep_up_and_change_nothing(voice, sounds):
    speech, words, guess = voice.open(0), [], None
    for i, (sound, _) in enumerate(play(speech, by_word(REPLY))):
        words += [word for word, _ in sound.words]
        assert speech.said == " ".join(words)
        assert i < 4 or guess == sound.tokens
        np.testing.assert_array_equal(sound.audio, sounds[i].audio)
        guess = speech.upcoming()


def test_text_is_asked_for_a_little_at_a_time(voice):
    text = "The little fox lived in the forest. Every morning she ran down to the river, and looked for fish."
    asked = [count for _, count in play(voice.open(0), by_word(text))]
    assert asked[0] <= 4
    assert max(asked[1:]) <= 3


@settings(derandomize=True, max_examples=3, deadline=None)
@given(st.sets(st.integers(1, len(REPLY) - 1), max_size=30))
def test_sound_does_not_depend_on_how_the_text_is_cut(voice, sounds, cuts):
    edges = [0, *sorted(cuts), len(REPLY)]
    pieces = [REPLY[start:end] for start, end in pairwise(edges)]
    np.testing.assert_array_equal(audio_of(voice, pieces), np.concatenate([sound.audio for sound in sounds]))


def test_seed_changes_the_sound(voice):
    assert np.abs(audio_of(voice, ["Hello."], 1) - audio_of(voice, ["Hello."], 2)).max() > 0.05


def test_a_chunk_matches_the_whole_render(voice):
    network = voice.network
    frames = network.encode([Word(word, phones_of(word)) for word in ("nine", "yellow", "lemons", "remain")])
    latent = np.hstack([each.mean for each in frames])
    whole = network.render(latent, 0, latent.shape[1])[30 * HOP : 58 * HOP]
    chunk = network.render(latent[:, 30 - CONTEXT : 58 + CONTEXT], CONTEXT, CONTEXT + 28)
    assert (whole - chunk).std() < 0.01 * whole.std()


def test_cut_fades_what_would_have_come(voice, sounds):
    speech = voice.open(0)
    next(play(speech, by_word(REPLY)))
    block = speech.cut()
    assert block.shape == (VOICE_BLOCK,)
    np.testing.assert_allclose(block[:10], sounds[1].audio[:10], atol=0.002)
    assert np.abs(block[:100]).max() > 0.02
    assert np.abs(block[350:360]).max() < 0.002
    assert not block[360:].any()
    assert (speech.done, speech.wants_text, speech.said) == (True, False, "Sure,")


def test_late_text_is_spoken_after_silence(voice):
    speech = voice.open(0)
    assert not speech.step().audio.any()
    assert [word for sound, _ in play(speech, ["Hello there"]) for word, _ in sound.words] == ["Hello", "there"]


@pytest.mark.parametrize("text", ["", "  ", "?! ... --", "😀 **"])
def test_text_with_nothing_to_say_ends_in_silence(voice, text):
    assert not audio_of(voice, [text]).any()


@pytest.mark.parametrize("text", ["Привет 你好", "Hi 😀"])
def test_other_scripts_end(voice, text):
    assert 0.3 < len(audio_of(voice, [text])) / VOICE_RATE < 3


@pytest.mark.parametrize("text", ["and on we go " * 50, "blorp" * 100], ids=["sentence", "word"])
def test_long_text_is_encoded_a_window_at_a_time(voice, text, monkeypatch):
    network, sizes = voice.network, []
    encode = network.encode
    monkeypatch.setattr(network, "encode", lambda words: sizes.append(len(words)) or encode(words))
    monkeypatch.setattr(network, "render", lambda _, start, end: np.zeros((end - start) * HOP, np.float32))
    speech = voice.open(0)
    assert max(speech._timeline._latent.shape[1] for _ in play(speech, [text])) < 1500
    assert speech.said == text.strip()
    assert max(sizes) <= 11


@pytest.mark.usefixtures("voice")
def test_warm_load_does_not_import_onnx(files):
    code = (
        "import sys, pathlib, onnxruntime; from bothways.voices.piper import PiperVoice, load_voice;"
        "PiperVoice(*map(pathlib.Path, sys.argv[1:]), onnxruntime.SessionOptions());"
        "print({'onnx', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, *files], text=True).strip() == "set()"
    assert sorted(file.name.rsplit("-", 1)[1] for file in files[1].iterdir()) == ["decoder.onnx", "encoder.onnx"]


def test_a_file_with_several_speakers_at_another_rate(files, voice, tmp_path, monkeypatch):
    """The second speaker's embedding is added where Piper's vocoder takes it. The first one's is zero."""
    model, settings = onnx.load(files[0]), json.loads(Path(f"{files[0]}.json").read_bytes())
    graph, make = model.graph, onnx.helper.make_node
    index, first = next(pair for pair in enumerate(graph.node) if pair[1].name == "/dec/conv_pre/Conv")
    # With one speaker, Piper's exporter gives the unused input's name to a weight.
    for names in [node.input for node in graph.node if "sid" in node.input]:
        names[list(names).index("sid")] = "symbols"
    next(weight for weight in graph.initializer if weight.name == "sid").name = "symbols"
    table = np.float32([0, 0.5])[:, None, None].repeat(256, axis=1)
    graph.initializer.append(onnx.numpy_helper.from_array(table, "speakers"))
    graph.input.append(onnx.helper.make_tensor_value_info("sid", onnx.TensorProto.INT64, ["batch_size"]))
    graph.node.insert(index + 1, make("Add", ["plain", "speaker"], first.output))
    first.output[0] = "plain"
    graph.node.insert(0, make("Gather", ["speakers", "sid"], ["speaker"]))
    onnx.save(model, file := tmp_path / "Two.ONNX", format="protobuf")
    settings |= {"num_speakers": 2, "speaker_id_map": {"ann": 0, "bea": 1}, "audio": {"sample_rate": 16_000}}
    file.with_suffix(".json").write_text(json.dumps(settings), encoding="utf-8-sig")
    monkeypatch.setenv("BOTHWAYS_CACHE", str(tmp_path))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    ann, bea = (load_voice(name, options) for name in (file, f"{file}#bea"))
    (usual, _), (slow, _), (other, _) = (each.speak("Good morning, all.") for each in (voice, ann, bea))
    assert (ann.name, bea.name) == ("Two", "Two#bea") and not np.allclose(slow[:9600], other[:9600], atol=0.005)
    assert np.flatnonzero(np.abs(slow) > 0.02)[-1] / np.flatnonzero(np.abs(usual) > 0.02)[-1] == pytest.approx(
        1.35, abs=0.08
    )
    with pytest.raises(ValueError, match="no speaker '2': try ann, bea"):
        load_voice(f"{file}#2", options)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("de_DE-thorsten-medium", None, "neither an English Piper voice"),
        ("none.onnx", None, "no such file"),
        ("v.onnx", None, "v.onnx.json is missing"),
        ("v.onnx", {"espeak": {"voice": "de"}}, "not a voice that reads English"),
        ("v.onnx", {"audio": None}, "does not hold the settings"),
        ("v.onnx", {}, "not an ONNX file"),
    ],
)
def test_what_is_not_an_english_voice_is_refused(files, tmp_path, monkeypatch, name, change, cause):
    monkeypatch.chdir(tmp_path)
    Path("v.onnx").write_text("<html>Not found</html>")
    if change is not None:
        Path("v.onnx.json").write_text(json.dumps(json.loads(Path(f"{files[0]}.json").read_bytes()) | change))
    with pytest.raises(ValueError, match=cause):
        load_voice(name, onnxruntime.SessionOptions())
