"""The export of an adaptation. The candidate has an integer residual, and the reference has the float one."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..common.adaptation.controller import ResidualController
from ..common.adaptation.journal import Journal
from ..common.adaptation.schedule import Schedule
from ..common.adaptation.setup import BASE_FILE, Setup
from ..common.float_block import FloatBlock
from ..common.stored_env import policy_env
from ..runtime.control.limit import LIMIT_KEY
from ..runtime.errors import InputError
from ..runtime.format.model import IntegerBlock, PolicyModel, Residual
from ..runtime.policy import load_policy
from ..sim import seeds
from ..sim.envs.fit import interface_for
from ..sim.envs.spec import BASE_CONTROLLER, EnvSpec, resolve_env
from ..sim.envs.task import Task
from ..sim.rollouts.controllers import IdleController
from ..sim.rollouts.episodes import play
from ..sim.workers import Workers, available_cores
from .options import Options
from .publish.gate import Arena, Gate
from .publish.publisher import Candidate, publish
from .publish.report import Report
from .publish.request import Request
from .publish.safeguards import task_warnings
from .results import AdaptedExport
from .search.residual import shrink_residual
from .search.sizes import Sizes, steps_up

_MAX_ROWS = 200_000
_AUTO_SIZES = (4, 8, 16, 32, 64, 128)


class _Adaptation:
    """A run of `adapt`, as read from its folder."""

    def __init__(self, run: Path) -> None:
        self.setup = Setup.load(run)
        self.base = None if self.setup.interface.base_action_inputs else load_policy(run / BASE_FILE)
        schedule = Schedule(self.setup)
        rows = []
        for entry in Journal(run):
            schedule.add(entry)
            rows.append(np.hstack([entry.observations, entry.inputs]))
        if not rows:
            raise InputError(f"{run} has no episodes yet. Go on with: hdedge adapt --resume {run}")
        every_row = np.concatenate(rows)
        stride = math.ceil(len(every_row) / _MAX_ROWS)
        self.observations, self.inputs = np.hsplit(every_row[::stride], [len(self.setup.interface.observations)])
        self.best_weights = schedule.state.best_weights  # None if no residual beat the base

    def controller(self, weights: dict[str, Any] | None) -> ResidualController:
        controller = ResidualController(self.setup.interface, self.setup.contract, self.base)
        controller.use(weights)
        return controller

    def _with_base(self, env: dict[str, Any]) -> dict[str, Any]:
        if "name" not in self.setup.base:
            return env
        return env | {"args": env.get("args", {}) | {BASE_CONTROLLER: self.setup.base["name"]}}

    def own_env(self) -> dict[str, Any]:
        """For a robot, the simulation that the base came from, in which `hil` can still compare its bits."""
        from_base = None
        if self.base and self.setup.on_robot:
            # The run has a copy of the base, whose own paths are from another folder, so the setup's come first.
            from_base = self.setup.base.get("env") or policy_env(self.base)
        return from_base or self._with_base(self.setup.env)

    def simulator(self, env: str | None, env_args: Mapping[str, Any] | None) -> EnvSpec | None:
        """None if nothing simulates the plant, or if the base is a function that cannot be found again."""
        if self.setup.on_robot and not env:
            return None
        spec = resolve_env(self.own_env(), env, env_args)
        if self.base is None and BASE_CONTROLLER not in spec.args:
            if "name" not in self.setup.base:
                return None
            spec = resolve_env(self._with_base(spec.to_json()))
        with Task(spec) as task:
            interface_for(self.setup.interface, task.env, task.interface, spec.name)
        return spec

    def limit(self) -> float | None:
        """The `--limit` that it ran under, if that held anything back."""
        limit = self.setup.limit
        return limit if limit is not None and limit < 1 else None

    def model(self, block: IntegerBlock, task_record: dict[str, Any]) -> PolicyModel:
        seen = np.concatenate([self.observations, self.base.model.ranges.T]) if self.base else self.observations
        meta: dict[str, Any] = {"env": task_record}
        if limit := self.limit():
            meta[LIMIT_KEY] = limit
        return PolicyModel(
            interface=self.setup.interface,
            base=self.base.model.base if self.base else None,
            ranges=np.stack([seen.min(0), seen.max(0)], 1),
            meta=meta,
            residual=Residual(block, self.setup.contract),
        )


def _sizes_for(adaptation: _Adaptation, task_record: dict[str, Any], request: Request) -> Sizes:
    def blank(dimensions: int, bits: int) -> PolicyModel:
        corrected = len(adaptation.setup.contract.channels)
        block = IntegerBlock.blank(adaptation.inputs.shape[1], corrected, dimensions, bits, squash=True)
        return adaptation.model(block, task_record)

    teacher = adaptation.controller(adaptation.best_weights).residual
    largest = None
    if teacher is None:
        largest = 1  # a residual of zero
    elif isinstance(teacher, FloatBlock):
        largest = teacher.dimensions
    return Sizes(blank, largest, request.options, request.budget)


def _first_sizes(sizes: Sizes, options: Options) -> dict[int, list[int]]:
    """Each D to try before the gate, with its bit widths."""
    if not options.wants_smallest:
        return {sizes.first: sizes.widths(sizes.first)}
    ladder = sizes.ladder()
    chosen = [size for size in ladder[:-1] if size in _AUTO_SIZES]
    if _AUTO_SIZES[-1] not in chosen:
        chosen.append(ladder[-1])
    return {size: sizes.widths(size) for size in chosen}


@contextmanager
def _gate_in(spec: EnvSpec | None, adaptation: _Adaptation, options: Options) -> Iterator[Gate | None]:
    if spec is None:
        yield None
        return
    with Workers(spec, options.workers or available_cores()) as workers:
        arena = Arena(
            play=partial(play, workers),
            teacher=adaptation.controller(adaptation.best_weights),
            idle=IdleController(adaptation.setup.interface),
        )
        yield Gate(arena, seeds.GATE, options)


def _limit_warnings(limit: float | None) -> list[str]:
    if limit is None:
        return []
    return [
        f"This policy was adapted under --limit {limit:g}. `hdedge run` and `hdedge eval` keep that limit, but a board "
        "or a program that runs the policy by itself does not: narrow the motors' bounds there."
    ]


def export_adaptation(
    run: Path, env: str | None, env_args: Mapping[str, Any] | None, request: Request, began: float
) -> AdaptedExport:
    adaptation = _Adaptation(run)
    improved = bool(adaptation.best_weights)
    spec = adaptation.simulator(env, env_args)
    folder_stem = run / "bundle"
    task_record = request.task_record(spec.to_json() if spec else adaptation.own_env(), folder_stem)
    sizes = _sizes_for(adaptation, task_record, request)
    if spec:
        request.say(f"Task: {spec.name}")
    else:
        request.say("There is no simulator of this plant for the gate to play in. --env can name one.")
    warnings = _limit_warnings(adaptation.limit()) + (task_warnings(spec) if spec else [])
    if not improved:
        request.say("No residual was better than the base, so the bundle holds the base with a residual of zero.")

    def candidate(widths: dict[int, list[int]]) -> Candidate:
        block, error = shrink_residual(
            teacher=adaptation.controller(adaptation.best_weights).residual,
            contract=adaptation.setup.contract,
            inputs=adaptation.inputs,
            sizes=widths,
            seed=request.options.seed,
            say=request.say,
        )
        return Candidate(
            model=adaptation.model(block, task_record),
            observations=adaptation.observations,
            report=Report(improved=improved, residual_error=error, warnings=warnings),
            label=run.resolve().name,
            folder_stem=folder_stem,
            baseline=adaptation.controller(None),
            remedy=partial(sizes.remedy_at_the_limit, block.dimensions),
        )

    with _gate_in(spec, adaptation, request.options) as gate:
        chosen = candidate(_first_sizes(sizes, request.options))
        larger = steps_up(sizes.ladder(), chosen.model.blocks[-1].dimensions) if request.options.wants_smallest else []
        published = publish(chosen, gate, request, (candidate({size: sizes.widths(size)}) for size in larger))

    block = published.policy.model.blocks[-1]
    report = published.report
    assert report.residual_error is not None
    return AdaptedExport(
        bundle=published.folder,
        D=block.dimensions,
        bits=block.bits,
        bytes=len(published.policy.data),
        teacher_return=report.gate.teacher_return if report.gate else None,
        return_mean=report.gate.return_mean if report.gate else None,
        base_return=report.base_return,
        gate=report.gate,
        improved=improved,
        residual_error=report.residual_error,
        firmware=report.firmware,
        seconds=time.perf_counter() - began,
        warnings=report.warnings,
    )
