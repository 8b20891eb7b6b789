"""The released speech tokenizer and decoder, live, on random weights."""

import numpy as np
import pytest
import released_files as files
import torch
from transformers import WhisperFeatureExtractor

from bothways.batching import Batched, together
from bothways.glm import shapes
from bothways.glm.decoder import HELD_FRAMES, WINDOW_CODES, Decoder
from bothways.glm.ear import Ear
from bothways.glm.sizes import FRAME, frames_of
from bothways.glm.tokenizer import load_tokenizer
from bothways.glm.voice import Voice

BLOCK = 12_800


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return files.write_release(tmp_path_factory.mktemp("release")).parent


@pytest.fixture
def ear(root):
    return Ear(load_tokenizer(root / "speech_tokenizer"), files.CODES - 1)


@pytest.fixture
def exact_ear(ear):
    """Its "codes" are one number of each code's vector, which shows far smaller changes than the nearest row does."""
    ear.network.nearest = lambda vectors, codes: vectors[:, 0]
    return ear


@pytest.fixture
def decoder(root):
    return Decoder.load(root / "speech_decoder")


def speech(blocks, seed=0):
    """Noise and tones at levels that vary, after a quiet start, so that the spectrum's floor rises several times."""
    random = np.random.default_rng(seed)
    tones = np.sin(np.cumsum(random.uniform(0.05, 2, blocks * 10).repeat(1280)))
    levels = np.linspace(0.01, 1, blocks * 10) * random.random(blocks * 10) ** 3
    return ((tones + random.normal(0, 0.01, len(tones))) * levels.repeat(1280)).astype(np.float32)


def heard(ear, audio, size=BLOCK):
    hearing = ear.open()
    return [code for at in range(0, len(audio), size) for code in hearing.hear(audio[at : at + size])]


def codes_of(count, seed=0):
    return np.random.default_rng(seed).integers(files.CODES, size=count).tolist()


def spoken(decoder, codes, size=10, seed=0):
    reply = decoder.open(seed)
    return np.concatenate([*(reply.push(codes[at : at + size]) for at in range(0, len(codes), size)), reply.flush()])


def watch(stage):
    """Each run's questions and answers."""
    runs, run = [], stage.run
    stage.run = lambda questions: runs.append((questions, run(questions))) or runs[-1][1]
    return runs


def test_a_file_is_read_as_whisper_with_a_block_causal_mask(exact_ear):
    audio, network = speech(11), exact_ear.network
    x = WhisperFeatureExtractor(128)(audio, sampling_rate=16_000, padding="longest", return_tensors="pt").input_features
    for convolution in (network.conv1, network.conv2):
        x = torch.nn.functional.gelu(convolution(torch.nn.functional.pad(x, (2, 0))))
    x, spans = x.mT + network.embed_positions.weight[:440], torch.arange(440) // 200
    for layer in network.layers:
        layer.self_attn.config._attn_implementation = "eager"
        x = layer(x, torch.where(spans <= spans[:, None], 0, -torch.inf)[None, None])
    np.testing.assert_allclose(exact_ear.whole(audio), x[0, :, 0].view(-1, 4).mean(1), atol=1e-4)


def test_a_long_file_is_read_in_separate_segments(ear):
    audio = speech(39)[:-5]
    assert ear.whole(audio) == ear.whole(audio[:480_000]) + ear.whole(audio[480_000:])
    assert len(ear.whole(audio)) == 390


def test_live_codes_do_not_depend_on_later_audio_as_a_files_do(exact_ear):
    audio = speech(8)
    other = np.concatenate([audio[: 6 * BLOCK], 5 * speech(2, seed=1)])
    assert heard(exact_ear, audio)[:60] == heard(exact_ear, other)[:60]
    assert exact_ear.whole(audio)[:60] != exact_ear.whole(other)[:60]


def test_keeping_finished_spans_changes_nothing_and_bounds_the_work(exact_ear):
    audio = np.concatenate([speech(20), speech(52, seed=1) / 2])
    runs = watch(exact_ear.read)
    live = heard(exact_ear, audio)
    assert len(live) == 720
    assert 72 < len(runs) < 2 * 72
    assert max(span.start + span.mel.shape[1] // 2 for [span], _ in runs) <= 1402
    for block in (*range(20), 34, 35, 41, 64, 65, 71):
        first = 0 if block < 35 else 30 if block < 65 else 60
        mel = exact_ear.log_mel(np.pad(audio, (240, 0))[first * BLOCK : (block + 1) * BLOCK + 240])
        afresh = exact_ear.encode(mel, 0, exact_ear.network.new_memory(1400))
        np.testing.assert_allclose(live[10 * block : 10 * block + 10], afresh[-10:], atol=1e-4)


@pytest.mark.parametrize("size", [777, 3 * BLOCK, 40 * BLOCK])
def test_audio_in_any_pieces_gives_a_code_for_every_80_ms(ear, size):
    audio = speech(3 if size < BLOCK else 38)
    assert len(heard(ear, audio, size)) == len(audio) // 1280


def test_the_code_without_a_token_gives_way_to_the_nearest(ear):
    audio, rows, runs = speech(1), ear.network.codebook.weight, watch(ear.read)
    heard(ear, audio)
    [vector, *_] = ear.network(runs[0][0])[0]
    rows[-1], rows[7] = vector, vector + 0.01
    assert ear.network.nearest(vector[None], files.CODES) == files.CODES - 1
    assert heard(ear, audio)[0] == 7


def test_ears_of_different_ages_share_runs_and_hear_the_same(exact_ear):
    calls = [(speech(7, seed), size) for seed, size in enumerate([BLOCK, 2 * BLOCK, 6 * BLOCK])]
    alone, runs = [heard(exact_ear, *call) for call in calls], watch(exact_ear.read)
    np.testing.assert_allclose(together(lambda call=call: heard(exact_ear, *call) for call in calls), alone, atol=1e-4)
    assert len(runs[0][0]) == 3


@pytest.mark.parametrize(("count", "size"), [(50, 10), (43, 25), (5, 1), (1, 1), (0, 10)])
def test_a_streamed_reply_is_as_long_as_a_whole_one(decoder, count, size):
    assert len(spoken(decoder, codes_of(count), size)) == count * 441 // 64 * 256


@pytest.mark.parametrize("size", [10, 7])
def test_no_sample_is_lost_or_repeated_at_a_join(decoder, size):
    """With a flow that always draws a frame the same way, the stream must be the vocoder's sound for the whole mel."""
    decoder.draw = Batched(lambda questions: [(noise,) for _, _, noise in questions])
    for_mel, for_sound = np.random.default_rng(0).spawn(2)
    mel = for_mel.standard_normal((frames_of(70), 80), np.float32)
    offsets = np.append(0, for_sound.random(8)).astype(np.float32)
    hiss = for_sound.standard_normal(len(mel) * FRAME, np.float32)
    whole, _ = decoder.vocode((mel.T, np.array(0), np.array(0.0), offsets, hiss))
    np.testing.assert_allclose(spoken(decoder, codes_of(70), size), whole, atol=whole.std() / 200)


def test_the_flow_is_prompted_with_what_was_spoken_in_a_bounded_window(decoder):
    codes, draws, voicings = codes_of(60), watch(decoder.draw), watch(decoder.vocode)
    spoken(decoder, codes)
    for block in range(1, 6):
        [(window, prompt, _)], _ = draws[block]
        [(mel, *_)], _ = voicings[block - 1]
        assert window.tolist() == codes[: 10 * block + 10][-WINDOW_CODES:]
        fixed = prompt.shape[1] - HELD_FRAMES - (frames_of(10 * block + 10) - frames_of(10 * block))
        np.testing.assert_array_equal(prompt[:, fixed - 30 : fixed], mel[:, -HELD_FRAMES - 30 : -HELD_FRAMES])
        assert mel.shape[1] <= 128 and not prompt[:, fixed:].any()


def test_the_sound_depends_on_its_seed_alone_and_leaves_global_generators_be(decoder):
    state = torch.get_rng_state()
    first = spoken(decoder, codes_of(20))
    assert torch.get_rng_state().equal(state)
    torch.rand(1)
    np.testing.assert_array_equal(spoken(decoder, codes_of(20)), first)
    assert not np.allclose(spoken(decoder, codes_of(20), seed=1), first, atol=1e-3)
    assert not any(part.training for network in (decoder.flow, decoder.hift) for part in network.modules())


def test_replies_of_different_lengths_share_runs_and_sound_the_same(decoder):
    replies = [(codes_of(count, seed), size, seed) for seed, (count, size) in enumerate([(20, 10), (13, 4), (20, 10)])]
    alone, runs = [spoken(decoder, *reply) for reply in replies], watch(decoder.draw)
    for sound, expected in zip(together(lambda r=r: spoken(decoder, *r) for r in replies), alone, strict=True):
        np.testing.assert_allclose(sound, expected, atol=expected.std() / 100)
    assert len(runs[0][0]) == 3


def test_a_bad_code_is_refused_before_it_joins_a_batch(decoder):
    with pytest.raises(ValueError, match="between 0 and 63"):
        decoder.open(0).push([1, files.CODES])


def test_the_voice_keeps_within_its_lag_at_24_khz(decoder):
    decoder.draw = Batched(lambda questions: [(noise,) for _, _, noise in questions])
    voice = Voice(decoder)
    reply, samples = voice.open(0), 0
    for block in range(1, 17):
        samples += len(reply.push(codes_of(10)))
        assert 0 < block * 19_200 - samples <= voice.lag_s * 24_000
    assert 0 <= samples + len(reply.flush()) - 16 * 19_200 <= 280


def test_random_shapes_need_no_files():
    assert len(shapes.random_ear("tiny").open().hear(speech(1))) == 10
    assert np.isfinite(spoken(shapes.random_decoder("tiny"), [16382] * 10)).all()
