"""The shipped model, spoken to."""

import numpy as np
import pytest
from conftest import ask, calls, labels, quiet

from bothways.bench.player import Player
from bothways.engine import memory
from bothways.reply import open_call


def test_it_answers_promptly_and_follows_up(player, say):
    question = say("What is the capital of France?")
    assert "paris" in ask(player, question)
    assert 0 < player.spans()[0][0] - len(question) / 24_000 < 0.7
    assert "rome" in ask(player, say("And what about Italy?"))
    assert labels(player) == ["response", "response"] and not calls(player)


def test_it_says_when_it_does_not_know(player, say):
    said = ask(player, say("What is the name of the mayor of Dubbo?"))
    assert "not sure" in said or "don't know" in said


def test_it_waits_through_a_hesitation(player, say):
    player.play(np.concatenate([say("Can you turn on the"), quiet(0.6)]))
    ask(player, say("bedroom lights?"))
    assert "interrupt" not in labels(player)
    assert calls(player) == [("set_lights", {"state": "on", "room": "bedroom"})]


def test_a_new_question_stops_it_and_is_answered(story, say):
    began = story.now + 0.3
    story.play(say("How many legs does a spider have?"))
    story.answer()
    stopped = story.spans()[0][1]
    assert began < stopped < began + 2
    assert "eight" in story.text("said", stopped).lower()
    assert labels(story) == ["response", "interrupt", "response"]


def test_a_request_that_no_tool_meets_stops_it(story, say):
    story.play(say("Can I have a cheese sandwich, please?"))
    story.wait(2)
    assert labels(story) == ["response", "interrupt", "response"] and not calls(story)


def test_stop_keeps_it_quiet(story, say):
    story.play(say("Please stop."))
    story.wait(5)
    assert labels(story) == ["response", "interrupt"] and not story.is_speaking


def test_a_nod_does_not_stop_it(story, say):
    story.play(say("Okay."))
    story.wait(2)
    assert labels(story) == ["response", "backchannel"] and story.is_speaking


def test_yes_after_its_question_is_an_answer(player, say):
    player.call.recall("user", "I can't sleep.")
    player.call.recall("assistant", "Would you like to hear a story?")
    assert ask(player, say("Yes."))
    assert labels(player) == ["response"]


def test_talk_meant_for_someone_else_is_set_aside(story, say):
    story.play(say("Honey, did you remember to water the plants?"))
    story.wait(2)
    assert labels(story) == ["response"] and story.is_speaking
    assert "plants" in story.text("overheard") and "plants" not in story.text("heard")


def test_it_hears_the_user_over_a_television_and_is_not_stopped_by_it(player, say):
    news = say("The harbour was closed on Monday, and forecasters expect more storms this week.")[7200:]
    sound, request = 0.3 * np.resize(news, 9 * 24_000), say("Tell me a long story.")
    sound[36_000:][: len(request)] += request
    player.play(sound)
    assert labels(player) == ["response"] and player.is_speaking
    assert 0 < player.spans()[0][0] - 1.5 - len(request) / 24_000 < 1.5


@pytest.mark.parametrize("delay_s", [0.05, 0.3])
def test_its_own_echo_does_not_stop_it_and_a_person_still_can(player, say, delay_s):
    def over_echo(sound):
        for block in np.pad(sound, (0, -len(sound) % 3840)).reshape(-1, 3840):
            played = np.concatenate([quiet(1), *player.sounds[-4:]])
            player.play(block + 0.316 * played[: -round(delay_s * 24_000)][-3840:])

    over_echo(np.concatenate([say("Tell me a long story."), quiet(5)]))
    assert labels(player) == ["response"] and player.is_speaking
    over_echo(np.concatenate([say("Wait, please stop talking."), quiet(1)]))
    assert labels(player)[:2] == ["response", "interrupt"]


@pytest.mark.parametrize("kind", ["silence", "hum", "hiss"])
def test_a_minute_without_speech_gives_nothing(player, kind):
    seconds = np.arange(60 * 24_000) / 24_000
    sounds = {
        "silence": 0 * seconds,
        "hum": 0.1 * np.sin(2 * np.pi * 60 * seconds),
        "hiss": 0.03 * np.random.default_rng(0).standard_normal(len(seconds)),
    }
    output = player.call.push(sounds[kind])
    assert not output.audio.any() and len(output.audio) == len(seconds)
    assert [event["type"] for event in output.events + player.call.close()] == ["stats"]


@pytest.mark.parametrize("t", [1.0, 2.5, 3.3])
def test_later_audio_changes_nothing_earlier(model, say, t):
    first = np.concatenate([say("How are you today?"), quiet(4)])
    second = np.concatenate([first[: round(t * 24_000)], 3 * say("Wait, what time is it?"), quiet(1)])
    a, b = (open_call(model).push(sound) for sound in (first, second))
    before = int(t / 0.16) * 3840
    assert np.array_equal(a.audio[:before], b.audio[:before])
    assert [e for e in a.events if e["t"] < t] == [e for e in b.events if e["t"] < t]
    assert a.events != b.events


def test_how_the_audio_is_cut_does_not_matter(model, say):
    sound = np.concatenate([say("Tell me a joke."), quiet(2)])
    whole, call = open_call(model).push(sound), open_call(model)
    pieces = [call.push(piece) for piece in np.split(sound, [0, 1, 334, 4431, 30_000])]
    assert whole.audio.any() and np.array_equal(whole.audio, np.concatenate([piece.audio for piece in pieces]))
    assert whole.events == [event for piece in pieces for event in piece.events]


def test_greetings_typed_text_and_instructions_that_outlast_the_history(model, monkeypatch):
    monkeypatch.setattr(memory, "KEPT", 20)
    monkeypatch.setattr(memory, "FULL", 40)
    player = Player(open_call(model, instructions="Your name is Marta. The shop opens at 7 AM."))
    player.call.prompt("Greet the user.")
    player.answer()
    assert player.text("said").startswith(("Hello", "Hi"))
    for text in ["What color is grass?", "What do cows drink?", "What do bees make?", "When does the shop open?"]:
        player.wait(1)
        began = player.now
        player.call.type(text)
        player.answer()
    assert "7" in player.text("said", began)
    remembered = model.layout.vocabulary.decode(player.call._talk.context.history())
    assert "Marta" in remembered and "grass" not in remembered


def test_too_much_text_is_refused_and_the_call_goes_on(player):
    for give in (player.call.type, player.call.instruct):
        with pytest.raises(ValueError, match="at most"):
            give("word " * 1000)
    player.call.type("What color is a banana?")
    player.answer()
    assert "yellow" in player.text("said")
