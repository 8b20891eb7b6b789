"""The released LMs' vocabulary: tiktoken ranks, then added tokens, among them one for each speech code."""

import base64
from collections.abc import Iterable
from itertools import count, takewhile
from pathlib import Path

import tiktoken
from pydantic import BaseModel, RootModel

from bothways.bases import ModelError
from bothways.glm.files import parse, read_json, text_folder

STATES = ("[SILENCE]", "[PAD]", "[EPAD]")
_PIECES = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class TextTokenizer:
    """Ids below `text_tokens` are text. Speech code k is the id `speech[k]`."""

    def __init__(self, model: str | Path) -> None:
        self._folder = folder = text_folder(model)
        ranks = _read_ranks(folder / "tokenizer.model")
        self._encoding = tiktoken.Encoding("glm-4", pat_str=_PIECES, mergeable_ranks=ranks, special_tokens={})
        self.text_tokens = len(ranks)
        self._added = _read_added(folder)
        first = self["<|audio_0|>"]
        codes = sum(1 for _ in takewhile(lambda k: self._added.get(f"<|audio_{k}|>") == first + k, count()))
        self.speech = range(first, first + codes)
        """One id fewer than the codebook has codes: the next id is [SILENCE]."""
        self.duplex = all(name in self._added for name in STATES)
        """False for turn-based GLM-4-Voice. Its state tokens get the next free ids, which are untrained rows."""
        for name in STATES:
            self._added.setdefault(name, max(self._added.values()) + 1)
        self.assistant = self["<|assistant|>"]
        self.silence, self.pad, self.epad = (self[name] for name in STATES)
        self.size = max(self._added.values()) + 1

    def __getitem__(self, name: str) -> int:
        if name not in self._added:
            raise ModelError(f"{self._folder}: the tokenizer has no {name}, so this is not a GLM-4-Voice model")
        return self._added[name]

    def encode(self, text: str) -> list[int]:
        """Text that spells an added token stays text."""
        return self._encoding.encode_ordinary(text)

    def decode(self, tokens: Iterable[int]) -> str:
        """Tokens that are not text are left out. A character that is cut short reads as U+FFFD."""
        return self._encoding.decode([token for token in tokens if token < self.text_tokens])


def _read_ranks(path: Path) -> dict[bytes, int]:
    """tiktoken's own reader keeps a copy under the file's name, which goes stale when the file changes."""
    ranks = {}
    for number, line in enumerate(path.read_text("utf-8-sig", errors="replace").splitlines(), 1):
        try:
            if line.strip():
                piece, rank = line.split()
                ranks[base64.b64decode(piece, validate=True)] = int(rank)
        except ValueError:
            raise ModelError(f"{path}, line {number}: expected base64 bytes and a rank") from None
    if sorted(ranks.values()) != list(range(len(ranks))) or any(bytes([byte]) not in ranks for byte in range(256)):
        raise ModelError(f"{path}: the ranks must count up from 0 and include every single byte")
    return ranks


class _Token(BaseModel):
    content: str


class _TokenizerConfig(BaseModel):
    added_tokens_decoder: dict[int, _Token] = {}


def _read_added(folder: Path) -> dict[str, int]:
    config, listed = folder / "tokenizer_config.json", folder / "added_tokens.json"
    decoder = parse(_TokenizerConfig, read_json(config), config).added_tokens_decoder
    added = parse(RootModel[dict[str, int]], read_json(listed), listed).root if listed.exists() else {}
    return added | {token.content: number for number, token in decoder.items()}
