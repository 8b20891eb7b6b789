"""Put a script on the clock, with the pauses, overlaps and mishaps of real talk."""

import random
from collections.abc import Sequence
from typing import Literal, get_args

from bothways.clock import BLOCK_S, block_at, end_of
from bothways.data.hearing import PHANTOMS
from bothways.data.overheard import broadcast, side_talk
from bothways.data.script import Exchange, Room, Script, ToolUse
from bothways.data.talker import NODS, Talker, in_a_row
from bothways.dialogue import Action, Dialogue, Note, Reply, Speech, Word
from bothways.ears.whisper import plain
from bothways.layouts.sla import Layout, result_text

Role = Literal["user", "assistant"]
SURE_AFTER_S = 0.12
"""Quiet after the last word from which a reply counts as right."""
TRAILED_OFF_S = 1.8
WRONG_STARTS = ("Sure, I can help you with that, if you like.", "That sounds interesting, tell me more about it.")


class Timeline:
    """Builds one dialogue, an exchange at a time. `sentences` are more things for a television to say."""

    def __init__(self, layout: Layout, rng: random.Random, sentences: Sequence[str] = ()) -> None:
        self._layout, self._rng, self._sentences = layout, rng, sentences
        self._dialogue = Dialogue()
        self._talker = Talker(rng, lambda texts: self.words("user", texts))
        self._pace = rng.uniform(0.7, 1.35)
        self._room: Room = rng.choices(get_args(Room), [82, 9, 7, 2])[0]
        self._busy = 0.4
        """The chance that the room is heard in a silence."""
        self.crux = 0.0, 0.0
        """From the start of the reply before the last exchange, until that has been answered or its calls are made."""
        self._free = 0.0
        """When the user could next speak."""
        self._written = self._done = 0.0
        """When the last call was complete, and when its result was in."""
        self._playing: Reply | None = None
        """The latest reply, if the user may still talk over it."""
        self._slow: Exchange | None = None
        """An exchange whose result comes only after the user has moved on."""

    def build(self, script: Script) -> Dialogue:
        dialogue, rng = self._dialogue, self._rng
        dialogue.tools, dialogue.backend = list(script.tools), script.backend
        if script.room:
            self._room, self._busy = script.room, 1
        if script.instructions:
            dialogue.notes.append(Note(0, "instructions", script.instructions))
        for exchange, following in zip(script.exchanges, [*script.exchanges[1:], None], strict=True):
            slow, self._slow = self._slow, None
            if len(exchange.calls) == 1 and exchange.calls[0].ok and following and following.is_chat:
                self._slow = exchange if rng.random() < 0.25 else None
            began = self._exchange(exchange)
            if slow:
                self._result(slow.calls[0], rng.uniform(began, self._silent_from() + 1))
                self._report(slow)
        if self._playing and (script.hushed or rng.random() < 0.15):
            self._hush()
        elif self._playing:
            self._nods(self._playing.end - 0.8)
        if self._room in ("company", "television") and rng.random() < 0.5:
            self._free = self._overhear(self._idle() + rng.uniform(0.1, 2)) + rng.uniform(0, 1.5)
        dialogue.seconds = self._idle() + rng.uniform(0.3, 2)
        dialogue.user.sort(key=lambda speech: speech.start)
        return dialogue

    def words(self, role: Role, texts: list[str]) -> list[Word]:
        """An utterance's words, each from time 0 to its length. Here the lengths are simulated."""
        words = []
        for index, text in enumerate(texts, 1):
            sounds = len(text) + 4 * sum(character.isdigit() for character in text)
            seconds = 0.06 + 0.052 * sounds + 0.1 * (index == len(texts))
            if role == "user":
                seconds *= self._pace * self._rng.uniform(0.8, 1.25)
            elif text[-1] in ",.?!" and index < len(texts):
                seconds += 0.25
            words.append(Word(text, 0, seconds))
        return words

    def _exchange(self, exchange: Exchange) -> float:
        """Returns when the user began."""
        rng, spoken = self._rng, exchange.channel == "speech"
        since = self._playing.start if self._playing else 0
        start, over = self._opening(exchange)
        # A request that a tool meets needs no voice, so it does not stop one.
        aside = bool(exchange.calls) and spoken and not exchange.delegated
        calls, complete = list(exchange.calls), None
        if spoken:
            speech, written = self._talker.turn(exchange, start, interrupts=bool(over) and not aside)
            self._add(speech)
            clear = speech.words[0].end if speech.words else speech.start + 0.6
            if not over and not calls[1:] and speech.words and rng.random() < 0.08:
                self._false_start(speech)
            due = speech.end + (TRAILED_OFF_S if exchange.unfinished else SURE_AFTER_S)
            while calls and (count := calls[0].after_words):
                complete = min(written[count - 1].end + 0.4, written[count].end + 0.08)
                if (t := self._late(complete, rng.choice([0.6, 0.6, 5]))) > speech.end - 0.2 or t <= self._written:
                    break
                self._call(calls.pop(0), t, complete)
                complete = None
        else:
            text = plain(exchange.user) if exchange.channel == "typed" else exchange.user
            self._dialogue.notes.append(Note(start, "typed" if exchange.channel == "typed" else "prompt", text))
            due = clear = self._free = start
        if over and (not aside or rng.random() < 0.12):
            # Mostly it talks on past the request. Otherwise only side requests would ever be seen whole.
            slow = spoken and rng.random() < 0.6
            self._interrupt(over, clear, rightly=not aside, least=max(0.1, (due - clear) * slow))
        self.crux = since, max(self._answer(exchange, calls, due, complete), self._written)
        return start

    def _opening(self, exchange: Exchange) -> tuple[float, Reply | None]:
        """What happens until the user begins. Returns when that is, and the reply that is talked over."""
        rng, playing = self._rng, self._playing
        length = playing.end - playing.start if playing else 0
        overlaps = length > 1.4 and (exchange.barges_in or rng.random() < (0.7 if length > 7 else 0.3))
        if playing and overlaps and exchange.channel != "prompt":
            length = min(length, 3.5) if exchange.barges_in else length
            start = playing.start + 0.5 + rng.random() ** 1.5 * (length - 1.3)
            self._nods(start - 1.2)
            return self._lead_in(max(self._free, start), exchange), playing
        if playing and rng.random() < (0.2 if length > 7 else 0.04):
            self._hush()
            playing = None
        elif playing:
            self._nods(playing.end - 0.8)
        if self._room in ("company", "television") and rng.random() < self._busy:
            self._free = self._overhear(self._idle() + rng.uniform(0.1, 2))
        start = self._idle() + (rng.uniform(4, 9) if rng.random() < 0.06 else rng.uniform(0.05, 1.6))
        if exchange.channel != "speech":
            return max(start, self._idle() + BLOCK_S), None
        if playing and rng.random() < 0.08:
            start = max(self._free, playing.end - rng.uniform(0, 0.4))
        elif start - self._idle() > 1.2 and rng.random() < 0.25:
            self._add(self._talker.noise(self._idle() + 0.2, phantom=start - self._idle() > 5))
        return self._lead_in(start, exchange), None

    # The user, and the room.

    def _add(self, speech: Speech) -> Speech:
        self._dialogue.user.append(speech)
        self._free = max(self._free, speech.end)
        return speech

    def _lead_in(self, start: float, exchange: Exchange) -> float:
        """The user may begin in the middle of a television's sentence, whose words then come before theirs."""
        if self._room != "television" or exchange.channel != "speech" or exchange.trace or self._rng.random() < 0.4:
            return start
        words = broadcast(self._rng, self._sentences).split()[: self._rng.randint(1, 7)]
        speech = self._talker.phrase(plain(" ".join(words)) or "and", start, self._rng.gauss(-10, 3))
        speech.finished = False
        return self._add(speech).end

    def _overhear(self, start: float, until: float = float("inf")) -> float:
        """Words that are meant for nobody here, if they end in time. Returns when they have been dismissed."""
        rng, playing = self._rng, self._playing
        if self._room == "company":
            speech = self._talker.phrase(side_talk(rng), start, self._talker.level_db(-2))
        elif self._room == "television":
            # Until the user has been heard, no level tells a television's plain sentence from one of theirs.
            sentences = self._sentences if self._dialogue.assistant else ()
            speech = self._talker.phrase(broadcast(rng, sentences), start, rng.gauss(-10, 3))
        else:
            sounding = [word for word in (playing.words if playing else ()) if word.start > start]
            echoed = [Word(word.text, word.start + 0.2, word.end + 0.2) for word in sounding[: rng.randint(1, 8)]]
            if not echoed:
                return start
            speech = Speech(echoed[0].start, echoed[-1].end, echoed, level_db=rng.gauss(-10, 7))
        if speech.end > until:
            return start
        speech.finished = rng.random() < 0.7
        return self._dismiss(speech, "overheard", 0.5 if until < float("inf") else 1.2)

    def _dismiss(self, speech: Speech, label: str, most: float) -> float:
        due = self._add(speech).end + SURE_AFTER_S + 0.1
        self._free = self._late(due, most)
        self._dialogue.actions.append(Action(self._free, label, due=due))
        return self._free

    def _nods(self, until: float) -> None:
        """Backchannels, noises and other talk over the playing reply."""
        assert self._playing
        rng, talker = self._rng, self._talker
        t = max(self._free, self._playing.start + 0.5)
        while (t := t + rng.expovariate(1 / (1.5 if until - t < 5 or self._room != "quiet" else 4.5))) < until - 0.5:
            if self._room != "quiet" and rng.random() < 0.8:
                self._overhear(t, until + 0.3)
            elif rng.random() < 0.15:
                self._add(talker.noise(t, phantom=False))
            else:
                nod = talker.phrase(rng.choice(PHANTOMS if rng.random() < 0.1 else NODS), t, talker.level_db(-3))
                if nod.end > until:
                    return
                self._dismiss(nod, "backchannel", 0.5)
            t = max(t, self._free) + 0.3

    def _hush(self) -> None:
        """The user asks for quiet, and gets it."""
        assert self._playing
        playing, rng = self._playing, self._rng
        start = max(self._free, rng.uniform(playing.start + 0.4, min(playing.end - 1, playing.start + 5)))
        if start < playing.end - 0.9:
            self._nods(start - 1.2)
            hush = self._add(self._talker.hush(max(start, self._free)))
            self._interrupt(playing, hush.words[0].end, rightly=True, least=rng.choice([0.1, hush.end - hush.start]))
            self._free = self._idle() + rng.uniform(1, 4.5)
        self._playing = None

    # The assistant.

    def _idle(self) -> float:
        return max(self._free, self._silent_from())

    def _silent_from(self) -> float:
        replies = self._dialogue.assistant
        return end_of(block_at(replies[-1].end)) if replies else 0

    def _late(self, due: float, most: float) -> float:
        return end_of(block_at(due + self._rng.random() ** 2 * most))

    def _say(self, text: str, due: float | None, start: float) -> Reply:
        words = in_a_row(start, self.words("assistant", text.split()))
        self._dialogue.assistant.append(reply := Reply(words, due))
        self._dialogue.actions.append(Action(start, "response"))
        self._playing, self._free = reply, max(self._free, start + 0.3)
        return reply

    def _interrupt(self, reply: Reply, due: float, rightly: bool, least: float = 0.1, most: float = 0.9) -> None:
        if rightly and due < reply.end:
            reply.stop_due = due
        if (stop := self._late(due + least, most)) < reply.end:
            reply.stop = stop
            self._dialogue.actions.append(Action(stop, "interrupt"))

    def _false_start(self, speech: Speech) -> None:
        """It takes a hesitation for the end of the turn, and gives way as soon as the user goes on."""
        for before, after in zip(speech.words, speech.words[1:], strict=False):
            start = end_of(block_at(before.end + 0.25))
            if after.start > start and start > self._silent_from() + BLOCK_S:
                reply = self._say(self._rng.choice(WRONG_STARTS), None, start)
                self._interrupt(reply, after.start + 0.15, rightly=True, most=0.5)
                return

    def _answer(self, exchange: Exchange, calls: list[ToolUse], due: float, overdue: float | None) -> float:
        """`calls` are still to make, and the first may be `overdue` since mid-turn. Returns when the answer begins."""
        room = self._silent_from() + BLOCK_S
        if calls and not exchange.delegated and due + 0.8 < room - 2 * BLOCK_S:
            t, first_due = self._late(due, 0.6), due
        else:
            due = max(due, room)
            t, first_due = self._late(due, 2.2 if self._rng.random() < 0.12 else 0.6), None
            self._say(exchange.acknowledgement if calls else exchange.reply, due, t)
        first_due = overdue or first_due
        for use in calls:
            if use.chained:
                t, first_due = self._late(self._done, 0.3), self._done
            self._call(use, t, first_due)
            first_due = None
        if self._slow:
            self._playing, self._free = None, max(self._free, self._written)
        elif calls:
            self._report(exchange)
        return t

    def _call(self, use: ToolUse, t: float, due: float | None) -> None:
        rng, budget = self._rng, self._layout.settings.action_budget
        self._dialogue.actions.append(action := use.action(t, due))
        self._written = max(t, self._written) + len(self._layout.action(action)) / budget * BLOCK_S
        wait = rng.uniform(0.5, 3) if rng.random() < 0.12 else rng.choice([1, 2, 2]) * BLOCK_S
        if not self._slow:
            self._result(use, block_at(self._written + 0.01) * BLOCK_S + wait)

    def _result(self, use: ToolUse, t: float) -> None:
        self._done = max(self._done, t)
        self._dialogue.notes.append(Note(self._done, "result", result_text(use.output)))

    def _report(self, exchange: Exchange) -> None:
        due = max(self._done, self._silent_from() + BLOCK_S)
        reply = self._say(exchange.reply, due, self._late(due, 0.4))
        reply.dictated = exchange.delegated and exchange.calls[0].ok


def timed(layout: Layout, script: Script, rng: random.Random, sentences: Sequence[str] = ()) -> Dialogue:
    return Timeline(layout, rng, sentences).build(script)
