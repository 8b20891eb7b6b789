"""Batching across calls, for code that is written as if it served one.

Each job runs in a greenlet. When it needs a network it waits, and the scheduler answers all who wait for that network
in one run. Outside a scheduler the same code gets a batch of one, so files and the server take the same path.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

from greenlet import getcurrent, greenlet

Question = TypeVar("Question")
Answer = TypeVar("Answer")


class Batched(Generic[Question, Answer]):
    """`run` answers many questions at once, in their order. No answer may depend on another's question."""

    def __init__(self, run: Callable[[list[Question]], Sequence[Answer]]) -> None:
        self.run = run

    def __call__(self, question: Question) -> Answer:
        job = getcurrent()
        if not isinstance(job, _Job):
            return self.run([question])[0]
        assert job.parent is not None
        job.stage, job.question = self, question
        answer: Answer = job.parent.switch()
        return answer


class _Job(greenlet):
    stage: Batched[Any, Any]
    question: Any


class Scheduler:
    """Jobs may join between any two steps. Use it from one thread. What a job raises comes out of `add` or `step`."""

    def __init__(self) -> None:
        self._waiting: list[_Job] = []

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, work: Callable[[], object]) -> None:
        """Start `work`, which runs until it first needs a network."""
        job = _Job(work)
        job.switch()
        if not job.dead:
            self._waiting.append(job)

    def step(self) -> None:
        """Run the network that the oldest job waits for, on behalf of all who wait for it."""
        stage = self._waiting[0].stage
        batch = [job for job in self._waiting if job.stage is stage]
        try:
            answers = stage.run([job.question for job in batch])
        except Exception as error:
            resume = [lambda job=job, error=error: job.throw(error) for job in batch]
        else:
            resume = [
                lambda job=job, answer=answer: job.switch(answer) for job, answer in zip(batch, answers, strict=True)
            ]
        failures = []
        for each in resume:
            try:
                each()
            except Exception as failure:
                failures.append(failure)
        self._waiting = [job for job in self._waiting if not job.dead]
        if failures:
            raise failures[0]


def together(works: Iterable[Callable[[], Answer]]) -> list[Answer]:
    """What each of `works` returns, with their networks batched."""
    scheduler, results = Scheduler(), dict[int, Answer]()
    for index, work in enumerate(works):
        scheduler.add(lambda index=index, work=work: results.update({index: work()}))  # type: ignore[misc]
    while scheduler:
        scheduler.step()
    return [results[index] for index in range(len(results))]
