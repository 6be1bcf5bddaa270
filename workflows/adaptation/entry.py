"""The public way to adapt a policy."""

import contextlib
import secrets
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ...common.adaptation.controller import ResidualController
from ...common.adaptation.schedule import Schedule
from ...common.adaptation.settings import CONTRACT_NAMES, SETTING_NAMES, AdaptSettings, make_contract
from ...common.adaptation.setup import BASE_FILE, Setup
from ...common.folders import create_run_folder, locked
from ...common.stored_env import policy_env
from ...firmware_bridge.host.gate_check import check_gate
from ...firmware_bridge.host.ports import has_board
from ...runtime.control.latency import Latency
from ...runtime.control.limit import UNSTATED_LIMIT, limit_to_apply, stored_limit
from ...runtime.control.log import LogWriter, check_new_log
from ...runtime.control.policies import reads_last_action
from ...runtime.errors import CheckError, InputError, require_extra
from ...runtime.files import StrPath, write_atomically
from ...runtime.interface.channels import Interface
from ...runtime.shell import split_command
from . import connect
from .base import Base, BaseSource, load_base, stored_base
from .control_process import AdaptStatus, ControlProcess
from .exploration import ExploringPolicy
from .learner_link import LearnerLink


@dataclass(frozen=True)
class AdaptResult:
    """What an adaptation came to."""

    run: Path
    steps: int
    episodes: int
    return_mean: float | None  # of the result: the best residual's evaluation, or else the base's
    base_return: float | None
    improved: bool  # if not, the result is the base with a residual of zero
    rollbacks: int
    broken_episodes: int
    missed: int
    latency_us: Latency  # of the ticks since this call began
    interrupted: bool


def _learner_command(learner: str | Sequence[str] | None, run: Path) -> list[str]:
    if learner is None:
        return [sys.executable, "-m", "hdedge.cli", "learn", "--", str(run / "learner")]
    try:
        command = split_command(learner) if isinstance(learner, str) else list(learner)
    except ValueError as error:
        raise InputError(f"Cannot read the learner's command: {error}.") from None
    if not command:
        raise InputError("The learner's command is empty. Give one such as: ssh laptop hdedge learn runs/robot")
    return command


def _combined_interface(base: Base, to: connect.Connection, earlier: Setup | None) -> Interface:
    """That of the base and its residual together. A resumed run keeps its own, which its journal was made with."""
    if base.policy:
        to.require_fit(base.policy.interface)
        return base.policy.interface
    if not (earlier and earlier.interface.base_action_inputs and earlier.interface.front_end == to.interface.front_end):
        return to.interface.with_base_action_inputs()
    kept = earlier.interface
    to.require_fit(replace(kept, observations=kept.observations[: -len(kept.actions)], base_action_inputs=False))
    return kept


def _make_setup(base: Base, to: connect.Connection, earlier: Setup | None, given: dict[str, Any]) -> Setup:
    interface = _combined_interface(base, to, earlier)
    own = {name: value for name, value in given.items() if name in SETTING_NAMES}
    learner = {name: value for name, value in given.items() if name not in SETTING_NAMES + CONTRACT_NAMES}
    keeps_contract = earlier and not given.keys() & CONTRACT_NAMES
    return Setup(
        id=earlier.id if earlier else secrets.token_hex(8),
        interface=interface,
        contract=earlier.contract if earlier and keeps_contract else make_contract(given, interface),
        settings=AdaptSettings(**(asdict(earlier.settings) if earlier else {}) | own).settled(),
        learner=(earlier.learner if earlier else {}) | learner,
        base=base.identity,
        env=to.env,
        on_robot=to.on_robot,
        reward_digest=to.reward_digest,
        episode_limit=to.episode_limit,
        limit=to.limit,
        robot_file=to.robot_file,
    )


def _result(run: Path, control: ControlProcess, interrupted: bool) -> AdaptResult:
    state = control.schedule.state
    improved = state.best_return is not None
    return AdaptResult(
        run=run,
        steps=state.steps,
        episodes=state.episodes,
        return_mean=state.best_return if improved else state.base_return,
        base_return=state.base_return,
        improved=improved,
        rollbacks=state.rollbacks,
        broken_episodes=state.broken,
        missed=state.missed,
        latency_us=control.loop.latency.summary(),
        interrupted=interrupted,
    )


def _frozen_base(base: BaseSource | None, resumed: Path | None, earlier: Setup | None) -> Base:
    if base is not None:
        return load_base(base)
    if resumed and earlier:
        return stored_base(resumed, earlier)
    raise InputError("Name the base: an exported policy, or a controller as file.py:function.")


def _robots_limit(given: float, base: Base, earlier: Setup | None) -> float:
    if earlier is None:
        return limit_to_apply(given, stored_limit(base.policy) if base.policy else None)
    if earlier.limit is None and given is UNSTATED_LIMIT:
        warnings.warn(
            "This run is from a version that did not record its --limit, so the motors get their full travel. "
            "If it had a limit, stop and give it again.",
            stacklevel=3,
        )
    return limit_to_apply(given, earlier.limit)


def adapt(
    base: BaseSource | None = None,
    *,
    env: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    port: str | None = None,
    arm: connect.Consent = False,
    out: StrPath | None = None,
    resume: StrPath | None = None,
    learner: str | Sequence[str] | None = None,
    hz: float = 0.0,
    limit: float = UNSTATED_LIMIT,
    baud: int | None = None,
    force: bool = False,
    on_status: Callable[[AdaptStatus], None] | None = None,
    log: StrPath | None = None,
    set_points: Mapping[str, float] | None = None,
    robot: StrPath | None = None,
    **settings: Any,
) -> AdaptResult:
    """Learn a bounded correction to `base`, which is a policy, a callable or `file.py:callable`.

    The plant is the simulation `env`, or with `port` a robot, whose task file `env` then names. `learner` is the
    command of a learner on another computer. `hz` paces a simulation in real time. Ctrl-C stops safely, and returns
    with `interrupted` set. After that or any error, `resume` goes on with the run, under its own `limit` unless
    another is given. Set-points are drawn as in the task, unless `set_points` fixes them. `robot` is a servo bus's
    robot.toml, which a resume keeps too.
    """
    resumed = None if resume is None else Path(resume)
    if resumed and out and Path(out).resolve() != resumed.resolve():
        raise InputError("--resume goes on in the run's own folder. Drop --out.")
    if port is not None and (env_args or hz):
        raise InputError("--env-arg and --hz are for a simulation. Leave out either them or --port.")
    if learner is None:
        require_extra("train", "A learner on this computer (--learner runs one on another)")
    if log is not None:
        check_new_log(log)
    earlier = Setup.load(resumed) if resumed else None
    if earlier and earlier.on_robot != (port is not None):
        raise InputError(f"This run is on a {'robot, so it needs' if earlier.on_robot else 'simulation. Drop'} --port.")
    frozen = _frozen_base(base, resumed, earlier)
    stored_env = policy_env(frozen.policy) if frozen.policy else None
    if earlier:
        stored_env = earlier.env
    if port is not None and frozen.policy:
        check_gate(frozen.policy, force or bool(earlier))

    with contextlib.ExitStack() as stack:
        if port is None:
            opening = connect.simulation(
                stored_env, env, env_args, set_points=set_points, hz=hz, is_new=earlier is None
            )
        else:
            opening = connect.robot(
                stored_env,
                env,
                port,
                arm,
                policy=frozen.policy.interface if frozen.policy else None,
                set_points=set_points,
                baud=baud,
                limit=_robots_limit(limit, frozen, earlier),
                robot_file=robot or (earlier.robot_file if earlier and not has_board(port) else None),
                time_limit=earlier.episode_limit if earlier else 0,
                channels=earlier.interface if earlier else None,
            )
        to = stack.enter_context(opening)
        setup = _make_setup(frozen, to, earlier, settings)
        Schedule(setup)  # refuses too small a budget before there is a folder
        if earlier:
            earlier.require_same(replace(setup, learner=earlier.learner))
        to.declare(setup.interface)
        controller = ResidualController(setup.interface, setup.contract, frozen.policy)
        policy = ExploringPolicy(controller, frozen.outside(to.interface), reads_last_action(setup.interface))
        run = resumed or create_run_folder(Path(out) if out else None, "adapt")
        stack.enter_context(locked(run))
        writer = None if log is None else stack.enter_context(LogWriter(log, to.interface))
        control = ControlProcess(run, setup, to, policy, writer)
        link = stack.enter_context(LearnerLink(_learner_command(learner, run), setup, control.journal))
        stack.callback(to.runner.abort)  # before the learner is waited for
        setup = replace(setup, learner=link.settings)
        if earlier:
            earlier.require_same(setup)
        elif frozen.policy:
            write_atomically(run / BASE_FILE, frozen.policy.data)
        setup.save(run)
        try:
            control.run(link, on_status or (lambda _: None))
        except KeyboardInterrupt:
            return _result(run, control, interrupted=True)
        except CheckError as error:
            error.args = (f"{error}\nEvery finished episode is kept. Go on with: hdedge adapt --resume {run}",)
            raise
        if control.schedule.state.evaluation is None:
            warnings.warn(
                "The steps ran out before any residual was tried, since each earlier phase lasts whole episodes. "
                f"Go on with: hdedge adapt --resume {run} --steps {2 * setup.settings.steps}",
                stacklevel=2,
            )
        return _result(run, control, interrupted=False)
