"""Deadline logic on a fake clock."""

import contextlib
import gc
from dataclasses import replace

import numpy as np
import pytest

from hdedge.runtime import ActionChannel, NotFiniteError, run_loop
from hdedge.runtime.control.latency import LatencyHistogram
from support.models import random_policy
from support.robots import WHEEL, wheel_policy

MS = 1_000_000


class FakePlant:
    """It is the clock too: each step takes the next of `costs`, in milliseconds, and every wait overshoots."""

    def __init__(self, costs, episode_length=1000, overshoot=0.0):
        self.costs, self.episode_length, self.overshoot = list(costs), episode_length, overshoot
        self.time, self.began, self.reading, self.applied = 0, [], np.zeros(4), 0

    def now(self):
        return self.time

    def wait_until(self, deadline):
        self.time = max(self.time, deadline + round(self.overshoot * MS))

    def restart(self):
        self.time += 500 * MS * bool(self.began)

    def observe(self):
        self.began.append(self.time / MS)
        return self.reading

    def apply(self, action):
        assert not gc.isenabled()
        self.time += self.costs.pop(0) * MS
        self.applied += 1
        return self.applied % self.episode_length == 0


def run(plant, **options):
    return run_loop(random_policy(), plant, **{"hz": 100, "steps": len(plant.costs), "clock": plant} | options)


def test_deadlines_are_absolute():
    plant = FakePlant([3, 7, 1, 9], overshoot=0.5)
    report = run(plant)
    assert plant.began == [0.5, 10.5, 20.5, 30.5]
    assert (report.steps, report.missed, report.latency_us.max, report.lateness_us.max) == (4, 0, 9000, 500)
    assert report.meets(9) and not report.meets(8.9)
    assert gc.isenabled()


def test_a_late_loop_skips_ticks_and_does_not_burst():
    plant = FakePlant([1, 35, 1, 1])
    assert run(plant).missed == 3
    assert plant.began == [0, 10, 50, 60]


def test_a_reset_misses_no_deadline():
    plant = FakePlant([1] * 4, episode_length=2)
    assert run(plant).missed == 0
    assert plant.began == [0, 10, 511, 521]


def test_without_steps_it_runs_one_episode_and_without_a_rate_it_never_waits():
    plant = FakePlant([2] * 9, episode_length=3)
    assert run(plant, steps=None, hz=0).steps == 3
    assert plant.began == [0, 2, 4]


def test_nan_never_reaches_the_plant():
    plant = FakePlant([1])
    plant.reading[1] = np.nan
    with pytest.raises(NotFiniteError):
        run(plant)
    assert plant.applied == 0 and gc.isenabled()


def test_garbage_is_collected_between_ticks():
    def litter(_):
        cycle = []
        cycle.append(cycle)

    gc.collect()  # what earlier tests left
    run(FakePlant([1] * 10_000), on_tick=litter)
    assert gc.collect() < 5000


def test_ctrl_c_still_reports():
    def interrupt(tick):
        if tick.step == 2:
            raise KeyboardInterrupt

    report = run(FakePlant([1] * 9), on_tick=interrupt)
    assert report.interrupted and report.steps == 2


def test_percentiles_are_within_one_percent_in_bounded_memory():
    durations, histogram = np.random.default_rng(0).lognormal(11, 2, 100_000).astype(int), LatencyHistogram()
    for duration in durations.tolist():
        histogram.add(duration)
    summary = histogram.summary()
    assert [summary.p50, summary.p99] == pytest.approx(np.percentile(durations, [50, 99]) / 1e3, rel=0.01)
    assert summary.max == durations.max() / 1e3 and len(histogram.counts) < 4000


class Rig(FakePlant):
    """An encoder that counts milliseconds, and motors that keep their last action."""

    def __init__(self, costs, failure=None):
        super().__init__(costs)
        self.actions, self.failure = [], failure

    def observe(self):
        if self.failure and len(self.actions) == 2:
            raise self.failure
        return [self.time / MS]

    def apply(self, action):
        self.actions.append(action.tolist())
        return super().apply(action)


def motors(*safe):
    return replace(WHEEL, actions=tuple(ActionChannel(f"motor{at}", safe=each) for at, each in enumerate(safe)))


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ZeroDivisionError])
def test_after_ctrl_c_or_an_error_the_plant_goes_safe(failure):
    policy = random_policy(motors(0.25, "off", "hold", None))
    plain, with_hook = Rig([1] * 9, failure), Rig([1] * 9, failure)
    with_hook.disarm = lambda: with_hook.actions.append("disarmed")
    for rig in (plain, with_hook):
        with contextlib.suppress(ZeroDivisionError):
            run_loop(policy, rig, hz=100, steps=9, clock=rig)
    assert plain.actions[2:] == [[0.25, 0, *plain.actions[1][2:]]]
    assert with_hook.actions[2:] == ["disarmed"]


def test_a_plant_that_can_be_disarmed_is_at_the_end_too():
    rig = Rig([1] * 2)
    rig.disarm = lambda: rig.actions.append("disarmed")
    run_loop(wheel_policy(), rig, hz=100, steps=2, clock=rig)
    assert rig.actions[2:] == ["disarmed"]


@pytest.mark.parametrize(("is_live", "after_the_overrun"), [(True, 0), (False, -1)])
def test_skipped_ticks_count_as_time_unless_the_plant_is_a_simulation(is_live, after_the_overrun):
    rig = Rig([1, 1, 25, 1])
    if not is_live:
        rig.is_live = False
    run_loop(wheel_policy(), rig, hz=100, steps=4, clock=rig)
    assert np.ravel(rig.actions[1:]) == pytest.approx([0, 0, after_the_overrun], abs=0.01)
