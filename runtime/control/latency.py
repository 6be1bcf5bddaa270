"""Percentiles of durations, in memory that does not grow with their number."""

import math
from collections import defaultdict
from dataclasses import dataclass

_PRECISION_BITS = 8  # a bucket is under 1% wide


@dataclass(frozen=True)
class Latency:
    """Microseconds. A percentile is rounded up to its bucket's edge; the maximum is exact."""

    p50: float
    p99: float
    max: float

    def __str__(self) -> str:
        return f"p50 {self.p50:,.1f} µs, p99 {self.p99:,.1f} µs, max {self.max:,.1f} µs"


class LatencyHistogram:
    """Counts durations in nanoseconds."""

    def __init__(self) -> None:
        self.counts: dict[int, int] = defaultdict(int)  # by each bucket's upper edge, in nanoseconds
        self._longest = 0

    def add(self, nanoseconds: int) -> None:
        dropped_bits = nanoseconds.bit_length() - _PRECISION_BITS
        edge = nanoseconds | ((1 << dropped_bits) - 1) if dropped_bits > 0 else nanoseconds
        self.counts[edge] += 1
        if nanoseconds > self._longest:
            self._longest = nanoseconds

    def _percentile(self, fraction: float) -> int:
        rank = math.ceil(fraction * sum(self.counts.values()))
        for edge in sorted(self.counts):
            rank -= self.counts[edge]
            if rank <= 0:
                return min(edge, self._longest)
        return 0

    def summary(self) -> Latency:
        return Latency(p50=self._percentile(0.5) / 1e3, p99=self._percentile(0.99) / 1e3, max=self._longest / 1e3)
