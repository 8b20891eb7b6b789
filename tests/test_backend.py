import json
import socket
import threading
import time

import pytest
from chat_servers import DROP, HANG, Scripted, tool_call
from hypothesis import given
from hypothesis import strategies as st

from bothways import tool
from bothways.tools import backend
from bothways.tools.backend import Backend, BackendError
from bothways.tools.speakable import Speakable

QUESTION = [{"role": "user", "content": "what is the capital of france"}]


@tool
def weather(city: str, days: int = 1) -> str:
    """The weather in a city."""
    raise AssertionError("the back end runs no tool itself")


def spoken(pieces):
    speakable = Speakable()
    return "".join(map(speakable.push, pieces)) + speakable.end()


def finished(url, tools=(), **options):
    answer = Backend(url, **options).ask(QUESTION, tools)
    answer.wait()
    return answer


WRITTEN = {
    "It's **very** _cold_: -5°C, or ~~hot~~ *so* they say.": "It's very cold: -5°C, or hot so they say.",
    "2 * 3 = 6, 2*3 < 7, and $4.50 is 10% of C# in my_file.": "2 * 3 = 6, 2*3 < 7, and $4.50 is 10% of C# in my_file.",
    "<think>\nThey want ```x```.\n</think>\n\nParis.": "Paris.",
    "Yes<think>hm</think>indeed <think>never closed": "Yes indeed",
    "Run `ls` so:\n```sh\nls -l\n```\nThat's all.": "Run ls so: That's all.",
    "See [the site](https://a.org/b_(c)) or https://a.org/x?y=1. Or (www.a.org), ok": "See the site or. Or, ok",
    "## Steps\n\n- Boil water  \n* Add **tea**\n1. Wait\n---\nDone": "Steps. Boil water. Add tea. 1. Wait. Done",
    "| City | Heat |\n|---|:---:|\n| Oslo | 3 |": "City, Heat. Oslo, 3.",
    "Great 👍🏽 job❤️! 👨‍👩‍👧 Café<br><|im_end|>": "Great job! Café",
    "42.": "42.",
}


@pytest.mark.parametrize("text", WRITTEN)
def test_markup_is_dropped_and_the_rest_is_kept(text):
    assert spoken([text]) == spoken(text) == WRITTEN[text]


@given(st.lists(st.sampled_from([*WRITTEN, *" \n`*<>-|.a", "<think>", "</think>", "```"])).map("".join), st.data())
def test_the_words_do_not_depend_on_where_the_stream_is_cut(text, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    assert spoken(text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)) == spoken([text]) == spoken(text)


def test_whole_words_arrive_while_the_server_is_still_writing():
    go_on = threading.Event()
    with Scripted(["It is Pa", go_on, "ris."]) as server:
        rules = {"role": "system", "content": "Your name is Marta."}
        answer, text = Backend(server.url.removesuffix("/v1")).ask([rules, *QUESTION]), ""
        while len(text := text + answer.take_text()) < len("It is"):
            time.sleep(0.005)
        assert (text, answer.done) == ("It is", False)
        go_on.set()
        answer.wait()
    assert (answer.take_text(), answer.take_text(), answer.done, answer.error) == (" Paris.", "", True, None)
    system = {"role": "system", "content": f"{backend.SPOKEN}\n\nYour name is Marta."}
    assert server.bodies == [{"model": "first", "messages": [system, *QUESTION], "stream": True}]


@pytest.mark.parametrize("second_index", [0, 1])
def test_it_is_asked_again_once_every_output_is_given(second_index):
    calls = tool_call("weather", '{"city":"Oslo","days":null}') + tool_call(
        "weather", '{"city":"Rome"}', second_index, "b"
    )
    with Scripted(["One moment.", *calls], ["Rome is warmer."]) as server:
        answer = finished(server.url, [weather])
        oslo, rome = answer.take_requests()
        assert (oslo.name, oslo.arguments, rome.arguments) == ("weather", {"city": "Oslo"}, {"city": "Rome"})
        answer.give(rome.id, {"celsius": 20})
        with pytest.raises(ValueError, match="no open request"):
            answer.give(rome.id, "again")
        answer.wait()
        assert (answer.done, answer.take_requests(), len(server.bodies)) == (False, [], 1)
        answer.give(oslo.id, "cold")
        answer.wait()
    assert (answer.take_text(), answer.done, answer.error) == ("One moment. Rome is warmer.", True, None)
    asked, *results = server.bodies[1]["messages"][2:]
    assert [call["id"] for call in asked["tool_calls"]] == [oslo.id, rome.id]
    assert [(r["tool_call_id"], r["content"]) for r in results] == [(oslo.id, "cold"), (rome.id, '{"celsius":20}')]
    assert server.bodies[1]["tools"][0]["function"]["parameters"] == weather.parameters


@pytest.mark.parametrize(
    ("name", "arguments", "problem"),
    [
        ("launch", "{}", "no tool named 'launch'"),
        ("weather", '{"city": "Os', "not valid JSON"),
        ("weather", '["Oslo"]', "JSON object"),
        ("weather", '{"city": 7}', "city"),
    ],
)
def test_a_call_that_cannot_run_goes_back_as_an_error_for_a_few_rounds(name, arguments, problem):
    with Scripted(tool_call(name, arguments)) as server:
        answer = finished(server.url, [weather])
    assert (answer.take_requests(), answer.error) == ([], "the back end took too many steps")
    assert len(server.bodies) == backend.MOST_ROUNDS
    assert problem in json.loads(server.bodies[1]["messages"][-1]["content"])["error"]


@pytest.mark.parametrize(
    ("script", "limit", "text", "error"),
    [
        ([HANG], "FIRST_TOKEN_S", "", "took too long"),
        (["It is Pa", HANG], "STALL_S", "It is", "stopped answering"),
        ([{"reasoning_content": "hm"}, HANG], "ROUND_S", "", "stopped answering"),
        (["It is Pa", DROP], None, "It is", "stopped answering"),
        (["<think>hm</think> 🙂"], None, "", "gave no answer"),
        ([b"<html>"], None, "", "gave a broken answer"),
        (500, None, "", "gave error 500"),
        (401, None, "", "did not accept the key"),
    ],
)
def test_a_failure_ends_it_with_a_reason_to_speak(monkeypatch, caplog, script, limit, text, error):
    if limit:
        monkeypatch.setattr(backend, limit, 0.3)
    with Scripted(script) as server:
        answer = finished(server.url, key="s3cret", model="any")
    assert (answer.take_text(), answer.done, answer.error) == (text, True, f"the back end {error}")
    assert "s3cret" not in caplog.text


def test_a_dead_server():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert finished(url).error == "the back end cannot be reached"
        with pytest.raises(BackendError, match="cannot be reached"):
            Backend(url).complete(QUESTION)


def test_cancel_closes_the_stream():
    with Scripted(["It is Pa", HANG]) as server:
        answer = Backend(server.url).ask(QUESTION)
        assert server.hanging.wait(60)
        answer.cancel()
        assert server.hung_up.wait(backend.STALL_S / 2)
    answer.wait()
    assert (answer.take_text(), answer.done, answer.error) == ("", True, None)


@pytest.mark.parametrize(("sentence", "words"), [("One two three four five six seven. ", 182), ("and on ", 220)])
def test_a_long_answer_is_cut_at_a_sentence_if_it_has_any(sentence, words):
    with Scripted([sentence * 200, HANG]) as server:
        answer = finished(server.url)
    assert (len(answer.take_text().split()), answer.error) == (words, None)


@pytest.mark.parametrize("own", ["", "ours"])
def test_only_our_own_key_is_sent(monkeypatch, own):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "theirs")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer theirs\nX-Key: theirs")
    monkeypatch.setenv("BOTHWAYS_BACKEND_KEY", own)
    with Scripted(["Paris."]) as server:
        assert finished(server.url).take_text() == "Paris."
    assert [headers["Authorization"] for headers in server.headers] == [f"Bearer {own or 'no-key'}"] * 2
    assert not any("theirs" in str(headers) for headers in server.headers)


@pytest.mark.parametrize("url", ["localhost:11434", "", "http://"])
def test_an_address_without_a_scheme_or_host_is_refused(url):
    with pytest.raises(ValueError, match="such as http"):
        Backend(url)


def test_complete_gives_one_round_as_it_was_written():
    calls = tool_call("weather", '{"city":"Oslo"}') + tool_call("launch", "{}", 1, "b")
    with Scripted(["**Sure**", *calls]) as server:
        completion = Backend(server.url, "second").complete(QUESTION, [weather])
    assert (completion.text, completion.refused) == ("**Sure**", ["there is no tool named 'launch'"])
    assert [(request.name, request.arguments) for request in completion.requests] == [("weather", {"city": "Oslo"})]
    assert (server.bodies[0]["model"], server.bodies[0]["messages"]) == ("second", QUESTION)
