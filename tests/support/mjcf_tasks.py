"""MJCF tasks in each of the ways that users write them."""

import math
import tempfile
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np

from hdedge.runtime import FrontEnd, LastAction, Reading, SetPoint, Velocity, rewards

MODEL = """<mujoco><option timestep="{timestep}"/><worldbody><geom name="floor" type="plane" size="2 2 .1"/>
<body name="sled" pos="0 0 .049"><joint name="x" type="slide" axis="1 0 0"/><joint name="z" type="slide" axis="0 0 1"/>
<geom name="sled" type="box" size=".05 .05 .05" mass="{mass}" friction=".1"/><site name="imu"/></body></worldbody>
<actuator><motor name="motor" joint="x" ctrlrange="-1 1" gear="{gear}"/></actuator>
<sensor><jointpos name="place" joint="x" {sensor}/><accelerometer name="accel" site="imu"/></sensor>{more}</mujoco>"""
FRONT_END = FrontEnd([Reading("place"), Velocity("place"), LastAction("motor")], history=2)


def spec(name):
    return f"{__file__}:{name}"


def reward(observation, action):
    return np.cos(observation["place"]) - 0.1 * action["motor"] ** 2


def terminated(observation):
    return abs(observation["place"]) > 0.3


def succeeded(observation):
    return observation["place"] > 10


def sled(reward=reward, timestep=0.005, mass=1, gear=20, sensor="", more="", **arguments):
    from hdedge.sim import MujocoTask

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sled.xml")
        path.write_text(MODEL.format(timestep=timestep, mass=mass, gear=gear, sensor=sensor, more=more))
        usual = {"batched": True, "front_end": FRONT_END, "max_episode_steps": 40, "truth": ["x.vel"]}
        return MujocoTask(path, reward, terminated, **usual | arguments)


def float_reward(observation, action):
    return math.cos(observation["place"]) - (0.1 * action["motor"] ** 2 if action["motor"] else 0)


def on_floats():
    return sled(float_reward, batched=False)


def redraw_the_world(model, data, rng):
    model.actuator_gear[0, 0] *= rng.uniform(0.5, 2)
    model.opt.gravity[0] = rng.uniform(-1, 1)
    data.qpos[0] = 0.2


def with_edited_model():
    return sled(start=redraw_the_world)


def with_memory():
    """Its reward counts its own steps, and reads its own MjData."""
    steps = []

    def remembering(observation, action):
        steps.append(1)
        return len(steps) + 1000 * (task.data.qpos[0] - observation["place"])

    task = sled(remembering, batched=False)
    return task


def judged(wrapper_limit=None):
    task = sled(succeeded=succeeded, gear=0.01)
    return gym.wrappers.TimeLimit(task, wrapper_limit) if wrapper_limit else task


def miswritten(mistake):
    rewards = {
        "if": lambda observation, action: 1.0 if observation["place"] > 0 else 0.0,
        "math": lambda observation, action: math.cos(observation["place"]),
        "mean": lambda observation, action: np.mean([observation["place"], observation["accel.x"]]),
        "none": lambda observation, action: 1.0,
    }
    return sled(rewards[mistake])


def with_delayed_sensor():
    return sled(sensor='delay="0.05" nsample="10"', start=redraw_the_world)


def pushing(**arguments):
    """Any action earns more than none."""
    return sled(lambda observation, action: abs(action["motor"]), **arguments)


SET_POINTS = [
    SetPoint("speed", -0.2, 0.4, unit="m/s", tracks="x.vel"),
    SetPoint("spot", -0.1, 0.1, unit="m", rest=0.05, tracks="place", stale="hold", rate=0.2),
]


def steered_reward(observation, action):
    return {
        "speed": rewards.closeness(observation["speed"] - observation["x.vel"], width=0.2),
        "asked": observation["speed"],
        "feature": observation["place.velocity"],
        "alive": 0.5,
    }


def steered(reward=steered_reward, **arguments):
    usual = {"set_points": SET_POINTS, "set_point_seconds": 0.2, "truth": [], "gear": 1}
    return sled(reward, **usual | arguments)


def steered_on_floats():
    return steered(batched=False)


def steered_with_curriculum():
    from hdedge.sim import Curriculum

    return steered(curriculum=Curriculum(set_points=0.25, perturbations=0.0, until=0.5))


def cruising(top_speed=0.4):
    def following(observation, action):
        error = observation["speed"] - observation["x.vel"]
        return {"following": rewards.closeness(error, width=0.2), "effort": -0.01 * rewards.effort(action)}

    front_end = FrontEnd([Velocity("place")])
    speed = replace(SET_POINTS[0], high=top_speed)
    return steered(following, set_points=[speed], set_point_seconds=1, gear=2, mass=0.1, front_end=front_end)


def cruising_faster():
    return cruising(top_speed=0.8)


def wrapped_and_steered():
    return gym.Wrapper(steered())


class Follower(gym.Env):
    """A plain environment that draws its own set-point, and whose speed is its action."""

    dt = 0.05
    max_episode_steps = 30
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)
    observation_names = ("velocity",)
    set_points = (SetPoint("speed", -1, 1, unit="m/s", tracks="velocity"),)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted = self.np_random.uniform(-1, 1)
        return np.array([0, self.wanted], np.float32), {}

    def step(self, action):
        return np.array([action[0], self.wanted], np.float32), 1 - abs(action[0] - self.wanted), False, False, {}


class ToldFollower(Follower):
    set_point_seconds = 0.3

    def steer(self, values):
        self.wanted = values["speed"]
