"""The public control loop, for a plant of the user's own."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ..errors import InputError
from ..interface.channels import Interface
from ..policy import Policy
from .clock import HostClock
from .episode import EpisodeRunner
from .loop import ControlLoop, LoopReport, Tick, period_ns
from .robot import Measurement, StepResult, periods_in
from .steering import SetPointSource, Steering

_ENDED = StepResult(truncated=True)


class Plant(Protocol):
    """What `run_loop` controls.

    It may also have a method `disarm()`, which is called however the loop ends. A simulation, whose time passes only
    in `apply`, should have the attribute `is_live = False`, so that a late tick does not count as lost time.
    """

    def restart(self) -> None:
        """Begin an episode. The time that this takes does not count against any deadline."""
        ...

    def observe(self) -> Any: ...

    def apply(self, action: Any) -> bool:
        """Returns whether the episode has ended."""
        ...


class PlantPolicy(Protocol):
    """What chooses a plant's actions. A Policy is one."""

    @property
    def act(self) -> Callable[[Any], Any]: ...

    def reset(self) -> None: ...


def _with_set_points(observation: Any, set_points: np.ndarray, interface: Interface) -> Any:
    """They go behind the sensors of a flat vector that lacks them, and else take the place of the plant's own."""
    columns = interface.set_point_columns
    layout = interface.observation_layout
    is_vector = isinstance(observation, np.ndarray | list) or not layout
    if is_vector and np.shape(observation) == (len(interface.observations) - len(set_points),):
        flat = np.insert(np.asarray(observation, np.float32), columns.start, set_points)
    else:
        flat = np.empty(len(interface.observations), np.float32)
        interface.write_observation(observation, flat)
        flat[columns] = set_points
    return layout.build(flat) if layout else flat


class _PlantRobot:
    """A plant as a Robot. Observations and actions pass in their own form."""

    interface: Interface

    def __init__(
        self,
        plant: Plant,
        declared: Interface | None,
        period: int,
        clock: HostClock,
        wait_for_plant: Callable[[], tuple[int, int]] | None,
        steering: Steering | None,
    ) -> None:
        self._steering = steering
        self._plant = plant
        self._declared = declared
        self._counts_time = declared is not None and getattr(plant, "is_live", True)
        self._period = period
        self._now = clock.now
        self._wait_for_plant = wait_for_plant
        self._latest: Measurement | None = None
        self._has_ended = False
        self._action: Any = None

    def arm(self) -> None:
        self._latest = None
        self._has_ended = False
        if self._steering:
            self._steering.reset()
        self._plant.restart()

    resume = arm

    def pause(self) -> None:
        """The plant ended the episode itself."""

    def disarm(self) -> None:
        if disarm := getattr(self._plant, "disarm", None):
            disarm()
        elif self._declared and self._action is not None and not self._has_ended:
            self._apply_safe_action(self._declared)

    def _apply_safe_action(self, interface: Interface) -> None:
        """A motor that declares none keeps its action, since a guess could throw a servo across its range."""
        action = interface.flatten_action(self._action)
        stopped = [at for at, channel in enumerate(interface.actions) if channel.safe not in (None, "hold")]
        for at in stopped:
            action[at] = interface.actions[at].safe_value
        if stopped:
            self._plant.apply(interface.build_action(action))

    def observe(self) -> Measurement:
        latest = self._latest
        if latest and self._has_ended:
            return latest
        lateness, missed = self._wait_for_plant() if self._wait_for_plant else (0, 0)
        began = self._now()
        elapsed = 1
        if latest and self._counts_time:
            elapsed = periods_in(began - latest.time_ns, self._period) if self._period else 1 + missed
        observation = self._plant.observe()
        if self._steering and self._declared:
            observation = _with_set_points(observation, self._steering.advance(elapsed), self._declared)
        self._latest = Measurement(observation, None, began, began, elapsed, missed, lateness)
        return self._latest

    def act(self, action: Any) -> StepResult | None:
        self._action = action
        self._has_ended = self._plant.apply(action)
        return _ENDED if self._has_ended else None


class _OwnFormPolicy:
    """A plant's policy as a LoopPolicy. A plant does not tell what it applied."""

    remembers_actions = False

    def __init__(self, policy: PlantPolicy) -> None:
        self.act = policy.act
        self._policy = policy

    def acted(self, applied: np.ndarray) -> None:
        pass

    def reset(self) -> None:
        self._policy.reset()


def run_loop(
    policy: PlantPolicy,
    plant: Plant,
    *,
    hz: float,
    steps: int | None = None,
    on_tick: Callable[[Tick], None] | None = None,
    clock: HostClock | None = None,
    wait_for_plant: Callable[[], tuple[int, int]] | None = None,
    set_points: SetPointSource | None = None,
) -> LoopReport:
    """Control `plant` for `steps` ticks, or else for one episode. With `hz` 0 the loop is not paced.

    After an overrun the loop waits for the next time on its grid, and a Policy is told how many periods have passed.
    `on_tick` runs between ticks. Ctrl-C ends the loop and still gives the report. After Ctrl-C or an exception, a
    plant with no `disarm` is given the safe action that the Policy declares.

    A plant that owns the clock passes `wait_for_plant`, which returns when the next observation is there, with that
    tick's lateness in nanoseconds and the deadlines missed since the last.

    `set_points` steers a Policy: fixed values by name, or a function that gives the fresh ones in each tick. The plant
    then need observe only its sensors.
    """
    clock = clock or HostClock()
    declared = policy.interface if isinstance(policy, Policy) else None
    steering = None
    if set_points is not None:
        if declared is None:
            raise InputError("Only a Policy declares set-points. Leave out set_points.")
        steering = Steering(declared, set_points, clock)
    robot = _PlantRobot(plant, declared, period_ns(hz), clock, wait_for_plant, steering)
    runner = EpisodeRunner(robot, consent=lambda: True)
    report = ControlLoop(_OwnFormPolicy(policy), runner, hz=hz, on_tick=on_tick, clock=clock).run(steps)
    if hasattr(plant, "disarm") and not report.interrupted:
        robot.disarm()
    return report
