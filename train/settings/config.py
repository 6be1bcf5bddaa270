"""Every setting of every learner. A learner that changes a default names the field again, without its comment."""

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
Update = Literal["auto", "c", "torch"]
RateSchedule = Literal["linear", "cosine", "constant"]


class Config(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What all learners share. A value marked *auto* is worked out when the run starts, and the run records it."""

    algo: str = "ppo"  # a key of CONFIG_TYPES
    steps: Count = 100_000  # of the environment, in all copies together
    seed: Annotated[int, Meta(ge=0, le=2**62)] = 0  # of the first weights, the exploration and the episodes
    workers: Annotated[int, Meta(ge=0, le=MAX_WORKERS)] = 0  # simulation processes. auto: one for each core
    max_workers: Annotated[int, Meta(ge=1, le=MAX_WORKERS)] = MAX_WORKERS  # a cap on that
    envs: Envs = 8  # copies of the environment, and at least one for each worker
    threads: Annotated[int, Meta(ge=1, le=MAX_WORKERS)] = 1  # torch's
    device: str = "cpu"  # where the update runs: cpu, cuda or cuda:N
    gamma: Fraction = 0.99  # the discount for each step

    scaling: Literal["statistics", "bounds"] = "statistics"  # of inputs: by their running mean and spread, or not
    obs_clip: Positive = 8.0  # in standard deviations, or with "bounds" in the observation's own units

    actor: Literal["hd", "mlp"] = "hd"  # export makes an HD student of either
    actor_hidden: Widths = (64, 64)  # an MLP actor's layers
    critic_hidden: Widths = (128, 128)  # multiples of 32 run in C
    activation: Activation = "tanh"  # of MLPs
    D: Dimensions = 256  # an HD actor's dimensions, each a cosine and a sine
    encoder: Literal["learned", "fixed", "adaptive"] = "learned"  # Φ learns, stays, or stays while β adapts
    phi_init: Literal["normal", "uniform"] = "normal"  # N(0, 1/n), or U(-π, π) on inputs mapped to [-1, 1]
    beta: Positive = 0.6  # θ = β · x · Φ. A larger one starts with sharper features
    bias: bool = True  # whether an HD readout has one
    unit_actions: bool = True  # learn on actions mapped to [-1, 1], not in their own units

    actor_lr: Positive = 2e-3  # the learning rate of an HD readout
    phi_lr: Positive = 1e-3  # of Φ
    mlp_lr: Positive = 5e-4  # of an MLP actor
    critic_lr: Positive = 1e-3  # of the critics
    lr_schedule: RateSchedule = "linear"  # how all rates fall over the run
    lr_floor: Fraction = 0.0  # the share of each rate that is left at the end
    adam_eps: Positive = 1e-5  # added to the root of Adam's second moment
    max_grad_norm: NonNegative = 0.5  # for the actor and the critics apart. 0: no clipping

    eval_every: CountOrZero = (
        0  # steps between evaluations. auto: a tenth of the run, and 200k or more in a long PPO run
    )
    eval_episodes: Annotated[int, Meta(ge=1, le=10_000)] = 8  # in each
    eval_seed: Annotated[int, Meta(ge=0)] | None = None  # of their first episode. None: seeds that nothing else uses
    checkpoint_every: CountOrZero = 0  # steps between numbered checkpoints. 0: none
    best_by: Literal["evaluation", "training"] = "evaluation"  # "training": the mean of the last 100 episodes
    pull_every: CountOrZero = 0  # episodes between moves toward the best weights. 0: none
    pull_rate: Fraction = 0.15  # the share of the way that each move goes
    prune_to: Annotated[tuple[Dimensions, ...], Meta(max_length=16)] = ()  # the D of each later stage of a chain


class PPOConfig(Config, frozen=True, kw_only=True):
    rollout_steps: Annotated[int, Meta(ge=0, le=2**22)] = 0  # for each update. auto: 512 to 4096, by the run's steps
    envs: Annotated[int, Meta(ge=0, le=4096)] = 0  # auto: by the rollout's steps, and more for an MJCF task
    update: Update = "auto"  # what computes the loss. auto: C wherever it can
    collect_ahead: bool = False  # workers play the next rollout during each update, with the actor from before it
    epochs: Epochs = 6  # passes over each rollout
    # Of those, from the first, in which the critic learns too. 0: auto, half in an MJCF task's long run, else all.
    critic_share: Annotated[float, Meta(ge=0, le=1)] = 0.0
    minibatch: Annotated[int, Meta(ge=0, le=2**22)] = 0  # rows for each gradient step. auto: 256, or 512 in a long run
    gae_lambda: Fraction = 0.92  # toward 0, advantages trust the critic more and the rewards less
    statistics_until: Fraction = 1.0  # the share of the run after which the inputs' means and spreads stay as they are
    clip: Positive = 0.2  # how far from 1 a probability ratio may earn reward
    advantage_clip: Positive = 5.0  # in standard deviations
    value_weight: Positive = 0.5  # on the critic's squared error
    scale_values: bool = True  # the critic learns standardised returns
    entropy: NonNegative = 0.0  # the weight of the entropy bonus
    entropy_decay: Fraction = 1.0  # the factor on `entropy` after each rollout
    entropy_floor: NonNegative = 0.0  # where that decay stops
    target_kl: NonNegative = 0.0  # stop an update's epochs above this. 0: never
    bound_weight: NonNegative = 0.01  # a penalty on means outside the action's bounds
    log_std: LogStd = -0.8  # of the exploration noise at the start
    log_std_min: LogStd = -5.0  # its bounds as it is learned
    log_std_max: LogStd = 2.0
    log_std_lr: Positive = 1e-3  # its learning rate
    # The mean steps for which that noise is held. 0: one, or up to 32 while a sparse reward has yet to be found.
    noise_hold: Annotated[float, Meta(ge=0, le=1000)] = 0.0


class GPROConfig(PPOConfig, frozen=True, kw_only=True):
    group_episodes: Annotated[int, Meta(ge=2, le=4096)] = 4  # whole episodes for each update
    group_weight: Fraction = 0.35  # the episode score's share of the advantage
    score: Literal["task", "return"] = "task"  # "task": the last step's info["episode_score"], if it has one

    envs: Envs = 4
    epochs: Epochs = 4
    critic_share: Annotated[float, Meta(gt=0, le=1)] = 1.0
    minibatch: BatchSize = 64
    entropy: NonNegative = 0.01
    lr_schedule: RateSchedule = "cosine"
    lr_floor: Fraction = 0.1


class OffPolicyConfig(Config, frozen=True, kw_only=True):
    """DDPG has no settings but these."""

    rollout_steps: BatchSize = 64  # collected between bouts of updates
    learning_starts: CountOrZero = 0  # steps before the first update. auto: a tenth of the run, and at most 5,000
    updates_per_step: Annotated[float, Meta(gt=0, le=1000)] = 0.5  # of the critics
    minibatch: BatchSize = 256  # rows for each update
    tau: Fraction = 0.02  # the share of the way that the target networks move for each update
    target_every: Epochs = 8  # updates between moves of the target networks, over which tau compounds
    n_step: Annotated[int, Meta(ge=1, le=1000)] = 1  # rewards in a target, before the critic takes over
    noise: NonNegative = 0.15  # of exploration, on actions in [-1, 1]
    warm_up_noise: NonNegative = 1.0  # before learning starts
    noise_hold: Annotated[float, Meta(ge=1, le=1000)] = 1.0  # the mean steps for which either is held
    short_episodes_until: Fraction = 0.0  # the share of the run over which episodes grow from a tenth of their limit
    scale_rewards: bool = True  # by their running size
    bound_weight: NonNegative = 1e-3  # a penalty on outputs that saturate tanh
    weight_decay: NonNegative = 0.0  # AdamW's

    replay_size: Annotated[int, Meta(ge=1, le=10**8)] = 1_000_000  # transitions that the buffer holds
    save_replay: bool = True  # in checkpoints. Without it, a resumed run fills the buffer again
    replay_from: str = ""  # a run or checkpoint whose replay buffer seeds this one's
    prioritised: bool = False  # draw transitions by the size of their error
    priority_alpha: Fraction = 0.6  # the power of the error in a priority
    priority_beta: Fraction = 0.4  # how much of the bias is undone at first. It rises to 1
    priority_beta_steps: Count = 400_000  # over which it rises

    envs: Envs = 2
    beta: Positive = 1.0
    actor_hidden: Widths = (128, 128)
    actor_lr: Positive = 2.5e-3
    activation: Activation = "norm_relu"
    mlp_lr: Positive = 1e-3
    lr_schedule: RateSchedule = "cosine"
    lr_floor: Fraction = 0.1
    adam_eps: Positive = 1e-8
    max_grad_norm: NonNegative = 0.0


class TD3Config(OffPolicyConfig, frozen=True, kw_only=True):
    target_noise: NonNegative = 0.2  # on the action that a target is taken at
    target_noise_clip: NonNegative = 0.5  # the largest such noise
    policy_delay: Epochs = 2  # updates of the critics for each of the actor


class SACConfig(OffPolicyConfig, frozen=True, kw_only=True):
    update: Update = "auto"  # what computes the actor's loss. auto: C wherever it can
    # A critic gives the odds of this many values, and learns by cross-entropy. 0: it gives one value.
    critic_bins: Annotated[int, Meta(ge=0, le=256, multiple_of=32)] = 64
    temperature: Positive = 0.01  # what entropy is worth at the start
    noise: Positive = 0.15  # the temperature adapts until actions have the entropy of a normal of this spread
    final_noise: Positive = 0.05  # what that shrinks to over the run, by the same factor at each step
    log_std: LogStd = -0.5  # of the noise before tanh, at the start
    spread_lr: Positive = 1e-3  # the learning rate of that, and of the temperature
    policy_delay: Epochs = 1  # updates of the critics for each of the actor

    short_episodes_until: Fraction = 0.1
    critic_hidden: Widths = (256, 256)
    updates_per_step: Annotated[float, Meta(gt=0, le=1000)] = 0.9
    tau: Fraction = 0.01
    minibatch: BatchSize = 128
    lr_schedule: RateSchedule = "linear"
    lr_floor: Fraction = 0.2
    beta: Positive = 0.7
    weight_decay: NonNegative = 0.01


class SPGConfig(OffPolicyConfig, frozen=True, kw_only=True):
    samples: Samples = 8  # actions drawn around the actor's own, for each state
    final_samples: Samples | None = None  # what that decays to. None: no decay
    spread: NonNegative = 0.4  # of those draws
    final_spread: NonNegative = 0.1  # what that decays to
    spread_steps: CountOrZero = 0  # over which both decay. 0: the whole run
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
    "sac": SACConfig,
    "spg": SPGConfig,
    "spgr": SPGRConfig,
}
