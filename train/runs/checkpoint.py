"""A checkpoint: everything that resuming a run, or exporting it, needs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...common.stored_env import absolute_env, relative_env
from ...runtime.errors import InputError
from ...runtime.interface.channels import Interface
from ...sim.envs.fit import interface_for
from ...sim.envs.task import Task
from ..models.snapshots import Snapshot, snapshot_from_state, snapshot_to_state
from .tree_file import load_tree, reading, save_tree


def _with_later_settings(config: dict[str, Any]) -> dict[str, Any]:
    """A run from before a setting existed goes on as it was, whatever that setting's default is."""
    return {"critic_share": 1.0} | config if config.get("algo") == "ppo" else config


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    path: Path
    interface: Interface
    actor: Snapshot  # with the input statistics of its own time
    learner: dict[str, Any]  # its weights, statistics, optimisers and replay buffer
    truth: tuple[str, ...] = ()  # the true channels that its critics read
    env: dict[str, Any] = field(default_factory=dict)  # with absolute paths
    config: dict[str, Any] = field(default_factory=dict)  # the settings by name
    steps: int = 0
    score: float | None = None  # the evaluation at this step, if there was one
    collector: list[dict[str, Any]] = field(default_factory=list)  # each worker's episodes in progress
    statistics: dict[str, Any] = field(default_factory=dict)  # what the run has done so far
    best_weights: list[np.ndarray] = field(default_factory=list)  # kept only if the weights are pulled toward them

    def save(self) -> None:
        tree = {
            "env": relative_env(self.env, self.path.parent),
            "config": self.config,
            "interface": self.interface.to_json(),
            "truth": list(self.truth),
            "steps": self.steps,
            "score": self.score,
            "actor": snapshot_to_state(self.actor),
            "learner": self.learner,
            "collector": self.collector,
            "tally": self.statistics,
            "best_weights": self.best_weights,
        }
        save_tree(self.path, tree)

    @classmethod
    def load(cls, path: Path, *, to_resume: bool = False) -> Self:
        """Unless it is to resume, the arrays of the optimisers and the replay buffer are left unread."""
        tree = load_tree(path, skip=None if to_resume else "/learner/parts/")
        with reading(path):
            return cls(
                path=path,
                env=absolute_env(tree["env"], path.parent),
                config=_with_later_settings(tree["config"]),
                interface=Interface.from_json(tree["interface"]),
                truth=tuple(tree.get("truth", ())),
                steps=tree["steps"],
                score=tree["score"],
                actor=snapshot_from_state(tree["actor"]),
                learner=tree["learner"],
                collector=tree["collector"],
                statistics=tree["tally"],
                best_weights=tree["best_weights"],
            )

    def interface_in(self, task: Task) -> Interface:
        """The interface to go on with in this task. Refuses a task that the weights do not fit."""
        interface = interface_for(self.interface, task.env, task.interface, task.spec.name)
        if self.interface.front_end != interface.front_end:
            raise InputError(
                f"{task.spec.name} has another front end than {self.path} was made with, so the features would be "
                "the wrong ones. Put the earlier one back (`hdedge inspect` shows it), or train afresh."
            )
        return interface

    def require_trained_ranges(self, interface: Interface) -> None:
        """For taking it as it is. A set-point's range may narrow, but beyond its own the weights know nothing."""
        for trained, wanted in zip(self.interface.set_points, interface.set_points, strict=True):
            if wanted.low < trained.low or wanted.high > trained.high:
                raise InputError(
                    f"The task has the set-point '{wanted.name}' from {wanted.low:g} to {wanted.high:g}, but "
                    f"{self.path} was trained from {trained.low:g} to {trained.high:g}. "
                    "Put that back, or start a new run from its weights with --init."
                )

    def require_truth(self, truth: tuple[str, ...]) -> None:
        """For going on with its critics or its replay buffer."""
        if truth != self.truth:
            raise InputError(
                f"The task's truth is {list(truth)}, but {self.path} was made with {list(self.truth)}. "
                "Put that back, or start a new run from its weights with --init."
            )

    def describe(self) -> dict[str, Any]:
        """What `hdedge inspect` shows, as JSON values."""
        return {
            "kind": "checkpoint",
            "path": str(self.path),
            "env": self.env,
            "steps": self.steps,
            "score": self.score,
            "config": self.config,
            "interface": self.interface.to_json(),
        }
