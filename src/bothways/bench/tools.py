"""`bothways bench tools`: spoken requests for tools that the model has never seen, given by their schemas alone."""

import random
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from tqdm import tqdm

from bothways.audio import read_audio
from bothways.bench import Figures, evenly
from bothways.bench.agents import Agent
from bothways.bench.attempt import Attempt, attempt
from bothways.bench.cases import sentence
from bothways.bench.figures import ToolCall, mean, wilson
from bothways.bench.recorded import ORDERS
from bothways.bench.speakers import Split, speaker
from bothways.corpus.records import records
from bothways.corpus.voices import samples
from bothways.data.templates import expand
from bothways.tools.tool import Tool, parse_tools

FORMAT = 1
KINDS = ("unseen",) * 4 + ("nothing_fits", "missing_argument")
"""The kinds of case, in turn."""
_OPTIONAL = re.compile(r"\[([^\]]*\{(\w+)\}[^\]]*)\]")


@dataclass(frozen=True)
class Case:
    kind: str
    tools: list[Tool]
    text: str
    expected: ToolCall | None


@cache
def domains(split: Split) -> list[dict[str, Any]]:
    """Each domain's templates, by the names of its tools."""
    every = tomllib.loads(Path(__file__).with_name("unseen_tools.toml").read_text(encoding="utf-8"))
    dev = every.pop("dev")
    return [domain for name, domain in every.items() if (name in dev) == (split == "dev")]


def _argument(kind: str | list[str], rng: random.Random) -> tuple[dict[str, Any], Any, str]:
    """Its schema, a value, and how that is said."""
    if isinstance(kind, list):
        return {"type": "string", "enum": kind}, (value := rng.choice(kind)), value.replace("_", " ")
    if kind == "bool":
        return {"type": "boolean"}, (on := rng.random() < 0.5), "with" if on else "without"
    if kind.startswith("text: "):
        return {"type": "string"}, (value := rng.choice(kind[6:].split(", "))), value
    return {"type": "integer"}, (number := rng.randint(*map(int, kind.split("-")))), str(number)


def _tool(name: str, template: dict[str, Any]) -> Tool:
    properties = {key.rstrip("?"): _argument(kind, random.Random(0))[0] for key, kind in template["takes"].items()}
    required = [key for key in template["takes"] if not key.endswith("?")]
    return Tool(name, template["about"], {"type": "object", "properties": properties, "required": required})


def _request(template: dict[str, Any], say: str, missing: str, rng: random.Random) -> tuple[str, dict[str, Any]]:
    given = [key for key in template["takes"] if key != missing and (not key.endswith("?") or rng.random() < 0.55)]
    drawn = {key.rstrip("?"): _argument(template["takes"][key], rng) for key in given}
    text = _OPTIONAL.sub(lambda part: part[1] * (part[2] in drawn), say)
    text = expand(text.format_map({key: said for key, (_, _, said) in drawn.items()}), rng)
    return sentence(text), {key: value for key, (_, value, _) in drawn.items()}


def make_cases(count: int, split: Split, seed: int = 0) -> Iterator[Case]:
    """Each offers one domain's tools. When nothing fits, the one that was asked for is taken away."""
    for number in range(count):
        rng, kind = random.Random(f"{seed} {number}"), KINDS[number % len(KINDS)]
        domain = domains(split)[(number + number // 12) % len(domains(split))]
        ways = [(name, say, "") for name, template in domain.items() for say in template["say"]]
        if kind == "missing_argument":
            ways = [
                (n, say, key) for n, say, _ in ways for _, key in _OPTIONAL.findall(say) if key in domain[n]["takes"]
            ]
        name, say, missing = rng.choice(ways)
        text, arguments = _request(domain[name], say, missing, rng)
        tools = [_tool(*item) for item in domain.items() if kind != "nothing_fits" or item[0] != name]
        yield Case(kind, tools, text, (name, arguments) if kind == "unseen" else None)


def orders_tool(corpus: Path) -> dict[str, Any]:
    """The coffee maker's grammar as one function tool. A slot that every expression has is required."""
    if not (file := corpus / "speech" / ORDERS / "coffee_maker.yaml").is_file():
        raise ValueError(f"{corpus} has no {file.relative_to(corpus)}")
    context = yaml.safe_load(file.read_bytes())["context"]
    ((name, expressions),) = context["expressions"].items()
    slots = context["slots"]
    properties = {slot: {"type": "string", "enum": [value.strip() for value in slots[slot]]} for slot in slots}
    required = [slot for slot in slots if all(f"${slot}:" in expression for expression in expressions)]
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"name": name, "description": "Order a drink from the coffee maker", "parameters": parameters}


def _spoken(agent: Agent, case: Case, number: int, split: Split, seed: int) -> Attempt:
    user = speaker(f"tools {seed} {number}", split)
    sound = np.pad(user.say(case.text).sound, (samples(0.3), 0))
    made = attempt(agent, case.tools, sound + user.floor(len(sound)), case.expected, seed)
    if case.kind == "missing_argument":
        made.right &= "?" in made.said
    return made


def _row(cases: Sequence[Figures]) -> Figures:
    right = [case["right"] for case in cases]
    row = {"n": len(cases), "accuracy": mean(right), "interval": list(wilson(sum(right), len(right)))}
    return row | {"called": mean(bool(case["calls"]) for case in cases), "cases": list(cases)}


def unseen(agent: Agent, count: int, split: Split, seed: int = 0) -> Figures:
    """A missing argument must be asked for. Strings are compared without case."""
    found: dict[str, list[Figures]] = {}
    for number, case in enumerate(tqdm(list(make_cases(count, split, seed)), "unseen tools")):
        found.setdefault(case.kind, []).append({"text": case.text, **asdict(_spoken(agent, case, number, split, seed))})
    return {kind: _row(cases) for kind, cases in found.items()}


def orders(agent: Agent, corpus: Path, count: int | None, seed: int = 0) -> Figures:
    """Real coffee orders, which are right only if every slot is."""
    tools, folder = parse_tools([orders_tool(corpus)]), corpus / "speech" / ORDERS
    rows = [row for _, row in records(folder / "manifest.jsonl")]
    cases = []
    for row in tqdm(evenly(rows, count), ORDERS):
        sound = read_audio(folder / row["audio"])
        made = attempt(agent, tools, sound, (row["intent"], row["slots"]), seed)
        cases.append({"clip": Path(row["audio"]).name, **asdict(made)})
    return _row(cases)
