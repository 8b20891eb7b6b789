"""The figures of `bench dialogue` as text for a terminal."""

from collections.abc import Sequence
from typing import Any

from bothways.bench import Figures

_COLUMNS = {
    "n": "n",
    "right": "accuracy",
    "95% interval": "interval",
    "delay": "delay_s",
    "p90": "delay_p90_s",
    "right+c": "accuracy_with_compute",
    "delay+c": "delay_with_compute_s",
    "p90+c": "delay_with_compute_p90_s",
    "label right": "label_accuracy",
    "label delay": "label_delay_s",
}
_SUMMARY = {
    "reply within 3 s": "reply_within_3_s",
    "stop within 2 s": "stop_within_2_s",
    "overlap": "overlap_s",
    "unwanted calls": "unwanted_calls",
}


def table(figures: Figures) -> str:
    systems, parts = {figures["system"]: figures} | figures["peers"], []
    for title, group, totals in (
        ("scenario", "scenarios", "summary"),
        ("real voices", "real_voices", "real_voices_summary"),
    ):
        rows = [
            (scenario, name, system[group][scenario])
            for scenario in figures[group]
            for name, system in systems.items()
            if scenario in system[group]
        ]
        if rows:
            parts.append(_aligned((title, "system"), _COLUMNS, rows))
            parts.append(_aligned(("", "system"), _SUMMARY, [("in all", n, s[totals]) for n, s in systems.items()]))
    if figures["peers"] and (points := figures["tradeoff"]):
        columns = {title: key for title, key in _COLUMNS.items() if key in points[0]}
        parts.append(
            _aligned(("normal and pause", "setting"), columns, [(p["system"], p["setting"], p) for p in points])
        )
    threads = "one thread" if figures["threads"] == 1 else f"{figures['threads']} threads"
    notes = ["Delays are medians in seconds, over the right cases."]
    if figures["peers"] or not figures["real_time"]:
        notes.append(f"+c is with compute, as timed on {threads}.")
    if figures["real_time"]:
        notes.append("The server ran in real time, so all of its figures include compute and the network.")
    return "\n\n".join([*parts, " ".join(notes)])


def _cell(key: str, value: Any) -> str:
    if value is None or key == "n":
        return str(value or "-")
    if key == "interval":
        return f"{100 * value[0]:.0f}-{value[1]:.0%}"
    return f"{value:.2f}" if "delay" in key or key == "overlap_s" else f"{value:.1%}"


def _aligned(names: tuple[str, str], columns: dict[str, str], rows: Sequence[tuple[str, str, Figures]]) -> str:
    lines = [[*names, *columns], *([a, b, *(_cell(key, row[key]) for key in columns.values())] for a, b, row in rows)]
    return in_columns(lines, 2)


def in_columns(lines: Sequence[Sequence[str]], names: int) -> str:
    """The first `names` columns are set to the left, and the figures to the right."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    formats = [f"{'<' if index < names else '>'}{width}" for index, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, line, formats)) for line in lines)
