"""One bundle with an adaptation's base and its best residual."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...common.adaptation.controller import ResidualController
from ...common.adaptation.journal import Journal
from ...common.adaptation.schedule import Schedule
from ...common.adaptation.setup import BASE_FILE, Setup
from ...common.stats import ci95
from ...export.options import Options
from ...export.publish.bundle import check_destination, write_bundle
from ...export.publish.gate import Gate, GateError, GateResult, explain_failure, with_record
from ...export.publish.onnx_writer import to_onnx
from ...export.publish.verify import verify_backends
from ...export.teachers.teacher import Teacher
from ...firmware_bridge.codegen.boards import board_named
from ...firmware_bridge.codegen.c_source import c_identifier, check_c_name
from ...runtime.errors import InputError
from ...runtime.files import StrPath, numbered_path
from ...runtime.format.model import PolicyModel, Residual
from ...runtime.format.policy_file import encode
from ...runtime.policy import Policy, load_policy
from ...sim import seeds
from ...sim.envs.spec import BASE_CONTROLLER, EnvSpec, resolve_env
from ...sim.envs.task import Task
from ...sim.rollouts.episodes import play
from ...sim.workers import Workers, available_cores
from ...train.settings.parsing import convert_settings
from .shrink import shrink_residual

_FOR_A_BASE_ONLY = ("prune", "rounds", "finetune", "hz")
_MAX_ROWS = 200_000


@dataclass(frozen=True)
class AdaptedExport:
    bundle: Path
    D: int  # of the residual
    bits: int
    bytes: int  # of policy.hde
    teacher_return: float | None  # of the base with the float residual; None, like the next three, with no simulator
    return_mean: float | None
    base_return: float | None
    gate: GateResult | None
    improved: bool  # if not, the residual is zero
    residual_error: float  # against the float residual on the recorded episodes: root mean square, where r is ±1
    firmware: dict[str, Any]
    seconds: float


class _Adaptation:
    def __init__(self, run: Path) -> None:
        self.setup = setup = Setup.load(run)
        self.base = None if setup.interface.base_action_inputs else load_policy(run / BASE_FILE)
        schedule, rows = Schedule(setup), []
        for episode in Journal(run):
            schedule.add(episode)
            rows.append(np.hstack([episode.observations, episode.inputs]))
        if not rows:
            raise InputError(f"{run} has no episodes yet. Go on with: hdedge adapt --resume {run}")
        every_row = np.concatenate(rows)
        kept = every_row[:: -(-len(every_row) // _MAX_ROWS)]
        self.observations, self.inputs = np.hsplit(kept, [len(setup.interface.observations)])
        self.weights = schedule.state.best_weights

    def controller(self, weights: dict[str, Any] | None) -> ResidualController:
        controller = ResidualController(self.setup.interface, self.setup.contract, self.base)
        controller.use(weights)
        return controller

    def simulator(self, env: str | None, env_args: Mapping[str, Any] | None) -> EnvSpec | None:
        if self.setup.on_robot and not env:
            return None
        spec = resolve_env(self.own_env(), env, env_args)
        if self.base is None and BASE_CONTROLLER not in spec.args:
            if "name" not in self.setup.base:
                return None
            spec = resolve_env(self._with_base(spec.to_json()))
        with Task(spec) as task:
            self.setup.interface.require_match(task.interface, spec.name)
        return spec

    def _with_base(self, env: dict[str, Any]) -> dict[str, Any]:
        named = {BASE_CONTROLLER: self.setup.base["name"]} if "name" in self.setup.base else {}
        return env | {"args": env.get("args", {}) | named} if named else env

    def own_env(self) -> dict[str, Any]:
        """For a robot, the simulation that the base came from, in which `hil` can still compare its bits."""
        from_base = self.base and self.setup.on_robot and self.base.model.meta.get("env")
        return from_base or self._with_base(self.setup.env)

    def model(self, residual: Residual, spec: EnvSpec | None) -> PolicyModel:
        seen = [self.observations, *([self.base.model.ranges.T] if self.base else [])]
        ranges = np.stack([np.concatenate(seen).min(0), np.concatenate(seen).max(0)], 1)
        meta = {"env": spec.to_json() if spec else self.own_env(), "gate": {"ran": False}}
        return PolicyModel(self.setup.interface, self.base and self.base.model.base, ranges, meta, residual)


def _returns(workers: Workers, controller: Any, count: int) -> np.ndarray:
    return np.array([episode.total_reward for episode in play(workers, controller, seeds.GATE[:count])])


def _gate(
    adaptation: _Adaptation, model: PolicyModel, spec: EnvSpec, options: Options, say: Callable[[str], None]
) -> tuple[GateResult, float]:
    """The verdict, and the base's return on the same seeds."""
    played, student = adaptation.controller(adaptation.weights), Policy(encode(model))
    teacher = Teacher(spec, model.interface, played, played.act_batch, squash=True)
    with Workers(spec, options.workers or available_cores()) as workers:
        gate = Gate(teacher, workers, seeds.GATE, options).test(student)
        base = _returns(workers, adaptation.controller(None), gate.episodes)
    if adaptation.weights and gate.return_mean < base.mean():
        say(
            f"Warning: the base alone scores more in the gate, {base.mean():,.1f} ± {ci95(base):,.1f} against "
            f"{gate.return_mean:,.1f}. Adapt for more --steps, or keep the base."
        )
    return gate, float(base.mean())


def _dimensions(options: Options) -> Iterator[int]:
    yield from (4, 8, 16, 32, 64, 128) if options.D == "auto" else (options.D,)


def export_adapted(
    run: StrPath,
    *,
    env: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    out: StrPath | None = None,
    name: str | None = None,
    board: str | None = None,
    force: bool = False,
    progress: Callable[[str], None] | None = None,
    **settings: Any,
) -> AdaptedExport:
    """As `export`, for a run of `adapt`. `D` is the residual's. For a robot's run, `env` names a simulator of it."""
    began, say, run = time.perf_counter(), progress or (lambda _: None), Path(run)
    for setting in settings.keys() & {*_FOR_A_BASE_ONLY, "vecnormalize"}:
        raise InputError(f"--{setting} does not apply to a residual. Leave it out.")
    options, adaptation = convert_settings(settings, Options, "Export"), _Adaptation(run)
    c_name = check_c_name(name) if name else c_identifier((Path(out) if out else run).resolve().name)
    boards = [board_named(board).name] if board else []
    if out:
        check_destination(Path(out))
    spec, contract = adaptation.simulator(env, env_args), adaptation.setup.contract
    if spec is None:
        say("With no simulator of this plant, the closed-loop gate did not run. Check with: hdedge eval --port")
    if not adaptation.weights:
        say("No residual was better than the base, so the bundle holds the base with a residual of zero.")
    teacher = adaptation.controller(adaptation.weights).residual
    block, error = shrink_residual(teacher, contract, adaptation.inputs, _dimensions(options), options, say)

    model, gate, base_return = adaptation.model(Residual(block, contract), spec), None, None
    if spec:
        gate, base_return = _gate(adaptation, model, spec, options, say)
        model = with_record(replace(model, meta={"env": spec.to_json()}), gate)
        if not (gate.passed or force):
            remedy = f"Try a larger --D, such as {2 * block.dimensions}." if gate.failures[0] == "keep" else ""
            message = explain_failure(gate, options, block.dimensions, remedy)
            message += " No bundle was written; --force writes it anyway."
            raise GateError(message, gate, block.dimensions, len(encode(model)))
    policy = Policy(encode(model))
    onnx_graph = to_onnx(policy)
    facts = {"base_return": base_return, "improved": bool(adaptation.weights), "residual_error": error}
    report = {"checks": verify_backends(policy, onnx_graph, adaptation.observations, say), **facts}
    folder = Path(out) if out else numbered_path(run, f"bundle-D{block.dimensions}")
    report = write_bundle(folder, policy, onnx_graph, c_name, boards, report | ({"gate": asdict(gate)} if gate else {}))
    return AdaptedExport(
        folder,
        *(block.dimensions, block.bits, len(policy.data)),
        *((gate.teacher_return, gate.return_mean) if gate else (None, None)),
        gate=gate,
        firmware=report["firmware"],
        seconds=time.perf_counter() - began,
        **facts,
    )
