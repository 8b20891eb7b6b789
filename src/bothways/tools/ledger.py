"""Runs a call's tools off the clock, and sees that each call gets exactly one result."""

import json
import re
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from bothways.tools.tool import Tool

TIMEOUT_S = 30.0
MOST_OPEN_CALLS = 8
NEEDS_YES = {"confirm": "needed"}
"""What the model is told in place of a result when a tool may not run yet."""
_YES = r"yes|yeah|yep|yup|sure|okay|ok|all right|alright|go ahead|do it|confirm(?:ed)?|i'm sure|i am|of course"
_AGREES = re.compile(rf"(?:(?:um|uh|oh|please) )?(?:{_YES})(?: (?:{_YES}|please|thanks|thank you|and))*")


@dataclass(frozen=True)
class Result:
    id: str
    ok: bool
    output: Any


@dataclass
class _Open:
    future: Future[Any]
    block: int
    deadline: float


class Ledger:
    """With `result_blocks`, results come that many blocks after their calls, however long the tools take.

    With `remote`, tools are not run here: their outputs are handed in through `resolve`.
    """

    def __init__(self, tools: Sequence[Tool], result_blocks: int | None = None, remote: bool = False) -> None:
        self.tools, self.remote = tools, remote
        self._result_blocks = result_blocks
        self._open: dict[str, _Open] = {}
        self._made = 0
        self._held: tuple[str, dict[str, Any]] | None = None
        self._agreed: tuple[str, dict[str, Any]] | None = None

    @property
    def has_room(self) -> bool:
        return bool(self.tools) and len(self._open) < MOST_OPEN_CALLS

    def hear(self, words: str) -> None:
        """A held call is released only if the user's very next words are a plain yes."""
        self._agreed, self._held = self._held if _AGREES.fullmatch(words) else None, None

    def submit(self, name: str, arguments: dict[str, Any], block: int) -> str | None:
        """Start a call and return its id, or hold it for a spoken yes and return None."""
        tool = next(tool for tool in self.tools if tool.name == name)
        if tool.confirm:
            agreed, self._agreed = self._agreed, None
            if agreed != (name, arguments):
                self._held = name, arguments
                return None
        self._made += 1
        future: Future[Any] = Future()
        if not self.remote:
            # Calls run in the order they were spoken, unless one keeps the next waiting for a second.
            before = [call.future for call in self._open.values()]
            threading.Thread(target=_run, args=(tool, arguments, future, before), daemon=True).start()
        self._open[f"call_{self._made}"] = _Open(future, block, time.monotonic() + TIMEOUT_S)
        return f"call_{self._made}"

    def resolve(self, call_id: str, output: Any) -> None:
        if not self.remote or call_id not in self._open or self._open[call_id].future.done():
            raise ValueError(f"no open call has the id {call_id[:64]!r}")
        self._open[call_id].future.set_result(output)

    def collect(self, block: int) -> list[Result]:
        """The results that are in by this block."""
        results = []
        for call_id, call in list(self._open.items()):
            if self._result_blocks is not None:
                if block < call.block + self._result_blocks:
                    continue
                wait([call.future], call.deadline - time.monotonic())
            if not call.future.done():
                if time.monotonic() < call.deadline:
                    continue
                results.append(Result(call_id, False, {"error": "it took too long"}))
            elif error := call.future.exception():
                results.append(Result(call_id, False, {"error": str(error) or type(error).__name__}))
            else:
                results.append(Result(call_id, True, call.future.result()))
            del self._open[call_id]
        return results

    def cancel(self) -> list[Result]:
        """End the calls that are still open, as the conversation is over."""
        results = self.collect(sys.maxsize)
        results += [Result(call_id, False, {"error": "cancelled"}) for call_id in self._open]
        self._open.clear()
        return results


def _run(tool: Tool, arguments: dict[str, Any], future: Future[Any], before: list[Future[Any]]) -> None:
    wait(before, 1)
    try:
        future.set_result(json.loads(to_json(tool.run(arguments), fallback=str, inf_nan_mode="strings")))
    except Exception as error:
        future.set_exception(error)
