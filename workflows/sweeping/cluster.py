"""Runs a sweep's trials on a Ray cluster."""

import logging
import socket
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from ...common.interrupts import deferred_interrupt
from ...common.stored_env import relative_env
from ...runtime.errors import CheckError, InputError
from .files import gather, unpack
from .node import Delivery, run_on_node
from .plan import MAX_TRIALS, SweepPlan, SweepTrial
from .trial import RETRIES
from .trial_folder import SizeResult, bundle_name, crashed, draft_folder

_POLL_S = 0.2
_LOOK_S = 5  # between two looks at the cluster's nodes
_STOP_S = 5  # a trial has this long to remove its files, and is then killed
_CONNECT_S = 10
_MAX_NAMES_SHOWN = 5


def _check_address(address: str) -> None:
    """Find a wrong address at once, where Ray would try for minutes."""
    if address == "auto":
        return
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise InputError(f"--address must be HOST:PORT, ray://HOST:PORT or auto, not '{address}'.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_S).close()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Nothing answers at {address} ({error}). Pass the address that `ray start` printed."
        ) from None


@contextmanager
def _joined(address: str) -> Iterator[None]:
    try:
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, RuntimeError, ValueError, ImportError, RayError) as error:
            raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None
        yield
    finally:
        ray.shutdown()


def _cores_of_largest_node() -> int:
    return int(max((node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]), default=0))


def _cancel(references: list[Any]) -> None:
    with suppress(RayError):
        for reference in references:
            ray.cancel(reference)
        _, unfinished = ray.wait(references, num_returns=len(references), timeout=_STOP_S, fetch_local=False)
        for reference in unfinished:
            ray.cancel(reference, force=True)


class RayCluster:
    """Runs up to `jobs` trials at a time, on `cores` each, at `address`. It gathers the task's files when made."""

    def __init__(self, address: str, plan: SweepPlan, jobs: int | None, cores: int, say: Callable[[str], None]) -> None:
        if ray.is_initialized():
            raise InputError("This process is connected to Ray already. Call ray.shutdown(), and pass its address.")
        _check_address(address)
        self._address = address
        self._jobs = jobs or MAX_TRIALS
        self._cores = cores
        self._say = say
        self._carried = gather(plan)
        if self._carried:
            size = sum(map(len, self._carried.values()))
            say(f"Carrying {len(self._carried):,} files of the task ({size:,} bytes) to the nodes")

    def run(
        self, sweep: Path, plan: SweepPlan, trials: Sequence[SweepTrial]
    ) -> Generator[tuple[SweepTrial, list[SizeResult]], None, None]:
        """Yield each trial once, when its files are in its draft folder, until all have ended or Ctrl-C is pressed."""
        if not trials:
            return
        # Ray sets signal handlers of its own when it joins, so ours come after.
        with _joined(self._address), deferred_interrupt() as stop:
            cores = min(self._cores, _cores_of_largest_node() or self._cores)  # or a trial might never start
            remote: Any = ray.remote(num_cpus=cores, max_calls=1, max_retries=RETRIES)(run_on_node)
            shared = {"plan": ray.put(plan), "carried": ray.put(self._carried), "working_folder": Path.cwd()}
            waiting = deque(trials)
            running: dict[Any, SweepTrial] = {}
            looked_at = 0.0
            had_room = True
            try:
                while (waiting or running) and not stop.is_set():
                    while waiting and len(running) < self._jobs:
                        trial = waiting.popleft()
                        running[remote.remote(trial=trial, draft=draft_folder(sweep, trial), **shared)] = trial
                    ended, _ = ray.wait(list(running), timeout=_POLL_S)
                    for reference in ended:
                        trial = running.pop(reference)
                        yield trial, self._receive(plan, reference, draft_folder(sweep, trial))
                    if time.monotonic() - looked_at > _LOOK_S:
                        looked_at = time.monotonic()
                        has_room = _cores_of_largest_node() >= cores
                        if had_room and not has_room:
                            self._say(
                                "No node of the cluster has the cores for a trial. Waiting for one; Ctrl-C stops."
                            )
                        had_room = has_room
            finally:
                if running:
                    _cancel(list(running))

    def _receive(self, plan: SweepPlan, reference: Any, draft: Path) -> list[SizeResult]:
        try:
            delivery: Delivery = ray.get(reference)
            unpack(delivery.files, draft)
        except RayTaskError as error:
            reason = f"The node could not run the trial: {error.cause!r}. Does it have this version of hdedge[cluster]?"
        except RayError as error:
            reason = f"The trial's process or node died, in each of {RETRIES + 1} attempts.\n{error}"
        except CheckError as error:
            reason = str(error)
        else:
            # This notes on the user's machine where the task lies, for a bundle that is later moved without it.
            relative_env(plan.env, draft / bundle_name(plan.D[0]))
            if delivery.left_out:
                names = ", ".join(delivery.left_out[:_MAX_NAMES_SHOWN])
                self._say(f"Left on the node, as over the limit on a trial's size: {names}")
            return delivery.results
        return [crashed(reason)] * len(plan.D)
