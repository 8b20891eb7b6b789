"""Both protocols and the pacing, with no socket and on a simulated clock."""

import base64
import json
import logging

import numpy as np
import pytest
from conftest import of_type, quiet
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from scripted_call import WEATHER, Client, ScriptedModel, encoded, pitch, samples, tone

from bothways.audio import as_int16
from bothways.clock import EAR_RATE
from bothways.server.formats import Decoder, Encoder, Format
from bothways.server.live import Live
from bothways.server.realtime import Realtime

AUDIO = "session.output_audio.delta"
FORMATS = [
    {"type": "audio/pcmu"},
    {"type": "audio/pcma", "rate": 8000},
    *({"type": "audio/pcm", "rate": rate} for rate in (16_000, 24_000, 44_100, 48_000)),
]


def live(model=None, limits=(), **session):
    client = Client(Live, model, **dict(limits))
    assert client.send("session.start", session=session)[0]["type"] == "session.started"
    return client


def realtime(model=None, **session):
    client = Client(Realtime, model)
    assert client.send("session.update", session=session)[0]["type"] == "session.updated"
    return client


def message(role, text, **fields):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}], **fields}


def spoken(client):
    return [event for event in client.of(AUDIO) if samples([event["delta"]]).any()]


def kinds(events):
    return [event["type"] for event in events]


def outcomes(client):
    return [event["response"]["status"] for event in client.of("response.done")]


# Audio.


@pytest.mark.parametrize("form", FORMATS, ids=str)
def test_pitch_length_and_turn_times_do_not_depend_on_the_format(form):
    client, parsed = live(audio={"format": form}), Format(**form)
    client.append(base64.b64decode(Encoder(parsed).push(np.concatenate([tone(1, 700), quiet(0.5)]))))
    client.wait(2)
    (heard,) = client.of("session.input_transcript.delta")
    assert heard["delta"] == " 700 hertz" and heard["end_ms"] == 1120
    sound = Decoder(parsed).push(b"".join(base64.b64decode(event["delta"]) for event in client.of(AUDIO)))
    loud = np.flatnonzero(np.abs(sound) > 0.05)
    assert (loud[-1] - loud[0]) / EAR_RATE == pytest.approx(0.64, rel=0.01)
    assert pitch(sound[loud[0] : loud[-1]], EAR_RATE) == pytest.approx(440, rel=0.01)


@pytest.mark.parametrize(("kind", "codes"), [("audio/pcmu", b"\xff\x80\x00"), ("audio/pcma", b"\xd5\xaa\x2a")])
def test_g711_has_the_standard_codes_for_silence_and_full_scale(kind, codes):
    for level, code in zip((0, 1, -1), codes, strict=True):
        assert base64.b64decode(Encoder(Format(type=kind)).push(np.full(2400, level, np.float32)))[-1] == code


@pytest.mark.parametrize("form", FORMATS, ids=str)
def test_streamed_pieces_join_without_a_seam(form):
    whole, pieces, sound = Encoder(Format(**form)), Encoder(Format(**form)), tone(9.6)
    joined = b"".join(base64.b64decode(pieces.push(piece)) for piece in sound.reshape(-1, 3840))
    assert joined == base64.b64decode(whole.push(sound))


@settings(max_examples=15)
@given(st.lists(st.sampled_from([0, 1, 333, 4097]), min_size=1, max_size=30))
def test_audio_may_be_cut_anywhere(sizes):
    data, cut, whole = as_int16(tone(1)).tobytes(), live(), live()
    for start, end in zip(np.cumsum([0, *sizes]), [*np.cumsum(sizes), None], strict=True):
        cut.append(data[start:end])
    whole.append(data)
    assert not cut.of("error") and len(cut.call.heard) == 6
    np.testing.assert_allclose(cut.call.heard, whole.call.heard, atol=1e-6)


# Pacing.


@pytest.mark.parametrize("block_s", [0.16, 0.8])
def test_a_microphone_gets_as_much_sound_as_it_sends(block_s):
    client = live(ScriptedModel(block_s))
    client.stream(np.concatenate([tone(0.8), quiet(7.2)]))
    assert len(samples(event["delta"] for event in client.of(AUDIO))) == 8 * 24_000
    assert len(spoken(client)) == 4 and np.diff([event["at"] for event in spoken(client)]) == pytest.approx(block_s)


@pytest.mark.parametrize("way", [Client.stream, Client.append])
def test_the_speaker_is_silent_within_200_ms_of_an_interruption(way):
    client = live(ScriptedModel(reply_blocks=100), bothways_events=True)
    way(client, np.concatenate([tone(0.5), quiet(2), tone(1)]))
    client.wait(3)
    stop = next(e for e in client.of("bothways.event") if e["event"].get("status") == "interrupted")
    decided, played_until, silent_at = stop["at"], 0, 0
    for event in of_type(client.events[: client.events.index(stop)], AUDIO):
        played_until = max(played_until, event["at"]) + len(sound := samples([event["delta"]])) / 24_000
        silent_at = played_until if sound.any() else silent_at
    assert decided > 1.5 and 0 <= silent_at - decided + 1e-6 <= 0.2


def test_audio_queued_before_the_start_leaves_no_delay_behind():
    client = live(ScriptedModel(reply_blocks=100))
    client.send("session.commentary.append", content="Greet the user.")
    client.append(quiet(4))
    client.stream(quiet(1))
    assert client.call.speaking and client.session.line.waiting_s <= 0.32


def test_the_clock_runs_on_when_no_audio_comes():
    client = live(bothways_events=True)
    client.append(tone(0.2))
    client.wait(16)
    assert len(spoken(client)) == 4 and 15 < client.call.blocks * 0.16 < 16.5
    assert client.of("session.usage.updated")[0]["usage"] == {"seconds": 15}


def test_the_gap_counts_from_the_last_word_and_includes_compute():
    client = live(bothways_events=True)
    client.model.on_block = lambda _: setattr(client, "now", client.now + 0.05)
    client.stream(np.concatenate([tone(0.64), quiet(1)]))
    assert [event["seconds"] for event in client.of("bothways.gap")] == [pytest.approx(0.21)]
    assert client.session.service.metrics.registry.get_sample_value("bothways_gap_seconds_count") == 1


@pytest.mark.parametrize("reply_blocks", [0, 1000])
def test_overload_is_announced_bounded_and_recovered_from(reply_blocks):
    client, sent, backlog = live(ScriptedModel(reply_blocks=reply_blocks)), 0, {}
    client.model.on_block = lambda _: setattr(client, "now", client.now + (1.3 if client.now < 60 else 0.3) * 0.16)
    if reply_blocks:
        client.send("session.commentary.append", content="Tell a story.")
    request = Live.parse(json.dumps({"type": "session.input_audio.append", "audio": encoded(quiet(0.04))}))
    while client.now < 63:
        while (sent + 1) * 0.04 <= client.now:
            sent += 1
            client.session.inbox.append((request, sent * 0.04))
        client.now += 0.001
        client.session.turn()
        backlog[client.now] = client.session.line.waiting_s
    (warning, recovery), metrics = client.of("info"), client.session.service.metrics.registry
    assert (warning["code"], recovery["code"]) == ("overloaded", "recovered") and warning["at"] < 5
    assert max(backlog.values()) <= 2.16 and backlog[client.now] <= 0.32
    assert metrics.get_sample_value("bothways_dropped_audio_seconds_total") > 5


def test_limits_on_audio_and_idleness():
    client = live(limits={"ahead_s": 1, "idle_s": 3})
    assert client.append(quiet(1.5))[0]["error"]["code"] == "audio_too_fast"
    client.wait(3.1)
    assert (client.events[-1]["reason"], client.close_code, client.call.closed) == ("expired", 1000, True)


# Live.


def test_live_settings_reach_the_call():
    history = [message("developer", "Be brief."), message("user", "Hi."), {"role": "assistant", "content": "Hello."}]
    history.append(message("developer", "Called tool get_weather with {}"))
    audio = {"output": {"voice": {"id": "second"}, "gain_db": -6}}
    client = live(instructions="You are Ada.", input=history, speech_eagerness="high", audio=audio)
    assert client.call.told == [("rule", "Be brief."), ("user", "Hi."), ("assistant", "Hello.")]
    assert {
        "instructions": "You are Ada.",
        "eagerness": "high",
        "voice": "second",
    }.items() < client.call.options.items()
    (updated,) = client.send(
        "session.update", session={"delegation": {"responses": {"tools": [WEATHER]}}}, event_id="e"
    )
    assert updated["session"]["instructions"] == "You are Ada." and updated["client_event_id"] == "e"
    assert [tool.name for tool in client.call.options["tools"]] == ["get_weather"]
    client.send("bothways.say", text="Hello", interruptible=False)
    client.wait(1)
    assert samples([spoken(client)[0]["delta"]]).max() == pytest.approx(0.15, abs=0.005)
    assert client.of("session.output_transcript.delta")[0]["delta"] == " Hello"


@pytest.mark.parametrize("voice", ["marin", "../voice.onnx", "en_US-john-medium"])
def test_a_voice_that_is_not_on_offer_is_the_default(voice):
    client = live(audio={"output": {"voice": voice}})
    assert client.call.options["voice"] == client.events[0]["session"]["audio"]["output"]["voice"] == "first"


def test_live_muting_and_push_to_talk():
    client = live(bothways_push_to_talk=True)
    client.stream(tone(0.48, 300))
    assert kinds(client.send("session.input_audio.mute")) == ["session.input_audio.muted"]
    client.send("bothways.press")
    client.stream(tone(0.5, 500))
    client.send("session.input_audio.unmute")
    client.append(np.concatenate([tone(0.5, 700), quiet(3)]))
    assert not spoken(client)
    client.send("bothways.release")
    client.wait(0.5)
    assert [event["delta"] for event in client.of("session.input_transcript.delta")] == [" 700 hertz"]
    client.send("bothways.cancel")
    client.wait(1)
    assert 0 < len(spoken(client)) < 4


# Realtime.


def test_a_realtime_call_has_the_documented_order_and_the_sdks_types():
    client = realtime(tools=[WEATHER])
    client.stream(np.concatenate([tone(0.5), quiet(0.5)]))
    (call,) = client.of("response.function_call_arguments.done")
    output = {"type": "function_call_output", "call_id": call["call_id"], "output": '{"degrees": 14}'}
    client.send("conversation.item.create", item=output)
    client.send("response.create", response={"metadata": {"client_event_id": "mine"}})
    client.stream(quiet(1))
    item = ["conversation.item.added", "conversation.item.done"]
    opening = ["response.created", "response.output_item.added", item[0]]
    closing = ["response.output_item.done", item[1], "response.done"]
    assert kinds(client.events) == [
        *("session.created", "session.updated"),
        *(f"input_audio_buffer.{name}" for name in ("speech_started", "speech_stopped", "committed")),
        *item,
        *(f"conversation.item.input_audio_transcription.{name}" for name in ("delta", "completed")),
        *(*opening, "response.function_call_arguments.delta", "response.function_call_arguments.done", *closing),
        *(*item, *opening, "response.content_part.added"),
        *["response.output_audio.delta", "response.output_audio_transcript.delta"] * 4,
        *("response.output_audio.done", "response.output_audio_transcript.done", "response.content_part.done"),
        *closing,
    ]
    assert client.call.told == [("result", {"degrees": 14})]
    assert client.events[-1]["response"]["metadata"] == {"client_event_id": "mine"}
    assert client.events[-1]["response"]["output"][0]["content"][0]["transcript"] == "word0 word1 word2 word3"
    for event in map(TypeAdapter(RealtimeServerEvent).validate_python, client.events):
        assert event.event_id


def test_a_nod_does_not_stop_the_clients_playback_and_an_interruption_does():
    client = realtime(ScriptedModel(reply_blocks=100))
    client.send("response.create")
    client.stream(np.concatenate([quiet(0.64), tone(0.1), quiet(0.54)]))
    assert client.call.told == [("prompt", "Greet the user.")] and not client.of("input_audio_buffer.speech_started")
    assert client.of("conversation.item.input_audio_transcription.completed")
    client.stream(tone(0.5))
    started, done = client.of("input_audio_buffer.speech_started", "response.done")
    assert started["type"].endswith("started") and done["response"]["status_details"]["reason"] == "turn_detected"
    item_id = done["response"]["output"][0]["id"]
    client.send("conversation.item.truncate", item_id=item_id, content_index=0, audio_end_ms=300)
    (retrieved,) = client.send("conversation.item.retrieve", item_id=item_id)
    assert retrieved["item"]["content"][0]["transcript"] == "word0 word1"


def test_cancel_ends_the_response_at_once_and_is_harmless_when_idle():
    client = realtime(ScriptedModel(reply_blocks=100))
    client.send("response.create")
    client.wait(0.5)
    assert client.send("response.create")[0]["error"]["code"] == "conversation_already_has_active_response"
    assert client.send("response.cancel")[-1]["response"]["status_details"]["reason"] == "client_cancelled"
    client.wait(1)
    assert client.events[-1]["type"] == "response.done" and not client.call.speaking
    assert client.send("response.cancel")[0]["error"]["code"] == "response_cancel_not_active"


def test_items_are_history_until_a_response_is_asked_for():
    client = realtime(output_modalities=["text"])
    for role, text in [("system", "Be brief."), ("user", "Hi."), ("assistant", "Hello."), ("user", "And now?")]:
        added, _ = client.send("conversation.item.create", item=message(role, text, id=text))
        assert added["item"]["id"] == text
    client.wait(2)
    assert not client.of("response.created")
    client.send("conversation.item.delete", item_id="Hi.")
    client.send("conversation.item.create", item=message("user", "Hi!", id="Hi."))
    client.send("response.create")
    client.wait(2)
    assert client.call.told == [("rule", "Be brief."), ("user", "Hi."), ("assistant", "Hello."), ("typed", "And now?")]
    assert client.of("response.output_text.done")[0]["text"] and not client.of("response.output_audio.delta")


@pytest.mark.parametrize("late_s", [0, 0.3, 2])
def test_a_result_is_spoken_once_however_late_the_response_is_asked_for(late_s):
    client = realtime(tools=[WEATHER])
    client.stream(np.concatenate([tone(0.5), quiet(0.5)]))
    client.send("conversation.item.create", item={"type": "function_call_output", "call_id": "call_1", "output": "14"})
    client.stream(quiet(late_s))
    client.send("response.create", response={"metadata": {"asked": "yes"}})
    client.stream(quiet(8))
    assert len(client.of("response.output_audio.done")) == 1 and not client.of("error")
    assert client.of("response.done")[-1]["response"]["metadata"] == {"asked": "yes"}


@pytest.mark.parametrize("afterwards", [quiet(0), quiet(2)], ids=["stops sending", "sends on"])
def test_manual_turns(afterwards):
    client = realtime(audio={"input": {"turn_detection": None}})
    assert client.send("input_audio_buffer.commit")[0]["error"]["code"] == "input_audio_buffer_commit_empty"
    client.stream(tone(0.5, 300))
    client.send("input_audio_buffer.clear")
    client.wait(1)
    client.stream(np.concatenate([tone(0.5, 700), quiet(2)]))
    client.send("input_audio_buffer.commit")
    client.wait(0.3)
    assert not client.of("response.created", "input_audio_buffer.speech_started")
    client.send("response.create")
    client.stream(afterwards)
    client.wait(2)
    (heard,) = client.of("conversation.item.input_audio_transcription.completed")
    assert (heard["transcript"], heard["item_id"]) == (
        "700 hertz",
        client.of("input_audio_buffer.committed")[0]["item_id"],
    )
    assert outcomes(client) == ["completed"] and len(client.of("response.output_audio.delta")) == 4


def test_a_recording_that_the_model_answers_by_itself_is_not_answered_again():
    client = realtime()
    client.append(np.concatenate([tone(0.5), quiet(0.5)]))
    client.send("input_audio_buffer.commit")
    client.send("response.create")
    client.wait(8)
    assert len(client.of("response.output_audio.done")) == 1 and not client.of("error") and not client.call.told


def test_the_wrappers_of_pipecat_and_livekit_are_taken_off():
    turns = json.dumps(
        [{"role": "assistant", "content": "Hi."}, {"role": "tool"}, {"role": "user", "content": "Well?"}]
    )
    client = realtime(instructions="Be brief.")
    saved = message("user", f"\n  This is a previously saved conversation. Please go on.\n\n{turns}\n\nThe end.")
    client.send("conversation.item.create", item=saved)
    client.send("response.create", response={"instructions": "Be brief.\nSmile."})
    assert client.call.told == [("assistant", "Hi."), ("typed", "Well?"), ("prompt", "Smile.")]
    client, ask = live(), "Do not wait for the caller to speak first. After that, pause and listen."
    for lead in ("Immediately follow the instruction below.", "Reply to the caller now, don't repeat what they said."):
        client.send("session.commentary.append", content=f"{lead} {ask}\n\nHello.")
    assert client.call.told == [("prompt", "Hello."), ("typed", "Hello.")]


def test_each_direction_has_its_own_format_and_updates_are_sparse():
    client = realtime(audio={"input": {"format": {"type": "audio/pcmu"}}}, instructions="You are Ada.")
    (updated,) = client.send("session.update", session={"audio": {"output": {"format": {"type": "audio/pcma"}}}})
    assert updated["session"]["audio"]["input"]["format"]["type"] == "audio/pcmu"
    assert client.send("session.update", session={"instructions": "long " * 2000})[0]["type"] == "error"
    assert client.send("session.update", session={})[0]["session"]["instructions"] == "You are Ada."
    client.send("bothways.say", text="Hello")
    client.wait(1)
    assert [len(base64.b64decode(event["delta"])) for event in client.of("response.output_audio.delta")] == [1280]


# Bad input.

MCP = {"type": "mcp", "server_label": "mine", "server_url": "http://tools.example/mcp"}
REMOTE_SCHEMA = WEATHER | {"parameters": {"properties": {"city": {"$ref": "http://tools.example/city.json"}}}}
MALFORMED = ["", "not json", "[]", "[" * 5000, '{"type": 3}', b"\xff\x00", '{"type": "\\ud800"}', " " * (5 << 20)]
REFUSED = {
    Live: [
        {"type": "session.start", "session": {}},
        {"type": "decision.create"},
        {"type": "session.input_audio.append", "audio": "@@@"},
        {"type": "session.commentary.append", "content": None},
        {"type": "session.thinking.append", "content": "word " * 50_000},
        {"type": "response.item.create", "item": {"type": "function_call_output", "call_id": "x", "output": ""}},
        {"type": "session.update", "session": {"store": True}},
        {"type": "session.update", "session": {"delegation": {"type": "decisions"}}},
        {"type": "session.update", "session": {"delegation": {"responses": {"tools": [MCP]}}}},
        {"type": "session.update", "session": {"audio": {"format": {"type": "audio/pcmu", "rate": 16_000}}}},
        {"type": "session.update", "session": {"audio": {"format": {"rate": 1}}}},
        {"type": "bothways.press"},
    ],
    Realtime: [
        {"type": "output_audio_buffer.clear"},
        {"type": "input_audio_buffer.append", "audio": "é"},
        {"type": "session.update", "session": {"tools": [MCP]}},
        {"type": "session.update", "session": {"tools": [REMOTE_SCHEMA]}},
        {"type": "session.update", "session": {"tools": [WEATHER | {"parameters": {"title": "x" * 70_000}}]}},
        {"type": "session.update", "session": {"type": "transcription"}},
        {"type": "session.update", "session": {"input_audio_format": "g711_ulaw"}},
        {"type": "session.update", "session": {"audio": {"input": {"format": {"type": "audio/opus"}}}}},
        {"type": "response.create", "response": {"conversation": "none"}},
        {"type": "conversation.item.create", "item": {"role": "user", "content": [{"type": "input_image"}]}},
        {"type": "conversation.item.truncate", "item_id": "x", "audio_end_ms": 1},
        {"type": "conversation.item.retrieve", "item_id": "x"},
        {"type": "bothways.say", "text": " "},
    ],
}
OPEN = {Live: live, Realtime: realtime}


@pytest.mark.parametrize("kind", OPEN)
def test_a_bad_message_gets_one_error_and_the_call_goes_on(kind):
    client = OPEN[kind]()
    for text in MALFORMED:
        assert kinds(client.raw(text)) == ["error"], text[:40]
    for event in REFUSED[kind]:
        (refusal,) = client.raw(json.dumps(event | {"event_id": "mine"}))
        assert refusal["error"][kind.CAUSE] == "mine" and refusal["error"]["type"] == "invalid_request_error"
    client.stream(np.concatenate([tone(0.5), quiet(0.5)]))
    assert client.call.speaking


def test_live_needs_its_start_and_a_refused_one_can_be_tried_again():
    client = Client(Live)
    assert "session.start first" in client.append(quiet(0.01))[0]["error"]["message"]
    assert kinds(client.send("session.start", session={"instructions": "long " * 2000})) == ["error"]
    assert kinds(client.send("session.start", session={})) == ["session.started"]
    assert client.send("session.close")[-1]["reason"] == "close_requested"


JUNK = [None, True, -1, 1e300, 2**70, "", "x", "\0", [], [[]], {}, {"type": {}}, [{"type": []}], "call_1"]


def valid_events(client, random):
    ids = [event["item"]["id"] for event in client.events if "item" in event] or ["none"]
    item_id = ids[random.integers(len(ids))]
    result = {"type": "function_call_output", "call_id": f"call_{random.integers(3)}", "output": "{}"}
    items = [result, *(message(role, "Hi.", id=f"m{random.integers(9)}") for role in ("user", "assistant", "system"))]
    sounds = [encoded(tone(0.4)), encoded(quiet(0.4)), encoded(b"\1")]
    tools, flag = {"tools": [WEATHER][: random.integers(2)], "tool_choice": "auto"}, bool(random.integers(2))
    if isinstance(client.session, Live):
        settings = {"delegation": {"responses": tools}, "bothways_push_to_talk": flag, "audio": {"format": FORMATS[3]}}
        bare = "response.create session.input_audio.mute session.input_audio.unmute bothways.press bothways.release"
        events = [{"type": "session.commentary.append", "content": "Hi."}, {"type": "bothways.cancel"}]
        events += [{"type": "response.item.create", "item": item} for item in items]
        events += [{"type": "session.input_audio.append", "audio": sound} for sound in sounds]
    else:
        settings = tools | {"audio": {"input": {"turn_detection": {"type": "server_vad"} if flag else None}}}
        bare = "response.create response.create response.cancel input_audio_buffer.commit input_audio_buffer.clear"
        events = [{"type": f"conversation.item.{verb}", "item_id": item_id} for verb in ("delete", "retrieve")]
        events += [{"type": "conversation.item.truncate", "item_id": item_id, "audio_end_ms": 100}]
        events += [{"type": "conversation.item.create", "item": item} for item in items]
        events += [{"type": "input_audio_buffer.append", "audio": sound} for sound in sounds]
    events += [{"type": "session.update", "session": settings}, {"type": "bothways.say", "text": "Hi."}]
    return events + [{"type": name} for name in bare.split()]


def damaged(value, random):
    if isinstance(value, dict | list) and value and random.random() < 0.75:
        value = value.copy()
        key = (list(value) if isinstance(value, dict) else range(len(value)))[random.integers(len(value))]
        value[key] = damaged(value[key], random)
        return value
    return JUNK[random.integers(len(JUNK))]


@pytest.mark.parametrize("kind", OPEN)
@pytest.mark.parametrize("seed", range(3))
def test_fuzzed_events_never_break_a_session_or_its_order(kind, seed):
    client, random = OPEN[kind](), np.random.default_rng(seed)
    for _ in range(400):
        event = random.choice(valid_events(client, random))
        client.raw(json.dumps(damaged(event, random) if random.random() < 0.3 else event))
        client.wait(random.choice([0, 0, 0.1, 0.5]))
    assert not client.session.closed
    is_open = False
    for name in kinds(client.events) if kind is Realtime else ():
        assert not name.startswith("response.") or is_open != (name == "response.created")
        is_open = name == "response.created" or (is_open and name != "response.done")
    speech = kinds(client.of("input_audio_buffer.speech_started", "input_audio_buffer.speech_stopped"))
    assert all(name.endswith(("started", "stopped")[index % 2]) for index, name in enumerate(speech))


def test_a_failure_is_logged_without_what_was_said(caplog):
    def fail(calls):
        raise KeyError(calls[0].told)

    client, secret = live(ScriptedModel(on_block=fail)), "my pin is " + "4321"
    with caplog.at_level(logging.INFO, "bothways.server"):
        client.send("response.item.create", item=message("user", secret))
        client.wait(1)
    assert (client.events[-1]["error"]["code"], client.close_code) == ("server_error", 1011)
    assert [json.loads(line)["event"] for line in caplog.messages] == ["call_failed", "call_ended"]
    assert secret not in caplog.text
