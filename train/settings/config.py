"""Every setting of every learner. docs/training.md describes them for users."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from ...runtime.format.model import MAX_DIMENSIONS
from ...sim.workers import MAX_WORKERS

Count = Annotated[int, Meta(ge=1, le=10**12)]
CountOrZero = Annotated[int, Meta(ge=0, le=10**12)]
BatchSize = Annotated[int, Meta(ge=1, le=2**22)]
Dimensions = Annotated[int, Meta(ge=1, le=MAX_DIMENSIONS)]
Widths = Annotated[tuple[Annotated[int, Meta(ge=1, le=4096)], ...], Meta(min_length=1, max_length=8)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
NonNegative = Annotated[float, Meta(ge=0, le=1e9)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
LogStd = Annotated[float, Meta(ge=-20, le=5)]
Envs = Annotated[int, Meta(ge=1, le=4096)]
Epochs = Annotated[int, Meta(ge=1, le=1000)]
Samples = Annotated[int, Meta(ge=1, le=65536)]
Activation = Literal["tanh", "norm_relu"]  # "norm_relu" is LayerNorm, then ReLU
Schedule = Literal["linear", "cosine", "constant"]


class Config(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What all learners share. A 0 marked *auto* is worked out when the run starts."""

    algo: str = "ppo"
    steps: Count = 100_000
    seed: Annotated[int, Meta(ge=0, le=2**62)] = 0
    workers: Annotated[int, Meta(ge=0, le=MAX_WORKERS)] = 0  # auto: one for each core
    max_workers: Annotated[int, Meta(ge=1, le=MAX_WORKERS)] = MAX_WORKERS  # a cap on that
    envs: Envs = 8  # at least one for each worker
    threads: Annotated[int, Meta(ge=1, le=MAX_WORKERS)] = 1  # torch's
    device: str = "cpu"
    gamma: Fraction = 0.99

    scaling: Literal["statistics", "bounds"] = "statistics"
    obs_clip: Positive = 8.0  # in standard deviations, or with "bounds" in the observation's own units

    actor: Literal["hd", "mlp"] = "hd"
    actor_hidden: Widths = (64, 64)
    critic_hidden: Widths = (128, 128)
    activation: Activation = "tanh"  # of MLPs
    D: Dimensions = 256
    encoder: Literal["learned", "fixed", "adaptive"] = "learned"
    phi_init: Literal["normal", "uniform"] = "normal"  # N(0, 1/n), or U(-π, π) on inputs mapped to [-1, 1]
    beta: Positive = 0.6  # θ = β · x · Φ
    bias: bool = True
    unit_actions: bool = True  # learn on actions mapped to [-1, 1], not in their own units

    actor_lr: Positive = 2e-3  # an HD readout
    phi_lr: Positive = 1e-3
    mlp_lr: Positive = 5e-4  # an MLP actor
    critic_lr: Positive = 1e-3
    lr_schedule: Schedule = "linear"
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
    envs: Annotated[int, Meta(ge=0, le=4096)] = 0  # auto: one for each 128 steps of a rollout
    epochs: Epochs = 6
    minibatch: BatchSize = 256
    gae_lambda: Fraction = 0.92
    clip: Positive = 0.2
    advantage_clip: Positive = 5.0
    value_weight: Positive = 0.5
    scale_values: bool = True
    entropy: NonNegative = 0.0
    entropy_decay: Fraction = 1.0  # the factor on `entropy` after each rollout
    entropy_floor: NonNegative = 0.0
    target_kl: NonNegative = 0.0  # stop an update's epochs above this; 0: never
    bound_weight: NonNegative = 0.01  # a penalty on means outside the action's bounds
    log_std: LogStd = -0.8
    log_std_min: LogStd = -5.0
    log_std_max: LogStd = 2.0
    log_std_lr: Positive = 1e-3


class GPROConfig(PPOConfig, frozen=True, kw_only=True):
    group_episodes: Annotated[int, Meta(ge=2, le=4096)] = 4
    group_weight: Fraction = 0.35  # the episode score's share of the advantage
    score: Literal["task", "return"] = "task"  # "task": the last step's info["episode_score"], if it has one

    envs: Envs = 4
    epochs: Epochs = 4
    minibatch: BatchSize = 64
    entropy: NonNegative = 0.01
    lr_schedule: Schedule = "cosine"
    lr_floor: Fraction = 0.1


class OffPolicyConfig(Config, frozen=True, kw_only=True):
    """DDPG has no settings but these."""

    rollout_steps: BatchSize = 64
    learning_starts: CountOrZero = 0  # auto: a tenth of the steps, and at most 5,000
    updates_per_step: Annotated[float, Meta(gt=0, le=1000)] = 0.5
    minibatch: BatchSize = 256
    tau: Fraction = 0.02
    target_every: Epochs = 8  # updates between moves of the target networks, over which tau compounds
    n_step: Annotated[int, Meta(ge=1, le=1000)] = 1
    noise: NonNegative = 0.15  # of exploration, on actions in [-1, 1]
    warm_up_noise: NonNegative = 1.0  # before learning starts
    scale_rewards: bool = True
    bound_weight: NonNegative = 1e-3  # a penalty on outputs that saturate tanh
    weight_decay: NonNegative = 0.0  # AdamW's

    replay_size: Annotated[int, Meta(ge=1, le=10**8)] = 1_000_000
    save_replay: bool = True
    replay_from: str = ""  # a run or checkpoint whose replay buffer seeds this one's
    prioritised: bool = False
    priority_alpha: Fraction = 0.6
    priority_beta: Fraction = 0.4  # rises to 1
    priority_beta_steps: Count = 400_000

    envs: Envs = 2
    beta: Positive = 1.0
    actor_hidden: Widths = (128, 128)
    actor_lr: Positive = 2.5e-3
    activation: Activation = "norm_relu"
    mlp_lr: Positive = 1e-3
    lr_schedule: Schedule = "cosine"
    lr_floor: Fraction = 0.1
    adam_eps: Positive = 1e-8
    max_grad_norm: NonNegative = 0.0


class TD3Config(OffPolicyConfig, frozen=True, kw_only=True):
    target_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5
    policy_delay: Epochs = 2


class SPGConfig(OffPolicyConfig, frozen=True, kw_only=True):
    samples: Samples = 8  # actions drawn around the actor's own, for each state
    final_samples: Samples | None = None  # None: no decay
    spread: NonNegative = 0.4
    final_spread: NonNegative = 0.1
    spread_steps: CountOrZero = 0  # over which both decay; 0: the whole run
    chunk_rows: BatchSize = 4096  # actions that the critic scores at once


class SPGRConfig(SPGConfig, frozen=True, kw_only=True):
    # TD3's settings again, since a Struct cannot inherit fields from two parents.
    target_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5
    policy_delay: Epochs = 2
    q_weight: Positive = 2.5  # λ is this over the mean of |Q|


class ResidualConfig(TD3Config, frozen=True, kw_only=True):
    """The learner of `hdedge adapt`."""

    residual_penalty: NonNegative = 0.003  # on the mean of r², where values are near 2
    spread_floor: Positive = 1e-3  # of an input, in its own units

    D: Dimensions = 128
    beta: Positive = 1.2
    obs_clip: Positive = 5.0
    gamma: Fraction = 0.95
    n_step: Annotated[int, Meta(ge=1, le=1000)] = 3
    updates_per_step: Annotated[float, Meta(gt=0, le=1000)] = 1.0
    target_noise: NonNegative = 0.1
    actor_lr: Positive = 1e-3
    phi_lr: Positive = 5e-4
    mlp_lr: Positive = 3e-4
    max_grad_norm: NonNegative = 10.0
    weight_decay: NonNegative = 1e-4


CONFIG_TYPES: dict[str, type[Config]] = {
    "ppo": PPOConfig,
    "gpro": GPROConfig,
    "ddpg": OffPolicyConfig,
    "td3": TD3Config,
    "spg": SPGConfig,
    "spgr": SPGRConfig,
}
