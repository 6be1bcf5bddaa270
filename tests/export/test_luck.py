"""`--D auto` with bad luck, and with good luck that it must not profit by."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from hdedge.export import export
from hdedge.export.options import Options
from hdedge.export.publish.attempts import last_attempt
from hdedge.export.publish.gate import Arena, Gate
from hdedge.export.search.bar import DecidedPass
from hdedge.export.search.sizes import LADDER, steps_up
from hdedge.export.search.smallest import next_size
from hdedge.sim import seeds
from hdedge.sim.envs.batched import Episode
from support.envs import Reach

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/gate_errors.py"))
Synthetic = BENCHMARK["Synthetic"]


def smallest_found(holds):
    tried = {}
    while size := next_size(LADDER, tried):
        assert size not in tried
        tried[size] = holds(size)
    assert len(tried) <= 12
    return min((size for size in tried if tried[size]), default=None)


@pytest.mark.parametrize("enough", LADDER)
def test_no_single_miss_hides_the_smaller_sizes(enough):
    for unlucky in (size for size in LADDER if size > enough):
        assert smallest_found(lambda size, unlucky=unlucky: size >= enough and size != unlucky) == enough


def test_the_search_ends_if_nothing_holds():
    assert smallest_found(lambda size: False) is None


def test_steps_up_start_at_the_next_size_and_stay_on_the_ladder():
    assert steps_up(LADDER, 12) == [16, 20, 32, 64]
    assert steps_up(LADDER, 128) == [192, 256]
    assert steps_up(LADDER, 256) == []


def gate_of(returns, played=None):
    """`returns` gives a controller's return on a seed. The idle action is "idle"."""

    def play(controller, episode_seeds):
        if played is not None:
            played.extend((controller, seed) for seed in episode_seeds)
        totals = [0.0 if controller == "idle" else returns(controller, seed) for seed in episode_seeds]
        return [Episode(total_reward=total, length=100, failed=total <= 0, unstable=False) for total in totals]

    return Gate(Arena(play=play, teacher="teacher", idle="idle"), seeds.GATE, Options())


def test_one_early_fall_does_not_rule_a_student_out():
    gate = gate_of(lambda controller, seed: 0.0 if (controller, seed) == ("student", seeds.GATE[3]) else 100.0)
    result, holds = DecidedPass().measure(gate, gate.contestant("student"))
    assert holds and result.failure_rate > 0


def test_a_later_student_meets_seeds_that_nothing_has_played():
    scores = {"teacher": 100.0, "small": 80.0, "medium": 90.0, "large": 99.0, "larger": 100.0}
    played = []
    larger = iter(["medium", "large", "larger"])
    attempt = last_attempt(gate_of(lambda name, _: scores[name], played), "small", larger, lambda name: name)
    assert (attempt.student, attempt.result.passed, list(larger)) == ("large", True, ["larger"])
    at_the_gate = [(name, seed) for name, seed in played if seed in seeds.GATE and name not in ("teacher", "idle")]
    assert {name for name, _ in at_the_gate} == {"small", "large"}
    assert len({seed for _, seed in at_the_gate}) == len(at_the_gate)


def test_an_untrained_teacher_gets_no_second_student():
    larger = iter(["large"])
    attempt = last_attempt(gate_of(lambda name, _: 0.0), "small", larger, lambda name: name)
    assert "untrained" in attempt.result.failures and list(larger) == ["large"]


def test_more_attempts_are_no_way_for_a_student_that_falls_short_to_pass():
    """With four more plain gates, it would pass in half of these."""
    arena = BENCHMARK["synthetic_arena"](Synthetic(), np.random.default_rng(1))
    passes = 0
    for _ in range(40):
        gate = Gate(arena, seeds.GATE, Options())
        passes += last_attempt(gate, Synthetic(share=0.5), [Synthetic(falls=0.07)] * 4, lambda each: each).result.passed
    assert passes == 0


class HardAtFirst(Reach):
    """On the seeds of the first gate, and on no others, a student's slightest error costs its whole reward."""

    def reset(self, *, seed=None, options=None):
        self.is_hard = seed in seeds.GATE[:1000]
        return super().reset(seed=seed)

    def error(self, action):
        error = abs(action[0] - self.observe()[0])
        return float(error > 1e-6) if self.is_hard else error


def test_after_a_failed_gate_the_bundle_is_the_next_size(tmp_path, short_fits):
    lines = []
    result = export(
        lambda observation: observation,
        env=f"{__file__}:HardAtFirst",
        D="auto",
        max_episodes=100,
        workers=1,
        out=tmp_path,
        progress=lines.append,
    )
    report = json.loads((tmp_path / "report.json").read_text())
    assert (result.D, result.gate.passed) == (2, True)
    assert not any(size["passed"] for size in report["sizes"] if size["D"] == 1)
    assert sum("steps up" in line for line in lines) == 1
