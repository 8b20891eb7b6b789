"""The shipped model with a back end behind it."""

import json
import threading

import pytest
from chat_servers import DROP, HANG, Scripted, free_port, real_server, tool_call
from conftest import ask, calls, labels, of_type, run

from bothways import Backend
from bothways.audio import write_wav
from bothways.bench.player import Player
from bothways.reply import open_call
from bothways.tools import backend

HARD = "Who won the Nobel Prize in chemistry in 1954?"


def asked(call, text=HARD):
    player = Player(call)
    player.call.type(text)
    player.answer()
    return player


def statuses(player):
    return [event["status"] for event in of_type(player.events, "delegation")]


def test_reply_speaks_the_back_ends_answer_faithfully(tmp_path, say):
    write_wav(tmp_path / "q.wav", [say(HARD)], 1)
    with Scripted(["**Linus** Pau", "ling won it", " in 1954."]) as server:
        done = run("reply", tmp_path / "q.wav", "--out", tmp_path / "out", "--backend", server.url)
    assert done.returncode == 0, done.stderr
    events = [json.loads(line) for line in (tmp_path / "out/q.jsonl").read_text().splitlines()]
    assert " ".join(event["text"] for event in of_type(events, "said")).endswith(". Linus Pauling won it in 1954.")
    assert "chemistry" in server.bodies[0]["messages"][-1]["content"].lower()
    assert [event["status"] for event in of_type(events, "delegation")] == ["asked", "done"]


def test_small_talk_and_quick_calls_stay_here_unless_all_is_handed_over(model):
    with Scripted(["It is green."]) as server:
        for text in ("Hello, how are you?", "Turn on the lights.", "What color is grass?"):
            assert not statuses(asked(open_call(model, backend=Backend(server.url)), text))
        everything = Backend(server.url, everything=True)
        assert statuses(asked(open_call(model, backend=everything), "What color is grass?"))
        assert calls(asked(open_call(model, backend=everything), "Turn on the lights."))


def test_the_conversation_goes_on_while_a_slow_one_thinks(model):
    ready = threading.Event()
    with Scripted([ready, "Linus Pauling won it."]) as server:
        player = asked(model.call(backend=Backend(server.url)))
        player.call.type("Hello, how are you?")
        player.answer()
        assert labels(player) == ["response", "response"] and statuses(player) == ["asked"]
        ready.set()
        player.call._talk.errands._delegation.answer.wait()
        player.answer()
    assert player.text("said").endswith("Linus Pauling won it.")


def test_an_answer_is_spoken_as_it_streams_and_can_be_interrupted(model, say):
    with Scripted(
        ["The prize went to Linus Pauling, for his work on the nature of the chemical bond. " * 3, HANG]
    ) as server:
        player = Player(model.call(backend=Backend(server.url)))
        player.call.type(HARD)
        player.wait(0.5)
        assert server.hanging.wait(20)
        player.wait(4)
        assert "Linus" in player.text("said") and player.is_speaking
        player.play(say("Please stop."))
        player.wait(2)
        assert not player.is_speaking and statuses(player) == ["asked", "cancelled"] and server.hung_up.wait(20)


@pytest.mark.parametrize("fault", ["dead", "slow", "dropped"])
def test_a_failure_is_admitted(model, monkeypatch, fault):
    monkeypatch.setattr(backend, "FIRST_TOKEN_S", 1)
    with Scripted([HANG] if fault == "slow" else ["It went to ", DROP]) as server:
        url = f"http://127.0.0.1:{free_port()}/v1" if fault == "dead" else server.url
        player = asked(open_call(model, backend=Backend(url)))
        player.answer()
    assert "Sorry" in player.text("said") and statuses(player) == ["asked", "failed"]


def test_its_calls_go_through_the_ledger(model, say):
    unlock = tool_call("unlock_door", '{"door": "front"}')
    rounds = tool_call("set_fan", '{"level": 3}'), unlock, unlock, ["It is open."]
    with Scripted(*rounds) as server:
        player = Player(open_call(model, backend=Backend(server.url)))
        player.call.home.lock_door()
        player.call.type(HARD)
        player.answer()
        player.answer()
        assert calls(player) == [("set_fan", {"level": 3})] and server.bodies[1]["messages"][-1]["role"] == "tool"
        assert "sure" in player.text("said") and player.call.home.locked["front"]
        ask(player, say("Yes, please."))
    assert not player.call.home.locked["front"]


def test_a_real_server_is_heard(model, monkeypatch):
    monkeypatch.setattr(backend, "FIRST_TOKEN_S", 120)
    monkeypatch.setattr(backend, "LONGEST_ANSWER", 1)
    with real_server() as url:
        player = asked(open_call(model, [], backend=Backend(url, everything=True)), "What is the capital of France?")
        player.answer()
    assert "Paris" in player.text("said") and statuses(player) == ["asked", "done"]
