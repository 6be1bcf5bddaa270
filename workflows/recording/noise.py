"""Noise on a controller's actions. Without it, a log cannot tell the robot from the controller that answers it."""

import numpy as np

from ...runtime.control.limit import is_position_servo
from ...runtime.control.policies import LoopPolicy
from ...runtime.interface.channels import Interface

_HOLD_S = (0.03, 0.2)
_SERVO_SHARE = 0.3  # a step in a servo's place is a far harder kick than one in a motor's effort


class NoisyPolicy:
    """A LoopPolicy. Each motor's noise is within ± `size` of half its range, and is held for a random time."""

    def __init__(self, policy: LoopPolicy, interface: Interface, size: float, rng: np.random.Generator) -> None:
        motors = interface.actions
        self.remembers_actions = policy.remembers_actions
        self._policy = policy
        self._rng = rng
        self._period_s = interface.period_us / 1e6
        self._low = np.array([motor.low for motor in motors], np.float32)
        self._high = np.array([motor.high for motor in motors], np.float32)
        shares = [0 if motor.discrete else _SERVO_SHARE if is_position_servo(motor) else 1 for motor in motors]
        self._sizes = size * np.array(shares) * (self._high - self._low) / 2
        self._noise = np.zeros(len(motors), np.float32)
        self._seconds_left = 0.0

    def reset(self) -> None:
        self._policy.reset()
        self._noise[:] = 0
        self._seconds_left = _HOLD_S[1]  # the robot has just been let go

    def acted(self, applied: np.ndarray) -> None:
        self._policy.acted(applied)

    def act(self, readings: np.ndarray, elapsed: int = 1) -> np.ndarray:
        self._seconds_left -= elapsed * self._period_s
        if self._seconds_left <= 0:
            self._noise[:] = self._rng.uniform(-self._sizes, self._sizes)
            self._seconds_left = self._rng.uniform(*_HOLD_S)
        return (self._policy.act(readings, elapsed) + self._noise).clip(self._low, self._high)
