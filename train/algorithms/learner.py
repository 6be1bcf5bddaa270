"""What every algorithm is built on: an actor, its input statistics, and state that a checkpoint can hold."""

import math
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ...common.float_block import FloatBlock, InputScaler
from ...runtime.errors import InputError
from ...runtime.interface.channels import Interface
from ...runtime.interface.heads import Heads
from ..collection.collector import Collector
from ..collection.rollout import Rollout
from ..models.actors import Actor, HDActor, MLPActor
from ..models.moments import Moments
from ..models.networks import to_numpy
from ..models.snapshots import Snapshot
from ..settings.config import Config

C = TypeVar("C", bound=Config, covariant=True)


class Stateful(Protocol):
    def state(self) -> dict[str, Any]: ...

    def restore(self, state: dict[str, Any]) -> None: ...


class Learner(Generic[C]):
    """A subclass adds its networks to `networks` and all else that changes to `parts`."""

    squash = False
    curves: tuple[str, ...] = ()  # the names that `learn` may report

    def __init__(self, config: C, interface: Interface, seed: np.random.SeedSequence, truth_count: int = 0) -> None:
        """A *state* is the interface's features and then `truth_count` true channels, which the actor never reads."""
        self.config = config
        self.heads = Heads(interface.actions)
        self.inputs = interface.feature_count
        self.state_size = self.inputs + truth_count
        self.device = torch.device(config.device)
        self.rng = np.random.default_rng(seed)
        torch.manual_seed(int(self.rng.integers(2**63)))  # for initial weights alone; all later draws are from `rng`
        self.actor = self.make_actor().to(self.device)
        self.observations = Moments(self.inputs)
        self.networks = nn.ModuleDict({"actor": self.actor})
        self.statistics: dict[str, Stateful] = {"observations": self.observations}  # these go with the weights
        self.truth = Moments(truth_count)
        if truth_count:
            self.statistics["truth"] = self.truth
        self.parts: dict[str, Stateful] = {}

    def make_actor(self) -> Actor:
        kind = HDActor if self.config.actor == "hd" else MLPActor
        return kind(self.inputs, self.heads, self.config, self.squash)

    def collect(self, collector: Collector, steps: int) -> Rollout:
        """Gather the next experience, `steps` into the run."""
        raise NotImplementedError

    def learn(self, rollout: Rollout, steps: int) -> dict[str, float]:
        raise NotImplementedError

    def finish_learning(self) -> None:
        """Wait for what `learn` left running. The actor never waits, but call this before you touch another network."""

    def add_network(self, name: str, network: Any) -> Any:
        self.networks[name] = network.to(self.device)
        return network

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)

    def scaler(self) -> InputScaler:
        return self.observations.scaler(self.config.obs_clip)

    def state_scaler(self) -> InputScaler:
        features, truth = self.scaler(), self.truth.scaler(self.config.obs_clip)
        center = np.concatenate([features.center, truth.center])
        return InputScaler(center, np.concatenate([features.inv_scale, truth.inv_scale]), features.clip)

    def observe(self, states: np.ndarray) -> None:
        if self.config.scaling == "statistics":
            self.observations.add(states[:, : self.inputs])
        if self.state_size > self.inputs:
            self.truth.add(states[:, self.inputs :])

    def snapshot(self) -> Snapshot:
        return self.actor.snapshot(self.scaler())

    def rate_factor(self, steps: int) -> float:
        done = min(steps / self.config.steps, 1.0)
        left = {"linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2, "constant": 1.0}
        return self.config.lr_floor + (1 - self.config.lr_floor) * left[self.config.lr_schedule]

    def state(self) -> dict[str, Any]:
        self.finish_learning()
        return {
            "weights": {name: to_numpy(tensor) for name, tensor in self.networks.state_dict().items()},
            "statistics": {name: part.state() for name, part in self.statistics.items()},
            "parts": {name: part.state() for name, part in self.parts.items()},
            "rng": self.rng.bit_generator.state,
        }

    def restore(self, state: dict[str, Any]) -> None:
        # By our own names: an older checkpoint gives every HD actor an adaptive β's average.
        self.networks.load_state_dict(
            {name: torch.tensor(state["weights"][name]) for name in self.networks.state_dict()}
        )
        for group, parts in (("statistics", self.statistics), ("parts", self.parts)):
            for name, part in parts.items():
                part.restore(state[group][name])
        self.rng.bit_generator.state = state["rng"]

    def start_from(self, state: dict[str, Any], actor: FloatBlock | None = None) -> None:
        """Take another run's weights and statistics, but not its optimisers. `actor` replaces that run's own."""
        ours = self.networks.state_dict()
        fitting = {
            name: torch.tensor(array)
            for name, array in _in_our_units(state["weights"], self.actor).items()
            if name in ours and ours[name].shape == array.shape
        }
        if actor is None and (lacking := [name for name in ours if name.startswith("actor.") and name not in fitting]):
            raise InputError(f"The starting weights have no {lacking[0]} of this run's size. Use the same actor and D.")
        for network in self.networks:  # half a critic is worse than a new one
            names = [name for name in ours if name.startswith(f"{network}.")]
            if network == "actor" or all(name in fitting for name in names):
                self.networks.load_state_dict({name: fitting[name] for name in names if name in fitting}, strict=False)
        for name in self.statistics.keys() & state["statistics"].keys():
            if name != "truth" or len(state["statistics"][name]["mean"]) == len(self.truth.mean):
                self.statistics[name].restore(state["statistics"][name])
        if actor is not None:
            self.actor.load(actor)


def _in_our_units(weights: dict[str, np.ndarray], actor: Actor) -> dict[str, np.ndarray]:
    """Another run's weights, so that they give the same actions where its `unit_actions` was not ours."""
    scale, offset = to_numpy(actor.scale), to_numpy(actor.offset)
    their_scale, their_offset = weights.get("actor.scale", scale), weights.get("actor.offset", offset)
    if np.array_equal(their_scale, scale) and np.array_equal(their_offset, offset):
        return weights
    factor = their_scale / scale
    converted = dict(weights)
    for name, array in weights.items():
        network, _, part = name.partition(".")
        if network not in ("actor", "target_actor"):
            continue
        if part in ("w_re", "w_im"):
            converted[name] = array * factor
        elif part == "head.weight":
            converted[name] = array * factor[:, None]
        elif part in ("bias", "head.bias"):
            converted[name] = array * factor + (their_offset - offset) / scale
        elif part in ("scale", "offset"):
            converted[name] = scale if part == "scale" else offset
    if "distribution.log_std" in weights:
        log_factor = np.log(factor[actor.heads.continuous_outputs])
        converted["distribution.log_std"] = weights["distribution.log_std"] + log_factor
        converted["distribution.log_scale"] = np.log(scale[actor.heads.continuous_outputs])
    return converted
