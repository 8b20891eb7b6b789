"""GLM-4-Voice's vocoder, HiFT: harmonics at the mel's pitch, filtered by a network that ends in an inverse STFT.

Attributes have the names that `hift.pt` gives them.
"""

import math
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from bothways.glm.sizes import BANDS, FRAME, RATE, DecoderSizes
from bothways.glm.tensors import filled, read_pt

_FFT, _HOP = 16, 4
_BINS = _FFT // 2 + 1
_KERNELS, _DILATIONS = (3, 7, 11), (1, 3, 5)


class _Snake(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        alpha = self.alpha[:, None]
        return torch.addcdiv(x, (alpha * x).sin_().square_(), alpha + 1e-9)


class _Block(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.convs1 = nn.ModuleList(nn.Conv1d(width, width, kernel, 1, kernel // 2 * d, d) for d in _DILATIONS)
        self.convs2 = nn.ModuleList(nn.Conv1d(width, width, kernel, 1, kernel // 2) for _ in _DILATIONS)
        self.activations1, self.activations2 = (nn.ModuleList(_Snake(width) for _ in _DILATIONS) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        for index in range(len(_DILATIONS)):
            inner = self.convs1[index](self.activations1[index](x))
            x = x + self.convs2[index](self.activations2[index](inner))
        return x


class _Pitch(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        pairs = ((nn.Conv1d(inputs, width, 3, padding=1), nn.ELU()) for inputs in (BANDS, *[width] * 4))
        self.condnet = nn.Sequential(*(layer for pair in pairs for layer in pair))
        self.classifier = nn.Linear(width, 1)

    def forward(self, mel: Tensor) -> Tensor:
        return self.classifier(self.condnet(mel).mT)[..., 0].abs()


class _Source(nn.Module):
    def __init__(self, sizes: DecoderSizes) -> None:
        super().__init__()
        self.sizes, self.l_linear = sizes, nn.Linear(sizes.overtones + 1, 1)

    def forward(self, hertz: Tensor, phases: Tensor, offsets: Tensor, noise: Tensor) -> Tensor:
        """`phases` is the fundamental's before each frame and `offsets` each harmonic's, in cycles."""
        sizes, device = self.sizes, hertz.device
        cycles = phases[..., None] + hertz[..., None] / RATE * torch.arange(1, FRAME + 1, device=device)
        harmonics = cycles.flatten(1)[..., None] * torch.arange(1, sizes.overtones + 2, device=device)
        voiced = (hertz > sizes.voiced_above_hz).repeat_interleave(FRAME, 1)
        sines = (2 * math.pi * (harmonics + offsets[:, None])).sin() * voiced[..., None] * sizes.sine_level
        # A weighted sum of each harmonic's own noise is one noise, scaled by the weights' norm.
        level = torch.where(voiced, sizes.noise_level, sizes.sine_level / 3) * self.l_linear.weight.norm()
        return (self.l_linear(sines)[..., 0] + level * noise).tanh()


class Hift(nn.Module):
    def __init__(self, sizes: DecoderSizes) -> None:
        super().__init__()
        self.sizes, widths = sizes, (sizes.vocoder_width // 2, sizes.vocoder_width // 4)
        self.f0_predictor, self.m_source = _Pitch(sizes.pitch_width), _Source(sizes)
        self.conv_pre = nn.Conv1d(BANDS, sizes.vocoder_width, 7, padding=3)
        self.ups = nn.ModuleList(nn.ConvTranspose1d(2 * width, width, 16, 8, 4) for width in widths)
        self.source_downs = nn.ModuleList(
            [nn.Conv1d(2 * _BINS, widths[0], 16, 8, 4), nn.Conv1d(2 * _BINS, widths[1], 1)]
        )
        self.source_resblocks = nn.ModuleList([_Block(widths[0], 7), _Block(widths[1], 11)])
        self.resblocks = nn.ModuleList(_Block(width, kernel) for width in widths for kernel in _KERNELS)
        self.conv_post = nn.Conv1d(widths[1], 2 * _BINS, 7, padding=3)

    def forward(
        self, mel: Tensor, anchor: Tensor, phase: Tensor, offsets: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The sound, and the fundamental's phase at every border of a frame. At border `anchor` it is `phase`."""
        hertz = self.f0_predictor(mel)
        cycles = functional.pad((hertz.double() * FRAME / RATE).cumsum(1), (1, 0))
        phases = (cycles - cycles.gather(1, anchor[:, None]) + phase[:, None]) % 1
        return self._filter(mel, self.m_source(hertz, phases[:, :-1].float(), offsets, noise)), phases

    def _filter(self, mel: Tensor, source: Tensor) -> Tensor:
        window = torch.hann_window(_FFT, device=mel.device)
        spectrum = torch.stft(source, _FFT, _HOP, window=window, return_complex=True)
        excitation, x = torch.cat([spectrum.real, spectrum.imag], 1), self.conv_pre(mel)
        for stage, up in enumerate(self.ups):
            x = functional.pad(up(functional.leaky_relu(x, self.sizes.slope)), (stage, 0), "reflect")
            x = x + self.source_resblocks[stage](self.source_downs[stage](excitation))
            first, second, third = (self.resblocks[3 * stage + index](x) for index in range(3))
            x = (first + second + third) / 3
        level, angle = self.conv_post(functional.leaky_relu(x, 0.01)).chunk(2, 1)
        sound = torch.istft(torch.polar(level.exp().clamp(max=100), angle.sin()), _FFT, _HOP, window=window)
        return sound.clamp(-self.sizes.limit, self.sizes.limit)


def folded(stored: dict[str, Tensor]) -> dict[str, Tensor]:
    """Weight normalisation stores a direction and a length."""
    state = dict(stored)
    for name in [name.removesuffix("_v") for name in stored if name.endswith(".weight_v")]:
        direction = state[f"{name}_v"]
        if f"{name}_g" in state and state[f"{name}_g"].shape == (len(direction), 1, 1):
            state[name] = state.pop(f"{name}_g") * state.pop(f"{name}_v") / direction.norm(dim=(1, 2), keepdim=True)
    return state


def load_hift(path: Path, sizes: DecoderSizes) -> Hift:
    return filled(lambda: Hift(sizes), folded(read_pt(path)), path)
