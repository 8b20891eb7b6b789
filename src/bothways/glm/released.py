"""The released files as the engine's parts. `model` is a hub name or a folder throughout."""

from pathlib import Path

import numpy as np
import torch

from bothways.backbone.memory import choose_device, precision, require
from bothways.backbone.torch_runner import TorchRunner
from bothways.bases import ModelError
from bothways.glm.decoder import Decoder
from bothways.glm.ear import Ear
from bothways.glm.files import SPEECH_DECODER, SPEECH_TOKENIZER
from bothways.glm.lm import lm_config, load_lm
from bothways.glm.text import TextTokenizer
from bothways.glm.tokenizer import load_tokenizer
from bothways.glm.voice import Voice
from bothways.layouts.bayling import Ids

Device = str | torch.device | None


def codec_bytes(calls: int) -> int:
    """The GPU memory of the speech tokenizer and decoder: weights and working space, then each call's window."""
    return 3 * 10**9 + calls * 115 * 10**6


def ids(text: TextTokenizer) -> Ids:
    return Ids(text.silence, text.assistant, text.pad, text.epad, text.speech, text.speech, np.arange(text.text_tokens))


def ear(model: str | Path, text: TextTokenizer, device: Device = None) -> Ear:
    return Ear(load_tokenizer(SPEECH_TOKENIZER.folder(model)), len(text.speech), choose_device(device))


def vocoder(model: str | Path, device: Device = None, calls: int = 1) -> Voice:
    decoder = Decoder.load(SPEECH_DECODER.folder(model), choose_device(device))
    decoder.warm(calls)
    return Voice(decoder)


class Released:
    """All that `calls` at once need, each with up to `limit` positions. The LM, which is large, loads last."""

    def __init__(self, model: str | Path, device: Device = None, calls: int = 1, limit: int = 4096) -> None:
        device, config = choose_device(device), lm_config(model)
        self.text = TextTokenizer(model)
        if not self.text.duplex:
            raise ModelError(
                f"{model} takes turns and cannot hold a call. Train it first: bothways train bayling-sft --from {model}"
            )
        if self.text.size > config.vocab_size:
            raise ModelError(f"{model}: the tokenizer has {self.text.size} ids, and the LM only {config.vocab_size}")
        limit = min(limit, config.max_position_embeddings)
        require(config, calls, limit, device, codec_bytes(calls))
        self.ids = ids(self.text)
        self.ear, self.vocoder = ear(model, self.text, device), vocoder(model, device, calls)
        self.runner = TorchRunner(load_lm(model, device, precision(device)), calls, limit, device)
