"""The commands as a user runs them, each in a process of its own: how long they take, and their most memory."""

import json
import os
import random
import subprocess
import sys
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np
import psutil

from bothways.audio import write_wav
from bothways.bench import Figures
from bothways.clock import VOICE_RATE, Audio
from bothways.compiled import CACHE_VARIABLE
from bothways.data.written import written_script

_CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
_TOOL = {"name": "get_tides", "description": "The times of the tides at a town", "parameters": _CITY}


def command_figures(model: str, requests: list[Audio], everything: bool) -> Figures:
    with TemporaryDirectory() as scratch:
        folder, chosen = Path(scratch), ("--model", model)

        def reply(files: int, seconds: int, **environment: str) -> Figures:
            with TemporaryDirectory(dir=folder) as inputs:
                names = _record(Path(inputs), requests, files, seconds)
                return timed("reply", *names, "--out", Path(inputs, "out"), "--tail", 3, *chosen, **environment)

        figures = {"help": min((timed("--help") for _ in range(3)), key=lambda run: run["seconds"])}
        figures |= {"reply_5_s": reply(1, 5), "reply_10_files": reply(10, 5)}
        if not everything:
            return figures
        figures["first_reply"] = reply(1, 5, **{CACHE_VARIABLE: str(folder / "cache")})
        figures |= {f"reply_{minutes}_minutes": reply(1, 60 * minutes) for minutes in (6, 60)}
        figures |= {f"reply_{files}_files": reply(files, 5) for files in (50, 500)}
        for chats in (10, 100):
            source = _write_chats(folder / "chats.jsonl", chats)
            figures[f"synth_{chats}_chats"] = timed("synth", source, "--out", folder / f"data{chats}")
        steps = "--steps", 10
        figures["train_10_steps"] = timed(
            "train", "bayling-sft", "--data", folder / "data10", "--out", folder / "a", *steps
        )
        (tools := folder / "tools.json").write_text(json.dumps([_TOOL]), encoding="utf-8")
        figures["teach_10_steps"] = timed("teach", tools, "--out", folder / "b", *steps, "--cases", 4, *chosen)
        return figures | {"bench_20_cases": timed("bench", "dialogue", "--cases", 20, *chosen)}


def timed(*arguments: object, **environment: str) -> Figures:
    """A command that fails has its last line as `failed`."""
    command, most, began = [sys.executable, "-m", "bothways", *map(str, arguments)], 0, time.perf_counter()
    with TemporaryFile() as errors:
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, env=os.environ | environment)
        while process.poll() is None:
            with suppress(psutil.Error):
                most = max(most, process.memory_info().rss)
            time.sleep(0.005)
        figures = {"seconds": time.perf_counter() - began, "memory_gb": most / 1e9}
        errors.seek(0)
        last = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
    return figures | ({"failed": last} if process.returncode else {})


def _record(folder: Path, requests: list[Audio], files: int, seconds: int) -> list[Path]:
    """Recordings with a request every 10 s."""
    turns = (np.pad(request, (0, 10 * VOICE_RATE))[: min(seconds, 10) * VOICE_RATE] for request in cycle(requests))
    names = [folder / f"{index}.wav" for index in range(files)]
    for name in names:
        write_wav(name, islice(turns, max(1, seconds // 10)), channels=1)
    return names


def _write_chats(file: Path, count: int) -> Path:
    rng = random.Random("speed")
    with file.open("w", encoding="utf-8") as lines:
        for _ in range(count):
            exchange = written_script("facts", rng).exchanges[0]
            turns = [{"role": "user", "content": exchange.user}, {"role": "assistant", "content": exchange.reply}]
            print(json.dumps({"messages": turns}), file=lines)
    return file
