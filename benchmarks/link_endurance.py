"""`hdedge run` holds a 1 kHz policy against the native firmware for ten minutes, in flat memory. Linux only.

    python benchmarks/link_endurance.py

For comparison, it first times a Python loop that only sleeps until each millisecond.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from link_common import hopper_sized, native_robot

from common import print_table
from hdedge.firmware_bridge.emulator import start_emulator
from hdedge.runtime.control.latency import Latency, LatencyHistogram

HZ = 1000
WARM_UP_S = 5
MAX_GROWTH_KB = 1024


def bare_lateness(seconds: float) -> Latency:
    histogram = LatencyHistogram()
    period = 10**9 // HZ
    due = time.perf_counter_ns()
    for _ in range(int(seconds * HZ)):
        due += period * ((time.perf_counter_ns() - due) // period + 1)
        time.sleep(max(due - time.perf_counter_ns(), 0) / 1e9)
        histogram.add(max(time.perf_counter_ns() - due, 0))
    return histogram.summary()


def resident_kb(process: subprocess.Popen) -> int:
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--timeout-ms", type=int, default=100, help="the silence that trips the board")
    options = parser.parse_args()
    policy = hopper_sized(10**6 // HZ)
    if options.seconds < 2 * WARM_UP_S:
        parser.error(f"--seconds must be at least {2 * WARM_UP_S}")
    bare = bare_lateness(min(options.seconds / 10, 30))
    with native_robot(policy, 1000 * options.timeout_ms) as image, start_emulator("native", image) as board:
        image.with_name("policy.hde").write_bytes(policy.data)
        command = [sys.executable, "-m", "hdedge.cli", "run", image.with_name("policy.hde"), "--port", board.port]
        command += ["--arm", "--steps", str(options.seconds * HZ), "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as host:
            time.sleep(WARM_UP_S)
            memory = []
            while host.poll() is None:
                memory += filter(None, [resident_kb(host)])
                time.sleep(1)
            if host.returncode:
                return 1
            run = json.loads(host.communicate()[0])

    rows = [["lateness of a bare sleeping loop", bare.p50, bare.p99, bare.max]]
    for name, key in (
        ("lateness of the sample", "lateness_us"),
        ("sample to actuation", "age_us"),
        ("host's tick", "latency_us"),
    ):
        rows.append([name, *run[key].values()])
    print_table(["µs", "p50", "p99", "max"], rows)
    growth = max(memory) - memory[0]
    print(f"{run['steps']:,} steps, {run['missed']:,} missed ({run['missed'] / run['steps']:.2%})")
    print(f"resident memory {memory[0]:,} KB after {WARM_UP_S} s, and at most {growth:,} KB more after that")
    return int(growth > MAX_GROWTH_KB)


if __name__ == "__main__":
    sys.exit(main())
