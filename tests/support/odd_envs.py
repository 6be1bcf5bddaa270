"""Environments and wrappers as users write them, sound and not. Tests name them as `odd("normalised")`."""

import time
from collections import deque
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium import wrappers

from hdedge.runtime import FrontEnd, Reading, Velocity
from hdedge.sim import MujocoTask
from support.envs import Reach


def odd(name):
    return f"{__file__}:{name}"


def pendulum():
    return gym.make("Pendulum-v1")


class NoSeed(Reach):
    def reset(self):
        return super().reset()[0]


class NoInfo(Reach):
    def reset(self, **options):
        return super().reset(**options)[0]


class NoInfoInAList(Reach):
    observation_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, **options):
        return [0.0, 0.0]


class FourValues(Reach):
    def step(self, action):
        observation, reward, _, done, info = super().step(action)
        return observation, reward, done, info


def four_values_inside():
    return wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(FourValues(), 5))


class OldWrapper(gym.Wrapper):
    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated or truncated, info


def old_wrapper():
    return OldWrapper(Reach())


def of_the_old_package():
    return type("Robot", (type("Env", (), {"__module__": "gym.core"}),), {})()


class Repeat(gym.Wrapper):
    def __init__(self, env, times):
        super().__init__(env)
        self.times = times

    def step(self, action):
        for _ in range(self.times or self.np_random.integers(2, 6)):
            result = self.env.step(action)
            if result[2] or result[3]:
                break
        return result


class Forwarding(Repeat):
    def __getattr__(self, name):
        return getattr(self.env, name)


def repeated(inner="Pendulum-v1", times=4, dt=None, forwarding=False):
    env = Reach(length=100) if inner == "Reach" else gym.make(inner)
    env = Forwarding(env.unwrapped, times) if forwarding else Repeat(env, times)
    if dt:
        env.dt = dt
    return wrappers.RecordEpisodeStatistics(env)


def repeated_by_gymnasium():
    return wrappers.MaxAndSkipObservation(pendulum(), skip=3)


class Torque(Reach):
    dt = None
    tau = 0.3


def filtered_cart_pole():
    env = gym.Wrapper(gym.make("CartPole-v1"))
    env.tau = 0.3
    return env


class TorqueAndSpeed(Torque):
    front_end = FrontEnd([Reading("obs"), Velocity("obs")])


def repeated_with_speed():
    env = repeated("Reach")
    env.front_end = TorqueAndSpeed.front_end
    return env


class OwnMujoco(Reach):
    """Drives MuJoCo itself. `dt` is whatever it is told to say."""

    def __init__(self, dt=None, substeps=5, timestep=0.002):
        super().__init__()
        self.dt = dt
        self.substeps = substeps
        self.model = mujoco.MjModel.from_xml_string(
            f'<mujoco><option timestep="{timestep}"/>'
            '<worldbody><body><joint/><geom size="1"/></body></worldbody></mujoco>'
        )
        self.data = mujoco.MjData(self.model)

    def step(self, action):
        mujoco.mj_step(self.model, self.data, self.substeps)
        return super().step(action)


class RunningMean(gym.Wrapper):
    """Changes the array in place, and has nothing in its name or its base class to give it away."""

    mean = 0.0

    def centred(self, result):
        self.mean += 0.1 * (result[0] - self.mean)
        result[0][:] -= self.mean
        return result

    def reset(self, **options):
        return self.centred(self.env.reset(**options))

    def step(self, action):
        return self.centred(self.env.step(action))


class LastThree(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Box(-9, 9, (9,))

    def reset(self, **options):
        self.frames = deque([np.zeros(3, np.float32)] * 3, 3)
        return super().reset(**options)

    def observation(self, observation):
        self.frames.append(observation)
        return np.concatenate(self.frames)


class Degrees(gym.ObservationWrapper):
    def observation(self, observation):
        return np.degrees(observation)


class NoSpeed(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Box(-1, 1, (2,))

    def observation(self, observation):
        return observation[:2]


WRAPPERS = {
    "NormalizeObservation": wrappers.NormalizeObservation,
    "NormalizeReward": wrappers.NormalizeReward,
    "RunningMean": RunningMean,
    "FrameStackObservation": lambda env: wrappers.FrameStackObservation(env, 3),
    "LastThree": LastThree,
    "Degrees": Degrees,
    "TimeAwareObservation": wrappers.TimeAwareObservation,
    "RescaleAction": lambda env: wrappers.RescaleAction(env, np.float32(-1), np.float32(1)),
    "FlattenObservation": wrappers.FlattenObservation,
    "DelayObservation": lambda env: wrappers.DelayObservation(env, 2),
    "ClipReward": lambda env: wrappers.ClipReward(env, -1, 1),
    "NoSpeed": NoSpeed,
    "Wrapper": gym.Wrapper,
}


def wrapped(wrapper):
    """The wrapper is neither the innermost nor the outermost."""
    return wrappers.RecordEpisodeStatistics(gym.Wrapper(WRAPPERS[wrapper](pendulum())))


class Slow(Reach):
    def step(self, action):
        time.sleep(0.12)
        return super().step(action)


def named(names):
    env = pendulum()
    env.unwrapped.observation_names = names
    return env


def limited_twice():
    return wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(gym.make("Pendulum-v1", max_episode_steps=6), 8))


def short_task(repeats):
    """Five steps that never succeed."""
    model = Path(gym.__file__).parent / "envs/mujoco/assets/inverted_pendulum.xml"
    env = MujocoTask(model, lambda observation, action: 1.0, max_episode_steps=5, succeeded=lambda observation: False)
    return Repeat(env, repeats) if repeats else env


WORLD = {}


class SharedWorld(Reach):
    """Every copy in a process moves one slider."""

    def reset(self, **options):
        WORLD["x"] = super().reset(**options)[0]
        return WORLD["x"], {}

    def step(self, action):
        WORLD["x"] = 0.9 * WORLD["x"] + 0.1 * action
        return WORLD["x"], *super().step(action)[1:]
