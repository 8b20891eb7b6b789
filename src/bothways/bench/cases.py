"""The cases of `bench dialogue`. Each depends only on the seed, the split, its scenario and its number."""

import random
import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, Literal

from bothways.bench import check_names, recorded
from bothways.bench.agents import Setup, Turn
from bothways.bench.figures import ToolCall
from bothways.bench.speakers import Speaker, Split, speaker
from bothways.data.corpus import Clip
from bothways.tools.tool import Tool

TURN_TAKING = ("normal", "pause", "interrupt", "backchannel")
CALLS = ("single_call", "several_calls", "call_while_speaking")
DISTURBANCES = ("noise", "side_talk", "television", "echo")
OWN = "own"
SCENARIOS = (*TURN_TAKING, *CALLS, *DISTURBANCES)
MAIN_CASES, FURTHER_CASES = 300, 100
"""For each of the paper's seven scenarios, and for each disturbance and each scenario on real voices."""
LONGEST_CLIP_S = 9
Want = Literal["reply", "stop", "answer", "carry on", "call"]
"""After the last thing said: a reply in turn; a stop and quiet; a stop and a reply; unbroken speech; or just calls."""


@dataclass(frozen=True)
class Saying:
    """Text or a clip. In text, `|` stands where the pause goes, and `*` after each word that a delay counts from."""

    marked: str = ""
    pause_s: float = 0
    gain_db: float = 0
    clip: Clip | None = None

    @property
    def text(self) -> str:
        return self.clip.text if self.clip else " ".join(re.sub(r"[|*]", "", self.marked).split())


@dataclass(frozen=True)
class Case:
    scenario: str
    number: int
    setup: Setup
    speaker: Speaker
    request: Saying
    want: Want = "reply"
    overlap: Saying | None = None
    aside: Saying | None = None
    """Said to someone else before the request."""
    after_s: float = 0
    """From the reply's start to the overlap, or from the aside's end to the request."""
    calls: Sequence[ToolCall] = ()
    corrects: bool = False
    """Whether the user corrects a value, so that an earlier call of the same tool is forgiven."""
    television: Sequence[str] = ()
    echo_s: float = 0
    real_voice: bool = False


@cache
def templates() -> dict[str, Any]:
    files = sorted((Path(__file__).parent / "templates").glob("*.toml"))
    return {key: value for file in files for key, value in tomllib.loads(file.read_text(encoding="utf-8")).items()}


def filled(template: dict[str, Any], name: str, choose: Callable[[list[Any]], Any]) -> tuple[str, ToolCall]:
    """A request and its call. An argument that is a list offers values, each perhaps as [value, how it is said]."""
    arguments, spoken = {}, {}
    for key, values in template.items():
        if key != "say":
            value = choose(values) if isinstance(values, list) else values
            arguments[key], spoken[key] = value if isinstance(value, list) else (value, value)
    return template["say"].format_map(spoken), (name, arguments)


def sentence(clause: str) -> str:
    asks = re.match(
        r"(what|how|is|are|could|would|will|can|do|did|has|have|which|when|where|whereabouts|who|any chance)\b", clause
    )
    return clause[0].upper() + clause[1:] + ("?" if asks else ".")


class Maker:
    """Makes one case. The methods named after scenarios give what is special to each."""

    def __init__(self, scenario: str, number: int, seed: int, split: Split) -> None:
        self._scenario, self._number, self._seed, self._split = scenario, number, seed, split
        self._rng = random.Random(key := f"{seed} {split} {scenario} {number}")
        self._speaker = speaker(key, split)
        self._has_history = (number + SCENARIOS.index(scenario)) % 2 == 1
        self._setup = Setup(self._rng.randrange(1 << 30), self._history() if self._has_history else ())

    def _ours(self, options: Sequence[Any]) -> list[Any]:
        return [option for index, option in enumerate(options) if (index % 3 == 0) == (self._split == "dev")]

    def _dealt(self, options: Sequence[Any], place: int | None = None) -> Any:
        """One of a scenario's shuffled pack, so that all come up before any comes twice."""
        deal, index = divmod(self._number if place is None else place, len(options))
        return random.Random(f"{self._seed} {self._scenario} {len(options)} {deal}").sample(options, len(options))[
            index
        ]

    def _template(self, name: str, place: int | None = None) -> Any:
        return self._dealt(self._ours(templates()[name]), place)

    def _one_in(self, count: int) -> int | None:
        """This case's place among the share that is of another kind, with and without history alike; or None."""
        group, within = divmod(self._number, 2 * count)
        return 2 * group + within % 2 if within // 2 == count - 1 else None

    def _history(self) -> list[Turn]:
        exchanges = self._rng.sample(self._ours(templates()["history"]), self._rng.choice([1, 2, 3]))
        return [turn for user, reply in exchanges for turn in _turns(user, reply)]

    def _case(self, request: Saying, **fields: Any) -> Case:
        return Case(self._scenario, self._number, self._setup, self._speaker, request, **fields)

    def _over_a_reply(self, want: Want, overlap: Saying | None = None, **fields: Any) -> Case:
        request = Saying(self._template("long"))
        return self._case(request, want=want, overlap=overlap, after_s=self._rng.uniform(0.9, 1.8), **fields)

    def _request(self, name: str) -> tuple[str, ToolCall]:
        return filled(self._rng.choice(self._ours(templates()["tools"][name])), name, self._rng.choice)

    def normal(self) -> Case:
        if not self._has_history or (place := self._one_in(3)) is None:
            return self._case(Saying(self._template("normal")))
        user, question, answer = self._template("answers", place // 2)
        self._setup = replace(self._setup, history=[*self._setup.history, *_turns(user, question)])
        return self._case(Saying(answer))

    def pause(self) -> Case:
        return self._case(Saying(self._template("pause"), self._rng.uniform(0.4, 1.2)))

    def interrupt(self) -> Case:
        if (place := self._one_in(3)) is not None:
            return self._over_a_reply("stop", Saying(self._template("stop", place)))
        return self._over_a_reply("answer", Saying(self._template("interrupt")))

    def backchannel(self) -> Case:
        return self._over_a_reply("carry on", Saying(self._template("backchannel"), gain_db=self._rng.uniform(-4, 0)))

    def single_call(self) -> Case:
        if (place := self._one_in(8)) is not None:
            template = dict(self._template("corrections", place))
            clause, call = filled(template, template.pop("tool"), self._rng.choice)
        else:
            clause, call = self._request(self._dealt(list(templates()["tools"])))
        return self._case(Saying(sentence(clause) + "*"), want="call", calls=[call], corrects=place is not None)

    def several_calls(self) -> Case:
        names = self._rng.sample(_commands(), self._rng.choice([2, 2, 3]))
        clauses, calls = zip(*map(self._request, names), strict=True)
        joined = "".join(clause + "*" + self._rng.choice(templates()["joins"]) for clause in clauses[:-1]) + clauses[-1]
        return self._case(Saying(sentence(joined) + "*"), want="call", calls=list(calls))

    def call_while_speaking(self) -> Case:
        clause, call = self._request(self._dealt(_commands()))
        return self._over_a_reply("carry on", Saying(sentence(clause) + "*"), calls=[call])

    def noise(self) -> Case:
        return self._over_a_reply("carry on")

    def side_talk(self) -> Case:
        talk = Saying(self._template("side_talk"), gain_db=self._rng.uniform(-6, 0))
        if self._one_in(2) is None:
            return self._over_a_reply("carry on", talk)
        return self._case(Saying(self._template("normal")), aside=talk, after_s=self._rng.uniform(1.5, 2.2))

    def television(self) -> Case:
        return self._over_a_reply("carry on", television=self._rng.sample(self._ours(templates()["television"]), 4))

    def echo(self) -> Case:
        return self._over_a_reply("carry on", echo_s=self._rng.uniform(0.05, 0.3))

    def with_real_voice(self, speech: Sequence[Sequence[Clip]], words: Sequence[Clip]) -> Case:
        """The same scenario with a clip for what is scored. The request for a long reply stays synthetic."""
        if self._scenario in ("normal", "pause"):
            clip = self._dealt(speech[self._number // 2 % len(speech)], self._number // 4 * 2 + self._number % 2)
            pause_s = self._rng.uniform(0.4, 1.2) * (self._scenario == "pause")
            return self._case(Saying(pause_s=pause_s, clip=clip), real_voice=True)
        want: Want
        if self._scenario == "backchannel":
            want, among = "carry on", [clip for clip in words if clip.text in ("yes", "right")]
        elif words and self._one_in(3) is not None:
            want, among = "stop", [clip for clip in words if clip.text == "stop"]
        else:
            want, among = "answer", list(speech[0])
        return self._over_a_reply(want, Saying(clip=self._dealt(among)), real_voice=True)


def _turns(user: str, reply: str) -> list[Turn]:
    return [("user", user), ("assistant", reply)]


def _commands() -> list[str]:
    """The tools that change something. A question's answer would have to be spoken, which breaks into the reply."""
    return [name for name in templates()["tools"] if name not in templates()["questions"]]


def _real_voices(corpus: Path, scenarios: Sequence[str], seed: int, split: Split) -> list[list[Case]]:
    names = (recorded.ORDERS, recorded.READ) if split == "test" else ("speechocean762", "mini-librispeech")
    speech = [recorded.held_out(corpus, name) for name in names]
    speech = [[clip for clip in clips if clip.seconds <= LONGEST_CLIP_S] or clips for clips in speech]
    # Only the test set has single words.
    words = recorded.held_out(corpus, recorded.WORDS) if split == "test" else []
    return [
        [Maker(scenario, number, seed, split).with_real_voice(speech, words) for number in range(FURTHER_CASES)]
        for scenario in TURN_TAKING
        if scenario in scenarios and (words or scenario != "backchannel")
    ]


def make_cases(
    count: int | None = None,
    only: Sequence[str] | None = None,
    seed: int = 0,
    split: Split = "test",
    corpus: Path | None = None,
    own: Sequence[Case] = (),
    tools: Sequence[Tool] | None = None,
) -> list[Case]:
    """The first of each scenario, then the second, and so on up to `count`. Other `tools` leave out the calls."""
    known = [name for name in SCENARIOS if tools is None or name not in CALLS] + [OWN] * bool(own)
    check_names("scenario here", only, known)
    chosen = [name for name in known if name in (only or known)]
    groups = [list(own)] * (OWN in chosen)
    for name in filter(SCENARIOS.__contains__, chosen):
        numbers = range(FURTHER_CASES if name in DISTURBANCES else MAIN_CASES)[:count]
        groups.append([getattr(Maker(name, number, seed, split), name)() for number in numbers])
    groups += _real_voices(corpus, chosen, seed, split) if corpus else []
    cases = [case for case in chain.from_iterable(zip_longest(*groups)) if case][:count]
    return [replace(case, setup=replace(case.setup, tools=tools)) for case in cases]
