"""A server in a process of its own, and a caller who uses the stock `openai` SDK in real time."""

import base64
import secrets
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from os import environ
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from openai import OpenAI
from websockets.exceptions import ConnectionClosed

from bothways.audio import as_float, as_int16
from bothways.bench.agents import Setup
from bothways.bench.player import Player
from bothways.clock import VOICE_RATE, Audio
from bothways.corpus.voices import AUDIBLE, samples
from bothways.engine.call import Event

STEP_S = 0.02
START_WITHIN_S = 60


@dataclass(frozen=True)
class Server:
    url: str
    key: str
    pid: int


@dataclass(frozen=True)
class Piece:
    """One message of sound."""

    at: float
    seconds: float
    is_audible: bool


@contextmanager
def served(model: str) -> Iterator[Server]:
    """`bothways serve` on loopback with room for two calls, and otherwise at its defaults."""
    command = [sys.executable, "-m", "bothways", "serve", "--port", "0", "--calls", "2", "--drain", "0"]
    settings = environ | {"BOTHWAYS_API_KEY": (key := secrets.token_hex())}
    with (
        TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen([*command, "--model", model], stdout=subprocess.PIPE, stderr=log, env=settings) as process,
    ):
        assert process.stdout
        try:
            if not (line := process.stdout.readline()):
                log.seek(0)
                raise ValueError(log.read().strip().rpartition("\n")[2].removeprefix("bothways: "))
            yield Server(line.split()[-1].decode(), key, process.pid)
        finally:
            process.terminate()


class Caller:
    """It sends 20 ms at a time, and plays what it gets with no buffer. An event's `t` is when it arrived."""

    def __init__(self, server: Server, setup: Setup) -> None:
        self.pieces: list[Piece] = []
        self._inbox: deque[Audio | Event] = deque()
        self._sound, self._steps, self._began = np.zeros(0, np.float32), 0, time.monotonic()
        self._started, self._problem = threading.Event(), ""
        history = [{"role": role, "content": text} for role, text in setup.history]
        session = {"model": "bothways", "instructions": setup.instructions, "input": history}
        with ExitStack() as stack:
            client = stack.enter_context(OpenAI(base_url=f"{server.url}/v1", api_key=server.key))
            self._connection: Any = stack.enter_context(client.live.connect())
            self.send("session.start", session=session | {"bothways_events": True, "bothways_seed": setup.seed})
            self._listener = threading.Thread(target=self._listen, daemon=True)
            self._listener.start()
            if not self._started.wait(START_WITHIN_S) or self._problem:
                raise ValueError(f"the call did not start: {self._problem or 'the server gave no answer'}")
            self._stack, self._began = stack.pop_all(), time.monotonic()

    def send(self, kind: str, **fields: Any) -> None:
        try:
            self._connection.send({"type": kind, **fields})
        except ConnectionClosed as closed:
            raise ValueError(f"the server ended a call: {self._problem or closed}") from None

    def stream(self, audio: Audio, /) -> Iterator[Audio | Event]:
        self._steps += 1
        time.sleep(max(0, self._began + self._steps * STEP_S - time.monotonic()))
        self.send("session.input_audio.append", audio=base64.b64encode(as_int16(audio).tobytes()).decode())
        while self._inbox:
            if isinstance(piece := self._inbox.popleft(), dict):
                yield piece
            else:
                self._sound = np.concatenate([self._sound, piece])
        sound, self._sound = self._sound[: len(audio)], self._sound[len(audio) :]
        yield np.pad(sound, (0, len(audio) - len(sound)))

    def close(self) -> list[Event]:
        with self._stack, suppress(ValueError):
            self.send("session.close")
            self._listener.join(START_WITHIN_S)
        return []

    def _listen(self) -> None:
        with suppress(ConnectionClosed):
            for parsed in self._connection:
                t = time.monotonic() - self._began
                if parsed.type == "session.output_audio.delta":
                    self._inbox.append(sound := as_float(np.frombuffer(base64.b64decode(parsed.delta), "<i2")))
                    self.pieces.append(Piece(t, len(sound) / VOICE_RATE, bool(np.abs(sound).max() > AUDIBLE)))
                elif parsed.type == "bothways.event":
                    self._inbox.append(parsed.to_dict(warnings=False)["event"] | {"t": t})
                elif parsed.type in ("session.started", "error"):
                    self._problem = parsed.error.message if parsed.type == "error" else ""
                    self._started.set()


@contextmanager
def calling(server: Server, setup: Setup) -> Iterator[Player[Caller]]:
    player = Player(Caller(server, setup), samples(STEP_S))
    try:
        yield player
    finally:
        player.call.close()
