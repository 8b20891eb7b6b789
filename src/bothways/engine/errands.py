"""What becomes of the backbone's calls: tools and a back end run off the clock, and results come back as notes."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from bothways.dialogue import Action
from bothways.engine.delegation import Delegation, Dictation, Transcript
from bothways.layouts.folded import Context
from bothways.layouts.sla import LONGEST_NOTE, Layout, result_text
from bothways.layouts.vocabulary import Mark
from bothways.tools.delegate import DELEGATE, READY
from bothways.tools.ledger import NEEDS_YES, Ledger, Result
from bothways.tools.tool import Tool
from bothways.tools.words import plan_for

if TYPE_CHECKING:
    from bothways.tools.backend import Backend, Request

Event = dict[str, Any]
"""`t` in seconds, `type`, and that type's fields: one line of the file that `bothways reply` writes."""


class Errands:
    """`event` stamps an event with the time."""

    def __init__(
        self,
        layout: Layout,
        context: Context,
        backend: "Backend | None",
        event: Callable[..., Event],
        result_blocks: int | None,
        remote: bool,
    ) -> None:
        self._layout, self._context, self._event = layout, context, event
        self._backend, self._patient = backend, result_blocks is not None
        self.ledger = Ledger((), result_blocks, remote)
        self.offer(())
        self.transcript = Transcript()
        self._owed: list[Any] = []
        """Outputs that the backbone has not been given yet."""
        self._delegation: Delegation | None = None
        self._delegations = 0
        self._requests: dict[str, tuple[Delegation, str]] = {}
        """The back end's own calls, by their ids in the ledger."""

    def offer(self, tools: Sequence[Tool]) -> None:
        self._tools = list(tools)
        self.ledger.tools = [*tools, DELEGATE] if self._backend else tools

    def submit(self, action: Action, block: int) -> Iterator[Event]:
        assert action.arguments is not None
        yield self._event("plan", t=action.t, text=action.plan)
        if self._backend and action.name == DELEGATE.name:
            yield from self.end_delegation("cancelled")
            self._delegations += 1
            answer = self._backend.ask(self.transcript.question(), self._tools)
            self._delegation = Delegation(f"delegation_{self._delegations}", answer, self._patient)
            yield self._event("delegation", id=self._delegation.id, status="asked")
            return
        yield (event := self._start(action.name, action.arguments, block))
        if event["type"] == "held":
            self._owed.append(NEEDS_YES)

    def collect(self, block: int) -> Iterator[Event]:
        """Note what has come in."""
        for result in self.ledger.collect(block):
            if asker := self._requests.pop(result.id, None):
                asker[0].answer.give(asker[1], result.output)
            else:
                self._owed.append(result.output)
            yield self._result(result)
        if self._delegation:
            yield from self._follow(self._delegation, block)
        while self._owed:
            self._context.note(self._note(self._owed.pop(0)))

    def dictation(self) -> Delegation | None:
        """The back end's answer, if that is what a reply which starts now is for."""
        context, mark = self._context, self._layout.vocabulary.mark
        if not self._delegation or not self._delegation.announced or context.heard:
            return None
        results = [entry for entry in context.entries if mark(entry[0]) is Mark.RESULT]
        unprompted = mark(context.entries[-1][0]) in (Mark.RESULT, Mark.ASSISTANT)
        return self._delegation if unprompted and results[-1:] == [self._note(READY)] else None

    def end_delegation(self, status: str, only: Dictation | None = None) -> Iterator[Event]:
        if (delegation := self._delegation) and (only is None or only is delegation):
            error, self._delegation = delegation.answer.error, None
            delegation.cancel()
            self._context.waiting -= not delegation.announced
            outcome = {"status": "failed", "error": error} if error else {"status": status}
            yield self._event("delegation", id=delegation.id, **outcome)

    def close(self) -> Iterator[Event]:
        yield from map(self._result, self.ledger.cancel())
        yield from self.end_delegation("cancelled")

    def _follow(self, delegation: Delegation, block: int) -> Iterator[Event]:
        for request in delegation.poll():
            if self._delegation:
                yield from self._serve(delegation, request, block)
        if self._delegation and not delegation.announced and (delegation.has_words or delegation.is_spent):
            delegation.announced = True
            self._owed.append(READY if delegation.has_words else {"error": delegation.answer.error})
            if delegation.is_spent:
                yield from self.end_delegation("failed")

    def _serve(self, delegation: Delegation, request: "Request", block: int) -> Iterator[Event]:
        if all(tool.name != request.name for tool in self._tools):
            delegation.answer.give(request.id, {"error": "that tool is no longer offered"})
            return
        if not self.ledger.has_room:
            delegation.answer.give(request.id, {"error": "too many calls are open"})
            return
        yield (event := self._start(request.name, request.arguments, block))
        if event["type"] == "call":
            self._requests[event["id"]] = delegation, request.id
            return
        # The backbone takes a held call over as its own, so that it asks for the yes and then makes the call.
        yield from self.end_delegation("cancelled")
        self._context.note(self._layout.action(Action(0, request.name, request.arguments, plan_for(request.name))))
        self._context.waiting += 1
        self._owed.append(NEEDS_YES)

    def _start(self, name: str, arguments: dict[str, Any], block: int) -> Event:
        if call_id := self.ledger.submit(name, arguments, block):
            return self._event("call", id=call_id, name=name, arguments=arguments)
        return self._event("held", name=name, arguments=arguments)

    def _note(self, output: Any) -> list[int]:
        return self._layout.note("result", result_text(output)[:2000])[:LONGEST_NOTE]

    def _result(self, result: Result) -> Event:
        return self._event("result", id=result.id, ok=result.ok, status=result.status, output=result.output)
