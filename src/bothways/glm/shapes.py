"""The speech codec with random weights, for timing. It needs no files and no audio library."""

from typing import Literal

import torch

from bothways.glm.decoder import Decoder
from bothways.glm.ear import Ear
from bothways.glm.flow import Flow
from bothways.glm.hift import Hift
from bothways.glm.sizes import DecoderSizes
from bothways.glm.tokenizer import SpeechTokenizer, TokenizerSizes

Size = Literal["full", "tiny"]
TOKENIZERS = {
    "full": TokenizerSizes(),
    "tiny": TokenizerSizes(d_model=32, encoder_attention_heads=2, encoder_ffn_dim=64, quantize_position=2),
}
DECODERS = {
    "full": DecoderSizes(),
    "tiny": DecoderSizes(
        code_width=16,
        encoder_width=16,
        encoder_heads=2,
        encoder_hidden=32,
        encoder_layers=1,
        channels=(16, 16),
        heads=2,
        head_width=8,
        stage_layers=1,
        middle_stages=1,
        vocoder_width=16,
        pitch_width=8,
    ),
}


def random_ear(size: Size, device: str | torch.device = "cpu") -> Ear:
    with torch.device(device):
        network = SpeechTokenizer(TOKENIZERS[size])
    return Ear(network, network.sizes.quantize_vocab_size - 1, device)


def random_decoder(size: Size, device: str | torch.device = "cpu") -> Decoder:
    with torch.device(device):
        flow, hift = Flow(DECODERS[size]), Hift(DECODERS[size])
    return Decoder(flow, hift, device)
