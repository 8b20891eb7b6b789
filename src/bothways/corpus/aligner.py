"""Word times for a known text: wav2vec2 spells what it hears, with times, and the text is matched to that spelling."""

import json
import re
from collections.abc import Sequence
from functools import cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from bothways import bases
from bothways.clock import Audio
from bothways.corpus.activity import Span, excerpt, spans
from bothways.dialogue import Word
from bothways.voices.spoken import spoken

MODEL = bases.Base("facebook/wav2vec2-base-960h", ("config.json", "vocab.json", "model.safetensors"))
FRAME_S = 0.02
LAG_S = 0.04
"""How long after a word's onset its first letter is written."""
REACH_S = 0.5
"""How far a word extends to the edge of its stretch of sound."""


class Spelling(NamedTuple):
    letters: str
    times: list[float]


class Aligner:
    def __init__(self) -> None:
        from transformers import Wav2Vec2ForCTC
        from transformers.utils import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        self._model = bases.pretrained(Wav2Vec2ForCTC, MODEL.folder())
        tokens = json.loads((MODEL.folder() / "vocab.json").read_bytes())
        self._letters = {number: token.replace("|", " ") for token, number in tokens.items() if len(token) == 1}

    def align(self, sound: Audio, text: str) -> list[Word]:
        """Each written word of `text`, in 16 kHz sound of any length. There are none if it is silent."""
        stretches = spans(sound)
        return timed(text, self.spell(sound, stretches), stretches) if stretches else []

    def spell(self, sound: Audio, stretches: Sequence[Span]) -> Spelling:
        import torch

        letters, times = "", []
        for stretch in stretches:
            piece, start = excerpt(sound, stretch)
            piece = np.pad((piece - piece.mean()) / (piece.std() + 1e-7), (0, 400))
            with torch.inference_mode():
                tokens = self._model(torch.from_numpy(piece)[None]).logits[0].argmax(-1).tolist()
            for frame, token in enumerate(tokens):
                if token in self._letters and tokens[frame - 1 : frame] != [token]:
                    letters += self._letters[token]
                    times.append(start + frame * FRAME_S)
        return Spelling(letters, times)


shared_aligner = cache(Aligner)


def fit(text: str, heard: Spelling) -> float:
    """From 0 to 1. Unrelated English gets about 0.25."""
    return Levenshtein.normalized_similarity(" ".join(_spelled(text)).strip(), heard.letters.strip())


def timed(text: str, heard: Spelling, stretches: Sequence[Span]) -> list[Word]:
    """Letters that were not heard are spread between those that were. Every word lies within one stretch."""
    spelled = _spelled(text)
    wanted = " ".join(spelled)
    known = {-1: stretches[0][0]}
    for step in Levenshtein.opcodes(wanted, heard.letters):
        pairs = zip(range(step.src_start, step.src_end), range(step.dest_start, step.dest_end), strict=False)
        known |= {i: heard.times[j] for i, j in pairs if " " not in (wanted[i], heard.letters[j])}
    known[len(wanted)] = stretches[-1][1]
    times = np.maximum.accumulate(np.interp(range(len(wanted) + 1), list(known), list(known.values())))
    firsts = np.cumsum([0, *(len(word) + 1 for word in spelled)])
    borders = [(before[1] + after[0]) / 2 for before, after in pairwise(stretches)]
    found = [
        (word, times[first : max(after - 1, first + 1)])
        for word, first, after in zip(text.split(), firsts, firsts[1:], strict=False)
    ]
    words: list[Word] = []
    for index, group in groupby(found, lambda pair: int(np.searchsorted(borders, np.median(pair[1])))):
        (low, high), (texts, letters) = stretches[index], zip(*group, strict=True)
        edges = np.clip([*(word[0] - LAG_S for word in letters), letters[-1][-1] + REACH_S], low, high)
        edges[0] = low if edges[0] - low < REACH_S else edges[0]
        words += map(Word, texts, edges.round(3).tolist(), edges[1:].round(3).tolist())
    return words


def _spelled(text: str) -> list[str]:
    """Each written word in the model's letters."""
    words = ["", *text.split(), ""]
    said = (spoken(word, before, after) for before, word, after in zip(words, words[1:], words[2:], strict=False))
    return [" ".join(re.findall(r"[A-Z']+", " ".join(pieces).upper())) for pieces in said]
