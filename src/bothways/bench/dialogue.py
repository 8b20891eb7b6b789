"""`bothways bench dialogue`: play the cases to each system, and gather the figures."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, fields
from functools import cache, partial
from multiprocessing import get_context

from tqdm import tqdm

from bothways import compiled
from bothways.bench import Figures
from bothways.bench.agents import Agent, Ours
from bothways.bench.cases import OWN, SCENARIOS, Case
from bothways.bench.figures import FORMAT, Scored, percentile, row, summary
from bothways.bench.remote import Remote
from bothways.bench.trial import run_case
from bothways.ears.cues import Senses
from bothways.model import load

KEPT_FAILURES = 4
"""For each system and scenario, the failures that keep their sound."""
_GAPS = ("normal", "pause")
Outcome = tuple[list[Scored], dict[float, Scored]]
"""One case: for each system, and for each threshold of the timer."""


@dataclass(frozen=True)
class Systems:
    """What is measured: a server, or else the model. With `peers`, the model, cascade and timer too."""

    model: str = "default"
    peers: bool = False
    remote: Remote | None = None
    threads: int | None = None
    senses: Senses = "all"


@cache
def _local(name: str, peers: bool, threads: int | None, senses: Senses) -> list[Agent]:
    """Loaded once in each process."""
    if not peers:
        return [Ours(load(name, threads), senses)]
    from bothways.bench.cascade import Cascade

    return [Ours(model := load(name, threads), senses), Cascade(model, threads)]


def _run(systems: Systems, case: Case) -> Outcome:
    agents: list[Agent] = [systems.remote] if systems.remote else []
    if systems.peers or not agents:
        agents += _local(systems.model, systems.peers, systems.threads, systems.senses)
    scored = [run_case(agent, case) for agent in agents if agent.has_tools or not case.calls]
    if not systems.peers or case.scenario not in _GAPS or case.real_voice:
        return scored, {}
    from bothways.bench.timer import sweep

    return scored, sweep(case)


def _outcomes(systems: Systems, cases: Sequence[Case], jobs: int) -> Iterator[Outcome]:
    if jobs == 1:
        yield from map(partial(_run, systems), cases)
        return
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    pool = ProcessPoolExecutor(jobs, get_context("spawn"))
    try:
        yield from pool.map(partial(_run, systems), cases)
    finally:
        pool.shutdown(cancel_futures=True)


def measure(systems: Systems, cases: Sequence[Case], jobs: int = 1) -> tuple[Figures, list[Scored]]:
    """The figures, and the failures that kept their recordings."""
    scored: list[Scored] = []
    timers: dict[float, list[Scored]] = {}
    failures: Counter[tuple[str, str, bool]] = Counter()
    for results, sweep in tqdm(_outcomes(systems, cases, jobs), "cases", len(cases)):
        for case in results:
            failures[group := (case.system, case.scenario, case.real_voice)] += not case.right
            if failures[group] > KEPT_FAILURES:
                case.recording = None
        scored += results
        for threshold, case in sweep.items():
            timers.setdefault(threshold, []).append(case)
    threads = compiled.session_options(systems.threads).intra_op_num_threads
    figures = {"format": FORMAT, "threads": threads, "real_time": bool(systems.remote)} | gather(scored, timers)
    return figures, [case for case in scored if case.recording]


def gather(scored: Sequence[Scored], timers: dict[float, list[Scored]]) -> Figures:
    """The first case's system is the one that the figures are about."""
    systems = {
        name: [case for case in scored if case.system == name] for name in dict.fromkeys(c.system for c in scored)
    }
    first, *peers = systems
    gaps = {name: [c for c in cases if c.scenario in _GAPS and not c.real_voice] for name, cases in systems.items()}
    tradeoff = [_point(name, "default", cases) for name, cases in gaps.items() if cases]
    # The timer would drive the cascade's ear, model and voice, so it is charged their median compute.
    compute_s = percentile(
        case.delay_with_compute_s - case.delay_s
        for case in gaps.get("cascade", ())
        if case.delay_s is not None and case.delay_with_compute_s is not None
    )
    for threshold, cases in timers.items():
        point = _point("timer", f"{threshold:g} s", cases)
        if compute_s is not None and point["delay_s"] is not None:
            point["delay_with_compute_s"] = point["delay_s"] + compute_s
        tradeoff.append(point | {"accuracy_with_compute": None})
    names = [field.name for field in fields(Scored) if field.name not in ("recording", "words")]
    return {
        "system": first,
        **_system(systems[first]),
        "peers": {name: _system(systems[name]) for name in peers},
        "tradeoff": tradeoff,
        "cases": [{name: getattr(case, name) for name in names} for case in scored],
    }


def _system(cases: Sequence[Scored]) -> Figures:
    def rows(cases: Sequence[Scored]) -> Figures:
        groups = {name: [case for case in cases if case.scenario == name] for name in (*SCENARIOS, OWN)}
        return {name: row(group) for name, group in groups.items() if group}

    real, others = [case for case in cases if case.real_voice], [case for case in cases if not case.real_voice]
    return {
        "scenarios": rows(others),
        "summary": summary([case for case in others if case.scenario != OWN]),
        "real_voices": rows(real),
        "real_voices_summary": summary(real),
    }


def _point(system: str, setting: str, cases: Sequence[Scored]) -> Figures:
    kept = ("n", "accuracy", "interval", "delay_s", "accuracy_with_compute", "delay_with_compute_s")
    return {"system": system, "setting": setting} | {key: value for key, value in row(cases).items() if key in kept}
