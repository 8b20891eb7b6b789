import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from conftest import of_type, run

from bothways.audio import write_wav

EXAMPLES = Path(__file__).parents[1] / "examples"
ACTIVATED = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def test_both_examples_run_on_recordings(say, tmp_path):
    requests = {"weather": "What's the weather in Paris?", "milk": "Add milk to my shopping list."}
    for name, text in requests.items():
        write_wav(tmp_path / f"{name}.wav", [say(text)[:, None]], channels=1)
    files = ["--tools", EXAMPLES / "weather.py", "--mcp", EXAMPLES / "mcp.json"]
    done = run("reply", "weather.wav", "milk.wav", "--out", "out", "--tail", 2, *files, cwd=tmp_path, env=ACTIVATED)
    assert done.returncode == 0, done.stderr
    for name, word in {"weather": "sunny", "milk": "milk"}.items():
        events = list(map(json.loads, (tmp_path / "out" / f"{name}.jsonl").read_text().splitlines()))
        (result,) = of_type(events, "result")
        assert result["ok"], done.stdout
        assert word in result["output"].values()


@pytest.mark.parametrize(
    ("options", "problem"),
    [(["--backend-all"], "--backend-all needs --backend"), (["--mcp", "none.json"], "none.json: ")],
)
def test_bad_options_get_one_line(tmp_path, options, problem):
    done = run("serve", "--port", 0, *options, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert problem in done.stderr


def test_a_server_that_ignores_its_input_still_ends_when_we_are_terminated(tmp_path):
    deaf = "import os, sys, time; print(os.getpid(), file=sys.stderr, flush=True); time.sleep(600)"
    servers = {"mcpServers": {"deaf": {"command": sys.executable, "args": ["-c", deaf]}}}
    (path := tmp_path / "mcp.json").write_text(json.dumps(servers))
    command = [sys.executable, "-m", "bothways", "serve", "--port", "0", "--tools", path]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        child = psutil.Process(int(process.stderr.readline()))
        process.terminate()
    assert not child.is_running()
