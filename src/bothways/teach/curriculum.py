"""The conversations that `teach` trains on: the user's tools, and enough of the rest that nothing is unlearned."""

import random
from collections.abc import Collection, Sequence
from dataclasses import replace

from bothways.data.commands import side_request
from bothways.data.foreign_tools import REFUSAL
from bothways.data.invented import wish
from bothways.data.mixture import NO, YES, Mixture
from bothways.data.script import Exchange, Script, ToolUse
from bothways.data.templates import capitalized, expand
from bothways.teach.examples import Example
from bothways.teach.requests import Requests
from bothways.tools.ledger import NEEDS_YES
from bothways.tools.shortlist import Shortlist
from bothways.tools.tool import Tool
from bothways.tools.words import COMMON, plan_for, words_of

SHARES = {"one": 56, "two": 5, "missing": 5, "nothing fits": 9, "chat": 13, "default": 12}
SIGNATURE_CHARS = 400
"""More would leave a training row no room for the request."""
MISHEARD = (0, 0, 0.1, 0.25)
"""For each request, one of these is the chance that a value's word is heard as another."""
_LOOKS_UP = ("get", "check", "find", "read", "list", "search", "look", "lookup", "fetch", "query", "show", "track")


class Curriculum:
    """No request is one of the `held_out` texts, unless a tool has next to no others."""

    def __init__(self, tools: Sequence[Tool], examples: Sequence[Example], held_out: Collection[str] = ()) -> None:
        self.mixture, self.requests = Mixture(None), Requests(tools, examples)
        self._shortlist, self._held_out = Shortlist(tools), set(held_out)

    def script(self, rng: random.Random) -> Script:
        kind, tool = rng.choices(list(SHARES), list(SHARES.values()))[0], rng.choice(self.requests.tools)
        if kind in ("default", "chat"):
            script = self.mixture.script(rng)
            for _ in range(20 * (kind == "chat")):
                if not (script.tools or script.backend or any(e.calls or self._fits(e.user) for e in script.exchanges)):
                    return replace(script, tools=self._shown(script.exchanges, rng))
                script = self.mixture.script(rng)
            return script
        if kind == "nothing fits" and (text := self.unmet(rng)) and text not in self._held_out:
            exchanges = [Exchange(text, REFUSAL)]
        elif kind == "two":
            exchanges = self._two(tool, rng)
        else:
            exchanges = (self._missing(tool, rng) if kind == "missing" else []) or self._one(tool, rng)
        return Script(tuple(exchanges), tools=self._shown(exchanges, rng))

    def _shown(self, exchanges: Sequence[Exchange], rng: random.Random) -> tuple[str, ...]:
        """The signatures that a call would show. Of long ones, those that are needed and as many others as fit."""
        called = {use.name for exchange in exchanges for use in exchange.calls}
        listed = self._shortlist.matching(exchanges[0].user)
        needed = [tool.signature for tool in self.requests.tools if tool.name in called]
        shown = list(dict.fromkeys([*self._shortlist.always, *(tool.signature for tool in listed), *needed]))
        spare = [signature for signature in shown if signature not in needed]
        rng.shuffle(spare)
        while spare and len(shown) > 1 and sum(map(len, shown)) > SIGNATURE_CHARS:
            shown.remove(spare.pop())
        return tuple(shown)

    def unmet(self, rng: random.Random) -> str:
        """A request that shares no word with any tool, if one can be found."""
        texts = (rng.choice([side_request, wish])(rng).user for _ in range(20))
        return next((text for text in texts if not self._fits(text)), "")

    def _fits(self, text: str) -> bool:
        return bool(self._shortlist.matching(text))

    def _request(self, tool: Tool, rng: random.Random) -> Example:
        for _ in range(5):
            if (request := self.requests.request(tool, rng)).text not in self._held_out:
                break
        return replace(request, text=self._misheard(request, rng))

    def _one(self, tool: Tool, rng: random.Random) -> list[Exchange]:
        request = self._request(tool, rng)
        polite = "" if request.text.split()[0] in COMMON else expand("(||||<polite>|<opener>,)", rng)
        return _met(tool, f"{polite} {request.text}{expand('(|||||<closer>)', rng)}".strip(), request, rng)

    def _two(self, tool: Tool, rng: random.Random) -> list[Exchange]:
        other = rng.choice(self.requests.tools)
        first, second = self._request(tool, rng), self._request(other, rng)
        if tool.confirm or other.confirm or (tool, first.arguments) == (other, second.arguments):
            return self._one(tool, rng)
        calls = replace(_use(first), after_words=len(first.text.split())), _use(second)
        return [Exchange(f"{first.text} {expand('(and|and then|and also)', rng)} {second.text}", "Done.", calls)]

    def _missing(self, tool: Tool, rng: random.Random) -> list[Exchange]:
        """Something required goes unsaid, and is asked for."""
        arguments = self.requests.arguments[tool.name]
        required = [argument for argument in arguments.values() if argument.required]
        if not required or not (drawn := self.requests.value(tool.name, missing := rng.choice(required), rng)):
            return []
        request = self.requests.invented(tool, rng, without=missing.name)
        given = {**request.arguments, missing.name: drawn[0]}
        if any(name not in given for name in tool.parameters["required"]):
            return []
        whole = replace(request, arguments={name: given[name] for name in arguments if name in given})
        return [
            Exchange(request.text, f"What {' '.join(missing.words)} should I use?"),
            *_met(tool, drawn[1], whole, rng),
        ]

    def _misheard(self, request: Example, rng: random.Random) -> str:
        """With some words of its enum values changed for others that sound alike."""
        arguments, chance = self.requests.arguments[request.name], rng.choice(MISHEARD)
        values = [value for name, value in request.arguments.items() if name in arguments and arguments[name].values]
        changing = {word for word in words_of(str(values)) if word.isalpha()} - COMMON
        words = request.text.split()
        return " ".join(self._like(w, rng) if w in changing and rng.random() < chance else w for w in words)

    def _like(self, word: str, rng: random.Random) -> str:
        other = self.mixture.confusions.mishear(word, rng)
        return word if other in self._shortlist.phrases else other


def _use(request: Example) -> ToolUse:
    return ToolUse(plan_for(request.name), request.name, request.arguments, True, {"ok": True})


def _met(tool: Tool, text: str, request: Example, rng: random.Random) -> list[Exchange]:
    """The user's last words, the call, and what is said about its result."""
    use, reply = _use(request), "Done."
    asks = bool(set(words_of(tool.name)[:1]) & set(_LOOKS_UP))
    if rng.random() < 0.08:
        error = expand("<failure>", rng)
        use, reply = replace(use, ok=False, output={"error": error}), f"Sorry, {error}."
    elif rng.random() < (0.9 if asks else 0.3):
        # What the tool really returns is unknown, so it must go on reading whatever comes.
        key, value = (
            expand("(status|count|total|level|time|name|number)", rng),
            expand("(<amount>|<count>|<noun>)", rng),
        )
        use, reply = replace(use, output={key: value}), "Done. " * (not asks) + f"The {key} is {value}."
    exchange = Exchange(capitalized(text), reply, (use,), asks, "typed" if rng.random() < 0.04 else "speech")
    if not tool.confirm:
        return [exchange]
    held = replace(exchange, reply="Are you sure?", calls=(replace(use, ok=False, output=NEEDS_YES),))
    agrees = rng.random() < 0.6
    return [held, replace(exchange, user=rng.choice(YES)) if agrees else Exchange(rng.choice(NO), "Okay, I won't.")]
