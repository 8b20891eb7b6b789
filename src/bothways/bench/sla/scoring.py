"""Recordings played to a trained model, which decodes freely and writes its own speech tokens, and what it did."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import jiwer
import numpy as np
import torch
from safetensors.torch import load_file

from bothways.backbone.torch_runner import TorchRunner
from bothways.batching import together
from bothways.bench import Figures
from bothways.card import BACKBONE, FRONT
from bothways.clock import BLOCK_S, FRAMES_PER_BLOCK, TICK_S, TICKS_PER_BLOCK, block_at, end_of
from bothways.dialogue import Action
from bothways.ears.features import ear_shape
from bothways.layouts.channels import Channels
from bothways.layouts.program import Decoder, Heads
from bothways.layouts.sla import Block
from bothways.train.sla_ear import Front
from bothways.train.sla_examples import Recording, padded

CALLS, POSITIONS = 128, 768
STOP_WITHIN_S = 2.0


@dataclass
class Outcome:
    blocks: list[Block] = field(default_factory=list)
    calls: list[tuple[int, Action | None]] = field(default_factory=list)
    """Each with the block that completed it. None is one that is not well formed: no grammar helps here."""


class Player:
    def __init__(self, folder: Path, channels: Channels) -> None:
        self._channels, v = channels, channels.vocabulary
        self._runner = TorchRunner.load(folder / BACKBONE, CALLS, POSITIONS)
        self._heads = Heads(channels.order, v.reply_tokens[:-1])
        weights = load_file(folder / FRONT)
        self._ear = Front(len(weights["leave.bias"]), *ear_shape(weights)).to(self._runner.device).eval()
        self._ear.load_state_dict(weights)

    def play(self, recordings: Sequence[Recording], extra_blocks: int = 0) -> list[Outcome]:
        outcomes = []
        for first in range(0, len(recordings), CALLS):
            some = recordings[first : first + CALLS]
            counts = [block_at(each.dialogue.seconds) + 1 + extra_blocks for each in some]
            sounds = (torch.from_numpy(padded(each.levels, count)) for each, count in zip(some, counts, strict=True))
            with torch.inference_mode():
                rows = self._ear([{"levels": sound.to(self._runner.device)} for sound in sounds])[0]
            frames = rows.cpu().view(-1, FRAMES_PER_BLOCK, rows.shape[1]).split(counts)
            outcomes += together(partial(self._call, each.numpy()) for each in frames)
        return outcomes

    def _call(self, frames: np.ndarray) -> Outcome:
        channels, outcome = self._channels, Outcome()
        with closing(self._runner.open(seed=0)) as stream:
            stream.feed(channels.prompt(channels.form.task))
            decoder = Decoder(self._heads, stream)
            for index, pair in enumerate(frames):
                if len(stream) + channels.longest_block > POSITIONS:
                    break
                outcome.blocks.append(decoder.step(list(pair)))
                for call in decoder.finished:
                    action = None
                    with suppress(ValueError, KeyError, TypeError):
                        action = channels.layout.read_action(call, 0)
                    outcome.calls.append((index, action))
        return outcome


def transcription(channels: Channels, clips: Sequence[Recording], outcomes: Sequence[Outcome]) -> Figures:
    """The lag is from the block in which a word ends to the one in which it is written, over the right words."""
    v, written, began = channels.vocabulary, [], []
    for outcome in outcomes:
        tokens = [(index, token) for index, block in enumerate(outcome.blocks) for token in block.actions]
        written.append(" ".join(v.decode([token for _, token in tokens]).split()))
        counts = [len(v.decode([token for _, token in tokens[: n + 1]]).split()) for n in range(len(tokens))]
        began.append([tokens[counts.index(n)][0] for n in range(1, len(written[-1].split()) + 1)])
    errors = jiwer.process_words([" ".join(word.text for word in clip.words) for clip in clips], written)
    lags = [
        blocks[chunk.hyp_start_idx + n] - block_at(clip.words[chunk.ref_start_idx + n].end)
        for clip, blocks, chunks in zip(clips, began, errors.alignments, strict=True)
        for chunk in chunks
        if chunk.type == "equal"
        for n in range(chunk.ref_end_idx - chunk.ref_start_idx)
    ]
    return {
        "n": sum(len(clip.words) for clip in clips),
        "speakers": len({clip.speaker for clip in clips}),
        "word_errors": errors.wer,
        "lag_s": _mean(lag * BLOCK_S for lag in lags),
        "on_time": _mean(abs(lag - channels.form.delay) <= 1 for lag in lags),
    }


def conduct(channels: Channels, played: Mapping[str, Sequence[tuple[Recording, Outcome]]]) -> Figures:
    """Delays count from the end of the user's words. They and the gaps are over the cases with the right call."""
    silent = channels.layout.silent[0]

    def sounding(outcome: Outcome) -> np.ndarray:
        """When each tick of sound begins."""
        ticks = np.flatnonzero([token != silent for block in outcome.blocks for token in block.speech])
        return (ticks + TICKS_PER_BLOCK) * TICK_S

    def end(case: Recording) -> float:
        return case.dialogue.user[-1].end

    def talks_on(case: Recording, outcome: Outcome) -> bool | None:
        times = sounding(outcome)
        return bool(times[-1] > end(case) + STOP_WITHIN_S) if len(times) and times[0] < end(case) else None

    right = {name: [pair for pair in played[name] if _is_right(*pair)] for name in ("request", "aside")}
    called = [pair for pairs in right.values() for pair in pairs]
    gaps = [times[-1] - times[0] - (len(times) - 1) * TICK_S for _, o in right["aside"] if len(times := sounding(o))]
    return {
        "n": sum(map(len, played.values())),
        "calls_right": len(called) / (len(played["request"]) + len(played["aside"])),
        "call_delay_s": _mean(end_of(outcome.calls[0][0]) - end(case) for case, outcome in called),
        "reply_delay_s": _mean(times[0] - end(case) for case, o in right["request"] if len(times := sounding(o))),
        "gap_s": _mean(gaps),
        "stopped": _mean(talks_on(*pair) is False for pair in played["interrupt"]),
        "talked_on": _mean(talks_on(*pair) is True for pair in played["backchannel"]),
    }


def _is_right(case: Recording, outcome: Outcome) -> bool:
    wanted = [(action.name, action.arguments) for action in case.dialogue.actions if action.arguments]
    return [action and (action.name, action.arguments) for _, action in outcome.calls] == wanted


def _mean(values: Iterable[float]) -> float | None:
    return float(np.mean(listed)) if (listed := list(values)) else None
