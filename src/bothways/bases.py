"""The pretrained models that ours is built on: from the Hugging Face hub, or from a folder."""

import os
from dataclasses import dataclass
from pathlib import Path

FOLDER_VARIABLE = "BOTHWAYS_BASES"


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


def transformer(repo: str) -> Base:
    return Base(repo, ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors"))


def piper(voice: str) -> Base:
    """A voice by Piper's name for it, such as `en_US-ljspeech-medium`."""
    locale, speaker, quality = voice.split("-")
    stem = f"{locale[:2]}/{locale}/{speaker}/{quality}/{voice}.onnx"
    return Base("rhasspy/piper-voices", (stem, stem + ".json"))
