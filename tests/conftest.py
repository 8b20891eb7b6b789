import functools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import settings

import bothways
from bothways import bases, compiled
from bothways.bench.player import Player
from bothways.card import Card
from bothways.layouts.vocabulary import Vocabulary
from bothways.reply import open_call
from bothways.voices.piper import load_voice

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
COMMAND = [sys.executable, "-m", "bothways"]


def run(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)


def quiet(seconds):
    return np.zeros(round(seconds * 24_000), np.float32)


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def ask(player, sound):
    """Speak, and let it answer. Returns its words."""
    began = player.now
    player.play(sound)
    player.answer()
    return player.text("said", began + 0.2).lower()


def calls(player):
    return [(event["name"], event["arguments"]) for event in of_type(player.events, "call")]


def labels(player):
    return [event["name"] for event in of_type(player.events, "label")]


@pytest.fixture(scope="session")
def model():
    return bothways.load()


@pytest.fixture(scope="session")
def vocabulary():
    return Vocabulary(bases.transformer(Card().backbone).folder() / "tokenizer.json")


@pytest.fixture(scope="session")
def say():
    """Text as 24 kHz speech, in a voice that the model never heard, with no silence after it."""
    voice = load_voice("en_US-john-medium", compiled.session_options())

    @functools.cache
    def say(text):
        sound = voice.speak(text)[0]
        return np.concatenate([quiet(0.3), sound[: np.flatnonzero(np.abs(sound) > 0.01)[-1]]])

    return say


@pytest.fixture
def player(model):
    return Player(open_call(model))


@pytest.fixture
def story(player, say):
    """A call that is three seconds into a story."""
    player.play(say("Tell me a long story."))
    player.wait(3.5)
    assert player.is_speaking
    return player


@pytest.fixture(scope="session")
def server():
    """The address of `bothways serve`, which makes allowance for a slow machine."""
    options = ["--port", "0", "--calls", "4", "--backlog", "100", "--patience", "100", "--drain", "0"]
    with subprocess.Popen([*COMMAND, "serve", *options], stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().split()[-1]
        process.terminate()
