"""A saved model as an actor for an environment."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....common.archives import reading_foreign
from ....runtime.errors import InputError
from ....runtime.file_kinds import SB3_MODEL
from ....runtime.interface.channels import Interface
from ....runtime.interface.heads import Heads
from ..inert_pickle import numpy_array
from .inputs import Inputs, read_inputs
from .model_file import ModelFile
from .network import ON_POLICY, Network, family_of, read_network
from .normaliser import load_normaliser


@dataclass(frozen=True)
class Sb3Actor:
    """The deterministic actor of a Stable-Baselines3 model. Its outputs are laid out as Heads describes."""

    inputs: Inputs
    network: Network
    was_normalised: bool | None  # None if the file does not tell

    @property
    def squash(self) -> bool:
        return self.network.squash

    def outputs(self, observations: np.ndarray) -> np.ndarray:
        """For rows of `inputs.history` observations each, the oldest first."""
        frames = observations.reshape(len(observations), self.inputs.history, -1)
        return self.network(self.inputs(frames))


def _for_heads(network: Network, model: ModelFile, heads: Heads) -> Network:
    """The network with unit actions and logits as its outputs, if the model has the environment's actions."""
    space = model.attribute("action_space")
    weights, bias = network.layers[-1]
    if space.name == "MultiBinary":  # one logit for each, where Heads has two
        network = network.with_last_layer(np.kron(weights, [-0.5, 0.5]), np.kron(bias, [-0.5, 0.5]))
    if network.output_count != heads.outputs or (space.name == "Box") == bool(heads.discrete):
        raise InputError(
            f"{model.path} has {network.output_count} outputs for {space.name[:80]!r} actions, and the environment "
            f"needs {heads.outputs} for {'discrete' if heads.discrete else 'continuous'} ones. Name its own, with the "
            "same wrappers."
        )
    if heads.discrete:
        return network
    bounds = [numpy_array(space.state[end]).ravel() for end in ("low", "high")]
    if not np.allclose(bounds, [heads.low, heads.high]):
        raise InputError(f"{model.path} has other action bounds than the environment. Name it with the same wrappers.")
    if network.squash:
        return network
    return network.with_last_layer(weights / heads.step, (bias - heads.origin) / heads.step)


def load_sb3_actor(path: Path, interface: Interface, vecnormalize: Path | None) -> Sb3Actor:
    with reading_foreign(path, SB3_MODEL):
        model = ModelFile.open(path)
        family = family_of(model)
        network = read_network(model, family)
        inputs = read_inputs(model, interface)
        if inputs.count != network.input_count:
            raise ValueError("its first layer does not fit its observation space")
        network = _for_heads(network, model, Heads(interface.actions))
    if vecnormalize:
        inputs = inputs.with_normaliser(load_normaliser(vecnormalize), vecnormalize)
    # An on-policy model keeps a second copy of its last observation only if it had a normaliser.
    was_normalised = model.attributes.get("_last_original_obs") is not None if family is ON_POLICY else None
    return Sb3Actor(inputs=inputs, network=network, was_normalised=was_normalised)
