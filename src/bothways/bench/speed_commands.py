"""What a user waits for, each in a process of its own: how long it takes, and its most memory."""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import distribution
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np
import psutil

from bothways.audio import write_wav
from bothways.bases import FOLDER_VARIABLE
from bothways.bench import Figures, in_a_new_process
from bothways.clock import VOICE_RATE, Audio
from bothways.compiled import CACHE_VARIABLE

TURN_S, TAIL_S = 10, 3
"""A recording has a request every `TURN_S`, and `reply` adds `TAIL_S` of quiet."""
_CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
_TIDES = {"name": "get_tides", "description": "The times of the tides at a town", "parameters": _CITY}


class Commands:
    """Each public method is a row. `size` scales the work of those that take minutes."""

    def __init__(self, model: str, folder: Path, size: float) -> None:
        self._model, self._folder, self._size = model, folder, size
        self._synthesised: dict[int, Figures] = {}

    def help(self) -> Figures:
        return min((_bothways("--help") for _ in range(3)), key=lambda run: run["seconds"])

    def start(self) -> Figures:
        """Until the port of `serve` opens."""
        from bothways.bench.serve.caller import served

        began = time.perf_counter()
        with served(self._model) as server:
            return {"seconds": time.perf_counter() - began, "memory_gb": _memory_gb(server.pid)}

    def reply(self) -> Figures:
        return self._reply(1, 5)

    def install(self) -> Figures:
        """From wherever this copy came, and never by its name: an index may hold someone else's package under it."""
        origin = json.loads(distribution("bothways").read_text("direct_url.json") or "{}").get("url", "")
        if not origin.startswith("file:"):
            return {"failed": "this copy was not installed from a folder or a file"}
        with TemporaryDirectory(dir=self._folder) as venv:
            if "failed" in (made := timed(sys.executable, "-m", "venv", venv)):
                return made
            python = Path(venv, "Scripts" if os.name == "nt" else "bin", "python")
            figures = timed(python, "-m", "pip", "install", "--no-cache-dir", origin, PYTHONPATH="")
            return figures | {"seconds": made["seconds"] + figures["seconds"], "disk_gb": _disk_gb(venv)}

    def first_run(self) -> Figures:
        """With nothing downloaded and nothing compiled."""
        with TemporaryDirectory(dir=self._folder) as empty:
            caches = {CACHE_VARIABLE: empty, "HF_HUB_CACHE": str(Path(empty, "hub")), FOLDER_VARIABLE: ""}
            return self._reply(1, 5, **caches) | {"disk_gb": _disk_gb(empty)}

    def compile(self) -> Figures:
        """The same with the base models at hand."""
        with TemporaryDirectory(dir=self._folder) as empty:
            return self._reply(1, 5, **{CACHE_VARIABLE: empty})

    def audio(self) -> Figures:
        return _tenfold("s", self._scaled(360), lambda seconds: self._reply(1, seconds))

    def files(self) -> Figures:
        return _tenfold("files", self._scaled(50), lambda files: self._reply(files, 5))

    def callers(self) -> Figures:
        def together(callers: int) -> Figures:
            sounds = [np.concatenate([*self._turns(self._scaled(60, least=5), first)]) for first in range(callers)]
            return in_a_new_process(_all_at_once, self._model, sounds)

        return _tenfold("callers", 1, together)

    def tools(self) -> Figures:
        def offering(count: int) -> Figures:
            listed = [_TIDES | {"name": f"get_tides_{number}"} for number in range(count)]
            return self._reply(1, 5, "--tools", self._json("tools.json", listed))

        return {f"{count}_tools": offering(count) for count in (1, 500)}

    def synth(self) -> Figures:
        return _tenfold("chats", self._scaled(10), self._synthesise)

    def train(self) -> Figures:
        """The steps stay the same, so what grows with the corpus is reading and tokenising it."""

        def on(chats: int) -> Figures:
            self._synthesise(chats)
            data, out = self._folder / f"data-{chats}", self._folder / f"trained-{chats}"
            return _bothways("train", "bayling-sft", "--data", data, "--out", out, "--steps", self._scaled(10))

        return {"steps": self._scaled(10)} | _tenfold("chats", self._scaled(10), on)

    def teach(self) -> Figures:
        steps, cases = self._scaled(10), self._scaled(4)
        options = "--out", self._folder / "taught", "--steps", steps, "--cases", cases, "--model", self._model
        return {"steps": steps} | _bothways("teach", self._json("tides.json", [_TIDES]), *options)

    def bench(self) -> Figures:
        cases = self._scaled(20)
        return {"cases": cases} | _bothways("bench", "dialogue", "--cases", cases, "--model", self._model)

    def _scaled(self, usual: int, least: int = 1) -> int:
        return max(least, round(usual * self._size))

    def _turns(self, seconds: int, first: int) -> Iterator[Audio]:
        for start, request in zip(range(0, seconds, TURN_S), islice(cycle(requests()), first, None), strict=False):
            yield np.pad(request, (0, TURN_S * VOICE_RATE))[: min(TURN_S, seconds - start) * VOICE_RATE]

    def _reply(self, files: int, seconds: int, *options: object, **environment: str) -> Figures:
        with TemporaryDirectory(dir=self._folder) as inputs:
            names = [Path(inputs, f"{index}.wav") for index in range(files)]
            for index, name in enumerate(names):
                write_wav(name, self._turns(seconds, index), channels=1)
            options = *options, "--out", Path(inputs, "out"), "--tail", TAIL_S, "--model", self._model
            return _bothways("reply", *names, *options, **environment)

    def _synthesise(self, chats: int) -> Figures:
        from bothways.data.written import written_script

        if chats not in self._synthesised:
            rng, source = random.Random("speed"), self._folder / "chats.jsonl"
            with source.open("w", encoding="utf-8") as lines:
                for said in (written_script("facts", rng).exchanges[0] for _ in range(chats)):
                    turns = [{"role": "user", "content": said.user}, {"role": "assistant", "content": said.reply}]
                    print(json.dumps({"messages": turns}), file=lines)
            self._synthesised[chats] = _bothways("synth", source, "--out", self._folder / f"data-{chats}")
        return self._synthesised[chats]

    def _json(self, name: str, content: object) -> Path:
        (file := self._folder / name).write_text(json.dumps(content), encoding="utf-8")
        return file


@cache
def requests() -> list[Audio]:
    """Chat, commands and calls for a story, in the sentences of `bench dialogue`, which nothing was trained on."""
    from bothways.bench.cases import make_cases

    cases = (make_cases(40, [name]) for name in ("normal", "single_call", "interrupt"))
    chat, commands, stories = ((case.request.text for case in each if not case.setup.history) for each in cases)
    return [spoken(next(kind)) for kind in (chat, commands, chat, commands, stories) * 8]


def spoken(text: str) -> Audio:
    from bothways.corpus.voices import kept

    return kept("en_US-john-medium", text).sound


def timed(*command: object, **environment: str) -> Figures:
    """A command that fails has its last line as `failed`."""
    most, began = 0.0, time.perf_counter()
    with TemporaryFile() as errors:
        words, settings = list(map(str, command)), os.environ | environment
        with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=errors, env=settings) as process:
            while process.poll() is None:
                with suppress(psutil.Error):
                    most = max(most, _memory_gb(process.pid))
                time.sleep(min(0.05, 0.002 + (time.perf_counter() - began) / 200))
        figures = {"seconds": time.perf_counter() - began, "memory_gb": most}
        errors.seek(0)
        last = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
    return figures | ({"failed": last or f"exit status {process.returncode}"} if process.returncode else {})


_bothways = partial(timed, sys.executable, "-m", "bothways")


def _tenfold(unit: str, amount: int, run: Callable[[int], Figures]) -> Figures:
    small, large = run(amount), run(10 * amount)
    figures = {f"{amount}_{unit}": small, f"{10 * amount}_{unit}": large}
    if "failed" in small | large:
        return figures
    ratios = {"time_ratio": "seconds", "memory_ratio": "memory_gb"}
    return figures | {name: large[key] / small[key] for name, key in ratios.items()}


def _all_at_once(name: str, sounds: list[Audio]) -> Figures:
    """A call for each sound, as fast as they will go. The start is not counted."""
    from bothways.batching import together
    from bothways.model import load
    from bothways.reply import open_call

    model = load(name)
    model.call().close()
    began = time.perf_counter()
    calls = [open_call(model) for _ in sounds]
    together([partial(call.push, sound) for call, sound in zip(calls, sounds, strict=True)])
    return {"seconds": time.perf_counter() - began, "memory_gb": _memory_gb(os.getpid())}


def _memory_gb(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 1e9


def _disk_gb(folder: str) -> float:
    return sum(path.lstat().st_size for path in Path(folder).rglob("*")) / 1e9
