"""A pytest plugin that gives each worker its own cores. Thread pools size themselves by those, and so do not fight."""

import os

if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    cores, count = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    os.sched_setaffinity(0, cores[int(worker.removeprefix("gw")) :: count] or cores)
