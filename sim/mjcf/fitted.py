"""A fitted model in place of the one that a task names."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from ...runtime.files import StrPath


class FittedRobot(NamedTuple):
    """What is known of one real robot."""

    model: StrPath
    action_delay_s: float
    perturbations: Mapping[str, Any]

    def on_top_of(self, perturbations: Mapping[str, Any] | None) -> dict[str, Any]:
        return {**(perturbations or {}), **self.perturbations}


_IN_FORCE: ContextVar[FittedRobot | None] = ContextVar("fit", default=None)


@contextmanager
def fitted(model: StrPath, *, action_delay_s: float, perturbations: Mapping[str, Any]) -> Iterator[FittedRobot]:
    """A MujocoTask that is made in this block loads `model`, and has `perturbations` on top of its own.

    `action_delay_s` is for `replay` and `identify`. Training takes its delay, in whole steps, from the perturbations.
    The outermost block counts, since a task that was fitted twice has the later fit there.
    """
    fit = _IN_FORCE.get() or FittedRobot(model, action_delay_s, perturbations)
    token = _IN_FORCE.set(fit)
    try:
        yield fit
    finally:
        _IN_FORCE.reset(token)


def fit_in_force() -> FittedRobot | None:
    return _IN_FORCE.get()
