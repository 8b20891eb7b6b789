"""Decoding in DuplexSLA's order: what each slot allows, what it will probably be, and one call's place in the order."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from bothways.backbone.sequence import GREEDY, Head, Input, Sampling, Slot, Stream
from bothways.layouts.interleaved import At, Floor, Order, State
from bothways.layouts.sla import LABELS, Block
from bothways.layouts.vocabulary import Mark
from bothways.voices.phones import SPEECH_VOCAB

LONGEST_PLAN = 32
LONGEST_CALL = 232
MOST_REMEMBERED = 4096


class Heads:
    """The slots' heads, which all calls of a model share. `text` are the text tokens that may be written."""

    def __init__(self, order: Order, text: np.ndarray | None = None, speech_tokens: int = SPEECH_VOCAB) -> None:
        self.order, self._text = order, np.arange(order.text_tokens) if text is None else text
        self.speech = Head(range(order.first_speech, order.first_speech + speech_tokens))
        self.of = cache(self._make)

    def _make(self, text: bool, *marks: Mark, patience: float = 0.0) -> Head:
        """`patience` is added to the logit of SILENCE."""
        allowed = np.array([*(self.order[mark] for mark in marks)], np.int64)
        return Head(np.append(self._text, allowed) if text else allowed, {self.order[Mark.SILENCE]: patience})


class Decoder:
    """One call's blocks, a run of slots at a time. Between runs, a voice or a grammar may `force` its tokens."""

    def __init__(self, heads: Heads, stream: Stream, sampling: Sampling = GREEDY) -> None:
        self.heads, self.order, self.stream = heads, heads.order, stream
        self._form, self._sampling = heads.order.form, sampling
        self.state, self.block = State(), Block()
        self.may_call, self.patience = True, 0.0
        self.finished: list[tuple[int, ...]] = []
        """The calls that this block completed."""
        self.said: list[int] = []
        self.transcript: list[int] = []
        """This block's text outside calls: in the anchor, and on the action channel."""
        self._usual: dict[tuple[int, ...], int] = {}

    def step(self, frames: Sequence[Input], notes: Sequence[Sequence[int]] = ()) -> Block:
        """A whole block in which the backbone writes everything, its speech tokens too."""
        self.open(frames, notes)
        self.run()
        return self.block

    def open(self, frames: Sequence[Input], notes: Sequence[Sequence[int]] = ()) -> None:
        segment, self.state = self.order.open(self.state, notes, frames)
        self.block = Block(notes=list(map(list, notes)), speech=self.order.silent)
        self.finished, self.said, self.transcript = [], [], []
        self.stream.feed(segment)

    def run(self, until: Callable[[State], bool] = lambda _: False, first: Head | None = None) -> None:
        """Choose tokens to the end of the block, or `until` a later state. `first` replaces the first head."""
        reached: dict[tuple[int, ...], tuple[Sequence[int], State]] = {(): ((), self.state)}

        def reach(chosen: tuple[int, ...]) -> tuple[Sequence[int], State]:
            if chosen not in reached:
                reached[chosen] = self.order.after(reach(chosen[:-1])[1], chosen[-1])
            return reached[chosen]

        def program(chosen: Sequence[int]) -> Slot | None:
            forced, state = reach(tuple(chosen))
            if state.at is At.USER or (chosen and until(state)):
                return None
            head = first if first and not chosen else self.head(state)
            return Slot(forced, head, GREEDY if state.at is At.ACTION else self._sampling, self._guess(state))

        forced: Sequence[int] = ()
        for token in self.stream.run(program):
            forced = self._take(token)
        self.stream.feed(forced)

    def force(self, token: int) -> None:
        self.stream.feed((token, *self._take(token)))

    def head(self, state: State) -> Head:
        of, form = self.heads.of, self._form
        if state.at is At.SPEECH:
            return self.heads.speech
        if self.order.is_full(state):
            return of(False, Mark.ACTION_END)
        if self.is_calling(state):
            if self.is_in_json(state):
                return of(len(state.call) < LONGEST_CALL, Mark.CALL_END)
            return of(len(state.call) <= LONGEST_PLAN, Mark.CALL_BEGIN)
        if form.task == "user":
            return of(True, Mark.ACTION_END) if state.at is At.ACTION else of(False, Mark.SILENCE)
        plan = (Mark.PLAN,) if self.may_call and self._holds_calls(state) else ()
        if state.at is At.ACTION:
            return of(form.transcribes, Mark.ACTION_END, *LABELS, *plan)
        if state.floor is Floor.QUIET:
            return of(True, Mark.SILENCE, *plan, patience=self.patience)
        if state.floor is Floor.WRITTEN:
            return of(False, Mark.SILENCE, Mark.PAD, *plan)
        return of(True, Mark.SILENCE, Mark.END, *[Mark.PAD] * bool(form.words_ahead), *plan)

    def is_calling(self, state: State) -> bool:
        """Whether the next token belongs to the open call."""
        return bool(state.call) and self._holds_calls(state) and not self.order.is_full(state)

    def is_in_json(self, state: State) -> bool:
        return self.is_calling(state) and self.order[Mark.CALL_BEGIN] in state.call

    def _holds_calls(self, state: State) -> bool:
        return state.at is (At.ACTION if self._form.calls == "action" else At.ANCHOR)

    def _guess(self, state: State) -> int | None:
        """That nothing changes, and that a call goes on as an earlier one did."""
        if self.is_calling(state):
            return self._usual.get(state.call[-2:])
        if state.at is At.ACTION:
            return self.order[Mark.ACTION_END]
        if state.at is At.ANCHOR and state.floor is not Floor.WRITING:
            return self.order[Mark.SILENCE if state.floor is Floor.QUIET else Mark.PAD]
        return None

    def _take(self, token: int) -> Sequence[int]:
        before = self.state
        self.order.record(self.block, before, token)
        forced, self.state = self.order.after(before, token)
        if self.is_calling(before):
            if len(self._usual) < MOST_REMEMBERED:
                self._usual[before.call[-2:]] = token
            if not self.state.call:
                self.finished.append((*before.call, token))
        elif token < self.order.text_tokens or token == self.order[Mark.END]:
            (self.transcript if before.at is At.ACTION else self.said).append(token)
        return forced
