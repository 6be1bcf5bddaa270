"""The work of one trial: train, then export and measure each size. It has a process to itself."""

import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...export.pipeline import export_for
from ...export.publish.verdict import record_of
from ...export.results import ExportResult
from ...firmware_bridge.codegen.c_source import c_identifier
from ...runtime.policy import load_policy
from ...sim import seeds
from ...sim.envs.spec import EnvSpec
from ...sim.evaluation.returns import Evaluation, task_for
from ...sim.rollouts.episodes import play_episode
from ..chain import train_chain
from .plan import SweepPlan, SweepTrial
from .trial_folder import SizeResult, bundle_name, crashed

RETRIES = 3  # of a trial whose process or node dies
MAX_TRAINING_WARNINGS = 10
# The far end of the selection seeds, which have chosen no checkpoint and no student.
CHOICE_SEEDS = seeds.SELECTION[::-1]

StoredEnv = Callable[[dict[str, Any]], dict[str, Any]]


def _train(plan: SweepPlan, trial: SweepTrial, run: Path) -> list[str]:
    """Train in the folder `run`. Returns the warnings, since nobody sees what a trial prints."""
    with warnings.catch_warnings(record=True) as caught:
        trained = train_chain(
            plan.env["name"], env_args=plan.env.get("args"), out=run, seed=trial.seed, **plan.settings_of(trial)
        )
    if trained.last.interrupted:
        raise KeyboardInterrupt
    messages = dict.fromkeys(str(each.message) for each in caught if each.category is UserWarning)
    return list(messages)[:MAX_TRAINING_WARNINGS]


def _export_and_measure(
    plan: SweepPlan, trial: SweepTrial, run: Path, size: int | str, stored_env: StoredEnv
) -> SizeResult:
    """A student that fails its gate is measured too: a mean of the survivors alone would flatter a setting."""
    exported = export_for(
        run,
        stored_env=stored_env,
        out=run / bundle_name(size),
        name=c_identifier(EnvSpec(plan.env["name"]).label),
        force=True,
        D=size,
        workers=plan.settings_of(trial)["workers"],
        **plan.export,
    )
    assert isinstance(exported, ExportResult)  # the source is no adaptation
    policy = load_policy(exported.bundle)
    reported_seeds = seeds.eval_seeds(seeds.DEFAULT_EVAL_SEED, plan.episodes)
    with task_for(policy, plan.env["name"], plan.env.get("args")) as task:
        choice = Evaluation.of([play_episode(task, policy, seed) for seed in CHOICE_SEEDS[: plan.episodes]])
        reported = Evaluation.of([play_episode(task, policy, seed) for seed in reported_seeds])
    # Export would say of a failed student that it was written anyway, but a sweep does not keep it.
    found = exported.warnings if exported.gate.passed else record_of(exported.gate).warnings()
    return SizeResult(
        passed=exported.gate.passed,
        D=exported.D,
        bits=exported.bits,
        bytes=exported.bytes,
        return_mean=reported.return_mean,
        return_ci95=reported.return_ci95,
        selection_return=choice.return_mean,
        teacher_return=exported.teacher_return,
        failure_rate=exported.gate.failure_rate,
        warnings=list(found),
    )


def run_trial(
    plan: SweepPlan, trial: SweepTrial, run: Path, stored_env: StoredEnv = lambda env: env
) -> list[SizeResult]:
    """Make the run `run`, with a bundle for each size that passes its gate. A crash is a result like any other.

    `stored_env` maps the task, as this machine names it, to what the bundles are to store.
    """
    try:
        training_warnings = _train(plan, trial, run)
    except (Exception, SystemExit) as error:
        return [crashed(error)] * len(plan.D)
    results = []
    for size in plan.D:
        try:
            result = _export_and_measure(plan, trial, run, size, stored_env)
        except (Exception, SystemExit) as error:
            result = crashed(error)
        if not result.passed:
            shutil.rmtree(run / bundle_name(size), ignore_errors=True)
        results.append(replace(result, warnings=result.warnings + training_warnings))
    return results
