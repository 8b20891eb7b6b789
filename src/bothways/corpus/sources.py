"""Whatever `--data` names, as a corpus."""

import hashlib
from pathlib import Path

from filelock import FileLock

from bothways import compiled
from bothways.corpus.jobs import Options, jobs_of
from bothways.corpus.pipeline import finish, reported
from bothways.corpus.records import files_in, parsed
from bothways.corpus.shards import FORMAT, PLAN, SUFFIX, Corpus, shard_path, shards_in


def open_corpus(path: Path, punctual: bool = False) -> Corpus:
    """Shards, timed dialogues, chats, recordings or a manifest of recordings. Bad samples are logged with reasons.

    All but shards are made into shards in the cache folder first, as `synth` would. `punctual` is for voicing chats.
    """
    if shards := [path] if path.suffix.lower() == SUFFIX else shards_in(path):
        for plan in (file for file in files_in(path) if file.name == PLAN):
            count = parsed(str(plan), plan.read_bytes()).get("shards", 0)
            if not all(shard_path(plan.parent, index).exists() for index in range(count)):
                raise ValueError(f"{plan.parent} is unfinished: run the same synth command again, or delete {PLAN}")
        return reported(Corpus(shards), path)
    jobs, digest = jobs_of(path, options := Options(punctual=punctual))
    options = options if jobs[0].kind == "chats" else Options()
    key = hashlib.sha256(f"{FORMAT} {path.resolve()} {digest} {options!r}".encode()).hexdigest()[:16]
    (folder := compiled.cache_folder() / "corpora").mkdir(exist_ok=True)
    with FileLock(folder / f"{key}.lock"):
        return reported(finish(jobs, digest, folder / key, options), path)
