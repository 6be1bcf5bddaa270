"""A serial robot as a Gymnasium environment."""

from dataclasses import replace

import numpy as np
import pytest

from hdedge.firmware_bridge import TripError
from hdedge.firmware_bridge.gym_env import SerialRobotEnv
from hdedge.firmware_bridge.wire.protocol import State
from hdedge.runtime import ActionChannel, InputError, load_policy
from hdedge.sim.envs.spaces import interface_of
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from support.boards import SAFE, robot_interface, served, simulated_robot


def test_episodes_on_the_simulated_robot_are_those_of_the_simulation(pendulum_bundle, tmp_path):
    policy, starts = load_policy(pendulum_bundle), []
    with (
        simulated_robot(tmp_path / "robot", "--seed", 5, "--loss", 0.02, "--reordering", 0.02),
        SerialRobotEnv(
            str(tmp_path / "robot"),
            reward=lambda observation, action: -abs(observation["hinge.pos"]),
            terminated=lambda observation: abs(observation["hinge.pos"]) > 0.2,
            reset=lambda robot: starts.append(robot.read()),
            max_episode_steps=50,
        ) as env,
        Task(EnvSpec("InvertedPendulum-v5")) as task,
    ):
        assert policy.interface.differences(interface_of(env)) == []
        env.arm()
        for seed, controller in ((5, policy.act), (6, lambda _: np.ones(1)), (7, policy.act)):
            observation, ended = env.reset()[0], False
            assert (observation == task.reset(seed)).all() and (observation == starts[-1]).all()
            while not ended:
                action = controller(observation)
                observation, reward, terminated, truncated, info = env.step(action)
                assert (observation == task.step(action).observation).all() and reward == -abs(observation[1])
                assert info["applied_action"] == action and info["missed"] == 0
                ended = terminated or truncated
            assert (terminated, truncated) == (seed == 6, seed != 6)
            assert env.robot.link.status.state == State.PAUSED


def test_it_arms_only_when_told_and_not_again_after_a_trip():
    with served(robot_interface()) as board, SerialRobotEnv(board.port, lambda *_: 0) as env:
        with pytest.raises(InputError, match=r"env\.arm"):
            env.reset()
        env.arm()
        env.reset()
        with pytest.raises(TripError):
            env.step([np.nan, 0])
        with pytest.raises(InputError, match=r"env\.arm"):
            env.reset()
        assert board.board.status.state == State.TRIPPED
        env.arm()
        env.reset()
        assert env.step([1, 1])[4]["applied_action"].tolist() == [1, 1]


def test_an_error_in_the_users_reward_leaves_the_motors_safe():
    with served(robot_interface()) as board, SerialRobotEnv(board.port, lambda observation, _: observation["x"]) as env:
        env.arm()
        env.reset()
        with pytest.raises(KeyError):
            env.step([1, 1])
        assert board.board.motors.tolist() == [SAFE, SAFE]


GEAR, FAN = ActionChannel("gear", low=-1, high=2, discrete=True, safe=0), ActionChannel("fan", safe="off")


@pytest.mark.parametrize("actions", [(GEAR,), (GEAR, replace(GEAR, name="other")), (GEAR, FAN)])
def test_any_sample_of_the_action_space_reaches_the_motors(actions):
    with served(replace(robot_interface(), actions=actions)) as board, SerialRobotEnv(board.port, lambda *_: 0) as env:
        env.arm()
        env.reset()
        env.action_space.seed(0)
        for action in (env.action_space.sample() for _ in range(10)):
            assert env.step(action)[0] in env.observation_space
            assert board.board.motors.tolist() == [
                float(np.ravel(part)[0]) for part in np.atleast_1d(np.array(action, object))
            ]
