"""Unmodified Whisper models, as the ear's baseline and the voice's listener."""

from collections.abc import Sequence
from functools import cache

import jiwer
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

from bothways.clock import Audio
from bothways.corpus.listener import Listener


@cache
def _normaliser() -> EnglishTextNormalizer:
    return EnglishTextNormalizer({})


def normal(text: str) -> str:
    return str(_normaliser()(text))


def word_errors(right: Sequence[str], found: Sequence[str]) -> float:
    return float(jiwer.wer([normal(text) for text in right], [normal(text) for text in found]))


def transcribe(repo: str, sounds: Sequence[Audio]) -> list[str]:
    return Listener(repo).texts(sounds, progress=True)
