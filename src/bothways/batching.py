"""Batching across calls, for code that is written as if it served one.

Each job runs in a greenlet. When it needs a network it waits, and the scheduler answers all who wait for that network
in one run. Outside a scheduler the same code gets a batch of one, so files and the server take the same path.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any, Generic, TypeVar

from greenlet import getcurrent, greenlet

Question = TypeVar("Question")
Answer = TypeVar("Answer")
LONGEST_GATHERING = 6
"""Steps for which a network that gathers lets others go first."""


class Batched(Generic[Question, Answer]):
    """`run` answers many questions at once, in their order. No answer may depend on another's question.

    One that `gathers` costs about the same for many as for one, so it waits for the jobs that are on their way to it.
    """

    def __init__(self, run: Callable[[list[Question]], Sequence[Answer]], gathers: bool = False) -> None:
        self.run, self.gathers = run, gathers
        self.runs = self.questions = 0
        self.seconds = 0.0

    def __call__(self, question: Question) -> Answer:
        job = getcurrent()
        if not isinstance(job, _Job):
            return self.answer([question])[0]
        assert job.parent is not None
        job.stage, job.question = self, question
        answer: Answer = job.parent.switch()
        return answer

    def answer(self, questions: list[Question]) -> Sequence[Answer]:
        began = time.perf_counter()
        answers = self.run(questions)
        self.runs, self.questions = self.runs + 1, self.questions + len(questions)
        self.seconds += time.perf_counter() - began
        return answers


class _Job(greenlet):
    stage: Batched[Any, Any]
    question: Any
    spent = resumed = 0.0
    is_urgent = False


def hurry(is_urgent: bool) -> None:
    """While this job is urgent, the networks that it waits for run before all others."""
    if isinstance(job := getcurrent(), _Job):
        job.is_urgent = is_urgent


def own_time() -> float:
    """Seconds from some start. In a job, only its own work counts, and its share of each batch."""
    job = getcurrent()
    return time.perf_counter() + (job.spent - job.resumed if isinstance(job, _Job) else 0)


def _rest(futures: list[Future[Any]]) -> list[Future[Any]]:
    wait(futures, 0.001)
    return futures


_RESTING = Batched(_rest)


def aside(work: Callable[[], Answer]) -> Answer:
    """Slow work that needs no network. In a job it runs on a thread of its own, while the other jobs go on."""
    if not isinstance(getcurrent(), _Job):
        return work()
    with ThreadPoolExecutor(1, "aside") as thread:
        future = thread.submit(work)
        while not future.done():
            _RESTING(future)
    return future.result()


class Scheduler:
    """Jobs may join between any two steps. Use it from one thread. What a job raises comes out of `add` or `step`."""

    def __init__(self) -> None:
        self._waiting: list[_Job] = []
        """In the order in which they asked, so a long job takes turns with the others."""
        self._gathered = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, work: Callable[[], object]) -> None:
        """Start `work`, which runs until it first needs a network."""
        job = _Job(work)
        self._resume(job, job.switch)

    def step(self) -> None:
        """Run one network, on behalf of all who wait for it."""
        stage = self._next_stage()
        batch = [job for job in self._waiting if job.stage is stage]
        began, outcomes = time.perf_counter(), _outcomes(stage, batch)
        for job in batch:
            job.spent += (time.perf_counter() - began) / len(batch)
        self._waiting = [job for job in self._waiting if job.stage is not stage]
        failures = []
        for job, outcome in zip(batch, outcomes, strict=True):
            try:
                self._resume(job, outcome)
            except Exception as failure:
                failures.append(failure)
        if failures:
            raise failures[0]

    def _next_stage(self) -> Batched[Any, Any]:
        jobs = [job for job in self._waiting if job.is_urgent] or self._waiting
        first = jobs[0].stage
        other = next((job.stage for job in jobs if not job.stage.gathers), first)
        self._gathered = self._gathered + 1 if other is not first and self._gathered < LONGEST_GATHERING else 0
        return other if self._gathered else first

    def _resume(self, job: _Job, how: Callable[[], object]) -> None:
        job.resumed = time.perf_counter()
        how()
        job.spent += time.perf_counter() - job.resumed
        if not job.dead:
            self._waiting.append(job)


def _outcomes(stage: Batched[Any, Any], batch: list[_Job]) -> list[Callable[[], object]]:
    """How to resume each job. When a run fails, each is asked again alone, so that only the guilty get the error."""
    try:
        answers = stage.answer([job.question for job in batch])
        return [partial(job.switch, answer) for job, answer in zip(batch, answers, strict=True)]
    except Exception as error:
        if len(batch) == 1:
            return [partial(batch[0].throw, type(error), error, error.__traceback__)]
    return [outcome for job in batch for outcome in _outcomes(stage, [job])]


def together(works: Iterable[Callable[[], Answer]], most: int | None = None) -> list[Answer]:
    """What each of `works` returns, with their networks batched. At `most` so many are under way at once."""
    scheduler, results = Scheduler(), dict[int, Answer]()

    def keep(index: int, work: Callable[[], Answer]) -> None:
        results[index] = work()

    for index, work in enumerate(works):
        scheduler.add(partial(keep, index, work))
        while len(scheduler) == most:
            scheduler.step()
    while scheduler:
        scheduler.step()
    return [results[index] for index in range(len(results))]
