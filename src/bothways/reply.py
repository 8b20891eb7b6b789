"""Play recordings to the model, and write each call as a stereo file and a list of events."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any

import numpy as np

from bothways.audio import AudioError, read_stream, write_wav
from bothways.backbone.passes import LANES
from bothways.batching import together
from bothways.clock import BLOCK_S, VOICE_BLOCK, VOICE_RATE, Audio
from bothways.engine.call import Call, Event
from bothways.model import Model
from bothways.tools.tool import Tool

RESULT_BLOCKS = 2
HOME_CLOCK = datetime(2027, 1, 1, 9, 30)
"""The simulated home's time when a recording starts. It is fixed, so that the same input gives the same output."""
LONGEST_S = 10 * 3600
"""A stereo WAV file cannot hold much more."""


def outputs(source: Path, folder: Path) -> tuple[Path, Path]:
    return folder / f"{source.stem}.wav", folder / f"{source.stem}.jsonl"


def check(sources: Sequence[Path], folder: Path) -> Iterator[tuple[Path, str | None]]:
    """Each input once, with the reason why it cannot be played, if there is one. Only its start is read."""
    inputs = {_identity(source): source for source in sources if source.exists()}
    stems: dict[str, Path] = {}
    for source in dict.fromkeys(sources):
        try:
            next(read_stream(source, VOICE_RATE))
            for target in outputs(source, folder):
                if target.exists() and _identity(target) in inputs:
                    raise AudioError(f"{source}: its reply would overwrite the input {target}; choose another --out")
            if (other := stems.setdefault(source.stem.casefold(), source)) != source:
                raise AudioError(f"{source}: its reply would overwrite that of {other}, which has the same name")
            sound, events = outputs(source, folder)
            if sound.exists() and not events.exists():
                raise AudioError(f"{source}: {sound} exists and is not an earlier reply; choose another --out")
            yield source, None
        except AudioError as error:
            yield source, str(error)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def open_call(
    model: Model, tools: Sequence[Tool] | None = None, seed: int = 0, instructions: str = "", **options: Any
) -> Call:
    """A call that depends on nothing but its input. `options` are those of `Call`."""

    def now() -> datetime:
        return HOME_CLOCK + timedelta(seconds=call.blocks * BLOCK_S)

    call: Call = model.call(
        tools, seed=seed, instructions=instructions, result_blocks=RESULT_BLOCKS, now=now, **options
    )
    return call


def play(call: Call, pieces: Iterable[Audio], tail_s: float, events: list[Event]) -> Iterator[Audio]:
    """Stereo sound, assistant left, in which a block is heard after the one that made it. Adds to `events`."""
    whole, part = divmod(round(tail_s * VOICE_RATE), VOICE_RATE)
    tail = (np.zeros(samples, np.float32) for samples in chain([VOICE_RATE] * whole, [part]))
    spoken = np.zeros(VOICE_BLOCK, np.float32)
    for piece in chain(pieces, tail):
        output = call.push(piece)
        spoken = np.concatenate([spoken, output.audio])
        events += output.events
        yield np.stack([spoken[: len(piece)], piece], 1)
        spoken = spoken[len(piece) :]
    events += call.close()
    yield np.stack([spoken, np.zeros_like(spoken)], 1)


def reply(call: Call, source: Path, folder: Path, tail_s: float) -> list[Event]:
    """Both files appear whole or not at all."""
    events: list[Event] = []
    with TemporaryDirectory(dir=folder, prefix=".partial") as scratch, TemporaryFile(dir=folder) as samples:
        files = outputs(source, Path(scratch))
        write_wav(files[0], play(call, _decoded(source, samples), tail_s, events), channels=2)
        events[:-1] = sorted(events[:-1], key=lambda event: event["t"])
        files[1].write_text("".join(json.dumps(event) + "\n" for event in events), encoding="utf-8")
        for file in reversed(files):
            file.replace(folder / file.name)
    return events


def _decoded(source: Path, samples: IO[bytes]) -> Iterator[Audio]:
    """All of it is decoded before any is played, so that no tool runs for a file that turns out to be damaged."""
    for piece in read_stream(source, VOICE_RATE):
        samples.write(piece.tobytes())
        if samples.tell() > LONGEST_S * VOICE_RATE * piece.itemsize:
            raise AudioError(f"{source}: longer than {LONGEST_S // 3600} hours")
    samples.seek(0)
    while second := samples.read(4 * VOICE_RATE):
        yield np.frombuffer(second, np.float32)


def reply_all(
    model: Model,
    sources: Sequence[Path],
    folder: Path,
    tail_s: float,
    show: Callable[[Path, list[Event] | AudioError], None],
    tools: Sequence[Tool] | None = None,
    **options: Any,
) -> int:
    """Play several at once, and `show` each as it ends. Returns how many were played. `options` are `open_call`'s."""

    def one(source: Path) -> bool:
        try:
            events = reply(open_call(model, tools, **options), source, folder, tail_s)
        except AudioError as error:
            show(source, error)
            return False
        show(source, events)
        return True

    # Tools that really run may keep state, so they get the files' calls in the files' order.
    is_shared = type(model) is Model and not any(tool.function for tool in tools or ())
    return sum(together([partial(one, source) for source in sources], LANES if is_shared else 1))
