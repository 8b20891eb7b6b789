"""Benchmarks. They drive the same engine as files and the server do."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

Figures = dict[str, Any]


def check_outputs(files: Sequence[Path | None], inputs: Sequence[Path | None] = ()) -> None:
    """Before a long run, so that its figures are not lost at the end."""
    taken = {path.resolve() for path in inputs if path}
    for file in filter(None, files):
        if file.is_dir() or not file.parent.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
            raise ValueError(f"{file}: cannot write a file there")
        if file.resolve() in taken:
            raise ValueError(f"{file}: this command already reads or writes that file")
        taken.add(file.resolve())


def save(figures: Figures, file: Path | None) -> None:
    if file:
        file.write_text(json.dumps(figures, indent=1, default=lambda number: number.item()) + "\n", encoding="utf-8")


def report(figures: Figures, file: Path | None) -> None:
    """Print the figures. Lists, which hold single cases, go to the file alone."""
    save(figures, file)
    _show(figures, "")


def _show(figures: Figures, indent: str) -> None:
    for name, value in figures.items():
        if isinstance(value, dict):
            print(f"{indent}{name}")
            _show(value, indent + "  ")
        elif not isinstance(value, list):
            print(f"{indent + name:<36}{round(value, 3) if isinstance(value, float) else value}")
