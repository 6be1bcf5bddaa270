"""Runs a sweep's trials on this machine, in the standard library's process pools."""

import multiprocessing
import os
import shutil
import signal
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import ModuleType

from ...common.interrupts import deferred_interrupt
from ...sim.workers import ONE_THREAD, available_cores
from .plan import SweepPlan, SweepTrial
from .trial import RETRIES, run_trial
from .trial_folder import SizeResult, crashed, draft_folder

_POLL_S = 0.2
_STOP_S = 5  # a trial has this long to end its simulation workers, and is then killed
if sys.platform == "win32":  # where a signal from another process always kills; the workers end with their pipes
    _STOP_SIGNAL = signal.SIGBREAK
    _KILL_SIGNAL = signal.SIGTERM
else:
    _STOP_SIGNAL = signal.SIGUSR1  # training would put off SIGINT and SIGTERM until it could save
    _KILL_SIGNAL = signal.SIGKILL
_SPAWN_LOCK = threading.Lock()


def _stop_when_orphaned(parent: BaseProcess) -> None:
    parent.join()
    # The first signal ends the trial, and a later one its process.
    for _ in range(round(_STOP_S / _POLL_S)):
        os.kill(os.getpid(), _STOP_SIGNAL)
        time.sleep(_POLL_S)
    os._exit(1)


def _prepare_process() -> None:
    """Set up a trial's process, from within."""
    with open(os.devnull, "wb") as nowhere:  # many trials share the terminal, and stdout is for the result
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
        os.dup2(nowhere.fileno(), sys.stderr.fileno())
    multiprocessing.set_start_method(None, force=True)  # the task gets the default, as in `hdedge train`
    threading.Thread(target=_stop_when_orphaned, args=[multiprocessing.parent_process()], daemon=True).start()


def _interrupt_once(*_: object) -> None:
    signal.signal(_STOP_SIGNAL, signal.SIG_IGN)  # so that nothing cuts the cleaning up short
    raise KeyboardInterrupt


def _run_until_stopped(plan: SweepPlan, trial: SweepTrial, run: Path) -> list[SizeResult]:
    signal.signal(_STOP_SIGNAL, _interrupt_once)
    try:
        return run_trial(plan, trial, run)
    finally:
        signal.signal(_STOP_SIGNAL, signal.SIG_DFL)


@contextmanager
def _blocking_ctrl_c() -> Iterator[None]:
    if sys.platform == "win32":  # a trial hears it there, and is killed a moment later
        yield
        return
    blocked_signals = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked_signals)


@contextmanager
def _spawning() -> Iterator[None]:
    """A process that is spawned within this computes on one thread, never hears Ctrl-C, and imports no main script.

    Python would run the caller's script again in it, which starts another sweep unless the script guards against it.
    """
    with _SPAWN_LOCK, _blocking_ctrl_c():
        main_module = sys.modules["__main__"]
        start_method = multiprocessing.get_start_method(allow_none=True)
        variables = {name: os.environ[name] for name in ONE_THREAD if name in os.environ}
        sys.modules["__main__"] = ModuleType("__main__")
        os.environ.update(ONE_THREAD.items())
        try:
            yield
        finally:
            for name in ONE_THREAD:
                del os.environ[name]
            os.environ.update(variables)
            multiprocessing.set_start_method(start_method, force=True)  # spawning settles it as a side effect
            sys.modules["__main__"] = main_module


class _TrialProcess:
    """One try at a trial. It has a pool of its own, since a process that dies breaks its whole pool."""

    def __init__(self, plan: SweepPlan, trial: SweepTrial, run: Path) -> None:
        self.trial = trial
        self._run = run
        context = multiprocessing.get_context("spawn")  # a fork would inherit torch's threads and the sweep's lock
        self._pool = ProcessPoolExecutor(max_workers=1, mp_context=context, initializer=_prepare_process)
        with _spawning():
            self._pid = self._pool.submit(os.getpid)
        self.future = self._pool.submit(_run_until_stopped, plan, trial, run)

    def _signal(self, number: int) -> None:
        with suppress(BrokenProcessPool, OSError):
            os.kill(self._pid.result(), number)

    def interrupt(self) -> None:
        if not self.future.done():
            self._signal(_STOP_SIGNAL)

    def finish(self) -> list[SizeResult] | None:
        """Wait for the process to end. None if it died or was stopped, and then its files are removed."""
        killer = threading.Timer(_STOP_S, self._signal, [_KILL_SIGNAL])
        killer.start()
        self._pool.shutdown()
        killer.cancel()
        if isinstance(self.future.exception(), BrokenProcessPool | KeyboardInterrupt):
            shutil.rmtree(self._run, ignore_errors=True)
            return None
        return self.future.result()


class LocalPool:
    """Runs up to `jobs` trials at a time, or by default as many as get `cores` each."""

    def __init__(self, jobs: int | None, cores: int) -> None:
        self._jobs = jobs or max(available_cores() // cores, 1)

    def run(
        self, sweep: Path, plan: SweepPlan, trials: Sequence[SweepTrial]
    ) -> Generator[tuple[SweepTrial, list[SizeResult]], None, None]:
        """Yield each trial once, when it has ended in its draft folder, until all have or Ctrl-C is pressed."""
        waiting = deque(trials)
        running: list[_TrialProcess] = []
        deaths: Counter[str] = Counter()
        with deferred_interrupt() as stop:
            try:
                while (waiting or running) and not stop.is_set():
                    while waiting and len(running) < self._jobs:
                        trial = waiting.popleft()
                        running.append(_TrialProcess(plan, trial, draft_folder(sweep, trial)))
                    wait([attempt.future for attempt in running], _POLL_S, FIRST_COMPLETED)
                    for attempt in [attempt for attempt in running if attempt.future.done()]:
                        running.remove(attempt)
                        if results := attempt.finish():
                            yield attempt.trial, results
                        elif deaths[attempt.trial.name] < RETRIES:
                            deaths[attempt.trial.name] += 1
                            waiting.appendleft(attempt.trial)
                        else:
                            yield attempt.trial, [_died()] * len(plan.D)
            finally:
                for attempt in running:
                    attempt.interrupt()
                for attempt in running:
                    attempt.finish()


def _died() -> SizeResult:
    return crashed(
        f"The trial's process died, in each of {RETRIES + 1} attempts. Did the environment crash, or memory run out?"
    )
