"""The one thread that steps every call. Calls that want the same network at the same time share a run of it."""

import asyncio
import threading
import time
from functools import partial

from bothways.batching import Scheduler
from bothways.server.protocol import Refusal
from bothways.server.service import log
from bothways.server.session import Session

STUCK_S = 60
"""No step takes this long unless something has hung."""


class Engine:
    """The thread runs only while there are callers, so the application needs no start-up or shut-down."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.is_draining = capacity, False
        self._sessions: tuple[Session, ...] = ()
        self._lock, self._wakeful = threading.Lock(), threading.Event()
        self._is_running = False
        self._stepping_since: float | None = None

    @property
    def is_stuck(self) -> bool:
        since = self._stepping_since
        return since is not None and time.monotonic() - since > STUCK_S

    @property
    def calls(self) -> int:
        """A slot is free from the moment that its call is ended."""
        return sum(not session.ending for session in self._sessions)

    def admit(self, session: Session) -> None:
        with self._lock:
            if self.is_draining:
                raise Refusal("server_draining", "the server is shutting down")
            if self.calls >= self.capacity:
                raise Refusal("server_busy", f"the server is busy: all {self.capacity} calls are taken")
            self._sessions += (session,)
            if not self._is_running:
                self._is_running = True
                threading.Thread(target=self._run, name="engine", daemon=True).start()
        self.wake()

    def wake(self) -> None:
        self._wakeful.set()

    async def drain(self, seconds: float) -> None:
        """Turn new callers away, give the others `seconds` to finish, and then end their calls."""
        self.is_draining, deadline = True, time.monotonic() + seconds
        if seconds:
            log("draining", calls=self.calls, seconds=seconds)
            for session in self._sessions:
                session.notify("draining", f"the server is shutting down, and ends this call in {seconds:g} s")
        while self._is_running:
            if time.monotonic() >= deadline:
                self.hang_up()
            await asyncio.sleep(0.05)

    def hang_up(self) -> None:
        for session in self._sessions:
            session.end("shutdown")
        self.wake()

    def _run(self) -> None:
        scheduler, busy = Scheduler(), set[Session]()

        def turn(session: Session, spare: bool) -> None:
            busy.add(session)
            session.turn(spare)
            busy.discard(session)

        while True:
            self._wakeful.clear()
            self._stepping_since = time.monotonic()
            with self._lock:
                self._sessions = tuple(session for session in self._sessions if not session.closed)
                # A newcomer waits the moment that it takes to close the call whose slot it was given.
                if not (sessions := self._sessions[: self.capacity]):
                    self._is_running, self._stepping_since = False, None
                    return
            spare = not scheduler
            for session in sessions:
                if session not in busy and session.ready_at(spare) <= time.monotonic():
                    scheduler.add(partial(turn, session, spare))
            if not scheduler:
                self._stepping_since = None
                self._wakeful.wait(max(0, min(session.ready_at(True) for session in sessions) - time.monotonic()))
                continue
            try:
                scheduler.step()
            except Exception as failure:  # Turns catch their own, so this one belongs to no caller.
                while busy:
                    busy.pop().fail(failure)
                scheduler = Scheduler()
