"""A bundle's stress.json, and the warning for a latency that the policy does not tolerate."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..runtime.errors import InputError
from ..runtime.files import StrPath, read_limited, write_atomically
from ..runtime.policy import Policy, policy_path

STRESS_FILE = "stress.json"
MAX_STRESS_BYTES = 2**20
MAX_CURVES = 64
MAX_POINTS = 1000  # of one curve
_MAX_MAGNITUDE = 1e30  # a chart's arithmetic overflows near the end of a float's range
_SHARE_OF_A_STEP = 0.25


@dataclass(frozen=True)
class StressPoint:
    """The return at one strength of a perturbation."""

    value: float
    return_mean: float
    return_ci95: float


@dataclass(frozen=True)
class Stress:
    """The result of a stress test, which stress.json holds."""

    checksum: str  # of the policy
    episodes: int  # for each point
    keep: float  # the share of its gain over idle that a policy keeps while it tolerates a delay
    return_mean: float  # in the task as it is
    return_ci95: float
    returns: list[float]
    idle_return: float
    max_delay_steps: int  # of the actions, with no delay of the sensors
    max_delay_ms: float | None  # None if the task has no control period
    curves: dict[str, list[StressPoint]]  # by perturbation
    no_effect: list[str] = field(default_factory=list)  # perturbations that change nothing in this model


def stress_path(policy: StrPath) -> Path:
    return policy_path(policy).with_name(STRESS_FILE)


def write_stress(path: StrPath, stress: Stress) -> None:
    """Save the result beside the policy at `path`."""
    write_atomically(stress_path(path), json.dumps(asdict(stress), indent=2) + "\n")


def _checked_number(value: Any, name: str) -> float:
    if not (isinstance(value, int | float) and abs(value) <= _MAX_MAGNITUDE):
        raise ValueError(f"{name} is not a number within ±{_MAX_MAGNITUDE:g}")
    return value


def _number(stored: Mapping[str, Any], key: str) -> float:
    return _checked_number(stored[key], key)


def _curve(points: list[Any]) -> list[StressPoint]:
    if len(points) > MAX_POINTS:
        raise ValueError(f"a curve has over {MAX_POINTS:,} points")
    return [
        StressPoint(
            value=_number(point, "value"),
            return_mean=_number(point, "return_mean"),
            return_ci95=_number(point, "return_ci95"),
        )
        for point in points
    ]


def _from_json(stored: Mapping[str, Any]) -> Stress:
    if len(stored["curves"]) > MAX_CURVES:
        raise ValueError(f"it has over {MAX_CURVES} curves")
    return Stress(
        checksum=stored["checksum"],
        episodes=int(_number(stored, "episodes")),
        keep=_number(stored, "keep"),
        return_mean=_number(stored, "return_mean"),
        return_ci95=_number(stored, "return_ci95"),
        returns=[_checked_number(value, "a return") for value in stored["returns"]],
        idle_return=_number(stored, "idle_return"),
        max_delay_steps=int(_number(stored, "max_delay_steps")),
        max_delay_ms=None if stored["max_delay_ms"] is None else _number(stored, "max_delay_ms"),
        curves={name: _curve(points) for name, points in stored["curves"].items()},
        no_effect=[str(name) for name in stored.get("no_effect", [])],
    )


def read_stress(path: StrPath, policy: Policy) -> Stress | None:
    """The result that lies beside the policy at `path`. None if there is none, or it is another policy's."""
    file = stress_path(path)
    if not file.exists():
        return None
    content = read_limited(file, MAX_STRESS_BYTES)
    try:
        stored = json.loads(content)
        return _from_json(stored) if stored["checksum"] == f"{policy.checksum:08x}" else None
    except KeyError as error:
        fault = f"it lacks {error}"
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        fault = str(error)
    raise InputError(f"Cannot read {file}: {fault}. Make it again with: hdedge eval --stress")


def warn_if_too_late(path: StrPath, policy: Policy, latency_us: float) -> None:
    """Warn if `latency_us`, the p99 from a reading to its action, is over what the stress test found tolerable."""
    try:
        stress = read_stress(path, policy)
    except InputError as error:  # a run that has ended must still be reported
        warnings.warn(f"The latency was not compared with the stress test. {error}", stacklevel=1)
        return
    period_us = policy.interface.period_us
    if stress is None or not period_us:
        return
    steps = stress.max_delay_steps
    # A simulation delays by whole steps. With none tolerated, the limit is somewhere below one.
    if latency_us > max(steps, _SHARE_OF_A_STEP) * period_us:
        warnings.warn(
            f"The p99 latency is {latency_us / 1e3:.2f} ms, and the policy tolerates a delay of {steps} steps "
            f"({steps * period_us / 1e3:g} ms). Cut the latency, or train with --env-arg action_delay=0..{steps + 2}",
            stacklevel=1,
        )
