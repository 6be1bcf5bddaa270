"""Works out the settings that are marked *auto*, so that a run records them and a resumed run keeps them."""

import math
from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from ...runtime.errors import InputError
from ...runtime.interface.channels import Interface
from ...sim.envs.curriculum import Curriculum
from ...sim.envs.task import Task
from ...sim.mjcf.batch import has_light_physics, steps_on_batch
from ...sim.mjcf.names import mujoco_parts
from ...sim.workers import available_cores
from .. import fused
from .config import Config, OffPolicyConfig, PPOConfig, SACConfig

# Each copy's steps in a rollout. A copy of an MJCF task costs almost nothing, and more of them share each call.
_GYM_STEPS_PER_COPY = 64
_LONG_GYM_STEPS_PER_COPY = 128  # fewer would be faster, but a walker then learns less from each step
_MJCF_STEPS_PER_COPY = 32
_MAX_GYM_COPIES = 64
_MAX_MJCF_COPIES = 1024
_MAX_MODELS_BYTES = 2**29  # each copy of a Gymnasium environment has a MuJoCo model of its own, meshes and all
_LONG_RUN_STEPS = 750_000
_LONG_RUN_EVAL_STEPS = 200_000  # so that evaluations, which play few copies at a time, take a few percent of it

_STEERED_STEPS = 2_000_000
_STEERED_WIDE_FROM_STEPS = 256_000
_STEERED_HORIZON_SECONDS = 0.65  # a set-point is reached within about this, so later rewards are mostly noise
_STEERED_STATISTICS_UNTIL = 0.2

_LIGHT_STEPS = 2_000_000  # which take about half a minute
_LIGHT_LOG_STD_MIN = -1.8
_LIGHT_EVAL_EPISODES = 48  # side by side they cost little more than 8, and a rare failure shows

_USUAL_INPUTS = 32  # the most that the learning rates suit
_SLOW_PERIOD_US = 20_000  # from which a copy's share of a rollout is over a second long
_SLOW_HORIZON_SECONDS = 2.5
_SLOW_LOG_STD_MIN = -2.2
_SLOW_RATE_FACTOR = 1.25  # which makes up for the fewer epochs
_SLOW_EVAL_STEPS = 500_000


def _first_unmet(needs: dict[str, bool]) -> str | None:
    return next((need for need, is_met in needs.items() if not is_met), None)


def _discount(period_us: int, *, horizon_seconds: float, largest: float) -> float:
    """The gamma that looks about that far ahead."""
    gamma = math.exp(-period_us / 1e6 / horizon_seconds)
    return round(min(max(gamma, 0.95), largest), 3)


def obstacle_to_c_update(config: Config, interface: Interface) -> str | None:
    """What `update="c"` needs and lacks."""
    needs = {
        "the C extension, which is not built": fused.is_built(),
        "device=cpu": config.device == "cpu",
        "actor=hd": config.actor == "hd",
        "unit_actions=true": config.unit_actions,
        "critic_hidden in multiples of 32": fused.fits_critic(config.critic_hidden),
        "continuous actions": not any(channel.discrete for channel in interface.actions),
    }
    return _first_unmet(needs)


def obstacle_to_collecting_ahead(config: PPOConfig, interface: Interface) -> str | None:
    """What `collect_ahead` needs and lacks."""
    needs = {
        "ppo": type(config) is PPOConfig,
        "a learned or fixed encoder": config.encoder != "adaptive",
        "continuous actions": not any(channel.discrete for channel in interface.actions),
    }
    return _first_unmet(needs)


def _settled_update(config: PPOConfig | SACConfig, interface: Interface) -> str:
    obstacle = obstacle_to_c_update(config, interface)
    if config.update == "c" and obstacle:
        raise InputError(f"update=c needs {obstacle}. Set update=torch, or leave it out.")
    return "torch" if obstacle or config.update == "torch" else "c"


def _steered_defaults(
    config: PPOConfig, given: Collection[str], interface: Interface, curriculum: Curriculum
) -> dict[str, Any]:
    steps = config.steps if "steps" in given else _STEERED_STEPS
    defaults: dict[str, Any] = {"steps": steps, "log_std": min(max(-1.2, config.log_std_min), config.log_std_max)}
    if interface.period_us:
        defaults["gamma"] = _discount(interface.period_us, horizon_seconds=_STEERED_HORIZON_SECONDS, largest=0.998)
    if steps >= _STEERED_WIDE_FROM_STEPS:
        # Each set-point asks for another behaviour, so an update needs more rows to see them all.
        defaults |= {"rollout_steps": 4096, "minibatch": 1024, "epochs": 4}
        # A robot that has learned to stay calm narrows the spreads, which raises the actor's gains until it falls.
        widens_until = curriculum.until if min(curriculum.set_points, curriculum.perturbations) < 1 else 0
        defaults["statistics_until"] = max(_STEERED_STATISTICS_UNTIL, widens_until)
    return defaults


def _light_defaults(config: PPOConfig, given: Collection[str]) -> dict[str, Any]:
    steps = config.steps if "steps" in given else _LIGHT_STEPS
    if steps < _LONG_RUN_STEPS:
        return {}
    return {
        "steps": steps,
        # In a long run the noise would all but vanish, and the policy then forgets how to recover.
        "log_std_min": min(_LIGHT_LOG_STD_MIN, config.log_std),
        "statistics_until": 0.3,
        "gae_lambda": 0.95,
        "eval_episodes": _LIGHT_EVAL_EPISODES,
    }


def _gymnasium_defaults(config: PPOConfig, interface: Interface) -> dict[str, Any]:
    """For a MuJoCo environment that steps one copy at a time."""
    if config.steps < _LONG_RUN_STEPS or config.actor != "hd" or obstacle_to_collecting_ahead(config, interface):
        return {}
    is_slow = interface.period_us >= _SLOW_PERIOD_US
    factor = _SLOW_RATE_FACTOR if is_slow else 1.0
    # Adam moves each weight about as far, so a phase's step grows with the inputs.
    share = min(_USUAL_INPUTS / interface.feature_count, 1.0)
    defaults: dict[str, Any] = {
        "phi_lr": config.phi_lr * factor * share,
        "actor_lr": config.actor_lr * factor * math.sqrt(share),
    }
    if is_slow:  # a walker that is controlled faster learns less with these
        defaults |= {
            "collect_ahead": True,
            "gamma": _discount(interface.period_us, horizon_seconds=_SLOW_HORIZON_SECONDS, largest=config.gamma),
            "log_std_min": min(_SLOW_LOG_STD_MIN, config.log_std),
            "epochs": 4,
            "critic_share": 0.75,
            "critic_hidden": (64, 64),
            "activation": "norm_relu",
            "critic_lr": 2e-3,
            "eval_every": max(config.steps // 10, _SLOW_EVAL_STEPS),
        }
    return defaults


def for_task(config: Config, given: Collection[str], interface: Interface, task: Task) -> Config:
    """PPO has other defaults for a task with set-points, and for a long run on MuJoCo.

    The settings that were `given` stay, as do a preset's.
    """
    if type(config) is not PPOConfig or "preset" in given:
        return config
    defaults = {}
    if interface.set_points:
        defaults = _steered_defaults(config, given, interface, task.batched.curriculum)
    elif has_light_physics(task.env):
        defaults = _light_defaults(config, given)
    elif not steps_on_batch(task.env) and mujoco_parts(task.env)[0]:
        defaults = _gymnasium_defaults(config, interface)
    return replace(config, **{name: value for name, value in defaults.items() if name not in given})


def _settle_ppo(config: PPOConfig, interface: Interface, is_mjcf_batch: bool, model_bytes: int) -> PPOConfig:
    if config.collect_ahead and (obstacle := obstacle_to_collecting_ahead(config, interface)):
        raise InputError(f"collect_ahead needs {obstacle}. Leave it out.")
    by_steps = 512 if config.steps < 64_000 else 1024 if config.steps < 256_000 else 2048
    # Each call costs a batch about the same whatever its width, so a long run gains from a wider one.
    is_long = config.steps >= _LONG_RUN_STEPS
    is_wide = is_mjcf_batch and is_long and not config.rollout_steps
    rollout_steps = config.rollout_steps or (4096 if is_wide else by_steps)
    minibatch = config.minibatch or (512 if is_wide else 256)
    if is_mjcf_batch:
        envs = min(rollout_steps // _MJCF_STEPS_PER_COPY, _MAX_MJCF_COPIES)
    else:
        steps_per_copy = _LONG_GYM_STEPS_PER_COPY if is_long and not config.collect_ahead else _GYM_STEPS_PER_COPY
        envs = min(rollout_steps // steps_per_copy, _MAX_GYM_COPIES, _MAX_MODELS_BYTES // max(model_bytes, 1))
    # A critic that skips epochs learns less from each step, so it pays only where steps are many and cheap.
    critic_share = config.critic_share or (0.5 if is_long and is_mjcf_batch else 1.0)
    return replace(
        config,
        rollout_steps=rollout_steps,
        minibatch=minibatch,
        critic_share=critic_share,
        envs=config.envs or envs,
        eval_every=config.eval_every or (max(config.steps // 10, _LONG_RUN_EVAL_STEPS) if is_long else 0),
    )


def settle(
    config: Config, interface: Interface, *, is_mjcf_batch: bool, allows_many_copies: bool, model_bytes: int = 0
) -> Config:
    """Replace each *auto* by its value."""
    if isinstance(config, PPOConfig):
        config = _settle_ppo(config, interface, is_mjcf_batch, model_bytes)
    if isinstance(config, PPOConfig | SACConfig):
        config = replace(config, update=_settled_update(config, interface))
    if isinstance(config, OffPolicyConfig) and not config.learning_starts:
        config = replace(config, learning_starts=min(max(config.steps // 10, 1), 5000, config.replay_size))
    workers = config.workers or min(available_cores(), config.max_workers)
    envs = max(config.envs, workers) if allows_many_copies else workers
    return replace(config, workers=workers, envs=envs, eval_every=config.eval_every or max(config.steps // 10, 1))
