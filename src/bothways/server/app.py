"""The server as an ASGI application: the page, both protocols, and what an operator needs."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from pathlib import Path

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from bothways import compiled
from bothways.model import Model
from bothways.server import guard, sockets
from bothways.server.engine import Engine
from bothways.server.live import Live
from bothways.server.realtime import Realtime
from bothways.server.service import Limits, Service, log
from bothways.server.session import Session
from bothways.tools.backend import Backend
from bothways.tools.tool import Tool

_METRICS_HEADERS = {"content-type": CONTENT_TYPE_LATEST}


def default_capacity() -> int:
    """A call for each core that the engine uses, and never fewer than two."""
    return max(2, int(compiled.session_options().intra_op_num_threads))


def create_app(
    model: Model,
    tools: Sequence[Tool] | None = None,
    key: str | None = None,
    calls: int | None = None,
    backend: Backend | None = None,
    *,
    origins: Collection[str] = (),
    limits: Limits | None = None,
    log_transcripts: bool = False,
) -> Starlette:
    """`origins` are other sites whose pages may connect. `await app.state.engine.drain(seconds)` ends it gently."""
    service = Service(model, tools, backend, limits or Limits(), log_transcripts)
    engine, metrics = Engine(calls or default_capacity()), service.metrics
    metrics.calls.set_function(lambda: engine.calls)
    metrics.capacity.set(engine.capacity)
    files = StaticFiles(directory=Path(__file__).parent / "page", html=True)

    def may_talk(connection: HTTPConnection) -> bool:
        return guard.may_talk(connection.headers, key, origins, connection.client and connection.client.host)

    async def talk(kind: type[Session], connection: WebSocket) -> None:
        if may_talk(connection):
            return await sockets.attend(connection, kind, service, engine)
        metrics.refused.labels("forbidden").inc()
        log("call_refused", reason="forbidden")
        await connection.close(1008)

    def guarded(answer: Callable[[], Response]) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            return answer() if may_talk(request) else PlainTextResponse("forbidden", 403)

        return endpoint

    def settings() -> Response:
        offered = model.tools if tools is None else tools
        names = None if offered is None else [tool.name for tool in offered]
        return JSONResponse({"voices": list(model.voices), "tools": names, "backend": backend is not None})

    async def health(_: Request) -> Response:
        return PlainTextResponse("stuck", 503) if engine.is_stuck else PlainTextResponse("ok")

    async def ready(_: Request) -> Response:
        state = "draining" if engine.is_draining else "busy" if engine.calls >= engine.capacity else "ready"
        return PlainTextResponse(state, 200 if state == "ready" else 503)

    async def page(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            return await WebSocket(scope, receive, send).close(1008)
        is_welcome = key or guard.is_local(HTTPConnection(scope).headers, None)
        await (files if is_welcome else PlainTextResponse("forbidden", 403))(scope, receive, send)

    app = Starlette(
        routes=[
            WebSocketRoute("/v1/live/sessions", partial(talk, Live)),
            WebSocketRoute("/v1/realtime", partial(talk, Realtime)),
            Route("/v1/settings", guarded(settings)),
            Route("/metrics", guarded(lambda: Response(generate_latest(metrics.registry), 200, _METRICS_HEADERS))),
            Route("/health", health),
            Route("/ready", ready),
            Mount("/", page),
        ]
    )
    app.state.engine, app.state.service = engine, service
    return app
