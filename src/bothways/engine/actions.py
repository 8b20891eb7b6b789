"""The action channel as it is decoded: labels and calls, first in, first out, within each block's budget."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from bothways.dialogue import Action
from bothways.engine.decoder import Decoder
from bothways.layouts.folded import Context
from bothways.layouts.sla import LABELS, Layout
from bothways.layouts.vocabulary import Mark
from bothways.tools.grammar import CallGrammar, CallMatcher
from bothways.tools.ledger import Ledger

LONGEST_PLAN = 8
LONGEST_CALL = 200


class ActionChannel:
    def __init__(
        self, layout: Layout, grammar: CallGrammar, context: Context, decoder: Decoder, ledger: Ledger
    ) -> None:
        self._layout, self._v, self._grammar = layout, layout.vocabulary, grammar
        self._context, self._decoder, self._ledger = context, decoder, ledger
        self.labels: deque[Mark] = deque()
        """Labels that must follow a start or a stop, and have not been written yet."""
        self._matcher: CallMatcher | None = None
        self._forced: deque[int] = deque()
        self._began = 0.0

    def write(self, t: float) -> Iterator[Action]:
        """One block's tokens. Yields each action as it is completed; a call's `t` is when its plan began."""
        for _ in range(self._layout.settings.action_budget):
            call = self._context.call
            if call and len(call) >= LONGEST_CALL:
                self._context.abandon_call()
                self._matcher, self._forced = None, deque()
                return
            token = self._call_token() if call else self._choose()
            if (mark := self._v.mark(token)) is Mark.ACTION_END:
                return
            self._context.act(token)
            if mark is Mark.PLAN:
                self._began = t
            elif mark in LABELS:
                yield self._layout.read_action([token], t)
            elif call and mark is Mark.CALL_END:
                yield self._layout.read_action(call, self._began)

    def _choose(self) -> int:
        if self.labels:
            return self._v[self.labels.popleft()]
        slot = self._context.action()
        chances = self._decoder.chances(slot)
        if not self._ledger.has_room:
            chances[list(slot.among).index(self._v[Mark.PLAN])] = 0
        return int(slot.among[int(chances.argmax())])

    def _call_token(self) -> int:
        slot = self._context.action()
        if self._matcher is None:
            begin = self._v[Mark.CALL_BEGIN]
            token = begin if len(self._context.call or ()) > LONGEST_PLAN else self._decoder.best(slot)
            if token == begin:
                self._matcher = self._grammar.start(self._ledger.tools)
            return token
        if self._matcher.done:
            self._matcher = None
            return self._v[Mark.CALL_END]
        # What the grammar fixes needs no pass of its own: it is fed with the next question.
        self._forced = self._forced or deque(self._matcher.forced())
        token = (
            self._forced.popleft() if self._forced else self._decoder.best(replace(slot, among=self._matcher.allowed()))
        )
        self._matcher.accept(token)
        return token
