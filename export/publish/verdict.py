"""The gate's verdict on episodes that a student, its teacher and the idle action played on the same seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from ...common.failures import failure_flags
from ...common.gate_record import GateRecord
from ...common.stats import ci95, mean_by_name
from ...runtime.errors import CheckError
from ...sim.envs.batched import Episode
from ..options import Options

# The limits apply when a report is read: a chart's own arithmetic overflows near the end of a float's range.
Figure = Annotated[float, Meta(ge=-1e30, le=1e30)]
Count = Annotated[int, Meta(ge=1, le=2**32)]

AMPLE_ROOM = 2 / 3  # of the gate's allowance, 1 - keep


@dataclass(frozen=True)
class GateResult:
    """What the gate measured, and whether that is a pass."""

    passed: bool
    failures: tuple[str, ...]  # of "untrained", "keep", "min_return" and "max_failure_rate"
    decided: bool  # the 95% intervals, with room for a failure not yet seen, agree; if not, the means gave the verdict
    episodes: Count
    return_mean: Figure
    teacher_return: Figure
    idle_return: Figure
    keep: Figure
    kept: Figure | None  # (student - idle) / (teacher - idle); None for an untrained teacher
    margin_ci95: Figure  # of the paired margin, (student - idle) - keep × (teacher - idle)
    failure_rate: Figure  # the share of the student's episodes that failed
    teacher_failure_rate: Figure | None = None  # None in a report from before it was kept
    tracking_error: dict[str, Figure] = field(default_factory=dict)  # the student's, by set-point: mean and absolute
    teacher_tracking_error: dict[str, Figure] = field(default_factory=dict)

    def __str__(self) -> str:
        text = (
            f"student {self.return_mean:,.1f}, teacher {self.teacher_return:,.1f}, idle {self.idle_return:,.1f} "
            f"over {self.episodes} episodes"
        )
        if self.kept is not None:
            text += f": keeps {self.kept:.1%} (needs {self.keep:.1%})"
        if not self.decided:
            text += ", too close to be sure"
        text += f"; failure rate {self.failure_rate:.1%}"
        if self.teacher_failure_rate is not None:
            text += f" (teacher {self.teacher_failure_rate:.1%})"
        if self.tracking_error:
            text += "; tracking error " + ", ".join(map(self._tracking_text, self.tracking_error))
        return text

    def has_room(self, room: float = AMPLE_ROOM) -> bool:
        """Whether the student leaves this share of the gate's allowance unused."""
        return self.kept is not None and self.kept >= self.keep + room * max(1 - self.keep, 0)

    def _tracking_text(self, name: str) -> str:
        text = f"{name} {self.tracking_error[name]:.3g}"
        if name in self.teacher_tracking_error:
            text += f" (teacher {self.teacher_tracking_error[name]:.3g})"
        return text


def record_of(result: GateResult) -> GateRecord:
    return GateRecord(
        passed=result.passed,
        episodes=result.episodes,
        keep=result.keep,
        return_mean=result.return_mean,
        teacher_return=result.teacher_return,
        idle_return=result.idle_return,
        decided=result.decided,
        failure_rate=result.failure_rate,
    )


class GateError(CheckError):
    """The integer policy failed the gate, so no bundle was written."""

    def __init__(self, message: str, gate: GateResult, dimensions: int, size: int) -> None:
        super().__init__(message)
        self.gate = gate
        self.D = dimensions
        self.bytes = size

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.gate, self.D, self.bytes), vars(self)


@dataclass(frozen=True)
class _Condition:
    """One condition of the gate. It is met if the mean of its margins is zero or more."""

    margins: np.ndarray  # one for each episode
    margin_of_a_fall: float  # what an episode would have if the student failed it outright

    @property
    def is_met(self) -> bool:
        """A mean that is zero but for rounding counts as zero, as when exactly the allowed share fails."""
        return bool(self.margins.mean() >= -1e-12 * np.abs(self.margins).max())

    def is_decided(self, allow_for_unseen: bool) -> bool:
        """Whether the mean's 95% interval lies on one side of zero.

        Equal returns have an interval of no width, yet a rare fall may not have come. So a pass must hold with one
        more episode, a fall, among the rest. After n clean episodes that allows for a rate of 3 / n, and after a few
        falls it is close to the exact binomial bound.
        """
        margins = self.margins
        if not self.is_met:
            return margins.mean() + ci95(margins) <= 0 or margins.max() <= 0
        if allow_for_unseen:
            margins = np.append(margins, min(self.margin_of_a_fall, margins.min()))
        return margins.mean() - ci95(margins) >= 0


def returns_of(episodes: Sequence[Episode]) -> np.ndarray:
    return np.array([episode.total_reward for episode in episodes])


def judge(
    student: Sequence[Episode],
    teacher: Sequence[Episode],
    idle: Sequence[Episode],
    options: Options,
    *,
    allow_for_unseen: bool = True,
) -> GateResult:
    """The verdict on these episodes. Without `allow_for_unseen`, the plain intervals decide it."""
    student_returns = returns_of(student)
    teacher_returns = returns_of(teacher)
    idle_returns = returns_of(idle)
    gain = teacher_returns - idle_returns
    student_gain = student_returns - idle_returns
    # Taken together, since the teacher's endings may show that a task has a goal which the student never reaches.
    failed = np.array(failure_flags([*student, *teacher]), float)
    student_failed, teacher_failed = np.split(failed, [len(student)])

    keep = _Condition(student_gain - options.keep * gain, margin_of_a_fall=-options.keep * gain.mean())
    is_trained = gain.mean() > ci95(gain)  # a teacher must show that it is better than idle
    conditions = {"keep": keep} if is_trained else {}
    if options.min_return is not None:
        conditions["min_return"] = _Condition(
            student_returns - options.min_return, margin_of_a_fall=idle_returns.mean() - options.min_return
        )
    if options.max_failure_rate is not None:
        conditions["max_failure_rate"] = _Condition(
            options.max_failure_rate - student_failed, margin_of_a_fall=options.max_failure_rate - 1
        )

    failures = [name for name, condition in conditions.items() if not condition.is_met]
    is_decided = {name: condition.is_decided(allow_for_unseen) for name, condition in conditions.items()}
    if not is_trained:
        failures.insert(0, "untrained")
        is_decided["untrained"] = gain.mean() + ci95(gain) <= 0
    return GateResult(
        passed=not failures,
        failures=tuple(failures),
        decided=any(is_decided[name] for name in failures) if failures else all(is_decided.values()),
        episodes=len(student),
        return_mean=float(student_returns.mean()),
        teacher_return=float(teacher_returns.mean()),
        idle_return=float(idle_returns.mean()),
        keep=options.keep,
        kept=float(student_gain.mean() / gain.mean()) if is_trained else None,
        margin_ci95=ci95(keep.margins),
        failure_rate=float(student_failed.mean()),
        teacher_failure_rate=float(teacher_failed.mean()),
        tracking_error=mean_by_name(episode.tracking_error for episode in student),
        teacher_tracking_error=mean_by_name(episode.tracking_error for episode in teacher),
    )
