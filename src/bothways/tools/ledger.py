"""Runs a call's tools off the clock, and sees that each call gets exactly one result."""

import json
import re
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any, Literal

from pydantic_core import to_json

from bothways.clock import BLOCK_S
from bothways.tools.tool import Tool

TIMEOUT_S = 30.0
MOST_OPEN_CALLS = 8
HOLD_S = 30.0
"""How long, on the conversation's clock, a held call can still be released."""
NEEDS_YES = {"confirm": "needed"}
"""What the model is told in place of a result when a tool may not run yet."""
_YES = r"yes|yeah|yep|yup|sure|okay|ok|all right|alright|go ahead|do it|confirm(?:ed)?|i'm sure|i am|of course"
_AGREES = re.compile(rf"(?:(?:um|uh|oh|please) )?(?:{_YES})(?: (?:{_YES}|please|thanks|thank you|and))*")


@dataclass(frozen=True)
class Result:
    id: str
    status: Literal["done", "failed", "cancelled"]
    output: Any

    @property
    def ok(self) -> bool:
        return self.status == "done"


@dataclass
class _Held:
    block: int
    stage: Literal["held", "asked", "agreed"] = "held"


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
        self._held: dict[tuple[str, str], _Held] = {}

    @property
    def has_room(self) -> bool:
        return bool(self.tools) and len(self._open) < MOST_OPEN_CALLS

    def spoke(self) -> None:
        """A reply has started, so the user's next words answer for the calls held so far."""
        for held in self._held.values():
            if held.stage == "held":
                held.stage = "asked"

    def hear(self, words: str) -> None:
        """A plain yes releases, once each, the calls held before the last reply. Any other words drop them."""
        for key, held in list(self._held.items()):
            if held.stage == "held" or not words:
                continue
            if _AGREES.fullmatch(" ".join(re.findall(r"[\w']+", words.lower()))):
                held.stage = "agreed"
            else:
                del self._held[key]

    def submit(self, name: str, arguments: dict[str, Any], block: int) -> str | None:
        """Start a call and return its id, or hold it for a spoken yes and return None."""
        tool = next(tool for tool in self.tools if tool.name == name)
        if tool.confirm and not self._release(name, arguments, block):
            return None
        self._made += 1
        future: Future[Any] = Future()
        if not self.remote:
            # Calls run in the order they were spoken, unless one keeps the next waiting for a second.
            before = [call.future for call in self._open.values()]
            threading.Thread(target=_run, args=(tool, arguments, future, before), daemon=True).start()
        self._open[f"call_{self._made}"] = _Open(future, block, time.monotonic() + TIMEOUT_S)
        return f"call_{self._made}"

    def _release(self, name: str, arguments: dict[str, Any], block: int) -> bool:
        self._held = {key: held for key, held in self._held.items() if (block - held.block) * BLOCK_S <= HOLD_S}
        key = name, json.dumps(arguments, sort_keys=True)
        if agreed := self._held.setdefault(key, _Held(block)).stage == "agreed":
            del self._held[key]
        return agreed

    def resolve(self, call_id: str, output: Any) -> None:
        """A second output, or one that is too late, raises ValueError and changes nothing."""
        call = self._open.get(call_id)
        if not self.remote or not call or call.future.done():
            raise ValueError(
                f"no open call has the id {call_id[:64]!r}: a call takes one output, within {TIMEOUT_S:g} s"
            )
        call.future.set_result(output)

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
                call.future.cancel()
                results.append(Result(call_id, "failed", {"error": "it took too long"}))
            elif error := call.future.exception():
                results.append(Result(call_id, "failed", {"error": str(error) or type(error).__name__}))
            else:
                output = call.future.result()
                results.append(Result(call_id, "failed" if _reports_failure(output) else "done", output))
            del self._open[call_id]
        return results

    def cancel(self) -> list[Result]:
        """End the open calls, as the conversation is over. A tool that has begun is not stopped; no other begins."""
        results = self.collect(sys.maxsize)
        for call_id, call in self._open.items():
            call.future.cancel()
            results.append(Result(call_id, "cancelled", {"error": "cancelled"}))
        self._open.clear()
        self._held.clear()
        return results


def _reports_failure(output: Any) -> bool:
    if not isinstance(output, dict):
        return False
    verdict = output.get("ok", output.get("success"))
    return not verdict if isinstance(verdict, bool) else bool(output.get("error"))


def _run(tool: Tool, arguments: dict[str, Any], future: Future[Any], before: list[Future[Any]]) -> None:
    wait(before, 1)
    if not future.set_running_or_notify_cancel():
        return
    try:
        future.set_result(json.loads(to_json(tool.run(arguments), fallback=str, inf_nan_mode="strings")))
    except BaseException as error:
        future.set_exception(error)
