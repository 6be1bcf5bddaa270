"""Teachers that hdedge did not train: another program's file, a function, or the user's controller."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from ...common.user_controller import load_controller, names_controller
from ...runtime.errors import InputError
from ...runtime.file_kinds import CHECKPOINT, ONNX, POLICY, REFERENCE, SB3_MODEL, identify, refuse_other_kinds
from ...runtime.files import check_is_file
from ...runtime.interface.channels import Interface
from ...runtime.interface.front_end import FrontEnd, Reading
from ...runtime.interface.heads import Heads
from ...sim.envs.check import check_task
from ...sim.envs.spec import EnvSpec
from ...sim.envs.task import Task
from ...sim.rollouts.controllers import EpisodeController
from ...train.reference.file import ReferenceWeights
from .controller import controller_teacher
from .onnx_actor import OnnxActor
from .onnx_file import read_onnx
from .players import ActorOfActions, ForeignActor, Player, StackingPlayer, row_by_row
from .sb3.actor import load_sb3_actor
from .teacher import Teacher

# What to check if a teacher plays badly.
_CHECK_SCALING = "check that it includes its observation normaliser and its action scaling."
_CHECK_WRAPPERS = "check that the environment has the wrappers and arguments that it was trained with."
_CHECK_NORMALISER = {  # by whether the model is known to have had one
    True: "pass --vecnormalize FILE, since it was trained with VecNormalize.",
    None: "pass --vecnormalize FILE if it was trained with VecNormalize.",
    False: _CHECK_WRAPPERS,
}


def is_foreign(source: Path) -> bool:
    """Whether it is another program's file or folder, which `foreign_teacher` reads or refuses for what it is."""
    kind = identify(source)
    if kind is None:
        return source.is_file() and source.suffix.lower() not in (CHECKPOINT.suffix, POLICY.suffix)
    return kind not in (CHECKPOINT, POLICY)


def _teacher(spec: EnvSpec, interface: Interface, actor: ForeignActor, hint: str) -> Teacher:
    player = Player(actor, Heads(interface.actions))
    return Teacher(
        spec=spec,
        interface=interface.with_action_steps({}),  # another program's actor gives whole targets
        controller=player,
        outputs=player.outputs,
        squash=actor.squash,
        reads_observations=True,
        hint=hint,
    )


def _from_function(function: Callable[[Any], Any], spec: EnvSpec, interface: Interface) -> Teacher:
    actor = ActorOfActions(row_by_row(function, interface), Heads(interface.actions))
    return replace(_teacher(spec, interface, actor, _CHECK_SCALING), runs_in_workers=False)


def _from_reference(path: Path, spec: EnvSpec, interface: Interface) -> Teacher:
    block = ReferenceWeights.load(path).block(interface)
    teacher = _teacher(spec, interface, block, _CHECK_WRAPPERS)
    if interface.front_end:  # the block's Φ reads observations, and a student's reads features
        return teacher
    return replace(teacher, block=block)


def _from_onnx(path: Path, spec: EnvSpec, interface: Interface, output: str | None, observation: np.ndarray) -> Teacher:
    graph = read_onnx(path, output)
    choice = f"its output {graph.output!r} was taken, and --onnx-output chooses another of {graph.other_outputs}"
    hint = f"{_CHECK_SCALING} Also, {choice}." if graph.other_outputs and output is None else _CHECK_SCALING
    try:
        actor = ActorOfActions(OnnxActor(graph.data, interface), Heads(interface.actions))
        actor.outputs(observation[None])
    except InputError as error:
        if not graph.other_outputs:
            raise
        raise InputError(f"{error}\nIn {path}, {choice}.") from None
    return _teacher(spec, interface, actor, hint)


def _from_sb3(path: Path, spec: EnvSpec, interface: Interface, vecnormalize: Path | None) -> Teacher:
    actor = load_sb3_actor(path, interface, vecnormalize)
    hint = _CHECK_WRAPPERS if vecnormalize else _CHECK_NORMALISER[actor.was_normalised]
    history = actor.inputs.history
    if history == 1:
        return _teacher(spec, interface, actor, hint)

    # The environment gives one frame, so the student keeps the stack in its front end.
    front_end = FrontEnd([Reading(channel.name) for channel in interface.observations], history=history)
    if interface.front_end not in (None, front_end):
        raise InputError(
            f"{path} reads a stack of {history} raw observations, and the environment has a front end that makes "
            "other features. Remove it: the exported policy gets one that keeps the stack."
        )
    player = StackingPlayer(Player(actor, Heads(interface.actions)), history, len(interface.observations))
    return Teacher(
        spec=replace(spec, front_end=front_end),
        interface=replace(interface, front_end=front_end),
        controller=player,
        outputs=player.outputs,
        squash=actor.squash,
        hint=f"{hint} Its inputs were taken for a stack of {history} observations, as VecFrameStack makes.",
    )


def foreign_teacher(
    source: Path | Callable[[Any], Any],
    env: str | None,
    env_args: Mapping[str, Any] | None,
    vecnormalize: Path | None,
    onnx_output: str | None = None,
) -> Teacher:
    """The teacher in an ONNX file, a Stable-Baselines3 zip or a reference npz, or that a function stands for."""
    kind = None
    is_controller = inspect.isclass(source)
    if isinstance(source, Path) and names_controller(source):
        source = load_controller(source)
        is_controller = True
    if isinstance(source, Path):
        kind = refuse_other_kinds(source, ONNX, SB3_MODEL, REFERENCE)
        check_is_file(source)
    if vecnormalize and kind is not SB3_MODEL:
        raise InputError("--vecnormalize goes with a Stable-Baselines3 zip. Drop it, or name such a file.")
    if onnx_output is not None and kind is not ONNX:
        raise InputError("--onnx-output goes with an ONNX actor. Drop it, or name such a file.")
    if not env:
        raise InputError("A policy from elsewhere does not say which environment it is for. Pass --env.")
    spec = EnvSpec.named_by_user(env, env_args)
    with Task(spec) as task:
        interface = task.interface
        interface.require_distinct_names()
        check_task(task, is_new=False)
        observation = task.reset(seed=0)

    if not isinstance(source, Path):
        is_flat = not (interface.observation_layout or interface.action_layout)
        if is_controller or (is_flat and hasattr(source, "reset")):
            return controller_teacher(source, spec)
        teacher = _from_function(source, spec, interface)
    elif kind is SB3_MODEL:
        teacher = _from_sb3(source, spec, interface, vecnormalize)
    elif kind is REFERENCE:
        teacher = _from_reference(source, spec, interface)
    else:
        teacher = _from_onnx(source, spec, interface, onnx_output, observation)
    player = cast(EpisodeController, teacher.controller)
    player.act_batch(observation[None])  # one that cannot act fails here, before any worker starts
    player.reset()
    return teacher
