"""Open-loop moves: sweeps and steps, first of one motor at a time, and then of all together."""

from typing import NamedTuple

import numpy as np

from ...runtime.control.limit import limit_window
from ...runtime.control.safety import SafeRobot

_PROGRAMME_S = 60.0  # a longer recording goes through it again
_MOVE_S = 5.0
_SHORTEST_MOVE_S = 1.0
_ALONE_SHARE = 2 / 3  # of the time, in which only one of several motors moves
_SLOWEST_HZ = 0.6
_FASTEST_HZ = 8.0
_FADE_S = 1.0
_SERVO_SPEED = 4.0  # in halves of its window a second
_SERVO_RAMP_S = 0.2


class _Signal(NamedTuple):
    """One motor's move, from -1 to 1, in a form for each kind of motor."""

    effort: np.ndarray  # it leaves a free mass at rest where it began, so a robot does not wander
    place: np.ndarray  # for a position servo. It has no jump


def _sweep(steps: int, period_s: float, rng: np.random.Generator) -> _Signal:
    """From fast to slow, so that the travel grows while someone watches."""
    seconds = steps * period_s
    fastest = min(_FASTEST_HZ, 0.1 / period_s) * rng.uniform(0.7, 1)
    slowest = min(max(_SLOWEST_HZ, 2 / seconds), fastest)
    speeds = 2 * np.pi * np.geomspace(fastest, slowest, steps)
    wave = rng.choice([-1, 1]) * np.sin(period_s * np.cumsum(speeds))
    to_nearest_end = np.minimum(np.arange(steps), np.arange(steps)[::-1]) * period_s
    fade = np.sin(np.pi / 2 * np.minimum(to_nearest_end / min(_FADE_S, seconds / 3), 1)) ** 2
    effort = np.diff(fade * wave / speeds**2, 2, prepend=0, append=0)
    return _Signal(effort / np.abs(effort).max(), fade * wave * np.minimum(_SERVO_SPEED / speeds, 1))


def _steps(steps: int, period_s: float, rng: np.random.Generator) -> _Signal:
    """Out and back, at several sizes, each followed by a rest in which friction shows."""
    ramp = min(max(round(_SERVO_RAMP_S / period_s), 1), steps // 5)
    levels = np.zeros(steps)
    at = ramp
    while at + 4 + ramp <= steps:
        width = max(round(rng.uniform(0.1, 0.4) / period_s), 1)
        width = min(width, (steps - at - ramp) // 4)
        size = rng.choice([-1, 1]) * rng.uniform(0.4, 1)
        levels[at : at + 4 * width] = size * np.repeat([1, -1, -1, 1], width)
        at += 5 * width
    height = _SERVO_SPEED * ramp * period_s / 2
    return _Signal(levels, min(height, 1) * np.convolve(levels, np.full(ramp, 1 / ramp), "same"))


def _turns(motors: int, seconds: float) -> list[tuple[list[int], float]]:
    """The motors that move, and for how long, in each turn. A turn is a sweep and then steps."""
    alone_s = seconds * (_ALONE_SHARE if motors > 1 else 1) / motors
    groups = [([motor], alone_s) for motor in range(motors)]
    if motors > 1:
        groups.append((list(range(motors)), seconds * (1 - _ALONE_SHARE)))
    turns = []
    for group, group_s in groups:
        count = max(round(group_s / (2 * _MOVE_S)), 1)
        turns += [(group, max(group_s / count, 2 * _SHORTEST_MOVE_S))] * count
    return turns


class OpenLoopMoves:
    """A LoopPolicy that fills the window which the robot's limit leaves. Each episode begins with a new move."""

    remembers_actions = False

    def __init__(self, robot: SafeRobot, seconds: float, rng: np.random.Generator) -> None:
        self._robot = robot
        robot.needs_pose = True
        period_s = robot.interface.period_us / 1e6
        motors = len(robot.interface.actions)
        moves = []
        for group, turn_s in _turns(motors, min(seconds, max(_PROGRAMME_S, motors * 3 * _MOVE_S))):
            steps = max(round(turn_s / 2 / period_s), 10)
            for make in (_sweep, _steps):
                move = np.zeros((2, steps, motors), np.float32)
                for motor in group:
                    move[:, :, motor] = make(steps, period_s, rng)
                moves.append(move)
        self._efforts, self._places = np.concatenate(moves, axis=1)
        self._starts = np.cumsum([0, *(move.shape[1] for move in moves)])
        self._fade_steps = max(round(_FADE_S / period_s), 1)
        self._at = -1  # in the programme
        self._episode_steps = 0
        self._centre = np.empty(0)
        self._reach = np.empty(0)

    def reset(self) -> None:
        self._at = int(self._starts[self._starts > self._at][0]) - 1
        self._episode_steps = 0

    def acted(self, applied: np.ndarray) -> None:
        """It has no feedback."""

    def act(self, readings: np.ndarray, elapsed: int = 1) -> np.ndarray:
        robot = self._robot
        if not len(self._centre):
            self._find_room()
        self._at = (self._at + elapsed) % len(self._efforts)
        signal = np.where(robot.is_servo, self._places[self._at], self._efforts[self._at])
        # A servo may begin away from the middle of its window.
        way_to_go = max(1 - self._episode_steps / self._fade_steps, 0) * (robot.start_pose - self._centre)
        self._episode_steps += 1
        return (self._centre + way_to_go + signal * self._reach).clip(*self._window).astype(np.float32)

    def _find_room(self) -> None:
        """Where a servo is, only the first sample after arming tells."""
        robot = self._robot
        self._window = limit_window(robot.interface.actions, robot.start_pose, robot.is_servo, robot.limit)
        low, high = self._window
        pushes_both_ways = ~robot.is_servo & (low < robot.start_pose) & (robot.start_pose < high)
        self._centre = np.where(pushes_both_ways, robot.start_pose, (low + high) / 2)
        self._reach = np.minimum(high - self._centre, self._centre - low)
