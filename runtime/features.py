"""A front end by itself, for training: the features that the exported policy will compute, to the bit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .errors import InputError, NotFiniteError
from .format.model import IntegerBlock, PolicyModel, Residual
from .format.policy_file import encode
from .interface.channels import Interface
from .interface.contract import Contract
from .interface.front_end import MAX_ELAPSED, checked_elapsed
from .interface.front_end_twin import FrontEndBatchTwin, FrontEndTwin
from .policy import Kernel


def _flat(interface: Interface) -> Interface:
    """The part of an interface that its features need."""
    return replace(interface, observation_layout=None, action_layout=None, trips=())


def _kernel_for(flat: Interface) -> Any:
    """The C kernel on the smallest policy with this front end, since it runs nothing but policy files."""
    assert Kernel
    ranges = np.zeros((len(flat.observations), 2), np.float32)
    if flat.base_action_inputs:
        count = len(flat.actions)
        scale = np.array([not channel.discrete for channel in flat.actions], float)
        block = IntegerBlock.blank(flat.feature_count + count, int(scale.sum()), squash=True)
        contract = Contract(scale, low=-np.ones(count), high=np.ones(count))
        model = PolicyModel(flat, None, ranges, residual=Residual(block, contract))
    else:
        block = IntegerBlock.blank(flat.feature_count, sum(channel.outputs for channel in flat.actions))
        model = PolicyModel(flat, block, ranges)
    return Kernel(encode(model), flat.flatten, flat.checked_action, checked_elapsed)


def _twin_step(flat: Interface, twin: FrontEndTwin, observation: Any, elapsed: int = 1) -> np.ndarray:
    row = flat.flatten(observation)
    return flat.join_set_points(twin.features(row, checked_elapsed(elapsed)), row)


def _ignore(*_: Any) -> None:
    pass


class FeatureStream:
    """The front end of one robot. In each step call `step`, and then `acted`. A pickled stream keeps its state."""

    step: Callable[..., np.ndarray]
    """`step(observation, elapsed=1)` gives fresh float32 features for a flat observation, which comes `elapsed` periods
    after the last. With no front end, the sensors themselves are the features. The clipped set-points follow."""

    acted: Callable[[np.ndarray], None]
    """Takes the flat action that was applied, in the task's own units."""

    reset: Callable[[], None]
    """Starts an episode."""

    def __init__(self, interface: Interface) -> None:
        self.interface = interface
        self._engine = None
        if interface.front_end is None:
            self.step = lambda observation, elapsed=1: interface.join_set_points(None, observation)
            self.acted = _ignore
            self.reset = _ignore
            return
        flat = _flat(interface)
        if Kernel is None:
            twin = FrontEndTwin(flat)
            self._engine = twin
            self.step = partial(_twin_step, flat, twin)
            self.acted = lambda action: twin.acted(flat.checked_action(action))
        else:
            self._engine = _kernel_for(flat)
            self.step = self._engine.features
            self.acted = self._engine.acted
        self.reset = self._engine.reset

    def __reduce__(self) -> tuple[Any, ...]:
        return FeatureStream, (self.interface,), self._engine and self._engine.state

    def __setstate__(self, state: np.ndarray) -> None:
        assert self._engine
        self._engine.state = state


class FeatureBatch:
    """A `FeatureStream` for each of many copies, all stepped in one call. A pickled batch keeps its state.

    The methods' `copies` are the indices of the copies that the rows belong to, none of them twice.
    """

    def __init__(self, interface: Interface, copies: int) -> None:
        self.interface = interface
        front_end = interface.front_end
        self._states = np.zeros((copies, front_end.state_size if front_end else 0), np.float32)
        self._kernel = None
        self._engine: Any = None
        if front_end and Kernel is not None:
            self._kernel = _kernel_for(_flat(interface))
            self._engine = self._kernel
        elif front_end:
            self._engine = FrontEndBatchTwin(interface)

    def reset(self, copies: np.ndarray) -> None:
        """Starts an episode in these copies."""
        self._states[copies] = 0

    def step(self, copies: np.ndarray, observations: np.ndarray, elapsed: np.ndarray | None = None) -> np.ndarray:
        """Float32 rows of features, which are fresh if there is a front end. `elapsed` has each row's periods."""
        rows = np.ascontiguousarray(observations, np.float32)
        if self._engine is None:
            return self.interface.join_set_points(None, rows)
        if self._kernel and (features := self._kernel.observe_copies(self._states, copies, rows, elapsed)) is not None:
            return features
        copies = self._checked_copies(copies, rows, len(self.interface.observations))
        self.interface.check_finite(rows)
        if elapsed is not None:
            elapsed = np.asarray(elapsed)
            if elapsed.shape != copies.shape or elapsed.dtype.kind not in "iu" or (elapsed < 1).any():
                raise InputError("elapsed must have a whole number of periods, at least 1, for each row.")
            elapsed = np.minimum(elapsed.astype(np.uint64), MAX_ELAPSED).astype(np.intp)
        return self._engine.observe_copies(self._states, copies, rows, elapsed)

    def acted(self, copies: np.ndarray, actions: np.ndarray) -> None:
        """Takes the flat actions that were applied, in the task's own units."""
        if self._engine is None:
            return
        rows = np.ascontiguousarray(actions, np.float32)
        if self._kernel and self._kernel.copies_acted(self._states, copies, rows):
            return
        copies = self._checked_copies(copies, rows, len(self.interface.actions))
        if not np.isfinite(rows).all():
            raise NotFiniteError("An action is not finite. Check its source.")
        self._engine.copies_acted(self._states, copies, rows)

    def _checked_copies(self, copies: Any, rows: np.ndarray, width: int) -> np.ndarray:
        indices = np.array(copies, np.intp)
        if indices.ndim != 1 or ((indices < 0) | (indices >= len(self._states))).any():
            raise InputError(f"Expected indices of copies from 0 to {len(self._states) - 1}, got {indices.tolist()}.")
        if rows.shape != (len(indices), width):
            raise InputError(f"Expected {len(indices)} rows of {width} numbers, got shape {rows.shape}.")
        return indices

    def __reduce__(self) -> tuple[Any, ...]:
        return FeatureBatch, (self.interface, len(self._states)), {"states": self._states}

    def __setstate__(self, state: dict[str, np.ndarray]) -> None:
        self._states[:] = state["states"]
