"""The default model's token order: earlier blocks folded into chat text, then the current block.

    history ... [USER open words] [WAITING] frame frame -> anchor | anchor + 4 speech tokens -> actions

Text is predicted from text alone, which keeps the base model's way with words. Only the choices of when (start, stop,
label, call) see the block. The engine and the trainer both step a `Context`, so they ask the very same questions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from bothways.backbone.tree import Item
from bothways.dialogue import Delegates
from bothways.layouts.sla import Layout
from bothways.layouts.vocabulary import Mark

SETTLED_AFTER_TICKS = 80
LONGEST_OPEN_WORDS = 256
"""Open words move into history, unanswered, after this much quiet or at this many tokens. A reply can still follow."""
DISMISSALS = (Mark.BACKCHANNEL, Mark.OVERHEARD)


@dataclass(frozen=True)
class Slot:
    """One question for the backbone: which of `among` comes after `path`? The first of them changes nothing."""

    path: list[Item]
    among: Sequence[int] | np.ndarray


class Context:
    """One call as the backbone sees it."""

    def __init__(self, layout: Layout, tools: Sequence[str] = (), backend: Delegates | None = None) -> None:
        self._v, self._overhears = layout.vocabulary, layout.settings.overhears
        self.entries = [layout.signature(tool) for tool in tools]
        """History: each entry is a marker and its text."""
        if backend:
            self.entries.append([self._v[Mark.BACKEND], *self._v.words(backend)])
        self.heard: list[int] = []
        self.reply: list[int] | None = None
        """The entry that is being spoken."""
        self.call: list[int] | None = None
        """The entry that the action channel is in the middle of."""
        self.waiting = 0
        """Calls whose results have not come."""
        self.answered = False
        """Whether this block began a reply or a call."""
        self._shown = 0
        self._frames: tuple[bytes, ...] = ()
        self._sound: list[Item] = []

    def note(self, tokens: list[int]) -> None:
        self.waiting -= self._v.mark(tokens[0]) is Mark.RESULT
        self.entries.append(tokens)

    def open_block(self, heard: list[int], frames: tuple[bytes, ...]) -> None:
        self.heard, self._frames, self._sound, self.answered = heard, frames, [], False
        self._show_reply()

    def close_block(self, quiet_ticks: int) -> None:
        if (quiet_ticks >= SETTLED_AFTER_TICKS and not self.reply) or len(self.heard) >= LONGEST_OPEN_WORDS:
            self._settle()

    # The text anchor.

    def turn(self) -> Slot:
        marks = (Mark.PAD, Mark.STOP) if self.reply else (Mark.SILENCE, Mark.START)
        return Slot(self._block(), [self._v[mark] for mark in marks])

    def start(self) -> None:
        self._settle()
        self.reply, self._shown, self.answered = [self._v[Mark.ASSISTANT]], 0, True
        self.entries.append(self.reply)

    def text(self) -> Slot:
        assert self.reply
        return Slot(self._through(self.reply), self._v.reply_tokens)

    def write(self, token: int) -> None:
        assert self.reply
        self.reply.append(token)

    def stop(self, said: str) -> None:
        """End the reply early. Only what was `said` aloud is remembered."""
        assert self.reply
        self.reply[1:] = [*self._v.words(said.strip()), self._v[Mark.CUT]]
        self.reply = None

    def finish(self) -> None:
        self.reply = None

    # Speech and actions.

    def sound(self, anchor: int, speech: tuple[int, ...]) -> None:
        """The block's anchor and its four speech tokens share one position."""
        self._sound = [(anchor, *speech)]
        if not self._shown:
            self._show_reply()

    def action(self) -> Slot:
        """Between actions, the choice of the next; inside a plan, its next token. A grammar limits a call's JSON."""
        if self.call:
            return Slot(self._through(self.call), self._v.plan_tokens)
        marks = [Mark.ACTION_END, Mark.PLAN, *([Mark.BACKCHANNEL] if self.reply and self.heard else [])]
        marks += [Mark.OVERHEARD] if self.heard and self._overhears else []
        return Slot(self._block() + self._sound, [self._v[mark] for mark in marks])

    @property
    def begins_answer(self) -> bool:
        """Whether this block began a reply to the user's words, and nothing has followed it."""
        if not (self.answered and len(self.entries) > 1 and self.entries[-1] is self.reply):
            return False
        return self._v.mark(self.entries[-2][0]) in (Mark.USER, Mark.TYPED)

    def after_call(self, rest: list[int]) -> list[Item]:
        """The path of the action channel's next question, if the open call went on with `rest`."""
        assert self.call
        path = [*self._through(self.call), *rest]
        if rest[-1:] == [self._v[Mark.CALL_END]] and self.entries[-1] is self.call and not self.heard:
            path += [self._v[Mark.WAITING], *self._frames, *self._sound]
        return path

    def act(self, token: int) -> None:
        mark = self._v.mark(token)
        if mark is Mark.PLAN:
            self._settle()
            self.call, self.answered = [token], True
            self.entries.append(self.call)
        elif self.call:
            self.call.append(token)
            if mark is Mark.CALL_END:
                self.call, self.waiting = None, self.waiting + 1
        else:
            self._sound.append(token)
            if mark in DISMISSALS:
                self.heard = []

    @property
    def dismissal(self) -> Mark | None:
        """The label with which this block dropped the open words, if it did."""
        return next((mark for mark in DISMISSALS if self._v[mark] in self._sound), None)

    def withdraw(self, call: list[int], note: list[int]) -> None:
        """Put a note in the place of a finished call that will not run."""
        call[:], self.waiting = note, self.waiting - 1

    def abandon_call(self) -> None:
        """Forget a call that will not end, and admit the failure in its place."""
        assert self.call
        self.call[:] = [self._v[Mark.RESULT], *self._v.words("error: the request is too long")]
        self.call = None

    # Paths.

    def history(self, entries: Sequence[list[int]] | None = None) -> list[Item]:
        shown = (e[: self._shown] if e is self.reply else e for e in (self.entries if entries is None else entries))
        return [self._v.first, *chain(*shown)]

    def open_words(self) -> list[Item]:
        return self.history() + ([self._v[Mark.USER], *self.heard] if self.heard else [])

    def _block(self) -> list[Item]:
        return [*self.open_words(), *([self._v[Mark.WAITING]] if self.waiting else []), *self._frames]

    def _through(self, entry: list[int]) -> list[Item]:
        index = next(i for i, other in enumerate(self.entries) if other is entry)
        return [*self.history(self.entries[:index]), *entry]

    def _show_reply(self) -> None:
        """Let the block see the reply's new words, unless other text follows them and would need computing anew."""
        if self.reply and self.entries[-1] is self.reply and not self.heard:
            self._shown = len(self.reply)

    def _settle(self) -> None:
        if self.heard:
            self.entries.append([self._v[Mark.USER], *self.heard])
            self.heard = []
