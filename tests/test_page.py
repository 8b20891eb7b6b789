"""The page in headless Chromium, with a recording as the microphone."""

import json
import shutil
import wave
from contextlib import contextmanager
from datetime import datetime

import numpy as np
import pytest
from conftest import of_type, quiet
from playwright.sync_api import expect, sync_playwright
from scripted_call import ScriptedModel, pitch, tone
from test_server import eventually, serving, started

from bothways.audio import Resampler, write_wav
from bothways.corpus.records import events_in
from bothways.ears.mel import log_mel
from bothways.show import files as scenes
from bothways.tools.home import Home

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
TAPS = """
    window.played = [];
    const start = AudioBufferSourceNode.prototype.start;
    AudioBufferSourceNode.prototype.start = function (when) {
        window.rate = this.buffer.sampleRate;
        played.push(Array.from(this.buffer.getChannelData(0)));
        start.call(this, when);
    };
    window.WebSocket = class extends WebSocket {
        constructor(...given) { super(...given); window.socket = this; }
    };
"""
FAKE_MICROPHONE = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
expect.set_options(timeout=40_000)


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium


@contextmanager
def opened(chromium, server, flags=FAKE_MICROPHONE):
    with chromium.launch(executable_path=CHROMIUM, args=flags) as browser:
        page, problems = browser.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: "Security Policy" in message.text and problems.append(message.text))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or problems.append(request.url))
        page.add_init_script(TAPS)
        page.goto(server)
        yield page
        assert not problems


def playing(folder, *sounds):
    write_wav(folder / "mic.wav", sounds, 1)
    return [*FAKE_MICROPHONE, f"--use-file-for-fake-audio-capture={folder / 'mic.wav'}%noloop"]


def says(page, words):
    expect(page.locator("#status")).to_contain_text(words)


def choose(page, **settings):
    if not page.is_visible("#settings"):
        page.click("#open-settings")
    for name, value in settings.items():
        (page.fill if name in ("instructions", "own") else page.select_option)(f"[name={name}]", value)
    page.click("#choices .primary")


def test_the_page_hears_a_request_shows_the_call_and_plays_the_answer(chromium, server, say, model, tmp_path):
    with opened(chromium, server, playing(tmp_path, quiet(2), say("Turn on the kitchen lights."), quiet(30))) as page:
        page.keyboard.press("Enter")
        expect(page.locator("#log .assistant").last).to_contain_text("lights are on.")
        expect(page.locator("#log .user")).to_contain_text("kitchen lights")
        expect(page.locator("#log .call")).to_contain_text('set_lights(state: "on", room: "kitchen") →')
        expect(page.locator("#rooms .on")).to_contain_text("kitchen")
        page.wait_for_timeout(1000)
        played = Resampler(page.evaluate("rate"), 16_000).push(np.array(page.evaluate("played.flat()"), np.float32))
    mel = log_mel(played[: len(played) // 320 * 320])
    assert "kitchen lights are on" in model.reader.text(model.reader.read(model.reader.encode(mel)))


def test_a_call_shows_its_gap_and_is_saved_so_that_show_opens_it(chromium, tmp_path):
    microphone = playing(tmp_path, quiet(1.5), tone(0.25, 1000), quiet(30))
    with serving(ScriptedModel(reply_blocks=6)) as (url, _), opened(chromium, url, microphone) as page:
        page.keyboard.press("Enter")
        expect(page.locator("#log .assistant")).to_contain_text("word5")
        expect(page.locator("#log .user")).to_have_text("1000 hertz")
        gap = page.inner_text("#log .assistant small")
        expect(page.locator("#gaps")).to_have_text(f"Median gap {gap}")
        page.wait_for_timeout(800)
        page.keyboard.press("Enter")
        says(page, "The call has ended.")
        for button in ("#save-sound", "#save-events"):
            with page.expect_download() as download:
                page.press(button, "Enter")
            download.value.save_as(saved := tmp_path / download.value.suggested_filename)
    with wave.open(str(saved.with_suffix(".wav"))) as file:
        rate, stereo = file.getframerate(), np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, 2)
    assert [round(pitch(channel, rate), -1) for channel in stereo.T] == [440, 1000]
    assistant, user = (np.flatnonzero(np.abs(channel) > 3000) / rate for channel in stereo.T)
    events, scene = events_in(saved), scenes.read(saved)
    assert user[0] < of_type(events, "heard")[0]["t"] <= assistant[0]
    assert abs(of_type(events, "gap")[0]["seconds"] - float(gap.removesuffix(" s"))) < 0.006
    assert scene.assistant.any() and scene.user.any()
    assert [word.text for reply in scene.dialogue.assistant for word in reply.words] == [f"word{n}" for n in range(6)]


def test_settings_open_a_call_and_change_it_and_typed_text_stays_text(chromium):
    model, markup = ScriptedModel(), "<b>bold</b><img src=x>"
    with serving(model) as (url, _), opened(chromium, url, ["--use-fake-ui-for-media-stream=deny"]) as page:
        page.click("#talk")
        says(page, "or type below")
        choose(page, voice="second", eagerness="low", instructions="x" * 6000)
        page.fill("#typed", markup)
        page.press("#typed", "Enter")
        says(page, "The settings were refused: the instructions are too long")
        choose(page, instructions="Be brief.")
        page.press("#typed", "Enter")
        expect(page.locator("#log .assistant")).to_contain_text("word3")
        expect(page.locator("#log .user")).to_have_text(markup)
        (call,) = model.calls
        assert call.told == [("typed", markup)]
        assert {"voice": "second", "eagerness": "low", "instructions": "Be brief."}.items() <= call.options.items()

        for own, refusal in (("[{", "not valid JSON"), ('[{"name": "a b"}]', "name: must be 1 to 64 letters")):
            choose(page, tools="own", own=own)
            expect(page.locator("#refusal")).to_contain_text(refusal)
        choose(page, own=json.dumps([{"name": "get_weather", "result": markup}]), eagerness="high")
        expect(page.locator("#settings")).to_be_hidden()
        page.fill("#typed", "And the weather?")
        page.press("#typed", "Enter")
        expect(page.locator("#log .assistant")).to_have_count(2)
        expect(page.locator("#log .call")).to_have_text('get_weather(city: "paris")')
        assert call.told[-1] == ("result", markup) and call.options["eagerness"] == "high"
        expect(page.locator("#log :is(b, img)")).to_have_count(0)

        choose(page, tools="server")
        says(page, "come back with the next call")
        page.click("#talk")
        page.fill("#typed", "Hello")
        page.press("#typed", "Enter")
        expect(page.locator("#log .user")).to_have_text(["Hello"])
        assert model.calls[1].options["tools"] is None and model.calls[1].options["seed"] != call.options["seed"]


def test_push_to_talk_sends_only_what_is_said_while_the_button_is_held(chromium, tmp_path):
    model = ScriptedModel(reply_blocks=1000)
    with serving(model) as (url, _), opened(chromium, url, playing(tmp_path, tone(90, 1000))) as page:
        choose(page, turns="button")
        page.click("#talk")
        expect(page.locator("#hold")).to_be_focused()
        eventually(lambda: model.calls[0].blocks > 5)
        assert not np.any(model.calls[0].heard[:5])
        for down, up in (
            (page.keyboard.down, page.keyboard.up),
            (lambda _: page.mouse.down(), lambda _: page.mouse.up()),
        ):
            page.hover("#hold")
            down(" ")
            expect(page.locator("#hearing")).to_have_text("1000 hertz")
            up(" ")
            expect(page.locator("#log .assistant:not(.cut)")).to_contain_text("word1")
            page.keyboard.press("Escape")
            expect(page.locator("#log .assistant:not(.cut)")).to_have_count(0)
        expect(page.locator("#log .user")).to_have_count(2)


def test_each_failure_is_explained(chromium):
    with opened(chromium, "about:blank") as page:
        with serving(calls=1, key="s3cret+key") as (url, engine):
            page.goto(url)
            says(page, "needs its key")
            page.goto(f"{url}/#key=s3cret+key")
            with started(url, additional_headers={"Authorization": "Bearer s3cret+key"}):
                page.click("#talk")
                says(page, "The server is busy")
            eventually(lambda: not engine.calls)
            for stop, words in (
                (lambda: page.evaluate("socket.close()"), "was lost"),
                (engine.hang_up, "server ended"),
            ):
                page.click("#talk")
                says(page, "Listening")
                stop()
                says(page, words)
                eventually(lambda: not engine.calls)
            for name, words in (("NotAllowedError", "is blocked"), ("NotFoundError", "No microphone was found")):
                page.evaluate(f"navigator.mediaDevices.getUserMedia = () => Promise.reject({{name: '{name}'}}); 0")
                page.click("#talk")
                says(page, words)
            page.evaluate("navigator.mediaDevices.getUserMedia = undefined")
            page.click("#talk")
            says(page, "gives pages no microphone")
        page.click("#talk")
        says(page, "Cannot reach the server")


def test_each_change_to_the_home_and_the_car_comes_into_view_on_a_phone(chromium):
    home = Home(lambda: datetime(2026, 3, 2, 15, 5))
    changes = [
        ("set_color", ("red", "office"), "office", "red, 100%"),
        ("set_reminder", ("<i>stretch</i>", 4), "reminders", "<i>stretch</i> at 4 PM"),
        ("set_blinds", ("half", "kitchen"), "kitchen", "off, blinds 50% open"),
        ("set_window", ("open", "rear"), "rear left window", "open"),
        ("set_alarm", (7,), "alarm", "7 AM"),
        ("unlock_door", ("back",), "back door", "unlocked"),
        ("set_seat_heating", ("high",), "driver seat", "heat high"),
        ("move_seat", ("back",), "driver seat", "heat high, back 1"),
        ("set_defrost", ("on",), "defrost", "front, rear"),
        ("add_item", ("milk",), "shopping", "milk"),
    ]
    show = "async (state) => (await import('./home.js')).showHome(state)"
    with serving() as (url, _), opened(chromium, url) as page:
        page.set_viewport_size({"width": 360, "height": 700})
        page.evaluate(show, home.state())
        for name, arguments, tile, text in changes:
            getattr(home, name)(*arguments)
            page.evaluate(show, home.state())
            value = page.locator("#home li", has_text=tile).locator("b")
            expect(value).to_have_text(text)
            expect(value).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
