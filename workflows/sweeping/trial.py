"""One trial, as a node runs it: train, then export and measure each size. It has its process to itself."""

import json
import os
import shutil
import tempfile
import traceback
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import msgspec
from msgspec import Struct

from ...export import export
from ...export.publish.bundle import REPORT_FILE, write_bundle
from ...export.publish.onnx_writer import to_onnx
from ...firmware_bridge.codegen.c_source import c_identifier
from ...runtime.errors import HdedgeError
from ...runtime.files import write_atomically
from ...runtime.format.policy_file import encode
from ...runtime.policy import Policy, load_policy, policy_path
from ...sim import seeds
from ...sim.envs.spec import EnvSpec
from ...sim.evaluation.returns import Evaluation, task_for
from ...sim.rollouts.episodes import play_episode
from ...train.runs.checkpoint import load_tree, save_tree
from ...train.runs.folder import CONFIG_FILE
from ..chain import train_chain
from .files import MAX_CARRIED_BYTES, TaskFiles, at_home, on_node, pack, unpack
from .plan import SweepPlan, Trial

MAX_ERROR_CHARACTERS = 4000
# The far end of the selection seeds, which have chosen no checkpoint and no student.
CHOICE_SEEDS = seeds.SELECTION[::-1]


class Outcome(Struct, frozen=True, kw_only=True):
    """Of one size of one trial. With an `error` it has no figures."""

    passed: bool = False
    D: int | None = None
    bits: int | None = None
    bytes: int | None = None
    return_mean: float | None = None  # on the seeds of `hdedge eval`
    return_ci95: float | None = None
    selection_return: float | None = None  # on the seeds that choose the best bundle
    teacher_return: float | None = None  # at the gate
    error: str | None = None


@dataclass(frozen=True)
class Delivery:
    outcomes: list[Outcome]  # one for each of the plan's sizes
    files: dict[str, bytes]
    left_out: list[str]


def bundle_name(size: Any) -> str:
    return f"bundle-D{size}"


def crashed(error: BaseException | str) -> Outcome:
    """The cause comes on the first line."""
    text = str(error).strip()
    if isinstance(error, BaseException) and not isinstance(error, HdedgeError):
        text = f"{type(error).__name__}: {text}\n{''.join(traceback.format_exception(error, limit=-8))}"
    return Outcome(error=text[:MAX_ERROR_CHARACTERS])


def _relabel_bundle(bundle: Path, root: Path) -> None:
    """The path is in the policy file, whose checksum is in the other files, so all are written again."""
    old = load_policy(bundle)
    if (meta := at_home(old.model.meta, root)) == old.model.meta:
        return
    policy = Policy(encode(replace(old.model, meta=meta)))
    report = at_home(json.loads((bundle / REPORT_FILE).read_bytes()), root)
    for key in old.describe().keys() - {"gate"}:
        report.pop(key, None)
    for size in report.get("sizes", ()):
        size["bytes"] -= len(old.data) - len(policy.data)
    write_bundle(bundle, policy, to_onnx(policy), report["c_name"], [], report)


def _relabel_run(run: Path, root: Path) -> None:
    for path in list(run.rglob("*.safetensors")):
        tree = load_tree(path)
        save_tree(path, tree | {key: at_home(tree[key], root) for key in ("env", "config")})
    for path in list(run.rglob(CONFIG_FILE)):
        write_atomically(path, json.dumps(at_home(json.loads(path.read_bytes()), root), indent=2) + "\n")


def _measure(bundle: Path, episodes: int) -> list[Evaluation]:
    """On the seeds that choose, and on those that are reported."""
    policy = load_policy(bundle)
    with task_for(policy) as task:
        ranges = (CHOICE_SEEDS[:episodes], seeds.eval_seeds(seeds.DEFAULT_EVAL_SEED, episodes))
        return [Evaluation.of([play_episode(task, policy, seed) for seed in each]) for each in ranges]


def _export_and_measure(plan: SweepPlan, bundle: Path, options: dict[str, Any], root: Path) -> Outcome:
    """A student that fails its gate is measured too: a mean of the survivors alone would flatter a setting."""
    name = c_identifier(EnvSpec(plan.env["name"]).label)
    result = export(bundle.parent, out=bundle, name=name, force=True, **options)
    choice, reported = _measure(bundle, plan.episodes)
    _relabel_bundle(bundle, root)
    return Outcome(
        passed=result.gate.passed,
        D=result.D,
        bits=result.bits,
        bytes=policy_path(bundle).stat().st_size,
        return_mean=reported.return_mean,
        return_ci95=reported.return_ci95,
        selection_return=choice.return_mean,
        teacher_return=result.teacher_return,
    )


def _train_and_export(plan: SweepPlan, trial: Trial, run: Path, root: Path) -> list[Outcome]:
    env, settings = on_node([plan.env, plan.settings | trial.varied], root)
    try:
        trained = train_chain(env["name"], env_args=env.get("args"), out=run, seed=trial.seed, **settings)
    except (Exception, SystemExit) as error:
        return [crashed(error)] * len(plan.D)
    if trained.last.interrupted:
        raise KeyboardInterrupt
    outcomes = []
    for size in plan.D:
        bundle, options = run / bundle_name(size), plan.export | {"D": size, "workers": settings["workers"]}
        try:
            outcomes.append(_export_and_measure(plan, bundle, options, root))
        except (Exception, SystemExit) as error:
            outcomes.append(crashed(error))
        if not outcomes[-1].passed:
            shutil.rmtree(bundle, ignore_errors=True)
    return outcomes


def run_trial(plan: SweepPlan, trial: Trial, carried: TaskFiles | None, working_folder: str) -> Delivery:
    """With nothing `carried`, the task's files are used where they lie."""
    with tempfile.TemporaryDirectory(prefix="hdedge-trial-") as name:
        scratch = Path(name).resolve()
        # A policy file pads to 4 bytes, so a root of such a length takes the same number of bytes from every size.
        run, root = scratch / "run", scratch / ("task" + "_" * (-len(f"{scratch}/") % 4))
        if carried is not None:
            unpack(carried, root, MAX_CARRIED_BYTES)
            os.makedirs(working_folder := f"{root}{working_folder}", exist_ok=True)
        # The node's user has not named this task, so it stays out of their list of trusted code.
        with chdir(working_folder), patch.dict(os.environ, XDG_STATE_HOME=str(scratch / "state")):
            outcomes = _train_and_export(plan, trial, run, root)
        if carried:
            _relabel_run(run, root)
        outcomes = [msgspec.structs.replace(outcome, error=at_home(outcome.error, root)) for outcome in outcomes]
        return Delivery(outcomes, *pack(run))
