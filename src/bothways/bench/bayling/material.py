"""The topics, and what `prepare` leaves for training and scoring: tokens alone, in a few small files."""

import io
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from bothways.layouts.bayling import Laid, Ratio
from bothways.train.method import Tokens
from bothways.weights import write_atomically

INDEX = "material.json"


@dataclass(frozen=True)
class Topic:
    fact: str
    asked: list[str]
    answer: str


TOPICS = [Topic(**t) for t in tomllib.loads(Path(__file__).with_name("questions.toml").read_text("utf-8"))["topic"]]


class Question(BaseModel):
    start: float
    end: float
    fact: str


class Case(BaseModel):
    """A user's track. The second question breaks into the answer to the first."""

    codes: list[int]
    first: Question
    second: Question


class Material(BaseModel):
    format: Literal[1] = 1
    tokens: Tokens
    ratio: Ratio
    cases: list[Case]

    @classmethod
    def read(cls, folder: Path) -> "Material":
        try:
            return cls.model_validate_json((folder / INDEX).read_bytes())
        except ValidationError:
            raise ValueError(f"{folder / INDEX} is damaged, or of another format: prepare again") from None


def write_sequences(file: Path, sequences: Iterable[Laid]) -> None:
    tokens, chosen = zip(*sequences, strict=True)
    ends, content = np.cumsum([len(each) for each in tokens]), io.BytesIO()
    np.savez_compressed(content, tokens=np.concatenate(tokens), chosen=np.concatenate(chosen), ends=ends)
    write_atomically(file, content.getvalue())


def read_sequences(file: Path) -> list[Laid]:
    with np.load(file) as stored:
        return list(map(Laid, *(np.split(stored[name], stored["ends"][:-1]) for name in ("tokens", "chosen"))))
