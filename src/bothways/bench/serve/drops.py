"""Many short calls that end badly, beside one caller who listens all the while."""

import asyncio
import base64
import json
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

import httpx2
import psutil
from tqdm import tqdm
from websockets.asyncio.client import connect

from bothways.bench import Figures
from bothways.bench.agents import Setup
from bothways.bench.figures import percentile
from bothways.bench.remote import socket_url
from bothways.bench.serve.caller import START_WITHIN_S, Piece, Server, calling
from bothways.clock import BLOCK_S

Ending = Literal["closed", "cut", "frozen"]
ENDINGS: tuple[Ending, ...] = ("closed", "frozen", *("closed", "cut") * 9)
"""A cut socket goes with no close frame. A frozen peer keeps it open, and neither reads nor answers."""
TEXT = "Along the river the willows lean over the water and the boats drift slowly down towards the old stone bridge"
CUSHION_S = 0.05
"""The neighbour's buffer, which is the page's."""
GIVE_UP_S = 30


def drops(server: Server, count: int) -> Figures:
    """The first tenth of the calls warm the server up, before its memory, threads and files are counted."""
    endings, warm = [ENDINGS[index % len(ENDINGS)] for index in range(count)], max(1, count // 10)
    listening, over = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as thread, httpx2.Client(base_url=server.url, trust_env=False) as http:
        neighbour = thread.submit(_neighbour, server, listening, over)
        try:
            listening.wait(START_WITHIN_S)
            freed = [_one(server, http, ending) for ending in endings[:warm]]
            before = _held(server)
            freed += [_one(server, http, ending) for ending in tqdm(endings[warm:], "drops")]
            after = _held(server)
        finally:
            over.set()
    ways = {way: [s for s, ending in zip(freed, endings, strict=True) if ending == way] for way in ENDINGS}
    return {
        "n": count,
        **{way: {"n": len(times), "slowest_freed_s": percentile(times, 100)} for way, times in ways.items()},
        "warm": before,
        "end": after,
        "memory_growth": after["memory_gb"] / before["memory_gb"] - 1,
        "neighbour": neighbour.result(),
    }


def stalls(pieces: Sequence[Piece]) -> list[float]:
    """How long a player ran dry each time, between the first sound of one reply and its last."""
    if not (loud := [index for index, piece in enumerate(pieces) if piece.is_audible]):
        return []
    found, played_until = [], pieces[loud[0]].at + CUSHION_S
    for piece in pieces[loud[0] : loud[-1] + 1]:
        if piece.at > played_until:
            found.append(piece.at + CUSHION_S - played_until)
            played_until += found[-1]
        played_until += piece.seconds
    return found


def _neighbour(server: Server, listening: threading.Event, over: threading.Event) -> Figures:
    found: list[float] = []
    with calling(server, Setup()) as player:
        while not over.is_set():
            seen, caller = len(player.events), player.call
            caller.pieces.clear()
            caller.send("bothways.say", text=" and ".join([TEXT] * 3))
            while not over.is_set() and not any(event.get("status") == "done" for event in player.events[seen:]):
                player.wait(BLOCK_S)
                if player.is_speaking:
                    listening.set()
            found += stalls(caller.pieces[:])
    return {"listened_s": player.now, "gaps": len(found), "longest_gap_s": max(found, default=0.0)}


def _held(server: Server) -> Figures:
    process = psutil.Process(server.pid)
    files = process.num_handles() if psutil.WINDOWS else process.num_fds()
    return {"memory_gb": process.memory_info().rss / 1e9, "threads": process.num_threads(), "files": files}


def _is_speech(event: dict[str, Any]) -> bool:
    if event["type"] == "error":
        raise ValueError(f"the server refused a call: {event['error']['message']}")
    return event["type"] == "session.output_audio.delta" and any(base64.b64decode(event["delta"]))


def _one(server: Server, http: httpx2.Client, ending: Ending) -> float:
    """Seconds from a call's end, in mid-reply, until the server has room again."""

    async def call() -> float:
        headers = {"Authorization": f"Bearer {server.key}"}
        socket = await connect(socket_url(server.url), additional_headers=headers, ping_interval=None, proxy=None)
        await socket.send(json.dumps({"type": "session.start", "session": {}}))
        await socket.send(json.dumps({"type": "bothways.say", "text": TEXT}))
        while not _is_speech(json.loads(await socket.recv())):
            pass
        ended = time.monotonic()
        if ending == "closed":
            await socket.close()
        elif ending == "cut":
            socket.transport.abort()
        else:
            socket.transport.pause_reading()
        while time.monotonic() - ended < GIVE_UP_S:
            await asyncio.sleep(0.02)
            if http.get("/ready").is_success:
                break
        socket.transport.abort()
        return time.monotonic() - ended

    return asyncio.run(call())
