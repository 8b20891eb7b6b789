"""Conversations about the built-in tools. Their results come from running a home in a random state."""

import random
import re
from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import zip_longest

from bothways.data.phrasing import Pattern, Phrasing, Request, Value, argument_names, patterns, table
from bothways.data.script import Exchange, Script, ToolUse
from bothways.data.templates import SLOT, capitalized, expand, lines, sentence, uncapitalized
from bothways.tools.home import NEED_A_YES, Home
from bothways.tools.home.car import TIRES
from bothways.tools.home.locks import DOORS, door_name
from bothways.tools.home.rooms import ROOMS, Light
from bothways.tools.ledger import NEEDS_YES

LOOKS_UP = ("get_", "find_", "calculate")
_END = "^"
"""Marks the last word of each request in a sentence, until the sentence is final and its words can be counted."""


def command_script(rng: random.Random, held_out: bool = False) -> Script:
    """One to four exchanges. With `held_out`, they open with templates that training never sees."""
    talk = _Conversation(rng, held_out)
    length = rng.choices((1, 2, 3), (55, 35, 10))[0]
    short = {
        talk.single: 38,
        talk.several: 20,
        talk.elliptical: 4,
        talk.listing: 2.5,
        talk.chain: 3,
        talk.corrected: 7,
        talk.near_miss: 20,
    }
    long = {talk.corrected_later: 3.5, talk.incomplete: 5, talk.offer: 2.5}
    while len(talk.exchanges) < length:
        if not (rng.random() < 0.7 and talk.follow_up()):
            openings = {**short, **long} if len(talk.exchanges) < 2 else short
            rng.choices(list(openings), list(openings.values()))[0]()
    return Script(tuple(talk.exchanges))


def side_request(rng: random.Random, held_out: bool = False) -> Exchange:
    """One self-contained command, as said while the assistant is talking about something else."""
    talk = _Conversation(rng, held_out)
    request = talk.at_once()
    talk.act(request.text, request)
    return talk.exchanges[0]


def several_request(rng: random.Random, held_out: bool = False) -> Exchange:
    """Two or three commands in one sentence."""
    talk = _Conversation(rng, held_out)
    (talk.several if rng.random() < 0.83 else talk.elliptical)()
    return talk.exchanges[0]


def drilled_request(rng: random.Random) -> Exchange:
    """One of the commands and near misses that are too rare to be learned otherwise."""
    talk = _Conversation(rng, held_out=False)
    talk.rare()
    return talk.exchanges[0]


class _Conversation:
    def __init__(self, rng: random.Random, held_out: bool) -> None:
        self.rng, self.words = rng, Phrasing(rng, held_out)
        self.exchanges: list[Exchange] = []
        self.now = datetime(2025, 1, 1) + timedelta(minutes=rng.randrange(4 * 365 * 24 * 60))
        self.home = home = Home(lambda: self.now)
        lit = rng.choice((0, 0.2, 0.5, 0.5, 1))
        home.lights = {room: Light(rng.random() < lit, rng.randrange(30, 101, 10)) for room in ROOMS}
        home.locked = {door: rng.random() < 0.7 for door in DOORS}
        home.degrees = rng.choice((rng.randint(16, 26), rng.randint(62, 78)))
        home.fan, home.fuel_percent, home.town = rng.randint(1, 6), rng.randint(4, 100), rng.getrandbits(32)
        home.tires = dict.fromkeys(TIRES, rng.randint(32, 38))
        home.tires[rng.choice(TIRES)] -= rng.choice((0, rng.randint(2, 9)))
        for seat in home.seats.values():
            seat.heating, seat.cooling = rng.choice(((0, 0), (1, 0), (2, 0), (0, 2)))
            seat.slide = rng.randint(-5, 5)
        home.volume, home.track = rng.randrange(10, 95, 5), rng.choice((1, 2, rng.randint(2, 12)))
        home.playing = rng.random() < 0.8
        home.music = expand("(music|<song>|<song> by <artist>|<genre>|<artist>)", rng)
        home.items = list(dict.fromkeys(expand("<grocery>", rng) for _ in range(rng.randint(0, 3))))
        if rng.random() < 0.7:
            home.timer_end = self.now + timedelta(seconds=rng.randint(5, rng.choice((90, 900, 900, 7200))))
        if rng.random() < 0.8:
            home.set_alarm(rng.randint(5, 9))
        if rng.random() < 0.85:
            home.navigate(expand("<destination>", rng))

    # Openings.

    def single(self) -> None:
        request = self.words.request(self.words.pattern("command"))
        self.act(request.text, request)

    def rare(self) -> None:
        pattern = self.rng.choice([each for each in (*patterns("command"), *patterns("near_miss")) if each.drilled])
        if pattern.tool:
            self.act((request := self.words.request(pattern)).text, request)
        else:
            self.near_miss(pattern)

    def several(self) -> None:
        requests: list[Request] = []
        count = self.rng.choice((2, 2, 2, 3))
        while len(requests) < count:
            request = self.at_once()
            joinable = "," not in request.text and (request.text[0].islower() or self.rng.random() < 0.5)
            if joinable and not any(_clash(request, earlier) for earlier in requests):
                requests.append(request)
        text, comma = requests[0].text, self.rng.choice((",", ""))
        for request in requests[1:]:
            last = "(and|and|and|and|and|and then|and also|then|also|oh and|plus|)"
            joint = expand(last if request is requests[-1] else "(and|then||)", self.rng)
            clause = request.text if re.match(r"I\b|[A-Z]{2}", request.text) else uncapitalized(request.text)
            text += f"{_END}{comma if joint.startswith('and') else ','} {joint} {clause}"
        self.act(" ".join(text.split()), *requests)

    def elliptical(self) -> None:
        """One verb for several things: "turn on the lights and the wipers"."""
        verbs = self.words.choose(patterns("thing")).verbs
        verb, value = self.rng.choice(list(table("verbs")[verbs].items()))
        requests: list[Request] = []
        count = self.rng.choice((2, 2, 2, 3))
        while len(requests) < count:
            thing = self.words.choose([thing for thing in patterns("thing") if thing.verbs == verbs])
            request = self.words.request(replace(thing, fixed={argument_names(thing.tool)[0]: value}))
            if not any(_clash(request, earlier) for earlier in requests):
                requests.append(request)
        first = ", ".join(request.text + _END for request in requests[:-1])
        self.act(expand(f"{verb} {first} and {requests[-1].text} (|||too|as well)", self.rng), *requests)

    def listing(self) -> None:
        """Several things for the list, with nothing but a comma between some, which the ear does not give."""
        items = [expand("<item>", self.rng) for _ in range(self.rng.choice((2, 3, 3)))]
        said = f"{', '.join(items[:-1])} and {items[-1]}"
        text = expand(f"(add {said} to <list>|put {said} on <list>|We need {said})", self.rng)
        self.act(text, *(Request("", "add_item", {"item": item}) for item in items))

    def chain(self) -> None:
        """A request whose second call needs a value from the result of its first."""
        pattern = self.words.pattern("chain")
        request = self.words.request(pattern)
        calls = [self._run(request)]
        if calls[0].ok:
            arguments = {name: calls[0].output[key] for name, key in pattern.passes.items()}
            calls.append(replace(self._run(Request("", pattern.then, arguments)), chained=True))
        self.exchanges.append(Exchange(sentence(request.text, self.rng), _reply(calls[-1:]), tuple(calls)))

    def corrected(self) -> None:
        pattern, template, slot, first, second = self._slip()
        repair = expand("<repair>", self.rng)
        if slot in ("number", "operation", "other") or template.endswith(f"{{{slot}}}") or self.rng.random() < 0.4:
            request = self.words.fill(pattern, template, {slot: (f"{first[0]}, {repair}, {second[0]}", second[1])})
            self.act(request.text, request)
        else:
            request = self.words.fill(pattern, template, {slot: (first[0], second[1])})
            self.act(f"{request.text}, {repair}, {self.words.alone(slot, second)}", request)

    def corrected_later(self) -> None:
        """A request that is carried out, and put right in the next turn."""
        while True:
            pattern, template, slot, first, second = self._slip()
            if pattern.tool not in (*NEED_A_YES, "calculate") and not table("tools")[pattern.tool].get("adds"):
                break
        values = self.words.values(template)
        wrong, right = (self.words.fill(pattern, template, values | {slot: value}) for value in (first, second))
        self.act(wrong.text, wrong)
        self._answer(_stopped(f"{expand('<correction>', self.rng)} {self.words.alone(slot, second)}"), right)

    def incomplete(self) -> None:
        pattern = self.words.pattern("incomplete")
        request = self.words.request(pattern)
        self.exchanges.append(Exchange(sentence(request.text, self.rng), pattern.reply))
        if self.rng.random() < 0.1:
            self.exchanges.append(Exchange(expand("<never_mind>", self.rng), "No problem."))
            return
        answer = self.words.fill(replace(pattern, fixed=request.arguments), expand(pattern.answer, self.rng), {})
        self._answer(_stopped(answer.text), answer)

    def offer(self) -> None:
        pattern = self.words.pattern("offer")
        request = self.words.request(pattern)
        self.exchanges.append(Exchange(request.text + ".", pattern.reply))
        if self.rng.random() < 0.6:
            self._answer(expand("<yes>", self.rng), request)
        else:
            self.exchanges.append(Exchange(expand("<no>", self.rng), "Okay, I won't."))

    def near_miss(self, pattern: Pattern | None = None) -> None:
        pattern = pattern or self.words.pattern("near_miss")
        template = self.words.template(pattern)
        values = self.words.values(template)
        text = self.words.fill(pattern, template, values).text
        reply = expand(pattern.reply, self.rng).format_map({slot: value[0] for slot, value in values.items()})
        asked = reply.startswith("Sorry") or text.startswith(("How", "What", "Why", "When", "Should", "Would", "Is"))
        self.exchanges.append(Exchange(sentence(text, self.rng) if asked else _stopped(text), reply))

    def follow_up(self) -> bool:
        """Add an exchange that leans on the last one, if any can."""
        calls = self.exchanges[-1].calls if self.exchanges else ()
        if len(calls) != 1 or not calls[0].ok:
            return False
        last = calls[0]
        known = last.output | last.arguments
        fitting = [
            pattern
            for pattern in patterns("follow_up")
            if last.name in pattern.after
            and last.arguments.keys() >= set(pattern.needs)
            and all(key in known and value in ("*", known[key]) for key, value in pattern.when.items())
        ]
        if not fitting:
            return False
        pattern = self.words.choose(fitting)
        kept = {key: last.arguments[key] for key in pattern.keep if key in last.arguments}
        kept |= {name: last.output[key] for name, key in pattern.passes.items()}
        request = self.words.request(replace(pattern, tool=pattern.tool or last.name, fixed=kept | pattern.fixed))
        if pattern.reply:
            self.exchanges.append(Exchange(request.text, expand(pattern.reply, self.rng).format_map(last.output)))
        elif SLOT.search(pattern.say) and (request.tool, request.arguments) == (last.name, last.arguments):
            return False
        else:
            self.act(request.text, request)
        return True

    # Their parts.

    def at_once(self) -> Request:
        """A command that runs without a spoken yes."""
        while (pattern := self.words.pattern("command")).tool in NEED_A_YES:
            pass
        return self.words.request(pattern)

    def act(self, text: str, *requests: Request) -> None:
        """Say `text` as a sentence, and carry out its requests."""
        text = sentence(text, self.rng).replace("..", ".")
        if requests[0].tool not in NEED_A_YES:
            self._answer(text, *requests)
            return
        [request] = requests
        held = ToolUse(table("tools")[request.tool]["plan"], request.tool, request.arguments, False, NEEDS_YES)
        door = f"the {door_name(request.arguments['door'])}" if request.arguments else "all the doors"
        self.exchanges.append(Exchange(text, f"Unlock {door}, are you sure?", (held,)))
        if self.rng.random() < 0.65:
            self._answer(expand("<sure>", self.rng), request)
        else:
            self.exchanges.append(Exchange(expand("<unsure>", self.rng), "Okay, I won't."))

    def _slip(self) -> tuple[Pattern, str, str, Value, Value]:
        """A template, one of its slots, a value said by mistake and the one that was meant."""
        slots: list[str] = []
        while not slots:
            pattern = self.words.pattern("command")
            template = self.words.template(pattern)
            slots = SLOT.findall(template)
        slot = self.rng.choice(slots)
        first = self.words.slot(slot)
        # "Seven pm, no, eight" leaves the half of the day in doubt.
        while (second := self.words.slot(slot))[1] == first[1] or "period" in first[1].keys() - second[1].keys():
            pass
        return pattern, template, slot, first, second

    def _answer(self, text: str, *requests: Request) -> None:
        ends = [count for count, word in enumerate(text.split(), 1) if _END in word]
        calls = [replace(self._run(ask), after_words=end) for ask, end in zip_longest(requests, ends)]
        asks = all(call.name.startswith(LOOKS_UP) for call in calls)
        self.exchanges.append(Exchange(text.replace(_END, ""), _reply(calls), tuple(calls), asks))
        self.now += timedelta(seconds=self.rng.randint(3, 9))

    def _run(self, request: Request) -> ToolUse:
        plan = table("tools")[request.tool]["plan"]
        if request.tool == "remove_item" and self.rng.random() < 0.85:
            self.home.add_item(**request.arguments)
        try:
            output = getattr(self.home, request.tool)(**request.arguments)
        except ValueError as error:
            return ToolUse(plan, request.tool, request.arguments, False, {"error": str(error)})
        return ToolUse(plan, request.tool, request.arguments, True, output)


def _clash(a: Request, b: Request) -> bool:
    """Whether two requests make no sense in one sentence: they concern the same thing."""
    subject_a, subject_b = (table("tools")[request.tool]["subject"] for request in (a, b))
    rooms = {a.arguments.get("room"), b.arguments.get("room")}
    return subject_a == subject_b and (len(rooms) == 1 or None in rooms)


def _stopped(text: str) -> str:
    return capitalized(text).removesuffix(".") + "."


def _reply(calls: list[ToolUse]) -> str:
    """What happened. Three changes that all worked are not listed, which would take longer than asking for them."""
    if len(calls) == 3 and all(call.ok and not call.name.startswith(LOOKS_UP) for call in calls):
        return "All three are done."
    first, *rest = (_report(call) for call in calls)
    reply = capitalized(first if calls[0].ok else f"sorry, {first}")
    for before, call, clause in zip(calls, calls[1:], rest, strict=False):
        reply += f", {'but ' if call.ok != before.ok else 'and ' if call is calls[-1] else ''}{clause}"
    return reply + "."


def _report(call: ToolUse) -> str:
    """What happened, as a clause."""
    if not call.ok:
        return call.output["error"]
    forms = lines(table("tools")[call.name]["report"])
    form = next(form for form in forms if call.output.keys() <= set(SLOT.findall(form)))
    return " ".join(form.format_map(defaultdict(str, call.output)).split())
