"""The speech tokenizer, live: a code depends on no audio after the block that it is in, and is never revised.

The network attends within spans of 4 s and to all earlier spans. So each block re-reads the open span, and the keys
and values of finished ones are kept. They stay exact until a louder sound raises the spectrum's floor over their input.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers.audio_utils import mel_filter_bank

from bothways.batching import Batched
from bothways.clock import EAR_RATE, Audio
from bothways.ears.mel import FFT, HISTORY, HOP
from bothways.glm.tensors import half_precision
from bothways.glm.tokenizer import FRAMES_PER_CODE, MELS_BEFORE, MELS_PER_FRAME, Span, SpeechTokenizer

CODE_SAMPLES = HOP * MELS_PER_FRAME * FRAMES_PER_CODE
_RANGE = 8
"""Decades between a window's loudest value and its floor."""


class Ear:
    """The network that all calls share. `codes` is how many the LM has tokens for: the rest give way to the nearest."""

    def __init__(self, network: SpeechTokenizer, codes: int, device: str | torch.device = "cpu") -> None:
        device, sizes = torch.device(device), network.sizes
        for part in network.children():
            part.to(device, torch.float32 if part is network.codebook else half_precision(device))
        self.network, self.codes = network.eval().requires_grad_(False), codes
        self.span = sizes.quantize_causal_block_size * MELS_PER_FRAME
        self.segment = sizes.max_source_positions * MELS_PER_FRAME
        self.window = self.segment // self.span * self.span
        """All three count mel rows."""
        self.read = Batched(self._read)
        bank = mel_filter_bank(FFT // 2 + 1, sizes.num_mel_bins, 0, EAR_RATE / 2, EAR_RATE, "slaney", "slaney")
        self._bank, self._hann = torch.tensor(bank.T, dtype=torch.float32), torch.hann_window(FFT)

    def open(self) -> "Hearing":
        return Hearing(self)

    def whole(self, audio: Audio) -> list[int]:
        """A file as the makers encode it, for comparison: in separate 30 s segments, and hearing up to 4 s ahead."""
        codes: list[int] = []
        for at in range(0, len(audio), self.segment * HOP):
            segment = audio[at : at + self.segment * HOP]
            segment = np.pad(segment, (0, -len(segment) % CODE_SAMPLES))
            mel = self.log_mel(np.pad(segment, FFT // 2, "reflect"))[:, :-1]
            codes += self.encode(mel, 0, self.network.new_memory(self.segment // MELS_PER_FRAME))
        return codes

    def log_mel(self, audio: Audio) -> Tensor:
        """[bands, rows] of log10 power, with no padding."""
        spectrum = torch.stft(torch.tensor(audio), FFT, HOP, window=self._hann, center=False, return_complex=True)
        return (self._bank @ (spectrum.real**2 + spectrum.imag**2)).clamp(min=1e-10).log10()

    def encode(self, mel: Tensor, start: int, memory: Tensor) -> list[int]:
        """The codes of a window from row `start`, which begins a span. `memory` holds the spans before it."""
        floor, codes = _floor(mel), []
        for at in range(start, mel.shape[1], self.span):
            rows = mel[:, max(0, at - MELS_BEFORE) : at + self.span]
            codes += self.read(Span((rows.clamp(min=floor) + 4) / 4, at // MELS_PER_FRAME, memory))
        return codes

    def _read(self, spans: list[Span]) -> list[list[int]]:
        # cuDNN's attention would compile a kernel for every new length.
        with torch.inference_mode(), sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
            vectors = self.network(spans)
            codes = self.network.nearest(torch.cat(vectors), self.codes).cpu()
        return [each.tolist() for each in codes.split([len(each) for each in vectors])]


def _floor(mel: Tensor) -> float:
    return float(mel.max()) - _RANGE


class Hearing:
    """One call's ear. Its spectra end with the audio, 2.5 ms earlier than Whisper's, so that none is revised."""

    def __init__(self, ear: Ear) -> None:
        self._ear = ear
        self._audio = np.zeros(HISTORY, np.float32)
        self._mel = torch.zeros(ear.network.sizes.num_mel_bins, 0)
        self._memory = ear.network.new_memory(ear.window // MELS_PER_FRAME)
        self._kept = 0
        """The rows whose keys and values are in the memory for good."""

    def hear(self, audio: Audio) -> list[int]:
        """One code for each 80 ms of 16 kHz audio that is now complete."""
        self._audio = np.concatenate([self._audio, audio], dtype=np.float32)
        codes: list[int] = []
        while ready := (len(self._audio) - HISTORY) // CODE_SAMPLES * CODE_SAMPLES:
            if self._mel.shape[1] == self._ear.window:
                # Positions are absolute, so a window cannot slide. The next one starts with this one's last span.
                self._mel, self._kept = self._mel[:, -self._ear.span :], 0
            samples = min(ready, (self._ear.window - self._mel.shape[1]) * HOP)
            codes += self._extend(self._ear.log_mel(self._audio[: HISTORY + samples]))[-samples // CODE_SAMPLES :]
            self._audio = self._audio[samples:]
        return codes

    def _extend(self, rows: Tensor) -> list[int]:
        if self._kept and _floor(rows) > max(_floor(self._mel), float(self._mel[:, : self._kept].min())):
            self._kept = 0
        self._mel = torch.cat([self._mel, rows], 1)
        codes = self._ear.encode(self._mel, self._kept, self._memory)
        self._kept = self._mel.shape[1] // self._ear.span * self._ear.span
        return codes
