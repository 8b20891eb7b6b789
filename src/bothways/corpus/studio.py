"""Scripts as samples. An utterance is synthesised once, and then cut into as many timelines as there are seeds."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache

import numpy as np
import soxr

from bothways import bases
from bothways.card import Card
from bothways.clock import EAR_RATE, VOICE_RATE, Audio, block_at, end_of
from bothways.corpus import voices
from bothways.corpus.records import adapter
from bothways.corpus.sample import ASSISTANT, USER, Sample, Speakers, Stereo
from bothways.data.acoustics import Acoustics
from bothways.data.corpus import Clip
from bothways.data.script import Exchange, Script, ToolUse
from bothways.data.timing import Role, Timeline
from bothways.dialogue import Dialogue, Reply, Speech, Word
from bothways.layouts.sla import Layout, Settings
from bothways.layouts.vocabulary import Vocabulary

LEVEL = 0.08
"""The root mean square of an utterance at 0 dB."""
LONGEST_ECHO_S = 0.8
NO_RESULT = ...
"""The output of a call with which a script ends."""
_FADE = np.linspace(0, 1, round(0.005 * EAR_RATE), dtype=np.float32)


@dataclass
class Voiced(Word):
    """A word that takes its sound along, wherever it is moved."""

    sound: Audio = field(repr=False, compare=False)


@dataclass(frozen=True)
class Voice:
    name: str
    speed: float = 1
    pitch: float = 1


@cache
def default_layout() -> Layout:
    """It tells how many blocks a call takes to write."""
    return Layout(Vocabulary(bases.Base(Card().backbone, ("tokenizer.json",)).folder() / "tokenizer.json"), Settings())


class Studio:
    """With `keep`, utterances stay in the cache folder. `roughness` is the chance of noise, and twice that of reverb.

    Unless it is `punctual`, the assistant is often late and now and then wrong, and `due` records what was right.
    """

    def __init__(
        self,
        users: Sequence[str] = voices.PIPER,
        assistants: Sequence[str] = (Card().voice,),
        noises: Sequence[Clip] = (),
        roughness: float = 0.6,
        punctual: bool = False,
        keep: bool = True,
    ) -> None:
        self.users, self.assistants, self.roughness, self.punctual = users, assistants, roughness, punctual
        self.acoustics = Acoustics(noises, np.random.default_rng(0))
        self.say = lru_cache(512)(voices.kept if keep else voices.spoken)

    def take(self, seed: int | str) -> "Take":
        return Take(self, seed)

    def sample(self, script: Script, seed: int | str, name: str = "") -> Sample:
        """The seed chooses the voices, the timing and the room."""
        take, kind = self.take(seed), _PunctualTimeline if self.punctual else _Timeline
        return take.sample(name or str(seed), kind(take, script).build(script))


class Take:
    """One pair of voices in one room, for any timing: place its `words`, and make a `sample` of the dialogue."""

    def __init__(self, studio: Studio, seed: int | str) -> None:
        self._studio, self.rng = studio, (rng := random.Random(f"take {seed}"))
        user = Voice(rng.choice(studio.users), rng.uniform(0.88, 1.25), rng.uniform(0.85, 1.2))
        self.voices: dict[Role, Voice] = {"user": user, "assistant": Voice(rng.choice(studio.assistants))}
        self._gain_db, self._room_seed = rng.uniform(-10, 3), rng.getrandbits(32)

    def words(self, role: Role, text: str) -> list[Word]:
        """Each from time 0 to its length. It is spoken whole: two halves spoken apart would each sound finished."""
        voice = self.voices[role]
        said = self._studio.say(voice.name, text)
        if (voice.speed, voice.pitch) != (1, 1):
            said = said.varied(voice.speed, voice.pitch)
        sound = soxr.resample(said.sound, VOICE_RATE, EAR_RATE) * np.float32(LEVEL / (said.sound.std() + 1e-6))
        pieces = np.split(sound, [round(start * EAR_RATE) for start in _starts(said, text)])[1:]
        pairs = zip(text.split(), pieces, strict=True)
        return [Voiced(word, 0, max(len(piece) / EAR_RATE, 0.01), piece) for word, piece in pairs]

    def sample(self, name: str, dialogue: Dialogue) -> Sample:
        plain = adapter(Dialogue).validate_python(adapter(Dialogue).dump_python(dialogue))
        speakers = Speakers(self.voices["assistant"].name, self.voices["user"].name)
        return Sample(name, plain, self._render(dialogue), speakers)

    def _render(self, dialogue: Dialogue) -> Stereo:
        acoustics, stereo = self._studio.acoustics, np.zeros((round(dialogue.seconds * EAR_RATE), 2), np.float32)
        acoustics.rng = np.random.default_rng(self._room_seed)
        for reply in dialogue.assistant:
            _place(stereo[:, ASSISTANT], reply.start, _joined(reply.words, reply.start, reply.end))
        for speech in dialogue.user:
            if speech.words and isinstance(speech.words[0], Voiced):
                sound = _joined(speech.words, speech.start, speech.end)
            elif (delay := _echo_delay(speech, dialogue.assistant)) is not None:
                sound = stereo[
                    round((speech.start - delay) * EAR_RATE) : round((speech.end - delay) * EAR_RATE), ASSISTANT
                ]
            else:
                sound = LEVEL * acoustics.noise(EAR_RATE)[: round((speech.end - speech.start) * EAR_RATE)]
            _place(stereo[:, USER], speech.start, sound * np.float32(10 ** ((speech.level_db + self._gain_db) / 20)))
        if self._studio.roughness:
            stereo[:, USER] = acoustics.degrade(stereo[:, USER], self._studio.roughness, 10)
        return stereo / np.maximum(1, np.abs(stereo).max(0))


class _Timeline(Timeline):
    def __init__(self, take: Take, script: Script) -> None:
        super().__init__(default_layout(), take.rng)
        self._take, self._turns = take, {tuple(exchange.user.split()) for exchange in script.exchanges}

    def words(self, role: Role, texts: list[str]) -> list[Word]:
        """An opener such as "wait," is spoken by itself, so that the turn after it is one that was spoken before."""
        cut = next((i for i in range(len(texts)) if role == "user" and tuple(texts[i:]) in self._turns), 0)
        return [word for part in (texts[:cut], texts[cut:]) if part for word in self._take.words(role, " ".join(part))]

    def _answer(self, exchange: Exchange, calls: list[ToolUse], due: float, overdue: float | None) -> float:
        if calls or not exchange.calls:
            return super()._answer(exchange, calls, due, overdue)
        # Every call was made while the user spoke, so nothing is left to acknowledge.
        if self._slow or not exchange.reply:
            self._playing = None
            return due
        return super()._answer(exchange, calls, max(due, self._done), overdue)

    def _result(self, use: ToolUse, t: float) -> None:
        if use.output is not NO_RESULT:
            super()._result(use, t)

    def _report(self, exchange: Exchange) -> None:
        if exchange.reply:
            super()._report(exchange)
        else:
            self._free = max(self._free, self._written, self._done)


class _PunctualTimeline(_Timeline):
    def _late(self, due: float, most: float) -> float:
        return end_of(block_at(due))

    def _false_start(self, speech: Speech) -> None:
        """It makes none."""

    def _interrupt(self, reply: Reply, due: float, rightly: bool, least: float = 0.1, most: float = 0.9) -> None:
        if rightly:
            super()._interrupt(reply, due, rightly)


def _starts(said: voices.Utterance, text: str) -> list[float]:
    """Of every written word. One that the voice reads with the word before it, as in "7 pm", shares that one's time."""
    places, written = [-1], text.split()
    for word in said.words:
        places.append(written.index(word.text.split()[0], places[-1] + 1))
    times = [*(word.start for word in said.words), said.end]
    return list(np.interp(range(len(written)), [*places[1:], len(written)], times))


def _echo_delay(speech: Speech, replies: list[Reply]) -> float | None:
    """How long after the assistant's own words these come, if they are its words."""
    for first in speech.words[:1]:
        for word in (word for reply in replies for word in reversed(reply.words)):
            if word.text == first.text and 0 < first.start - word.start <= LONGEST_ECHO_S:
                return first.start - word.start
    return None


def _joined(words: list[Word], start: float, end: float) -> Audio:
    """Words that follow one another at once are joined as they were spoken, and all other edges are faded."""
    runs: list[tuple[float, list[Audio]]] = []
    for before, word in zip([None, *words], words, strict=False):
        if not before or word.start - before.end > 0.002:
            runs.append((word.start, []))
        runs[-1][1].append(word.sound if isinstance(word, Voiced) else np.zeros(0, np.float32))
    sound = np.zeros(max(0, round((end - start) * EAR_RATE)), np.float32)
    for t, pieces in runs:
        _place(sound, t - start, np.concatenate(pieces))
    return sound


def _place(channel: Audio, t: float, sound: Audio) -> None:
    room = channel[max(0, round(t * EAR_RATE)) :][: len(sound)]
    sound, edge = sound[: len(room)].copy(), min(len(_FADE), len(room))
    sound[:edge] *= _FADE[:edge]
    sound[::-1][:edge] *= _FADE[:edge]
    room += sound
