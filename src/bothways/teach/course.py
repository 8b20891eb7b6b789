"""`bothways teach`: from tools, and perhaps examples, to a tuned model folder. The same command resumes a run."""

import hashlib
import json
import random
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError
from tqdm import tqdm

from bothways import bases
from bothways.bench.agents import Ours
from bothways.bench.attempt import attempt
from bothways.bench.figures import ToolCall
from bothways.card import ADAPTER, ENDING, FILES, TOOLS, Card
from bothways.clock import VOICE_BLOCK
from bothways.data.hearing import SimulatedEar
from bothways.data.timing import timed
from bothways.layouts.sla import Layout, Settings
from bothways.layouts.vocabulary import Vocabulary
from bothways.model import Model
from bothways.teach.curriculum import Curriculum
from bothways.teach.examples import Example, label
from bothways.teach.requests import Requests
from bothways.tools.tool import Tool
from bothways.train import backbone
from bothways.train.lessons import Lesson, lessons
from bothways.train.loop import Budget
from bothways.weights import write_atomically

if TYPE_CHECKING:
    from bothways.tools.backend import Backend

SKIPPED = "skipped.txt"
SHOWN_SKIPPED = 10
HELD_OUT_ONE_IN = 5


class Plan(BaseModel):
    """What a run has settled so far."""

    format: Literal[1] = 1
    source: str
    """A digest of the tools, the sentences and the model that it starts from."""
    examples: list[Example]
    skipped: dict[int, str]
    held_out: list[tuple[str, ToolCall | None]]
    before: str = ""


class Course:
    """`sentences` are the examples by line number, and `tell` prints a line."""

    def __init__(
        self, tools: Sequence[Tool], sentences: dict[int, str], start: Path, out: Path, tell: Callable[[str], None]
    ) -> None:
        if not tools:
            raise ValueError("there are no tools to teach")
        self._tools, self._sentences, self._start, self._out, self._tell = tools, sentences, start, out, tell
        self._card, self._work = Card.read(start), out / "teaching"
        self._entries = json.dumps([_entry(tool) for tool in tools], indent=1).encode() + b"\n"
        given = self._entries + json.dumps(sentences).encode() + (start / ADAPTER).read_bytes()
        self._source = hashlib.sha256(given).hexdigest()

    def run(self, budget: Budget, cases: int, backend: "Backend | None" = None) -> None:
        plan = self._resumed() or self._planned(cases, backend)
        self._work.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self._work / "lock", blocking=False):
                self._follow(plan, budget)
        except Timeout:
            raise ValueError(f"{self._out} is being written by another run") from None
        shutil.rmtree(self._work)

    def _follow(self, plan: Plan, budget: Budget) -> None:
        self._store(plan)
        self._report(plan)
        plan.before = plan.before or self._accuracy(self._start, plan)
        self._store(plan)
        self._tell(f"Before: {plan.before}")
        if not (self._out / ADAPTER).exists():
            self._train(plan, budget)
        for name in {*FILES, ENDING} - {ADAPTER}:
            if (self._start / name).exists():
                write_atomically(self._out / name, (self._start / name).read_bytes())
        # Without its code, a kept tool would claim to have done what it has not.
        if not any(tool.function for tool in self._tools):
            write_atomically(self._out / TOOLS, self._entries)
        write_atomically(self._out / "model.json", self._card.model_dump_json(indent=2).encode() + b"\n")
        after = self._accuracy(self._out, plan)
        self._tell(f"Before: {plan.before}\nAfter:  {after}")

    def _resumed(self) -> Plan | None:
        if not (file := self._work / "plan.json").exists():
            if self._out.exists() and any(path != self._work for path in self._out.iterdir()):
                raise ValueError(f"{self._out} is not empty, and nothing is overwritten: choose another --out")
            if self._work.exists() and any(
                not path.name.startswith(("lock", "plan.")) for path in self._work.iterdir()
            ):
                raise ValueError(f"{self._work} is in the way: choose another --out")
            return None
        try:
            plan = Plan.model_validate_json(file.read_bytes())
        except ValidationError:
            raise ValueError(f"{file} cannot be resumed: choose another --out") from None
        if plan.source != self._source:
            raise ValueError(f"{self._out} holds a run with other tools, examples or model: choose another --out")
        self._tell("Resuming.")
        return plan

    def _planned(self, cases: int, backend: "Backend | None") -> Plan:
        """A fifth of the examples at most are held out. Made-up requests fill up the cases, and some fit no tool."""
        examples, skipped = label(self._tools, self._sentences, backend)
        rng, unmet = random.Random("held out"), cases // 6
        rng.shuffle(examples)
        count = min(cases - unmet, len(examples) // HELD_OUT_ONE_IN)
        held, examples = examples[:count], examples[count:]
        curriculum = Curriculum(self._tools, examples)
        if not (teachable := curriculum.requests.tools):
            raise ValueError(
                "no request can be made up from these schemas: give --examples, and --backend to label them"
            )
        held += [curriculum.requests.request(rng.choice(teachable), rng) for _ in range(cases - unmet - count)]
        held_out: list[tuple[str, ToolCall | None]] = [(e.text, (e.name, e.arguments)) for e in held]
        held_out += [(text, None) for _ in range(unmet) if (text := curriculum.unmet(rng))]
        examples = [example for example in examples if example.text not in dict(held_out)] or examples
        return Plan(source=self._source, examples=examples, skipped=skipped, held_out=held_out)

    def _store(self, plan: Plan) -> None:
        write_atomically(self._work / "plan.json", plan.model_dump_json().encode())

    def _report(self, plan: Plan) -> None:
        if self._sentences:
            self._tell(f"Labelled {len(self._sentences) - len(plan.skipped)} of {len(self._sentences)} examples.")
        lines = [f"line {n}: {self._sentences[n][:80]!r}: {reason}" for n, reason in sorted(plan.skipped.items())]
        for line in lines[:SHOWN_SKIPPED]:
            self._tell(f"Skipped {line}")
        if lines:
            write_atomically(self._out / SKIPPED, "\n".join([*lines, ""]).encode())
            self._tell(f"All {len(lines)} skipped are listed in {self._out / SKIPPED}")
        taught = Requests(self._tools, plan.examples).tools
        for tool in (tool for tool in self._tools if tool not in taught):
            self._tell(f"Not taught: {tool.name} requires a value that cannot be made up, and has no labelled example.")

    def _accuracy(self, folder: Path, plan: Plan) -> str:
        """The held-out requests, spoken by the model's own voice to the real engine. No tool's code is run."""
        model = Model(folder)
        tools = [Tool(tool.name, tool.description, tool.parameters, confirm=tool.confirm) for tool in self._tools]
        right: dict[bool, list[bool]] = {True: [], False: []}
        for text, call in tqdm(plan.held_out, "held out"):
            sound = np.pad(model.voice.speak(text.rstrip(".?") + ".")[0], (2 * VOICE_BLOCK, 0))
            right[bool(call)].append(attempt(Ours(model), tools, sound, call).right)
        line = f"{sum(right[True])} of {len(right[True])} held-out requests exactly right ({np.mean(right[True]):.0%})"
        return line + f"; no call for {sum(right[False])} of {len(right[False])} that nothing fits" * bool(right[False])

    def _train(self, plan: Plan, budget: Budget) -> None:
        card, curriculum = self._card, Curriculum(self._tools, plan.examples, dict(plan.held_out))
        base = bases.transformer(card.backbone).folder()
        layout = Layout(Vocabulary(base / "tokenizer.json"), Settings(card.action_budget))

        def dialogue(rng: random.Random) -> Iterator[Lesson]:
            drawn = timed(layout, curriculum.script(rng), rng)
            return lessons(layout, drawn, SimulatedEar(drawn, curriculum.mixture.confusions, rng), rng)

        backbone.train(
            base, layout.vocabulary, dialogue, budget, self._work, self._out / ADAPTER, self._start / ADAPTER
        )


def _entry(tool: Tool) -> dict[str, object]:
    return {key: getattr(tool, key) for key in ("name", "description", "parameters", "confirm", "result")}
