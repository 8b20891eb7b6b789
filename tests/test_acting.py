"""The shipped model, asked to do things."""

import threading

import numpy as np
import pytest
from conftest import ask, calls, labels, of_type, quiet

import bothways
from bothways.bench.player import Player
from bothways.clock import VOICE_BLOCK
from bothways.engine import decoder, foresight
from bothways.reply import open_call


def test_it_acts_and_then_says_what_happened(player, say):
    said = ask(player, say("Set the thermostat to 23 degrees."))
    (call,), (result,) = of_type(player.events, "call"), of_type(player.events, "result")
    assert player.call.home.degrees == 23
    assert (result["id"], result["ok"], result["t"]) == (call["id"], True, pytest.approx(call["t"] + 0.32))
    assert "23" in said and "23" not in said.removesuffix(player.text("said", result["t"]).lower())


def test_it_admits_a_failure(player, say):
    assert "no timer" in ask(player, say("Cancel the timer."))


def test_it_acts_while_it_speaks(story, say):
    story.play(say("Turn on the kitchen lights."))
    story.wait(2)
    assert calls(story) == [("set_lights", {"state": "on", "room": "kitchen"})]
    assert labels(story) == ["response"] and story.is_speaking


def test_a_python_function_is_a_tool(model, say):
    @bothways.tool
    def get_weather(city: str) -> dict:
        """The weather in a city."""
        return {"degrees": 17}

    player = Player(open_call(model, [get_weather]))
    assert "17" in ask(player, say("What's the weather in London?"))
    assert calls(player) == [("get_weather", {"city": "london"})]


@pytest.mark.parametrize(("answer", "runs"), [("Yes, please.", 1), ("No, never mind.", 0)])
def test_a_confirm_tool_waits_for_a_yes(model, say, answer, runs):
    door = {"type": "object", "properties": {"door": {"enum": ["front", "back"]}}, "required": ["door"]}
    player = Player(open_call(model, [bothways.Tool("unlock_door", "Unlock a door", door, confirm=True)]))
    assert "sure" in ask(player, say("Unlock the front door."))
    assert not calls(player)
    ask(player, say(answer))
    assert calls(player) == [("unlock_door", {"door": "front"})] * runs


def test_a_question_to_a_tool_does_not_stop_it(story, say):
    story.play(say("What time is it?"))
    story.wait(2)
    assert calls(story) == [("get_time", {})] and labels(story) == ["response"] and story.is_speaking


def test_each_request_of_several_is_met_once_it_is_complete(player, say):
    request = say("Open the sunroof, and then set the thermostat to 19 degrees.")
    ask(player, request)
    assert calls(player) == [("set_sunroof", {"state": "open"}), ("set_temperature", {"degrees": 19})]
    assert of_type(player.events, "call")[0]["t"] < len(request) / 24_000 - 0.5


def test_a_correction_wins(player, say):
    ask(player, say("Set the temperature to twenty, no, twenty-two."))
    assert player.call.home.degrees == 22


def test_a_result_leads_to_the_next_call(player, say):
    ask(player, say("Take me to the nearest pharmacy."))
    found = of_type(player.events, "result")[0]["output"]
    assert [name for name, _ in calls(player)] == ["find_nearby", "navigate"]
    assert calls(player)[1][1]["destination"].lower() in str(found).lower()


def test_the_door_stays_locked_until_a_spoken_yes(player, say):
    player.call.home.lock_door()
    assert "sure" in ask(player, say("Unlock the front door."))
    assert player.call.home.locked["front"]
    ask(player, say("Yes, please."))
    assert not player.call.home.locked["front"]


def test_a_tool_with_no_arguments_is_called_and_nothing_else_is(model, say):
    player = Player(open_call(model, [bothways.Tool("open_garage", "Open the garage door")]))
    assert "can't" in ask(player, say("Book me a flight to Madrid."))
    ask(player, say("Open the garage door."))
    assert calls(player) == [("open_garage", {})]


def test_it_asks_for_a_missing_argument(model, say):
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    player = Player(open_call(model, [bothways.Tool("book_hotel", "Book a hotel in a city", parameters)]))
    assert ask(player, say("I need to book a hotel.")).endswith("?") and not calls(player)
    ask(player, say("Chicago."))
    assert calls(player) == [("book_hotel", {"city": "chicago"})]


def test_a_slow_result_is_spoken_once_when_there_is_room(model):
    done = threading.Event()

    @bothways.tool
    def count_visitors() -> dict:
        """How many visitors came today."""
        done.wait(20)
        return {"visitors": 58}

    player = Player(model.call([count_visitors]))
    player.call.type("How many visitors came today?")
    player.answer()
    player.call.type("What color is grass?")
    player.answer()
    assert "green" in player.text("said") and "58" not in player.text("said")
    done.set()
    while not of_type(player.events, "result"):
        player.wait(0.16)
    player.answer()
    player.wait(4)
    assert player.text("said").count("58") == 1


@pytest.mark.parametrize("blocks", range(0, 12, 2))
def test_no_interruption_repeats_or_strands_a_call(player, say, blocks):
    player.call.type("Set a timer for five minutes.")
    player.play(np.concatenate([quiet(0.16 * (blocks + 1)), say("Wait, stop.")[7200:], quiet(1.5)]))
    player.events += player.call.close()
    assert calls(player) == [("set_timer", {"minutes": 5})]
    assert [event["status"] for event in of_type(player.events, "result")] == ["done"]


def test_a_required_value_is_never_guessed(model):
    parameters = {"type": "object", "properties": {"crate": {"type": "integer"}}, "required": ["crate"]}
    player = Player(open_call(model, [bothways.Tool("weigh_crate", "Weigh a crate", parameters)]))
    player.call.type("Weigh the crate.")
    player.wait(4)
    assert player.text("said").endswith("?") and not calls(player)
    player.call.type("Number 12.")
    player.answer()
    assert calls(player) == [("weigh_crate", {"crate": 12})]


def test_a_withdrawn_call_becomes_one_question(model):
    day = {"type": "object", "properties": {"day": {"enum": ["monday", "friday"]}}, "required": ["day"]}
    player = Player(open_call(model, [bothways.Tool("opening_hours", "When the library is open", day)]))
    player.call.type("When do you close?")
    player.wait(7)
    assert player.text("said").count("?") == 1 and player.text("said").endswith("?") and not calls(player)


def test_calls_that_are_prepared_in_a_pause_are_the_same_and_leave_less_to_do(model, say, monkeypatch):
    def run():
        player, left = Player(open_call(model)), 0
        cache = player.call._talk._decoder.cache
        for text in ("Open the sunroof.", "Turn on the kitchen lights.", "What time is it?", "Lock the doors."):
            sound = np.concatenate([say(text), quiet(4)])
            for block in np.array_split(sound, range(VOICE_BLOCK, len(sound), VOICE_BLOCK)):
                made, positions = len(calls(player)), len(cache)
                player.play(block)
                left += max(0, len(cache) - positions) * (len(calls(player)) - made)
        return calls(player), left

    monkeypatch.setattr(decoder, "SPARE_SLOTS", 2000)
    prepared, less = run()
    monkeypatch.setattr(foresight, "PREPARE_ABOVE", 1)
    unprepared, more = run()
    assert prepared == unprepared and len(prepared) == 4 and less < 0.8 * more


@pytest.mark.parametrize(("text", "sizes"), [("Order a pizza for dinner.", []), ("Order a big pizza.", ["large"])])
def test_a_choice_may_be_said_in_other_words_but_is_not_guessed(model, text, sizes):
    size = {"type": "object", "properties": {"size": {"enum": ["small", "medium", "large"]}}, "required": ["size"]}
    player = Player(open_call(model, [bothways.Tool("order_pizza", "Order a pizza", size)]))
    player.call.type(text)
    player.wait(1)
    assert [arguments["size"] for _, arguments in calls(player)] == sizes
