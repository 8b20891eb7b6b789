"""The speech decoder's `config.yaml`, read as plain data. Its makers' loader would run the Python that it names."""

from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import AliasPath, BaseModel, ConfigDict, Field, PositiveInt

from bothways.bases import ModelError
from bothways.glm.files import parse

RATE = 22_050
FRAME = 256
"""Samples for each mel frame."""
BANDS = 80


def frames_of(codes: int) -> int:
    return codes * RATE * 2 // (25 * FRAME)


def _at(path: str, released: object) -> Any:
    return Field(default=released, validation_alias=AliasPath(*path.split(".")))


class DecoderSizes(BaseModel):
    """The released values are the defaults. A literal is one that the code does not vary."""

    model_config = ConfigDict(populate_by_name=True, frozen=True)

    codes: PositiveInt = _at("flow.vocab_size", 16384)
    code_width: PositiveInt = _at("flow.input_size", 512)
    speaker_width: PositiveInt = _at("flow.spk_embed_dim", 192)
    encoder_width: PositiveInt = _at("flow.encoder.output_size", 512)
    encoder_heads: PositiveInt = _at("flow.encoder.attention_heads", 8)
    encoder_hidden: PositiveInt = _at("flow.encoder.linear_units", 2048)
    encoder_layers: PositiveInt = _at("flow.encoder.num_blocks", 6)
    encoder_block: PositiveInt = _at("flow.encoder.block_size", 10)
    channels: tuple[PositiveInt, PositiveInt] = _at("flow.decoder.estimator.channels", (256, 256))
    heads: PositiveInt = _at("flow.decoder.estimator.num_heads", 8)
    head_width: PositiveInt = _at("flow.decoder.estimator.attention_head_dim", 64)
    stage_layers: PositiveInt = _at("flow.decoder.estimator.n_blocks", 4)
    middle_stages: PositiveInt = _at("flow.decoder.estimator.num_mid_blocks", 12)
    guidance: float = _at("flow.decoder.cfm_params.content.inference_cfg_rate", 0.7)
    vocoder_width: PositiveInt = _at("hift.base_channels", 512)
    pitch_width: PositiveInt = _at("hift.f0_predictor.cond_channels", 512)
    overtones: PositiveInt = _at("hift.nb_harmonics", 8)
    sine_level: float = _at("hift.nsf_alpha", 0.1)
    noise_level: float = _at("hift.nsf_sigma", 0.003)
    voiced_above_hz: float = _at("hift.nsf_voiced_threshold", 10.0)
    slope: float = _at("hift.lrelu_slope", 0.1)
    limit: float = _at("hift.audio_limit", 0.99)
    rate: Literal["22050"] = _at("hift.sampling_rate", "22050")
    codes_per_second: Literal["12.5"] = _at("flow.input_frame_rate", "12.5")
    schedule: Literal["cosine"] = _at("flow.decoder.cfm_params.content.t_scheduler", "cosine")
    activation: Literal["gelu"] = _at("flow.decoder.estimator.act_fn", "gelu")


def read_sizes(path: Path) -> DecoderSizes:
    """BaseLoader ignores every tag, and makes nothing but strings, lists and dictionaries."""
    try:
        top = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ModelError(f"{path}: not YAML: {' '.join(str(error).split())}") from None
    if not isinstance(top, dict) or not {"flow", "hift"} <= top.keys():
        raise ModelError(f"{path}: expected the entries flow and hift")

    def resolved(node: object) -> object:
        if isinstance(node, dict):
            return {key: resolved(value) for key, value in node.items()}
        return top.get(node[1:-1], node) if isinstance(node, str) and node.startswith("<") else node

    return parse(DecoderSizes, resolved(top), path)
