"""Jobs for workers, which cannot import a test's own module."""

import os
import time


def remember(value, bench):
    bench.kept.setdefault("seen", []).append(value)
    return list(bench.kept["seen"]), bytes(2**20)  # more than a pipe holds


def fork_and_sleep(marker, _):
    if os.fork() == 0:
        marker.touch()
        time.sleep(120)
        os._exit(0)
    time.sleep(120)
