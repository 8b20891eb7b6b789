"""Jobs spread over processes or machines by Ray Data."""

import logging
import os
import pickle
import site
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from huggingface_hub.constants import HF_HOME

from bothways import compiled
from bothways.bases import ModelError


def spread(work: Callable[[Any], None], jobs: Sequence[Any], workers: int, address: str | None) -> Iterator[None]:
    """Yields as each job ends. With no `address`, Ray is started here, for this run alone."""

    def run(row: dict[str, bytes]) -> dict[str, bytes]:
        try:
            work(pickle.loads(row["job"]))
        except (ValueError, ModelError, OSError) as error:
            return {"error": str(error).encode()}
        return {"error": b""}

    with ExitStack() as stack:
        if not address:
            stack.enter_context(
                patch.dict(os.environ, private_environment(Path(stack.enter_context(TemporaryDirectory()))))
            )
        import ray

        local: dict[str, Any] = {
            "num_cpus": workers,
            "num_gpus": 0,
            "include_dashboard": False,
            "object_store_memory": 1 << 28,
        }
        ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **({} if address else local))
        stack.callback(ray.shutdown)
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        ray.data.DataContext.get_current().enable_progress_bars = False
        rows = ray.data.from_items([{"job": pickle.dumps(job)} for job in jobs], override_num_blocks=len(jobs))
        for row in rows.map(run, compute=ray.data.TaskPoolStrategy(size=workers)).iter_rows():
            if row["error"]:
                raise ValueError(row["error"].decode())
            yield None


def private_environment(home: Path) -> dict[str, str]:
    """The environment in which Ray listens on loopback alone and calls nobody.

    Even with usage statistics off, it asks the clouds' metadata services where it runs, unless its home folder holds a
    cluster file. So it gets a home that does, and what the workers need from the real one is named outright.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        **dict.fromkeys(("HOME", "USERPROFILE"), str(home)),
        "HF_HOME": HF_HOME,
        "PYTHONUSERBASE": site.getuserbase(),
        compiled.CACHE_VARIABLE: str(compiled.cache_folder()),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
