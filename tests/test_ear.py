from types import SimpleNamespace

import numpy as np
import pytest
from conftest import quiet
from transformers import WhisperFeatureExtractor

from bothways.audio import Resampler
from bothways.bench.word_errors import word_errors
from bothways.clock import EAR_BLOCK
from bothways.ears.cues import Cues
from bothways.ears.ending import finality
from bothways.ears.mel import log_mel
from bothways.ears.whisper import Ear, plain, words_after

LONG_TURN = (
    "Last summer my brother and I decided to drive along the coast because we wanted to see the old lighthouse "
    "that our grandmother used to talk about when we were children and on the way we stopped at a small village "
    "where a friendly farmer sold us bread and cheese and told us about a hidden beach behind the hills "
    "so we left the car under a tree and walked for nearly two hours through the forest until we heard the water "
    "and then we spent the whole afternoon swimming and reading and talking about the people we had not seen for years "
    "and when the sun went down we made a fire and cooked some fish that a young woman had given us in the morning "
    "and before we went to sleep we promised each other that we would come back to the same place every year "
    "although neither of us really believed that we would ever find the path again"
)


def at_16k(sound):
    sound = Resampler(24_000, 16_000).push(np.pad(sound, (0, 12_000)))
    return sound[: len(sound) // EAR_BLOCK * EAR_BLOCK]


def test_the_spectrum_is_whispers():
    sound = np.random.default_rng(0).standard_normal(16_000).astype(np.float32) / 10
    theirs = WhisperFeatureExtractor()(sound[40:], sampling_rate=16_000).input_features[0].T[3:90] * 4 - 4
    assert np.allclose(log_mel(sound[80:])[3:90], theirs, atol=1e-3)


def test_a_draft_never_changes_the_reading(model, say):
    mel = log_mel(at_16k(say("Please turn on the kitchen lights and play some music.")))
    reading = model.reader.read(model.reader.encode(mel))
    assert plain(model.reader.text(reading)) == "please turn on the kitchen lights and play some music"
    for draft in (reading, reading[:3], [500, *reading[1:]], reading * 2):
        assert model.reader.read(model.reader.encode(mel), draft) == reading


def test_a_reading_that_collapses_does_not_lose_the_turn(model, say):
    sound, ear = at_16k(say("Is it going to rain in the mountains this weekend?")), Ear(model.reader, model.voicing)
    blocks = sound.reshape(-1, EAR_BLOCK)
    for block in blocks[:-8]:
        ear.hear(block, talking=False)
    ear._reader = SimpleNamespace(
        text=model.reader.text,
        encode=model.reader.encode,
        read=lambda memory, draft, trusted=0: model.reader.read(memory, draft, trusted) if trusted else draft[:1],
    )
    for block in blocks[-8:]:
        ear.hear(block, talking=False)
    assert ear.cues.reading == "is it going to rain in the mountains this weekend"


def test_a_turn_of_forty_seconds_is_heard_whole(model, say):
    sound, ear = at_16k(say(LONG_TURN)), Ear(model.reader, model.voicing)
    assert len(sound) > 40 * 16_000
    for block in sound.reshape(-1, EAR_BLOCK):
        ear.hear(block, talking=False)
    assert word_errors([LONG_TURN], [ear.settle()]) < 0.07
    assert ear.text == ""


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (" Set it to 22.5°, please...", "set it to 22.5° please"),
        ("It's $3.50 at 7:05 p.m.", "it's $3.50 at 7:05 p m"),
        ("20, 3 degrees or 20, 3", "23 degrees or 20 3"),
        ("Mm-hmm. -5 + 50%", "mm hmm -5 + 50%"),
        ("What\u2019s that?", "what's that"),
    ],
)
def test_plain_words(written, read):
    assert plain(written) == read


@pytest.mark.parametrize(
    ("taken", "reading", "rest"),
    [
        ("Lights on, and", "lights on and play jazz.", "play jazz."),
        ("Lights on and pl", "Lights on and play jazz", "play jazz"),
        ("Light song and", "Lights on and play jazz and blues", "play jazz and blues"),
        ("Lights on and", "Lights on and", ""),
    ],
)
def test_words_settled_in_mid_speech_are_not_heard_twice(taken, reading, rest):
    assert words_after(taken.split(), reading.split()) == rest.split()


def test_faintness_is_measured_against_the_words_last_answered():
    cues = Cues()
    for level, answered, faint in ((-20, True, 0), (-31, False, 11), (-22, True, 2), (-22, True, 0)):
        cues.hear([True] * 4, [level - 9, level, level - 3, level - 20], talking=False)
        cues.read("words")
        assert max(cues.faint, 0) == faint
        cues.settle(answered)


def test_with_words_alone_the_frames_tell_nothing_of_the_sound():
    def frames(senses, voiced):
        cues = Cues(senses)
        cues.hear(voiced, [0] * 4, talking=False)
        cues.read("words", finality=sum(voiced))
        return cues.frames()

    sounds = [True, False, False, False], [True, True, True, False]
    assert [frames(s, sounds[0]) == frames(s, sounds[1]) for s in ("words", "voicing", "all")] == [True, False, False]


def test_an_ending_sounds_more_final_than_a_break(model, say):
    def odds(sound):
        heard = Resampler(24_000, 16_000).push(np.concatenate([sound, quiet(0.16)]))
        return finality(model.ending, model.reader.encode(log_mel(heard[-(len(heard) // 640 * 640) :])), 4)

    sounds = [say(text) for text in ("Turn on the lights in the kitchen.", "My sister lives in a very small town.")]
    breaks = [odds(sound[: round(len(sound) * share)]) for sound in sounds for share in (0.4, 0.5, 0.6, 0.7, 0.8)]
    assert min(map(odds, sounds)) > max(0, np.mean(breaks) + 1)
