"""The benchmark's report, in headless Chromium."""

import random

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from test_page import CHROMIUM

from bothways.bench import page
from bothways.bench.agents import Recording
from bothways.bench.figures import Scored, row, summary
from bothways.dialogue import Word

MARKUP = "</svg></details><img src=x onerror=alert(1)> $body & co"


def tone(start, end):
    t = np.arange(10 * 24_000) / 24_000
    return (0.3 * np.sin(2 * np.pi * 220 * t) * np.sin(7 * t) * ((t > start) & (t < end))).astype(np.float32)


def system(name, skill, scenarios):
    rng = random.Random(name)
    cases = {
        scenario: [
            Scored(name, scenario, number, rng.random() < skill, delay_s=rng.random(), replied_in_3_s=True)
            for number in range(40)
        ]
        for scenario in scenarios
    }
    return {"scenarios": {key: row(found) for key, found in cases.items()}, "summary": summary(cases["pause"])}


def figures(scenarios=("normal", "pause", MARKUP)):
    points = [("bothways", "", 0.95, 0.3, 0.4), ("cascade", "", 0.8, 0.25, 0.8), (MARKUP, MARKUP, 0, None, None)]
    points += [("timer", f"{t} s", min(1, 0.3 + t / 2), t, t + 0.5) for t in (0.2, 0.4, 0.8, 1.2, 1.6)]
    keys = ("system", "setting", "accuracy", "delay_s", "delay_with_compute_s")
    return {
        "split": "dev",
        "system": "bothways",
        **system("bothways", 0.9, scenarios),
        "peers": {"cascade": system("cascade", 0.6, scenarios[:2])},
        "tradeoff": [{"n": 80, **dict(zip(keys, point, strict=True))} for point in points],
    }


def failure():
    events = [{"t": 1.6, "type": "label", "name": "response"}, {"t": 1.6, "type": "said", "text": MARKUP}]
    case = Scored("bothways", "pause", 3, False, MARKUP, text=MARKUP, said=MARKUP, marks={"turn ends": 3.0})
    case.words, case.expected = [Word("Well", 0.5, 1), Word(MARKUP, 2, 3)], [("set_lights", {"room": MARKUP})]
    case.recording = Recording(tone(0.5, 1) + tone(2, 3), tone(1.6, 9), events)
    return case


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_a_failed_case_plays_beside_its_timeline_and_nothing_is_fetched(tmp_path):
    found, path = figures(), tmp_path / "report.html"
    page.write(path, found, [failure(), Scored("bothways", "normal", 1, False)])
    with sync_playwright() as playwright:
        tab, problems = playwright.chromium.launch(executable_path=CHROMIUM).new_page(), []
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("console", lambda message: problems.append(message.text))
        tab.on("request", lambda request: request.url.startswith(("data:", path.as_uri())) or problems.append(request))
        tab.goto(path.as_uri())
        normal = found["scenarios"]["normal"]
        low, high = (round(100 * edge) for edge in normal["interval"])
        expect(tab.locator("tbody tr").first).to_contain_text(f"{normal['accuracy']:.1%} {low}\u2013{high}")
        expect(tab.locator(".plot rect")).to_have_count(5)
        expect(tab.locator(".plot circle")).to_have_count(14)
        expect(tab.locator("img")).to_have_count(0)
        expect(tab.locator("summary em")).to_have_text(MARKUP)

        tab.click("summary")
        expect(tab.locator("audio")).to_have_js_property("readyState", 4)
        tab.locator(".row").last.locator(".time", has_text="9 s").click()
        expect(tab.locator(".row").last.locator(".cursor")).to_have_count(1)
        expect(tab.locator("audio")).to_have_js_property("ended", True, timeout=20_000)
        start, length = tab.eval_on_selector("audio", "audio => [audio.played.start(0), audio.duration]")
        assert start == pytest.approx(9, abs=0.1) and length == pytest.approx(10, abs=0.1)
        assert tab.eval_on_selector("audio", "audio => audio.webkitAudioDecodedByteCount") > 0
    assert not problems


def test_one_system_with_no_failures_makes_a_page(tmp_path):
    page.write(tmp_path / "report.html", {"system": "bothways", **system("bothways", 1, ["pause"])}, [])
    text = (tmp_path / "report.html").read_text()
    assert "100.0%" in text and "<audio" not in text and "Accuracy against delay" not in text
