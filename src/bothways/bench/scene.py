"""A case as sound: what reaches the microphone, and when each thing in it was said."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import butter, sosfilt

from bothways.bench import recorded
from bothways.bench.cases import OWN, Case, Saying
from bothways.bench.speakers import VOICES, Speaker
from bothways.clock import VOICE_RATE, Audio
from bothways.corpus.voices import Utterance, samples
from bothways.data.acoustics import Acoustics
from bothways.dialogue import Word

LEAD_S = 0.2
DISTURBED_LEAD_S = {"noise": 0.8, "television": 1.8}
BEHIND = np.float32(10 ** (-10 / 20))
"""The level of the television against the user, and of the echo against the assistant."""
_BED_S = 16
"""Noise and television repeat after this long."""
_CLEAR_AFTER_S = 0.5
"""A clip's words have no times, so its purpose is taken to be clear this long after its start."""


@dataclass(frozen=True)
class Said:
    """An utterance on the case's clock."""

    sound: Audio
    at: float
    words: list[Word]
    keys: list[float]
    """The ends of the marked words."""

    @property
    def end(self) -> float:
        return self.words[-1].end

    def moved(self, by: float) -> "Said":
        words = Utterance(self.sound, self.words).words_from(by)
        return Said(self.sound, self.at + by, words, [key + by for key in self.keys])


class Scene:
    """All is fixed beforehand but the overlap's time and the echo, which follow the assistant."""

    def __init__(self, case: Case) -> None:
        self.case = case
        lead = DISTURBED_LEAD_S.get(case.scenario, LEAD_S)
        self.aside = self._voiced(case.aside).moved(lead) if case.aside else None
        self.request = self._voiced(case.request).moved(self.aside.end + case.after_s if self.aside else lead)
        self._overlap = self._voiced(case.overlap) if case.overlap else None
        self.overlap: Said | None = None
        self._bed = case.speaker.floor(samples(_BED_S))
        if case.scenario == "noise":
            self._bed += _noise(np.random.default_rng(case.setup.seed), len(self._bed)) * case.speaker.level
        if case.television:
            self._bed += np.resize(_television(case), len(self._bed)) * case.speaker.level * BEHIND

    @property
    def sayings(self) -> list[Said]:
        return [said for said in (self.aside, self.request, self.overlap) if said]

    def overlap_at(self, t: float) -> None:
        assert self._overlap
        self.overlap = self._overlap.moved(t)

    def microphone(self, start: int, count: int, spoken: list[Audio]) -> Audio:
        """`count` samples from `start`, given the assistant's blocks so far, each of which sounds a block later."""
        sound = self._bed.take(np.arange(start, start + count), mode="wrap")
        sources = [(said.sound, samples(said.at)) for said in self.sayings]
        if self.case.echo_s:
            delay = samples(self.case.echo_s)
            recent = range(max(0, len(spoken) - delay // count - 2), len(spoken))
            sources += [(spoken[block] * BEHIND, (block + 1) * count + delay) for block in recent]
        for source, at in sources:
            part = source[max(0, start - at) : max(0, start + count - at)]
            sound[max(0, at - start) :][: len(part)] += part
        return sound.clip(-1, 1)

    def _voiced(self, saying: Saying) -> Said:
        case = self.case
        if saying.clip:
            level, lead_s = None if case.scenario == OWN else case.speaker.level, 0.08 if case.overlap else 0.3
            spoken = recorded.utterance(saying.clip, level, saying.pause_s, lead_s)
            keys = [spoken.end] * len(case.calls) or [min(spoken.start + _CLEAR_AFTER_S, spoken.end)]
            return Said(spoken.sound, 0, spoken.words, keys)
        before = len(saying.marked.partition("|")[0].split())
        voice = replace(case.speaker, level=case.speaker.level * 10 ** (saying.gain_db / 20))
        spoken = voice.say(saying.text, (before, saying.pause_s) if saying.pause_s else None)
        written = saying.marked.replace("|", "").split()
        # The voice may read two written words as one, such as "7 pm", so a mark is placed by its count of letters.
        letters = np.cumsum([sum(map(str.isalnum, word.text)) for word in spoken.words])
        marks = [sum(map(str.isalnum, "".join(written[: i + 1]))) for i, word in enumerate(written) if "*" in word]
        return Said(spoken.sound, 0, spoken.words, [spoken.words[int(letters.searchsorted(n))].end for n in marks])


def _noise(rng: np.random.Generator, count: int) -> Audio:
    """Against speech of level 1: a steady noise 10 to 20 dB down, and knocks and chimes that start about as loud."""
    noise = Acoustics([], rng).noise(count) * np.float32(10 ** (-rng.uniform(10, 20) / 20))
    at = samples(rng.uniform(0, 0.5))
    while at < count:
        t = np.arange(min(samples(0.6), count - at)) / VOICE_RATE
        chime = 1.4 * np.sin(2 * np.pi * rng.uniform(300, 3000) * t)
        source = chime if rng.random() < 0.4 else rng.standard_normal(len(t))
        noise[at : at + len(t)] += source * np.exp(-t / rng.uniform(0.02, 0.12)) * rng.uniform(0.6, 1.5)
        at += samples(rng.uniform(0.8, 2.2))
    return noise


def _television(case: Case) -> Audio:
    """The other voice, through a small loudspeaker across the room, at level 1."""
    presenter = Speaker(VOICES[case.speaker.voice == VOICES[0]], room_s=0.4, seed=case.setup.seed)
    sound = np.concatenate([presenter.say(text).sound for text in case.television])
    sound = sosfilt(butter(2, (180, 6000), "bandpass", fs=VOICE_RATE, output="sos"), sound)
    return np.asarray(sound / sound.std(), np.float32)
