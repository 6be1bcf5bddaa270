"""Processes that hold environments and run jobs on them. They never import torch."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import IO, Any, Self, TypeVar, cast

from ..common.pipes import send
from ..runtime.errors import CheckError, HdedgeError
from ..runtime.interface.channels import Interface
from .envs.make import stop_mujoco_timers
from .envs.spec import EnvSpec
from .workbench import Workbench

MAX_WORKERS = 256
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# The pipes move off stdin and stdout before any import, so that nothing that is printed can corrupt them.
_BOOTSTRAP = f"""
import os, sys
requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
sys.path[:] = sys.argv[1:]
from {__name__} import serve
serve(requests, replies)
"""

T = TypeVar("T")


Job = Callable[[Workbench], T]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _send(pipe: IO[bytes], message: Any) -> None:
    send(pipe, pickle.dumps(message, pickle.HIGHEST_PROTOCOL))


def serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    """A worker's life. It ends when its parent closes the pipe, or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    stop_mujoco_timers()
    ended = contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError)
    with ended, contextlib.closing(Workbench(*pickle.load(requests))) as bench:
        while True:
            job = pickle.load(requests)
            try:
                reply = job(bench)
            except HdedgeError as error:
                reply = error
            except Exception as error:
                reply = CheckError(f"A worker raised {type(error).__name__}: {error}\n{traceback.format_exc()}")
            _send(replies, reply)


class Workers:
    """`count` processes, or with `count` 0 this process itself, for jobs that cannot be pickled.

    `features_of` is the interface whose front end gives the environments' features, if not the task's own.
    """

    def __init__(self, spec: EnvSpec, count: int, features_of: Interface | None = None) -> None:
        self.count = max(count, 1)
        self._local = None if count else Workbench(spec, features_of, is_local=True)
        self._submitted: Sequence[Job] = ()
        self._processes = [
            subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | ONE_THREAD,
                process_group=0,  # Ctrl-C at a terminal reaches the parent alone
            )
            for _ in range(count)
        ]
        for process in self._processes:
            self._send(process, (spec, features_of))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._local:
            self._local.close()
        for process in self._processes:
            if self._submitted:
                process.kill()
            for pipe in (process.stdin, process.stdout):
                with contextlib.suppress(OSError):
                    cast(IO[bytes], pipe).close()
        for process in self._processes:
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def submit(self, jobs: Sequence[Job]) -> None:
        """Start one job on each worker."""
        self._submitted = jobs
        if not self._local:
            for process, job in zip(self._processes, jobs, strict=True):
                self._send(process, job)

    def gather(self) -> list[Any]:
        """The results of the submitted jobs, in order."""
        if self._local:
            results = [job(self._local) for job in self._submitted]
        else:
            results = [self._receive(process) for process in self._processes]
        self._submitted = ()
        return results

    def run(self, jobs: Sequence[Job[T]]) -> list[T]:
        self.submit(jobs)
        return self.gather()

    def _send(self, process: subprocess.Popen, message: Any) -> None:
        try:
            _send(cast(IO[bytes], process.stdin), message)
        except BrokenPipeError:
            raise self._lost(process) from None

    def _receive(self, process: subprocess.Popen) -> Any:
        try:
            reply = pickle.load(cast(IO[bytes], process.stdout))
        except (EOFError, pickle.UnpicklingError):
            raise self._lost(process) from None
        if isinstance(reply, HdedgeError):
            raise reply
        return reply

    def _lost(self, process: subprocess.Popen) -> CheckError:
        status = process.wait()
        fate = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        return CheckError(
            f"Worker {self._processes.index(process)} {fate}. Did the environment crash, or memory run out?"
        )
