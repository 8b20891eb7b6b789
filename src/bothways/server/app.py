"""The page and the sockets. Sockets only move messages; every call is stepped on one engine thread."""

import asyncio
import socket
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.websockets import WebSocket, WebSocketDisconnect

from bothways.clock import BLOCK_S
from bothways.model import Model
from bothways.server.guard import is_loopback, may_talk
from bothways.server.live import Reply, Session, error
from bothways.tools.backend import Backend
from bothways.tools.tool import Tool

LARGEST_MESSAGE = 4 << 20
STALL_S = 0.5
"""When no audio has come for this long, the model is played silence until some does."""
START_WITHIN_S = 10
IDLE_S = 300
SEND_WITHIN_S = 10


def create_app(
    model: Model,
    tools: Sequence[Tool] | None = None,
    key: str | None = None,
    calls: int = 2,
    backend: Backend | None = None,
) -> Starlette:
    engine = ThreadPoolExecutor(1, "engine")
    slots = asyncio.Semaphore(calls)

    async def live(connection: WebSocket) -> None:
        if not may_talk(connection.headers, key):
            await connection.close(1008)
            return
        await connection.accept("live" if "live" in connection.scope["subprotocols"] else None)
        with suppress(WebSocketDisconnect, TimeoutError):
            if slots.locked():
                await connection.send_json(error("server_busy", f"all {calls} calls are taken", kind="server_error"))
                await connection.close(1013)
                return
            async with slots:
                await _converse(connection, Session(model, tools, backend), engine)
            await connection.close()

    page = StaticFiles(directory=Path(__file__).parent / "page", html=True)
    health = Route("/health", lambda _: PlainTextResponse("ok"))
    return Starlette(routes=[WebSocketRoute("/v1/live/sessions", live), health, Mount("/", page)])


async def _converse(connection: WebSocket, session: Session, engine: ThreadPoolExecutor) -> None:
    loop = asyncio.get_running_loop()

    async def relay(replies: Iterator[Reply]) -> None:
        while reply := await loop.run_in_executor(engine, next, replies, None):
            await asyncio.wait_for(connection.send_json(reply), SEND_WITHIN_S)

    opened = heard_at = loop.time()
    silence_at = opened + START_WITHIN_S
    while not session.closed:
        try:
            message = await asyncio.wait_for(connection.receive(), max(0.005, silence_at - loop.time()))
        except TimeoutError:
            if not session.call or loop.time() - heard_at > IDLE_S:
                await relay(iter([session.close("expired")]))
            else:
                await relay(session.silence())
                silence_at = max(silence_at + BLOCK_S, loop.time())
            continue
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        received = session.received
        await relay(session.receive(message.get("text") or message.get("bytes") or ""))
        heard_at = loop.time()
        if session.received != received:
            silence_at = heard_at + STALL_S


def check_exposure(host: str, key: str | None) -> None:
    if not key and not is_loopback(host):
        raise ValueError(f"{host} can be reached from other machines, so it needs a key: set BOTHWAYS_API_KEY")


def serve(app: Starlette, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Port 0 picks a free one. `on_ready` gets the page's address once connections are accepted."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as problem:
        raise ValueError(f"cannot listen on {host} port {port}: {problem.strerror}") from problem
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    on_ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    config = uvicorn.Config(app, log_level="warning", ws_max_size=LARGEST_MESSAGE, ws_per_message_deflate=False)
    uvicorn.Server(config).run([listener])
