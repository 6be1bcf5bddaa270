"""The deterministic actor in a Stable-Baselines3 zip, in NumPy. Neither that library nor its pickles are run."""

import base64
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...common.archives import MAX_FOREIGN_BYTES, Archive, reading_foreign
from ...common.float_block import InputScaler
from ...runtime.errors import InputError
from ...runtime.files import read_limited
from ...runtime.interface.channels import Interface
from ...runtime.interface.heads import Heads
from .inert_pickle import Record, numpy_array, read_pickle, torch_array

MAX_LAYERS = 64
_OTHERWISE = "Save its actor as ONNX, or pass a function to hdedge.export.export."


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(x / 2)


def _erf(x: np.ndarray) -> np.ndarray:
    """Abramowitz and Stegun 7.1.26, good to float32."""
    t = 1 / (1 + 0.3275911 * np.abs(x))
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    return np.sign(x) * (1 - series * np.exp(-x * x))


def _elu(x: np.ndarray, alpha: float = 1.0) -> np.ndarray:
    return np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))


ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "LeakyReLU": lambda x: np.maximum(x, 0.01 * x),
    "ELU": _elu,
    "SELU": lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772),
    "GELU": lambda x: 0.5 * x * (1 + _erf(x / 2**0.5)),
    "SiLU": lambda x: x * _sigmoid(x),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Sigmoid": _sigmoid,
}


@dataclass(frozen=True)
class _Family:
    parts: tuple[str, ...]  # the actor's modules, in order
    activation: str  # the library's default
    squash: bool


_ON_POLICY = _Family(("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"), "Tanh", False)
_SAC = _Family(("actor.latent_pi", "actor.mu"), "ReLU", True)
_FAMILIES = {  # by the module of the policy's class
    "stable_baselines3.common.policies": _ON_POLICY,  # PPO and A2C
    "stable_baselines3.sac.policies": _SAC,
    "stable_baselines3.td3.policies": _Family(("actor.mu",), "ReLU", True),  # and DDPG
    "stable_baselines3.dqn.policies": _Family(("q_net.q_net",), "ReLU", False),
}


@dataclass(frozen=True)
class Sb3Actor:
    layers: list[tuple[np.ndarray, np.ndarray]]  # weights (inputs × outputs) and biases
    activation: str
    squash: bool
    limit: float  # on the outputs
    was_normalised: bool | None  # None if the file does not tell
    scaler: InputScaler | None = None

    def outputs(self, observations: np.ndarray) -> np.ndarray:
        x = self.scaler(observations).astype(np.float32) if self.scaler else observations
        for weights, bias in self.layers[:-1]:
            x = ACTIVATIONS[self.activation](x @ weights + bias)
        weights, bias = self.layers[-1]
        return np.minimum(np.maximum(x @ weights + bias, -self.limit), self.limit)


def _stored(data: dict[str, Any], key: str) -> Any:
    """The library keeps a value as JSON where it can, and otherwise as a pickle."""
    value = data.get(key)
    if isinstance(value, dict) and ":serialized:" in value:
        return read_pickle(base64.b64decode(value[":serialized:"]))
    return value


def _read_layers(weights_file: bytes, family: _Family) -> list[tuple[np.ndarray, np.ndarray]]:
    archive = Archive(weights_file)
    folder = archive.names[0].split("/")[0]
    state = read_pickle(archive.read(f"{folder}/data.pkl"))
    tensors = state.entries if isinstance(state, Record) else state
    storages = {name.split("/")[-1]: archive.read(name) for name in archive.names if f"{folder}/data/" in name}
    if any("features_extractor" in name for name in tensors):
        raise InputError(f"The policy has a features extractor with weights, and only MlpPolicy is read. {_OTHERWISE}")
    # The order in a state dict is the order of the layers.
    names = [name for part in family.parts for name in tensors if re.fullmatch(rf"{part}(\.\d+)?\.weight", name)]
    if not 1 <= len(names) <= MAX_LAYERS:
        raise ValueError(f"its actor does not have 1 to {MAX_LAYERS} layers")
    layers = [
        (torch_array(tensors[name], storages).T, torch_array(tensors[name.removesuffix("weight") + "bias"], storages))
        for name in names
    ]
    if sum(weights.nbytes for weights, _ in layers) > MAX_FOREIGN_BYTES:
        raise ValueError(f"its actor's weights take over {MAX_FOREIGN_BYTES:,} bytes")
    width = len(layers[0][0])
    for weights, bias in layers:
        if bias.ndim != 1 or weights.shape != (width, len(bias)):
            raise ValueError("its layers do not fit each other")
        width = len(bias)
    return layers


def _check_spaces(path: Path, data: dict[str, Any], actor: Sb3Actor, interface: Interface) -> None:
    heads, space = Heads(interface.actions), _stored(data, "action_space")
    if (kind := _stored(data, "observation_space").name) != "Box":
        raise InputError(f"{path} reads {kind!r} observations, and only a Box is supported. {_OTHERWISE}")
    found, wanted = (len(actor.layers[0][0]), len(actor.layers[-1][1])), (len(interface.observations), heads.outputs)
    if found != wanted or (space.name == "Box") == bool(heads.discrete):
        raise InputError(
            f"{path} maps {found[0]} observations to {found[1]} outputs for {space.name!r} actions, and the "
            f"environment needs {wanted[0]} to {wanted[1]}. Name its own, with the same wrappers."
        )
    bounds = [numpy_array(space.state[end]).ravel() for end in ("low", "high") if space.name == "Box"]
    if bounds and not np.allclose(bounds, [heads.low, heads.high]):
        raise InputError(f"{path} has other action bounds than the environment. Name it with the same wrappers.")


def _with_last_layer(actor: Sb3Actor, mapping: np.ndarray, offset: np.ndarray | float = 0.0) -> Sb3Actor:
    weights, bias = actor.layers[-1]
    last = (weights @ mapping).astype(np.float32), (bias @ mapping + offset).astype(np.float32)
    return replace(actor, layers=[*actor.layers[:-1], last])


def load_sb3_actor(path: Path, interface: Interface) -> Sb3Actor:
    """Its outputs are laid out as Heads describes."""
    with reading_foreign(path, "a Stable-Baselines3 model"):
        archive = Archive.open(path)
        data = json.loads(archive.read("data"))
        module, settings = str(data["policy_class"].get("__module__")), _stored(data, "policy_kwargs") or {}
        if module not in _FAMILIES:
            raise InputError(f"{path} has a policy from {module[:80]!r}, which hdedge does not read. {_OTHERWISE}")
        family = _FAMILIES[module]
        activation = settings["activation_fn"].name if "activation_fn" in settings else family.activation
        if activation not in ACTIVATIONS:
            raise InputError(f"{path} has the activation {activation[:80]!r}, which hdedge does not read. {_OTHERWISE}")
        if "features_extractor_class" in settings and settings["features_extractor_class"].name != "FlattenExtractor":
            raise InputError(f"{path} has its own features extractor, and only MlpPolicy is read. {_OTHERWISE}")
        limit = float(settings.get("clip_mean", 2.0)) if family is _SAC and data.get("use_sde") else 0.0
        squash = family.squash or settings.get("squash_output") is True
        layers = _read_layers(archive.read("policy.pth"), family)
        # An on-policy model keeps a second copy of its last observation only if it had a normaliser.
        normalised = data.get("_last_original_obs") is not None if family is _ON_POLICY else None
        actor = Sb3Actor(layers, activation, squash, limit or np.inf, normalised)

        heads = Heads(interface.actions)
        if _stored(data, "action_space").name == "MultiBinary":  # one logit for each, where Heads has two
            actor = _with_last_layer(actor, np.kron(np.eye(min(len(layers[-1][1]), heads.outputs)), [-0.5, 0.5]))
        _check_spaces(path, data, actor, interface)
        if squash or heads.discrete:
            return actor
        return _with_last_layer(actor, np.diag(1 / heads.step), -heads.origin / heads.step)


def load_normaliser(path: Path, interface: Interface) -> InputScaler | None:
    """What a saved VecNormalize does to observations, if anything."""
    with reading_foreign(path, "a saved VecNormalize"):
        state = read_pickle(read_limited(path, MAX_FOREIGN_BYTES)).state
        if not state["norm_obs"]:
            return None
        mean, variance = (numpy_array(state["obs_rms"].state[name]).ravel() for name in ("mean", "var"))
        if not len(mean) == len(variance) == len(interface.observations):
            raise InputError(
                f"{path} has statistics for {len(mean)} observations, and the environment has "
                f"{len(interface.observations)}. Pass the file that was saved with the model."
            )
        variance, clip = variance + numpy_array(state["epsilon"]).item(), numpy_array(state["clip_obs"]).item()
        if not (np.isfinite([mean, variance]).all() and (variance > 0).all() and clip > 0):
            raise ValueError("its statistics are not finite and positive")
        return InputScaler(mean, variance**-0.5, clip)
