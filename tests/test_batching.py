"""Calls share the networks, and nothing else."""

import gc
import random
import threading
import weakref
from functools import partial

import numpy as np
import psutil
import pytest
from conftest import of_type, quiet
from hypothesis import given
from hypothesis import strategies as st

from bothways.backbone.passes import LANES
from bothways.backbone.runner import Cache
from bothways.batching import LONGEST_GATHERING, Batched, Scheduler, aside, hurry, together
from bothways.reply import open_call


def recorder(log, name, **options):
    def run(questions):
        log.append((name, questions))
        return [100 // question for question in questions]

    return Batched(run, **options)


@given(st.lists(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 9)), max_size=6), max_size=6), st.integers(1, 7))
def test_jobs_get_their_own_answers_however_they_mix(plans, most):
    log = []
    stages = [recorder(log, index, gathers=index == 0) for index in range(3)]
    works = [lambda plan=plan: [stages[stage](question) for stage, question in plan] for plan in plans]
    assert together(works, most) == [[100 // question for _, question in plan] for plan in plans]
    assert sum(len(questions) for _, questions in log) == sum(map(len, plans))
    assert all(len(questions) <= most for _, questions in log)


def test_a_shared_network_waits_for_others_but_not_for_ever():
    log = []
    shared, own = recorder(log, "shared", gathers=True), recorder(log, "own")
    together([lambda: shared(1), lambda: (own(2), shared(3))])
    assert log == [("own", [2]), ("shared", [1, 3])]
    log.clear()
    together([lambda: shared(1), lambda: [own(2) for _ in range(50)]])
    assert log.index(("shared", [1])) == LONGEST_GATHERING


def test_an_urgent_job_goes_first_until_it_is_no_longer_urgent():
    log = []
    slow, quick = recorder(log, "slow"), recorder(log, "quick", gathers=True)
    together([lambda: (slow(1), slow(2)), lambda: (hurry(True), quick(3), quick(4), hurry(False), quick(5))])
    assert [questions for _, questions in log] == [[3], [4], [1], [2], [5]]


def test_a_long_job_takes_turns_with_one_that_joins():
    log, scheduler = [], Scheduler()
    long, short = recorder(log, "long"), recorder(log, "short")
    scheduler.add(lambda: [long(1) for _ in range(50)])
    scheduler.step()
    scheduler.add(lambda: short(1))
    scheduler.step()
    scheduler.step()
    assert [name for name, _ in log] == ["long", "long", "short"] and len(scheduler) == 1


def test_only_the_guilty_job_fails():
    stage, scheduler, answers = recorder([], "stage"), Scheduler(), []
    for question in (1, 0, 2):
        scheduler.add(lambda question=question: answers.append(stage(question)))
    with pytest.raises(ZeroDivisionError):
        scheduler.step()
    assert answers == [100, 50] and not scheduler


def test_states_and_logits_are_the_same_to_the_bit_alone_and_batched(model):
    def converse(seed):
        rng, cache, path, results = random.Random(seed), Cache(model.backbone), [1], []
        for _ in range(rng.randint(2, 3)):
            path += [rng.randrange(100, 9000) for _ in range(rng.randint(1, 3))]
            results.append(model.backbone.all_logits(cache.hidden(path, [[*path[:-1], 50]])[None]))
        return np.array(results)

    works, layers = [partial(converse, seed) for seed in range(LANES + 1)], model.backbone.layers
    alone, runs = [work() for work in works], layers.runs
    assert all(map(np.array_equal, together(works), alone)) and layers.runs - runs <= 4


def test_a_call_is_the_same_alone_among_others_and_after_them(model, say):
    def converse(text, lead, **options):
        call = open_call(model, **options)
        output = call.push(np.concatenate([quiet(lead), say(text), quiet(0.9)]))
        return output.events + call.close()[:-1], output.audio.tobytes()

    ours = partial(converse, "Lights on, please.", 0, instructions="Be brief.")
    model.backbone.openings.clear()
    fresh = ours()
    others = partial(converse, "Hello.", 0.2), partial(converse, "Thanks.", 0, instructions="Be brief.")
    assert of_type(fresh[0], "said") and together([others[0], ours, others[1], ours], most=3)[1::2] == [fresh] * 2


def test_a_closed_call_frees_its_cache_at_once(model):
    call = open_call(model)
    call.push(quiet(0.16))
    past = weakref.ref(call._talk._decoder.cache._past)
    gc.disable()
    try:
        call.close()
        assert past() is None
    finally:
        gc.enable()


def test_other_jobs_go_on_while_one_works_aside_and_its_failure_is_its_own():
    network, finished = Batched(lambda questions: questions), threading.Event()

    def neighbour():
        answers = [network(number) for number in range(20)]
        finished.set()
        return sum(answers)

    def failing():
        with pytest.raises(ZeroDivisionError):
            aside(lambda: 1 / 0)

    assert together([lambda: aside(lambda: finished.wait(60)), neighbour, failing]) == [True, 190, None]
    assert aside(threading.current_thread) is threading.current_thread()


def test_ended_calls_hold_little_memory_until_they_are_collected(model):
    def memory_after(count):
        for _ in range(count):
            call = model.call()
            call.push(quiet(0.16))
            call.close()
        return psutil.Process().memory_info().rss

    gc.disable()
    try:
        before = memory_after(5)
        assert memory_after(30) - before < 30e6
    finally:
        gc.enable()
