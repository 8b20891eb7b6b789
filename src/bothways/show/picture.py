"""A scene as SVG: the user's, the assistant's and the action channel on one time axis, wrapped into rows."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

import numpy as np

from bothways.clock import TICK_S, Audio
from bothways.dialogue import Word
from bothways.show.scene import Pin, Scene

SIGNATURE = '<svg xmlns="http://www.w3.org/2000/svg" class="bothways"'
"""How each picture begins, by which a file is known to be one."""
WIDTH, LEFT, RIGHT = 960, 92, 936
ROW_S = 8.0
WAVE, LINE, PIN_LINE, SPACE, MONO = 34, 17, 23, 4.0, 6.6
LONGEST_PIN, LONGEST_WORD = 110, 40
STYLE = """
.bothways{--card:#fff;--ink:#1d2025;--faint:#646973;--line:#e6e4dd;--user:#2f7de1;--assistant:#13926c;--action:#b85f08}
@media(prefers-color-scheme:dark){.bothways{--card:#1f2229;--ink:#e8e9ec;--faint:#9ba1ad;--line:#333843;
--user:#62a5f5;--assistant:#3cc79b;--action:#f0a04b}}
.bothways{font:12.5px Helvetica,Arial,"Liberation Sans",sans-serif;fill:var(--ink)}
.bothways .card{fill:var(--card);stroke:var(--line)}
.bothways .grid{stroke:var(--line)}
.bothways .user{color:var(--user)}.bothways .assistant{color:var(--assistant)}.bothways .action{color:var(--action)}
.bothways .name{font-weight:700;fill:currentColor}
.bothways .time{font-size:10.5px;fill:var(--faint)}
.bothways .overheard{font-style:italic;fill:var(--faint)}
.bothways .wave{stroke:currentColor;stroke-width:2.2;stroke-linecap:round}
.bothways .span{fill:currentColor;opacity:.1}.bothways .word{fill:currentColor;opacity:.7}
.bothways .stem{stroke:currentColor;opacity:.55}.bothways circle{fill:currentColor}
.bothways .pin{font:11px Menlo,Consolas,"DejaVu Sans Mono",monospace;white-space:pre}
.bothways .pin rect{fill:var(--card);stroke:currentColor;stroke-opacity:.45}
.bothways .pin tspan{fill:currentColor}
.bothways .call rect{fill:color-mix(in srgb,currentColor 14%,var(--card));stroke-opacity:1}
.bothways .label rect{fill:currentColor}.bothways .label text{fill:var(--card);font-weight:700}
"""


@dataclass(frozen=True)
class Row:
    start: float
    seconds: float

    def x(self, t: float) -> float:
        return LEFT + (RIGHT - LEFT) * min(max((t - self.start) / self.seconds, 0), 1)

    def holds(self, t: float) -> bool:
        return self.start <= t < self.start + self.seconds

    def meets(self, start: float, end: float) -> bool:
        return end > self.start and start < self.start + self.seconds


@dataclass(frozen=True)
class Voice:
    name: str
    levels: Audio | None
    spans: list[tuple[float, float]]
    words: list[tuple[Word, str]]
    """Each with its class of style."""


def draw(scene: Scene, row_s: float = ROW_S) -> str:
    """Each row carries its times as `data-start` and `data-seconds`, so that a page can move a cursor over it."""
    voices, pins = _voices(scene), sorted(scene.pins, key=lambda pin: pin.t)
    last = max([0, *(pin.t for pin in pins), *_last_sounds(voices)])
    parts, top = [], 12
    for index in range(math.floor(last / row_s) + 1):
        row, y, lanes = Row(index * row_s, row_s), 20, []
        for voice in voices:
            lane, height = _voice(row, voice, y)
            lanes.append(lane)
            y += height
        lane, height = _actions(row, [pin for pin in pins if row.holds(pin.t)], y)
        y += height
        parts.append(
            f'<g class="row" transform="translate(0 {top})" data-start="{row.start:g}" data-seconds="{row_s:g}">'
            f"{''.join(_grid(row, y))}{''.join(lanes)}{lane}</g>\n"
        )
        top += y + 16
    return (
        f'{SIGNATURE} viewBox="0 0 {WIDTH} {top}" width="{WIDTH}" height="{top}" role="img" '
        f'aria-label="The user, assistant and action channels of a conversation" '
        f'data-left="{LEFT}" data-right="{RIGHT}"><style>{STYLE}</style>'
        f'<rect class="card" x=".5" y=".5" width="{WIDTH - 1}" height="{top - 1}" rx="12"/>\n{"".join(parts)}</svg>\n'
    )


def _voices(scene: Scene) -> list[Voice]:
    user, replies = [*scene.dialogue.user, *scene.overheard], scene.dialogue.assistant
    heard = [(word, "heard") for speech in scene.dialogue.user for word in speech.words]
    heard += [(word, "overheard") for speech in scene.overheard for word in speech.words]
    heard += [(Word("(noise)", speech.start, speech.end), "overheard") for speech in user if not speech.words]
    said = [
        (Word(word.text, word.start, min(word.end, reply.end)), "said")
        for reply in replies
        for word in reply.words
        if word.start <= reply.end
    ]
    return [
        Voice("user", scene.user, [(speech.start, speech.end) for speech in user], heard),
        Voice("assistant", scene.assistant, [(reply.start, reply.end) for reply in replies], said),
    ]


def _last_sounds(voices: Sequence[Voice]) -> Iterator[float]:
    """Rows of nothing but quiet are left off the end."""
    for voice in voices:
        yield from (word.start for word, _ in voice.words)
        if voice.levels is None:
            yield from (end for _, end in voice.spans)
        else:
            yield TICK_S * np.flatnonzero(voice.levels > 0.1 * voice.levels.max(initial=0)).max(initial=0)


def _grid(row: Row, height: int) -> Iterator[str]:
    step = math.ceil(row.seconds / 16)
    for t in range(math.ceil(row.start), math.floor(row.start + row.seconds) + 1, step):
        name = f"{t} s" if t < 60 else f"{t // 60}:{t % 60:02}"
        yield f'<path class="grid" d="M{row.x(t):.1f} 17V{height}"/>'
        yield f'<text class="time" x="{row.x(t):.1f}" y="12" text-anchor="middle">{name}</text>'


def _voice(row: Row, voice: Voice, top: int) -> tuple[str, int]:
    middle = top + WAVE / 2
    words = sorted((pair for pair in voice.words if row.holds(pair[0].start)), key=lambda pair: pair[0].start)
    parts = [f'<text class="name" x="16" y="{middle + 4}">{voice.name}</text>']
    parts.append(f'<path class="grid" d="M{LEFT} {middle}H{RIGHT}"/>')
    parts += [_box("span", row, *span, top, WAVE) for span in voice.spans if row.meets(*span)]
    if voice.levels is None:
        spans = [(word.start, word.end) for word, _ in voice.words]
        parts += [_box("word", row, *span, middle - 5, 10) for span in spans if row.meets(*span)]
    else:
        parts.append(_wave(row, voice.levels, middle))
    texts = [_shortened(word.text, LONGEST_WORD) for word, _ in words]
    widths = [_width(text) for text in texts]
    places = _set([row.x(word.start) for word, _ in words], widths)
    for (_, style), text, width, (x, line) in zip(words, texts, widths, places, strict=True):
        parts.append(_text(style, x, top + WAVE + 14 + line * LINE, width, escape(text)))
    lines = 1 + max((line for _, line in places), default=0)
    return f'<g class="{voice.name}">{"".join(parts)}</g>', WAVE + lines * LINE + 8


def _box(style: str, row: Row, start: float, end: float, y: float, height: int) -> str:
    width = max(row.x(end) - row.x(start) - 2, 1)
    return f'<rect class="{style}" x="{row.x(start):.1f}" y="{y}" width="{width:.1f}" height="{height}" rx="5"/>'


def _wave(row: Row, levels: Audio, middle: float) -> str:
    first, count = round(row.start / TICK_S), round(row.seconds / TICK_S)
    step, loudest = math.ceil(count / 200), max(float(levels.max(initial=0)), 0.05)
    bars = []
    for tick in range(first, min(first + count, len(levels)), step):
        if (level := levels[tick : tick + step].max() / loudest) > 0.015:
            reach = level**0.7 * (WAVE / 2 - 3)
            bars.append(f"M{row.x((tick + step / 2) * TICK_S):.1f} {middle - reach:.1f}v{2 * reach:.1f}")
    return f'<path class="wave" d="{"".join(bars)}"/>'


def _set(wanted: Sequence[float], widths: Sequence[float]) -> list[tuple[float, int]]:
    """Each word's place and line: in order, never touching, and near where it is wanted."""
    lines: list[list[int]] = [[]]
    for index, width in enumerate(widths):
        if sum(widths[other] + SPACE for other in lines[-1]) + width > WIDTH - 8 - LEFT:
            lines.append([])
        lines[-1].append(index)
    places = [(x, 0) for x in wanted]
    for number, line in enumerate(lines):
        edge: float = LEFT
        for index in line:
            places[index] = max(wanted[index], edge), number
            edge = places[index][0] + widths[index] + SPACE
        edge = WIDTH - 8
        for index in reversed(line):
            places[index] = min(places[index][0], edge - widths[index]), number
            edge = places[index][0] - SPACE
    return places


def _actions(row: Row, pins: Sequence[Pin], top: int) -> tuple[str, int]:
    """Each pin hangs from its moment, on the first line that has room. Stems pass behind the other pins."""
    axis, ends = top + 8, [0.0]
    stems = [f'<text class="name" x="16" y="{axis + 4}">action</text><path class="grid" d="M{LEFT} {axis}H{RIGHT}"/>']
    flags = []
    for pin in pins:
        kind = "" if pin.kind == "label" else _shortened(pin.kind, 16) + " "
        text = _shortened(pin.text, LONGEST_PIN - len(kind))
        width, at = MONO * _columns(kind + text), row.x(pin.t)
        x = min(at - 8, WIDTH - 8 - width - 14)
        line = next((line for line, end in enumerate(ends) if end <= x), len(ends))
        ends[line : line + 1] = [x + width + 18]
        y = axis + 9 + line * PIN_LINE
        stems.append(f'<path class="stem" d="M{at:.1f} {axis}V{y}"/><circle cx="{at:.1f}" cy="{axis}" r="3"/>')
        flags.append(
            f'<g class="pin {pin.kind if pin.kind in ("label", "call") else ""}">'
            f"<title>{pin.t:.2f} s: {escape(_shortened(pin.text, 1000))}</title>"
            f'<rect x="{x:.1f}" y="{y}" width="{width + 14:.1f}" height="19" rx="6"/>'
            f"{_text('', x + 7, y + 13.3, width, f'<tspan>{escape(kind)}</tspan>{escape(text)}')}</g>"
        )
    return f'<g class="action">{"".join(stems + flags)}</g>', 17 + len(ends) * PIN_LINE * bool(pins)


def _text(style: str, x: float, y: float, width: float, markup: str) -> str:
    """Held to its width, so that no font can make neighbours overlap."""
    place = f'x="{x:.1f}" y="{y:.1f}" textLength="{width:.1f}" lengthAdjust="spacingAndGlyphs"'
    return f'<text class="{style}" {place}>{markup}</text>'


def _shortened(text: str, columns: int) -> str:
    """One line that XML can hold."""
    text = " ".join("".join(letter if letter.isprintable() else " " for letter in text[: 4 * columns]).split())
    if _columns(text) > columns:
        while _columns(text) >= columns:
            text = text[:-1]
        text += "…"
    return text


def _columns(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def _width(text: str) -> float:
    """About what Helvetica takes."""
    ems = {"ijl'": 0.222, "ftI.,:;!/ ": 0.278, 'r-()"': 0.333, "cksvxyzJ": 0.5, "mM": 0.833, "W": 0.944, "w": 0.722}
    return 12.5 * sum(
        next((em for letters, em in ems.items() if letter in letters), 0.69 if letter.isupper() else 0.556)
        * _columns(letter)
        for letter in text
    )


def save(picture: str, path: Path) -> None:
    if path.exists():
        with path.open("rb") as file:
            if file.read(len(SIGNATURE)) != SIGNATURE.encode():
                raise ValueError(f"{path} exists and is not an earlier picture; choose another --out")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(picture, encoding="utf-8")
