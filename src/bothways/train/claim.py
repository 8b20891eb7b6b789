"""An output folder belongs to one run. The same command resumes it, and any other is refused."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bothways.weights import write_atomically

WORK, CURVES, PREPARED = "work", "curves", "prepared"
READ_WHOLE = 1 << 24
"""Larger files are known by their size and by this many bytes spread through them."""


@contextmanager
def claimed(out: Path, identity: dict[str, Any], may_hold_files: bool = False) -> Iterator[Path]:
    """A folder for the work, which is removed when the run has ended well."""
    work, identity = out / WORK, json.loads(json.dumps({"run format": 1, **identity}))
    record = work / "run.json"
    held = (path for path in out.rglob("*") if path not in (work, work / "lock", work / "run.json.partial"))
    if not record.exists() and not may_hold_files and any(held):
        raise ValueError(f"{out} is not empty, and nothing is overwritten: choose another --out")
    work.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(work / "lock", blocking=False).acquire()
    except Timeout:
        raise ValueError(f"{out} is being written by another run") from None
    with lock:
        before = json.loads(record.read_bytes()) if record.exists() else identity
        if changed := [key for key in before | identity if before.get(key) != identity.get(key)]:
            # A run that failed before its first checkpoint has nothing to lose.
            if {path.name for path in (*out.iterdir(), *work.iterdir())} - {
                WORK,
                CURVES,
                PREPARED,
                "lock",
                record.name,
            }:
                raise ValueError(f"{out} holds a run that differs in {', '.join(changed)}: choose another --out")
            for folder in (out / CURVES, work / PREPARED):
                shutil.rmtree(folder, ignore_errors=True)
        write_atomically(record, json.dumps(identity).encode())
        yield work
    shutil.rmtree(work, ignore_errors=True)


def fingerprint(path: Path, without: Path | None = None) -> str:
    """Of a file or of all in a folder, wherever it lies. Hidden files and the folder `without` are left out."""
    digest, path, without = hashlib.sha256(), path.absolute(), without and without.absolute()
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        name = file.relative_to(path)
        if not file.is_file() or without in file.parents or any(part.startswith(".") for part in name.parts):
            continue
        size, piece = file.stat().st_size, READ_WHOLE // 16
        digest.update(f"{name.as_posix()} {size}".encode(errors="surrogateescape"))
        with file.open("rb") as content:
            for start in range(0, size, max(piece, size // 16)):
                content.seek(start)
                digest.update(content.read(piece))
    return digest.hexdigest()[:16]
