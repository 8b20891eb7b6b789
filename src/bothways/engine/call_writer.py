"""The JSON of one call, a token at a time: first the tool's name, then arguments that fit that tool."""

import json
import math
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bothways.engine.decoder import Decoder, softmax
from bothways.engine.toolbox import KnownTools
from bothways.layouts.folded import Slot
from bothways.layouts.vocabulary import Vocabulary
from bothways.tools.grammar import CallGrammar
from bothways.tools.grounding import Grounded
from bothways.tools.tool import Tool

_NAMED = re.compile(r'\{"function":"([^"]+)"')


class CallWriter:
    def __init__(
        self,
        vocabulary: Vocabulary,
        grammar: CallGrammar,
        decoder: Decoder,
        tools: Sequence[Tool],
        toolbox: KnownTools,
    ) -> None:
        self._v, self._grammar, self._decoder, self._toolbox = vocabulary, grammar, decoder, toolbox
        self._tools = {tool.name: tool for tool in toolbox.in_view(tools)}
        self._matcher = grammar.start([Tool(name) for name in self._tools])
        self._chosen: Grounded | None = None
        self._forced: deque[int] = deque()
        self._tokens: list[int] = []
        self._chances: list[float] = []

    @property
    def done(self) -> bool:
        return self._matcher.done

    def next(self, slot: Slot) -> int:
        # What the grammar fixes needs no pass of its own: it is fed with the next question.
        self._forced = self._forced or deque(self._matcher.forced())
        if self._forced:
            token, chance = self._forced.popleft(), 1.0
        else:
            allowed = self._matcher.allowed()
            logits = self._decoder.text_logits(replace(slot, among=allowed))
            token, chance = int(allowed[logits.argmax()]), float(softmax(logits).max())
        self._matcher.accept(token)
        self._tokens.append(token)
        self._chances.append(chance)
        if not self._chosen and (named := _NAMED.match(self._v.decode(self._tokens))):
            self._open(self._tools[named[1]])
        return token

    def kept(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The finished call's arguments, without guesses."""
        assert self._chosen
        return self._chosen.kept(arguments, lambda name: self._chance({name: arguments[name]}))

    def unspoken(self, arguments: dict[str, Any]) -> str | None:
        assert self._chosen
        return self._chosen.unspoken(arguments, lambda name: self._chance({name: arguments[name]}))

    def _open(self, tool: Tool) -> None:
        self._chosen = self._toolbox.narrow(tool, list(self._tools))
        self._matcher, self._forced = self._grammar.start([self._chosen.tool]), deque()
        for token in self._tokens:
            self._matcher.accept(token)

    def _chance(self, argument: dict[str, Any]) -> float:
        """How likely the backbone found it, from the comma or brace before its name to the end of its value."""
        text = json.dumps(argument, separators=(",", ":"), ensure_ascii=False)[1:-1]
        if (start := self._v.decode(self._tokens).rfind(text)) < 0:
            return 1
        edges = [len(self._v.decode(self._tokens[:count])) for count in range(len(self._tokens) + 1)]
        return math.prod(
            p
            for i, p in enumerate(self._chances)
            if edges[i + 1] >= start and edges[i] < start + len(text) - text.endswith('"')
        )
