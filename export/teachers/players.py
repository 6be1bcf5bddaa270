"""Controllers that play an actor from elsewhere, whatever form its outputs have."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ...runtime.errors import InputError
from ...runtime.interface.channels import Interface
from ...runtime.interface.heads import Heads

_CHOSEN_LOGIT = 2.0  # for a teacher that tells only its choice
_MAX_OUTPUT = 1e6  # far past every bound, and safe to square


class ForeignActor(Protocol):
    """Gives outputs, laid out as Heads describes, for rows of raw observations."""

    @property
    def squash(self) -> bool: ...

    def outputs(self, observations: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True)
class ActorOfActions:
    """An actor that gives actions in the task's own units, or logits in place of each choice."""

    act: Callable[[np.ndarray], np.ndarray]
    heads: Heads
    squash = False

    def outputs(self, observations: np.ndarray) -> np.ndarray:
        heads = self.heads
        given = self.act(observations)
        if given.shape[1] == heads.outputs:
            outputs = given.copy()
            means = given[:, heads.continuous_outputs]
        elif given.shape[1] == heads.channels:
            outputs = self._logits(given)
            means = given[:, heads.continuous]
        else:
            raise InputError(
                f"The teacher gives {given.shape[1]} numbers for each observation, and the environment takes "
                f"{heads.channels}. Name the environment that it was trained on."
            )
        outputs[:, heads.continuous_outputs] = (means - heads.origin[heads.continuous]) / heads.step[heads.continuous]
        return outputs

    def _logits(self, actions: np.ndarray) -> np.ndarray:
        outputs = np.zeros((len(actions), self.heads.outputs), np.float32)
        for channel, logits in self.heads.discrete:
            chosen = actions[:, channel, None] - self.heads.low[channel] == np.arange(logits.stop - logits.start)
            if not chosen.any(1).all():
                raise InputError(f"The teacher gives a value that is not one of the choices of action {channel}.")
            outputs[:, logits] = np.where(chosen, _CHOSEN_LOGIT, 0.0)
        return outputs


def row_by_row(function: Callable[[Any], Any], interface: Interface) -> Callable[[np.ndarray], np.ndarray]:
    """Flat actions for flat observations, from a function that takes and gives what the environment does."""
    layout = interface.observation_layout

    def act(row: np.ndarray) -> np.ndarray:
        action = function(layout.build(row) if layout else row.copy())
        try:
            return interface.flatten_action(action)
        except ValueError as error:
            raise InputError(f"The teacher must return an action that the environment takes. {error}") from None

    return lambda observations: np.array([act(row) for row in observations])


@dataclass(frozen=True)
class Player:
    """The controller of an actor that reads one observation."""

    actor: ForeignActor
    heads: Heads
    is_stateless = True  # so it may play many episodes side by side

    def reset(self) -> None:
        """It has no state."""

    def outputs(self, observations: np.ndarray) -> np.ndarray:
        outputs = self.actor.outputs(observations)
        if not np.isfinite(outputs).all():
            raise InputError("The teacher gives an action that is not finite. Check its weights and its normaliser.")
        return np.minimum(np.maximum(outputs, -_MAX_OUTPUT), _MAX_OUTPUT)

    def act_batch(self, observations: np.ndarray) -> np.ndarray:
        return self.heads.to_actions(self.heads.greedy(self.outputs(observations), self.actor.squash))


class StackingPlayer:
    """The controller of an actor that reads the last `history` observations. Rows are consecutive steps."""

    def __init__(self, player: Player, history: int, channels: int) -> None:
        self._player = player
        self._shape = (history, channels)
        self.reset()

    def reset(self) -> None:
        self._frames = np.full(self._shape, np.nan, np.float32)  # the oldest first; NaN is before the episode

    def outputs(self, features: np.ndarray) -> np.ndarray:
        """For the features of a front end with this history, which has the newest frame first."""
        return self._player.outputs(features.reshape(-1, *self._shape)[:, ::-1])

    def act_batch(self, observations: np.ndarray) -> np.ndarray:
        stacks = []
        for observation in observations:
            self._frames = np.vstack([self._frames[1:], observation])
            stacks.append(self._frames)
        return self._player.act_batch(np.array(stacks))
