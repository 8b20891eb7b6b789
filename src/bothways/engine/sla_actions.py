"""The action channel of a call in DuplexSLA's own order: the user's transcript, labels, and calls held to a grammar."""

from collections import deque
from collections.abc import Callable, Iterator

from bothways.backbone.sequence import Head
from bothways.clock import end_of
from bothways.engine.errands import Errands, Event
from bothways.layouts.channels import Channels
from bothways.layouts.folded import DISMISSALS, LONGEST_OPEN_WORDS
from bothways.layouts.program import LONGEST_CALL, Decoder
from bothways.layouts.sla import LABELS
from bothways.layouts.vocabulary import Mark
from bothways.tools.grammar import CallGrammar, CallMatcher

LULL_BLOCKS = 10
"""Written words are reported together: before a call, after a reply's start or a dismissal, or after this lull."""
USUAL_WORD_S = 0.32


class Actions:
    def __init__(
        self, channels: Channels, grammar: CallGrammar, decoder: Decoder, errands: Errands, event: Callable[..., Event]
    ) -> None:
        self._layout, self._v, self._delay = channels.layout, channels.vocabulary, channels.form.delay
        self._grammar, self._decoder, self._errands, self._event = grammar, decoder, errands, event
        self._matcher: CallMatcher | None = None
        self._whole: deque[bool] = deque()
        """For each call that this block finished, whether its JSON was."""
        self._plans: deque[float] = deque()
        self.failed: list[list[int]] = []
        """Notes that stand in for the results of calls that were cut short."""
        self._words: list[int] = []
        self._first = self._last = 0
        self._waiting: deque[tuple[int, Mark]] = deque()
        """Starts and dismissals, each until the block by which the words before it have been written."""

    @property
    def open_words(self) -> str:
        return " ".join(self._v.decode(self._words).split())

    def began_reply(self, block: int) -> None:
        self._waiting.append((block + self._delay, Mark.START))

    def write_json(self) -> None:
        """One token. What the grammar fixes needs no pass."""
        decoder, tools = self._decoder, self._errands.ledger.tools
        self._matcher = matcher = self._matcher or (self._grammar.start(tools) if tools else None)
        if not matcher or matcher.done or len(decoder.state.call) >= LONGEST_CALL:
            self._whole.append(bool(matcher and matcher.done))
            self._matcher = None
            decoder.force(self._v[Mark.CALL_END])
            return
        decoder.run(lambda _: True, Head(matcher.forced()[:1] or matcher.allowed()))
        matcher.accept(decoder.state.call[-1])

    def report(self, block: int) -> Iterator[Event]:
        """What the block wrote."""
        decoder = self._decoder
        if decoder.transcript:
            self._first, self._last = self._first if self._words else block, block
            self._words += decoder.transcript
        for mark in map(self._v.mark, (*decoder.block.text, *decoder.block.actions)):
            if mark is Mark.PLAN:
                self._plans.append(end_of(block))
            if mark in DISMISSALS:
                self._waiting.append((block + self._delay, mark))
            if mark in LABELS and mark is not Mark.OVERHEARD:
                yield self._event("label", name=mark.name.lower())
        for call in decoder.finished:
            yield from self.settle()
            yield from self._submit(call, block)
        while self._waiting and self._waiting[0][0] <= block:
            yield from self.settle(cause := self._waiting.popleft()[1])
            if cause is Mark.START:
                self._errands.ledger.spoke()
        if block - self._last >= LULL_BLOCKS or len(self._words) >= LONGEST_OPEN_WORDS:
            yield from self.settle()

    def settle(self, cause: Mark | None = None) -> Iterator[Event]:
        text, self._words = self.open_words, []
        if text:
            if cause not in DISMISSALS:
                self._errands.ledger.hear(text)
            start, end = (max(0, end_of(block - self._delay)) for block in (self._first, self._last))
            kind = "overheard" if cause is Mark.OVERHEARD else "heard"
            yield self._event(kind, text=text, start=round(max(0, start - USUAL_WORD_S), 3), end=end)

    def _submit(self, call: tuple[int, ...], block: int) -> Iterator[Event]:
        began, ledger = self._plans.popleft(), self._errands.ledger
        action = self._layout.read_action(call, began) if self._whole.popleft() else None
        if action and ledger.has_room and any(tool.name == action.name for tool in ledger.tools):
            yield from self._errands.submit(action, block)
        else:
            self.failed.append(self._layout.note("result", "error: the call could not be made"))
