"""`bothways show`: the picture, the tokens and the files."""

import json
import subprocess
import sys
from dataclasses import asdict
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bothways.audio import write_wav
from bothways.dialogue import Action, Dialogue, Note, Reply, Speech, Word
from bothways.layouts.sla import Layout, Settings
from bothways.show import files, picture, tokens
from bothways.show.scene import of_events

SVG = "{http://www.w3.org/2000/svg}"
EVENTS = [
    {"t": 1.6, "type": "heard", "text": "Lights on.", "start": 0.3, "end": 1.3},
    {"t": 1.6, "type": "label", "name": "response"},
    {"t": 1.6, "type": "plan", "text": "switch lights"},
    {"t": 1.61, "type": "said", "text": "Right"},
    {"t": 1.76, "type": "call", "id": "call_1", "name": "set_lights", "arguments": {"state": "on"}},
    {"t": 1.9, "type": "said", "text": "away"},
    {"t": 2.08, "type": "result", "id": "call_1", "ok": True, "output": {"lights": "<on>\x1b[2J"}},
    {"t": 2.24, "type": "label", "name": "interrupt"},
    {"t": 9, "type": "overheard", "text": "Pass the salt"},
    {"t": 10, "type": "weather", "wind": 3},
    {"t": 30, "type": "stats", "blocks": 187},
]
SAMPLE = Dialogue(
    4,
    [Speech(0.2, 0.6, [Word("Hello", 0.2, 0.6)]), Speech(3, 3.3, [])],
    [Reply([Word("Good", 0.8, 1.1), Word("morning", 1.1, 1.6), Word("unplayed", 1.7, 2.2)], 0.8, stop=1.6)],
    [Action(0.8, "response"), Action(0.8, "get_time", {}, "look")],
    [Note(1.3, "result", "noon")],
)


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def texts(svg):
    return ["".join(text.itertext()) for text in ElementTree.fromstring(svg).iter(f"{SVG}text")]


@pytest.fixture
def call(tmp_path):
    (tmp_path / "call.jsonl").write_text(lines(EVENTS) + "\n", "utf-8-sig", newline="\r\n")
    stereo = np.zeros((3 * 24_000, 2), np.float32)
    stereo[48_000:, 0], stereo[:24_000, 1] = 0.5, 0.25
    write_wav(tmp_path / "call.wav", [stereo], 2)
    return tmp_path / "call.wav"


def test_either_file_of_a_call_shows_every_channel(call):
    scene = files.read(call)
    assert (scene.assistant[[0, -1]].tolist(), scene.user[[0, -1]].tolist()) == ([0, 0.5], [0.25, 0])
    svg = picture.draw(scene)
    assert svg == picture.draw(files.read(call.with_suffix(".jsonl")))
    wanted = {"Lights", "away", "response", "plan switch lights", 'call set_lights(state: "on")', "salt", "overheard"}
    assert wanted | {"result lights: <on> [2J", "weather wind: 3"} <= set(texts(svg))
    assert svg.count('class="row"') == 2


def test_a_sample_leaves_out_the_words_that_were_cut_off(tmp_path):
    (path := tmp_path / "dialogues.jsonl").write_text(lines([asdict(Dialogue(1)), asdict(SAMPLE)]))
    shown = set(texts(picture.draw(files.read(path, 1))))
    assert {"Hello", "morning", "(noise)", "call get_time()", "result noon"} <= shown and "unplayed" not in shown
    with pytest.raises(ValueError, match="has 2 samples"):
        files.read(path, 2)


def test_tokens_fall_in_the_blocks_of_their_events(call, vocabulary):
    rows = list(tokens.table(files.read(call), Layout(vocabulary, Settings())))[2:]
    by_end = {row.split()[1]: [part.strip() for part in row.split("|")] for row in rows}
    assert "<user> ·on" in by_end["1.44"][0] and by_end["1.44"][1].startswith("<silence>")
    assert by_end["1.60"][1].startswith("·Right ·away /")
    assert by_end["1.60"][2].startswith("<response> <plan> ·switch ·lights <call_begin>")
    assert "<result>" in by_end["2.08"][0] and by_end["2.24"][2] == "<interrupt>"
    assert all(row.isprintable() for row in rows)


@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "t": st.floats(0, 17),
                "type": st.sampled_from(["heard", "overheard", "said", "label", "plan", "call", "result", "<new>"]),
                "name": st.sampled_from(["response", "interrupt", '"other"']),
                "text": st.text(max_size=150) | st.integers(1, 90).map(lambda count: "word " * count),
            }
        ),
        max_size=25,
    )
)
def test_no_text_overlaps_another_or_leaves_the_picture(events):
    for row in ElementTree.fromstring(picture.draw(of_events(events))).findall(f"{SVG}g"):
        keys = ("x", "y", "textLength")
        boxes = [[float(text.get(key)) for key in keys] for text in row.iterfind(f".//{SVG}text[@textLength]")]
        assert all(0 < x <= x + width < picture.WIDTH for x, _, width in boxes)
        for (x, y, width), (other_x, other_y, other_width) in combinations(boxes, 2):
            assert abs(y - other_y) > 14 or x + width <= other_x or other_x + other_width <= x


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no events"),
        (lines(EVENTS[:1]) + "{", "line 2: not a JSON object"),
        (lines([{"t": "soon", "type": "said"}]), "line 1: t:"),
        (lines([{"t": 1e9, "type": "said"}]), "line 1: t:"),
        (lines([{**asdict(SAMPLE), "format": 2}]), "format 1"),
        (lines([{**asdict(SAMPLE), "assistant": [{"words": [], "due": None}]}]), "no words"),
    ],
)
def test_bad_input_is_named(tmp_path, content, message):
    (tmp_path / "bad.jsonl").write_text(content)
    with pytest.raises(ValueError, match=f"bad.jsonl.*{message}"):
        files.read(tmp_path / "bad.jsonl")


def test_only_its_own_pictures_are_overwritten(call):
    svg, path = picture.draw(files.read(call)), call.with_suffix(".svg")
    picture.save(picture.draw(of_events([])), path)
    picture.save(svg, path)
    assert path.read_text("utf-8") == svg
    path.write_text("<svg>mine</svg>")
    for other in (path, call):
        before = other.read_bytes()
        with pytest.raises(ValueError, match="not an earlier picture"):
            picture.save(svg, other)
        assert other.read_bytes() == before


def test_the_command_needs_no_extra(call):
    blocked = "import sys; sys.modules.update(dict.fromkeys(['torch', 'transformers', 'scipy', 'jiwer', 'openai']))"
    command = [sys.executable, "-c", f"{blocked}; from bothways.cli import main; main()", "show", call]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "<call_begin>" in done.stdout and "salt" in texts(call.with_suffix(".svg").read_text("utf-8"))
