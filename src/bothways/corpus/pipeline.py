"""A source made into a folder of shards. The run is seeded, can be resumed, and can be spread over processes."""

import json
import logging
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm import tqdm

from bothways.corpus import jobs
from bothways.corpus.jobs import Options
from bothways.corpus.records import files_in, parsed
from bothways.corpus.shards import FORMAT, PLAN, Corpus, shard_path
from bothways.weights import write_atomically

_log = logging.getLogger("bothways")


def build(source: Path, out: Path, options: Options, workers: int = 1, cluster: str | None = None) -> Corpus:
    """Shards that are there already are kept. `cluster` is a Ray address."""
    every, digest = jobs.jobs_of(source, options)
    return finish(every, digest, out, options, workers, cluster)


def finish(
    every: list[jobs.Job], digest: str, out: Path, options: Options, workers: int = 1, cluster: str | None = None
) -> Corpus:
    plan = {"format": FORMAT, "shards": len(every), "source": digest, **options.model_dump(mode="json")}
    # The address may hold a password, and the folder may be passed on.
    plan["backend"] = bool(options.backend)
    _require_same(out, plan)
    if todo := [job for job in every if not shard_path(out, job.index).exists()]:
        jobs.prepare(todo[0].kind, options)
        out.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(out / ".lock", blocking=False):
                _require_same(out, plan)
                write_atomically(out / PLAN, json.dumps(plan, indent=2).encode())
                for left in out.glob(".*.shard.*.partial"):
                    left.unlink()
                done = _run(todo, partial(jobs.run, options=options, out=out.resolve()), workers, cluster)
                for _ in tqdm(done, "shards", len(every), initial=len(every) - len(todo)):
                    pass
        except Timeout:
            raise ValueError(f"another run is writing to {out}") from None
    return Corpus([shard_path(out, job.index) for job in every])


def reported(corpus: Corpus, source: Path) -> Corpus:
    """Name what was left out."""
    for remark in corpus.remarks():
        _log.warning("%s", remark)
    if not len(corpus):
        raise ValueError(f"{source} holds no samples that can be used")
    return corpus


def _require_same(out: Path, plan: dict) -> None:
    if (out / PLAN).is_file():
        earlier = parsed(str(out / PLAN), (out / PLAN).read_bytes())
        if changed := [name for name, value in plan.items() if earlier.get(name) != value and name != "shards"]:
            raise ValueError(
                f"{out} was made otherwise (changed: {', '.join(changed)}); delete it, or choose another --out"
            )
    elif [path for path in files_in(out) if path.name != f"{PLAN}.partial"]:
        raise ValueError(f"{out} is not empty; choose another --out")


def _run(todo: list[jobs.Job], work: Callable[[jobs.Job], None], workers: int, cluster: str | None) -> Iterable[None]:
    if workers == 1 and not cluster:
        return map(work, todo)
    from bothways.corpus.cluster import spread

    return spread(work, todo, workers, cluster)
