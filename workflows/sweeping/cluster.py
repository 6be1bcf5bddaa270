"""Runs a sweep's trials on Ray."""

import logging
import os
import socket
import tempfile
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_address
from typing import Any
from unittest.mock import patch

import ray
from ray._private import node, ray_constants
from ray.exceptions import RayError, RayTaskError

from ...common.interrupts import deferred_interrupt
from ...runtime.errors import InputError
from ...sim.workers import ONE_THREAD, available_cores
from .files import TaskFiles
from .plan import MAX_TRIALS, SweepPlan, Trial
from .trial import Delivery, crashed, run_trial

RETRIES = 3  # of a trial whose process or node dies
_POLL_S = 0.2
_LOOK_S = 5
_STOP_S = 5
_CONNECT_S = 10
_OBJECT_STORE_BYTES = 2**28  # a larger result goes through the disk
_MAX_TEMP_PATH = 20  # Ray's sockets lie deep in it, and a socket's path has 107 bytes at most
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


Deliveries = Generator[tuple[Trial, Delivery], None, None]


@contextmanager
def loopback_only() -> Iterator[None]:
    """A Ray node that starts within this listens on the loopback address, and contacts nothing else.

    Ray swaps a loopback address for the one that leads to a public DNS server, unless clusters are off. Even with no
    dashboard and no statistics it starts the dashboard's process, which asks three clouds' metadata services.
    """
    variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch.dict(os.environ, variables),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(node.Node, "start_api_server", lambda *_, **__: None),
    ):
        yield


def _start_here(stack: ExitStack, cores: int) -> None:
    parent = None if len(tempfile.gettempdir()) <= _MAX_TEMP_PATH else "/tmp"
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="hde", dir=parent, ignore_cleanup_errors=True))
    stack.callback(ray.shutdown)
    # Trials work in that folder too, so that one that is killed leaves nothing. Ray asks a metadata service about TPUs.
    with patch.dict(os.environ, ONE_THREAD | {"TMPDIR": folder}):
        resources = {"num_cpus": cores, "num_gpus": 0, "resources": {"TPU": 0}}
        storage = {"object_store_memory": _OBJECT_STORE_BYTES, "_temp_dir": folder}
        ray.init("local", include_dashboard=False, **resources, **storage, **_QUIET)


def _is_loopback(address: str) -> bool:
    """It also finds a wrong address at once, where Ray would try for minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise InputError(f"--address must be HOST:PORT, ray://HOST:PORT or auto, not '{address}'.")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _CONNECT_S) as connection:
            return ip_address(connection.getpeername()[0]).is_loopback
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Nothing answers at {address} ({error}). Pass the address that `ray start` printed."
        ) from None


def _join(stack: ExitStack, address: str) -> None:
    stack.callback(ray.shutdown)
    try:
        ray.init(address, **_QUIET)
    except (OSError, RuntimeError, ValueError, ImportError, RayError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None


def _node_cores() -> list[float]:
    return [each["Resources"].get("CPU", 0) for each in ray.nodes() if each["Alive"]]


def _receive(plan: SweepPlan, reference: Any) -> Delivery:
    try:
        return ray.get(reference)
    except RayTaskError as error:
        reason = f"The node could not run the trial: {error.cause!r}. Does it have this version of hdedge[cluster]?"
    except RayError as error:
        reason = f"The trial's process or node died, in each of {RETRIES + 1} attempts.\n{error}"
    return Delivery([crashed(reason)] * len(plan.D), {}, [])


def _stop(references: list[Any]) -> None:
    """Give each trial a moment to remove its files."""
    with suppress(RayError):
        for reference in references:
            ray.cancel(reference)
        for reference in ray.wait(references, num_returns=len(references), timeout=_STOP_S, fetch_local=False)[1]:
            ray.cancel(reference, force=True)


class Cluster:
    """The one at `address`, or else a Ray of our own. Up to `jobs` trials run at a time, on `cores` each."""

    def __init__(self, address: str | None, jobs: int | None, cores: int, carried: TaskFiles | None) -> None:
        if ray.is_initialized():
            raise InputError("This process is connected to Ray already. Call ray.shutdown(), and pass its address.")
        self._address, self._cores, self._carried = address, cores, carried
        self._jobs = jobs or (MAX_TRIALS if address else max(available_cores() // cores, 1))
        self._on_loopback = not address or (address != "auto" and _is_loopback(address))

    def run(self, plan: SweepPlan, trials: Sequence[Trial], say: Callable[[str], None]) -> Deliveries:
        """Yield each trial once, as it ends, until all have or Ctrl-C is pressed."""
        if not trials:
            return
        with ExitStack() as stack:
            if self._on_loopback:
                stack.enter_context(loopback_only())
            if self._address:
                _join(stack, self._address)
            else:
                _start_here(stack, min(self._jobs, len(trials)) * self._cores)
            stop = stack.enter_context(deferred_interrupt())  # after Ray has set its own handler
            yield from self._dispatch(plan, trials, stop.is_set, say)

    def _dispatch(
        self, plan: SweepPlan, trials: Sequence[Trial], stopped: Callable[[], bool], say: Callable[[str], None]
    ) -> Deliveries:
        cores = min(self._cores, int(max(_node_cores())) or self._cores)  # a trial that fits no node would never start
        remote: Any = ray.remote(num_cpus=cores, max_calls=1, max_retries=RETRIES)(run_trial)
        shared_plan, shared_files = ray.put(plan), ray.put(self._carried)
        waiting, running, looked_at, had_room = deque(trials), {}, 0.0, True
        try:
            while (waiting or running) and not stopped():
                while waiting and len(running) < self._jobs:
                    trial = waiting.popleft()
                    running[remote.remote(shared_plan, trial, shared_files, os.getcwd())] = trial
                for reference in ray.wait(list(running), timeout=_POLL_S)[0]:
                    yield running.pop(reference), _receive(plan, reference)
                if time.monotonic() - looked_at > _LOOK_S:
                    looked_at, has_room = time.monotonic(), max(_node_cores(), default=0) >= cores
                    if had_room and not has_room:
                        say("No node of the cluster has the cores for a trial. Waiting for one; Ctrl-C stops.")
                    had_room = has_room
        finally:
            if running:
                _stop(list(running))
