"""The text of a task that holds the starting pose."""

from typing import Any

from ...sim.mjcf.controls import controls_of, start_state
from ...sim.mjcf.model import Source
from .channels import notes_on, observed_sources
from .task_text import HZ, TaskText, indented, observe_block, safe_action_block, stuck_lines

_TRAIN_OPTIONS = "--steps 100k"  # holding still is soon learned
_POSE_UNITS = ("rad", "m", "")

_TEMPLATE = '''\
"""Train with: hdedge train task.py:make {train_options}

`reward`, `terminated` and `reset` also serve the real robot in `hdedge adapt --port`, where MuJoCo is not needed.
"""

from pathlib import Path

import numpy as np

from hdedge.runtime import Stuck

MODEL = Path(__file__).parent / {model!r}
HZ = {hz}
MAX_EPISODE_STEPS = 500

# What the policy reads. Delete any channel that the real robot cannot measure: the reward stays the same.
{observe}

{safe}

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


def _target_lines(model: Any, observed: list[Source]) -> list[str]:
    start = start_state(model)
    poses = [source for source in observed if source.channel.unit in _POSE_UNITS] or observed
    return [f"{channel.name!r}: {round(getattr(start, array).item(address), 4)}," for channel, array, address in poses]


def hold_task(model: Any, model_path: str, upright: str | None) -> TaskText:
    """`model_path` leads from the task file to the model. `upright` names a site whose z axis is to stay up."""
    controls = controls_of(model)
    observed = observed_sources(model)
    target = _target_lines(model, observed)
    if upright:
        target.append(f"{upright + '.up.z'!r}: 1.0,")
    text = _TEMPLATE.format(
        model=model_path,
        train_options=_TRAIN_OPTIONS,
        hz=HZ,
        observe=observe_block(observed),
        safe=safe_action_block(controls),
        trips=indented(stuck_lines(model, controls)),
        target=indented(target),
    )
    return TaskText(text, observed, notes=notes_on(model, observed), train_options=_TRAIN_OPTIONS)
