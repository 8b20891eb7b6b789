"""Transcripts compared after Whisper's English normaliser."""

from collections.abc import Sequence
from functools import cache

import jiwer
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer


@cache
def _normaliser() -> EnglishTextNormalizer:
    return EnglishTextNormalizer({})


def normal(text: str) -> str:
    return str(_normaliser()(text))


def word_errors(right: Sequence[str], found: Sequence[str]) -> float:
    return float(jiwer.wer([normal(text) for text in right], [normal(text) for text in found]))
