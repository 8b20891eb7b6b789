"""Which tokens keep a call well formed: the text of `call_text`, valid for one of the given tools."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from numpy.typing import NDArray

from bothways.tools.schema import arguments_schema
from bothways.tools.tool import Tool, call_text

CACHED_GRAMMARS = 32


class CallMatcher:
    """The progress of one call through its grammar."""

    def __init__(self, matcher: LLMatcher) -> None:
        self._matcher = matcher

    @property
    def done(self) -> bool:
        return self._matcher.is_accepting()

    def forced(self) -> list[int]:
        """The tokens that must come next, as the tokenizer would split the whole call. They are not consumed."""
        return [] if self.done else self._matcher.compute_ff_tokens()

    def allowed(self) -> NDArray[np.intp]:
        """The ids that may come next, in ascending order; none once the call is done."""
        if self.done:
            return np.empty(0, np.intp)
        mask = self._matcher.compute_logit_bias()
        self._raise_on_error()
        return np.flatnonzero(np.frombuffer(mask, np.uint8))

    def accept(self, token: int) -> None:
        """Consume `token`. One that does not fit raises ValueError and changes nothing."""
        if self.done or not self._matcher.try_consume_tokens([int(token)]):
            self._raise_on_error()
            raise ValueError(f"token {token} cannot continue this call")

    def _raise_on_error(self) -> None:
        if self._matcher.is_error():
            raise ValueError(f"call grammar: {self._matcher.get_error().splitlines()[0]}")


class CallGrammar:
    def __init__(self, tokenizer_file: Path) -> None:
        self._tokenizer = LLTokenizer(tokenizer_file.read_text(encoding="utf-8"))
        self._compiled = lru_cache(CACHED_GRAMMARS)(self._compile)

    def start(self, tools: Sequence[Tool]) -> CallMatcher:
        """A matcher at the start of a call to any of `tools`."""
        if not tools:
            raise ValueError("a call needs at least one tool")
        return CallMatcher(self._compiled(json.dumps([(tool.name, tool.parameters) for tool in tools])).deep_copy())

    def _compile(self, tools_json: str) -> LLMatcher:
        calls, rules = [], []
        for index, (name, parameters) in enumerate(json.loads(tools_json)):
            opening = call_text(name, {}).removesuffix("{}}")
            calls.append(f'{json.dumps(opening)} arguments_{index} "}}"')
            rules.append(f"arguments_{index}: %json {json.dumps(arguments_schema(parameters))}")
        lark = "\n".join([f"start: {' | '.join(calls)}", *rules])
        matcher = LLMatcher(self._tokenizer, LLMatcher.grammar_from_lark(lark), log_level=0)
        if matcher.is_error():
            raise ValueError(f"call grammar: {matcher.get_error().splitlines()[0]}")
        return matcher
