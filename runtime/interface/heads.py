"""Which readout outputs belong to which action channel, and the float path from outputs to actions."""

from collections.abc import Sequence

import numpy as np

from .channels import ActionChannel, Interface
from .front_end import Target

FULL_SCALE = 16384  # the level of a continuous action at its upper bound


class Heads:
    """The readout's outputs, in the channels' order: one for a continuous channel, one per choice for a discrete one.

    A *unit action* has -1 to 1 in each continuous channel, and the index of the choice in each discrete one.
    """

    def __init__(self, channels: Sequence[ActionChannel]) -> None:
        starts = np.cumsum([0] + [channel.outputs for channel in channels])
        self.outputs = int(starts[-1])
        self.channels = len(channels)
        self.low = np.array([channel.low for channel in channels], np.float32)
        self.high = np.array([channel.high for channel in channels], np.float32)
        self.continuous = np.flatnonzero([not channel.discrete for channel in channels])
        self.continuous_outputs = starts[self.continuous]
        self.discrete = [
            (index, slice(int(starts[index]), int(starts[index + 1])))
            for index, channel in enumerate(channels)
            if channel.discrete
        ]
        is_discrete = np.array([channel.discrete for channel in channels])
        self.origin = np.where(is_discrete, self.low, (self.low + self.high) / 2)
        self.step = np.where(is_discrete, np.float32(1), (self.high - self.low) / 2)

    def greedy(self, outputs: np.ndarray, squash: bool) -> np.ndarray:
        """Unit actions for rows of outputs."""
        unit = np.empty((len(outputs), self.channels), np.float32)
        means = outputs[:, self.continuous_outputs]
        unit[:, self.continuous] = np.tanh(means) if squash else means.clip(-1, 1)
        for channel, logits in self.discrete:
            unit[:, channel] = outputs[:, logits].argmax(1)
        return unit

    def to_actions(self, unit: np.ndarray) -> np.ndarray:
        """Actions in the task's own units, within their bounds."""
        return np.minimum(np.maximum(self.origin + unit * self.step, self.low), self.high)

    def to_unit(self, actions: np.ndarray) -> np.ndarray:
        return (actions - self.origin) / self.step


class ActionMap:
    """Between unit actions and actions, where a servo's unit action may be a step from its last target.

    That target is among the features, so the map remembers nothing. It is exact to within float32's rounding.
    """

    def __init__(self, interface: Interface) -> None:
        self.heads = Heads(interface.actions)
        stepped = []
        sizes = []
        self._columns = []  # of the last targets among the features
        column = 0
        for feature in interface.front_end.features if interface.front_end else ():
            if isinstance(feature, Target):
                stepped.append(interface.names[1].index(feature.channel))
                sizes.append(feature.step)
                self._columns.append(column)
            column += feature.width
        self.stepped = np.array(stepped, np.intp)  # the channels that move in steps
        self._shares = np.array(sizes, np.float32) / self.heads.step[self.stepped]  # of half their travel

    def to_actions(self, unit: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Actions in the task's own units, within their bounds. `features` are those that the actor read."""
        if self._columns:
            unit = unit.copy()
            unit[..., self.stepped] = features[..., self._columns] + unit[..., self.stepped].clip(-1, 1) * self._shares
        return self.heads.to_actions(unit)

    def to_unit(self, actions: np.ndarray, features: np.ndarray) -> np.ndarray:
        unit = self.heads.to_unit(actions)
        if self._columns:
            steps = (unit[..., self.stepped] - features[..., self._columns]) / self._shares
            unit[..., self.stepped] = steps.clip(-1, 1)
        return unit
