"""A user's own cases, one JSON object a line. Only `format` and `audio` are required:

    {"format": 1, "audio": "latte.wav", "text": "A latte, please.",
     "calls": [{"name": "order", "arguments": {"drink": "latte"}}],
     "history": [{"role": "assistant", "text": "What would you like?"}]}

`audio` is relative to the file. Without `calls`, the agent must reply in turn and call nothing.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from bothways.audio import read_stream
from bothways.bench.agents import Setup, on_offer
from bothways.bench.cases import OWN, Case, Saying
from bothways.bench.player import AUDIBLE
from bothways.bench.speakers import Speaker
from bothways.clock import VOICE_RATE
from bothways.corpus.records import lines
from bothways.data.corpus import Clip
from bothways.parsing import first_problem
from bothways.tools.tool import Tool

SHORTEST_S, LONGEST_S = 0.2, 60


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Call(_Strict):
    name: str
    arguments: dict[str, Any] = {}


class _Turn(_Strict):
    role: Literal["user", "assistant"]
    text: str


class _Row(_Strict):
    format: Literal[1]
    audio: Path
    text: str = ""
    calls: list[_Call] = []
    history: list[_Turn] = []


def read_cases(file: Path, tools: Sequence[Tool] | None = None, seed: int = 0) -> list[Case]:
    """Every line and recording is checked here, before anything is run."""
    cases: list[Case] = []
    names = {tool.name for tool in on_offer(tools)}
    for place, _, line in lines(file):
        try:
            row = _Row.model_validate_json(line)
            if unknown := [call.name for call in row.calls if call.name not in names]:
                raise ValueError(f"no tool is called {unknown[0]!r}; give yours with --tools")
            request = Saying(clip=_clip(file.parent / row.audio, row.text))
        except ValidationError as error:
            raise ValueError(f"{file}: line {place}: {first_problem(error)}") from None
        except ValueError as error:
            raise ValueError(f"{file}: line {place}: {error}") from None
        setup = Setup(seed, [(turn.role, turn.text) for turn in row.history])
        calls = [(call.name, call.arguments) for call in row.calls]
        quiet = Speaker("", floor_db=-60)
        cases.append(Case(OWN, len(cases), setup, quiet, request, "call" if calls else "reply", calls=calls))
    if not cases:
        raise ValueError(f"{file}: the file holds no case")
    return cases


def _clip(path: Path, text: str) -> Clip:
    seconds = peak = 0.0
    for piece in read_stream(path, VOICE_RATE):
        seconds, peak = seconds + len(piece) / VOICE_RATE, float(abs(piece).max(initial=peak))
        if seconds > LONGEST_S:
            raise ValueError(f"{path}: longer than {LONGEST_S} s")
    if seconds < SHORTEST_S or peak < AUDIBLE / 10:
        raise ValueError(f"{path}: silent, or shorter than {SHORTEST_S} s")
    return Clip(path, text, "", seconds)
