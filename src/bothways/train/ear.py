"""Teach Whisper to read short, unpadded windows, by distilling from a Whisper that hears them padded to 30 s.

The teacher hears each crop clean and once. The student hears it many times, at other speeds, in other rooms and noise,
and also learns that noise alone has no words.
"""

import re
import time
from pathlib import Path
from typing import Any

import numpy as np
import soxr
import torch
from safetensors.numpy import load_file, save
from tokenizers import Tokenizer
from torch import Tensor, nn
from tqdm import tqdm
from transformers import WhisperForConditionalGeneration

from bothways.bases import pretrained
from bothways.clock import EAR_RATE, EAR_TICK, Audio
from bothways.data.acoustics import Acoustics, voiced_ticks
from bothways.data.corpus import Clip
from bothways.ears.mel import FLOOR, HOP, TAIL, Mel, log_mel, whisper_input
from bothways.ears.reader import prompt_and_end
from bothways.train import lora
from bothways.train.batches import Arrays, ahead, workers
from bothways.train.loop import Budget, Losses, device, fit, precision
from bothways.weights import write_atomically

RANK = 32
TOP = 24
"""How many of the teacher's likeliest tokens are kept for each position."""
PADDED_FRAMES = 3000
Crop = dict[str, np.ndarray]
_SENTENCE = re.compile(r"[A-Z][A-Za-z0-9 ,.']*[.?!]")
_OTHER_STYLE = re.compile(
    r"(?i)\b(eleven|twelve|\w+teen|(twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|percent|u[mh])\b"
)
"""Whisper writes these as figures or signs, or leaves them out."""


def _scale() -> int:
    """How many times as much goes into one batch."""
    return 10 if torch.cuda.is_available() else 1


class Whisper(nn.Module):
    def __init__(self, base: Path) -> None:
        super().__init__()
        # On a CPU, plain products are several times faster than the fused kernel.
        attention = "sdpa" if torch.cuda.is_available() else "eager"
        whole = pretrained(WhisperForConditionalGeneration, base, dtype=precision(), attn_implementation=attention)
        self.model = whole.model.eval().requires_grad_(False)
        self.prompt, self.end = prompt_and_end(Tokenizer.from_file(str(base / "tokenizer.json")))
        self.banned = [token for token in whole.generation_config.suppress_tokens if token < self.end]
        self.tail = nn.Parameter(torch.zeros(TAIL, self.model.config.d_model))

    def encode(self, mels: list[Mel], padded: bool) -> Tensor:
        """Windows of one length, or of any lengths when `padded` to 30 s."""
        encoder = self.model.encoder
        frames = PADDED_FRAMES if padded else len(mels[0]) + 2 * TAIL
        x = nn.utils.rnn.pad_sequence([*map(torch.from_numpy, mels)], batch_first=True, padding_value=FLOOR)
        x = nn.functional.pad(x.to(device()).to(precision()).mT, (0, frames - x.shape[1]), value=FLOOR)
        x = nn.functional.gelu(encoder.conv2(nn.functional.gelu(encoder.conv1(x)))).transpose(1, 2)
        x = x + encoder.embed_positions.weight[: frames // 2]
        if not padded:
            x = x + nn.functional.pad(self.tail, (0, 0, frames // 2 - TAIL, 0)).to(x.dtype)
        for layer in encoder.layers:
            x = layer(x, None)
        states: Tensor = encoder.layer_norm(x)
        return states

    def logits(self, hidden: Tensor) -> Tensor:
        logits = nn.functional.linear(hidden, self.model.decoder.embed_tokens.weight)[..., : self.end + 1].float()
        return logits.index_fill(-1, torch.tensor(self.banned, device=device()), -1e4)

    @torch.no_grad()
    def transcribe(self, mels: list[Mel], most: int = 40) -> list[Crop | None]:
        """Greedy, padded readings with the likeliest tokens at each step; None where one does not end."""
        states = torch.cat([self.encode(mels[i : i + _scale()], True) for i in range(0, len(mels), _scale())])
        fed, cache = torch.tensor([self.prompt] * len(mels), device=device()), None
        tops: list[Any] = []
        ended = torch.zeros(len(mels), dtype=torch.bool, device=device())
        while len(tops) < most and ended.float().mean() < 0.98:
            out = self.model.decoder(fed, encoder_hidden_states=states, cache=cache, use_cache=True)
            tops.append(self.logits(out.last_hidden_state[:, -1]).softmax(-1).topk(TOP))
            fed, cache = tops[-1].indices[:, :1], out.cache
            ended |= fed[:, 0] == self.end
        chances, tokens = (torch.stack(part, 1).cpu().numpy() for part in zip(*tops, strict=True))
        lengths = (tokens[..., 0] == self.end).argmax(1) + 1
        return [
            {"tokens": tokens[i, :n], "chances": chances[i, :n]} if has_ended else None
            for i, (n, has_ended) in enumerate(zip(lengths, ended.tolist(), strict=True))
        ]


def _window(sound: Audio) -> Mel:
    return whisper_input(log_mel(sound)).astype(np.float16)


def _crop(sound: Audio, rng: np.random.Generator) -> Audio:
    """A window as the streaming ear cuts it: from just before a sound, to the end of speech or to any moment."""
    voiced = voiced_ticks(sound)
    spoken = np.flatnonzero(voiced)
    if not len(spoken):
        return sound[: 9 * EAR_RATE]
    onsets = spoken[~np.roll(voiced, 1)[spoken] | (spoken == spoken[0])]
    start = max(0, (rng.choice(onsets) if rng.random() < min(0.8, len(voiced) / 400) else onsets[0]) - 4)
    ticks = rng.integers(12, min(225, max(len(voiced), 50))) if rng.random() < 0.5 else 225
    return sound[start * EAR_TICK : min(start + ticks, spoken[-1] + 5) * EAR_TICK]


def label(base: Path, speech: list[tuple[float, list[Clip]]], folder: Path, budget: Budget) -> list[Crop]:
    """The teacher's readings of random crops, kept in shards so that none is computed twice."""
    folder.mkdir(parents=True, exist_ok=True)
    teacher, size = Whisper(base).to(device()), 16 * _scale()
    shards = [load_file(path) for path in sorted(folder.glob("*.safetensors"))]

    def crops(number: int) -> tuple[list[Audio], list[Mel]]:
        rng, sounds = np.random.default_rng(number), list[Audio]()
        while len(sounds) < size:
            # A long clip gives several crops, so its set is drawn that much less often.
            shares = np.array([share / (1 + clips[0].seconds // 5) for share, clips in speech])
            clips = speech[rng.choice(len(speech), p=shares / shares.sum())][1]
            sound = clips[rng.integers(len(clips))].load()
            sounds += [_crop(sound, rng) for _ in range(1 + len(sound) // (5 * EAR_RATE))]
        return [sound.astype(np.float16) for sound in sounds[:size]], list(map(_window, sounds[:size]))

    batch = ahead(crops, workers())
    with tqdm(desc="teacher", unit=" shards", initial=len(shards)) as bar:
        while budget.spent(len(shards), sum(shard["seconds"].item() for shard in shards)) < 1:
            began, (sounds, mels) = time.monotonic(), batch(len(shards))
            shard: Crop = {}
            for i, (sound, crop) in enumerate(zip(sounds, teacher.transcribe(mels), strict=True)):
                if crop and len(crop["tokens"]) < 5 + 6 * len(sound) / EAR_RATE:
                    shard |= {f"{i}.{name}": array for name, array in (crop | {"sound": sound}).items()}
            shards.append(shard | {"seconds": np.array(time.monotonic() - began)})
            write_atomically(folder / f"{len(shards):06}.safetensors", save(shards[-1]))
            bar.update()
    names = ("sound", "tokens", "chances")
    return [{n: s[f"{i}.{n}"] for n in names} for s in shards for i in range(size) if f"{i}.sound" in s]


def dictated(base: Path, clips: list[Clip]) -> list[Crop]:
    """Whole clips that need no teacher, because their own text is written as Whisper would write it."""
    tokenizer, crops = Tokenizer.from_file(str(base / "tokenizer.json")), []
    for clip in clips:
        if clip.seconds < 9 and _SENTENCE.fullmatch(clip.text) and not _OTHER_STYLE.search(clip.text):
            tokens = [*tokenizer.encode(" " + clip.text, add_special_tokens=False).ids, prompt_and_end(tokenizer)[1]]
            crops.append(_certain(tokens) | {"sound": clip.load().astype(np.float16)})
    return crops


def _certain(tokens: list[int]) -> Crop:
    return {"tokens": np.tile(tokens, (TOP, 1)).T, "chances": np.eye(TOP, dtype=np.float32)[[0] * len(tokens)]}


def _group(
    crops: list[Crop], acoustics: Acoustics, prompt: list[int], end: int, scale: int
) -> tuple[list[Mel], Arrays]:
    """Some of `crops`, which are sorted by length, all of about one length; and a few noises."""
    rng = acoustics.rng
    centre, reach = int(rng.integers(len(crops))), max(25, len(crops) // 50)
    count = int(np.clip(18 * EAR_RATE // len(crops[centre]["sound"]), 2, 7)) * scale
    chosen = [crops[i] for i in rng.integers(max(0, centre - reach), min(len(crops), centre + reach), count)]
    sounds = [crop["sound"].astype(np.float32) for crop in chosen]
    sounds = [soxr.resample(s, rng.integers(88, 116), 100, "LQ") if rng.random() < 0.6 else s for s in sounds]
    samples = -(-(max(map(len, sounds)) + rng.choice([0, 0, 2, 5]) * EAR_TICK) // (16 * HOP)) * 16 * HOP
    for index, sound in enumerate(sounds):
        lead = rng.integers(min(samples - len(sound), 6 * EAR_TICK) + 1)
        sounds[index] = acoustics.degrade(np.pad(sound, (lead, samples - len(sound) - lead)), 0.65, 8)
    for _ in range(rng.binomial(count, 0.25 if count > 5 * scale else 0.05)):
        chosen.append(_certain([end]))
        sounds.append((acoustics.event if acoustics.noises and rng.random() < 0.7 else acoustics.noise)(samples))
    lengths = [len(crop["tokens"]) for crop in chosen]
    fed = np.full((len(chosen), len(prompt) + max(lengths) - 1), end)
    for row, crop, length in zip(fed, chosen, lengths, strict=True):
        row[: len(prompt) + length - 1] = *prompt, *crop["tokens"][:-1, 0]
    rows, places = np.nonzero(np.arange(max(lengths)) < np.array(lengths)[:, None])
    taught = {name: np.concatenate([crop[name] for crop in chosen]) for name in ("tokens", "chances")}
    return list(map(_window, sounds)), taught | {"fed": fed, "rows": rows, "places": places + len(prompt) - 1}


def distil(base: Path, crops: list[Crop], acoustics: Acoustics, budget: Budget, work: Path, out: Path) -> None:
    torch.manual_seed(0)
    student, scale = Whisper(base), _scale()
    lora.adapt(student.model, r"\.layers\.", RANK)
    student.to(device())
    crops = sorted(crops, key=lambda crop: len(crop["sound"]))

    def groups(step: int) -> list[tuple[list[Mel], Arrays]]:
        acoustics.rng = np.random.default_rng(step)
        return [_group(crops, acoustics, student.prompt, student.end, scale) for _ in range(2)]

    def divergences(mels: list[Mel], arrays: Arrays) -> Tensor:
        x = {name: torch.from_numpy(array).to(device()) for name, array in arrays.items()}
        states = student.encode(mels, padded=False)
        hidden = student.model.decoder(x["fed"], encoder_hidden_states=states, use_cache=False).last_hidden_state
        guessed = student.logits(hidden[x["rows"], x["places"]]).log_softmax(-1).gather(1, x["tokens"])
        return nn.functional.kl_div(guessed, x["chances"] / x["chances"].sum(-1, True), reduction="none").sum(-1)

    batch = ahead(groups, workers())

    def losses(step: int) -> Losses:
        return {"loss": torch.cat([divergences(*group) for group in batch(step)]).mean()}

    fit(student, losses, 2.5e-4, budget, work / "ear.checkpoint")
    lora.save(student, out)
