"""The commands of docs/tutorial.md, on two of its dialogues and for two steps of a tiny backbone."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from urllib.request import urlopen

import tiny
from conftest import COMMAND, of_type
from typer.testing import CliRunner

from bothways.audio import write_wav
from bothways.cli import app

ROOT = Path(__file__).parents[1]


def test_the_tutorial_ends_in_a_model_that_answers_and_serves(tmp_path, monkeypatch, say):
    lines = re.findall(r"^bothways (.*)", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE)
    synth, show, train, talk, reply = map(shlex.split, lines)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    dialogues = Path(synth[1]).read_text().splitlines(keepends=True)
    assert len(dialogues) == 20
    Path(synth[1]).write_text(dialogues[3] + dialogues[12])
    write_wav(Path(reply[1]), [say("Who are you?")], 1)

    # Of an option that is given twice, the last counts.
    shorter = (
        ["--takes", "2"],
        ["--index", "0"],
        ["--steps", "2", "--from", str(tiny.folded_model(tmp_path))],
        ["--tail", "1"],
    )
    for command, options in zip((synth, show, train, reply), shorter, strict=True):
        result = CliRunner().invoke(app, command + options, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert "set_vent" in Path("take.svg").read_text()
    events = [json.loads(line) for line in Path("replies/question.jsonl").read_text().splitlines()]
    assert of_type(events, "stats")[0]["blocks"] > 6

    monkeypatch.setenv("BROWSER", "true")
    with subprocess.Popen([*COMMAND, *talk, "--port", "0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+\S*", process.stdout.readline())[0]
            assert b"<html" in urlopen(address).read()
        finally:
            process.terminate()
