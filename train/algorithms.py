"""The learner behind each name that --algo takes."""

from typing import Any

import numpy as np

from ..runtime.interface import Interface
from .config import Config
from .learner import Learner
from .ppo import PPO

_LEARNERS: dict[str, Any] = {"ppo": PPO}


def make_learner(config: Config, interface: Interface, seed: np.random.SeedSequence) -> Learner[Config]:
    return _LEARNERS[config.algo](config, interface, seed)
