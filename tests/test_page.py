"""The page in headless Chromium, with a recording as the microphone."""

import shutil
from contextlib import contextmanager
from datetime import datetime
from importlib.resources import files

import numpy as np
import pytest
from conftest import quiet
from playwright.sync_api import expect, sync_playwright

from bothways.audio import Resampler, write_wav
from bothways.ears.mel import log_mel
from bothways.tools.home import Home

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
KEEP_WHAT_IS_PLAYED = """
    window.played = [];
    const start = AudioBufferSourceNode.prototype.start;
    AudioBufferSourceNode.prototype.start = function (when) {
        window.rate = this.buffer.sampleRate;
        played.push(Array.from(this.buffer.getChannelData(0)));
        start.call(this, when);
    };
"""


@contextmanager
def opened(server, *flags, route=None):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--use-fake-device-for-media-stream", *flags]
        )
        page, problems = browser.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith(server) or problems.append(request.url))
        page.add_init_script(KEEP_WHAT_IS_PLAYED)
        if route:
            page.route(f"{server}/**", route)
        page.goto(server)
        yield page
        browser.close()
        assert not problems


def test_the_page_hears_a_request_shows_the_call_and_plays_the_answer(server, say, model, tmp_path):
    write_wav(tmp_path / "mic.wav", [np.concatenate([quiet(2), say("Turn on the kitchen lights."), quiet(30)])], 1)
    microphone = f"--use-file-for-fake-audio-capture={tmp_path / 'mic.wav'}%noloop"
    with opened(server, "--use-fake-ui-for-media-stream", microphone) as page:
        page.keyboard.press("Enter")
        expect(page.locator("#log .assistant").last).to_contain_text("lights are on.", timeout=40_000)
        expect(page.locator("#log .user")).to_contain_text("kitchen lights")
        expect(page.locator("#log .call")).to_contain_text('set_lights(state: "on", room: "kitchen") →')
        expect(page.locator("#house .on")).to_contain_text("kitchen")
        page.wait_for_timeout(1000)
        played = Resampler(page.evaluate("rate"), 16_000).push(np.array(page.evaluate("played.flat()"), np.float32))

        page.fill("#typed", "<b>What</b> color is grass?")
        page.keyboard.press("Enter")
        expect(page.locator("#log .assistant").last).to_contain_text("green", timeout=20_000)
        expect(page.locator("#log b")).to_have_count(0)
        page.click("#talk")
        expect(page.locator("#status")).to_have_text("The call has ended.")
    mel = log_mel(played[: len(played) // 320 * 320])
    assert "kitchen lights are on" in model.reader.text(model.reader.read(model.reader.encode(mel)))


def test_a_blocked_microphone_is_explained(server):
    with opened(server, "--use-fake-ui-for-media-stream=deny") as page:
        page.click("#talk")
        expect(page.locator("#status")).to_contain_text("The microphone is blocked")


def test_each_change_to_the_home_and_the_car_comes_into_view_on_a_phone():
    def from_disk(route):
        route.fulfill(path=files("bothways.server") / "page" / (route.request.url.split("/")[-1] or "index.html"))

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
    with opened("http://localhost", route=from_disk) as page:
        page.set_viewport_size({"width": 360, "height": 700})
        page.evaluate(show, home.state())
        for name, arguments, tile, text in changes:
            getattr(home, name)(*arguments)
            page.evaluate(show, home.state())
            value = page.locator("#home li", has_text=tile).locator("b")
            expect(value).to_have_text(text)
            expect(value).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
