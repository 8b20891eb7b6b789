"""The network of `ears/features.py` as it is trained: with sound that changes on the device, and hints of its words."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bothways.ears.features import KERNEL, ROWS_PER_TICK, SPAN, STEP, STRIDE, TICKS_PER_FRAME, levelled, reach
from bothways.ears.mel import BANDS
from bothways.train.sla_examples import HINT_CLASSES, HINTS, NO_HINT

CHANNELS = 48
BEL = 1 / STEP
GPU_TICKS, CPU_TICKS = 1024, 128
"""Lengths are rounded up to these: each new shape of a convolution is planned anew."""
NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
"""The coefficients of the Muon optimiser's iteration."""


class _Whitened(torch.autograd.Function):
    """A weight, whose gradient keeps its size and directions but has its singular values made nearly equal.

    Loudness and tilt fill a few directions of every layer's input. Under AdamW alone they drown the rest.
    """

    @staticmethod
    def forward(ctx: Any, weight: Tensor) -> Tensor:
        return weight.view_as(weight)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        matrix, size = grads[0].flatten(1), grads[0].norm()
        is_tall, (a, b, c) = len(matrix) > matrix.shape[1], NEWTON_SCHULZ
        x = (matrix.T if is_tall else matrix) / (size + 1e-12)
        for _ in range(5):
            square = x @ x.T
            x = torch.addmm(x, torch.addmm(square, square, square, beta=b, alpha=c), x, beta=a)
        return (x.T if is_tall else x).reshape_as(grads[0]) * (size / len(x) ** 0.5)


def _whitened(weight: Tensor) -> Tensor:
    """In the precision of the products, so that the whitening is done in it too."""
    if torch.is_autocast_enabled(weight.device.type):
        weight = weight.to(torch.get_autocast_dtype(weight.device.type))
    out: Tensor = _Whitened.apply(weight)
    return out


class _Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, _whitened(self.weight), self.bias)


def _convolved(conv: nn.Conv1d, x: Tensor) -> Tensor:
    """With the channels last, in which order the kernels need no copies."""
    planes, weight = x[None].permute(0, 3, 1, 2), _whitened(conv.weight) if conv.groups == 1 else conv.weight
    out = F.conv2d(planes, weight[:, :, None], conv.bias, (1, conv.stride[0]), groups=conv.groups)
    return out.permute(0, 2, 3, 1)[0]


class _Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Conv1d(width, width, KERNEL, groups=width, bias=False)
        self.norm = nn.LayerNorm(width)
        self.up, self.down = _Linear(width, 4 * width), _Linear(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        mixed = _convolved(self.mix, F.pad(x, (0, 0, KERNEL - 1, 0))[None])[0]
        values, gates = self.up(self.norm(mixed)).chunk(2, 1)
        out: Tensor = x + self.down(values * gates.relu())
        return out


class Front(nn.Module):
    """Examples are laid end to end, with enough silence between them that none hears another."""

    def __init__(self, backbone_width: int, width: int, depth: int, hint_weight: float = 1.0) -> None:
        super().__init__()
        first, second = (nn.Conv1d(inputs, CHANNELS, SPAN, STRIDE) for inputs in (2 * ROWS_PER_TICK, CHANNELS))
        self.bands, self._bands = nn.Sequential(first, nn.ReLU(), second, nn.ReLU()), (first, second)
        self.enter = _Linear(self.bands(torch.zeros(2 * ROWS_PER_TICK, BANDS)).numel(), width)
        self.entered, self.norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.layers = nn.Sequential(*(_Layer(width) for _ in range(depth)))
        self.leave = nn.Linear(TICKS_PER_FRAME * width, backbone_width)
        self.leave.weight.data *= 0.25
        self.hint = nn.Linear(width, HINTS * HINT_CLASSES)
        self._hint_weight, self._gap = hint_weight, reach(depth)

    def forward(self, features: list[dict[str, Tensor]]) -> tuple[Tensor, dict[str, Tensor]]:
        device, sounds = self.leave.weight.device, [each["levels"] for each in features]
        counts = torch.tensor([len(sound) // ROWS_PER_TICK for sound in sounds])
        owners = torch.arange(len(counts)).repeat_interleave(counts)
        places = (torch.arange(len(owners)) + (owners + 1) * self._gap).to(device)
        ticks = torch.cat(sounds).float().view(-1, ROWS_PER_TICK, BANDS)
        if self.training:
            with torch.autocast(device.type, enabled=False):
                ticks = changed(ticks, owners.to(device), len(counts))
        length = len(ticks) + len(counts) * self._gap
        laid = ticks.new_zeros(
            1 + length + -length % (GPU_TICKS if device.type == "cuda" else CPU_TICKS), ROWS_PER_TICK, BANDS
        )
        laid[places + 1] = ticks
        x = levelled(torch.cat([laid[:-1], laid[1:]], 1)).mT.contiguous()
        for conv in self._bands:
            x = _convolved(conv, x).relu()
        x = self.norm(self.layers(self.entered(self.enter(x.mT.flatten(1)))).index_select(0, places))
        frames = self.leave(x.view(-1, self.leave.in_features))
        if not self.training:
            return frames, {}
        wanted = torch.cat([each["hints"] for each in features]).long().flatten()
        misses = F.cross_entropy(self.hint(x).view(-1, HINT_CLASSES), wanted, ignore_index=NO_HINT, reduction="sum")
        return frames, {"loss": self._hint_weight * misses / len(x)}


def changed(ticks: Tensor, owners: Tensor, examples: int) -> Tensor:
    """Each example as another throat, microphone and room give it, with parts masked. Digital silence may remain."""
    device = ticks.device

    def draw(low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(examples, *shape or (1,), device=device).uniform_(low, high)

    def curve(size: float) -> Tensor:
        return F.interpolate(draw(-size, size, 1, 6), BANDS, mode="linear", align_corners=True)[:, 0]

    def per_tick(values: Tensor) -> Tensor:
        return values[owners, None]

    bands = torch.arange(BANDS, device=device)
    # A longer throat stretches the linear part of the mel scale, and shifts the logarithmic part.
    source = per_tick((bands + draw(-0.13, 0.13) * bands.clamp(max=26) + curve(1)).clamp(0, BANDS - 1.001))
    below = source.long().expand_as(ticks)
    sound = ticks.gather(2, below).lerp(ticks.gather(2, below + 1), source.frac())
    power = 10 ** ((sound + per_tick(curve(0.6 * BEL))) / BEL) * (sound > 0)

    rows = power.flatten(0, 1)
    echo = torch.zeros_like(rows)
    for lag in (1, 2, 4, 7):
        echo[lag:].add_(rows[:-lag], alpha=0.6**lag)
    power = power + echo.view_as(power) * per_tick(draw(-1, 1).clamp(min=0))
    loudness = torch.zeros(examples, device=device).scatter_reduce(0, owners, power.mean((1, 2)), "amax")[:, None]
    tilt = draw(-2, 0) * bands / BANDS
    hiss = loudness.clamp(min=1e4) * 10 ** (draw(-6, -2.5) + tilt + curve(0.7)) * (draw(0, 1) < 0.5)
    power = power + per_tick(hiss) * torch.randn_like(power).mul(0.6).exp()
    sound = ((power + 1e-9).log10() + per_tick(draw(-1.2, 0.8))).mul(BEL).clamp(0, 255)

    centres, halves = draw(0, BANDS, 2, 1), draw(-2, 5, 2, 1)
    masked = per_tick(((bands - centres).abs() < halves).any(1)) | (torch.rand(len(ticks), 1, 1, device=device) < 0.05)
    return torch.where(masked, sound.mean(2, keepdim=True), sound)
