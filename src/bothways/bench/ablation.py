"""What the ablations share: steps that are done once, and one table."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bothways.bench import Figures
from bothways.weights import write_atomically


def once(file: Path, compute: Callable[[], Figures]) -> Figures:
    """The figures kept in `file`, which are computed if they are not there yet."""
    if not file.exists():
        content = json.dumps(compute(), indent=1, default=lambda number: number.item())
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, content.encode())
    figures: Figures = json.loads(file.read_bytes())
    return figures


def table(rows: Mapping[str, Figures], columns: Mapping[str, str]) -> str:
    """`columns` maps titles to keys. Whole numbers are shown as they are, keys in `_s` as seconds, others as shares."""
    lines = [
        ["", *columns],
        *([name, *(_cell(key, row.get(key)) for key in columns.values())] for name, row in rows.items()),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) for name, *cells in lines)


def _cell(key: str, value: Any) -> str:
    if value is None or isinstance(value, int):
        return "-" if value is None else str(value)
    return f"{value:.2f} s" if key.endswith("_s") else f"{value:.1%}"
