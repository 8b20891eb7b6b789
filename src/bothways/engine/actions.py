"""The action channel as it is decoded: labels and calls, first in, first out, within each block's budget."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from bothways.dialogue import Action
from bothways.engine.call_writer import CallWriter
from bothways.engine.decoder import Decoder
from bothways.engine.toolbox import KnownTools
from bothways.layouts.folded import Context
from bothways.layouts.sla import LABELS, Layout
from bothways.layouts.vocabulary import Mark
from bothways.tools.grammar import CallGrammar
from bothways.tools.ledger import Ledger
from bothways.tools.words import words_of

LONGEST_PLAN = 8
LONGEST_CALL = 200
CALL_WITH_REPLY_ABOVE = 0.1
"""A reply that needs no call leaves it far less than this chance. One that begins "Okay" and makes none is a lie."""


class ActionChannel:
    """The `toolbox` holds a call's arguments to what was said."""

    def __init__(
        self,
        layout: Layout,
        grammar: CallGrammar,
        context: Context,
        decoder: Decoder,
        ledger: Ledger,
        act_above: float,
        toolbox: KnownTools,
    ) -> None:
        self._layout, self._v, self._grammar = layout, layout.vocabulary, grammar
        self._context, self._decoder, self._ledger, self._toolbox = context, decoder, ledger, toolbox
        self._act_above = act_above
        self.labels: deque[Mark] = deque()
        """Labels that must follow a start or a stop, and have not been written yet."""
        self._writer: CallWriter | None = None
        self._question: tuple[list[int], str] | None = None
        self._began = 0.0

    def write(self, t: float) -> Iterator[Action]:
        """One block's tokens. Yields each action as it is completed; a call's `t` is when its plan began."""
        for _ in range(self._layout.settings.action_budget):
            call = self._context.call
            if call and len(call) >= LONGEST_CALL:
                self._context.abandon_call()
                self._writer = None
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
                if not (action := self._finish(call)):
                    return
                yield action

    def question(self) -> str:
        """What to ask in place of a withdrawn call, if nothing has come since."""
        entry, text = self._question or (None, "")
        return text if self._context.entries and self._context.entries[-1] is entry and not self._context.heard else ""

    def _choose(self) -> int:
        if self.labels:
            return self._v[self.labels.popleft()]
        slot = self._context.action()
        chances = self._decoder.chances(slot)
        plan = list(slot.among).index(self._v[Mark.PLAN])
        chances[plan] *= self._ledger.has_room
        best = int(chances.argmax())
        if self._context.begins_answer and chances[plan] > CALL_WITH_REPLY_ABOVE:
            return self._v[Mark.PLAN]
        # A nod costs nothing if it is wrong. A call or a dismissal takes the user's words, so it waits to be sure.
        is_hasty = (
            self._context.heard
            and self._v.mark(slot.among[best]) is not Mark.BACKCHANNEL
            and chances[best] <= self._act_above
        )
        return int(slot.among[0 if is_hasty else best])

    def _call_token(self) -> int:
        slot = self._context.action()
        if self._writer:
            return self._v[Mark.CALL_END] if self._writer.done else self._writer.next(slot)
        begin = self._v[Mark.CALL_BEGIN]
        token = begin if len(self._context.call or ()) > LONGEST_PLAN else self._decoder.best(slot)
        if token == begin:
            self._writer = CallWriter(self._v, self._grammar, self._decoder, self._ledger.tools, self._toolbox)
        return token

    def _finish(self, call: list[int]) -> Action | None:
        """The call as it will run, which is also how it is remembered. One that rests on a guess becomes a question."""
        assert self._writer
        writer, self._writer = self._writer, None
        written = self._layout.read_action(call, self._began)
        action = replace(written, arguments=writer.kept(written.arguments or {}))
        if missing := writer.unspoken(written.arguments or {}):
            self._question = call, f"What {' '.join(words_of(missing))} should I use?"
            self._context.withdraw(call, self._layout.note("prompt", self._question[1]))
            return None
        if action != written:
            call[:] = self._layout.action(action)
        return action
