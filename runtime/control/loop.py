"""The control loop: absolute deadlines, no bursts after a delay, no garbage collection inside a tick."""

import gc
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ..errors import InputError
from .clock import Clock
from .latency import Latency, LatencyHistogram

MAX_HZ = 1e6
_GARBAGE_THRESHOLD = 2000  # new containers that earn a collection between ticks


class Actor(Protocol):
    """What chooses the actions. A Policy is one."""

    @property
    def act(self) -> Callable[[Any], Any]: ...

    def reset(self) -> None: ...


class Plant(Protocol):
    """What the loop controls: a simulation, or a robot."""

    def restart(self) -> None:
        """Begin an episode. The time that this takes does not count against any deadline."""
        ...

    def observe(self) -> Any: ...

    def apply(self, action: Any) -> bool:
        """Returns whether the episode has ended."""
        ...


class Tick(NamedTuple):
    """One pass of the loop, with measured times in nanoseconds."""

    step: int
    time_ns: int  # since the loop began
    lateness_ns: int
    inference_ns: int
    loop_ns: int
    observation: Any
    action: Any


@dataclass(frozen=True)
class LoopReport:
    steps: int
    missed: int  # deadlines that passed with their tick unfinished or skipped
    latency_us: Latency  # the whole tick: observe, infer, apply
    inference_us: Latency
    lateness_us: Latency  # from when a tick was due until it began
    interrupted: bool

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


def _period_ns(hz: float) -> int:
    if not (hz == 0 or 1 / MAX_HZ <= hz <= MAX_HZ):
        raise InputError(f"The rate must be above 0 and up to {MAX_HZ:,.0f} Hz, or 0 for no pacing, not {hz}.")
    return round(1e9 / hz) if hz else 0


def run_loop(
    policy: Actor,
    plant: Plant,
    *,
    hz: float,
    steps: int | None = None,
    on_tick: Callable[[Tick], None] | None = None,
    clock: Clock | None = None,
    wait_for_plant: Callable[[], tuple[int, int]] | None = None,
) -> LoopReport:
    """Control `plant` for `steps` ticks, or else for one episode. With `hz` 0 the loop is not paced.

    A tick's deadline is the time when the next is due. After an overrun the loop waits for the next time on its
    grid. `on_tick` runs between ticks. Ctrl-C ends the loop and still gives the report.

    A plant that owns the clock passes `wait_for_plant`, which returns when the next observation is there, with that
    tick's lateness in nanoseconds and the deadlines missed since the last.
    """
    period, clock = _period_ns(hz), clock or Clock()
    now, act, observe, apply = clock.now, policy.act, plant.observe, plant.apply
    whole, inference, lateness = LatencyHistogram(), LatencyHistogram(), LatencyHistogram()
    step = missed = 0
    interrupted = False
    with _manual_garbage_collection():
        try:
            origin = due = now()
            episode_ended = True
            while step < (math.inf if steps is None else steps):
                if episode_ended:
                    if steps is None and step:
                        break
                    plant.restart()
                    policy.reset()
                    due = max(due, now())
                clock.wait_until(due)
                plant_lateness, plant_missed = wait_for_plant() if wait_for_plant else (0, 0)
                began = now()
                observation = observe()
                observed = now()
                action = act(observation)
                inferred = now()
                episode_ended = apply(action)
                applied = now()

                late = began - due if period else plant_lateness
                missed += plant_missed
                whole.add(applied - began)
                inference.add(inferred - observed)
                lateness.add(late)
                if on_tick:
                    on_tick(Tick(step, began - origin, late, inferred - observed, applied - began, observation, action))
                step += 1
                if gc.get_count()[0] > _GARBAGE_THRESHOLD:
                    gc.collect()
                if period:
                    overrun = max(now() - due - 1, 0) // period
                    missed += overrun
                    due += (overrun + 1) * period
        except KeyboardInterrupt:
            interrupted = True
    return LoopReport(step, missed, whole.summary(), inference.summary(), lateness.summary(), interrupted)
