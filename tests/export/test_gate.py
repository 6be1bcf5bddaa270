import numpy as np
import pytest

from hdedge.export.options import Options
from hdedge.export.publish.gate import Arena, Gate
from hdedge.export.publish.verdict import judge
from hdedge.export.teachers.foreign import foreign_teacher
from hdedge.sim.envs.batched import Episode
from hdedge.sim.rollouts.controllers import IdleController
from hdedge.sim.rollouts.episodes import play
from hdedge.sim.workers import Workers
from support.envs import Reach

WOBBLE = np.tile([-1.0, 1.0], 50)


def verdict(student, teacher, idle, failures=0, **options):
    def episodes(returns):
        return [Episode(value, 1, index < failures, False) for index, value in enumerate(np.zeros(100) + returns)]

    return judge(episodes(student), episodes(teacher), episodes(idle), Options(**options))


@pytest.mark.parametrize(("student", "passed"), [(-249, True), (-250, True), (-251, False)])
def test_the_share_is_of_the_gain_over_idle_even_for_negative_returns(student, passed):
    result = verdict(student, -200, -1200)
    assert result.passed == passed
    assert result.kept == pytest.approx((student + 1200) / 1000)


@pytest.mark.parametrize("teacher", [10, 5, 11 + 20 * WOBBLE])
def test_a_teacher_no_better_than_idle_fails_however_good_the_student(teacher):
    assert verdict(1000, teacher, 10).failures == ("untrained",)


def test_pairing_removes_what_the_seed_adds_and_noise_leaves_it_open():
    assert verdict(990 + 300 * WOBBLE, 1000 + 300 * WOBBLE, 0).decided
    unsure = verdict(990 - 300 * WOBBLE, 1000 + 300 * WOBBLE, 0)
    assert unsure.passed and not unsure.decided


def test_absolute_conditions():
    assert verdict(100, 100, 0, min_return=101).failures == ("min_return",)
    assert verdict(100, 100, 0, failures=11, max_failure_rate=0.1).failures == ("max_failure_rate",)
    assert verdict(100, 100, 0, failures=10, max_failure_rate=0.1, min_return=100).passed
    assert not verdict(100, 100, 0, max_failure_rate=0.02).decided  # 100 clean episodes cannot show 2%


class Lottery(Reach):
    """The reward is the action, plus `luck` times a draw for the episode."""

    def __init__(self, length, luck):
        super().__init__(length)
        self.luck = luck

    def reset(self, *, seed=None, options=None):
        self.draw = seed % 3
        return super().reset(seed=seed)

    def error(self, action):
        return -action[0] - self.luck * self.draw


@pytest.mark.parametrize(("length", "luck", "idle_episodes"), [(500, 0.001, 6), (500, 0.1, 8), (10, 0.001, 8)])
def test_only_a_slow_and_steady_idle_action_is_cut_short_and_never_in_the_students_favour(length, luck, idle_episodes):
    teacher = foreign_teacher(lambda _: [1], f"{__file__}:Lottery", {"length": length, "luck": luck}, None)
    with Workers(teacher.spec, 0) as workers:
        seeds_played = []

        def play_and_count(controller, seeds):
            seeds_played.extend(seeds)
            return play(workers, controller, seeds)

        arena = Arena(play=play_and_count, teacher=teacher.controller, idle=IdleController(teacher.interface))
        _, idle = Gate(arena, range(8), Options()).references(8)
    assert len(seeds_played) == 8 + idle_episodes
    assert all(episode.total_reward > length * luck * (seed % 3) - 1e-3 for seed, episode in enumerate(idle))


def test_playing_ahead_takes_fewer_calls_for_the_same_verdict():
    def verdict_and_calls(fewest_at_once):
        calls = []

        def play_by_seed(share, seeds):
            calls.append(seeds)
            return [Episode(share * (100 + seed % 7), length=10, failed=False, unstable=False) for seed in seeds]

        arena = Arena(play=play_by_seed, teacher=1.0, idle=0.0, fewest_at_once=fewest_at_once)
        return Gate(arena, range(1000), Options()).test(0.995), len(calls)

    (usual, usual_calls), (ahead, calls) = map(verdict_and_calls, (1, 100))
    assert ahead == usual and usual.passed and calls == 3 < usual_calls
