"""The values that a task's functions get by name, in a simulation and on a robot alike."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .errors import NotFiniteError
from .features import FeatureBatch
from .interface.channels import Interface


class NamedValues(dict[str, Any]):
    """The channels by name. A feature is found by its name too, but a loop over the values meets only channels."""

    def __init__(self, channels: Iterable[tuple[str, Any]], feature: Callable[[str], Any]) -> None:
        """`feature` raises KeyError for a name that it does not know."""
        super().__init__(channels)
        self._feature = feature

    def __missing__(self, name: str) -> Any:
        return self._feature(name)

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default

    def __contains__(self, name: Any) -> bool:
        return self.get(name) is not None


class TaskInputs:
    """The observation's channels, and then the features of its front end, for some copies of a task.

    It runs a front end of its own, so it must see each sample once, in order. Its rows are float64.
    """

    def __init__(self, interface: Interface, copies: int = 1) -> None:
        self._feature_count = interface.front_end.size if interface.front_end else 0
        self._front_end = FeatureBatch(interface, copies)
        self.feature_names = interface.feature_names[: self._feature_count]
        self.names = interface.names[0] + self.feature_names

    def begin(self, copy: int, observation: np.ndarray) -> np.ndarray:
        """One row, for the first sample of an episode."""
        copies = np.array([copy])
        self._front_end.reset(copies)
        return self._rows(copies, observation[None], None)

    def after(
        self, copies: np.ndarray, observations: np.ndarray, applied: np.ndarray, elapsed: np.ndarray | None = None
    ) -> np.ndarray:
        """A row for each sample that follows the `applied` action, by `elapsed` periods.

        The set-points in `observations` must be those that the action was chosen under.
        """
        self._front_end.acted(copies, applied)
        return self._rows(copies, observations, elapsed)

    def _rows(self, copies: np.ndarray, observations: np.ndarray, elapsed: np.ndarray | None) -> np.ndarray:
        if not self._feature_count:
            return observations.astype(float, copy=False)
        try:
            features = self._front_end.step(copies, observations, elapsed)
        except NotFiniteError:  # the caller reports that, or drops the row of a simulation that blew up
            features = self._front_end.step(copies, np.nan_to_num(observations.astype(np.float32)), elapsed)
        return np.concatenate([observations, features[:, : self._feature_count]], axis=1, dtype=float)
