"""Unmodified Whisper models, as the ear's baseline and the voice's listener."""

from collections.abc import Sequence
from functools import cache

import jiwer
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

from bothways import bases
from bothways.clock import Audio


@cache
def _normaliser() -> EnglishTextNormalizer:
    return EnglishTextNormalizer({})


def normal(text: str) -> str:
    return str(_normaliser()(text))


def word_errors(right: Sequence[str], found: Sequence[str]) -> float:
    return float(jiwer.wer([normal(text) for text in right], [normal(text) for text in found]))


def transcribe(repo: str, sounds: Sequence[Audio]) -> list[str]:
    """Greedy English transcripts of 16 kHz sounds, each padded to 30 s, by `transformers` alone."""
    from tokenizers import Tokenizer
    from tqdm import trange
    from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

    from bothways.train.loop import precision

    folder = bases.transformer(repo).folder()
    model = WhisperForConditionalGeneration.from_pretrained(folder, dtype=precision())
    extractor, tokenizer = WhisperFeatureExtractor(), Tokenizer.from_file(str(folder / "tokenizer.json"))
    texts = []
    for start in trange(0, len(sounds), 8, desc=repo):
        features = extractor(list(sounds[start : start + 8]), sampling_rate=16_000, return_tensors="pt").input_features
        tokens = model.generate(features.to(model.dtype), language="en", task="transcribe", max_new_tokens=96)
        texts += tokenizer.decode_batch(tokens.tolist())
    return texts
