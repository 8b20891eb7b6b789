"""Whatever `--data` names, as a corpus."""

from pathlib import Path

from bothways.corpus.shards import SUFFIX, Corpus, shards_in


def open_corpus(path: Path, punctual: bool = False) -> Corpus:
    if not (shards := [path] if path.suffix == SUFFIX else shards_in(path)):
        raise ValueError(f"{path} holds no samples")
    return Corpus(shards)
