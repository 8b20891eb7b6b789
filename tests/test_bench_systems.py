"""The benchmark's real voices and real systems: the cascade, the timer, and servers on this machine."""

import base64
import json
import threading
from dataclasses import replace

import numpy as np
import pytest
from conftest import run
from websockets.sync.server import serve

import bothways
from bothways.audio import as_int16
from bothways.bench.agents import Setup, record
from bothways.bench.cascade import Cascade
from bothways.bench.cases import Case, Saying
from bothways.bench.remote import Remote, socket_url
from bothways.bench.speakers import VOICES, Speaker
from bothways.bench.timer import sweep
from bothways.bench.trial import run_case
from bothways.corpus import voices
from bothways.corpus.voices import samples

JOHN = Speaker(VOICES[0])
QUESTION = Case("normal", 0, Setup(), JOHN, Saying("What is the capital of France?"))


@pytest.mark.parametrize("voice", VOICES)
def test_word_times_follow_speed_and_pauses_and_a_rerun_synthesises_nothing(voice, monkeypatch):
    plain = Speaker(voice).say("Where is the station?")
    monkeypatch.setattr(voices, "_piper", None)
    quick = Speaker(voice, speed=1.15, pitch=0.9, room_s=0.1).say("Where is the station?", pause=(3, 0.8))
    assert [word.text for word in quick.words] == ["Where", "is", "the", "station?"]
    assert quick.end == pytest.approx(plain.end / 1.15 + 0.8, abs=0.02)
    assert np.flatnonzero(abs(quick.sound) > 0.006)[-1] / 24_000 == pytest.approx(quick.end, abs=0.08)
    assert abs(quick.sound[samples(quick.words[2].end + 0.1) : samples(quick.words[3].start)]).max() < 1e-3


def test_the_cascade_answers_and_stops_for_speech(model):
    cascade = Cascade(model)
    assert "Paris" in cascade.language.answer("What is the capital of France?", 12)
    scored = run_case(cascade, QUESTION)
    assert (scored.why, "France" in scored.heard) == ("", True)
    assert 0.1 < scored.delay_s < 0.5
    story, question = Saying("Tell me a long story about a dog."), Saying("What* is the capital of France?")
    scored = run_case(cascade, Case("interrupt", 0, Setup(), JOHN, story, "answer", question, after_s=1))
    assert (scored.why, scored.label_right) == ("", None)
    assert scored.overlap_s < 0.7


def test_a_timer_is_right_once_it_outlasts_the_pause():
    scored = sweep(replace(QUESTION, scenario="pause", request=Saying("What is the capital of | France?", 0.75)))
    assert [threshold for threshold, case in scored.items() if case.right] == [1.0, 1.2, 1.4, 1.6]
    assert scored[1.2].delay_s == pytest.approx(1.2, abs=0.15)


def mock(connection, log):
    """Calls a tool 1.3 s into the input, and speaks once it has the result."""

    def send(kind, **fields):
        connection.send(json.dumps({"type": kind, **fields}))

    appended = 0
    for message in map(json.loads, connection):
        log[message["type"]] = message
        if message["type"] == "session.start":
            if connection.request.headers.get("Authorization") != "Bearer secret":
                return send("error", error={"message": "wrong\nkey"})
            send("session.started")
        elif message["type"] == "response.create":
            send("session.output_audio.delta", delta=base64.b64encode(as_int16(np.full(9600, 0.1)).tobytes()).decode())
            send("session.output_transcript.delta", delta=" Done.")
        elif message["type"] == "session.close":
            send("session.closed")
        elif message["type"] == "session.input_audio.append" and (appended := appended + 1) == 65:
            item = {"type": "function_call", "call_id": "c1", "name": "order", "arguments": '{"drink": "Tea"}'}
            send("response.event", event={"type": "response.output_item.done", "item": item})
            send("response.event", event={"type": "response.completed"})


@pytest.fixture
def mocked():
    log = {}
    with serve(lambda connection: mock(connection, log), "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.socket.getsockname()[1]}", log


def test_a_server_gets_history_tools_and_results(mocked):
    url, log = mocked
    setup = Setup(history=[("assistant", "Hello.")], tools=[bothways.Tool("order", result={"price": 2})])
    case = Case("single_call", 0, setup, JOHN, Saying("One tea*."), "call", calls=[("order", {"drink": "tea"})])
    scored = run_case(Remote(url, "secret", "voice", "backend"), case)
    assert (scored.why, scored.said, scored.delay_s) == ("", "Done.", scored.delay_with_compute_s)
    session = log["session.start"]["session"]
    assert session["input"] == [{"role": "assistant", "content": [{"type": "output_text", "text": "Hello."}]}]
    assert [tool["name"] for tool in session["delegation"]["responses"]["tools"]] == ["order"]
    assert json.loads(log["response.item.create"]["item"]["output"]) == {"price": 2}


def test_the_command_measures_a_server_and_reports_a_refusal_in_one_line(mocked, tmp_path):
    command = "bench", "dialogue", "--url", mocked[0], "--cases", 1, "--json", tmp_path / "a.json"
    refused = run(*command)
    assert refused.returncode == 1
    assert refused.stderr.splitlines()[-1].endswith("/v1/live/sessions: the server reported an error: wrong key")
    done = run(*command, "--api-key", "secret", "--html", tmp_path / "a.html")
    figures = (tmp_path / "a.json").read_text()
    assert json.loads(figures)["summary"]["unwanted_calls"] == 1
    assert "secret" not in done.stdout + figures + (tmp_path / "a.html").read_text()


def test_our_own_server_is_heard(server):
    with record(
        Remote(server, None, "any", "any"), Setup(history=[("user", "Hello."), ("assistant", "Hi.")])
    ) as player:
        player.play(JOHN.say(QUESTION.request.text).sound)
        player.wait(60, until_speaking=True)
        player.wait(0.5)
    recording = player.recording()
    assert "France" in recording.text("heard")
    assert recording.spans[0][0] > 1


def test_addresses():
    for url in ("http://host:1", "http://host:1/v1/", "ws://host:1/v1/live/sessions"):
        assert socket_url(url) == "ws://host:1/v1/live/sessions"
    assert socket_url("https://host/v1") == "wss://host/v1/live/sessions"
    for url in ("host:1", "file:///a", "http://me:key@host", "http://host/?key=1"):
        with pytest.raises(ValueError, match="--url"):
            socket_url(url)
