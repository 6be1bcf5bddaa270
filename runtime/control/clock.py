"""The time source of the control loop. Tests put a fake one in its place."""

import time

_SPIN_NS = 200_000  # sleep overshoots by about this much, so the last stretch is spun


class HostClock:
    """The host's monotonic time, in nanoseconds."""

    now = staticmethod(time.perf_counter_ns)

    def wait_until(self, deadline_ns: int) -> None:
        sleep_ns = deadline_ns - self.now() - _SPIN_NS
        if sleep_ns > 0:
            time.sleep(sleep_ns / 1e9)
        while self.now() < deadline_ns:
            pass
