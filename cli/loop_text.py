"""A control loop's report, in words."""

import warnings

from ..runtime.control.loop import LoopReport, share_missed

_TOLERABLE_MISSED = 0.1
_MISSED_REMEDY = (
    "Stop other programs, or train for a longer period. On a robot, see where the time goes with: "
    "hdedge doctor POLICY --port PORT"
)


def describe_loop(report: LoopReport, backend: str, hz: float) -> str:
    pace = f"at {hz:g} Hz, {report.missed} missed deadlines" if hz else "unpaced"
    return (
        f"{report.steps} steps on the {backend} backend, {pace}\n"
        f"inference   {report.inference_us}\n"
        f"whole loop  {report.latency_us}"
    )


def latency_failure(report: LoopReport, max_latency_ms: float | None) -> str | None:
    if max_latency_ms is None or report.meets(max_latency_ms):
        return None
    return (
        f"The loop's p99 latency is {report.latency_us.p99 / 1e3:.3f} ms, over the limit of {max_latency_ms:g} ms. "
        "Use the C backend or a smaller D, or stop other programs."
    )


def _describe_missed(missed: int, periods: int) -> str:
    return f"The run missed {missed:,} of its {periods:,} periods ({share_missed(missed, periods):.1%})"


def warn_of_missed(missed: int, periods: int) -> None:
    if share_missed(missed, periods) > _TOLERABLE_MISSED:
        consequence = "so the policy acted less often than it was trained to"
        warnings.warn(f"{_describe_missed(missed, periods)}, {consequence}. {_MISSED_REMEDY}", stacklevel=1)


def missed_failure(report: LoopReport, max_missed: float | None) -> str | None:
    """Short of a failure, a large share gets a warning."""
    if max_missed is None or report.missed_share <= max_missed:
        warn_of_missed(report.missed, report.periods)
        return None
    limit = f"over the limit of {100 * max_missed:g}%"
    return f"{_describe_missed(report.missed, report.periods)}, {limit}. {_MISSED_REMEDY}"
