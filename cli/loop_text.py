"""A control loop's report, in words."""

from ..runtime.control.loop import LoopReport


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
