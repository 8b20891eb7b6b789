"""What the default model is taught to talk about, and how often."""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from bothways.data import written
from bothways.data.borrowed import LISTENING, Borrowed
from bothways.data.briefs import brief
from bothways.data.commands import command_script, drilled_request, several_request, side_request
from bothways.data.composed import Words
from bothways.data.delegation import delegated
from bothways.data.foreign_tools import ForeignTools
from bothways.data.hearing import Confusions
from bothways.data.invented import dictation, made_up, wish
from bothways.data.recall import recall_script
from bothways.data.script import Exchange, Room, Script
from bothways.data.templates import expand
from bothways.dialogue import Delegates, Trace
from bothways.ears.whisper import plain
from bothways.tools.ledger import NEEDS_YES
from bothways.tools.shortlist import NO_TOOLS

Source = Callable[[random.Random], Script]
CHAT = ("smalltalk", "facts", "conversations", "trivia", "chat")
"""Sources that hold whichever tools are on offer."""
HARD = ("trivia", "unknown", "impossible")
DELEGATED = {"hard": HARD, "all": (*HARD, "facts", "long", "stories", "chat")}
"""The sources that are handed to a back end, if there is one."""
GREET = (
    *("Greet the user.", "Say hello.", "Greet the caller and offer your help.", "Introduce yourself briefly."),
    *("Start the conversation with a greeting.", "Please greet the user warmly and ask how you can help."),
)
ALONE = ("foreign", "instructed", "recall", "briefs", "barge-ins", "back end")
"""Sources that set up their own call."""
NEWS = "(Your timer is done.|This is your alarm. It's <clock>.|Here's your reminder: <task>.)"
LONG_CALLS = 0.03
TYPED_SHARE = 0.1
STATEMENT_SHARE = 0.12
"""Of drills. Talk that asks for nothing must be answered as promptly as a request."""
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
    def __init__(
        self, corpus: Path | None, traces: Sequence[Trace] = (), answers: Sequence[tuple[str, str]] = ()
    ) -> None:
        """`answers` are the base model's own, to use in place of the corpus's."""
        borrowed = Borrowed(corpus)
        self._vocabulary = Words(borrowed.sentences + [exchange.reply for exchange in borrowed.stories + borrowed.chat])
        self._foreign = ForeignTools(corpus, self._vocabulary)
        self.confusions = Confusions(written.words().union(*(plain(s).split() for s in borrowed.sentences[:8000])))
        self.sentences = borrowed.sentences
        files = {"smalltalk": 10, "facts": 8, "conversations": 4, "long": 0.5, "unknown": 0.8, "instructed": 1}
        self._sources: dict[str, tuple[float, Source]] = {
            name: (share, lambda rng, name=name: written.written_script(name, rng))  # type: ignore[misc]
            for name, share in files.items()
        }
        self._sources |= {"commands": (34, command_script), "foreign": (56, self._own_tools)}
        self._sources |= {"recall": (1.5, recall_script), "briefs": (7, self._brief)}
        self._sources |= {"barge-ins": (12, self._barge_in), "back end": (12, self._with_backend)}
        self._one("wishes", 1, wish)
        self._one("numbers", 1, dictation)
        self._one("made-up names", 0.4, made_up)
        self._one("unfinished", 1.5, self._unfinished)
        self._one("announcements", 1, self._announcement)
        for name, share in {"chat": 4, "stories": 0.4, "impossible": 3}.items():
            if exchanges := getattr(borrowed, name):
                self._one(name, share, lambda rng, exchanges=exchanges: rng.choice(exchanges))  # type: ignore[misc]
        if answers:
            self._one("trivia", 18, lambda rng: Exchange(*rng.choice(answers)))
        elif borrowed.questions:
            self._one("trivia", 18, borrowed.trivia)
        if borrowed.sentences:
            self._one("remarks", 4, borrowed.remark)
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
        if (first := self._draw(rng, lambda _: True)).backend or first.instructions:
            return first
        exchanges, more = list(first.exchanges), [0, 0, 0, 1] if first.tools else [0, 0, 1, 1, 2]
        for _ in range(rng.randint(4, 10) if rng.random() < LONG_CALLS else rng.choice(more)):
            if len(exchanges[-1].reply) > 120 and not first.tools and rng.random() < 0.45:
                exchanges.append(side_request(rng))
            elif first.tools:
                extra = self._draw(rng, CHAT.__contains__).exchanges
                exchanges = [*exchanges, *extra] if rng.random() < 0.6 else [*extra, *exchanges]
            else:
                exchanges += self._draw(rng, lambda name: name not in ALONE).exchanges
        exchanges = list(_some_typed(exchanges, rng))
        if rng.random() < 0.03:
            exchanges.insert(0, Exchange(rng.choice(GREET), rng.choice(GREETINGS), channel="prompt"))
        instructions = rng.choice(INSTRUCTIONS) if rng.random() < 0.04 else ""
        return Script(tuple(exchanges), instructions, first.tools)

    def drill(self, rng: random.Random) -> list[Script]:
        """Short scripts about one kind of decision. Those over a long reply share it."""
        scripts = self._drill(rng)
        return [
            s if s.room or s.exchanges[1:] else replace(s, exchanges=_some_typed(s.exchanges, rng)) for s in scripts
        ]

    def _drill(self, rng: random.Random) -> list[Script]:
        if rng.random() < STATEMENT_SHARE:
            statements = ("remarks", "recordings", "smalltalk")
            names = [name for name in self._sources if name in statements]
            return [Script(self._sources[rng.choice(names)][1](rng).exchanges[:1], room="quiet") for _ in range(5)]
        kind = rng.random()
        if kind < 0.33:
            requests = [several_request(rng) if rng.random() < 0.25 else side_request(rng) for _ in range(4)]
            near = [e for _ in range(2) if not (e := command_script(rng).exchanges[0]).calls]
            mixed = [*requests, *near, drilled_request(rng), drilled_request(rng)]
            return [Script((exchange,)) for exchange in rng.sample(mixed, len(mixed))]
        if kind < 0.36:
            return [replace(script, exchanges=script.exchanges[:1]) for script in map(self._with_backend, [rng] * 5)]
        if kind < 0.58:
            return self._foreign.drill(rng)
        if kind < 0.66:
            others = ("smalltalk", "chat", "remarks", "commands")
            rooms: list[Room] = ["company", "company", "company", "television"]
            return [Script(self._draw(rng, others.__contains__).exchanges[:1], room=room) for room in rooms]
        long = self._long(rng)
        scripts = [self._barge_in(rng, long, own_tools=0) for _ in range(5)]
        room: Room = rng.choice(["company", "company", "company", "television", "quiet"])
        scripts += [Script((long,), room=room), Script((long,), hushed=True)][: rng.choice([1, 1, 2])]
        return rng.sample(scripts, len(scripts))

    def _brief(self, rng: random.Random) -> Script:
        """Instructions to answer from, beside the home's tools, the application's or none."""
        script, kind = brief(self._vocabulary, self.sentences, rng), rng.random()
        other = self._foreign.aside(rng) if kind < 0.25 else Script((), tools=(NO_TOOLS,) * (kind < 0.6))
        usual = self._draw(rng, (*CHAT, *(() if other.tools else ("commands",))).__contains__).exchanges
        exchanges, at = list(script.exchanges), rng.randrange(3)
        exchanges[at:at] = other.exchanges or (() if re.search("(?i)name|bothways", repr(usual)) else usual)
        return Script(tuple(exchanges), script.instructions, other.tools)

    def _long(self, rng: random.Random) -> Exchange:
        return self._draw(rng, ("long", "stories").__contains__).exchanges[0]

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

    def _barge_in(self, rng: random.Random, long: Exchange | None = None, own_tools: float = 0.4) -> Script:
        """A request over a long reply. One that a tool meets must be told from one that only sounds like it."""
        kind, tools = rng.random(), self._foreign.aside(rng) if rng.random() < own_tools else Script(())
        if tools.tools:
            request = tools.exchanges[0]
        elif kind < 0.5:
            request = side_request(rng)
        else:
            others = ("wishes", "impossible") if kind < 0.64 else (*CHAT, "long", "unknown", "remarks")
            request = self._draw(rng, others.__contains__).exchanges[0]
        return Script((long or self._long(rng), replace(request, barges_in=True)), tools=tools.tools)

    def _with_backend(self, rng: random.Random) -> Script:
        """Hard questions, or all of any substance, are handed over. Small talk and quick calls are not."""
        mode: Delegates = "all" if rng.random() < 0.4 else "hard"
        own = self._foreign.aside(rng) if rng.random() < 0.25 else Script(())
        exchanges = [e if e.calls else delegated(e, rng) for e in own.exchanges]
        for _ in range(rng.randint(1, 2)):
            handed = rng.random() < 0.6
            kept = {"smalltalk", "facts", *(() if own.tools else ("commands",))}.difference(DELEGATED[mode])
            name = rng.choice([name for name in self._sources if name in (DELEGATED[mode] if handed else kept)])
            first = self._sources[name][1](rng).exchanges[0]
            exchanges.append(delegated(first, rng) if handed else first)
        rng.shuffle(exchanges)
        return Script(tuple(exchanges), tools=own.tools, backend=mode)

    def _unfinished(self, rng: random.Random) -> Exchange:
        while True:
            words = plain(self._draw(rng, ("smalltalk", "facts", "commands").__contains__).exchanges[0].user).split()
            if ends := [index for index, word in enumerate(words[:-1]) if word in LOOSE_ENDS]:
                return Exchange(" ".join(words[: rng.choice(ends) + 1]), "Go on, I'm listening.", unfinished=True)

    def _announcement(self, rng: random.Random) -> Exchange:
        """The application has something to pass on."""
        text = self._draw(rng, ("facts", "commands").__contains__).exchanges[0].reply
        text = expand(NEWS, rng) if rng.random() < 0.25 else text
        return Exchange(text, text, channel="prompt")


def _some_typed(exchanges: Sequence[Exchange], rng: random.Random) -> tuple[Exchange, ...]:
    return tuple(
        replace(e, channel="typed")
        if e.channel == "speech" and not (e.trace or e.unfinished) and rng.random() < TYPED_SHARE
        else e
        for e in exchanges
    )
