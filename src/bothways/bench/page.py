"""The figures of `bench dialogue` as one HTML page that loads nothing, with the failed cases to play."""

import base64
import hashlib
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import av
import numpy as np

from bothways.bench import Figures, plots
from bothways.bench.agents import Recording
from bothways.bench.figures import Scored, ToolCall
from bothways.clock import VOICE_RATE
from bothways.dialogue import Speech, Word
from bothways.show import picture
from bothways.show.scene import Pin, levels, of_events, readable_call

SECTIONS = {"scenarios": "Synthetic voices", "real_voices": "Real voices"}
COLUMNS = {
    "delay_s": "Median delay",
    "delay_p90_s": "90th percentile",
    "accuracy_with_compute": "Accuracy with compute",
    "delay_with_compute_s": "Median with compute",
    "delay_with_compute_p90_s": "90th with compute",
    "label_accuracy": "Label accuracy",
    "label_delay_s": "Label delay",
}
SUMMARY = {
    "reply_within_3_s": "Replies within 3 s",
    "stop_within_2_s": "Stops within 2 s",
    "overlap_s": "Mean overlap",
    "unwanted_calls": "Unwanted calls",
}
SECONDS = {"overlap_s", *(key for key in COLUMNS if "delay" in key)}


def write(path: Path, figures: Figures, failures: Iterable[Scored]) -> None:
    """`figures` is as `bench.figures` describes. Failures without a recording are left out."""
    systems = {figures["system"]: figures, **figures.get("peers", {})}
    playable = [case for case in failures if case.recording]
    body = "\n".join([*_figures(figures, systems), *_failures(playable, list(systems))])
    template, script = (Path(__file__).with_suffix(suffix).read_text("utf-8") for suffix in (".html", ".js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    path.write_text(Template(template).substitute(body=body, script=script, digest=digest), "utf-8", "replace")


def _figures(figures: Figures, systems: Mapping[str, Figures]) -> Iterator[str]:
    points = figures.get("tradeoff") or []
    names = list(dict.fromkeys([*systems, *(point["system"] for point in points)]))
    settings = ", ".join(
        f"{key}: {figures[key]}" for key in ("split", "seed", "threads") if figures.get(key) is not None
    )
    yield (
        "<p>Scored from the audio, except where a column says label. Ranges are 95% Wilson intervals, and delays are "
        "over the right cases. The cases are a reconstruction of DuplexSLA-Bench, so only the systems on this page "
        f"are like for like.</p><p>{escape(settings)}</p>"
    )
    for section, title in SECTIONS.items():
        rows: dict[str, dict[str, Figures]] = defaultdict(dict)
        for system, found in systems.items():
            for scenario, row in (found.get(section) or {}).items():
                rows[scenario][system] = row
        if rows:
            yield f'<h2>{title}</h2><div class="card">{plots.legend(list(systems))}{plots.bars(rows, names)}</div>'
            groups = [
                [
                    (
                        [scenario.replace("_", " ") * (not index), system],
                        [str(row["n"]), _accuracy(row), *_cells(row, COLUMNS)],
                    )
                    for index, (system, row) in enumerate(found.items())
                ]
                for scenario, found in rows.items()
            ]
            yield _table(["Scenario", "System"], ["Cases", "Accuracy", *COLUMNS.values()], groups)
    if points:
        yield "<h2>Accuracy against delay</h2><p>Normal and pause cases. Solid points include compute time, and hollow"
        yield " ones leave it out. The timer is charged the cascade's median compute.</p>"
        yield f'<div class="card">{plots.legend(names)}{plots.tradeoff(points, names)}</div>'
        keys = ["accuracy", "delay_s", "accuracy_with_compute", "delay_with_compute_s"]
        swept = [([p["system"], p.get("setting") or ""], [str(p["n"]), *_cells(p, keys)]) for p in points]
        yield _table(["System", "Setting"], ["Cases", "Accuracy", *(COLUMNS[key] for key in keys[1:])], [swept])
    totals = [([system], _cells(found.get("summary") or {}, SUMMARY)) for system, found in systems.items()]
    yield f"<h2>Over all cases</h2>{_table(['System'], list(SUMMARY.values()), [totals])}"


def _cells(row: Figures, keys: Iterable[str]) -> list[str]:
    return [
        "·" if row.get(key) is None else f"{row[key]:.2f} s" if key in SECONDS else f"{row[key]:.1%}" for key in keys
    ]


def _accuracy(row: Figures) -> str:
    low, high = row["interval"]
    return f"<b>{row['accuracy']:.1%}</b> <small>{100 * low:.0f}&ndash;{100 * high:.0f}</small>"


def _table(names: list[str], columns: list[str], groups: Iterable[Iterable[tuple[list[str], list[str]]]]) -> str:
    """Each row is its names, which are text, and its cells, which are markup."""
    parts = ['<div class="card"><table><thead><tr>', *(f'<th class="left">{name}' for name in names)]
    parts += [f"<th>{column}" for column in columns]
    for group in groups:
        parts.append("<tbody>")
        for heads, cells in group:
            parts += ["<tr>", *(f'<th scope="row">{escape(head)}' for head in heads), *(f"<td>{c}" for c in cells)]
    return "".join([*parts, "</table></div>"])


def _failures(cases: Sequence[Scored], systems: list[str]) -> Iterator[str]:
    if cases:
        yield "<h2>Failed cases</h2><p>The first few of each scenario. Click a timeline to play it from there.</p>"
    failing = [case.system for case in cases]
    for system in filter(failing.__contains__, dict.fromkeys([*systems, *failing])):
        yield f"<h3>{escape(system)}</h3>"
        yield from (_case(case, case.recording) for case in cases if case.system == system and case.recording)


def _case(case: Scored, recording: Recording) -> str:
    facts: dict[str, Any] = {
        "Before": " ".join(f"[{role}] {text}" for role, text in case.history),
        "User": case.text,
        "Heard": case.heard,
        "Said": case.said,
        "Expected": _calls(case.expected),
        "Called": _calls(case.calls),
    }
    scene = of_events(recording.events, recording.seconds)
    scene.user, scene.assistant = (levels(sound, VOICE_RATE) for sound in (recording.user, recording.assistant))
    scene.pins += [Pin(t, "scoring", name) for name, t in case.marks.items()]
    if case.words:
        scene.dialogue.user, scene.overheard = _speeches(case.words), []
    name = f"{case.scenario} {case.number}{', real voice' * case.real_voice}"
    return (
        f"<details><summary><b>{escape(name)}</b> <em>{escape(case.why)}</em> <small>{escape(case.text)}</small>"
        f"</summary><dl>{''.join(f'<dt>{key}<dd>{escape(text)}' for key, text in facts.items() if text)}</dl>"
        f'<audio controls preload="none" src="data:audio/mpeg;base64,{base64.b64encode(_mp3(recording)).decode()}">'
        f"</audio>{picture.draw(scene)}</details>"
    )


def _calls(calls: Sequence[ToolCall]) -> str:
    return "; ".join(readable_call(*call) for call in calls)


def _speeches(words: Sequence[Word]) -> list[Speech]:
    speeches: list[Speech] = []
    for word in words:
        if not speeches or word.start - speeches[-1].end > 0.3:
            speeches.append(Speech(word.start, word.end, []))
        speeches[-1].words.append(word)
        speeches[-1].end = word.end
    return speeches


def _mp3(recording: Recording) -> bytes:
    """The assistant mostly left and the user mostly right."""
    stereo = np.array([[0.75, 0.25], [0.25, 0.75]], np.float32) @ np.stack([recording.assistant, recording.user])
    with av.open(content := io.BytesIO(), "w", format="mp3") as container:
        stream = container.add_stream("libmp3lame", VOICE_RATE, layout="stereo", bit_rate=48_000)
        frame = av.AudioFrame.from_ndarray(stereo.clip(-1, 1).astype(np.float32), "fltp", "stereo")
        frame.sample_rate = VOICE_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return content.getvalue()
