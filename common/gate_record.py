"""What a policy file keeps of its gate, and the warnings that follow from it."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from ..runtime.policy import Policy

NOTABLE_FAILURE_RATE = 0.2  # a policy that fails this often gets a warning, however well it copies its teacher
GATE_NOT_RUN = {"ran": False}  # in place of a record, where there was no simulation to play in


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


@dataclass(frozen=True, kw_only=True)
class GateRecord:
    """The gate's verdict and main figures. The bundle's report has the rest."""

    passed: bool
    episodes: int
    keep: float
    return_mean: float
    teacher_return: float
    idle_return: float
    decided: bool | None = None  # None, like the next, in a file from before these were kept
    failure_rate: float | None = None

    @classmethod
    def of(cls, policy: Policy) -> Self | None:
        """None if no gate ran, or if the record is not whole."""
        stored = policy.model.meta.get("gate", {})
        figures = {name: stored.get(name) for name in ("keep", "return_mean", "teacher_return", "idle_return")}
        if type(stored.get("episodes")) is not int or not all(map(_is_number, figures.values())):
            return None
        decided = stored.get("decided")
        failure_rate = stored.get("failure_rate")
        return cls(
            passed=policy.passed_gate,
            episodes=stored["episodes"],
            decided=decided if isinstance(decided, bool) else None,
            failure_rate=failure_rate if _is_number(failure_rate) else None,
            **figures,
        )

    def to_json(self) -> dict[str, Any]:
        """Figures are cut to six digits, since the file's bytes count."""
        return {name: float(f"{value:.6g}") if type(value) is float else value for name, value in asdict(self).items()}

    def warnings(self) -> list[str]:
        found = []
        if self.failure_rate is not None and self.failure_rate >= NOTABLE_FAILURE_RATE:
            found.append(
                f"This policy failed in {self.failure_rate:.0%} of its {self.episodes} episodes at the gate. "
                "Expect the same of the robot. Train for more --steps or check the reward, and export again."
            )
        if self.passed and self.decided is False:
            found.append(
                f"This policy passed its gate on average, but {self.episodes} episodes left that too close to be "
                "sure: a rare failure could tip it. Export with a larger --D, or with more --max-episodes."
            )
        return found


def gate_warnings(policy: Policy) -> list[str]:
    """What to tell the user at export, and again before arming. A failed gate is for the caller to refuse."""
    if policy.model.meta.get("gate", {}).get("ran") is False:
        return ["This policy's gate did not run. `hdedge eval --port` measures it on the robot."]
    record = GateRecord.of(policy)
    return record.warnings() if record else []
