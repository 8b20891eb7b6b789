import json
import re
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import pytest
from conftest import of_type, run
from test_audio import FORMATS, encode

from bothways.audio import write_wav

REQUEST = "Turn off the bedroom lights."


def events_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def replied(tmp_path_factory, say):
    """One run over every kind of file, good and bad."""
    folder, sound = tmp_path_factory.mktemp("reply"), say(REQUEST)
    for index, (name, *form) in enumerate(FORMATS):
        encode(folder / name, sound * [1, 0.02][index % 2 and "mulaw" not in name], *form)
    whole = (folder / "a.wav").read_bytes()
    bad = {"empty.wav": b"", "cut.wav": whole[: len(whole) // 2], "notes.mp3": b"words\n" * 50, "A.flac": whole}
    for name, content in (bad | {"copy of a.wav": whole}).items():
        (folder / name).write_bytes(content)
    names = ["empty.wav", *(form[0] for form in FORMATS), "cut.wav", "notes.mp3", "A.flac", "copy of a.wav"]
    return folder / "out", run("reply", *names, "--out", "out", "--tail", 4, cwd=folder)


def test_bad_files_get_a_line_each_and_the_rest_are_played(replied):
    out, done = replied
    assert done.returncode == 1
    assert [line.split(":")[0] for line in done.stderr.splitlines()] == ["empty.wav", "notes.mp3", "A.flac", "cut.wav"]
    assert len(list(out.iterdir())) == 2 * (len(FORMATS) + 1)


@pytest.mark.parametrize("name", [form[0] for form in FORMATS])
def test_every_format_gives_the_same_conversation(replied, name):
    events, first = (events_of(replied[0] / f"{Path(each).stem}.jsonl") for each in (name, "a.wav"))
    (call,) = of_type(events, "call")
    assert (call["name"], call["arguments"]) == ("set_lights", {"state": "off", "room": "bedroom"})
    assert call["t"] == pytest.approx(of_type(first, "call")[0]["t"], abs=0.2)
    assert " ".join(event["text"] for event in of_type(events, "said")) == "Okay. The bedroom lights are off."


def test_the_output_does_not_depend_on_the_name_or_the_other_inputs(replied):
    out = replied[0]
    assert (out / "a.wav").read_bytes() == (out / "copy of a.wav").read_bytes()
    assert events_of(out / "a.jsonl")[:-1] == events_of(out / "copy of a.jsonl")[:-1]


def test_the_files_are_on_the_inputs_clock(replied, say):
    with wave.open(str(replied[0] / "a.wav")) as file:
        assistant, user = np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, 2).T
    events, spoken = events_of(replied[0] / "a.jsonl"), len(say(REQUEST)) / 24_000
    assert len(user) / 24_000 == pytest.approx(spoken + 4, abs=0.2)
    assert np.flatnonzero(np.abs(user) > 200)[-1] / 24_000 == pytest.approx(spoken, abs=0.05)
    assert 0 <= np.flatnonzero(assistant)[0] / 24_000 - of_type(events, "label")[0]["t"] < 0.02
    assert [event["t"] for event in events] == sorted(event["t"] for event in events)
    kinds = {"heard", "reply", "said", "label", "plan", "call", "result", "stats"}
    assert {event["type"] for event in events} == kinds
    assert events[-1]["blocks"] == int((spoken + 4) / 0.16)


def test_no_input_and_no_other_recording_is_overwritten(tmp_path, say):
    for name in ("one.wav", "two.wav", "elsewhere/two.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write_wav(tmp_path / name, [say(REQUEST)], 1)
    before = (tmp_path / "one.wav").read_bytes()
    done = run("reply", "one.wav", "elsewhere/two.wav", "--out", "elsewhere/..", cwd=tmp_path)
    assert done.returncode == 1 and done.stderr.count("choose another --out") == 2
    assert (tmp_path / "one.wav").read_bytes() == (tmp_path / "two.wav").read_bytes() == before


def test_a_tools_file_replaces_the_home(tmp_path, say):
    write_wav(tmp_path / "in.wav", [say("What's the weather in Boston?")], 1)
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    function = {"name": "get_weather", "description": "Get the weather", "parameters": parameters}
    (tmp_path / "tools.json").write_text(json.dumps([{"function": function, "result": {"degrees": 31}}]))
    done = run("reply", "in.wav", "--out", "out", "--tools", "tools.json", cwd=tmp_path)
    assert done.returncode == 0 and re.search(r'get_weather \{"city": "boston"\}.*bothways .*31', done.stdout, re.S)


def test_mistakes_get_one_line(tmp_path):
    for arguments, cause in [
        (("talk", "--model", tmp_path), "is not a model"),
        (("talk", "--tools", tmp_path / "none.json"), "No such file"),
        (("serve", "--host", "0.0.0.0"), "needs a key"),
    ]:
        done = run(*arguments)
        assert done.returncode == 1 and cause in done.stderr and len(done.stderr.splitlines()) == 1


def test_the_readme_example_runs_offline_and_without_pytorch(tmp_path, say, model, monkeypatch):
    write_wav(tmp_path / "question.wav", [say("What's the weather in Paris?")], 1)
    example = re.search(r"```python\n(.*?)```", (Path(__file__).parents[1] / "README.md").read_text(), re.S)[1]
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    program = f"import sys\nsys.modules['torch'] = sys.modules['scipy'] = None\n{example}"
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "'name': 'get_weather', 'arguments': {'city': 'paris'}" in done.stdout
