"""One conversation, stepped a block at a time. All of its state is here or in its parts; the model holds none."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bothways.audio import Resampler
from bothways.batching import aside
from bothways.clock import EAR_BLOCK, EAR_RATE, TICK_S, VOICE_BLOCK, VOICE_RATE, Audio, end_of
from bothways.dialogue import Action, Delegates, NoteKind
from bothways.ears.cues import Senses
from bothways.ears.echo import Canceller
from bothways.ears.whisper import Ear, plain
from bothways.engine.actions import ActionChannel
from bothways.engine.briefing import Briefing
from bothways.engine.decoder import Decoder
from bothways.engine.delegation import Dictation
from bothways.engine.drafter import CallDrafter
from bothways.engine.errands import Errands, Event
from bothways.engine.floor import Eagerness, Floor, Turn
from bothways.engine.foresight import Foresight
from bothways.engine.memory import Memory
from bothways.engine.toolbox import KnownTools
from bothways.engine.writer import compose, hand_over, take_down
from bothways.layouts.folded import Context
from bothways.layouts.sla import LONGEST_NOTE
from bothways.layouts.vocabulary import Mark
from bothways.tools.home import Home
from bothways.tools.shortlist import SHORTLIST, Shortlist
from bothways.tools.tool import Tool
from bothways.voices.speech import Speech

if TYPE_CHECKING:
    from bothways.model import Model
    from bothways.tools.backend import Backend

LONGEST_REMEMBERED = 1400
"""Characters of a reply that was cut short. Only a script or a back end's answer is longer."""


class Conversation:
    """It offers the tools of `home` until `brief` gives it others. `brief` must come before the first block."""

    def __init__(
        self,
        model: "Model",
        home: Home | None,
        backend: "Backend | None",
        floor: Floor,
        *,
        seed: int,
        senses: Senses,
        result_blocks: int | None,
        remote_tools: bool,
    ) -> None:
        self._model, self._layout, self._v = model, model.layout, model.layout.vocabulary
        self._seed, self.home, self._floor = seed, home, floor
        self.eagerness: Eagerness = "medium"
        self.voice, self.pronunciations = model.voice, model.pronunciations
        self._delegates: Delegates | None = ("all" if backend.everything else "hard") if backend else None
        self.ear = Ear(model.home_reader, model.voicing, model.ending, senses)
        self._canceller, self._loopback = Canceller(), Resampler(VOICE_RATE, EAR_RATE)
        self._played = np.zeros(EAR_BLOCK, np.float32)
        self.context = context = Context(self._layout)
        self._briefing = Briefing(self._layout, context, self._delegates)
        self.errands = Errands(self._layout, context, backend, self.event, result_blocks, remote_tools)
        self.errands.transcript.rules = self._briefing.rules
        self._ledger = self.errands.ledger
        self._decoder = Decoder(model.backbone, model.drafter, seed)
        self.memory = Memory(self._v, context, self._decoder.cache, self._briefing.is_pinned)
        self._offer(home.tools() if home else ())
        self._speech: Speech | None = None
        self._dictation: Dictation | None = None
        self._hushed: list[int] | None = None
        """While the history ends with this entry, the application wants no reply."""
        self._notes: deque[list[int]] = deque()
        """Text from the application, waiting for the next block."""
        self._heard_from = 0.0
        self.blocks = 0

    # What the application gives it.

    def brief(self, instructions: str | None, tools: Sequence[Tool] | Home | None) -> None:
        """Replace either or both. A home stands for its built-in tools."""
        context, briefing, cache = self.context, self._briefing, self._decoder.cache
        shortlist = old = briefing.shortlist
        if isinstance(tools, Home):
            shortlist = None
        elif tools is not None and not (old and old.tools == list(tools)):
            shortlist = aside(lambda: Shortlist(list(tools)))
        rules = briefing.rules if instructions is None else [instructions] * bool(instructions)
        if rules != briefing.rules or shortlist is not old or not len(cache):
            briefing.replace(rules, shortlist)
            cache.restart(context.history(list(filter(briefing.is_pinned, context.entries))))
        if shortlist is not old or (isinstance(tools, Home) and tools is not self.home):
            context.entries = [entry for entry in context.entries if entry is not context.call]
            context.call, self.home = None, tools if isinstance(tools, Home) else None
            model = self._model
            self.ear.read_with(
                aside(partial(model.reader.expecting, shortlist.phrases)) if shortlist else model.home_reader
            )
            self._offer(self.home.tools() if self.home else shortlist.tools if shortlist else ())
        if instructions is not None or tools is not None:
            cache.feed([context.history()])

    def run_tools_remotely(self, remote: bool) -> None:
        self._ledger.remote = remote

    def instruct(self, text: str) -> None:
        self._briefing.add(text)

    def tell(self, kind: NoteKind, text: str) -> None:
        note = self._layout.admitted_note(kind, plain(text) if kind == "typed" else text, len(self._notes))
        if len(note) > 1:
            self._notes.append(note)
        if kind != "prompt":
            self.errands.transcript.add("user" if kind == "typed" else "system", text)

    def recall(self, role: Literal["user", "assistant"], text: str) -> None:
        entry = [self._v[Mark.USER], *self._v.words(plain(text))] if role == "user" else self._layout.reply(text)
        self.context.note(entry[:LONGEST_NOTE])
        self.errands.transcript.add(role, text)

    def resolve(self, call_id: str, output: Any) -> None:
        self._ledger.resolve(call_id, output)

    def truncate(self, turn: Turn, seconds: float) -> str:
        said = turn.text
        turn.words = [word for word in turn.words if word[1] < seconds]
        if turn.text != said:
            self.errands.transcript.retract(said, turn.text)
        if turn is self._floor.current:
            turn.stop = turn.stop or "cancelled"
        elif turn.text != said:
            turn.entry[1:] = [*self._v.words(turn.text[:LONGEST_REMEMBERED]), self._v[Mark.CUT]]
            self._hushed = turn.entry
        return turn.text

    @property
    def hearing(self) -> str:
        return self.ear.text

    def close(self) -> Iterator[Event]:
        self._floor.cancel()
        yield from self._settle()
        yield from self._end_reply("cancelled")
        yield from self._report_dropped()
        yield from self.errands.close()
        self._decoder.clear()

    def _offer(self, tools: Sequence[Tool]) -> None:
        model, self._toolbox = self._model, self._briefing.toolbox
        self.errands.offer(tools)
        calls = CallDrafter(self._v, tools, self._briefing.shortlist)
        self._foresight = Foresight(self._layout, self.context, self.ear.cues, self._decoder, calls)
        toolbox = self._toolbox or KnownTools(self._layout, self.context, tools)
        self._actions = ActionChannel(
            self._layout, model.grammar, self.context, self._decoder, self._ledger, model.card.act_above, toolbox
        )

    # One block.

    def step(self, block: Audio) -> Iterator[Audio | Event]:
        context, cues, floor = self.context, self.ear.cues, self._floor
        yield from self._report_dropped()
        yield from self._listen(block)
        words = yield from self._speak()
        # A script is the application's, so its words are no promise to act.
        is_scripted = floor.current and floor.current.script and not context.heard
        if context.call or not (floor.is_users or is_scripted or self._is_hushed):
            for action in self._actions.write(end_of(self.blocks)):
                yield from self._act(action)
        if words:
            yield self.event("said", t=end_of(self.blocks) + words[0][1], text=" ".join(word for word, _ in words))
        context.close_block(0 if floor.is_users else cues.quiet)
        if not context.heard:
            yield from self._settle()
        if self._speech and self._speech.done:
            context.finish()
            yield from self._end_reply("done")
        self.memory.tidy(idle=not (context.reply or context.call or (context.heard and cues.quiet)))
        self._foresight.close_block()
        writing = [context.text().path] if context.reply else []
        self._decoder.close_block([context.open_words(), self.memory.refilling, *writing])
        self.blocks += 1

    def _listen(self, block: Audio) -> Iterator[Event]:
        """The user's segment: results and other text, the reading, and the frames."""
        context, cues = self.context, self.ear.cues
        yield from self.errands.collect(self.blocks)
        if self.home and (news := self.home.news()):
            self._notes.append(self._layout.note("prompt", news)[:LONGEST_NOTE])
        while self._notes:
            if (note := self._notes.popleft())[0] == self._v[Mark.TYPED]:
                self._ledger.hear(typed := self._v.decode(note).strip())
                if self._toolbox:
                    self._toolbox.show(typed, SHORTLIST)
            context.note(note)
        if not cues.voiced and not cues.reading:
            self._heard_from = end_of(self.blocks - 1)
        self.ear.hear(self._canceller.clean(block, self._played), talking=self._speech is not None)
        if self._toolbox:
            self._toolbox.show(cues.reading)
        self.memory.tidy(idle=False)
        context.open_block(self._v.words(cues.reading), cues.frames())
        if self._floor.released and (self._floor.pressed or (cues.quiet > 1 and not cues.unread)):
            yield from self._release()

    def _release(self) -> Iterator[Event]:
        """The button is up, and the ear has read all that was said."""
        context, then, self._floor.released = self.context, self._floor.released, None
        if then == "discard":
            self.ear.settle(answered=False)
            context.heard = []
        elif context.heard:
            context.note([self._v[Mark.USER], *context.heard])
            context.heard, self._hushed = [], context.entries[-1]
            yield from self._settle()
            if then == "respond":
                self._floor.respond()

    def _speak(self) -> Generator[Audio | Event, None, list[tuple[str, float]]]:
        """The assistant's segment: the turn decision, then text and sound. Returns the words begun."""
        context, speech, turn = self.context, self._speech, self._floor.current
        self._foresight.before_turn(speech, is_composed=not self._dictation)
        # Text does not depend on the turn decision. Written first, it lets one pass cover the next block too.
        self._write()
        is_asked = not speech and self._has_room()
        anchor = self._v[Mark.START] if is_asked else self._anchor()
        audio, tokens = np.zeros(VOICE_BLOCK, np.float32), self._layout.silent
        if speech and turn and anchor == self._v[Mark.STOP]:
            context.stop((turn.text if turn.stop else speech.said)[:LONGEST_REMEMBERED])
            audio = speech.cut()
            if turn.stop:
                self._hushed = turn.entry
            else:
                self._actions.labels.append(Mark.INTERRUPT)
            yield from self._end_reply(turn.stop or "interrupted")
        elif anchor == self._v[Mark.START]:
            self._foresight.forget()
            yield from self._start(turn := self._floor.begin(is_asked, end_of(self.blocks)))
            self._write()
        words: list[tuple[str, float]] = []
        if self._speech and turn:
            sound = self._speech.step()
            audio, tokens, words = sound.audio, self._v.speech(sound.tokens), sound.words
            turn.words += [(word, end_of(self.blocks) - turn.began + start) for word, start in words]
            for word, _ in words:
                self.errands.transcript.add("assistant", word)
        context.sound(anchor, tokens)
        self._foresight.after_sound(self._speech, is_composed=not self._dictation)
        self._played = self._loopback.push(audio)
        yield audio
        return words

    def _write(self) -> None:
        if self._speech and self._dictation:
            take_down(self._v, self.context, self._speech, self._dictation)
        elif self._speech:
            compose(self._v, self.context, self._speech, self._decoder)

    def _has_room(self) -> bool:
        """Whether the first reply that the application has asked for can begin."""
        floor, cues = self._floor, self.ear.cues
        if not floor.queue or not floor.queue[0].interruptible:
            return bool(floor.queue)
        return not (floor.is_users or cues.unread or (floor.queue[0].script and self.context.heard))

    @property
    def _is_hushed(self) -> bool:
        context = self.context
        return bool(context.entries) and context.entries[-1] is self._hushed and not (context.heard or context.reply)

    def _anchor(self) -> int:
        """The backbone's decision to start or stop, unless the application overrules it."""
        card, turn, slot = self._model.card, self._floor.current, self.context.turn()
        chance = self._decoder.chances(slot)[1]
        if not turn:
            self._foresight.start_chance = chance
            changes = chance > card.start_above[self.eagerness] and not (self._floor.is_users or self._is_hushed)
        else:
            changes = bool(turn.stop) or (
                chance > card.stop_above and turn.interruptible and not self._floor.push_to_talk
            )
        return int(slot.among[int(changes)])

    def _start(self, turn: Turn) -> Iterator[Event]:
        context, heard = self.context, self.context.heard
        is_answer = heard or (context.entries and self._v.mark(context.entries[-1][0]) in (Mark.USER, Mark.TYPED))
        self._speech = self.voice.open(self._seed, self.pronunciations)
        turn.script = turn.script or self._actions.question()
        if turn.script:
            # It answers nothing, so the user's open words stay open.
            self._dictation, context.heard = Dictation.of(turn.script), []
            context.start()
            context.heard = heard
        else:
            self._dictation = self.errands.dictation()
            context.start()
            yield from self._settle()
            self._ledger.spoke()
            self._actions.labels.append(Mark.RESPONSE)
        turn.entry = context.entries[-1]
        yield self.event("reply", id=turn.id, status="started", cause=turn.cause)
        if is_answer and self._delegates == "all" and not turn.script:
            hand_over(self._v, context, self._speech, self._decoder)

    def _end_reply(self, status: str) -> Iterator[Event]:
        if self._dictation:
            yield from self.errands.end_delegation("done" if status == "done" else "cancelled", self._dictation)
        turn, self._floor.current, self._speech, self._dictation = self._floor.current, None, None, None
        if turn:
            yield self.event("reply", id=turn.id, status=status, text=turn.text)

    def _report_dropped(self) -> Iterator[Event]:
        while self._floor.dropped:
            yield self.event("reply", id=self._floor.dropped.popleft().id, status="cancelled", text="")

    def _act(self, action: Action) -> Iterator[Event]:
        if not self.context.heard:
            yield from self._settle()
        if action.arguments is not None:
            yield from self.errands.submit(action, self.blocks)
        elif action.name != "overheard":
            yield self.event("label", name=action.name)

    def _settle(self) -> Iterator[Event]:
        """The backbone has dealt with the open words, so they are final."""
        context, cues = self.context, self.ear.cues
        if words := cues.reading:
            end = max(self._heard_from, end_of(self.blocks) - cues.quiet * TICK_S)
            text = self.ear.settle(context.answered)
            kind = "overheard" if context.dismissal is Mark.OVERHEARD else "heard"
            if not context.dismissal:
                self._ledger.hear(words)
                self.errands.transcript.add("user", text)
            yield self.event(kind, text=text, start=self._heard_from, end=round(end, 3))
            self._heard_from = end_of(self.blocks)

    def event(self, kind: str, t: float | None = None, **fields: Any) -> Event:
        return {"t": round(end_of(self.blocks) if t is None else t, 3), "type": kind, **fields}
