"""`model.json`: what a model folder is built on, and its settings."""

from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from bothways.bases import ModelError
from bothways.layouts.form import Form
from bothways.parsing import first_problem
from bothways.weights import write_atomically

DEFAULT_MODEL = Path(__file__).parent / "default"
ADAPTER = "backbone.safetensors"
FILES = ("ear.safetensors", "voicing.safetensors", ADAPTER, "drafts.npy")
TOOLS = "tools.json"
"""In a folder that `teach` wrote: the tools that it offers in place of the home's."""
ENDING = "ending.safetensors"
"""Format 2 adds this file. Its backbone also knows overheard speech and a back end."""
BACKBONE = "backbone"
"""In format 3: the folder of a plain Hugging Face checkpoint."""
FRONT = "front.safetensors"
"""In format 3 with the sla layout: the ear."""
Eagerness = Literal["low", "medium", "high"]
VoiceName = Annotated[str, Field(pattern=r"^\w+-\w+-\w+$")]
Settings = TypeVar("Settings", bound=BaseModel)


def model_folder(name: str | Path) -> Path:
    return DEFAULT_MODEL if name == "default" else Path(name)


class Card(BaseModel):
    """A model in the folded order, as the default is."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal[1, 2] = 2
    ear: str = "openai/whisper-base.en"
    backbone: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    voice: VoiceName = "en_US-ljspeech-medium"
    action_budget: int = Field(default=32, ge=1)
    start_above: dict[Eagerness, float] = {"low": 0.95, "medium": 0.87, "high": 0.6}
    """For each eagerness, how likely the backbone must find START for it to be taken."""
    stop_above: float = 0.7
    act_above: float = 0.5
    """The same for a call or a dismissal while the user's words are still open."""

    @classmethod
    def read(cls, folder: Path) -> "Card":
        if not isinstance(card := read_card(folder), Card):
            raise ModelError(f"{folder} has the {card.layout} layout, and this needs a model of the default's kind")
        return card


class LinearCard(BaseModel):
    """A model in one of the papers' own orders."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    format: Literal[3] = 3
    layout: str
    voice: VoiceName = Card().voice
    context: int = Field(default=1024, ge=64)
    """Positions. Before they run out, the oldest blocks are dropped."""
    silence_penalty: dict[Eagerness, float] = Field(default={"low": -2, "medium": 0, "high": 2}, min_length=3)

    def write(self, folder: Path) -> None:
        write_atomically(folder / "model.json", self.model_dump_json(indent=1).encode() + b"\n")


class BaylingCard(LinearCard):
    layout: Literal["bayling"] = "bayling"
    released: str | None = None
    """The released model whose text tokenizer and speech codec this one uses, in place of `ear` and `voice`."""
    ear: str = "kyutai/mimi"
    user: int = Field(default=10, ge=2, le=50, multiple_of=2)
    """Codes in a block, of 80 ms each."""
    text: int = Field(default=5, ge=1, le=50)
    temperature: float = Field(default=0.8, ge=0)
    top_p: float = Field(default=0.8, gt=0, le=1)

    @model_validator(mode="after")
    def _holds_blocks(self) -> Self:
        if self.context < 4 * (3 * self.user + self.text):
            raise ValueError("context must hold at least four blocks")
        return self


class SlaCard(LinearCard):
    layout: Literal["sla"] = "sla"
    context: int = Field(default=2048, ge=1024)
    form: Form = Form()


class _Kind(BaseModel):
    format: Literal[1, 2, 3] = 2
    layout: Literal["bayling", "sla"] = "bayling"


def read_card(folder: Path) -> Card | BaylingCard | SlaCard:
    _require(folder, "model.json")
    if (kind := _parse(_Kind, folder)).format == 3:
        _require(folder, f"{BACKBONE}/config.json")
        return _parse(BaylingCard, folder) if kind.layout == "bayling" else _parse(SlaCard, folder)
    _require(folder, *FILES, *[ENDING] * (kind.format > 1))
    return _parse(Card, folder)


def _parse(kind: type[Settings], folder: Path) -> Settings:
    try:
        return kind.model_validate_json((folder / "model.json").read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        raise ModelError(f"{folder / 'model.json'}: {first_problem(error)}") from None


def _require(folder: Path, *names: str) -> None:
    for name in names:
        if not (folder / name).is_file():
            raise ModelError(f"{folder} is not a model: it has no {name}")
