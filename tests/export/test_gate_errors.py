"""The sequential gate's error rates, on the synthetic episodes of benchmarks/gate_errors.py."""

import runpy
from pathlib import Path

import pytest

from hdedge.export.options import Options
from hdedge.export.publish.gate import episode_cap

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/gate_errors.py"))
Synthetic, simulate = BENCHMARK["Synthetic"], BENCHMARK["simulate"]


def rates(falls, noise, trials):
    return simulate(Synthetic(noise=noise, falls=falls), Synthetic(noise=noise), trials, seed=1)


@pytest.mark.parametrize("noise", [0.0, 0.05])
def test_rare_falls(noise):
    assert rates(0.1, noise, trials=600).plain < 0.01
    assert rates(0.01, noise, trials=200).refused < 0.05
    assert rates(0.0, noise, trials=50).plain == 1


def test_a_student_that_is_far_off_costs_few_episodes():
    result = simulate(Synthetic(share=0.7, noise=0.05), Synthetic(noise=0.05), trials=20)
    assert (result.refused, result.episodes) == (1, 20)


def test_a_faithful_copy_of_a_teacher_that_falls_never_passes_plainly():
    assert simulate(Synthetic(falls=0.8), Synthetic(falls=0.8), trials=50).plain == 0


@pytest.mark.parametrize(
    ("options", "steps", "cap"),
    [
        ({}, 500, 200),
        ({}, 1600, 125),
        ({}, 50_000, 100),
        ({"keep": 0.99}, 5000, 500),
        ({"keep": 0.9999}, 10, 1000),
        ({"max_failure_rate": 0.02}, 10, 250),
        ({"keep": 1.0, "max_failure_rate": 0.0}, 10, 200),
        ({"keep": 0.99, "max_episodes": 7}, 10, 7),
    ],
)
def test_the_cap_suits_the_tasks_length_and_the_gates_strictness(options, steps, cap):
    assert episode_cap(Options(**options), steps) == cap
