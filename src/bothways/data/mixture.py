"""What the default model is taught to talk about, and how often."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from bothways.data import written
from bothways.data.borrowed import LISTENING, Borrowed
from bothways.data.commands import command_script, side_request
from bothways.data.foreign_tools import ForeignTools
from bothways.data.hearing import Confusions
from bothways.data.invented import dictation, made_up, wish
from bothways.data.recall import recall_script
from bothways.data.script import Exchange, Script
from bothways.dialogue import Trace
from bothways.ears.whisper import plain
from bothways.tools.ledger import NEEDS_YES
from bothways.tools.shortlist import NO_TOOLS

Source = Callable[[random.Random], Script]
CHAT = ("smalltalk", "facts", "conversations", "trivia", "chat")
"""Sources that hold whichever tools are on offer."""
GREET = (
    *("Greet the user.", "Say hello.", "Greet the caller and offer your help.", "Introduce yourself briefly."),
    *("Start the conversation with a greeting.", "Please greet the user warmly and ask how you can help."),
)
GREETINGS = ("Hello! How can I help you?", "Hi there! What can I do for you?")
INSTRUCTIONS = (
    "You are a helpful assistant.",
    "You are a friendly voice assistant. Keep your answers short.",
    "Be polite and concise. Your replies are spoken aloud, so use no special characters.",
)
YES = ("yes", "yes", "yeah", "yes please", "yes I'm sure", "go ahead", "sure", "yep do it", "okay")
NO = ("no", "no", "no don't", "no thanks", "cancel that", "never mind", "wait no", "not yet")
LOOSE_ENDS = frozenset({"the", "a", "to", "of", "and", "my", "in", "for", "with", "about", "is", "can", "but"})


class Mixture:
    def __init__(self, corpus: Path | None, traces: Sequence[Trace] = ()) -> None:
        borrowed = Borrowed(corpus)
        self._foreign = ForeignTools(corpus)
        self.confusions = Confusions(written.words().union(*(plain(s).split() for s in borrowed.sentences[:8000])))
        files = {"smalltalk": 15, "facts": 15, "conversations": 7, "long": 1.0, "unknown": 2, "instructed": 1.2}
        self._sources: dict[str, tuple[float, Source]] = {
            name: (share, lambda rng, name=name: written.written_script(name, rng))  # type: ignore[misc]
            for name, share in files.items()
        }
        self._sources |= {"commands": (24, command_script), "foreign": (10, self._own_tools)}
        self._sources["recall"] = 2.5, recall_script
        self._sources["barge-ins"] = 22, self._barge_in
        self._one("wishes", 2, wish)
        self._one("numbers", 1, dictation)
        self._one("made-up names", 2, made_up)
        self._one("unfinished", 1.5, self._unfinished)
        self._one("announcements", 1, self._announcement)
        for name, share in {"chat": 7, "stories": 0.8, "trivia": 4, "impossible": 4}.items():
            if exchanges := getattr(borrowed, name):
                self._one(name, share, lambda rng, exchanges=exchanges: rng.choice(exchanges))  # type: ignore[misc]
        if borrowed.sentences:
            self._one("remarks", 3, borrowed.remark)
        if traces:
            self._one("recordings", 3, lambda rng: Exchange("", rng.choice(LISTENING), trace=rng.choice(traces)))

    def _one(self, name: str, share: float, source: Callable[[random.Random], Exchange]) -> None:
        self._sources[name] = share, lambda rng: Script((source(rng),))

    def _draw(self, rng: random.Random, among: Callable[[str], bool]) -> Script:
        shares, sources = zip(*(entry for name, entry in self._sources.items() if among(name)), strict=True)
        script: Script = rng.choices(sources, shares)[0](rng)
        return script

    def script(self, rng: random.Random) -> Script:
        """One call: a few scripts on end, so that the topic changes as it does in life."""
        first = self._draw(rng, lambda _: True)
        exchanges = list(first.exchanges)
        for _ in range(rng.choice([0, 1, 1, 2, 3] if not first.tools else [0, 0, 1])):
            if len(exchanges[-1].reply) > 120 and not first.tools and rng.random() < 0.45:
                exchanges.append(side_request(rng))
            elif first.tools:
                extra = self._draw(rng, CHAT.__contains__).exchanges
                exchanges = [*exchanges, *extra] if rng.random() < 0.6 else [*extra, *exchanges]
            else:
                exchanges += self._draw(rng, lambda name: name not in ("foreign", "instructed", "recall")).exchanges
        exchanges = [replace(e, channel="typed") if _typable(e) and rng.random() < 0.04 else e for e in exchanges]
        if rng.random() < 0.03:
            exchanges.insert(0, Exchange(rng.choice(GREET), rng.choice(GREETINGS), channel="prompt"))
        instructions = first.instructions or (rng.choice(INSTRUCTIONS) if rng.random() < 0.04 else "")
        return Script(tuple(exchanges), instructions, first.tools)

    def _own_tools(self, rng: random.Random) -> Script:
        """The application's tools in place of the home's: sometimes none at all, or one that needs a spoken yes."""
        if rng.random() < 0.05:
            return Script((Exchange(side_request(rng).user, "Sorry, I can't do that."),), tools=(NO_TOOLS,))
        script = self._foreign.script(rng)
        *before, last = script.exchanges
        if len(last.calls) != 1 or last.asks or rng.random() > 0.2:
            return script
        held = replace(last, reply="Are you sure?", calls=(replace(last.calls[0], ok=False, output=NEEDS_YES),))
        answer = (
            replace(last, user=rng.choice(YES)) if rng.random() < 0.6 else Exchange(rng.choice(NO), "Okay, I won't.")
        )
        return replace(script, exchanges=(*before, held, answer))

    def _barge_in(self, rng: random.Random) -> Script:
        """A request over a long reply. One that a tool meets must be told from one that only sounds like it."""
        long = self._draw(rng, ("long", "stories").__contains__).exchanges[0]
        unmet = self._draw(rng, ("wishes", "impossible").__contains__).exchanges[0]
        request = side_request(rng) if rng.random() < 0.35 else wish(rng) if rng.random() < 0.4 else unmet
        return Script((long, replace(request, barges_in=True)))

    def _unfinished(self, rng: random.Random) -> Exchange:
        while True:
            words = plain(self._draw(rng, ("smalltalk", "facts", "commands").__contains__).exchanges[0].user).split()
            if ends := [index for index, word in enumerate(words[:-1]) if word in LOOSE_ENDS]:
                return Exchange(" ".join(words[: rng.choice(ends) + 1]), "Go on, I'm listening.", unfinished=True)

    def _announcement(self, rng: random.Random) -> Exchange:
        """The application has something to pass on."""
        text = self._draw(rng, ("facts", "commands").__contains__).exchanges[0].reply
        text = "Your timer is done." if rng.random() < 0.1 else text
        return Exchange(text, text, channel="prompt")


def _typable(exchange: Exchange) -> bool:
    return exchange.channel == "speech" and not (exchange.trace or exchange.unfinished)
