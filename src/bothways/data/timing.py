"""Put a script on the clock, with the pauses, overlaps and mishaps of real talk."""

import math
import random
from typing import Literal

from bothways.clock import BLOCK_S, block_at, end_of
from bothways.data.hearing import FILLERS, PHANTOMS
from bothways.data.script import Exchange, Script
from bothways.dialogue import Action, Dialogue, Note, Reply, Speech, Word
from bothways.ears.whisper import plain
from bothways.layouts.sla import Layout, result_text

Role = Literal["user", "assistant"]
SURE_AFTER_S = 0.17
"""Quiet after the last word from which a reply counts as right."""
TRAILED_OFF_S = 1.8
NODS = (
    *("okay", "yeah", "mm-hmm", "yes", "right", "uh-huh") * 3,
    *("yep", "mm", "hmm", "mhm", "sure", "all right", "alright", "I see", "oh", "wow", "oh wow", "cool", "nice", "ok"),
    *("yeah yeah", "got it", "oh okay", "interesting", "go on", "that's right", "exactly", "true", "ah", "huh", "yup"),
    *("makes sense", "oh really", "right okay", "good", "great", "haha", "oh nice", "oh I see", "write", "yes yes"),
)
HUSHES = (
    *("stop",) * 6,
    *("stop talking", "please stop", "okay stop", "wait", "wait stop", "stop stop", "hold on", "hang on", "be quiet"),
    *(
        "that's enough",
        "enough",
        "shut up",
        "quiet",
        "wait a second",
        "one moment",
        "no stop",
        "stop please",
        "stop it",
    ),
    *("wait wait", "hold on a minute", "give me a second", "okay that's enough", "stop right there", "no", "no no"),
)
OPENERS = ("wait", "sorry", "actually", "hold on", "okay but", "yeah but", "hey", "stop", "no", "excuse me", "oh and")
WRONG_STARTS = ("Sure, I can help you with that, if you like.", "That sounds interesting, tell me more about it.")


class Timeline:
    """Builds one dialogue, an exchange at a time."""

    def __init__(self, layout: Layout, rng: random.Random) -> None:
        self._layout, self._rng = layout, rng
        self._dialogue = Dialogue()
        self._pace = rng.uniform(0.7, 1.35)
        self._free = 0.0
        """When the user could next speak."""
        self._playing: Reply | None = None
        """The latest reply, if the user may still talk over it."""

    def build(self, script: Script) -> Dialogue:
        dialogue, rng = self._dialogue, self._rng
        dialogue.tools = list(script.tools)
        if script.instructions:
            dialogue.notes.append(Note(0, "instructions", script.instructions))
        for exchange in script.exchanges:
            self._exchange(exchange)
        if self._playing and rng.random() < 0.15:
            self._hush()
        elif self._playing:
            self._nods(self._playing.end - 0.8)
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

    def _exchange(self, exchange: Exchange) -> None:
        rng, playing = self._rng, self._playing
        length = playing.end - playing.start if playing else 0
        overlaps = length > 1.4 and (exchange.barges_in or rng.random() < (0.7 if length > 7 else 0.3))
        length = min(length, 4) if exchange.barges_in else length
        if playing and not overlaps and rng.random() < (0.2 if length > 7 else 0.04):
            self._hush()
            playing = None
        if playing and overlaps:
            start = max(self._free, playing.start + 0.5 + rng.random() ** 1.5 * (length - 1.3))
            self._nods(start - 1.2)
        else:
            if playing:
                self._nods(playing.end - 0.8)
            start = self._idle() + (rng.uniform(4, 9) if rng.random() < 0.06 else rng.uniform(0.05, 1.6))
            if playing and rng.random() < 0.08:
                start = max(self._free, playing.end - rng.uniform(0, 0.4))
            elif start - self._idle() > 1.2 and rng.random() < 0.25:
                self._noise(self._idle() + 0.2, phantom=start - self._idle() > 5)
        # A request to change something needs no voice, so it does not stop one.
        aside = bool(exchange.calls) and not exchange.asks and exchange.channel == "speech"

        if exchange.channel != "speech":
            text = plain(exchange.user) if exchange.channel == "typed" else exchange.user
            overlaps = overlaps and exchange.channel == "typed"
            start = start if overlaps else max(start, self._idle() + BLOCK_S)
            self._dialogue.notes.append(Note(start, exchange.channel, text))
            due = clear = self._free = start
        else:
            speech = self._speak(exchange, start, interrupts=overlaps and not aside)
            clear = speech.words[0].end if speech.words else speech.start + 0.6
            if not overlaps and speech.words and rng.random() < 0.1:
                self._false_start(speech)
            due = speech.end + (TRAILED_OFF_S if exchange.unfinished else SURE_AFTER_S)
        if playing and overlaps and (not aside or rng.random() < 0.2):
            # Half the time it talks on past the request. Otherwise only side requests would ever be seen whole.
            slow = exchange.channel == "speech" and rng.random() < 0.5
            self._interrupt(playing, clear, rightly=not aside, least=max(0.1, (due - clear) * slow))
        self._answer(exchange, due)

    # The user.

    def _speak(self, exchange: Exchange, start: float, interrupts: bool) -> Speech:
        rng = self._rng
        if exchange.trace:
            start = end_of(block_at(start))
            ticks = [tick for voiced, _ in exchange.trace for tick in voiced]
            end = start + (len(ticks) - ticks[::-1].index(True)) * BLOCK_S / 4
            return self._add(Speech(start, end, [], exchange.trace))
        texts = exchange.user.split()
        if interrupts and rng.random() < 0.3:
            texts = (rng.choice(OPENERS) + ",").split() + texts
        elif rng.random() < 0.07:
            texts.insert(0, rng.choice(["um,", "uh,", "so,", "well,", "hey,", "okay,", "and", "hey bothways,"]))
        hesitant = rng.choice([0, 0, 0.08, 0.22])
        words, t = [], start
        for index, word in enumerate(self.words("user", texts)):
            words += _from(t, [word])
            t, text = word.end, word.text
            if index == len(texts) - 1:
                break
            if rng.random() < hesitant:
                if rng.random() < 0.3:
                    words += self._phrase(rng.choice([*FILLERS, text]), t + rng.uniform(0, 0.4)).words
                t = words[-1].end + min(1.6, rng.lognormvariate(math.log(0.5), 0.6))
            elif text[-1] == "." and len(texts) > 20:
                t += rng.uniform(0.25, 1.1)
            elif text[-1] in ",.?!;" and rng.random() < 0.6:
                t += min(1.3, rng.lognormvariate(math.log(0.25 if text[-1] == "," else 0.4), 0.5))
            elif rng.random() < 0.08:
                t += rng.uniform(0.04, 0.2)
        return self._add(Speech(start, t, words))

    def _phrase(self, text: str, start: float) -> Speech:
        words = _from(start, self.words("user", text.split()))
        return Speech(start, words[-1].end, words)

    def _add(self, speech: Speech) -> Speech:
        self._dialogue.user.append(speech)
        self._free = max(self._free, speech.end)
        return speech

    def _noise(self, start: float, phantom: bool) -> None:
        """A knock or a cough, in which the ear may find a word."""
        end = start + self._rng.uniform(0.04, 0.2 if phantom else 0.6)
        words = [Word(self._rng.choice(PHANTOMS[:7]), start, end)] if phantom else []
        self._add(Speech(start, end, words))

    def _nods(self, until: float) -> None:
        """Backchannels and noises over the playing reply."""
        assert self._playing
        rng = self._rng
        t = max(self._free, self._playing.start + 0.7)
        while (t := t + rng.expovariate(1 / (1.8 if until - t < 5 else 4.5))) < until - 0.5:
            if rng.random() < 0.15:
                self._noise(t, phantom=False)
            else:
                nod = self._phrase(rng.choice(PHANTOMS[:7] if rng.random() < 0.1 else NODS), t)
                if nod.end > until:
                    return
                due = self._add(nod).end + SURE_AFTER_S + 0.06
                self._free = self._late(due, 0.5)
                self._dialogue.actions.append(Action(self._free, "backchannel", due=due))
            t = self._free + 0.5

    def _hush(self) -> None:
        """The user asks for quiet, and gets it."""
        assert self._playing
        playing, rng = self._playing, self._rng
        start = max(self._free, rng.uniform(playing.start + 0.4, playing.end - 1))
        if start < playing.end - 0.9:
            self._nods(start - 1.2)
            hush = self._add(self._phrase(rng.choice(HUSHES), start))
            self._interrupt(playing, hush.words[0].end, rightly=True)
            self._free = self._idle() + rng.uniform(1, 4.5)
        self._playing = None

    # The assistant.

    def _idle(self) -> float:
        return max(self._free, self._silent_from())

    def _late(self, due: float, most: float) -> float:
        return end_of(block_at(due + self._rng.random() ** 2 * most))

    def _say(self, text: str, due: float | None, start: float) -> Reply:
        words = _from(start, self.words("assistant", text.split()))
        self._dialogue.assistant.append(reply := Reply(words, due))
        self._dialogue.actions.append(Action(start, "response"))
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

    def _silent_from(self) -> float:
        replies = self._dialogue.assistant
        return end_of(block_at(replies[-1].end)) if replies else 0

    def _answer(self, exchange: Exchange, due: float) -> None:
        rng, room = self._rng, self._silent_from() + BLOCK_S
        if exchange.calls and not exchange.asks and self._late(due, 0) + 0.6 < room - 2 * BLOCK_S:
            due = self._calls(exchange, self._late(due, 0.5), due)
        else:
            due = max(due, room)
            start = self._late(due, 2.2 if rng.random() < 0.15 else 0.7)
            if not exchange.calls:
                self._playing, self._free = self._say(exchange.reply, due, start), start + 0.3
                return
            self._say(exchange.acknowledgement, due, start)
            due = self._calls(exchange, start, None)
        due = max(due, self._silent_from() + BLOCK_S)
        self._playing = self._say(exchange.reply, due, self._late(due, 0.4))
        self._free = self._playing.start + 0.3

    def _calls(self, exchange: Exchange, t: float, due: float | None) -> float:
        """Make the calls at `t`. Returns when the last result is in."""
        written, done = 1, t
        wait = self._rng.uniform(0.5, 3) if self._rng.random() < 0.12 else self._rng.choice([1, 2, 2]) * BLOCK_S
        for use in exchange.calls:
            self._dialogue.actions.append(action := use.action(t, due))
            written, due = written + len(self._layout.action(action)), None
            done = t + (written - 1) // self._layout.settings.action_budget * BLOCK_S + wait
            self._dialogue.notes.append(Note(done, "result", result_text(use.output)))
        return done


def _from(start: float, words: list[Word]) -> list[Word]:
    """Move words that each begin at time 0, so that they follow one another from `start`."""
    for word in words:
        word.start, word.end = round(start, 3), round(start := start + word.end, 3)
    return words


def timed(layout: Layout, script: Script, rng: random.Random) -> Dialogue:
    return Timeline(layout, rng).build(script)
