"""Files of questions and answers: JSON lines, CSV or TSV, each with or without gzip."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bothways.audio import read_audio
from bothways.bench import evenly
from bothways.clock import VOICE_RATE
from bothways.corpus.records import parsed

FIELDS = {
    "text": ("question", "questions", "text"),
    "answers": ("answers", "answer"),
    "audio": ("audio", "wav filename"),
}
LONGEST_TEXT, LONGEST_AUDIO_S = 500, 60


@dataclass(frozen=True)
class Question:
    text: str
    answers: list[str]
    audio: Path | None = None


def read(path: Path, split: str = "test", cases: int | None = None) -> list[Question]:
    """An even sample of the rows that are in `split` or name none. Their recordings are checked."""
    rows = [(place, row) for place, row in _rows(path) if (row.get("split") or split) == split]
    if not rows:
        raise ValueError(f"{path} has no questions in the split {split!r}")
    questions = [_question(f"{path}, line {line}", row, path.parent) for line, row in rows]
    chosen = evenly(questions, cases)
    for question in chosen:
        if question.audio and len(read_audio(question.audio)) > LONGEST_AUDIO_S * VOICE_RATE:
            raise ValueError(f"{question.audio}: a question may last at most {LONGEST_AUDIO_S} s")
    return chosen


def _rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    name, content = path.name.lower(), path.read_bytes()
    try:
        text = (gzip.decompress(content) if name.endswith(".gz") else content).decode("utf-8-sig")
    except (UnicodeDecodeError, gzip.BadGzipFile, EOFError, zlib.error):
        raise ValueError(f"{path}: not UTF-8 text, or not the whole of its gzip") from None
    delimiter = {".csv": ",", ".tsv": "\t"}.get(Path(name.removesuffix(".gz")).suffix)
    for line, row in _table(path, text, delimiter) if delimiter else _objects(path, text):
        yield line, {key.strip().lower(): value for key, value in row.items()}


def _objects(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield number, parsed(f"{path}, line {number}", line.encode())


def _table(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Answers share a cell: as a JSON list, or with | or ; between them."""
    reader, names = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), None
    try:
        for cells in reader:
            if not "".join(cells).strip():
                continue
            if names is None:
                names = [cell.strip().lower() for cell in cells]
            elif "".join(cells[len(names) :]).strip():
                raise csv.Error("more cells than the header has")
            else:
                row = zip(names, map(str.strip, cells), strict=False)
                yield reader.line_num, {key: _listed(cell) if key in FIELDS["answers"] else cell for key, cell in row}
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}") from None


def _listed(cell: str) -> Any:
    with suppress(ValueError):
        if cell.startswith("["):
            return json.loads(cell)
    return re.split("[|;]", cell)


def _question(place: str, row: dict[str, Any], folder: Path) -> Question:
    text, answers, audio = (next((row[key] for key in keys if key in row), None) for keys in FIELDS.values())
    if not isinstance(text, str) or not any(map(str.isalnum, text)):
        raise ValueError(f"{place}: no question; it goes under 'question' or 'text'")
    if len(text) > LONGEST_TEXT:
        raise ValueError(f"{place}: a question may have at most {LONGEST_TEXT} characters")
    answers = answers if isinstance(answers, list) else [answers]
    found = [str(answer).strip() for answer in answers if type(answer) in (str, int, float) and str(answer).strip()]
    if not found:
        raise ValueError(f"{place}: no answer; text or a list of texts goes under 'answers' or 'answer'")
    return Question(text.strip(), found, folder / str(audio) if audio else None)
