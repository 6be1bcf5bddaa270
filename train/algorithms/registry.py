"""The learner behind each name that --algo takes."""

from typing import Any

import numpy as np

from ...runtime.interface.channels import Interface
from ..settings.config import Config
from .ddpg import DDPG
from .gpro import GPRO
from .learner import Learner
from .ppo import PPO
from .spg import SPG
from .spgr import SPGR
from .td3 import TD3

_LEARNERS: dict[str, Any] = {"ppo": PPO, "gpro": GPRO, "ddpg": DDPG, "td3": TD3, "spg": SPG, "spgr": SPGR}


def make_learner(config: Config, interface: Interface, seed: np.random.SeedSequence) -> Learner[Config]:
    return _LEARNERS[config.algo](config, interface, seed)
