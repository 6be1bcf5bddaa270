"""PPO's epochs without autograd, for an HD actor with Gaussian heads. A test holds them to those in ppo.py."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from .. import fused
from ..models.actors import HDActor

if TYPE_CHECKING:
    from ..algorithms.ppo import PPO, Batch


def applies(learner: "PPO") -> bool:
    config = learner.config
    is_plain_hd = config.actor == "hd" and config.encoder != "adaptive" and config.unit_actions
    return is_plain_hd and not learner.heads.discrete and learner.critic.is_fused


def _fit_critic(
    learner: "PPO", x: np.ndarray, targets: np.ndarray, minibatches: list[np.ndarray], rate_factor: float
) -> np.ndarray:
    critic, optimizer = learner.critic, learner.optimizers[1]
    weights, gradient = critic.weights.numpy(force=True), optimizer.gradients[critic.weights].numpy()
    errors = []
    for rows in minibatches:
        shares = np.full(len(rows), 2 * learner.config.value_weight / len(rows), np.float32)
        errors.append(fused.regress(critic.shape, weights, gradient, x.take(rows, 0), targets.take(rows, 0), shares)[0])
        optimizer.descend(rate_factor)
    return np.concatenate(errors)


def _fit_actor(
    learner: "PPO",
    columns: Sequence[np.ndarray],
    minibatches: list[np.ndarray],
    entropy_weight: float,
    rate_factor: float,
) -> np.ndarray:
    config, actor, optimizer = learner.config, learner.actor, learner.optimizers[0]
    assert isinstance(actor, HDActor)
    parameters = (actor.phi, actor.w_re, actor.w_im, actor.bias, learner.distribution.log_std)
    weights = [parameter.numpy(force=True) for parameter in parameters]
    gradients = [
        optimizer.gradients[parameter].numpy() if parameter.requires_grad else np.empty_like(array)
        for parameter, array in zip(parameters, weights, strict=True)
    ]
    factors, log_std, ratios = (actor.gain, config.clip, config.bound_weight, entropy_weight), weights[-1], []
    for rows in minibatches:
        ratios.append(fused.surrogate(factors, weights, gradients, *(column.take(rows, 0) for column in columns)))
        optimizer.descend(rate_factor)
        np.minimum(np.maximum(log_std, config.log_std_min), config.log_std_max, out=log_std)
    return np.concatenate(ratios)


def fit(
    learner: "PPO", batch: "Batch", minibatches: list[np.ndarray], entropy_weight: float, rate_factor: float
) -> tuple[np.ndarray, np.ndarray]:
    """The actor and the critic share no weights, so they learn side by side, with the same result as in turn."""
    x, _, actions, log_probabilities, advantages, targets = (column.numpy() for column in batch)
    with ThreadPoolExecutor(1) as thread:
        errors = thread.submit(_fit_critic, learner, x, targets, minibatches, rate_factor)
        ratios = _fit_actor(
            learner, (x, actions, log_probabilities, advantages), minibatches, entropy_weight, rate_factor
        )
    return ratios, errors.result()
