"""Further attempts at the gate, which must not become a way to pass by chance.

A student that is just short passes one gate in six by luck, and so would often pass one of a few. So after a failure,
the next student must first pass a rehearsal beyond doubt. Only then does it go to the gate, on seeds that nothing has
played. benchmarks/search_errors.py measures the error rates of all the attempts together.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from ...sim import seeds
from ...sim.rollouts.controllers import Controller
from .gate import Gate
from .verdict import GateResult

T = TypeVar("T")

_SEEDS_PER_ATTEMPT = 1_000_000  # more than any gate plays


@dataclass(frozen=True)
class Attempt(Generic[T]):
    """A student, the gate that it went to, and the verdict."""

    student: T
    gate: Gate
    result: GateResult


def teachers_fault(result: GateResult, gate: Gate) -> str:
    """After a failed gate. Empty unless the teacher is to blame, so that no student would do."""
    if "untrained" in result.failures:
        return "The teacher is no better than doing nothing."
    if (result.teacher_failure_rate or 0) > 0.5:
        return "The teacher itself fails most of its episodes."
    if not gate.judge_teacher(result.episodes).passed:
        return "The teacher itself does not meet --keep, --min-return or --max-failure-rate."
    return ""


def _passes_rehearsal(student: Controller, gate: Gate) -> bool:
    """It has one look, at the cap, since each earlier one would be a chance to get by on a lucky run."""
    result = gate.compare(gate.contestant(student), gate.cap())
    return result.passed and (result.decided or result.has_room())


def last_attempt(gate: Gate, first: T, larger: Iterable[T], controller_of: Callable[[T], Controller]) -> Attempt[T]:
    """Take `first` to the gate, and while it fails, each of `larger` that passes a rehearsal."""
    attempt = Attempt(first, gate, gate.test(controller_of(first)))
    if attempt.result.passed or teachers_fault(attempt.result, gate):
        return attempt
    for number, student in enumerate(larger, start=1):
        unplayed = slice(number * _SEEDS_PER_ATTEMPT, None)
        controller = controller_of(student)
        if _passes_rehearsal(controller, gate.on_seeds(seeds.SELECTION[unplayed])):
            fresh = gate.on_seeds(seeds.GATE[unplayed])
            attempt = Attempt(student, fresh, fresh.test(controller))
            if attempt.result.passed:
                break
    return attempt
