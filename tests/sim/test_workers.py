"""A worker takes its jobs in turn, and can be left in the middle of one."""

import time
from functools import partial

from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.workers import Workers
from support.jobs import fork_and_sleep, remember

SPEC = EnvSpec("Pendulum-v1")


def test_jobs_queue_up_and_their_results_wait():
    with Workers(SPEC, 2) as workers:
        waits = [workers.submit([partial(remember, number), partial(remember, -number)]) for number in (1, 2, 3)]
        results = [[seen for seen, _ in wait()] for wait in reversed(waits)]
    assert results == [[[1, 2, 3], [-1, -2, -3]], [[1, 2], [-1, -2]], [[1], [-1]]]


def test_leaving_ends_a_busy_worker_and_what_it_has_forked(tmp_path):
    marker = tmp_path / "forked"
    with Workers(SPEC, 1) as workers:
        workers.submit([partial(fork_and_sleep, marker)])
        deadline = time.monotonic() + 60
        while not marker.exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        began = time.monotonic()
    assert time.monotonic() - began < 60
