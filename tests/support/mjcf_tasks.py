"""MJCF tasks in each of the ways that users write them."""

import math
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np

from hdedge.runtime import FrontEnd, LastAction, Reading, Velocity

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
