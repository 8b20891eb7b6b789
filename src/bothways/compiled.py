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

FORMAT = 1
"""Raise this when a compiler's output changes."""
CACHE_VARIABLE = "BOTHWAYS_CACHE"


def cache_folder() -> Path:
    folder = Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_path("bothways"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def session_options(threads: int | None = None) -> ort.SessionOptions:
    options = ort.SessionOptions()
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 4
    options.intra_op_num_threads = threads or min(4, allowed, psutil.cpu_count(logical=False) or allowed)
    # The graphs take turns on the same cores, so no graph's threads may spin on after its run.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_mem_pattern = False
    options.log_severity_level = 3
    return options


def _cached(part: str, base: Path, adapter: Path, build: Callable[[Path], None]) -> Path:
    stat = (base / "model.safetensors").stat()
    digest = hashlib.sha256(f"{FORMAT} {stat.st_size} {stat.st_mtime_ns}".encode() + adapter.read_bytes())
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


def backbone(base: Path, adapter: Path) -> Path:
    def build(out: Path) -> None:
        from bothways.backbone.compile import compile_backbone

        compile_backbone(base, adapter, out)

    return _cached("backbone", base, adapter, build)
