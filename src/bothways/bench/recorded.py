"""Recordings of people as the benchmarks' users. Their words have no times, so only the speech as a whole is timed."""

from pathlib import Path

import numpy as np

from bothways.audio import read_audio
from bothways.clock import TICK_S, VOICE_RATE
from bothways.corpus.voices import Utterance, samples
from bothways.data.acoustics import tick_levels_db, voiced_ticks
from bothways.data.corpus import Clip, clips
from bothways.dialogue import Word

READ, ORDERS, WORDS = "common-voice-sample", "picovoice-orders", "speech-commands"


def spoken_span(clip: Clip) -> tuple[float, float]:
    """From the first word to the last, by level. Sounds too short or faint for a word, such as clicks, are left out."""
    sound = clip.load()
    levels, voiced = tick_levels_db(sound), np.flatnonzero(voiced_ticks(sound))
    runs = np.split(voiced, np.flatnonzero(np.diff(voiced) > 1) + 1)
    words = [run for run in runs if len(run) >= 5 and np.sort(levels[run])[-3] > np.percentile(levels, 97) - 17] or runs
    return int(words[0][0]) * TICK_S, int(words[-1][-1] + 1) * TICK_S


def held_out(corpus: Path, name: str) -> list[Clip]:
    if not (found := clips(corpus, name, held_out=True)):
        raise ValueError(f"{corpus} has no speech/{name}/manifest.jsonl")
    return found


def utterance(clip: Clip, level: float | None = None, pause_s: float = 0, lead_s: float = 0.3) -> Utterance:
    """A clip from just before its speech, at `level` if one is given.

    A pause is cut in at the faintest moment between 20 and 45% of the way, and is filled with the clip's own room.
    """
    (first, last), sound = spoken_span(clip), read_audio(clip.path)
    if level:
        sound *= level / max(float(sound[samples(first) : samples(last)].std()), 1e-4)
    skipped, text = max(0, first - lead_s), clip.text or "(speech)"
    kept = sound[samples(skipped) :]
    if not pause_s:
        return Utterance(kept, [Word(text, first - skipped, last - skipped)])
    levels = tick_levels_db(clip.load())
    low, high = (round((first + share * (last - first)) / TICK_S) for share in (0.2, 0.45))
    cut = (low + int(levels[low : high + 1].argmin()) + 0.5) * TICK_S - skipped
    spoken = Utterance(kept, [Word(text, first - skipped, cut), Word("...", cut, last - skipped)]).paused(1, pause_s)
    faintest = samples(np.convolve(levels, np.ones(5), "valid").argmin() * TICK_S)
    gap = spoken.sound[round(spoken.words[0].end * VOICE_RATE) :][: samples(pause_s)]
    gap += np.resize(sound[faintest : faintest + samples(5 * TICK_S)], len(gap))
    return spoken
