"""The backbone as its makers left it, at our precision and on our runner: the baseline for answers and the cascade."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
from filelock import FileLock
from tokenizers import Tokenizer

from bothways import bases, compiled
from bothways.backbone.runner import SLOTS, Backbone, Cache
from bothways.bench.agents import Turn
from bothways.layouts.vocabulary import Vocabulary
from bothways.weights import save_adapter

SYSTEM = "You are a helpful voice assistant. Answer in plain spoken sentences, with no lists or markup."


class Untuned:
    """Greedy chat in ChatML. What a chat shares with the one before, such as the system prompt, is not read again."""

    def __init__(self, repo: str, threads: int | None = None, system: str = SYSTEM) -> None:
        base = bases.transformer(repo).folder()
        width = json.loads((base / "config.json").read_text(encoding="utf-8"))["hidden_size"]
        adapter = compiled.cache_folder() / f"no-adapter-{width}.safetensors"
        with FileLock(adapter.with_suffix(".lock")):
            if not adapter.exists():
                save_adapter(
                    adapter, {name: np.zeros((1, width), np.float32) for name in ("added_in", "added_out", "cues")}
                )
        self._backbone = Backbone(compiled.backbone(base, adapter), compiled.session_options(threads))
        self._cache, self._system = Cache(self._backbone), system
        self._v = Vocabulary(base / "tokenizer.json")
        if (end := Tokenizer.from_file(str(base / "tokenizer.json")).token_to_id("<|im_end|>")) is None:
            raise ValueError(f"{repo} does not use the ChatML template")
        self._end: int = end

    def prepare(self, turns: Sequence[Turn]) -> None:
        """Read the turns so far, ahead of the user's next."""
        path = [*self._chat(turns), self._v.first, *self._v.encode("user\n")]
        self._cache.feed([path])
        self._cache.keep([path])

    def stream(self, turns: Sequence[Turn], most_tokens: int = 320) -> Iterator[str]:
        """The reply in pieces, each computed when it is asked for."""
        path, pending = [*self._chat(turns), self._v.first, *self._v.encode("assistant\n")], []
        if len(path) + most_tokens > SLOTS:
            raise ValueError(f"the chat takes {len(path)} tokens, and at most {SLOTS - most_tokens} fit")
        self._cache.keep([path])
        among = np.arange(self._v.text_tokens)
        for _ in range(most_tokens):
            if (token := int(self._backbone.logits(self._cache.hidden(path), among).argmax())) == self._end:
                return
            path.append(token)
            pending.append(token)
            # A character may take several tokens.
            if not (text := self._v.decode(pending)).endswith("\ufffd"):
                pending = []
                yield text

    def answer(self, question: str, most_tokens: int = 64) -> str:
        return "".join(self.stream([("user", question)], most_tokens)).strip()

    def _chat(self, turns: Sequence[Turn]) -> list[int]:
        tokens: list[int] = []
        for role, text in (("system", self._system), *turns):
            tokens += [self._v.first, *self._v.encode(f"{role}\n{text}"), self._end, *self._v.encode("\n")]
        return tokens
