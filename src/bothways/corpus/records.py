"""JSON records from users' files, with errors that name the place."""

import codecs
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from bothways.dialogue import FORMAT, Dialogue
from bothways.layouts.sla import LABELS
from bothways.parsing import first_problem

LONGEST_S = 12 * 3600
LABEL_NAMES = [label.name.lower() for label in LABELS]
adapter = cache(TypeAdapter)
Time = Annotated[float, Field(ge=0, le=LONGEST_S)]


class _Event(BaseModel):
    model_config = ConfigDict(extra="allow")

    t: Time
    type: str
    start: Time | None = None
    end: Time | None = None
    arguments: dict[str, Any] | None = None


def lines(path: Path, offset: int = 0, first: int = 1) -> Iterator[tuple[int, int, bytes]]:
    """Those that are not blank, each with its number and offset, from which a later reading may begin."""
    with path.open("rb") as file:
        file.seek(offset)
        for number, line in enumerate(file, first):
            if offset == 0 and line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise ValueError(f"{path}: JSON Lines must be saved as UTF-8, and this is UTF-16")
            if content := line.removeprefix(codecs.BOM_UTF8).strip():
                yield number, offset, content
            offset += len(line)


def parsed(place: str, content: bytes) -> dict[str, Any]:
    try:
        record = json.loads(content)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise ValueError(f"{place}: not a JSON object")
    return record


def records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object of a JSONL file, with its place."""
    for number, _, line in lines(path):
        yield (place := f"{path}, line {number}"), parsed(place, line)


def checked(kind: type, place: str, record: Any) -> Any:
    try:
        return adapter(kind).validate_python(record)
    except ValidationError as error:
        raise ValueError(f"{place}: {first_problem(error)}") from None


def dialogue_of(place: str, record: dict[str, Any]) -> Dialogue:
    if record.get("format") != FORMAT:
        raise ValueError(f"{place}: neither an event nor a sample of format {FORMAT}")
    dialogue: Dialogue = checked(Dialogue, place, record)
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


def events_in(path: Path) -> list[dict[str, Any]]:
    return [checked(_Event, *record).model_dump(exclude_none=True, exclude_unset=True) for record in records(path)]


def beside(path: Path, suffix: str) -> Path | None:
    names = [path] if path.suffix.lower() == suffix else map(path.with_suffix, (suffix, suffix.upper()))
    return next(filter(Path.is_file, names), None)


def files_in(folder: Path) -> list[Path]:
    """In order, with those of the folders below it, and none that is hidden."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))
