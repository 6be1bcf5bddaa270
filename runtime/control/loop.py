"""The control loop: absolute deadlines, no bursts after a delay, no garbage collection inside a tick."""

import gc
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..errors import InputError
from .clock import HostClock
from .episode import EpisodeRunner
from .latency import Latency, LatencyHistogram
from .log import LogRow, LogWriter
from .policies import LoopPolicy

MAX_HZ = 1e6
_GARBAGE_THRESHOLD = 2000  # new containers that earn a collection between ticks
_GARBAGE_CHECK_STEPS = 8


class Tick(NamedTuple):
    """One pass of the loop, with measured times in nanoseconds."""

    step: int
    time_ns: int  # since the loop began
    lateness_ns: int
    inference_ns: int
    loop_ns: int
    observation: Any
    action: Any


def share_missed(missed: int, periods: int) -> float:
    return missed / max(periods, missed, 1)


@dataclass(frozen=True)
class LoopReport:
    steps: int
    missed: int  # deadlines that passed with their tick unfinished or skipped
    latency_us: Latency  # the whole tick: observe, infer, apply
    inference_us: Latency
    lateness_us: Latency  # from when a tick was due until it began
    interrupted: bool
    periods: int = 0  # that passed, missed or not

    @property
    def missed_share(self) -> float:
        return share_missed(self.missed, self.periods)

    def meets(self, max_latency_ms: float) -> bool:
        return self.steps > 0 and self.latency_us.p99 <= max_latency_ms * 1e3


@contextmanager
def _manual_garbage_collection() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    gc.freeze()  # a collection then visits only what the loop itself made
    try:
        yield
    finally:
        gc.unfreeze()
        if was_enabled:
            gc.enable()


def period_ns(hz: float) -> int:
    if not (hz == 0 or 1 / MAX_HZ <= hz <= MAX_HZ):
        raise InputError(f"The rate must be above 0 and up to {MAX_HZ:,.0f} Hz, or 0 for no pacing, not {hz}.")
    return round(1e9 / hz) if hz else 0


class ControlLoop:
    """Lets a policy control a robot, and times it. With `hz` 0 the robot keeps the time, or nothing does.

    A tick's deadline is the time when the next is due. After an overrun the loop waits for the next time on its
    grid. `on_tick` and the log run between ticks.
    """

    def __init__(
        self,
        policy: LoopPolicy,
        runner: EpisodeRunner,
        *,
        hz: float = 0.0,
        log: LogWriter | None = None,
        on_tick: Callable[[Tick], None] | None = None,
        clock: HostClock | None = None,
    ) -> None:
        self.steps = 0
        self.missed = 0
        self.periods = 0
        self.latency = LatencyHistogram()
        self._inference = LatencyHistogram()
        self._lateness = LatencyHistogram()
        self._policy = policy
        self._runner = runner
        self._period = period_ns(hz)
        self._log = log
        self._on_tick = on_tick
        self._clock = clock or HostClock()
        self._origin = self._clock.now()
        self._due = self._origin

    def run(self, steps: int | None = None) -> LoopReport:
        """Go on until `steps` ticks are done, or else for one episode. Ctrl-C disarms, and still gives the report."""
        interrupted = False
        with _manual_garbage_collection():
            try:
                if steps is None:
                    self._run_episode(math.inf)
                while steps is not None and self.steps < steps:
                    self._run_episode(steps)
            except KeyboardInterrupt:
                self._runner.abort()
                interrupted = True
            except BaseException:
                self._runner.abort()
                raise
        return LoopReport(
            steps=self.steps,
            missed=self.missed,
            latency_us=self.latency.summary(),
            inference_us=self._inference.summary(),
            lateness_us=self._lateness.summary(),
            interrupted=interrupted,
            periods=self.periods,
        )

    def _run_episode(self, last_step: float) -> None:
        runner = self._runner
        policy = self._policy
        log = self._log
        period = self._period
        now = self._clock.now
        act = policy.act
        remembers_actions = policy.remembers_actions
        runner.begin()
        policy.reset()
        self._due = max(self._due, now())
        while self.steps < last_step and not runner.ended:
            if period:
                self._clock.wait_until(self._due)
            readings, applied, time_ns, began, elapsed, missed, lateness = runner.observe()
            self.missed += missed
            self.periods += 1 if period else elapsed
            if runner.ended:
                if log:
                    log.complete(applied)
                return
            if remembers_actions and runner.steps and applied is not None:
                policy.acted(applied)
            observed = now()
            action = act(readings) if elapsed == 1 else act(readings, elapsed)
            inference = now() - observed
            runner.act(action)
            whole = now() - began

            if period:
                lateness = began - self._due
            self.latency.add(whole)
            self._inference.add(inference)
            self._lateness.add(lateness)
            if log:
                log.complete(applied)
                durations = (lateness / 1e3, inference / 1e3, whole / 1e3)
                log.add(LogRow(self.steps, time_ns, runner.number, durations, readings, action))
            if self._on_tick:
                self._on_tick(Tick(self.steps, began - self._origin, lateness, inference, whole, readings, action))
            self.steps += 1
            if not self.steps % _GARBAGE_CHECK_STEPS and gc.get_count()[0] > _GARBAGE_THRESHOLD:
                gc.collect()
            if period:
                overrun = max(now() - self._due - 1, 0) // period
                self.missed += overrun
                self.periods += overrun
                self._due += (overrun + 1) * period
        if runner.ended or log:  # what came of the last action
            applied = runner.observe().applied
            if log:
                log.complete(applied)
