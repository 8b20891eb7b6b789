"""Conversations about the built-in tools. Their results come from running a home in a random state."""

import random
import re
import zlib
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from bothways.data.script import Exchange, Script, ToolUse
from bothways.data.templates import SLOT, capitalized, expand, lines, load, sentence, spoken_number, uncapitalized
from bothways.tools.home import COLORS, ROOMS, Home, Light

HELD_OUT_SHARE = 0.08
CORE_TEMPLATES = 3
"""A pattern's first templates are its commonest phrasings, which are never held out."""

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Pattern:
    """Ways to say one thing. `commands.toml` explains the fields."""

    say: str
    tool: str = ""
    fixed: Arguments = field(default_factory=dict)
    weight: float = 1
    reply: str = ""
    answer: str = ""
    after: list[str] = field(default_factory=list)
    when: Arguments = field(default_factory=dict)
    keep: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Request:
    text: str
    tool: str
    arguments: Arguments


def command_script(rng: random.Random, held_out: bool = False) -> Script:
    """One to three exchanges. With `held_out`, they open with templates that training never sees."""
    talk = _Conversation(rng, held_out)
    length = rng.choices((1, 2, 3), (55, 35, 10))[0]
    openings = talk.single, talk.several, talk.corrected, talk.incomplete, talk.offer, talk.near_miss
    while len(talk.exchanges) < length:
        if not (rng.random() < 0.7 and talk.follow_up()):
            room_for_two = len(talk.exchanges) < 2
            rng.choices(openings, (52, 12, 9, 7 * room_for_two, 5 * room_for_two, 15))[0]()
    return Script(tuple(talk.exchanges))


def side_request(rng: random.Random, held_out: bool = False) -> Exchange:
    """One self-contained command, as said while the assistant is talking about something else."""
    talk = _Conversation(rng, held_out)
    talk.single()
    return talk.exchanges[0]


@cache
def templates(say: str, held_out: bool) -> list[str]:
    """One side of a pattern's templates. A pattern with only a handful holds none out."""
    everything = lines(say)
    ranked = sorted(everything[CORE_TEMPLATES:], key=lambda template: zlib.crc32(template.encode()))
    held = ranked[: round(HELD_OUT_SHARE * len(everything))]
    return [template for template in everything if (template in held) == held_out]


@cache
def patterns(kind: str) -> list[Pattern]:
    return [Pattern(**entry) for entry in load("commands")[kind]]


class _Conversation:
    def __init__(self, rng: random.Random, held_out: bool) -> None:
        self.rng, self.held_out = rng, held_out
        self.exchanges: list[Exchange] = []
        self.now = datetime(2025, 1, 1) + timedelta(minutes=rng.randrange(4 * 365 * 24 * 60))
        self.home = home = Home(lambda: self.now)
        lit = rng.choice((0, 0.2, 0.5, 0.5, 1))
        home.lights = {room: Light(rng.random() < lit, rng.randrange(30, 101, 10)) for room in ROOMS}
        home.degrees = rng.choice((rng.randint(16, 26), rng.randint(62, 78)))
        home.volume = rng.randrange(10, 95, 5)
        home.playing = rng.random() < 0.75
        home.music = expand("(music|<genre>|<artist>)", rng)
        home.items = list(dict.fromkeys(expand("<grocery>", rng) for _ in range(rng.randint(0, 3))))
        if rng.random() < 0.7:
            home.timer_end = self.now + timedelta(seconds=rng.randint(5, rng.choice((90, 900, 900, 7200))))

    def single(self) -> None:
        request = self._request(self._pattern("command"))
        self._act(sentence(request.text, self.rng), request)

    def several(self) -> None:
        requests: list[Request] = []
        count = self.rng.choice((2, 2, 2, 3))
        while len(requests) < count:
            request = self._request(self._pattern("command"))
            joinable = request.text[0].islower() or request.text.startswith(("What", "How"))
            if joinable and not any(_clash(request, earlier) for earlier in requests):
                requests.append(request)
        text = requests[0].text
        for request in requests[1:]:
            joint = "(and|and|and|and then|and also|then|also)" if request is requests[-1] else "(and|then||)"
            text += ", " + expand(joint, self.rng) + " " + uncapitalized(request.text)
        self._act(sentence(" ".join(text.split()), self.rng), *requests)

    def corrected(self) -> None:
        slots: list[str] = []
        while not slots:
            pattern = self._pattern("command")
            template = self._template(pattern)
            slots = SLOT.findall(template)
        slot = self.rng.choice(slots)
        first = self._slot(slot)
        while (second := self._slot(slot))[1] == first[1]:
            pass
        repair = expand("<repair>", self.rng)
        if slot in ("number", "other") or template.endswith(f"{{{slot}}}") or self.rng.random() < 0.4:
            request = self._fill(pattern, template, {slot: (f"{first[0]}, {repair}, {second[0]}", second[1])})
        else:
            request = self._fill(pattern, template, {slot: (first[0], second[1])})
            request = replace(request, text=f"{request.text}, {repair}, {'the ' * (slot == 'room')}{second[0]}")
        self._act(sentence(request.text, self.rng), request)

    def incomplete(self) -> None:
        pattern = self._pattern("incomplete")
        request = self._request(pattern)
        self.exchanges.append(Exchange(sentence(request.text, self.rng), pattern.reply))
        if self.rng.random() < 0.1:
            self.exchanges.append(Exchange(expand("<never_mind>", self.rng), "No problem."))
            return
        answer = self._fill(replace(pattern, fixed=request.arguments), expand(pattern.answer, self.rng), {})
        self._act(capitalized(answer.text) + ".", answer)

    def offer(self) -> None:
        pattern = self._pattern("offer")
        request = self._request(pattern)
        self.exchanges.append(Exchange(request.text + ".", pattern.reply))
        if self.rng.random() < 0.6:
            self._act(expand("<yes>", self.rng), request)
        else:
            self.exchanges.append(Exchange(expand("<no>", self.rng), "Okay, I won't."))

    def near_miss(self) -> None:
        pattern = self._pattern("near_miss")
        template = self._template(pattern)
        values = {slot: self._slot(slot) for slot in SLOT.findall(template)}
        text = self._fill(pattern, template, values).text
        reply = expand(pattern.reply, self.rng).format_map({slot: value[0] for slot, value in values.items()})
        self.exchanges.append(Exchange(sentence(text, self.rng) if reply.startswith("Sorry") else text + ".", reply))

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
            and all(key in known and value in ("*", known[key]) for key, value in pattern.when.items())
        ]
        if not fitting:
            return False
        pattern = self._choose(fitting)
        kept = {key: last.arguments[key] for key in pattern.keep if key in last.arguments}
        if "answer" in pattern.keep:
            kept["a"] = last.output["answer"]
        request = self._request(replace(pattern, tool=pattern.tool or last.name, fixed=kept | pattern.fixed))
        if pattern.reply:
            self.exchanges.append(Exchange(request.text, expand(pattern.reply, self.rng).format_map(last.output)))
        elif SLOT.search(pattern.say) and (request.tool, request.arguments) == (last.name, last.arguments):
            return False
        else:
            self._act(sentence(request.text, self.rng), request)
        return True

    def _pattern(self, kind: str) -> Pattern:
        return self._choose([pattern for pattern in patterns(kind) if templates(pattern.say, self.held_out)])

    def _choose(self, among: list[Pattern]) -> Pattern:
        return self.rng.choices(among, [pattern.weight for pattern in among])[0]

    def _template(self, pattern: Pattern) -> str:
        return expand(self.rng.choice(templates(pattern.say, self.held_out) or lines(pattern.say)), self.rng)

    def _request(self, pattern: Pattern) -> Request:
        return self._fill(pattern, self._template(pattern), {})

    def _fill(self, pattern: Pattern, template: str, given: dict[str, tuple[str, Arguments]]) -> Request:
        values = {slot: given.get(slot) or self._slot(slot) for slot in SLOT.findall(template)}
        arguments = pattern.fixed | {key: value for _, part in values.values() for key, value in part.items()}
        order = load("commands")["tools"][pattern.tool]["arguments"] if pattern.tool else []
        text = SLOT.sub(lambda slot: values[slot[1]][0], template)
        text = re.sub(r"(?<=[a-z])%", " percent", text)
        return Request(text, pattern.tool, {key: arguments[key] for key in order if key in arguments})

    def _slot(self, slot: str) -> tuple[str, Arguments]:
        """What is said for a slot, and the arguments that it sets."""
        rng = self.rng
        wild = rng.random() < 0.05
        key: str
        value: Any
        match slot:
            case "duration":
                return self._duration()
            case "operation":
                spoken, value = rng.choice(list(load("commands")["operations"].items()))
                return spoken, {"operation": value}
            case "room" | "color":
                key, value = slot, rng.choice(COLORS if slot == "color" else (*ROOMS, *ROOMS[:3]))
            case "degrees":
                usual = rng.choice((rng.randint(15, 28), rng.randint(60, 80)))
                key, value = slot, rng.choice((5, 40, 45, 95, 100, 120, 200)) if wild else usual
            case "step":
                key, value = "degrees", rng.randint(2, 5)
            case "level":
                usual = rng.choice((rng.randrange(10, 101, 10), rng.randrange(5, 101, 5), rng.randint(1, 99)))
                key, value = slot, rng.choice((110, 120, 150, 200)) if wild else usual
            case "number":
                key, value = "a", rng.randint(1, rng.choice((12, 30, 100, 100, 1000)))
            case "other":
                key, value = "b", 0 if wild else rng.randint(2, rng.choice((9, 12, 30, 100)))
            case "minutes":
                key, value = slot, rng.randint(2, 45)
            case _:
                key, value = slot, expand(f"<{slot}>", rng)
        return (spoken_number(value, rng) if isinstance(value, int) else value), {key: value}

    def _duration(self) -> tuple[str, Arguments]:
        rng = self.rng
        if rng.random() < 0.12:
            return rng.choice(list(load("commands")["durations"].items()))
        shapes = "minutes", "seconds", "hours", "hours minutes", "minutes seconds"
        counts = {
            "hours": rng.choice((1, 1, 2, 2, 3, 4, 6, 8, 12, 36)),
            "minutes": rng.choice((rng.randint(1, 20), rng.randrange(5, 60, 5), rng.randint(1, 59))),
            "seconds": rng.choice((10, 15, 20, 30, 45, rng.randint(2, 59))),
        }
        units = rng.choices(shapes, (66, 14, 8, 6, 6))[0].split()
        said = [f"{spoken_number(counts[unit], rng)} {unit[:-1] if counts[unit] == 1 else unit}" for unit in units]
        return rng.choice((" and ", " ")).join(said), {unit: counts[unit] for unit in units}

    def _act(self, text: str, *requests: Request) -> None:
        calls = tuple(self._run(request) for request in requests)
        first, *rest = (_report(call) for call in calls)
        reply = capitalized(first if calls[0].ok else f"sorry, {first}")
        for call, clause in zip(calls[1:], rest, strict=True):
            reply += f", {'but ' if not call.ok else 'and ' if call is calls[-1] else ''}{clause}"
        asks = all(call.name.startswith("get_") or call.name == "calculate" for call in calls)
        self.exchanges.append(Exchange(text, reply + ".", calls, asks))
        self.now += timedelta(seconds=self.rng.randint(3, 9))

    def _run(self, request: Request) -> ToolUse:
        plan = load("commands")["tools"][request.tool]["plan"]
        try:
            output = getattr(self.home, request.tool)(**request.arguments)
        except ValueError as error:
            return ToolUse(plan, request.tool, request.arguments, False, {"error": str(error)})
        return ToolUse(plan, request.tool, request.arguments, True, output)


def _clash(a: Request, b: Request) -> bool:
    """Whether two requests make no sense in one sentence: they concern the same thing."""
    subject_a, subject_b = (load("commands")["tools"][request.tool]["subject"] for request in (a, b))
    rooms = {a.arguments.get("room"), b.arguments.get("room")}
    return subject_a == subject_b and (len(rooms) == 1 or None in rooms)


def _report(call: ToolUse) -> str:
    """What happened, as a clause."""
    if not call.ok:
        return call.output["error"]
    if "rooms" in call.output:
        return f"the lights are on in {call.output['rooms']} rooms"
    return " ".join(load("commands")["tools"][call.name]["report"].format_map({"room": ""} | call.output).split())
