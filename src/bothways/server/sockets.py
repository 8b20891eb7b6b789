"""A caller's socket. It only moves frames, and waits for nobody but that caller."""

import asyncio
from contextlib import suppress

from starlette.websockets import WebSocket, WebSocketDisconnect

from bothways.server.engine import Engine
from bothways.server.protocol import Refusal
from bothways.server.service import LARGEST_MESSAGE, Service, log
from bothways.server.session import Session

MOST_WAITING = 64
"""Messages in either direction, past which the socket is not read."""
TRY_AGAIN_LATER, CLEAN_CLOSES = 1013, (1000, 1001)
Outbox = asyncio.Queue[tuple[str | int, float]]


async def attend(connection: WebSocket, kind: type[Session], service: Service, engine: Engine) -> None:
    loop, outbox = asyncio.get_running_loop(), Outbox()

    def send(message: str | int) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(outbox.put_nowait, (message, loop.time() + service.limits.patience_s))

    session = kind(service, send)
    await connection.accept(kind.PROTOCOL if kind.PROTOCOL in connection.scope.get("subprotocols", ()) else None)
    try:
        engine.admit(session)
    except Refusal as refusal:
        service.metrics.refused.labels(reason := refusal.code.removeprefix("server_")).inc()
        log("call_refused", reason=reason)
        session.error(refusal.code, str(refusal))
        send(TRY_AGAIN_LATER)
        return await _write(connection, outbox)
    log("call_started", call=session.id, protocol=kind.PROTOCOL, calls=engine.calls)
    session.greet()
    tasks = [loop.create_task(_read(connection, session, engine, outbox)), loop.create_task(_write(connection, outbox))]
    try:
        for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
            task.result()
    finally:
        session.end("connection_lost")
        engine.wake()
        for task in tasks:
            task.cancel()


async def _read(connection: WebSocket, session: Session, engine: Engine, outbox: Outbox) -> None:
    while (frame := await connection.receive())["type"] == "websocket.receive":
        message = frame.get("text") or frame.get("bytes") or ""
        # Checking tools' schemas, or anything large, would hold up the other sockets.
        is_quick = isinstance(message, str) and len(message) < 50_000 and '"session"' not in message
        session.post(session.parse(message) if is_quick else await asyncio.to_thread(session.parse, message))
        engine.wake()
        await asyncio.sleep(0)
        while outbox.qsize() > MOST_WAITING or _is_full(session):
            await asyncio.sleep(0.005)
    if frame.get("code") in CLEAN_CLOSES:
        session.end("close_requested")


def _is_full(session: Session) -> bool:
    waiting = session.inbox.copy()
    return len(waiting) > MOST_WAITING or sum(request.size for request, _ in waiting) > LARGEST_MESSAGE


async def _write(connection: WebSocket, outbox: Outbox) -> None:
    """Until the session closes, the socket does, or a message cannot be sent in time."""
    with suppress(WebSocketDisconnect, TimeoutError, RuntimeError):
        while True:
            message, deadline = await outbox.get()
            async with asyncio.timeout_at(deadline):
                if isinstance(message, int):
                    return await connection.close(message)
                await connection.send_text(message)
