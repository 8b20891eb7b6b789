import base64
import json
import time
from contextlib import ExitStack

import numpy as np
import pytest
from conftest import of_type, quiet
from openai import OpenAI
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from bothways.audio import as_int16
from bothways.server.guard import may_talk
from bothways.server.live import Session

WEATHER = {
    "type": "function",
    "name": "get_weather",
    "description": "Get the weather",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}


def appended(sound, size=4097):
    data = as_int16(sound).tobytes()
    pieces = (base64.b64encode(data[at : at + size]).decode() for at in range(0, len(data), size))
    return [{"type": "session.input_audio.append", "audio": piece} for piece in pieces]


def socket(server, **options):
    return connect(server.replace("http", "ws") + "/v1/live/sessions", **options)


def test_the_stock_sdk_holds_a_conversation_with_its_own_tool(server, say):
    delegation = {"type": "responses", "responses": {"model": "any", "tools": [WEATHER]}}
    heard = said = ""
    loudest, arguments = 0, None
    with OpenAI(base_url=server + "/v1", api_key="none").live.connect() as live:
        live.send({"type": "session.start", "session": {"model": "gpt-live-1", "delegation": delegation}})
        assert live.recv().type == "session.started"
        for message in appended(np.concatenate([say("What's the weather in Paris?"), quiet(1)])):
            live.send(message)
        for _ in range(400):
            event = live.recv()
            if event.type == "session.input_transcript.delta":
                heard += event.delta
            elif event.type == "session.output_audio.delta":
                loudest = max(loudest, np.frombuffer(base64.b64decode(event.delta), "<i2").max())
            elif event.type == "response.event" and (item := event.to_dict()["event"].get("item")):
                arguments = json.loads(item["arguments"])
                output = {"type": "function_call_output", "call_id": item["call_id"], "output": '{"degrees": 14}'}
                live.send({"type": "response.item.create", "item": output})
                live.send({"type": "response.create"})
            elif event.type == "session.output_transcript.delta":
                said += event.delta
                if "14" in event.delta:
                    live.send({"type": "session.close"})
            elif event.type in ("session.closed", "error"):
                break
    assert (event.type, event.reason) == ("session.closed", "close_requested")
    assert "weather in Paris" in heard and arguments == {"city": "paris"} and "14" in said and loudest > 3000


@pytest.mark.parametrize(
    "message",
    [
        *("", "not json", "[]", "[" * 5000, '{"type": 3}', b"\xff\x00", '{"type": "session.update"}'),
        '{"type": "session.start", "session": {}}',
        '{"type": "session.input_audio.append", "audio": "@@@"}',
        '{"type": "session.commentary.append", "content": null}',
        json.dumps({"type": "session.thinking.append", "content": "word " * 50_000}),
        '{"type": "response.item.create", "item": {"type": "function_call_output", "call_id": "x", "output": ""}}',
    ],
    ids=lambda message: str(message)[:40],
)
def test_a_bad_message_gets_an_error_and_the_session_goes_on(model, message):
    session = Session(model, None)
    assert next(session.receive('{"type": "session.start", "session": {}}'))["type"] == "session.started"
    assert [reply["type"] for reply in session.receive(message)] == ["error"]
    assert [reply["type"] for reply in session.silence()] == ["session.output_audio.delta"]


def test_another_rate_muting_and_acknowledgements(model, say):
    session = Session(model, None)

    def send(*messages):
        return [reply for message in messages for reply in session.receive(json.dumps(message))]

    assert "session.start first" in send(*appended(quiet(0.01)))[0]["error"]["message"]
    send({"type": "session.start", "session": {"audio": {"format": {"type": "audio/pcm", "rate": 16_000}}}})
    (muted,) = send({"type": "session.input_audio.mute", "event_id": "e1"})
    assert (muted["type"], muted["client_event_id"]) == ("session.input_audio.muted", "e1")
    replies = send(*appended(np.concatenate([say("Hello there."), quiet(1)])))
    assert {base64.b64decode(reply["delta"]) for reply in replies} == {bytes(2 * 2560)}
    replies = send({"type": "session.commentary.append", "content": "Greet the user."}, *appended(quiet(1)))
    assert replies[0]["type"] == "session.commentary.appended" and of_type(replies, "session.output_transcript.delta")


def test_a_caller_past_capacity_is_told_and_slots_come_back(server):
    def first_event(connection):
        connection.send('{"type": "session.start", "session": {}}')
        return json.loads(connection.recv(30))["type"]

    for _ in range(2):
        time.sleep(1)
        with ExitStack() as stack:
            assert [first_event(stack.enter_context(socket(server))) for _ in range(2)] == ["session.started"] * 2
            assert json.loads(stack.enter_context(socket(server)).recv(30))["error"]["code"] == "server_busy"


def test_a_page_from_elsewhere_is_refused(server):
    with pytest.raises(InvalidStatus, match="403"), socket(server, origin="http://other.example"):
        pass


@pytest.mark.parametrize(
    ("headers", "key", "allowed"),
    [
        ({"host": "localhost:8000", "origin": "http://localhost:8000"}, None, True),
        ({"host": "[::1]:8000"}, None, True),
        ({"host": "localhost:8000", "origin": "http://localhost:9000"}, None, False),
        ({"host": "localhost:8000", "origin": "null"}, None, False),
        ({"host": "other.example:8000", "origin": "http://other.example:8000"}, None, False),
        ({"host": "localhost:8000"}, "k", False),
        ({"authorization": "Bearer wrong"}, "k", False),
        ({"authorization": "Bearer k"}, "k", True),
        ({"sec-websocket-protocol": "live, openai-insecure-api-key.k"}, "k", True),
    ],
)
def test_who_may_talk(headers, key, allowed):
    assert may_talk(headers, key) == allowed
