"""Benchmarks. They drive the same engine as files and the server do."""

import json
from pathlib import Path
from typing import Any

Figures = dict[str, Any]


def report(figures: Figures, file: Path | None) -> None:
    """Print the figures. Lists, which hold single cases, go to the file alone."""
    if file:
        file.write_text(json.dumps(figures, indent=1) + "\n", encoding="utf-8")
    _show(figures, "")


def _show(figures: Figures, indent: str) -> None:
    for name, value in figures.items():
        if isinstance(value, dict):
            print(f"{indent}{name}")
            _show(value, indent + "  ")
        elif not isinstance(value, list):
            print(f"{indent + name:<36}{round(value, 3) if isinstance(value, float) else value}")
