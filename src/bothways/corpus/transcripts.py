"""What the file beside a recording says of it: moshi-finetune's JSON, the events that `reply` writes, or plain text."""

import codecs
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from bothways.corpus.chats import built_in
from bothways.corpus.records import beside, checked, events_in, parsed
from bothways.corpus.sample import ASSISTANT, USER
from bothways.dialogue import Dialogue, Note, Word
from bothways.show.scene import of_events
from bothways.tools.tool import Tool

MAIN_SPEAKER = "SPEAKER_MAIN"
_LINE = re.compile(r"\s*(user|assistant|system)\s*:(.*)", re.IGNORECASE)
_OTHER_SPEAKER = re.compile(r"\s*(\S+\s+){0,2}\S+:(\s|$)")
_Time = Annotated[float, Field(allow_inf_nan=False)]


@dataclass
class Transcript:
    """Each channel has timed words, a text, or neither."""

    words: dict[int, list[Word]] = field(default_factory=dict)
    texts: dict[int, str] = field(default_factory=dict)
    rest: Dialogue = field(default_factory=Dialogue)
    """Its calls, notes and tools."""
    starts: list[float] = field(default_factory=list)
    """When replies began, if it says."""


class _Moshi(BaseModel):
    alignments: list[tuple[str, tuple[_Time, _Time], str]]


def transcript_file(recording: Path) -> Path | None:
    return next(filter(None, (beside(recording, suffix) for suffix in (".json", ".jsonl", ".txt"))), None)


def read_transcript(path: Path) -> Transcript:
    return {".json": _of_moshi, ".jsonl": _of_events, ".txt": _of_text}[path.suffix.lower()](path)


def _of_moshi(path: Path) -> Transcript:
    found = Transcript()
    alignments = checked(_Moshi, str(path), parsed(str(path), path.read_bytes())).alignments
    for text, (start, end), speaker in sorted(alignments, key=lambda alignment: alignment[1][0]):
        step = max(end - start, 0) / max(len(text.split()), 1)
        for index, word in enumerate(text.split()):
            timed = Word(word, max(0, start + index * step), max(0, start + (index + 1) * step))
            found.words.setdefault(ASSISTANT if speaker == MAIN_SPEAKER else USER, []).append(timed)
    return found


def _of_events(path: Path) -> Transcript:
    """What the model heard is left aside, as it may have misheard."""
    call = of_events(events_in(path)).dialogue
    calls = [action for action in call.actions if action.arguments is not None]
    schemas: dict[str, dict[str, dict]] = {}
    for action in calls:
        schemas.setdefault(action.name, {}).update({name: {} for name in action.arguments or ()})
    own = [] if schemas.keys() <= built_in().keys() else schemas.items()
    tools = [Tool(name, parameters={"properties": names, "required": list(names)}).signature for name, names in own]
    said = " ".join(word.text for reply in call.assistant for word in reply.words)
    rest, starts = Dialogue(actions=calls, notes=call.notes, tools=tools), [reply.start for reply in call.assistant]
    return Transcript({}, {ASSISTANT: said} if said else {}, rest, starts)


def _of_text(path: Path) -> Transcript:
    content, role = path.read_bytes(), ""
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    texts: dict[str, list[str]] = {"user": [], "assistant": [], "system": []}
    try:
        lines = content.decode(encoding).splitlines()
    except UnicodeDecodeError:
        raise ValueError(f"{path}: not UTF-8 text") from None
    for number, line in enumerate(lines, 1):
        if match := _LINE.fullmatch(line):
            role, line = match[1].lower(), match[2]
        elif line.strip() and (not role or _OTHER_SPEAKER.match(line)):
            raise ValueError(f"{path}, line {number}: it must begin with 'user:', 'assistant:' or 'system:'")
        if role:
            texts[role] += line.split()
    sides = {ASSISTANT: texts["assistant"], USER: texts["user"]}
    notes = [Note(0, "instructions", " ".join(texts["system"]))] * bool(texts["system"])
    return Transcript(
        texts={side: " ".join(words) for side, words in sides.items() if words}, rest=Dialogue(notes=notes)
    )
