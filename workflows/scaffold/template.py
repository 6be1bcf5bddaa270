"""The text of a new task file."""

import re
from typing import Any

from ...sim.mjcf.controls import Control, controls_of, joint_of, start_state
from ...sim.mjcf.model import Source
from .channels import has_encoder, position_source

_HZ = 50
_POSE_UNITS = ("rad", "m", "")
_MEANT_TO_STALL = re.compile("grip|finger|thumb|jaw|claw", re.IGNORECASE)

_TEMPLATE = '''\
"""Train with: hdedge train task.py:make

`reward`, `terminated` and `reset` also serve the real robot in `hdedge adapt --port`, where MuJoCo is not needed.
"""

from pathlib import Path

import numpy as np

from hdedge.runtime import Stuck

MODEL = Path(__file__).parent / {model!r}
HZ = {hz}
MAX_EPISODE_STEPS = 500

# What the policy reads. Delete any channel that the real robot cannot measure: the reward stays the same.
OBSERVE = [
{observe}]

# What each motor does when the robot is not armed: a value, "hold" or "off". Check these before you connect it.
SAFE_ACTION = [
{safe}]

# The robot stops if a reading stays still while its motor is driven hard, as when an encoder's plug falls out.
# Leave out a joint that is meant to stall, such as a gripper, or a motor that leans on its stop.
TRIPS = [
{trips}]

# The readings at the model's start, which the reward uses. A simulation knows them all, observed or not.
# To be rewarded on the real robot too, as in `hdedge adapt --port`, keep only those that it measures.
TARGET = {{
{target}}}


def reward(observation, action):
    """Edit this. As it is, the robot learns to hold its starting pose.

    Both arguments are dicts by channel name. Each value is an array, with an entry for each simulated copy of the
    robot, so use NumPy: np.where for `if`, & and | for `and` and `or`, and axis=0 in a sum or a mean.
    """
    errors = [(observation[name] - value) ** 2 for name, value in TARGET.items()]
    return 1 / (1 + 10 * np.mean(errors, axis=0))


def terminated(observation):
    """Whether the episode is over, such as after a fall: `np.abs(observation[name]) > 0.5`."""
    return False


def reset(robot):
    """Runs before each episode on the real robot, while its motors have their safe action."""
    input("Put the robot at its start, then press Enter. ")


def make(render_mode=None):
    from hdedge.sim import MujocoTask

    return MujocoTask(
        MODEL,
        reward,
        terminated,
        batched=True,
        hz=HZ,
        max_episode_steps=MAX_EPISODE_STEPS,
        observe=OBSERVE,
        truth=[name for name in TARGET if name not in OBSERVE],  # for the functions above, and not for the policy
        safe_action=SAFE_ACTION,
        trips=[trip for trip in TRIPS if trip.channel in OBSERVE],
        perturbations={{}},  # such as {{"action_delay": "0..1", "mass_scale": "0.8..1.2"}}
        render_mode=render_mode,
    )
'''


def _indented(lines: list[str]) -> str:
    return "".join(f"    {line}\n" for line in lines)


def _safe_action(control: Control) -> float | str:
    if control.rest is not None:
        return "hold"
    return 0.0 if control.low <= 0 <= control.high else "off"


def _safe_line(control: Control) -> str:
    return f"{_safe_action(control)!r},  # {control.name!r}, from {control.low:g} to {control.high:g}"


def _trip_lines(model: Any, controls: list[Control]) -> list[str]:
    """One for the first control of each hinge or slide that a motor turns directly."""
    lines: dict[int, str] = {}
    for control in controls:
        joint = joint_of(model, control.actuator)
        if joint is None or joint in lines or not has_encoder(model, joint):
            continue
        reading = position_source(model, joint).channel.name
        line = f"Stuck({reading!r}, {control.name!r}, seconds=1.0),"
        lines[joint] = f"# {line}" if _MEANT_TO_STALL.search(f"{reading} {control.name}") else line
    return list(lines.values())


def _target_lines(model: Any, observed: list[Source]) -> list[str]:
    start = start_state(model)
    poses = [source for source in observed if source.channel.unit in _POSE_UNITS] or observed
    return [f"{channel.name!r}: {round(getattr(start, array).item(address), 4)}," for channel, array, address in poses]


def task_text(model: Any, model_path: str, observed: list[Source]) -> str:
    """`model_path` leads from the task file to the model."""
    controls = controls_of(model)
    return _TEMPLATE.format(
        model=model_path,
        hz=_HZ,
        observe=_indented([f"{channel.name!r},  # {channel.unit or 'no unit'}" for channel, _, _ in observed]),
        safe=_indented([_safe_line(control) for control in controls]),
        trips=_indented(_trip_lines(model, controls)),
        target=_indented(_target_lines(model, observed)),
    )
