import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import fftconvolve

from bothways import compiled
from bothways.card import Card
from bothways.clock import EAR_BLOCK, EAR_RATE, VOICE_RATE
from bothways.ears.echo import Canceller
from bothways.voices.piper import load_voice

LENGTH = 50 * EAR_BLOCK
HISS = np.random.default_rng(0).normal(0, 1e-4, LENGTH)


def at(seconds, sound):
    return np.pad(sound, (round(seconds * EAR_RATE), LENGTH))[:LENGTH]


def gain_db(after, before, start, end):
    span = slice(round(start * EAR_RATE), round(end * EAR_RATE))
    return 20 * np.log10(after[span].std() / before[span].std())


def cleaned(heard, played):
    canceller = Canceller()
    blocks = zip(*(sound.astype(np.float32).reshape(-1, EAR_BLOCK) for sound in (heard, played)), strict=True)
    return np.concatenate([canceller.clean(*pair) for pair in blocks])


def echo_of(played, delay_s, room=False):
    taps = 6400 if room else 1
    response = np.random.default_rng(1).normal(0, 0.04, taps) * np.exp(-7 * np.arange(taps) / taps)
    response[0] = 1
    return at(delay_s, fftconvolve(played, 0.32 * response / np.linalg.norm(response)))


@pytest.fixture(scope="module")
def played():
    text = "Once upon a time, in a small village by the sea, there lived an old fisherman and his clever daughter. "
    sound = load_voice(Card().voice, compiled.session_options()).speak(text + "Every morning they rowed out.")[0]
    return at(0.32, soxr.resample(sound, VOICE_RATE, EAR_RATE))


@pytest.fixture(scope="module")
def user(say):
    return lambda text: soxr.resample(say(text), VOICE_RATE, EAR_RATE)


@settings(max_examples=15)
@given(
    st.sampled_from(["Stop.", "Wait, turn on the kitchen lights."]), st.floats(0, 2), st.floats(0.02, 1), st.booleans()
)
def test_with_no_echo_the_input_is_untouched(played, user, text, start, gain, hiss):
    heard = (at(start, gain * user(text)) + hiss * HISS).astype(np.float32)
    assert np.array_equal(cleaned(heard, played), heard)


@pytest.mark.parametrize("room", [False, True])
@pytest.mark.parametrize("delay_s", [0.05, 0.3, 0.6])
def test_an_echo_is_removed_from_its_first_second(played, delay_s, room):
    heard = echo_of(played, delay_s, room) + HISS
    clean = cleaned(heard, played)
    assert gain_db(clean, heard, 0, 1.32 + delay_s) < -12
    assert gain_db(clean, heard, 2, 8) < -20


def test_a_user_is_heard_over_the_echo_and_the_same_each_time(played, user):
    speech = at(2, user("Wait, turn on the kitchen lights."))
    heard = echo_of(played, 0.2, room=True) + HISS + speech
    clean = cleaned(heard, played)
    assert abs(gain_db(clean, speech, 2.3, 4)) < 5
    assert np.array_equal(clean, cleaned(heard, played))


def test_it_follows_a_new_delay(played):
    heard = np.where(np.arange(LENGTH) < 3 * EAR_RATE, echo_of(played, 0.6), echo_of(played, 0.1)) + HISS
    assert gain_db(cleaned(heard, played), heard, 4, 8) < -20


@pytest.mark.parametrize("still_playing", [False, True])
def test_the_input_is_untouched_again_when_the_echo_is_gone(played, still_playing):
    early = np.arange(LENGTH) < 1.5 * EAR_RATE
    heard = (echo_of(played, 0.1) * early + HISS).astype(np.float32)
    clean = cleaned(heard, played * (early | still_playing))
    assert gain_db(clean, heard, 0.6, 1.5) < -20
    assert np.array_equal(clean[-EAR_RATE // 2 :], heard[-EAR_RATE // 2 :])
