"""The report's plots, as SVG. Each system has the style `s0`, `s1`... by its place in `systems`."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from bothways.bench import Figures

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 960, 56, 940, 14, 270
STYLES = 5


def legend(systems: Sequence[str]) -> str:
    names = "".join(f'<span class="s{index % STYLES}">{escape(name)}</span>' for index, name in enumerate(systems))
    return f'<div class="legend">{names}</div>'


def bars(rows: Mapping[str, Mapping[str, Figures]], systems: Sequence[str]) -> str:
    """Accuracy and its interval, from the row of each scenario and system."""
    parts, step = list(_accuracy_axis(0)), (RIGHT - LEFT) / len(rows)
    width = min(0.8 * step / len(systems), 36)
    for place, (scenario, found) in enumerate(rows.items()):
        middle = LEFT + (place + 0.5) * step
        for line, word in enumerate(textwrap.wrap(scenario.replace("_", " "), max(11, int(step / 7)))):
            parts.append(_text(middle, BOTTOM + 18 + 14 * line, word))
        for number, (system, row) in enumerate(found.items()):
            x, top = middle + (number - len(found) / 2) * width, _y(row["accuracy"], 0)
            low, high = (_y(edge, 0) for edge in row["interval"])
            parts.append(
                f'<g class="s{systems.index(system) % STYLES}"><title>{escape(system)}: {row["accuracy"]:.1%}</title>'
                f'<rect class="mark" x="{x + 1:.1f}" y="{top:.1f}" width="{width - 2:.1f}" '
                f'height="{BOTTOM - top + 1:.1f}" rx="2"/>'
                f'<path class="whisker" d="M{x + width / 2:.1f} {low:.1f}V{high:.1f}"/></g>'
            )
    return _plot("Accuracy by scenario and system", parts)


def tradeoff(points: Sequence[Figures], systems: Sequence[str]) -> str:
    """Accuracy against delay: hollow without compute, and solid with it. A system's settings are joined."""
    keys = {"delay_s": "hollow", "delay_with_compute_s": "mark"}
    slowest = max([0.5, *(point[key] for point in points for key in keys if point[key] is not None)])
    step = 0.1 * math.ceil(slowest)
    ticks = math.ceil(1.05 * slowest / step)
    floor = min(0.5, math.floor(10 * min(_accuracy(point, key) for point in points for key in keys)) / 10)

    def x(delay: float) -> float:
        return LEFT + (RIGHT - LEFT) * max(delay, 0) / (ticks * step)

    parts = [*_accuracy_axis(floor), _text((LEFT + RIGHT) / 2, BOTTOM + 38, "median delay")]
    parts += [_text(x(tick * step), BOTTOM + 18, f"{tick * step:.1f} s") for tick in range(ticks + 1)]
    for index, system in reversed(list(enumerate(systems))):
        own = [point for point in points if point["system"] == system]
        lines, marks, named = [], [], -math.inf
        for key, style in keys.items():
            placed = [(x(p[key]), _y(_accuracy(p, key), floor), p) for p in own if p[key] is not None]
            path = " ".join(f"{px:.1f},{py:.1f}" for px, py, _ in placed)
            lines.append(f'<polyline class="join {"dashed" * (style == "hollow")}" points="{path}"/>')
            for px, py, point in placed:
                title = f"{system} {point.get('setting') or ''}: {_accuracy(point, key):.1%} after {point[key]:.2f} s"
                marks.append(f'<circle class="{style}" cx="{px:.1f}" cy="{py:.1f}" r="5">')
                marks.append(f"<title>{escape(title)}</title></circle>")
                if style == "mark" and len(own) > 1 and abs(px - named) > 42:
                    named = px
                    marks.append(_text(px + 7, min(py + 16, BOTTOM - 6), point["setting"], "start"))
        parts.append(f'<g class="s{index % STYLES}">{"".join(lines + marks)}</g>')
    return _plot("Accuracy against delay", parts)


def _accuracy(point: Figures, delay: str) -> float:
    with_compute = point.get("accuracy_with_compute") if delay == "delay_with_compute_s" else None
    return float(point["accuracy"] if with_compute is None else with_compute)


def _y(accuracy: float, floor: float) -> float:
    return BOTTOM - (BOTTOM - TOP) * (accuracy - floor) / (1 - floor)


def _accuracy_axis(floor: float) -> Iterator[str]:
    for percent in range(100, round(100 * floor) - 1, -10 if floor else -20):
        y = _y(percent / 100, floor)
        yield f'<path class="grid" d="M{LEFT} {y:.1f}H{RIGHT}"/>{_text(LEFT - 8, y + 4, f"{percent}%", "end")}'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _plot(name: str, parts: Sequence[str]) -> str:
    return (
        f'<svg class="plot" viewBox="0 0 {WIDTH} {BOTTOM + 44}" role="img" aria-label="{name}">{"".join(parts)}</svg>'
    )
