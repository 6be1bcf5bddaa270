"""A simulated robot: the real firmware library on a pseudo-terminal, with a simulation as its sensors and motors."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..runtime.control.limit import is_position_servo
from ..runtime.errors import InputError, NotFiniteError
from ..runtime.files import StrPath
from ..runtime.interface.channels import ActionChannel, Interface
from ..runtime.policy import Policy, load_policy
from ..sim.envs.actions import servo_places
from ..sim.envs.fit import interface_for
from ..sim.envs.spec import DEFAULT_ENV, EnvSpec
from ..sim.envs.task import Task
from ..sim.evaluation.robot import with_every_sample
from ..sim.seeds import DEFAULT_EVAL_SEED, eval_seeds
from .codegen.boards import board_named
from .codegen.project_sources import baud_for, default_timeout_us
from .virtual.board import ARM_INPUT, VirtualBoard
from .virtual.faults import Faults
from .virtual.port import VirtualPort
from .virtual.terminal import clear_stale_link, linked, pseudo_terminal
from .wire.protocol import MAX_PERIOD_US, State, Status, Trip, describe_trip, periods_between

_LOCKSTEP_TIMEOUT_US = 500_000
_ARM_INPUT_ON_US = 100_000  # a board takes no notice of an arm input that was on when it booted
MAX_CATCH_UP_STEPS = 100  # or a simulation that is slower than real time would fall ever further behind


@dataclass(frozen=True)
class RobotReport:
    """What a simulated robot went through."""

    steps: int
    watchdog_trips: int
    trips: dict[str, int]  # by reason
    returns: list[float]  # of the episodes that the environment ended
    line: dict[str, int]  # the frames carried, and the faults injected


def _with_safe_action(channel: ActionChannel) -> ActionChannel:
    if channel.safe is not None:
        return channel
    return replace(channel, safe=channel.neutral if channel.rest is None else "hold")


class _Body:
    """The simulation behind the board. It moves only while armed, and is put back at a start after each stop.

    Like a real robot, it does not start again by itself when its environment's episode ends.
    """

    def __init__(self, task: Task, seed: int, real_time: bool) -> None:
        self.steps = 0
        self._real_time = real_time
        self.returns: list[float] = []
        self._task = task
        self._seed = seed
        self._armed: Status | None = None  # the last sample's, if the board was armed then
        self._restart()

    def _restart(self) -> None:
        self._observation = self._task.reset(self._seed)
        self._places = self._servo_places()
        self._task.batched.hold_until_actions_arrive(0, self._places)
        self._seed += 1
        self._return = 0.0
        self._has_moved = False
        self._has_ended = False

    def sample(self, board: VirtualBoard) -> None:
        status = board.status
        if status.state == State.ARMED and self._armed and status.episode == self._armed.episode:
            # A real robot goes on moving through the ticks that its board skips, and the host counts on that.
            periods = periods_between(self._armed, status, self._task.interface.period_us) if self._real_time else 1
            for _ in range(min(periods, MAX_CATCH_UP_STEPS)):
                if not self._step(board.applied.copy()):
                    break
        else:
            if self._has_moved:
                self._restart()
            self._place_servos(board)
        self._armed = status if status.state == State.ARMED else None
        board.readings[:] = np.delete(self._observation, self._task.interface.set_point_columns)

    def _servo_places(self) -> dict[int, float]:
        """For each servo that stays where it is put, the action that keeps it there."""
        interface = self._task.interface
        in_model = servo_places(self._task.env) or [None] * len(interface.actions)
        places = {}
        for motor, channel in enumerate(map(_with_safe_action, interface.actions)):
            if is_position_servo(channel) and channel.safe in ("hold", "off"):
                place = in_model[motor]
                if place is None:
                    reading = interface.joint_reading(channel)
                    place = channel.neutral if reading is None else float(self._observation[reading])
                places[motor] = min(max(place, channel.low), channel.high)
        return places

    def _place_servos(self, board: VirtualBoard) -> None:
        """A servo that was put back at a start must not jump to the place that it was last sent to."""
        for motor, place in self._places.items():
            board.applied[motor] = place

    def _step(self, action: np.ndarray) -> bool:
        """Returns whether the simulation is still sound."""
        self.steps += 1
        self._has_moved = True
        try:
            outcome = self._task.step(action)
        except NotFiniteError:
            outcome = None
        if outcome is None or outcome.unstable:
            self._observation = np.full_like(self._observation, np.nan)  # the board trips, as for a failed sensor
            return False
        self._observation = outcome.observation
        self._return += outcome.reward
        if outcome.ended and not self._has_ended:
            self._has_ended = True
            self.returns.append(self._return)
        return True


class _PunctualBoard(VirtualBoard):
    """Takes each sample at the time when it was due, as a chip does, however late this process wakes.

    The simulation moves in whole periods, so a time between two of them would give the host a false speed.
    """

    def __init__(self, interface: Interface, **options: Any) -> None:
        self._period_us = interface.period_us
        self._due_us = 0
        super().__init__(interface, **options)

    def poll(self, arrived: bytes = b"") -> bytes:
        now_us = self.time_us.value
        late_us = (now_us - self._due_us) % 2**32
        if late_us >= 2**31:  # it is not due yet
            return super().poll(arrived)
        self.time_us.value = (now_us - late_us % self._period_us) % 2**32
        self._due_us = (self.time_us.value + self._period_us) % 2**32
        sent = super().poll()
        self.time_us.value = now_us
        return sent + super().poll(arrived)


def serve_robot(
    link: StrPath,
    env: str = DEFAULT_ENV,
    *,
    should_stop: Callable[[], bool],
    env_args: Mapping[str, Any] | None = None,
    real_time: bool = False,
    timeout_ms: float | None = None,
    faults: Faults | None = None,
    seed: int = DEFAULT_EVAL_SEED,
    on_event: Callable[[str], None] = lambda text: None,
    policy: Policy | StrPath | None = None,
    set_points: Mapping[str, float] | None = None,
    board: StrPath | None = None,
) -> RobotReport:
    """Be a robot on a serial port that is linked at `link`, until `should_stop`.

    In lockstep, the default, each command advances the simulation by one step. A motor for which the environment
    declares no safe action takes the neutral one, or holds if it is a position servo. With a `policy`, the board runs
    that in real time, and its arm input comes on once, at the start. The returns are for these `set_points`.
    With a `board`, the line has its delays, in real time, and the baud rate that export would give it.
    """
    if timeout_ms is not None and not 1 <= timeout_ms <= 10 * MAX_PERIOD_US / 1e3:
        raise InputError(f"The timeout must be from 1 to {MAX_PERIOD_US // 100:,} ms, not {timeout_ms:g}.")
    faults = faults or Faults()
    on_board = policy if policy is None or isinstance(policy, Policy) else load_policy(policy)
    imitated = None if board is None else board_named(board)
    real_time = real_time or on_board is not None or imitated is not None
    path = Path(link)
    clear_stale_link(path)
    spec = EnvSpec.named_by_user(env, with_every_sample(env_args))
    with Task(spec) as task, pseudo_terminal() as (descriptor, port_name):
        if on_board:
            interface_for(on_board.interface, task.env, task.interface, spec.name)
        declared = on_board.interface if on_board else task.interface
        interface = replace(declared, actions=tuple(map(_with_safe_action, declared.actions)))
        if real_time and not interface.period_us:
            raise InputError(f"{env} has no control period. Give it a `dt`, or run it in lockstep.")
        if imitated and not faults.baud:
            faults = replace(faults, baud=baud_for(interface, imitated))
        usual_timeout_us = max(default_timeout_us(interface), 0 if real_time else _LOCKSTEP_TIMEOUT_US)
        task.steer(set_points or {})
        body = _Body(task, eval_seeds(seed, 1).start, real_time)
        board_type = _PunctualBoard if real_time else VirtualBoard
        firmware = board_type(
            interface,
            timeout_us=round(1e3 * timeout_ms) if timeout_ms else usual_timeout_us,
            baud=faults.baud,
            lockstep=not real_time,
            policy=on_board.data if on_board else None,
            policy_ram_bytes=2 * on_board.model.work_size if on_board else 0,
            on_sample=lambda: body.sample(firmware),
        )
        delays = imitated.delays if imitated else None
        port = VirtualPort(firmware, descriptor, faults, interface.period_us, seed, delays)
        trips = Counter()
        was_tripped = False

        def go_on() -> bool:
            nonlocal was_tripped
            status = firmware.status
            if on_board and firmware.time_us.value >= _ARM_INPUT_ON_US:
                firmware.inputs.value = ARM_INPUT
            if status.state == State.TRIPPED and not was_tripped:
                trips[Trip(status.trip).name.lower()] += 1
                on_event(f"Tripped: {describe_trip(status, interface)}.")
            was_tripped = status.state == State.TRIPPED
            return not should_stop()

        with linked(path, port_name):
            on_event(f"{env} is a robot on {path}, {'in real time' if real_time else 'in lockstep'}. Ctrl-C stops.")
            port.serve(go_on)
    line = port.to_board.counts + port.to_host.counts
    return RobotReport(
        steps=body.steps, watchdog_trips=trips["silence"], trips=dict(trips), returns=body.returns, line=dict(line)
    )
