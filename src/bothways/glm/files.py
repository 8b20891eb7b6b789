"""Where the released files are, and their settings. Nothing that they hold is ever executed."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from bothways.bases import Base, ModelError
from bothways.parsing import first_problem

BAYLING = "BayLing-Models/BayLing-Duplex"
HUB_NAMES = (BAYLING, "zai-org/glm-4-voice-9b", "THUDM/glm-4-voice-9b")
INDEX = "model.safetensors.index.json"
TEXT_FILES = ("config.json", "tokenizer.model", "tokenizer_config.json")

Settings = TypeVar("Settings", bound=BaseModel)


@dataclass(frozen=True)
class Part:
    """One half of the speech codec. `alias` is its folder in BayLing-Duplex's own instructions."""

    base: Base
    alias: str

    def folder(self, model: str | Path = BAYLING) -> Path:
        """Inside a local model's folder or beside it, under either name. Failing that, from the hub."""
        if Path(model).is_dir():
            for parent in (Path(model), Path(model).absolute().parent):
                for name in (self.alias, Path(self.base.repo).name):
                    if (parent / name).is_dir():
                        return require(parent / name, *self.base.files)
        return self.base.folder()


SPEECH_TOKENIZER = Part(
    Base("zai-org/glm-4-voice-tokenizer", ("config.json", "preprocessor_config.json", "model.safetensors")),
    "speech_tokenizer",
)
SPEECH_DECODER = Part(Base("zai-org/glm-4-voice-decoder", ("config.yaml", "flow.pt", "hift.pt")), "speech_decoder")


def is_released(model: str | Path) -> bool:
    """Whether `model` is the hub name of a released LM, or a folder in its format."""
    config = Path(model, "config.json")
    return str(model) in HUB_NAMES or (config.is_file() and read_json(config).get("model_type") == "chatglm")


def text_folder(model: str | Path) -> Path:
    """The LM's folder with its settings and tokenizer. This downloads no weights."""
    return _fetch(model, *TEXT_FILES)


def shards(model: str | Path) -> list[Path]:
    """The LM's weight files."""
    if Path(model).is_dir() and not Path(model, INDEX).exists() and Path(model, "model.safetensors").is_file():
        return [Path(model, "model.safetensors")]
    index = _fetch(model, INDEX) / INDEX
    names = sorted(set(parse(_Index, read_json(index), index).weight_map.values()))
    if not names or any(Path(name).name != name or not name.endswith(".safetensors") for name in names):
        raise ModelError(f"{index}: weight_map must name safetensors files in the same folder")
    folder = _fetch(model, *names)
    return [folder / name for name in names]


class _Index(BaseModel):
    weight_map: dict[str, str]


def _fetch(model: str | Path, *names: str) -> Path:
    if Path(model).is_dir() or str(model) not in HUB_NAMES:
        return require(Path(model), *names)
    return Base(str(model), names).folder()


def require(folder: Path, *names: str) -> Path:
    for name in names:
        if not (folder / name).is_file():
            raise ModelError(f"{folder / name} is missing")
    return folder


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ModelError(f"{path}: not JSON: {error}") from None
    if not isinstance(content, dict):
        raise ModelError(f"{path}: expected a JSON object")
    return content


def parse(settings: type[Settings], content: object, source: Path) -> Settings:
    try:
        return settings.model_validate(content)
    except ValidationError as error:
        raise ModelError(f"{source}: {first_problem(error)}") from None
