"""The user's side of a timed dialogue: how words are paced and broken up, and what else the microphone picks up."""

import math
import random
from collections.abc import Callable

from bothways.clock import BLOCK_S, block_at, end_of
from bothways.data.hearing import FILLERS, PHANTOMS
from bothways.data.script import Exchange
from bothways.data.templates import expand
from bothways.dialogue import Speech, Word

NODS = (
    *("okay", "yeah", "mm-hmm", "yes", "right", "uh-huh") * 3,
    *("yep", "mm", "hmm", "mhm", "sure", "all right", "alright", "I see", "oh", "wow", "oh wow", "cool", "nice", "ok"),
    *("yeah yeah", "got it", "oh okay", "interesting", "go on", "that's right", "exactly", "true", "ah", "huh", "yup"),
    *("makes sense", "oh really", "right okay", "good", "great", "haha", "oh nice", "oh I see", "write", "yes yes"),
    *("really", "no way", "amazing", "of course", "indeed", "fair enough", "that's funny", "keep going", "oh no"),
    *("that makes sense", "that's interesting", "how lovely", "I know", "totally", "absolutely", "gotcha", "oh dear"),
    *("okay cool", "yeah sure", "oh yeah", "sounds good", "carry on", "that's great", "I'm listening", "ah okay"),
    *("I get it", "yeah I know", "that's true", "neat", "fine", "um", "m m m", "a huh", "rights", "yet", "aha"),
)  # fmt: skip
HUSHES = (
    *("stop",) * 8,
    *("stop talking", "please stop", "okay stop", "wait", "wait stop", "stop stop", "hold on", "hang on", "be quiet"),
    *("that's enough", "enough", "shut up", "quiet", "wait a second", "one moment", "no stop", "stop please"),
    *("wait wait", "hold on a minute", "give me a second", "okay that's enough", "stop right there", "no", "no no"),
    *("never mind", "forget it", "that will do", "you can stop now", "hush", "no more", "I've heard enough", "pause"),
    *("can you stop", "cancel", "silence please", "enough already", "thanks that's all", "stop the story", "stop it"),
)  # fmt: skip
BEFORE_HUSH, AFTER_HUSH = (
    ("okay", "all right", "hey", "no", "sorry"),
    ("thanks", "thank you", "please", "now", "for now"),
)
TRAILS = "\u2026"
OPENERS = ("wait", "sorry", "actually", "hold on", "okay but", "yeah but", "hey", "stop", "no", "excuse me", "oh and")


class Talker:
    """`measure` gives an utterance's words their lengths."""

    def __init__(self, rng: random.Random, measure: Callable[[list[str]], list[Word]]) -> None:
        self._rng, self._measure = rng, measure

    def level_db(self, usual: float = 0) -> float:
        """People mostly keep their level, and now and then turn away or come closer."""
        return round(self._rng.gauss(usual, 2.5 if self._rng.random() < 0.8 else 8), 1)

    def phrase(self, text: str, start: float, level_db: float = 0) -> Speech:
        words = in_a_row(start, self._measure(text.split()))
        return Speech(start, words[-1].end, words, level_db=level_db)

    def hush(self, start: float) -> Speech:
        rng = self._rng
        before, after = (rng.choice(words) * (rng.random() < 0.2) for words in (BEFORE_HUSH, AFTER_HUSH))
        return self.phrase(
            f"{before} {rng.choice(HUSHES)} {after}", start, self.level_db() - 10 * (rng.random() < 0.15)
        )

    def noise(self, start: float, phantom: bool) -> Speech:
        """A knock or a cough, in which the ear may find a word."""
        end = start + self._rng.uniform(0.04, 0.2 if phantom else 0.6)
        words = [Word(self._rng.choice(PHANTOMS[:7]), start, end)] if phantom else []
        return Speech(start, end, words, level_db=self.level_db(-8))

    def turn(self, exchange: Exchange, start: float, interrupts: bool) -> tuple[Speech, list[Word]]:
        """The speech, and those of its words that the exchange has in writing."""
        rng = self._rng
        if exchange.trace:
            start = end_of(block_at(start))
            ticks = [tick for voiced, _ in exchange.trace for tick in voiced]
            end = start + (len(ticks) - ticks[::-1].index(True)) * BLOCK_S / 4
            return Speech(start, end, [], exchange.trace, self.level_db()), []
        texts = written = exchange.user.split()
        if rng.random() < (0.25 if interrupts else 0.02):
            texts = (rng.choice(OPENERS) + ",").split() + texts
        elif not exchange.unfinished and rng.random() < 0.07:
            texts = [*f"{expand('<preamble>', rng)}{TRAILS}".split(), *texts]
        elif rng.random() < 0.07:
            texts = [rng.choice(["um,", "uh,", "so,", "well,", "hey,", "okay,", "and", "hey bothways,"]), *texts]
        hesitant, spoken = rng.choice([0, 0, 0.08, 0.22]), self._measure(texts)
        words, t = [], start
        for word in spoken:
            words += in_a_row(t, [word])
            t, text = word.end, word.text
            if word is spoken[-1]:
                break
            if rng.random() < (0.8 if text.endswith(TRAILS) else hesitant):
                if rng.random() < 0.3:
                    words += self.phrase(rng.choice([*FILLERS, text.strip(".?!")]), t + rng.uniform(0, 0.4)).words
                t = words[-1].end + min(1.6, rng.lognormvariate(math.log(0.6), 0.55))
            elif text[-1] == "." and len(texts) > 20:
                t += rng.uniform(0.25, 1.1)
            elif text[-1] in ",.?!;" and rng.random() < 0.6:
                t += min(1.3, rng.lognormvariate(math.log(0.25 if text[-1] == "," else 0.4), 0.5))
            elif rng.random() < 0.06:
                t += rng.uniform(0.04, 0.16)
        return Speech(start, t, words, level_db=self.level_db(), finished=not exchange.unfinished), spoken[
            -len(written) :
        ]


def in_a_row(start: float, words: list[Word]) -> list[Word]:
    """Move words that each begin at time 0, so that they follow one another from `start`."""
    for word in words:
        word.start, word.end = round(start, 3), round(start := start + word.end, 3)
    return words
