"""Processes that hold environments and run jobs on them. They never import torch."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any, Self, TypeVar, cast

from ..common.pipes import send, widen
from ..runtime.errors import CheckError, HdedgeError
from ..runtime.interface.channels import Interface
from .envs.make import stop_mujoco_timers
from .envs.spec import EnvSpec
from .workbench import Workbench

MAX_WORKERS = 256
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# The pipes move off stdin and stdout before any import, so that nothing that is printed can corrupt them.
# Searching the imported modules for garbage would only slow a worker's start and exit.
_BOOTSTRAP = f"""
import gc, os, sys
requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
sys.path[:] = sys.argv[1:]
gc.disable()
from {__name__} import serve
gc.freeze()
gc.enable()
serve(requests, replies)
"""

T = TypeVar("T")


Job = Callable[[Workbench], T]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _pickled(message: Any) -> bytes:
    return pickle.dumps(message, pickle.HIGHEST_PROTOCOL)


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
            send(replies, _pickled(reply))


class _Worker:
    """A process, with threads here that send its jobs and take its replies, so that it need not wait for the caller."""

    def __init__(self, number: int, spec: EnvSpec, features_of: Interface | None) -> None:
        self._number = number
        self._process = subprocess.Popen(
            [sys.executable, "-c", _BOOTSTRAP, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_THREAD,
            process_group=0,  # Ctrl-C at a terminal reaches the parent alone
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        widen(self._replies)
        self._sender = ThreadPoolExecutor(1)
        self._receiver = ThreadPoolExecutor(1)
        self._latest = self._sender.submit(self._send, _pickled((spec, features_of)))

    def submit(self, job: Job[T]) -> Future[T]:
        self._sender.submit(self._send, _pickled(job))
        self._latest = self._receiver.submit(self._receive)
        return self._latest

    def stop(self) -> None:
        if not self._latest.done():
            self._kill()
        for thread in (self._sender, self._receiver):
            thread.shutdown(cancel_futures=True)
        for pipe in (self._requests, self._replies):
            with contextlib.suppress(OSError):
                pipe.close()

    def wait(self) -> None:
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _kill(self) -> None:
        """With what it has forked, which would hold the reply's pipe open, and so keep the thread waiting."""
        self._process.kill()
        if hasattr(os, "killpg"):
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _send(self, message: bytes) -> Any:
        with contextlib.suppress(BrokenPipeError):  # the missing reply then says why
            send(self._requests, message)

    def _receive(self) -> Any:
        try:
            reply = pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            fate = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
            raise CheckError(f"Worker {self._number} {fate}. Did the environment crash, or memory run out?") from None
        if isinstance(reply, HdedgeError):
            raise reply
        return reply


class Workers:
    """`count` processes, or with `count` 0 this process itself, for jobs that cannot be pickled.

    `features_of` is the interface whose front end gives the environments' features, if not the task's own.
    """

    def __init__(self, spec: EnvSpec, count: int, features_of: Interface | None = None) -> None:
        self.count = max(count, 1)
        self._local = None if count else Workbench(spec, features_of, is_local=True)
        self._workers = [_Worker(number, spec, features_of) for number in range(count)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._local:
            self._local.close()
        for worker in self._workers:
            worker.stop()
        for worker in self._workers:
            worker.wait()

    def submit(self, jobs: Sequence[Job[T]]) -> Callable[[], list[T]]:
        """Gives each worker one job, to do after those that it has. Returns a function that waits for the results."""
        if self._local:
            results = [job(self._local) for job in jobs]
            return lambda: results
        futures = [worker.submit(job) for worker, job in zip(self._workers, jobs, strict=True)]
        return lambda: [future.result() for future in futures]

    def run(self, jobs: Sequence[Job[T]]) -> list[T]:
        return self.submit(jobs)()
