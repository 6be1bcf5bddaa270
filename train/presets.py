"""Named sets of settings, for each algorithm that has them. `reference` holds each method's original numbers."""

from typing import Any

_RATES = ("actor_lr", "phi_lr", "mlp_lr", "critic_lr")

_HD_PPO = {
    "steps": 1_000_000,
    "D": 512,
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
    "critic_share": 1.0,
    "minibatch": 256,
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "clip": 0.2,
    "scale_values": False,
    "entropy": 0.001,
    "bound_weight": 0.0,
    "log_std": -0.5,
    "log_std_min": -2.0,
    "noise_hold": 1.0,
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
}

_LIGHT = dict.fromkeys((*_RATES, "log_std_lr"), 3e-4) | {
    "lr_schedule": "constant",
    "entropy": 0.01,
    "rollout_steps": 512,
    "epochs": 4,
    "critic_share": 1.0,
    "minibatch": 64,
    "checkpoint_every": 25_000,
}

_GPRO = {
    "actor": "mlp",
    "actor_hidden": (256, 256),
    "critic_hidden": (128,),
    "activation": "norm_relu",
    "mlp_lr": 3e-4,
    "critic_lr": 3e-4,
}

_OFF_POLICY = dict.fromkeys(_RATES, 1e-4) | {
    "lr_schedule": "constant",
    "learning_starts": 5000,
    "updates_per_step": 1.0,
    "target_every": 1,
    "n_step": 1,
    "scale_rewards": False,
    "bound_weight": 0.0,
    "checkpoint_every": 100_000,
}
_SAMPLING = {"spread": 0.7, "final_spread": 0.01, "spread_steps": 1_200_000}

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "reference": {
        "ppo": _HD_PPO,
        "gpro": _GPRO,
        "ddpg": _OFF_POLICY | {"tau": 0.001},
        "td3": _OFF_POLICY | {"tau": 0.005},
        "spg": _OFF_POLICY | _SAMPLING | {"tau": 0.001},
        "spgr": _OFF_POLICY | _SAMPLING | {"tau": 0.005},
    },
    "light": {"ppo": _LIGHT},
}
