"""The replay buffer: n-step transitions in a ring, drawn evenly or by priority (Schaul et al. 2016)."""

from typing import Any, NamedTuple

import numpy as np

from ...runtime.errors import InputError
from ..collection.rollout import Rollout
from ..settings.config import OffPolicyConfig
from .priorities import PriorityTree

_PRIORITY_FLOOR = 1e-4


class Transitions(NamedTuple):
    states: np.ndarray
    next_states: np.ndarray  # up to n steps later
    actions: np.ndarray
    returns: np.ndarray  # the discounted rewards in between
    discounts: np.ndarray  # on the value of next_states; 0 after a terminal state


def n_step_transitions(rollout: Rollout, n: int, gamma: float) -> Transitions:
    """A transition spans fewer than `n` steps where its run ends sooner, so none spans two episodes."""
    last = np.arange(len(rollout))
    returns, discounts = rollout.rewards.astype(np.float64), np.full(len(rollout), gamma)
    for _ in range(n - 1):
        going = ~rollout.run_ends[last]
        last = last + going
        returns += going * discounts * rollout.rewards[last]
        discounts = np.where(going, discounts * gamma, discounts)
    discounts *= ~rollout.terminated[last]
    return Transitions(rollout.states, rollout.next_states[last], rollout.actions.clip(-1, 1), returns, discounts)


class Replay:
    def __init__(self, config: OffPolicyConfig, state_size: int, actions: int) -> None:
        self._config = config
        self._cuts = np.cumsum([state_size, state_size, actions, 1]).tolist()
        width = self._cuts[-1] + 1
        try:
            self._rows = np.zeros((config.replay_size, width), np.float32)  # memory is taken as it fills
            self._tree = PriorityTree(config.replay_size) if config.prioritised else None
        except MemoryError:
            raise InputError(
                f"A replay buffer of {config.replay_size:,} steps needs {4e-9 * width * config.replay_size:,.1f} GB, "
                "which is more memory than there is. Use a smaller --set replay_size=N."
            ) from None
        self._top_priority = 1.0
        self._size = self._next = 0

    def __len__(self) -> int:
        return self._size

    def split(self, rows: np.ndarray) -> Transitions:
        first, second, third, fourth = self._cuts
        return Transitions(
            rows[:, :first], rows[:, first:second], rows[:, second:third], rows[:, third], rows[:, fourth]
        )

    def add(self, transitions: Transitions) -> None:
        rows, capacity = np.column_stack(transitions)[-len(self._rows) :], len(self._rows)
        places = (self._next + np.arange(len(rows))) % capacity
        self._rows[places] = rows
        if self._tree:
            self._tree.set(places, self._top_priority)
        self._size, self._next = min(self._size + len(rows), capacity), (self._next + len(rows)) % capacity

    def draw(self, count: int, steps: int, rng: np.random.Generator) -> tuple[Transitions, np.ndarray, np.ndarray]:
        """`count` transitions, their places in the buffer, and the weights that undo the bias of priorities."""
        config = self._config
        if not self._tree:
            places = rng.integers(self._size, size=count)
            return self.split(self._rows.take(places, 0)), places, np.ones(count, np.float32)
        places = self._tree.draw(count, rng)
        beta = float(np.interp(steps, [0, config.priority_beta_steps], [config.priority_beta, 1]))
        weights = self._tree.priorities[places] ** -beta
        return self.split(self._rows.take(places, 0)), places, (weights / weights.max()).astype(np.float32)

    def prioritise(self, places: np.ndarray, errors: np.ndarray) -> None:
        assert self._tree
        priorities = (errors.astype(np.float64) + _PRIORITY_FLOOR) ** self._config.priority_alpha
        self._tree.set(places, priorities)
        self._top_priority = max(self._top_priority, float(priorities.max()))

    def state(self) -> dict[str, Any]:
        size = self._size if self._config.save_replay else 0
        priorities = self._tree.priorities[:size] if self._tree else None
        place = self._next if size else 0
        return {"rows": self._rows[:size], "next": place, "priorities": priorities, "top_priority": self._top_priority}

    def restore(self, state: dict[str, Any]) -> None:
        self._size, self._next, self._top_priority = len(state["rows"]), state["next"], state["top_priority"]
        self._rows[: self._size] = state["rows"]
        if self._tree:
            self._tree.set(np.arange(self._size), state["priorities"])
