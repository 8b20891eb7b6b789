"""GLM-4-Voice's speech tokenizer: half of Whisper's encoder, a pooling, and the nearest row of a codebook."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from pydantic import BaseModel, Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional
from transformers import WhisperConfig
from transformers.models.whisper.modeling_whisper import WhisperEncoderLayer

from bothways.glm.files import parse, read_json
from bothways.glm.tensors import filled, read_safetensors

FRAMES_PER_CODE = 4
MELS_PER_FRAME = 2
MELS_BEFORE = 4
"""The two causal convolutions look this many mel rows back."""
_UNUSED = ("embed_positions2.weight", "ema_count", "ema_weight")


class TokenizerSizes(BaseModel):
    """`config.json`, with the released values as defaults."""

    num_mel_bins: PositiveInt = 128
    d_model: PositiveInt = 1280
    encoder_attention_heads: PositiveInt = 20
    encoder_ffn_dim: PositiveInt = 5120
    max_source_positions: Literal[1500] = 1500
    quantize_position: PositiveInt = 16
    quantize_vocab_size: PositiveInt = 16384
    quantize_causal_block_size: int = Field(default=200, gt=0, le=750, multiple_of=FRAMES_PER_CODE)
    pooling_kernel_size: Literal[4] = 4
    pooling_type: Literal["avg"] = "avg"
    activation_function: Literal["gelu"] = "gelu"
    encoder_causal_convolution: Literal[True] = True
    encoder_causal_attention: Literal[False] = False
    quantize_causal_encoder: Literal[False] = False


class _Features(BaseModel):
    """`preprocessor_config.json`."""

    sampling_rate: Literal[16_000] = 16_000
    n_fft: Literal[400] = 400
    hop_length: Literal[160] = 160


@dataclass(frozen=True)
class Span:
    """Up to one attention span (4 s) of a window. Its frames see each other and all the window's earlier frames."""

    mel: Tensor
    """[bands, rows]. Unless `start` is 0, it begins with the MELS_BEFORE rows before the span."""
    start: int
    """The frames before it."""
    memory: Tensor
    """[layers, 2, 1, heads, frames, width]: the window's keys and values. Those of this span are written to it."""


class SpeechTokenizer(nn.Module):
    def __init__(self, sizes: TokenizerSizes) -> None:
        super().__init__()
        self.sizes, width = sizes, sizes.d_model
        whisper = WhisperConfig(**sizes.model_dump(include={"d_model", "encoder_attention_heads", "encoder_ffn_dim"}))
        self.conv1 = nn.Conv1d(sizes.num_mel_bins, width, 3)
        self.conv2 = nn.Conv1d(width, width, 3, stride=MELS_PER_FRAME)
        self.embed_positions = nn.Embedding(sizes.max_source_positions, width)
        self.layers = nn.ModuleList(WhisperEncoderLayer(whisper) for _ in range(sizes.quantize_position))
        self.codebook = nn.Embedding(sizes.quantize_vocab_size, width)

    def new_memory(self, frames: int) -> Tensor:
        heads = self.sizes.encoder_attention_heads
        return self.conv1.weight.new_empty(len(self.layers), 2, 1, heads, frames, self.sizes.d_model // heads)

    def forward(self, spans: list[Span]) -> list[Tensor]:
        """For each span, one vector a code. The spans lie end to end, so nothing is padded."""
        embedded = [self._embed(span) for span in spans]
        lengths, x = [len(each) for each in embedded], torch.cat(embedded)
        layer: WhisperEncoderLayer
        for index, layer in enumerate(self.layers):  # type: ignore[assignment]
            attention, normed = layer.self_attn, layer.self_attn_layer_norm(x)
            qkv = torch.stack([attention.q_proj(normed), attention.k_proj(normed), attention.v_proj(normed)])
            parts = qkv.view(3, 1, len(x), attention.num_heads, -1).transpose(2, 3).split(lengths, 3)
            mixed = [_attend(part, span.memory[index], span.start) for span, part in zip(spans, parts, strict=True)]
            x = x + attention.out_proj(torch.cat(mixed, 1).view_as(x))
            x = x + layer.fc2(functional.gelu(layer.fc1(layer.final_layer_norm(x))))
        pooled = x.float().view(-1, FRAMES_PER_CODE, x.shape[1]).mean(1)
        return list(pooled.split([length // FRAMES_PER_CODE for length in lengths]))

    def nearest(self, vectors: Tensor, codes: int) -> Tensor:
        """Among the first `codes` rows."""
        return torch.cdist(vectors, self.codebook.weight[:codes]).argmin(1)

    def _embed(self, span: Span) -> Tensor:
        padding = (0 if span.start else 2, 0)
        x = span.mel.to(self.conv1.weight, non_blocking=True)
        for convolution in (self.conv1, self.conv2):
            # As a product, because cuDNN would search for a kernel at every new length.
            patches = functional.pad(x, padding).unfold(1, 3, convolution.stride[0]).transpose(0, 1).flatten(1)
            x = functional.gelu(functional.linear(patches, convolution.weight.flatten(1), convolution.bias)).T
        return x.T + self.embed_positions.weight[span.start : span.start + x.shape[1]]


def _attend(qkv: Tensor, memory: Tensor, start: int) -> Tensor:
    end = start + qkv.shape[3]
    memory[:, :, :, start:end] = qkv[1:]
    return functional.scaled_dot_product_attention(qkv[0], *memory[:, :, :, :end]).transpose(1, 2)


def load_tokenizer(folder: Path) -> SpeechTokenizer:
    config, features, weights = (
        folder / name for name in ("config.json", "preprocessor_config.json", "model.safetensors")
    )
    sizes = parse(TokenizerSizes, read_json(config), config)
    parse(_Features, read_json(features), features)
    state = {name.removeprefix("model.encoder."): tensor for name, tensor in read_safetensors(weights)}
    return filled(lambda: SpeechTokenizer(sizes), {k: v for k, v in state.items() if k not in _UNUSED}, weights)
