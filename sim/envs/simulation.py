"""What the batched environment needs of a simulator."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import mujoco
import numpy as np

from .reward_terms import RewardTerms

# The warnings with which MuJoCo says that it has restarted a simulation that blew up.
INSTABILITIES = slice(int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADQACC) + 1)

Prepare = Callable[[Any, Any], None]  # takes the MjModel and MjData that an episode is about to start on


class RawStep(NamedTuple):
    """One period of some copies, with a row for each. The arrays are the caller's to change."""

    readings: np.ndarray  # float32, and not yet known to be finite. They end with any set-points
    truth: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    unstable: np.ndarray
    terms: RewardTerms | None = None  # if the reward names them


class Simulation(Protocol):
    """Copies of one task as it was written, with no perturbation. `copies` is always an ascending array."""

    def reset(self, copy: int, seed: int | None, prepare: Prepare | None) -> tuple[np.ndarray, np.ndarray]:
        """Starts an episode, and returns its first readings and truth."""
        ...

    def step(self, copies: np.ndarray, actions: np.ndarray) -> RawStep: ...

    def steer(self, copies: np.ndarray, set_points: np.ndarray) -> None:
        """The set-points for their next reset or step."""
        ...

    def final_info(self, copy: int) -> dict[str, Any]:
        """The `info` of the copy's last step, for an episode that ends there."""
        ...

    def joint_states(self, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """MuJoCo's `qpos` and `qvel`, with a row for each."""
        ...

    def applied_forces(self, copy: int) -> np.ndarray:
        """MuJoCo's `xfrc_applied`, to write to."""
        ...
