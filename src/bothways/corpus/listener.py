"""An unmodified Whisper model, for transcripts of whole recordings."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import trange

from bothways import bases
from bothways.clock import EAR_RATE, Audio
from bothways.dialogue import Word

BATCH = 8
TOKENS_PER_S = 8
"""More than anyone speaks. It cuts short a transcript that has begun to repeat itself."""


class Listener:
    """Greedy English transcripts of 16 kHz sounds, each padded or cut to 30 s, by `transformers` alone."""

    def __init__(self, repo: str) -> None:
        from tokenizers import Tokenizer
        from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

        from bothways.train.loop import precision

        self.name = repo
        folder = Path(repo) if Path(repo).is_dir() else bases.transformer(repo).folder()
        if json.loads((folder / "config.json").read_text(encoding="utf-8")).get("model_type") != "whisper":
            raise ValueError(f"{repo} is not a Whisper model")
        self._model = bases.pretrained(WhisperForConditionalGeneration, folder, dtype=precision())
        self._extractor = WhisperFeatureExtractor(self._model.config.num_mel_bins)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def texts(self, sounds: Sequence[Audio], progress: bool = False) -> list[str]:
        starts = trange(0, len(sounds), BATCH, desc=self.name, disable=not progress)
        batches = (self._generate(sounds[start : start + BATCH]) for start in starts)
        return [text for tokens in batches for text in self._tokenizer.decode_batch(tokens.tolist())]

    def words(self, sound: Audio) -> list[Word]:
        """Timed by Whisper's attention, which marks where tokens end. The sound should begin with its first word."""
        found = self._generate([sound], return_token_timestamps=True)
        pieces: list[tuple[list[int], float]] = []
        for token, end in zip(found["sequences"][0].tolist(), found["token_timestamps"][0].tolist(), strict=True):
            if (text := self._tokenizer.decode([token])) and token < self._tokenizer.token_to_id("<|endoftext|>"):
                before = pieces.pop()[0] if pieces and not text.startswith(" ") else []
                pieces.append(([*before, token], min(end, len(sound) / EAR_RATE)))
        starts = [0, *(end for _, end in pieces)]
        texts = [self._tokenizer.decode(tokens).strip() for tokens, _ in pieces]
        return [word for word in map(Word, texts, starts, starts[1:]) if any(map(str.isalnum, word.text))]

    def _generate(self, sounds: Sequence[Audio], **options: Any) -> Any:
        heard = self._extractor(list(sounds), sampling_rate=EAR_RATE, return_tensors="pt", return_attention_mask=True)
        if getattr(self._model.generation_config, "is_multilingual", False):
            options |= {"language": "en", "task": "transcribe"}
        most = 16 + round(TOKENS_PER_S * min(max(map(len, sounds)) / EAR_RATE, 30))
        features = heard.input_features.to(self._model.dtype)
        return self._model.generate(features, attention_mask=heard.attention_mask, max_length=most, **options)
