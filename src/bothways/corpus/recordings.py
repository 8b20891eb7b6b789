"""A stereo recording as samples. What its transcript lacks is transcribed and aligned, once."""

import hashlib
import json
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from filelock import FileLock

from bothways import compiled
from bothways.audio import read_stream
from bothways.bases import ModelError
from bothways.clock import EAR_RATE, Audio
from bothways.corpus import turns
from bothways.corpus.activity import LONGEST_SPAN_S, Span, excerpt, joined, spans
from bothways.corpus.aligner import fit, shared_aligner, timed
from bothways.corpus.listener import Listener
from bothways.corpus.records import adapter
from bothways.corpus.sample import ASSISTANT, USER, Sample, Stereo
from bothways.corpus.transcripts import Transcript, read_transcript, transcript_file
from bothways.data.hearing import PHANTOMS
from bothways.dialogue import Word
from bothways.ears.whisper import plain
from bothways.weights import write_atomically

LONGEST_RECORDING_S = 3600
LONGEST_SAMPLE_S = 600
LEAST_FIT = 0.4
SIDES = {ASSISTANT: "left (assistant)", USER: "right (user)"}
_FORMAT = 1
"""Raise this when the same recording would get other words or times."""


def recorded(path: Path, name: str, whisper: str) -> list[Sample]:
    """Raises ValueError with the reason if it cannot be trained on."""
    audio, file = read_stereo(path), transcript_file(path)
    given = read_transcript(file) if file else Transcript()
    stretches = {side: spans(audio[:, side], audio[:, 1 - side]) for side in SIDES}
    for side, where in SIDES.items():
        if not stretches[side]:
            raise ValueError(f"{path}: the {where} channel is silent")
    if np.abs(np.corrcoef(audio[::7].T)).min() > 0.95:
        raise ValueError(f"{path}: both channels hold the same sound, and each speaker needs their own")
    words = {}
    for side, where in SIDES.items():
        sound, text = np.ascontiguousarray(audio[:, side]), given.texts.get(side)
        if side in given.words:
            words[side], match = given.words[side], _share_in_sound(given.words[side], stretches[side])
        else:
            words[side], match = _cached(sound, stretches[side], text, whisper)
        if match < LEAST_FIT:
            raise ValueError(f"{file}: the transcript does not fit the {where} channel of {path.name}")
        if not words[side]:
            raise ValueError(f"{path}: no words were heard on the {where} channel")
    seconds = len(audio) / EAR_RATE
    if (last := max(side[-1].end for side in words.values())) > seconds + 0.5:
        raise ValueError(f"{file}: the transcript runs to {last:.1f} s, but {path.name} ends at {seconds:.1f} s")
    whole = turns.dialogue(seconds, words[USER], words[ASSISTANT], stretches[USER], given.starts)
    actions = sorted([*whole.actions, *given.rest.actions], key=lambda action: action.t)
    parts = list(turns.pieces(replace(whole, actions=actions, notes=given.rest.notes, tools=given.rest.tools)))
    if any(part.seconds > LONGEST_SAMPLE_S for _, part in parts):
        raise ValueError(f"{path}: too long without a quiet to cut at; a sample lasts {LONGEST_SAMPLE_S} s at most")
    return [
        Sample(f"{name}@{start:.0f}" if start else name, part, excerpt(audio, (start, start + part.seconds), 0)[0])
        for start, part in parts
    ]


def read_stereo(path: Path) -> Stereo:
    channels = []
    for side in SIDES:
        pieces, count = [], 0
        for piece in read_stream(path, EAR_RATE, side):
            pieces.append(piece)
            if (count := count + len(piece)) > LONGEST_RECORDING_S * EAR_RATE:
                raise ValueError(
                    f"{path}: too long; split it into files of {LONGEST_RECORDING_S // 60} minutes or less"
                )
        channels.append(np.concatenate(pieces))
    return np.stack(channels, 1).clip(-1, 1)


def _share_in_sound(words: list[Word], stretches: list[Span]) -> float:
    starts, ends = np.array(stretches).T
    return float(np.mean([((starts < word.end + 0.1) & (ends > word.start - 0.1)).any() for word in words]))


def _cached(sound: Audio, stretches: list[Span], text: str | None, whisper: str) -> tuple[list[Word], float]:
    """The words, and how well `text` fits."""
    key = hashlib.sha256(json.dumps([_FORMAT, stretches, text or [whisper]]).encode())
    key.update(sound.data)
    (folder := compiled.cache_folder() / "transcripts").mkdir(exist_ok=True)
    file, stored = folder / f"{key.hexdigest()[:24]}.json", adapter(tuple[list[Word], float])
    if not file.exists():
        if text:
            heard = shared_aligner().spell(sound, stretches)
            found = timed(text, heard, stretches), fit(text, heard)
        else:
            found = _transcribed(sound, stretches, whisper), 1
        with FileLock(folder / "write.lock"):
            write_atomically(file, stored.dump_json(found))
    return stored.validate_json(file.read_bytes())


@cache
def _listener(whisper: str) -> Listener:
    try:
        return Listener(whisper)
    except ValueError as error:
        raise ModelError(str(error)) from None


def _transcribed(sound: Audio, stretches: list[Span], whisper: str) -> list[Word]:
    """A turn at a time: given more, Whisper passes over backchannels."""
    words, aligner, parts = [], shared_aligner(), joined(stretches, turns.PAUSE_S, LONGEST_SPAN_S)
    texts = _listener(whisper).texts([excerpt(sound, part, 0.2)[0] for part in parts])
    for (start, end), text in zip(parts, texts, strict=True):
        inside = [stretch for stretch in stretches if start <= stretch[0] < end]
        heard = aligner.spell(sound, inside)
        # In a cough or a knock Whisper finds a stock phrase, or names the sound in brackets.
        text = re.sub(r"\[.*?\]|\(.*?\)|\*.*?\*", "", text)
        if plain(text) and (heard.letters.strip() or plain(text) not in PHANTOMS):
            words += timed(text, heard, inside)
    return words
