"""Teachers that hdedge did not train. They read raw observations, one step at a time, and keep no state."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ...runtime.errors import InputError
from ...runtime.interface.channels import Interface
from ...runtime.interface.heads import Heads
from ...sim.envs.spec import EnvSpec
from ...sim.envs.task import Task
from ...train.reference import file as reference_file
from .onnx_actor import OnnxActor, read_onnx
from .sb3_actor import load_normaliser, load_sb3_actor
from .teacher import Teacher

SB3_SUFFIX = ".zip"
SUFFIXES = (".onnx", SB3_SUFFIX, reference_file.SUFFIX)
_CHOSEN_LOGIT = 2.0  # for a teacher that tells only its choice
_MAX_OUTPUT = 1e6  # far past every bound, and safe to square
_NORMALISER_DOUBTS = {
    True: "pass --vecnormalize FILE, since it was trained with VecNormalize.",
    None: "pass --vecnormalize FILE if it was trained with VecNormalize.",
    False: "",
}


class Actor(Protocol):
    @property
    def squash(self) -> bool: ...

    def outputs(self, observations: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True)
class _ByActions:
    """An actor that gives actions in the task's own units, or logits in place of each choice."""

    act: Callable[[np.ndarray], np.ndarray]
    heads: Heads
    squash = False

    def outputs(self, observations: np.ndarray) -> np.ndarray:
        heads, given = self.heads, self.act(observations)
        if given.shape[1] not in (heads.channels, heads.outputs):
            raise InputError(
                f"The teacher gives {given.shape[1]} numbers for each observation, and the environment takes "
                f"{heads.channels}. Name the environment that it was trained on."
            )
        if given.shape[1] == heads.outputs:
            outputs, means = given.copy(), given[:, heads.continuous_outputs]
        else:
            outputs, means = np.zeros((len(given), heads.outputs), np.float32), given[:, heads.continuous]
            for channel, logits in heads.discrete:
                chosen = given[:, channel, None] - heads.low[channel] == np.arange(logits.stop - logits.start)
                if not chosen.any(1).all():
                    raise InputError(f"The teacher gives a value that is not one of the choices of action {channel}.")
                outputs[:, logits] = _CHOSEN_LOGIT * chosen
        outputs[:, heads.continuous_outputs] = (means - heads.origin[heads.continuous]) / heads.step[heads.continuous]
        return outputs


@dataclass(frozen=True)
class _Player:
    actor: Actor
    heads: Heads

    def reset(self) -> None:
        """It has no state."""

    def outputs(self, observations: np.ndarray) -> np.ndarray:
        outputs = self.actor.outputs(observations)
        if not np.isfinite(outputs).all():
            raise InputError("The teacher gives an action that is not finite. Check its weights and its normaliser.")
        return np.minimum(np.maximum(outputs, -_MAX_OUTPUT), _MAX_OUTPUT)

    def act_batch(self, observations: np.ndarray) -> np.ndarray:
        return self.heads.to_actions(self.heads.greedy(self.outputs(observations), self.actor.squash))


def _rowwise(function: Callable[[Any], Any], interface: Interface) -> Callable[[np.ndarray], np.ndarray]:
    layout = interface.observation_layout

    def act(row: np.ndarray) -> np.ndarray:
        action = function(layout.build(row) if layout else row.copy())
        try:
            return interface.flatten_action(action)
        except ValueError as error:
            raise InputError(f"The teacher must return an action that the environment takes. {error}") from None

    return lambda observations: np.array([act(row) for row in observations])


def foreign_teacher(
    source: Path | Callable[[Any], Any], env: str | None, env_args: Mapping[str, Any] | None, vecnormalize: Path | None
) -> Teacher:
    if not env:
        raise InputError("A policy from elsewhere does not say which environment it is for. Pass --env.")
    spec = EnvSpec.named_by_user(env, env_args)
    with Task(spec) as task:
        interface, observation = task.interface, task.reset(seed=0)
    heads, block = Heads(interface.actions), None
    doubt = "check that it includes its observation normaliser and its action scaling."
    if not isinstance(source, Path):
        actor: Actor = _ByActions(_rowwise(source, interface), heads)
    elif source.suffix.lower() == SB3_SUFFIX:
        actor = load_sb3_actor(source, interface)
        if vecnormalize:
            actor, doubt = replace(actor, scaler=load_normaliser(vecnormalize, interface)), ""
        else:
            doubt = _NORMALISER_DOUBTS[actor.was_normalised]
    elif source.suffix.lower() == reference_file.SUFFIX:
        actor = block = reference_file.ReferenceWeights.load(source).block(interface)
        doubt = ""
    else:
        actor = _ByActions(OnnxActor(read_onnx(source), len(observation)), heads)
    player = _Player(actor, heads)
    player.act_batch(observation[None])
    return Teacher(
        *(spec, interface, player, player.outputs, actor.squash),
        block=None if interface.front_end else block,  # its Φ reads observations, and a student's reads features
        is_foreign=True,
        is_portable=isinstance(source, Path),
        doubt=doubt or "check that the environment has the wrappers and arguments that it was trained with.",
    )
