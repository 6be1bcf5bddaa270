"""Every setting of every learner. docs/training.md describes them for users."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ..runtime.model import MAX_DIMENSIONS
from ..sim.workers import MAX_WORKERS

Count = Annotated[int, Meta(ge=1, le=10**12)]
CountOrZero = Annotated[int, Meta(ge=0, le=10**12)]
BatchSize = Annotated[int, Meta(ge=1, le=2**22)]
Dimensions = Annotated[int, Meta(ge=1, le=MAX_DIMENSIONS)]
Widths = Annotated[tuple[Annotated[int, Meta(ge=1, le=4096)], ...], Meta(min_length=1, max_length=8)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
NonNegative = Annotated[float, Meta(ge=0, le=1e9)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
LogStd = Annotated[float, Meta(ge=-20, le=5)]


class Config(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What all learners share. A 0 marked *auto* is worked out when the run starts."""

    algo: str = "ppo"
    steps: Count = 100_000
    seed: Annotated[int, Meta(ge=0, le=2**62)] = 0
    workers: Annotated[int, Meta(ge=0, le=MAX_WORKERS)] = 0  # auto: one for each core
    max_workers: Annotated[int, Meta(ge=1, le=MAX_WORKERS)] = MAX_WORKERS  # a cap on that
    envs: Annotated[int, Meta(ge=1, le=4096)] = 8  # at least one for each worker
    threads: Annotated[int, Meta(ge=1, le=MAX_WORKERS)] = 1  # torch's
    device: str = "cpu"
    gamma: Fraction = 0.99

    scaling: Literal["statistics", "bounds"] = "statistics"
    obs_clip: Positive = 8.0  # in standard deviations, or with "bounds" in the observation's own units

    actor: Literal["hd", "mlp"] = "hd"
    actor_hidden: Widths = (64, 64)
    critic_hidden: Widths = (64, 64)
    activation: Literal["tanh", "norm_relu"] = "tanh"  # of MLPs; "norm_relu" is LayerNorm, then ReLU
    D: Dimensions = 512
    encoder: Literal["learned", "fixed", "adaptive"] = "learned"
    phi_init: Literal["normal", "uniform"] = "normal"  # N(0, 1/n), or U(-π, π) on inputs mapped to [-1, 1]
    beta: Positive = 0.5  # θ = β · x · Φ
    bias: bool = True
    unit_actions: bool = True  # learn on actions mapped to [-1, 1], not in their own units

    actor_lr: Positive = 3e-3  # an HD readout
    phi_lr: Positive = 1e-3
    mlp_lr: Positive = 5e-4  # an MLP actor
    critic_lr: Positive = 1e-3
    lr_schedule: Literal["linear", "cosine", "constant"] = "linear"
    lr_floor: Fraction = 0.0  # the share of each rate that is left at the end
    adam_eps: Positive = 1e-5
    max_grad_norm: NonNegative = 0.5  # 0: no clipping

    eval_every: CountOrZero = 0  # auto: a tenth of the steps
    eval_episodes: Annotated[int, Meta(ge=1, le=10_000)] = 8
    eval_seed: Annotated[int, Meta(ge=0)] | None = None  # None: seeds that nothing else uses
    checkpoint_every: CountOrZero = 0  # steps between numbered checkpoints; 0: none
    best_by: Literal["evaluation", "training"] = "evaluation"  # "training": the mean of the last 100 episodes
    pull_every: CountOrZero = 0  # episodes between moves toward the best weights; 0: none
    pull_rate: Fraction = 0.15
    prune_to: Annotated[tuple[Dimensions, ...], Meta(max_length=16)] = ()  # later stages of a chain


class PPOConfig(Config, frozen=True, kw_only=True):
    rollout_steps: Annotated[int, Meta(ge=0, le=2**22)] = 0  # auto: 512 to 2048, by the steps of the run
    epochs: Annotated[int, Meta(ge=1, le=1000)] = 6
    minibatch: BatchSize = 256
    gae_lambda: Fraction = 0.95
    clip: Positive = 0.2
    advantage_clip: Positive = 5.0
    value_weight: Positive = 0.5
    scale_values: bool = True
    entropy: NonNegative = 0.0
    entropy_decay: Fraction = 1.0  # the factor on `entropy` after each rollout
    entropy_floor: NonNegative = 0.0
    target_kl: NonNegative = 0.0  # stop an update's epochs above this; 0: never
    bound_weight: NonNegative = 0.0  # a penalty on means outside the action's bounds
    log_std: LogStd = -0.5
    log_std_min: LogStd = -5.0
    log_std_max: LogStd = 2.0
    log_std_lr: Positive = 1e-3


CONFIG_TYPES: dict[str, type[Config]] = {"ppo": PPOConfig}

PRESETS: dict[str, dict[str, Any]] = {
    "reference": {
        "steps": 1_000_000,
        "prune_to": (128, 64),
        "max_workers": 4,
        "envs": 4,
        "scaling": "bounds",
        "obs_clip": 10.0,
        "encoder": "adaptive",
        "phi_init": "uniform",
        "beta": 2**-0.5,
        "bias": False,
        "unit_actions": False,
        "rollout_steps": 2048,
        "epochs": 10,
        "minibatch": 256,
        "gamma": 0.99,
        "gae_lambda": 0.95,
        "clip": 0.2,
        "scale_values": False,
        "entropy": 0.001,
        "bound_weight": 0.0,
        "log_std": -0.5,
        "log_std_min": -2.0,
        "actor_lr": 3e-4,
        "log_std_lr": 3e-4,
        "critic_lr": 1e-3,
        "critic_hidden": (64, 64),
        "activation": "tanh",
        "lr_schedule": "constant",
        "adam_eps": 1e-8,
        "eval_every": 50_000,
        "eval_episodes": 20,
        "eval_seed": 10_000,
        "best_by": "training",
        "pull_every": 200,
    },
}
