"""The public way to adapt a policy."""

import contextlib
import secrets
import shlex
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
from ...firmware_bridge.host.run import check_gate
from ...runtime.control.latency import Latency
from ...runtime.errors import CheckError, InputError, require_extra
from ...runtime.files import StrPath, write_atomically
from . import connect
from .base import Base, BaseSource, load_base, stored_base
from .collector import Collector, Status
from .learner_link import LearnerLink


@dataclass(frozen=True)
class AdaptResult:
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
        command = shlex.split(learner) if isinstance(learner, str) else list(learner)
    except ValueError as error:
        raise InputError(f"Cannot read the learner's command: {error}.") from None
    if not command:
        raise InputError("The learner's command is empty. Give one such as: ssh laptop hdedge learn runs/robot")
    return command


def _make_setup(base: Base, to: connect.Connection, earlier: Setup | None, given: dict[str, Any]) -> Setup:
    interface = base.interface_on(to.plant.interface, to.name)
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
        on_robot=isinstance(to.plant, connect.RobotPlant),
        reward_digest=to.reward_digest,
        episode_limit=to.plant.episode_limit,
    )


def _result(run: Path, collector: Collector, interrupted: bool) -> AdaptResult:
    state, improved = collector.schedule.state, collector.schedule.state.best_return is not None
    returns = (state.best_return if improved else state.base_return, state.base_return, improved)
    health = (state.rollbacks, state.broken, state.missed, collector.latency.summary())
    return AdaptResult(run, state.steps, state.episodes, *returns, *health, interrupted)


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
    limit: float = 1.0,
    baud: int | None = None,
    force: bool = False,
    on_status: Callable[[Status], None] | None = None,
    **settings: Any,
) -> AdaptResult:
    """Learn a bounded correction to `base`, which is a policy, a callable or `file.py:callable`.

    The plant is the simulation `env`, or with `port` a robot, whose task file `env` then names. `learner` is the
    command of a learner on another computer. `hz` paces a simulation in real time. Ctrl-C stops safely, and returns
    with `interrupted` set. After that or any error, `resume` goes on with the run.
    """
    if resume and out and Path(out).resolve() != Path(resume).resolve():
        raise InputError("--resume goes on in the run's own folder. Drop --out.")
    if port and (env_args or hz):
        raise InputError("--env-arg and --hz are for a simulation. Leave out either them or --port.")
    if learner is None:
        require_extra("train", "A learner on this computer (--learner runs one on another)")
    earlier = Setup.load(Path(resume)) if resume else None
    if earlier and earlier.on_robot != bool(port):
        raise InputError(f"This run is on a {'robot, so it needs' if earlier.on_robot else 'simulation. Drop'} --port.")
    if base is None and not (resume and earlier):
        raise InputError("Name the base: an exported policy, or a controller as file.py:function.")
    frozen = stored_base(Path(resume), earlier) if base is None and resume and earlier else load_base(base or "")
    stored_env = earlier.env if earlier else frozen.policy and frozen.policy.model.meta.get("env")
    if port and frozen.policy:
        check_gate(frozen.policy, force or bool(earlier))

    with contextlib.ExitStack() as stack:
        if port:
            to = stack.enter_context(connect.robot(stored_env, env, port, arm, baud=baud, limit=limit))
        else:
            to = stack.enter_context(connect.simulation(stored_env, env, env_args, hz))
        setup = _make_setup(frozen, to, earlier, settings)
        Schedule(setup)  # refuses too small a budget before there is a folder
        if earlier:
            earlier.require_same(replace(setup, learner=earlier.learner))
        controller = ResidualController(setup.interface, setup.contract, frozen.policy)
        run = Path(resume) if resume else create_run_folder(Path(out) if out else None, "adapt")
        stack.enter_context(locked(run))
        collector = Collector(run, setup, to.plant, controller, frozen.outside(to.plant.interface))
        link = stack.enter_context(LearnerLink(_learner_command(learner, run), setup, collector.journal))
        stack.callback(to.make_safe)  # before the learner is waited for
        setup = replace(setup, learner=link.settings)
        if earlier:
            earlier.require_same(setup)
        elif frozen.policy:
            write_atomically(run / BASE_FILE, frozen.policy.data)
        setup.save(run)
        try:
            collector.run(link, to.make_safe, on_status or (lambda _: None))
        except KeyboardInterrupt:
            return _result(run, collector, interrupted=True)
        except CheckError as error:
            error.args = (f"{error}\nEvery finished episode is kept. Go on with: hdedge adapt --resume {run}",)
            raise
        if collector.schedule.state.evaluation is None:
            warnings.warn(
                "The steps ran out before any residual was tried, since each earlier phase lasts whole episodes. "
                f"Go on with: hdedge adapt --resume {run} --steps {2 * setup.settings.steps}",
                stacklevel=2,
            )
        return _result(run, collector, interrupted=False)
