"""Blocks in the paper's token order, one after another.

    <user> notes, frame, frame </user> <assistant> anchor, 4 speech tokens </assistant> actions <end>

The anchor is text, PAD while the sound catches up with it, or SILENCE. Notes and an assisted ear's heard words are our
additions. `Order.after` is the one statement of what follows what: training tokens, reading them back and the
decoding program (`layouts/program.py`) all walk it.
"""

import enum
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from os.path import commonprefix
from typing import Any, NamedTuple

from bothways.backbone.tree import Item
from bothways.clock import FRAMES_PER_BLOCK, TICKS_PER_BLOCK
from bothways.layouts.form import Form
from bothways.layouts.sla import Block
from bothways.layouts.vocabulary import MARKER_ROWS, Mark, Vocabulary
from bothways.voices.phones import SILENT


class At(enum.IntEnum):
    """Where in a block the next token goes."""

    ANCHOR = enum.auto()
    SPEECH = enum.auto()
    ACTION = enum.auto()
    USER = enum.auto()


class Floor(enum.IntEnum):
    QUIET = enum.auto()
    WRITING = enum.auto()
    WRITTEN = enum.auto()
    """The reply's text has ended, and its sound goes on."""


class State(NamedTuple):
    at: At = At.USER
    used: int = 0
    """Tokens of this segment so far."""
    floor: Floor = Floor.QUIET
    call: tuple[int, ...] = ()
    """The open plan and call."""


@dataclass(frozen=True)
class Weights:
    """Of each kind of token in the loss. What is forced, and the user's segment, weigh nothing."""

    silence: float = 0.5
    turn: float = 2.0
    """A reply's first token, and the SILENCE that cuts one short."""
    finish: float = 0.0
    """The SILENCE after a whole reply. A voice that renders text knows when it has finished."""
    text: float = 1.0
    speech: float = 0.25
    action: float = 1.0


class Order:
    """Markers are numbered from `text_tokens`, and speech tokens follow them, so this needs no tokenizer."""

    def __init__(self, form: Form, text_tokens: int) -> None:
        self.form, self.text_tokens, self.first_speech = form, text_tokens, text_tokens + MARKER_ROWS
        self.silent = (self.first_speech + SILENT,) * TICKS_PER_BLOCK
        self._silence, self._pad, self._end = self[Mark.SILENCE], self[Mark.PAD], self[Mark.END]
        self._plan, self._call_end, self._action_end = self[Mark.PLAN], self[Mark.CALL_END], self[Mark.ACTION_END]
        self._budget = form.action_budget

        def borders(*marks: Mark) -> tuple[int, ...]:
            return () if form.lean else tuple(self[mark] for mark in marks)

        self._before, self._between = borders(Mark.USER_BEGIN), borders(Mark.USER_END, Mark.ASSISTANT_BEGIN)
        self.before_anchor = len(self._between)
        """Positions between a block's last frame and its anchor."""
        self._after_speech = borders(Mark.ASSISTANT_END)
        self._after_silence = () if form.lean else (*self.silent, *self._after_speech)

    def __getitem__(self, mark: Mark) -> int:
        return int(self.text_tokens + mark)

    def open(self, state: State, notes: Sequence[Sequence[int]], frames: Sequence[Any]) -> tuple[list[Any], State]:
        """The user's segment, all of it forced."""
        segment = [*self._before, *(token for note in notes for token in note), *frames, *self._between]
        return segment, State(At.ANCHOR, 0, state.floor, state.call)

    def after(self, state: State, token: int) -> tuple[Sequence[int], State]:
        """What is forced after `token`, and the state that follows."""
        at, used, floor, call = state
        if at is At.ACTION:
            if token == self._action_end:
                return (), State(At.USER, 0, floor, call)
            return (), State(at, used + 1, floor, self._call(call, token) if self.form.calls == "action" else call)
        if token >= self.first_speech:
            if used + 1 < TICKS_PER_BLOCK:
                return (), State(At.SPEECH, used + 1, floor, call)
            return self._after_speech, State(At.ACTION, 0, floor, call)
        if self.form.calls == "text" and (call or token == self._plan):
            if (call := self._call(call, token)) and used + 1 < self._budget:
                return (), State(At.ANCHOR, used + 1, floor, call)
        elif token == self._silence:
            floor = Floor.QUIET
        elif token != self._pad or floor is Floor.QUIET:
            floor = Floor.WRITTEN if token == self._end else Floor.WRITING
        if floor is Floor.QUIET:
            return self._after_silence, State(At.ACTION, 0, floor, call)
        return (), State(At.SPEECH, 0, floor, call)

    def is_full(self, state: State) -> bool:
        return state.at is At.ACTION and state.used >= self._budget

    def encode(
        self, blocks: Sequence[Block], weights: Weights, untaught: Container[int] = ()
    ) -> tuple[list[Item], list[float]]:
        """The items, and the weight of predicting each. The turn decisions of `untaught` blocks get none."""
        items: list[Item] = []
        losses: list[float] = []
        state = State()
        for index, block in enumerate(blocks):
            forced: Sequence[Item]
            forced, state = self.open(state, block.notes, block.frames)
            anchor = block.text or [self._pad if block.speaking else self._silence]
            for token in (*anchor, *(block.speech if block.speaking else ()), *block.actions, self._action_end):
                weight = 0.0 if state.at is At.ANCHOR and index in untaught else self._weight(state, token, weights)
                items += (*forced, token)
                losses += (*[0.0] * len(forced), weight)
                forced, state = self.after(state, token)
        return items, losses

    def decode(self, items: Sequence[Any]) -> list[Block]:
        """The inverse of `encode`."""
        stream, state, out = iter(items), State(), []
        while user := self._user(stream):
            out.append(block := Block(tuple(user[-FRAMES_PER_BLOCK:]), speech=self.silent))
            for token in user[len(self._before) : -FRAMES_PER_BLOCK]:
                if token >= self.text_tokens and token != self[Mark.UNHEAR]:
                    block.notes.append([])
                block.notes[-1].append(token)
            forced: Sequence[int] = self._between
            state = self.open(state, (), ())[1]
            while state.at is not At.USER:
                *_, token = (next(stream) for _ in range(len(forced) + 1))
                self.record(block, state, token)
                forced, state = self.after(state, token)
        return out

    def record(self, block: Block, state: State, token: int) -> None:
        """Put a token that was chosen in `state` into its channel."""
        if state.at is At.ACTION:
            block.actions += [token] * (token != self._action_end)
        elif token >= self.first_speech:
            block.speaking, block.speech = True, (*block.speech[: state.used], token)
        elif token not in (self._silence, self._pad):
            block.text.append(token)

    def _user(self, stream: Iterator[Item]) -> list[Any]:
        user, frames = [], 0
        while frames < FRAMES_PER_BLOCK and (item := next(stream, None)) is not None:
            user.append(item)
            frames += not isinstance(item, int)
        return user

    def _call(self, call: tuple[int, ...], token: int) -> tuple[int, ...]:
        return (*call, token) if (call or token == self._plan) and token != self._call_end else ()

    def _weight(self, state: State, token: int, weights: Weights) -> float:
        if state.at is At.ACTION:
            return 0.0 if state.used >= self._budget else weights.action
        if token >= self.first_speech:
            return weights.speech
        if token == self._silence:
            return (weights.silence, weights.turn, weights.finish)[state.floor - Floor.QUIET]
        return weights.turn if state.floor is Floor.QUIET and not state.call else weights.text


_ANY_BUDGET = Form.model_construct(action_budget=1 << 30)


def tokens(v: Vocabulary, blocks: Sequence[Block]) -> list[Item]:
    """The paper's order for blocks with an assisted ear, whose changes of reading are written like a note."""
    heard: list[int] = []
    noted = []
    for block in blocks:
        same = len(commonprefix([heard, block.heard]))  # noqa: RUF071
        change = [v[Mark.USER], *[v[Mark.UNHEAR]] * (len(heard) - same), *block.heard[same:]]
        noted.append(replace(block, notes=[*block.notes, *[change] * (block.heard != heard)]))
        heard = block.heard
    return Order(_ANY_BUDGET, v.text_tokens).encode(noted, Weights())[0]


def blocks(v: Vocabulary, items: Sequence[Item]) -> list[Block]:
    out = Order(_ANY_BUDGET, v.text_tokens).decode(items)
    heard: list[int] = []
    for block in out:
        if block.notes and block.notes[-1][0] == v[Mark.USER]:
            change = block.notes.pop()[1:]
            dropped = change.count(v[Mark.UNHEAR])
            heard = heard[: len(heard) - dropped] + change[dropped:]
        block.heard = heard
    return out
