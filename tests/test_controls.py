"""What the application can ask of a call."""

import numpy as np
import pytest
from conftest import calls, labels, of_type

from bothways.bench.player import Player
from bothways.reply import open_call
from bothways.tools.tool import Tool

NOTICE = "This call is recorded, so that we can check our service."


def replies(player):
    return [(event["id"], event["status"]) for event in of_type(player.events, "reply")]


def history(model, player):
    return model.layout.vocabulary.decode(player.call._talk.context.history())


def test_scripts_are_spoken_verbatim_in_order_and_remembered(model, player):
    first, second = player.call.say("Hello, Ada."), player.call.say("It is $3.")
    player.wait(3.5)
    assert player.text("said") == "Hello, Ada. It is $3."
    assert replies(player) == [(first, "started"), (first, "done"), (second, "started"), (second, "done")]
    assert history(model, player) == " Hello, Ada. It is $3."


@pytest.mark.parametrize("interruptible", [True, False])
def test_only_an_interruptible_script_is_stopped(player, say, interruptible):
    reply = player.call.say(NOTICE, interruptible)
    player.wait(0.3)
    player.play(say("Wait, please stop talking."))
    player.wait(3.5, until_speaking=False)
    assert replies(player)[1] == (reply, "interrupted" if interruptible else "done")
    assert (of_type(player.events, "reply")[1]["text"] == NOTICE) != interruptible


def test_cancel_silences_it_drops_the_queue_and_truncate_cuts_the_history(model, player):
    first, second = player.call.say(NOTICE), player.call.say("Goodbye.")
    player.wait(1.3)
    assert player.call.speaking and player.call.cancel()
    player.wait(1.6)
    assert not np.concatenate(player.sounds[-10:])[480:].any() and not player.call.cancel()
    assert replies(player) == [(first, "started"), (second, "cancelled"), (first, "cancelled")]
    heard = player.call.truncate(first, 0.4)
    assert heard and player.text("said").startswith(heard + " ") and history(model, player) == f" {heard}"
    assert player.call.truncate(first, 99) == heard
    with pytest.raises(ValueError, match="has the id"):
        player.call.truncate(second, 0)


def test_respond_starts_a_reply_in_the_next_block(player):
    player.call.recall("user", "Hello.")
    reply = player.call.respond()
    assert player.call.respond() == reply
    player.wait(0.32)
    assert replies(player) == [(reply, "started")] and player.events[0]["t"] == 0.16 and player.text("said")
    assert of_type(player.call.close(), "reply")[0]["status"] == "cancelled"


def test_push_to_talk(model, say):
    player = Player(open_call(model, push_to_talk=True))
    player.play(say("Hello."))
    for text, then in [("Evening.", "discard"), ("Tell me a story.", "keep")]:
        player.call.press()
        player.play(say(text))
        player.wait(0.8)
        player.call.release(then)
        player.wait(0.8)
    assert [event["type"] for event in player.events] == ["heard"] and "story" in player.text("heard")
    player.call.respond()
    player.wait(0.5)
    player.call.press()
    player.play(say("Who are you?"))
    player.call.release()
    player.wait(0.5)
    assert [status for _, status in replies(player)] == ["started", "interrupted", "started"]
    assert "interrupt" not in labels(player)


def test_an_update_is_whole_or_nothing_and_is_as_if_the_call_had_opened_so(model):
    bell = Tool("ring_bell", "Ring the bell")
    updated = Player(open_call(model, [Tool("open_gate")], instructions="You are Marta."))
    updated.call.instruct("The shop opens at 7.")
    before = history(model, updated)
    for wrong in [{"eagerness": "wild"}, {"voice": "/etc/voice.onnx"}, {"instructions": "word " * 900}]:
        with pytest.raises(ValueError, match=r"must be|not loaded|at most"):
            updated.call.update(**{"instructions": "You are Tom.", "tools": [bell]} | wrong)
    assert history(model, updated) == before
    updated.call.update(instructions="You are Ines.", tools=[bell])
    fresh = Player(open_call(model, [bell], instructions="You are Ines."))
    for player in (updated, fresh):
        player.call.type("Ring the bell.")
        player.wait(0.8)
    assert updated.events == fresh.events and calls(updated) == [("ring_bell", {})]
    assert history(model, updated) == history(model, fresh)


@pytest.mark.parametrize("wrong", [lambda call: call.say(" "), lambda call: call.press(), lambda call: call.release()])
def test_what_makes_no_sense_is_refused(player, wrong):
    with pytest.raises(ValueError, match=r"nothing to say|not push-to-talk"):
        wrong(player.call)
