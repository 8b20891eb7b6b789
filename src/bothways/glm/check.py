"""Try the released weights: speech to codes to speech, then a short dialogue."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np

from bothways import reply
from bothways.audio import Resampler, read_audio, read_stream, write_wav
from bothways.backbone.memory import choose_device
from bothways.bases import ModelError
from bothways.clock import EAR_RATE, VOICE_RATE, Audio
from bothways.glm import released
from bothways.glm.ear import CODE_SAMPLES
from bothways.glm.files import BAYLING, is_released
from bothways.glm.lm import load_lm
from bothways.glm.text import TextTokenizer
from bothways.layouts.bayling import PAPER
from bothways.model import load

LONGEST_S = 60
_BLOCK = PAPER.user * CODE_SAMPLES


def check(model: str, source: Path, out: Path, tail_s: float) -> Iterator[str]:
    """What it finds, a line at a time."""
    if not is_released(model):
        raise ModelError(f"{model} is not a released model: expected {BAYLING} or a folder with its files")
    for _, problem in reply.check([source], out):
        if problem:
            raise ValueError(problem)
    if any(samples > LONGEST_S * EAR_RATE for samples in accumulate(map(len, read_stream(source, EAR_RATE)))):
        raise ValueError(f"{source}: longer than {LONGEST_S} s; one spoken question is enough")
    audio = read_audio(source, EAR_RATE)
    text = TextTokenizer(model)
    yield f"Text tokenizer: {text.text_tokens} text tokens, {len(text.speech)} speech tokens, [SILENCE] {text.silence}"
    out.mkdir(parents=True, exist_ok=True)
    yield from _round_trip(model, text, np.pad(audio, (0, -len(audio) % _BLOCK)), out / source.name)
    if not text.duplex:
        yield f"LM: {load_lm(model).num_parameters():,} parameters. It takes turns, so there is no dialogue to try."
        return
    events = reply.reply(reply.open_call(load(model)), source, out, tail_s)
    said = [event for event in events if event["type"] == "said"]
    yield f"Dialogue: {reply.outputs(source, out)[0]}"
    if said:
        yield f"  The recording ends at {len(audio) / EAR_RATE:.1f} s, and the reply begins at {said[0]['t']:.1f} s:"
        yield f"  {' '.join(event['text'].strip() for event in said)!r}"
    else:
        yield "  The model said nothing."


def _round_trip(model: str, text: TextTokenizer, audio: Audio, name: Path) -> Iterator[str]:
    ear, voice = released.ear(model, text), released.vocoder(model)
    hearing, whole = ear.open(), ear.whole(audio)
    live = [code for block in audio.reshape(-1, _BLOCK) for code in hearing.hear(block)]
    yield f"Speech tokenizer: {len(live)} codes, of {len(set(live))} kinds"
    yield f"  Live, {_agreement(live, whole)} are those of the whole file, which hears ahead."
    if choose_device().type == "cuda":
        exact = released.ear(model, text, "cpu").whole(audio)
        yield f"  In float16 on the GPU, {_agreement(whole, exact)} are those of float32 on the CPU."
    for kind, codes in {"live": live, "whole": whole}.items():
        voicing, path = voice.open(0), name.with_suffix(f".{kind}.wav")
        sound = np.concatenate([voicing.push(codes), voicing.flush()])
        if not np.isfinite(sound).all():
            raise ModelError("the speech decoder made samples that are not numbers")
        write_wav(path, [sound], channels=1)
        again = ear.whole(Resampler(VOICE_RATE, EAR_RATE).push(sound)[: len(audio)])
        yield f"Speech decoder: {path} should say what the recording says"
        yield f"  Encoded again, {_agreement(again, codes)} of its codes come back."


def _agreement(codes: Sequence[int], others: Sequence[int]) -> str:
    return f"{np.equal(codes, others).mean():.0%}"
