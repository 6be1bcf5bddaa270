"""The learner behind each name that --algo takes."""

from typing import Any

import numpy as np

from ...runtime.interface.channels import Interface
from ..reference.adaptive_beta import AdaptiveGPRO, AdaptivePPO
from ..settings.config import Config
from .ddpg import DDPG
from .gpro import GPRO
from .learner import Learner
from .ppo import PPO
from .sac import SAC
from .spg import SPG
from .spgr import SPGR
from .td3 import TD3

_LEARNERS: dict[str, Any] = {"ppo": PPO, "gpro": GPRO, "ddpg": DDPG, "td3": TD3, "sac": SAC, "spg": SPG, "spgr": SPGR}
_WITH_ADAPTIVE_BETA: dict[str, Any] = {"ppo": AdaptivePPO, "gpro": AdaptiveGPRO}


def make_learner(
    config: Config, interface: Interface, seed: np.random.SeedSequence, truth_count: int = 0
) -> Learner[Config]:
    learners = _WITH_ADAPTIVE_BETA if config.encoder == "adaptive" else _LEARNERS
    return learners[config.algo](config, interface, seed, truth_count)
