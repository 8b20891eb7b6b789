"""The backbone's tokens: the base model's text, then our markers, then the speech tokens."""

import enum
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from bothways.voices.phones import SPEECH_VOCAB

MARKER_ROWS = 48
"""Rows kept for markers, so that adding one moves no other token."""


class Mark(enum.IntEnum):
    """Markers, numbered from the end of the text vocabulary. Trained models depend on this order."""

    # Who wrote the text that follows.
    INSTRUCTIONS = 0
    CONTEXT = enum.auto()
    TYPED = enum.auto()
    PROMPT = enum.auto()
    RESULT = enum.auto()
    TOOL = enum.auto()
    USER = enum.auto()
    ASSISTANT = enum.auto()
    # How a reply ended, and that a call is still running.
    END = enum.auto()
    CUT = enum.auto()
    WAITING = enum.auto()
    # Text anchors that are not text. START and STOP are the first block of speech and of silence.
    SILENCE = enum.auto()
    START = enum.auto()
    PAD = enum.auto()
    STOP = enum.auto()
    # The action channel.
    RESPONSE = enum.auto()
    INTERRUPT = enum.auto()
    BACKCHANNEL = enum.auto()
    PLAN = enum.auto()
    CALL_BEGIN = enum.auto()
    CALL_END = enum.auto()
    ACTION_END = enum.auto()
    # Segment borders, and the retraction of a heard token: in the paper's order only.
    USER_BEGIN = enum.auto()
    USER_END = enum.auto()
    ASSISTANT_BEGIN = enum.auto()
    ASSISTANT_END = enum.auto()
    UNHEAR = enum.auto()
    # From model format 2: the label for words meant for someone else, and that there is a back end.
    OVERHEARD = enum.auto()
    BACKEND = enum.auto()


class Vocabulary:
    def __init__(self, tokenizer_file: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(tokenizer_file))
        # Text that spells a special token stays text.
        self._tokenizer.encode_special_tokens = True
        self.text_tokens = self._tokenizer.get_vocab_size()
        self.added_tokens = MARKER_ROWS + SPEECH_VOCAB
        self.first = self._tokenizer.token_to_id("<|im_start|>") or 0
        text = np.setdiff1d(np.arange(self.text_tokens), list(self._tokenizer.get_added_tokens_decoder()))
        self.reply_tokens = np.append(text, self[Mark.END])
        self.plan_tokens = np.append(text, self[Mark.CALL_BEGIN])

    def __getitem__(self, mark: Mark) -> int:
        return int(self.text_tokens + mark)

    def mark(self, token: object) -> Mark | None:
        is_mark = isinstance(token, int) and 0 <= token - self.text_tokens < len(Mark)
        return Mark(token - self.text_tokens) if isinstance(token, int) and is_mark else None

    def speech(self, phones: Sequence[int]) -> tuple[int, ...]:
        return tuple(self.text_tokens + MARKER_ROWS + phone for phone in phones)

    def encode(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def words(self, text: str) -> list[int]:
        """Text as it follows a marker: with a space before it, so that its first word is spelled like any other."""
        return self.encode(" " + text) if text else []

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode([token for token in tokens if token < self.text_tokens]))
