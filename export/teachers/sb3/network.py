"""The deterministic actor of each algorithm, as layers of arrays."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ....common.archives import MAX_FOREIGN_BYTES
from ....runtime.errors import InputError
from ..torch_file import StateDict
from .activations import ACTIVATIONS
from .model_file import ModelFile

MAX_LAYERS = 64
_PLAIN_EXTRACTORS = ("FlattenExtractor", "CombinedExtractor")


@dataclass(frozen=True)
class Family:
    """Algorithms whose actors have one form."""

    modules: tuple[str, ...]  # the actor's, in order
    activation: str = "ReLU"  # the library's default
    squash: bool = False  # continuous actions pass through tanh, unless `squash_output` says otherwise
    clips_mean: bool = False  # with gSDE, to ±clip_mean
    has_quantiles: bool = False  # it gives `n_quantiles` values of each choice


ON_POLICY = Family(("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"), activation="Tanh")
_SAC = Family(("actor.latent_pi", "actor.mu"), squash=True, clips_mean=True)
_FAMILIES = {  # by the module of the policy's class
    "stable_baselines3.common.policies": ON_POLICY,  # PPO, A2C and TRPO
    "stable_baselines3.sac.policies": _SAC,
    "stable_baselines3.td3.policies": Family(("actor.mu",), squash=True),  # and DDPG
    "stable_baselines3.dqn.policies": Family(("q_net.q_net",)),
    "sb3_contrib.tqc.policies": _SAC,
    "sb3_contrib.crossq.policies": _SAC,
    "sb3_contrib.ars.policies": Family(("action_net",), squash=True),
    "sb3_contrib.qrdqn.policies": Family(("quantile_net.quantile_net",), has_quantiles=True),
}
_CANNOT_TEACH = {
    "sb3_contrib.common.recurrent.policies": "is recurrent, and a student has no such memory. Train it on stacked "
    "frames (VecFrameStack) instead",
    "sb3_contrib.common.maskable.policies": "needs action masks, which a student does not get. Train it without them",
}


class Layer(NamedTuple):
    weights: np.ndarray  # inputs × outputs
    bias: np.ndarray


@dataclass(frozen=True)
class Network:
    """A perceptron with the same activation after each layer but the last."""

    layers: tuple[Layer, ...]
    activation: str
    squash: bool  # its continuous outputs are to pass through tanh
    limit: float  # on the outputs

    @property
    def input_count(self) -> int:
        return len(self.layers[0].weights)

    @property
    def output_count(self) -> int:
        return len(self.layers[-1].bias)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        for weights, bias in self.layers[:-1]:
            x = ACTIVATIONS[self.activation](x @ weights + bias)
        weights, bias = self.layers[-1]
        return np.minimum(np.maximum(x @ weights + bias, -self.limit), self.limit)

    def with_last_layer(self, weights: np.ndarray, bias: np.ndarray) -> Self:
        return replace(self, layers=(*self.layers[:-1], Layer(weights.astype(np.float32), bias.astype(np.float32))))


def family_of(model: ModelFile) -> Family:
    module = str(model.attributes["policy_class"].get("__module__"))
    if module in _CANNOT_TEACH:
        raise InputError(f"The policy in {model.path} {_CANNOT_TEACH[module]}.")
    if module not in _FAMILIES:
        raise model.unsupported(f"a policy from {module[:80]!r}")
    return _FAMILIES[module]


def _read_layer(state: StateDict, name: str) -> Layer:
    weights = state.array(f"{name}.weight").T
    has_bias = f"{name}.bias" in state.tensors
    bias = state.array(f"{name}.bias") if has_bias else np.zeros(weights.shape[1], np.float32)
    return Layer(weights, bias)


def _with_renorm(layer: Layer, state: StateDict, name: str, epsilon: float) -> Layer:
    """The layer with the batch renormalisation before it folded in. Outside training, that is an affine map."""
    gain = state.array(f"{name}.scale") / np.sqrt(state.array(f"{name}.ra_var") + np.float32(epsilon))
    shift = state.array(f"{name}.bias") - gain * state.array(f"{name}.ra_mean")
    return Layer(gain[:, None] * layer.weights, shift @ layer.weights + layer.bias)


def _read_layers(state: StateDict, family: Family, renorm_epsilon: float) -> tuple[Layer, ...]:
    layers: list[Layer] = []
    renorm = None
    for module in family.modules:
        for key in state.tensors:
            if not re.fullmatch(rf"{module}(\.\d+)?\.(weight|ra_mean)", key):
                continue
            name, _, kind = key.rpartition(".")
            if kind == "ra_mean":
                renorm = name
                continue
            layer = _read_layer(state, name)
            layers.append(_with_renorm(layer, state, renorm, renorm_epsilon) if renorm else layer)
            renorm = None
            if len(layers) > MAX_LAYERS or sum(each.weights.nbytes for each in layers) > MAX_FOREIGN_BYTES:
                raise InputError(f"The actor is over the limit of {MAX_LAYERS} layers or {MAX_FOREIGN_BYTES:,} bytes.")
    if not layers:
        raise ValueError("its actor has no layers")
    width = len(layers[0].weights)
    for weights, bias in layers:
        if bias.ndim != 1 or weights.shape != (width, len(bias)):
            raise ValueError("its layers do not fit each other")
        width = len(bias)
    return tuple(layers)


def _check_extractor(model: ModelFile, settings: dict[str, Any]) -> None:
    extractor = settings.get("features_extractor_class")
    if extractor and extractor.name not in _PLAIN_EXTRACTORS:
        raise model.unsupported("its own features extractor")
    if any(re.search(r"(^|\.|pi_)features_extractor\.", name) for name in model.weights.tensors):
        raise model.unsupported("a features extractor with weights, as for images")


def _squashes(model: ModelFile, family: Family, settings: dict[str, Any]) -> bool:
    if model.attribute("action_space").name != "Box":
        return False
    is_linear = model.attribute("policy_class").name == "ARSLinearPolicy"  # its default is not its family's
    return bool(settings.get("squash_output", family.squash and not is_linear))


def read_network(model: ModelFile, family: Family) -> Network:
    """The actor, up to its means or its logits."""
    settings = model.attribute("policy_kwargs") or {}
    _check_extractor(model, settings)
    activation = settings["activation_fn"].name if "activation_fn" in settings else family.activation
    if activation not in ACTIVATIONS:
        raise model.unsupported(f"the activation {activation[:80]!r}")
    limit = np.inf
    if family.clips_mean and model.attribute("use_sde") and settings.get("clip_mean", 2.0) > 0:
        limit = float(settings.get("clip_mean", 2.0))
    network = Network(
        layers=_read_layers(model.weights, family, settings.get("batch_norm_eps", 0.001)),
        activation=activation,
        squash=_squashes(model, family, settings),
        limit=limit,
    )
    if family.has_quantiles:  # a choice is worth the mean of its quantiles
        quantiles = settings.get("n_quantiles", 200)
        weights, bias = network.layers[-1]
        return network.with_last_layer(
            weights.reshape(len(weights), quantiles, -1).mean(1), bias.reshape(quantiles, -1).mean(0)
        )
    return network
