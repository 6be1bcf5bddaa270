"""What the host adds to each tick, against a bare echo over a pseudo-terminal. The target is at most 3 times.

    python benchmarks/link_overhead.py

The echo is Python's os.write and os.read of a sample's worth of bytes, to `cat` and back. The tick is the whole of
`run_on_robot` against the native firmware, whose own time is counted as the host's too.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time

import numpy as np
from link_common import hopper_sized, native_robot

from common import print_table
from hdedge.firmware_bridge import run_on_robot
from hdedge.firmware_bridge.emulator import start_emulator
from hdedge.firmware_bridge.virtual.terminal import pseudo_terminal
from hdedge.firmware_bridge.wire.frames import frame_size
from hdedge.firmware_bridge.wire.protocol import BODY_AT

PERIOD_US = 1000
TIMEOUT_US = 10_000_000
TARGET = 3
MESSAGE = b"x" * frame_size(BODY_AT + 4 * (11 + 3))


def echo_us(count: int, pause_s: float) -> float:
    """The median round trip."""
    with pseudo_terminal() as (far_end, port), subprocess.Popen(["cat"], stdin=far_end, stdout=far_end) as cat:
        descriptor = os.open(port, os.O_RDWR | os.O_NOCTTY)
        times = []
        for _ in range(count):
            began = time.perf_counter_ns()
            received = 0
            os.write(descriptor, MESSAGE)
            while received < len(MESSAGE):
                received += len(os.read(descriptor, 4096))
            times.append(time.perf_counter_ns() - began)
            if pause_s:
                time.sleep(pause_s)
        cat.kill()
        os.close(descriptor)
    return statistics.median(times) / 1e3


def tick_us(port: str, count: int, lockstep: bool) -> float:
    """The median: in lockstep, from one tick to the next; in real time, from sample to actuation."""
    policy = hopper_sized(PERIOD_US)
    times = []
    act = policy.act

    def timed_act(observation: np.ndarray, elapsed: int = 1) -> np.ndarray:
        times.append(time.perf_counter_ns())
        return act(observation, elapsed)

    policy.act = timed_act
    run = run_on_robot(policy, port, steps=count, arm=True)
    return float(np.median(np.diff(times))) / 1e3 if lockstep else run.age_us.p50


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    rows = []
    worst = 0.0
    for name, lockstep, count in (("back to back", True, 20_000), ("at 1 kHz", False, 2000)):
        with (
            native_robot(hopper_sized(PERIOD_US), TIMEOUT_US, lockstep) as image,
            start_emulator("native", image) as board,
        ):
            pause_s = 0 if lockstep else PERIOD_US / 1e6
            pairs = [(echo_us(count, pause_s), tick_us(board.port, count, lockstep)) for _ in range(rounds)]
        echo, tick = map(statistics.median, zip(*pairs, strict=True))
        worst = max(worst, (tick - echo) / echo)
        rows.append([name, f"{echo:.1f}", f"{tick:.1f}", f"{tick - echo:.1f}", f"{(tick - echo) / echo:.2f}"])
    print_table(["pace", "bare echo, µs", "tick, µs", "added, µs", "added ÷ echo"], rows)
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(main())
