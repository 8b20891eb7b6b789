"""Benchmarks. They drive the same engine as files and the server do."""

import json
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

Figures = dict[str, Any]
T = TypeVar("T")


def evenly(cases: Sequence[T], most: int | None) -> list[T]:
    count = min(len(cases), most or len(cases))
    return [cases[index * len(cases) // count] for index in range(count)]


def in_a_new_process(measure: Callable[..., T], *arguments: object) -> T:
    """So that the start and the memory are those of an application."""
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(measure, *arguments).result()


def check_names(kind: str, names: Iterable[str] | None, known: Collection[str]) -> None:
    if unknown := [name for name in names or () if name not in known]:
        raise ValueError(f"no {kind} is called {unknown[0]!r}: there are {', '.join(known)}")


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
