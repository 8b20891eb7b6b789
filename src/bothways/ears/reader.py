"""Whisper on a short, unpadded window, with the previous reading as its draft."""

import copy
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime as ort
from tokenizers import Tokenizer

from bothways.ears.bias import Bias
from bothways.ears.mel import FLOOR, TAIL, Mel, whisper_input
from bothways.sessions import in_turns, shared_head

ENGLISH_ONLY_END = 50256
MOST_TOKENS_PER_S = 9
Memory = list[np.ndarray]
"""The encoder's states as each decoder layer's keys and values: (1, heads, 20 ms frames and then the tail, size)."""


def prompt_and_end(tokenizer: Tokenizer) -> tuple[list[int], int]:
    """The tokens before and after a reading. A Whisper that knows only English is not told the language or the task."""
    [end] = tokenizer.encode("<|endoftext|>", add_special_tokens=False).ids
    names = ("startoftranscript", *(() if end == ENGLISH_ONLY_END else ("en", "transcribe")), "notimestamps")
    return tokenizer.encode("".join(f"<|{name}|>" for name in names), add_special_tokens=False).ids, end


class Reader:
    """Holds no state, so all calls share one."""

    def __init__(self, compiled: Path, options: ort.SessionOptions) -> None:
        self.encoder, self.decoder = (in_turns(compiled / f"{name}.onnx", options) for name in ("encoder", "decoder"))
        self.head = shared_head(compiled / "head.onnx", options)
        self._embeddings = np.load(compiled / "embeddings.npy", mmap_mode="r")
        with np.load(compiled / "tables.npz") as tables:
            self._usable, self._tail = tables["usable"], tables["tail"]
            self._audio_positions, self._text_positions = tables["audio_positions"], tables["text_positions"]
        self._tokenizer = Tokenizer.from_file(str(compiled / "tokenizer.json"))
        self._prompt, self._end = prompt_and_end(self._tokenizer)
        self._bias: Bias | None = None

    def expecting(self, phrases: Iterable[str]) -> "Reader":
        """A reader on the same graphs that leans towards `phrases` where the sound is unclear."""
        reader = copy.copy(self)
        reader._bias = Bias(
            phrases, lambda text: self._tokenizer.encode(text, add_special_tokens=False).ids, self._usable
        )
        return reader

    def text(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(tokens))

    def encode(self, mel: Mel) -> Memory:
        padded = np.pad(whisper_input(mel), ((0, 2 * TAIL), (0, 0)), constant_values=FLOOR)
        positions = self._audio_positions[: len(padded) // 2].copy()
        positions[-TAIL:] += self._tail
        memory: Memory = self.encoder({"mel": padded.T[None], "positions": positions})
        return memory

    def read(self, memory: Memory, draft: Sequence[int] = (), trusted: int = 0) -> list[int]:
        """Whisper's greedy reading. A good `draft` makes it quicker, and never different.

        The draft's first `trusted` tokens are taken as they are.
        """
        prompt, feed = self._prompt, {f"memory{i}": value for i, value in enumerate(memory)}
        past, tokens, guess = [value[:, :, :0] for value in memory], [*prompt, *draft[:trusted]], list(draft[trusted:])
        while len(tokens) < len(prompt) + 4 + MOST_TOKENS_PER_S * (memory[0].shape[2] - TAIL) // 50:
            old = past[0].shape[2]
            fed = tokens[old:] + guess
            feed["embeddings"] = (self._embeddings[fed] + self._text_positions[old : old + len(fed)])[None]
            *past, hidden = self.decoder(feed | {f"past{i}": value for i, value in enumerate(past)})
            logits = self.head(hidden[0, -1 - len(guess) :])
            if self._bias:
                self._bias.add(logits, tokens + guess)
            best = self._usable[logits.argmax(-1)].tolist()
            agreed = next(i for i, token in enumerate(best) if i == len(guess) or token != guess[i])
            tokens += best[: agreed + 1]
            if tokens[-1] == self._end:
                return tokens[len(prompt) : -1]
            if period := _loop_period(tokens):
                return tokens[len(prompt) : -3 * period]
            past = [value[:, :, : len(tokens) - 1] for value in past]
            # After a changed word, the draft usually holds again from wherever the newest token occurs in it.
            near = range(max(0, len(tokens) - len(prompt) - 4), len(draft))
            guess = next((list(draft[i + 1 :]) for i in near if draft[i] == tokens[-1]), [])
        return tokens[len(prompt) :]


def _loop_period(tokens: list[int]) -> int:
    """The length of a phrase that has just come four times running, as when Whisper is stuck; or 0."""
    return next((n for n in range(3, 12) if tokens[-4 * n :] == tokens[-n:] * 4), 0)
