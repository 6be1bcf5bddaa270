"""Times whole commands on a shared machine, whose speed drifts: ours is paused every few seconds for a peer's turn."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

OWN_TURN_S = 4.0
PEER_TURN_S = 0.5


class Timing(NamedTuple):
    seconds: float  # without the pauses
    megabytes: list[float]  # of all its processes, over time. Shared pages count once for each

    def peaks(self) -> list[float]:
        """The most memory by a quarter of the time, by half, and by the end."""
        return [max(self.megabytes[: len(self.megabytes) * quarters // 4]) for quarters in (1, 2, 4)]


def family(pid: int) -> list[int]:
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return []
    return [pid, *(member for child in children for member in family(int(child)))]


def megabytes(pid: int) -> float:
    try:
        return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024
    except (OSError, IndexError):
        return 0.0


@contextmanager
def paused(pids: list[int]) -> Iterator[None]:
    def send(number: int) -> None:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


def run_command(
    *arguments: object, between: Callable[[], None] | None = None, variables: Mapping[str, str] | None = None
) -> Timing:
    """Runs `hdedge ARGUMENTS`. `between` is the peers' turn, and `variables` are added to the environment."""
    command = [sys.executable, "-m", "hdedge.cli", *map(str, arguments)]
    seconds = 0.0
    memory = []
    turn_began = time.perf_counter()
    with subprocess.Popen(command, stdout=sys.stderr, env={**os.environ, **(variables or {})}) as process:
        while process.poll() is None:
            memory.append(sum(map(megabytes, family(process.pid))))
            if between and time.perf_counter() - turn_began > OWN_TURN_S:
                with paused(family(process.pid)):
                    seconds += time.perf_counter() - turn_began
                    between()
                    turn_began = time.perf_counter()
            time.sleep(0.05)
    assert process.returncode == 0
    return Timing(seconds + time.perf_counter() - turn_began, memory)


def rate(work: Callable[[], int]) -> float:
    """Steps a second in one turn. `work` takes some steps, and returns how many."""
    began = time.perf_counter()
    steps = 0
    while time.perf_counter() - began < PEER_TURN_S:
        steps += work()
    return steps / (time.perf_counter() - began)


def spread(ratios: list[float]) -> str:
    return f"{median(ratios):.2f}×" + (f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else "")
