"""The policy that export imitates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...common.float_block import FloatBlock, InputScaler
from ...runtime.errors import InputError
from ...runtime.interface.channels import Interface
from ...runtime.policy import POLICY_FILE
from ...sim.envs.spec import EnvSpec, resolve_env
from ...sim.envs.task import Task
from ...sim.mjcf.batch import has_light_physics
from ...sim.rollouts.controllers import Controller
from ...train.collection.evaluation import gym_copies
from ...train.models.snapshots import Greedy, hd_block_of
from ...train.runs.checkpoint import Checkpoint
from ...train.runs.folder import best_checkpoint
from ...train.runs.tree_file import reading
from ...train.settings.parsing import make_config


@dataclass(frozen=True)
class Teacher:
    """A trained policy, with the task that it plays."""

    spec: EnvSpec
    interface: Interface
    controller: Controller
    outputs: Callable[[np.ndarray], np.ndarray]  # for rows of its inputs, laid out as Heads describes
    squash: bool  # its outputs go through tanh, and are not clipped
    scaler: InputScaler | None = None  # of features; without one, the student takes the statistics of its visits
    block: FloatBlock | None = None  # its own HD weights, which the student is pruned from
    checkpoint: Checkpoint | None = None
    reads_observations: bool = False  # its inputs are raw observations, and not the front end's features
    reads_episodes: bool = False  # it has a memory, so each call of `outputs` must get one episode from its start
    runs_in_workers: bool = True  # its controller can be sent to worker processes
    episodes_at_once: int = 1  # in each worker, for it and its students
    is_light: bool = False  # its task's physics cost less than the calls around them
    hint: str = ""  # what to check if it plays badly


def teacher_from_run(source: Path, env: str | None, env_args: Mapping[str, Any] | None) -> Teacher:
    if source.suffix == ".hde" or (source / POLICY_FILE).exists():
        raise InputError(f"{source} is an exported policy already. Export takes a training run or a checkpoint.")
    checkpoint = Checkpoint.load(best_checkpoint(source))
    spec = resolve_env(checkpoint.env, env, env_args)
    actor = checkpoint.actor
    with Task(spec) as task:
        interface = checkpoint.interface_in(task)
        is_light = has_light_physics(task.env)
    checkpoint.require_trained_ranges(interface)
    # Trips that the run had stay, even if the task no longer declares any.
    interface = replace(interface, trips=task.interface.trips or checkpoint.interface.trips)
    with reading(checkpoint.path):
        config = make_config(checkpoint.config)
    return Teacher(
        spec=spec,
        interface=interface,
        controller=Greedy(actor, interface),
        outputs=actor.outputs,
        squash=actor.squash,
        scaler=actor.scaler,
        block=hd_block_of(actor),
        checkpoint=checkpoint,
        episodes_at_once=gym_copies(config),
        is_light=is_light,
    )
