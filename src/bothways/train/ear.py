"""Teach Whisper to read short, unpadded windows, by distilling from itself padded to 30 s.

The teacher hears each crop clean and once. The student hears it many times, in other rooms and noise, and also learns
that noise alone has no words.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn
from tqdm import tqdm
from transformers import WhisperForConditionalGeneration

from bothways.clock import EAR_RATE, EAR_TICK, Audio
from bothways.data.acoustics import Acoustics, voiced_ticks
from bothways.data.corpus import Clip
from bothways.ears.mel import FLOOR, HOP, TAIL, log_mel, whisper_input
from bothways.ears.reader import END, PROMPT
from bothways.train import lora
from bothways.train.loop import Budget, Losses, device, fit, precision
from bothways.weights import write_atomically

SHARD = 16
TOP = 24
"""How many of the teacher's likeliest tokens are kept for each position."""
Crop = dict[str, Tensor]


class Whisper(nn.Module):
    def __init__(self, base: Path) -> None:
        super().__init__()
        self.model = WhisperForConditionalGeneration.from_pretrained(base, dtype=precision()).model.eval()
        self.model.requires_grad_(False)
        self.tail = nn.Parameter(torch.zeros(TAIL, self.model.config.d_model))

    def encode(self, sounds: list[Audio], padded: bool) -> Tensor:
        """Sounds of one length, or of any lengths when `padded` to 30 s."""
        encoder = self.model.encoder
        mels = [torch.from_numpy(whisper_input(log_mel(sound))).T for sound in sounds]
        frames = 3000 if padded else mels[0].shape[1] + 2 * TAIL
        x = torch.stack([nn.functional.pad(mel, (0, frames - mel.shape[1]), value=FLOOR) for mel in mels])
        x = x.to(device(), precision())
        x = nn.functional.gelu(encoder.conv2(nn.functional.gelu(encoder.conv1(x)))).transpose(1, 2)
        x = x + encoder.embed_positions.weight[: frames // 2]
        if not padded:
            x = x + nn.functional.pad(self.tail, (0, 0, frames // 2 - TAIL, 0)).to(x.dtype)
        for layer in encoder.layers:
            x = layer(x, None)
        states: Tensor = encoder.layer_norm(x)
        return states

    def logits(self, hidden: Tensor) -> Tensor:
        return nn.functional.linear(hidden, self.model.decoder.embed_tokens.weight[: END + 1]).float()

    @torch.no_grad()
    def transcribe(self, sounds: list[Audio], most: int = 48) -> list[Crop | None]:
        """Greedy, padded readings with the likeliest tokens at each step; None where one does not end."""
        states = torch.cat([self.encode([sound], padded=True) for sound in sounds])
        fed, cache = torch.tensor([PROMPT] * len(sounds), device=device()), None
        tops: list[Any] = []
        ended = torch.zeros(len(sounds), dtype=torch.bool, device=device())
        while len(tops) < most and not ended.all():
            out = self.model.decoder(fed, encoder_hidden_states=states, past_key_values=cache, use_cache=True)
            tops.append(self.logits(out.last_hidden_state[:, -1]).softmax(-1).topk(TOP))
            fed, cache = tops[-1].indices[:, :1], out.past_key_values
            ended |= fed[:, 0] == END
        chances, tokens = (torch.stack(part, 1).cpu() for part in zip(*tops, strict=True))
        lengths = (tokens[..., 0] == END).int().argmax(1) + 1
        return [
            {"tokens": tokens[i, :n].clone(), "chances": chances[i, :n].clone()} if ended[i] else None
            for i, n in enumerate(lengths.tolist())
        ]


def _crop(clip: Clip, rng: np.random.Generator) -> Audio:
    """A window as the streaming ear cuts it: from just before a sound, to the end of speech or to any moment."""
    sound = clip.load()
    voiced = voiced_ticks(sound)
    spoken = np.flatnonzero(voiced)
    if not len(spoken):
        return sound[: 9 * EAR_RATE]
    onsets = spoken[~np.roll(voiced, 1)[spoken] | (spoken == spoken[0])]
    start = max(0, (rng.choice(onsets) if rng.random() < 0.3 else onsets[0]) - 4)
    ticks = rng.integers(12, 225) if rng.random() < 0.6 else 225
    return sound[start * EAR_TICK : min(start + ticks, spoken[-1] + 5) * EAR_TICK]


def label(base: Path, speech: list[tuple[float, list[Clip]]], folder: Path, budget: Budget) -> list[Crop]:
    """The teacher's readings of random crops, kept in shards so that none is computed twice."""
    folder.mkdir(parents=True, exist_ok=True)
    teacher = Whisper(base).to(device())
    shares = np.array([share for share, _ in speech])
    shards = [load_file(path) for path in sorted(folder.glob("*.safetensors"))]
    with tqdm(desc="teacher", unit=" shards", initial=len(shards)) as bar:
        while budget.spent(len(shards), sum(float(shard["seconds"]) for shard in shards)) < 1:
            began, rng = time.monotonic(), np.random.default_rng(len(shards))
            sets = [speech[i][1] for i in rng.choice(len(speech), SHARD, p=shares / shares.sum())]
            sounds = [_crop(clips[rng.integers(len(clips))], rng) for clips in sets]
            shard: Crop = {}
            for i, (sound, crop) in enumerate(zip(sounds, teacher.transcribe(sounds), strict=True)):
                if crop and len(crop["tokens"]) < 5 + 6 * len(sound) / EAR_RATE:
                    crop["sound"] = torch.from_numpy(sound).half()
                    shard |= {f"{i}.{name}": tensor for name, tensor in crop.items()}
            shards.append(shard | {"seconds": torch.tensor(time.monotonic() - began)})
            write_atomically(folder / f"{len(shards):06}.safetensors", save(shards[-1]))
            bar.update()
    names = ("sound", "tokens", "chances")
    return [{n: s[f"{i}.{n}"] for n in names} for s in shards for i in range(SHARD) if f"{i}.sound" in s]


def distil(base: Path, crops: list[Crop], acoustics: Acoustics, budget: Budget, work: Path, out: Path) -> None:
    torch.manual_seed(0)
    student = Whisper(base)
    lora.adapt(student.model, r"encoder\.layers|encoder_attn", rank=16)
    student.to(device())
    crops = sorted(crops, key=lambda crop: len(crop["sound"]))
    nothing = {"tokens": torch.full((1, TOP), END), "chances": torch.eye(1, TOP)}

    def group(rng: np.random.Generator) -> tuple[Tensor, int]:
        """The summed divergence of a few crops of about one length, and how many there were."""
        centre = rng.integers(len(crops))
        count = int(np.clip(18 * EAR_RATE // len(crops[centre]["sound"]), 2, 8))
        chosen = [crops[i] for i in np.clip(centre + rng.integers(-25, 25, count), 0, len(crops) - 1)]
        samples = max(len(crop["sound"]) for crop in chosen) + rng.choice([0, 0, 2, 5, 12]) * EAR_TICK
        samples = -(-samples // (16 * HOP)) * 16 * HOP
        sounds = []
        for crop in chosen:
            spare = samples - len(crop["sound"])
            lead = rng.integers(min(spare, 4 * EAR_TICK) + 1)
            sounds.append(acoustics.degrade(np.pad(crop["sound"].float().numpy(), (lead, spare - lead)), 0.5, 12))
        for _ in range(3 if count > 5 else rng.random() < 0.3):
            chosen.append(nothing)
            sounds.append((acoustics.event if acoustics.noises and rng.random() < 0.7 else acoustics.noise)(samples))
        read = [torch.cat([torch.tensor(PROMPT), crop["tokens"][:-1, 0]]) for crop in chosen]
        fed = nn.utils.rnn.pad_sequence(read, batch_first=True, padding_value=END).to(device())
        states = student.encode(sounds, padded=False)
        hidden = student.model.decoder(fed, encoder_hidden_states=states, use_cache=False).last_hidden_state
        rows = torch.cat([hidden[i, len(PROMPT) - 1 : len(tokens)] for i, tokens in enumerate(read)])
        tokens, chances = (torch.cat([crop[name] for crop in chosen]).to(device()) for name in ("tokens", "chances"))
        chances = chances / chances.sum(-1, keepdim=True)
        guessed = student.logits(rows).log_softmax(-1).gather(1, tokens)
        return nn.functional.kl_div(guessed, chances, reduction="sum"), len(tokens)

    def losses(step: int) -> Losses:
        acoustics.rng = rng = np.random.default_rng(step)
        sums, counts = zip(*(group(rng) for _ in range(3)), strict=True)
        return {"loss": torch.stack(sums).sum() / sum(counts)}

    fit(student, losses, 3e-4, budget, work / "ear.checkpoint")
    lora.save(student, out)
