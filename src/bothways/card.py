"""`model.json`: what a model folder is built on, and its settings."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from bothways.bases import ModelError

DEFAULT_MODEL = Path(__file__).parent / "default"
FILES = ("ear.safetensors", "voicing.safetensors", "backbone.safetensors", "drafts.npy")
TOOLS = "tools.json"
"""In a folder that `teach` wrote: the tools that it offers in place of the home's."""
ENDING = "ending.safetensors"
"""Format 2 adds this file. Its backbone also knows overheard speech and a back end."""


def model_folder(name: str | Path) -> Path:
    return DEFAULT_MODEL if name == "default" else Path(name)


class Card(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal[1, 2] = 2
    ear: str = "openai/whisper-base"
    backbone: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    voice: str = Field(default="en_US-ljspeech-medium", pattern=r"^\w+-\w+-\w+$")
    action_budget: int = Field(default=32, ge=1)
    start_above: dict[Literal["low", "medium", "high"], float] = {"low": 0.95, "medium": 0.87, "high": 0.6}
    """For each eagerness, how likely the backbone must find START for it to be taken."""
    stop_above: float = 0.7
    act_above: float = 0.5
    """The same for a call or a dismissal while the user's words are still open."""

    @classmethod
    def read(cls, folder: Path) -> "Card":
        _require(folder, "model.json", *FILES)
        try:
            card = cls.model_validate_json((folder / "model.json").read_text(encoding="utf-8-sig"))
        except ValidationError as error:
            first = error.errors()[0]
            raise ModelError(f"{folder / 'model.json'}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
        if card.format > 1:
            _require(folder, ENDING)
        return card


def _require(folder: Path, *names: str) -> None:
    for name in names:
        if not (folder / name).is_file():
            raise ModelError(f"{folder} is not a model: it has no {name}")
