"""SAC's actor loss with `update="c"`: an HD actor, and no autograd. A test holds it to SAC.actor_gradients."""

import numpy as np

from .. import fused
from ..models.actors import HDActor
from ..models.critics import Critics
from ..models.optimizer import Optimizer
from ..models.spread import SQUASH_FLOOR, UNIT_ENTROPY, Spread


class FusedActorLoss:
    """It keeps views of the weights and gradients, which their optimisers change in place."""

    def __init__(
        self, actor: HDActor, spread: Spread, critics: Critics, actor_optimizer: Optimizer, spread_optimizer: Optimizer
    ) -> None:
        self._gain = actor.gain
        self._spread = spread
        self._critic_shape = critics.shape
        self._first_critic = critics.weights.numpy(force=True)[:1]
        parameters = (actor.phi, actor.w_re, actor.w_im, actor.bias)
        self._weights = [parameter.numpy(force=True) for parameter in (*parameters, spread.log_std)]
        self._gradients = [actor_optimizer.gradient_array(parameter) for parameter in parameters]
        self._gradients.append(spread_optimizer.gradient_array(spread.log_std))

    def actor_gradients(self, states: np.ndarray, noise: np.ndarray) -> tuple[float, float]:
        """Fills the gradients of the actor and of log_std. Returns the loss and the entropy."""
        phi, w_re, w_im, bias, log_std = self._weights
        temperature = self._spread.temperature
        rows = len(states)
        waves = fused.WavePass(np.ascontiguousarray(states[:, : len(phi)]), phi, w_re, w_im)
        scaled_noise = np.exp(log_std) * noise
        actions = np.tanh(bias + self._gain * waves.outputs + scaled_noise)
        slopes = 1 - actions * actions
        entropy = float(np.log(slopes + SQUASH_FLOOR).sum() / rows + (log_std + UNIT_ENTROPY).sum())

        critic = fused.CriticPass(self._critic_shape, self._first_critic, np.hstack([states, actions]), saves=True)
        _, by_inputs = critic.backward(np.full((1, rows), -1 / rows, np.float32), to_weights=False, to_inputs=True)
        by_actions = by_inputs[:, states.shape[1] :] + (2 * temperature / rows) * actions / (slopes + SQUASH_FLOOR)
        by_outputs = by_actions * slopes
        by_log_std = (by_outputs * scaled_noise).sum(0) - temperature
        found = (*waves.backward(self._gain * by_outputs), by_outputs.sum(0), by_log_std)
        for gradient, values in zip(self._gradients, found, strict=True):
            gradient[:] = values
        return -float(critic.values.sum()) / rows - temperature * entropy, entropy
