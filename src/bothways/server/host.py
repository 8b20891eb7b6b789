"""Runs the application under uvicorn, which finds dead peers and takes the signals."""

import gc
import signal
import socket
import time
from collections.abc import Callable
from types import FrameType

import uvicorn
from starlette.applications import Starlette
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from bothways.server.engine import Engine
from bothways.server.service import LARGEST_MESSAGE

UNREAD_S = 10
"""How long a client that is still sending may leave its output, and so our pings, unread."""


class _Socket(WebSocketsSansIOProtocol):
    """Scripts often send a whole recording before they read, so a late pong alone does not mean a dead peer."""

    _heard_at = 0.0

    def data_received(self, data: bytes) -> None:
        self._heard_at = time.monotonic()
        super().data_received(data)

    def keepalive_timeout(self) -> None:
        silent_s = 0 if self.read_paused else time.monotonic() - self._heard_at
        left_s = min((self.ping_timeout or 0) - silent_s, self.ping_sent_at + UNREAD_S - self.loop.time())
        if left_s > 0:
            self.pong_timer = self.loop.call_later(left_s, self.keepalive_timeout)
        else:
            super().keepalive_timeout()
            self.transport.abort()  # Closing would wait for the peer to read.


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, engine: Engine, drain_s: float) -> None:
        super().__init__(config)
        self._engine, self._drain_s = engine, drain_s

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if sig != signal.SIGTERM or self.should_exit:
            self._drain_s = 0
            self._engine.hang_up()
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._engine.drain(self._drain_s)
        await super().shutdown(sockets)


def listen(host: str, port: int) -> socket.socket:
    """Port 0 picks a free one."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as problem:
        raise ValueError(f"cannot listen on {host} port {port}: {problem.strerror}") from problem
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server(app: Starlette, drain_s: float = 0) -> uvicorn.Server:
    patience_s = app.state.service.limits.patience_s
    config = uvicorn.Config(
        app,
        log_level="warning",
        loop="asyncio",
        ws=_Socket,
        # A message somewhat over our limit gets an error event. One far over it closes the socket.
        ws_max_size=4 * LARGEST_MESSAGE,
        ws_per_message_deflate=False,
        ws_ping_interval=0.15 * patience_s,
        ws_ping_timeout=0.8 * patience_s,
        timeout_graceful_shutdown=2,
    )
    return _Server(config, app.state.engine, drain_s)


def settle_memory() -> None:
    """Otherwise each full collection would walk the loaded libraries, and stall every call."""
    gc.collect()
    gc.freeze()


def serve(app: Starlette, host: str, port: int, on_ready: Callable[[str], None], drain_s: float = 0) -> None:
    """`on_ready` gets the page's address once connections are accepted. SIGTERM leaves calls `drain_s` to finish."""
    settle_memory()
    listener = listen(host, port)
    on_ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    server(app, drain_s).run([listener])
