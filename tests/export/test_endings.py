"""Which endings count as failures, in tasks that do not say."""

import pytest

from hdedge.common.failures import ends_at_goal


@pytest.mark.parametrize(
    ("rewards", "is_goal"),
    [
        ([-1] * 110, True),  # MountainCar
        ([-1] * 80 + [0], True),  # Acrobot
        ([-0.08] * 90 + [99.9], True),  # MountainCarContinuous
        ([0] * 9 + [1], True),  # FrozenLake, at the goal
        ([0] * 10, False),  # and in a hole
        ([1] * 30, False),  # CartPole
        ([1] * 30 + [0], False),
        ([1, 2, 3, 4, 5, 6], False),  # a runner that dives forward
        ([-0.1, -0.2, -0.5, -1], False),  # a cost that grows until the fall
        ([-1] * 50 + [-100], False),  # a crash
        ([1], False),
    ],
)
def test_a_goal_is_told_from_a_fall(rewards, is_goal):
    assert ends_at_goal(sum(rewards), rewards[-1], len(rewards)) == is_goal
