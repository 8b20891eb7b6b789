"""The pretrained models that ours is built on: from the Hugging Face hub, or from a folder."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FOLDER_VARIABLE = "BOTHWAYS_BASES"
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"


class ModelError(RuntimeError):
    """A model, or one of its parts, that cannot be had."""


@dataclass(frozen=True)
class Base:
    repo: str
    files: tuple[str, ...]

    def folder(self) -> Path:
        """Where the files are. The network is used only for those that are not on disk yet."""
        if root := os.environ.get(FOLDER_VARIABLE):
            folder = Path(root, self.repo)
            for name in self.files:
                if not (folder / name).is_file():
                    raise ModelError(f"{folder / name} is missing ({FOLDER_VARIABLE} is set, so nothing is downloaded)")
            return folder

        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        found = [try_to_load_from_cache(self.repo, name) for name in self.files]
        if not all(isinstance(path, str) for path in found):
            try:
                found = [hf_hub_download(self.repo, name) for name in self.files]
            except Exception as error:
                raise ModelError(
                    f"cannot download {self.repo} from huggingface.co ({type(error).__name__}). "
                    f"Connect once, or set {FOLDER_VARIABLE} to a folder that holds it."
                ) from error
        return Path(str(found[0])).parents[len(Path(self.files[0]).parts) - 1]


class Transformer(Base):
    """`repo` may also be a folder, and the weights may be in shards."""

    def folder(self) -> Path:
        if (folder := Path(self.repo)).is_absolute() or (folder / "config.json").is_file():
            for name in _needed(folder):
                if not (folder / name).is_file():
                    raise ModelError(f"{folder / name} is missing")
            return folder
        folder = Base(self.repo, ("config.json",)).folder()
        if not all((folder / name).is_file() for name in _needed(folder)):
            for name in ("generation_config.json", "tokenizer.json", "tokenizer_config.json", INDEX):
                with suppress(ModelError):
                    Base(self.repo, (name,)).folder()
        return Base(self.repo, _needed(folder)).folder()


def _needed(folder: Path) -> tuple[str, ...]:
    return "config.json", "tokenizer.json", *(file.name for file in weight_files(folder))


def transformer(repo: str) -> Base:
    return Transformer(repo, ("config.json", "generation_config.json", "tokenizer.json", WEIGHTS))


def weight_files(folder: Path) -> list[Path]:
    """Only safetensors are ever read, since a pickled checkpoint can run code."""
    if (folder / WEIGHTS).is_file() or not (folder / INDEX).is_file():
        return [folder / WEIGHTS]
    try:
        names = json.loads((folder / INDEX).read_text(encoding="utf-8-sig"))["weight_map"].values()
        first, *others = sorted({folder / Path(name).name for name in names})
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ModelError(f"{folder / INDEX} does not list the shards") from None
    return [first, *others]


def pretrained(kind: Any, folder: Path, **options: Any) -> Any:
    """A `transformers` model that runs no code from its folder, and fetches no kernels from the hub."""
    from transformers.utils import logging

    logging.disable_progress_bar()
    return kind.from_pretrained(folder, use_safetensors=True, trust_remote_code=False, use_kernels=False, **options)


def piper(voice: str) -> Base:
    """A voice by Piper's name for it, such as `en_US-ljspeech-medium`."""
    locale, speaker, quality = voice.split("-")
    stem = f"{locale[:2]}/{locale}/{speaker}/{quality}/{voice}.onnx"
    return Base("rhasspy/piper-voices", (stem, stem + ".json"))
