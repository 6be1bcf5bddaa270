"""Several copies of a task that step together, so that one call of an actor serves them all."""

from collections.abc import Sequence

import numpy as np

from .gym_batch import GymBatch
from .task import Outcome, Task


class Lockstep:
    """Reset each task after making this."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.tasks = tasks
        self._batch = GymBatch.of([task.env for task in tasks])

    def step(self, which: Sequence[int], actions: np.ndarray) -> list[Outcome]:
        """One step of the tasks at these places, with a row of `actions` for each."""
        tasks = [self.tasks[index] for index in which]
        if not self._batch:
            return [task.step(action) for task, action in zip(tasks, actions, strict=True)]
        if any(task.is_perturbed for task in tasks):
            actions = np.array([task.actuate(action) for task, action in zip(tasks, actions, strict=True)])
        results = self._batch.step(which, actions.astype(np.float32, copy=False))
        return [task.conclude(*result, False, {}) for task, result in zip(tasks, results, strict=True)]
