"""The functions that a user gives an MJCF task, called on rows of channel values."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.errors import InputError

_BATCHED_ADVICE = (
    "With batched=True each value is an array, with an entry for each copy: use NumPy's functions, np.where for "
    "`if`, & and | for `and` and `or`, and axis=0 in a sum or a mean. Or leave batched out."
)


@dataclass(frozen=True, kw_only=True)
class TaskFunctions:
    reward: Callable[..., Any]
    terminated: Callable[..., Any] | None
    succeeded: Callable[..., Any] | None
    start: Callable[[Any, Any, np.random.Generator], object]
    batched: bool
    channel_names: Sequence[str]
    action_names: Sequence[str]

    @property
    def can_serve_many_copies(self) -> bool:
        """Functions on floats may remember their own copy's past, or read its MjData, if they hold anything."""
        functions = [each for each in (self.reward, self.terminated, self.succeeded, self.start) if each]
        return self.batched or all(map(_holds_nothing, functions))

    def evaluate(self, values: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's reward, and whether its episode has terminated."""
        rewards = self._call("reward", self.reward, float, values, actions)
        if self.terminated is None:
            return rewards, np.zeros(len(values), bool)
        return rewards, self._call("terminated", self.terminated, bool, values)

    def verdict(self, row: np.ndarray) -> dict[str, Any]:
        """The `info` of an episode that ends on this one row."""
        if self.succeeded is None:
            return {}
        return {"is_success": self._call("succeeded", self.succeeded, bool, row).item()}

    def _call(self, role: str, function: Callable[..., Any], kind: type, *tables: np.ndarray) -> np.ndarray:
        """`tables` are the values, and for a reward the actions."""
        try:
            if self.batched:
                return self._call_on_arrays(role, function, kind, tables)
            rows = zip(*(table.tolist() for table in tables), strict=True)
            return np.array([function(*self._by_name(row)) for row in rows], kind).reshape(len(tables[0]))
        except KeyError as error:
            raise InputError(
                f"The task asks for {error}. Its channels are {self.channel_names} and {self.action_names}."
            ) from None

    def _by_name(self, groups: Sequence[Any]) -> list[dict[str, Any]]:
        names = (self.channel_names, self.action_names)
        return [dict(zip(own, group, strict=True)) for own, group in zip(names, groups, strict=False)]

    def _call_on_arrays(
        self, role: str, function: Callable[..., Any], kind: type, tables: Sequence[np.ndarray]
    ) -> np.ndarray:
        def call(rows: slice) -> np.ndarray:
            try:
                return np.array(function(*self._by_name([table[rows].T.copy() for table in tables])), kind)
            except (TypeError, ValueError) as error:
                raise InputError(f"The task's {role} failed: {error}\n{_BATCHED_ADVICE}") from None

        count = len(tables[0])
        result = call(slice(None))
        if result.shape == (count,):
            return result
        # One number for all is a constant, or else a sum over the copies that would spoil training unseen.
        if result.ndim or (count > 1 and not np.array_equal(call(slice(1)).item(), result, equal_nan=True)):
            raise InputError(f"The task's {role} does not give each copy its own value. {_BATCHED_ADVICE}")
        return np.full(count, result)


def _holds_nothing(function: Callable[..., Any]) -> bool:
    return inspect.isfunction(function) and not (function.__closure__ or function.__defaults__)
