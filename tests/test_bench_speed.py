"""The rows of `bench speed`. The figures themselves depend on the machine."""

import json
import sys

import pytest
from typer.testing import CliRunner

from bothways.audio import read_audio
from bothways.bench import speed, speed_commands
from bothways.bench.speed_commands import Commands, timed
from bothways.cli import app


@pytest.fixture
def commands(monkeypatch, say):
    """The commands are noted and not run. Each takes a second for every second of its sound."""
    ran = []

    def run(*words, **_):
        ran.append(words := list(map(str, words)))
        seconds = sum(len(read_audio(word)) / 24_000 for word in words if word.endswith(".wav"))
        return {"seconds": seconds or 1, "memory_gb": 1}

    monkeypatch.setattr(speed_commands, "_bothways", run)
    monkeypatch.setattr(speed_commands, "requests", lambda: [say("Hello there.")])
    return ran


def test_the_size_scales_the_work_and_each_corpus_is_made_once(commands, tmp_path):
    rows = Commands("default", tmp_path, 0.04)
    assert rows.audio()["time_ratio"] == rows.files()["time_ratio"] == 10
    assert {"14_s", "140_s"} < rows.audio().keys() and {"2_files", "20_files"} < rows.files().keys()
    commands.clear()
    assert rows.train()["steps"] == 1 and rows.synth()["memory_ratio"] == 1
    assert [words[0] for words in commands] == ["synth", "train", "synth", "train"]
    assert all(hasattr(rows, row) for row in speed.ROWS if row != "calls")


def test_a_command_is_measured_and_a_failure_is_named():
    figures = timed(sys.executable, "-c", "import time; held = b'x' * 10**8; time.sleep(0.3); exit('no luck')")
    assert figures["seconds"] > 0.3 and 0.1 < figures["memory_gb"] < 0.2 and figures["failed"] == "no luck"


def test_a_run_that_is_stopped_keeps_its_rows(monkeypatch, tmp_path):
    def stop(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Commands, "audio", stop)
    options = ["--only", "help", "--only", "audio", "--json", str(file := tmp_path / "speed.json")]
    assert CliRunner().invoke(app, ["bench", "speed", *options]).exit_code == 130
    (row,) = json.loads(file.read_text())["commands"].values()
    assert row.keys() == {"seconds", "memory_gb"}
    with pytest.raises(ValueError, match="no row is called 'hour'"):
        CliRunner().invoke(app, ["bench", "speed", "--only", "hour"], catch_exceptions=False)
