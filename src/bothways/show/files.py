"""Scenes from what `reply` and `synth` write, and pictures to disk."""

import json
import wave
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from bothways.audio import as_float
from bothways.clock import TICK_S
from bothways.dialogue import FORMAT, Dialogue
from bothways.show.picture import SIGNATURE
from bothways.show.scene import LABEL_NAMES, Scene, levels, of_events, of_sample

LONGEST_S = 12 * 3600
_adapter = cache(TypeAdapter)
Time = Annotated[float, Field(ge=0, le=LONGEST_S)]


class _Event(BaseModel):
    model_config = ConfigDict(extra="allow")

    t: Time
    type: str
    start: Time | None = None
    end: Time | None = None
    arguments: dict[str, Any] | None = None


def read(path: Path, index: int | None = None) -> Scene:
    """A call, by either of its files, or line `index` of a file of samples, counted from 0."""
    lines = _beside(path, ".jsonl") if path.suffix.lower() == ".wav" else path
    if not lines or (first := next(_records(lines), None)) is None:
        raise ValueError(f"{path}: no events to show; give a file that reply wrote, or synth's dialogues.jsonl")
    if "type" in first[1]:
        if index is not None:
            raise ValueError(f"{path} is one call, so leave out --index")
        scene = of_events(
            _checked(_Event, *record).model_dump(exclude_none=True, exclude_unset=True) for record in _records(lines)
        )
        sound = _beside(path, ".wav")
    else:
        if (found := next(islice(_records(lines), index or 0, None), None)) is None:
            raise ValueError(f"{lines} has {sum(1 for _ in _records(lines))} samples, and --index counts from 0")
        scene = of_sample(_sample(*found))
        sound = lines.parent / Path(str(found[1]["audio"])).name if "audio" in found[1] else None
    if sound and sound.is_file():
        scene.assistant, scene.user = _levels(sound)
    return scene


def save(picture: str, path: Path) -> None:
    if path.exists():
        with path.open("rb") as file:
            if file.read(len(SIGNATURE)) != SIGNATURE.encode():
                raise ValueError(f"{path} exists and is not an earlier picture; choose another --out")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(picture, encoding="utf-8")


def _beside(path: Path, suffix: str) -> Path | None:
    names = [path] if path.suffix.lower() == suffix else map(path.with_suffix, (suffix, suffix.upper()))
    return next(filter(Path.is_file, names), None)


def _records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object, with its place."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.removeprefix(b"\xef\xbb\xbf").strip():
                try:
                    record = json.loads(line)
                except ValueError:
                    record = None
                if not isinstance(record, dict):
                    raise ValueError(f"{path}, line {number}: not a JSON object")
                yield f"{path}, line {number}", record


def _checked(kind: type, place: str, record: dict[str, Any]) -> Any:
    try:
        return _adapter(kind).validate_python(record)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{place}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def _sample(place: str, record: dict[str, Any]) -> Dialogue:
    if record.get("format") != FORMAT:
        raise ValueError(f"{place}: neither an event nor a sample of format {FORMAT}")
    dialogue: Dialogue = _checked(Dialogue, place, record)
    if not all(reply.words for reply in dialogue.assistant):
        raise ValueError(f"{place}: a reply has no words")
    if any(action.arguments is None and action.name not in LABEL_NAMES for action in dialogue.actions):
        raise ValueError(f"{place}: an action has no arguments and is not one of {', '.join(LABEL_NAMES)}")
    turns: list[Any] = [*dialogue.user, *dialogue.assistant]
    times = [t for turn in turns for part in (turn, *turn.words) for t in (part.start, part.end)]
    times += [dialogue.seconds, *(action.t for action in dialogue.actions), *(note.t for note in dialogue.notes)]
    if not all(0 <= t <= LONGEST_S for t in times):
        raise ValueError(f"{place}: times must be between 0 and {LONGEST_S} s")
    return dialogue


def _levels(path: Path) -> np.ndarray:
    """A row for each channel."""
    try:
        with wave.open(str(path)) as file:
            if (file.getnchannels(), file.getsampwidth()) != (2, 2):
                raise wave.Error
            rate, pieces = file.getframerate(), [np.zeros((2, 0), np.float32)]
            while data := file.readframes(1000 * round(rate * TICK_S)):
                stereo = as_float(np.frombuffer(data, "<i2")).reshape(-1, 2)
                pieces.append(np.stack([levels(channel, rate) for channel in stereo.T]))
    except (wave.Error, EOFError, ValueError):
        raise ValueError(f"{path}: not a 16-bit stereo WAV file, as reply and synth write") from None
    return np.concatenate(pieces, 1)
