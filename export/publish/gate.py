"""The closed-loop gate: a student plays beside its teacher and the idle action, on the same seeds."""

from dataclasses import dataclass, replace

import numpy as np

from ...common.stats import ci95
from ...runtime.errors import CheckError
from ...runtime.format.model import PolicyModel
from ...sim.rollouts.episodes import Controller, Episode, IdleController, play
from ...sim.workers import Workers
from ..options import Options
from ..teachers.teacher import Teacher

EPISODES_PER_LOOK = 20
IDLE_PROBE_EPISODES = 6
_LONG_EPISODE_STEPS = 500
_STEADY_SHARE = 0.01  # of the teacher's gain


@dataclass(frozen=True)
class GateResult:
    passed: bool
    failures: tuple[str, ...]  # of "untrained", "keep", "min_return" and "max_failure_rate"
    decided: bool  # the 95% intervals agree with the verdict; if not, the cap was reached and the means gave it
    episodes: int
    return_mean: float
    teacher_return: float
    idle_return: float
    keep: float
    kept: float | None  # (student - idle) / (teacher - idle); None for an untrained teacher
    margin_ci95: float  # of the paired margin, (student - idle) - keep × (teacher - idle)
    failure_rate: float

    def __str__(self) -> str:
        kept = "" if self.kept is None else f": keeps {self.kept:.1%} (needs {self.keep:.1%})"
        returns = f"student {self.return_mean:,.1f}, teacher {self.teacher_return:,.1f}, idle {self.idle_return:,.1f}"
        return f"{returns} over {self.episodes} episodes{kept}{'' if self.decided else ', too close to be sure'}"


class GateError(CheckError):
    """The integer policy failed the gate, so no bundle was written."""

    def __init__(self, message: str, gate: GateResult, dimensions: int, size: int) -> None:
        super().__init__(message)
        self.gate, self.D, self.bytes = gate, dimensions, size


def with_record(model: PolicyModel, gate: GateResult) -> PolicyModel:
    """What the policy file keeps of the gate. The report has the rest."""
    figures = {name: float(f"{getattr(gate, name):.6g}") for name in ("return_mean", "teacher_return", "idle_return")}
    record = {"passed": gate.passed, "episodes": gate.episodes, "keep": gate.keep, **figures}
    return replace(model, meta=model.meta | {"gate": record})


def _returns(episodes: list[Episode]) -> np.ndarray:
    return np.array([episode.total_reward for episode in episodes])


def judge(student: list[Episode], teacher: list[Episode], idle: list[Episode], options: Options) -> GateResult:
    ours, theirs, nothing = _returns(student), _returns(teacher), _returns(idle)
    gain, failed = theirs - nothing, np.array([episode.failed for episode in student], float)
    margins = {"untrained": gain, "keep": (ours - nothing) - options.keep * gain}  # each passes above zero
    if options.min_return is not None:
        margins["min_return"] = ours - options.min_return
    failures = [name for name, margin in margins.items() if margin.mean() < 0]
    settled = {name: abs(margin.mean()) >= ci95(margin) for name, margin in margins.items()}
    if gain.mean() <= ci95(gain):  # a teacher must show that it is better than idle
        failures = ["untrained", *(name for name in failures if name not in ("untrained", "keep"))]
    if (limit := options.max_failure_rate) is not None:
        failures += ["max_failure_rate"] * bool(failed.mean() > limit)
        # A rare failure can hide from a short run: with none seen, the rate may still be 3 / n.
        settled["max_failure_rate"] = abs(failed.mean() - limit) >= (
            ci95(failed) or 3 / len(failed) * (not failed.any())
        )
    return GateResult(
        passed=not failures,
        failures=tuple(failures),
        decided=any(settled[name] for name in failures) if failures else all(settled.values()),
        episodes=len(student),
        return_mean=float(ours.mean()),
        teacher_return=float(theirs.mean()),
        idle_return=float(nothing.mean()),
        keep=options.keep,
        kept=None if "untrained" in failures else float((ours - nothing).mean() / gain.mean()),
        margin_ci95=ci95(margins["keep"]),
        failure_rate=float(failed.mean()),
    )


def _idle_is_steady(teacher: list[Episode], idle: list[Episode]) -> bool:
    """Whether more idle episodes would be slow to play, and could hardly move the gate's threshold."""
    least_gain = (_returns(teacher[: len(idle)]) - _returns(idle)).min()
    is_slow = all(episode.length >= _LONG_EPISODE_STEPS for episode in idle)
    return is_slow and np.ptp(_returns(idle)) < _STEADY_SHARE * least_gain


class Gate:
    """Judges students on one range of seeds. The teacher and the idle action play each seed at most once."""

    def __init__(self, teacher: Teacher, workers: Workers, seeds: range, options: Options) -> None:
        self._workers, self._seeds, self._options = workers, seeds, options
        self._width = teacher.episodes_at_once
        self._teacher: tuple[Controller, list[Episode]] = (teacher.controller, [])
        self._idle: tuple[Controller, list[Episode]] = (IdleController(teacher.interface), [])

    def _extend(self, controller: Controller, played: list[Episode], count: int) -> list[Episode]:
        if len(played) < count:
            played += play(self._workers, controller, self._seeds[len(played) : count], self._width)
        return played[:count]

    def references(self, count: int) -> list[list[Episode]]:
        """The teacher's first episodes, and the idle action's. A steady idle action's best stands for its rest."""
        teacher = self._extend(*self._teacher, count)
        idle = self._extend(*self._idle, min(count, IDLE_PROBE_EPISODES))
        if _idle_is_steady(teacher, idle):
            return [teacher, idle + [idle[_returns(idle).argmax()]] * (count - len(idle))]
        return [teacher, self._extend(*self._idle, count)]

    def compare(self, student: Controller, played: list[Episode], count: int) -> GateResult:
        """The verdict on `count` episodes. `played` holds those that the student has played, and gets the rest."""
        teacher, idle = self.references(count)
        return judge(self._extend(student, played, count), teacher, idle, self._options)

    def judge_teacher(self, count: int) -> GateResult:
        """The verdict on a perfect copy of the teacher."""
        teacher, idle = self.references(count)
        return judge(teacher, teacher, idle, self._options)

    def test(self, student: Controller) -> GateResult:
        """Play until the intervals decide, or to the cap."""
        played: list[Episode] = []
        while True:
            count = min(len(played) + EPISODES_PER_LOOK, self._options.max_episodes)
            result = self.compare(student, played, count)
            if result.decided or count == self._options.max_episodes:
                return result


def explain_failure(gate: GateResult, options: Options, dimensions: int, remedy: str = "") -> str:
    """The figures, and what to try: `remedy`, if one is known."""
    larger = f"Try a larger --D, such as {2 * dimensions}, or --bits 16, or --finetune 100k."
    advice = {
        "untrained": "The teacher is no better than doing nothing. Train it for more --steps, or check the reward.",
        "keep": larger,
        "min_return": f"The return is below --min-return {options.min_return}. Train for more --steps. {larger}",
        "max_failure_rate": f"{gate.failure_rate:.0%} of episodes fail, which is over --max-failure-rate. "
        f"Train for more --steps. {larger}",
    }
    return f"The gate failed: {gate}.\n{remedy or advice[gate.failures[0]]}"
