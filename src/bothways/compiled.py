"""The cache of int8 graphs. Each is made once, from a base model and an adapter."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnxruntime as ort
import platformdirs
import psutil
from filelock import FileLock

from bothways.bases import weight_files

FORMAT = 3
"""Raise this when a compiler's output changes."""
CACHE_VARIABLE = "BOTHWAYS_CACHE"
FLOAT32_VARIABLE = "BOTHWAYS_FLOAT32"


def cache_folder() -> Path:
    folder = Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_path("bothways"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def session_options(threads: int | None = None) -> ort.SessionOptions:
    options = ort.SessionOptions()
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 8
    options.intra_op_num_threads = threads or min(8, allowed, psutil.cpu_count(logical=False) or allowed)
    # The graphs take turns on the same cores, so no graph's threads may spin on after its run.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_mem_pattern = False
    options.log_severity_level = 3
    return options


def _cached(part: str, base: Path, adapter: Path | None, build: Callable[[Path], None]) -> Path:
    stats = [file.stat() for file in (base / "config.json", *weight_files(base))]
    digest = hashlib.sha256(f"{FORMAT} {[(stat.st_size, stat.st_mtime_ns) for stat in stats]}".encode())
    digest.update(adapter.read_bytes() if adapter else b"")
    folder = cache_folder() / f"{part}-{digest.hexdigest()[:16]}"
    with FileLock(cache_folder() / f"{part}.lock"):
        if not folder.exists():
            logging.getLogger("bothways").info("Preparing the %s. This is done once.", part)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                (partial := Path(scratch, part)).mkdir()
                build(partial)
                partial.rename(folder)
    return folder


def ear(base: Path, adapter: Path) -> Path:
    def build(out: Path) -> None:
        from bothways.ears.compile import compile_whisper

        compile_whisper(base, adapter, out)

    return _cached("ear", base, adapter, build)


def backbone(base: Path, adapter: Path | None, exact: bool = False) -> Path:
    """`exact` keeps the weights in float32."""
    exact = exact or os.environ.get(FLOAT32_VARIABLE, "0") not in ("", "0")

    def build(out: Path) -> None:
        from bothways.backbone.compile import compile_backbone

        compile_backbone(base, adapter, out, exact)

    return _cached("float32 backbone" if exact else "backbone", base, adapter, build)
