"""Seeds × settings × sizes, trained, exported and compared."""

import os
import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from ...common.folders import create_run_folder, locked
from ...runtime.errors import InputError, require_extra
from ...runtime.files import StrPath, write_atomically
from ...runtime.policy import POLICY_FILE
from ...sim.envs.spec import EnvSpec, resolve_env
from .local import LocalPool
from .plan import SweepPlan, SweepTrial, check_plan, describe_settings, new_plan, script_checksum, stored_plan
from .plot import plot_groups
from .results import SweepGroup, SweepRow, best_row, group_rows, read_rows, write_csv
from .trial_folder import SizeResult, keep_trial, remove_drafts, stored_results

CSV_FILE = "results.csv"
PLOT_FILE = "results.svg"


@dataclass(frozen=True)
class SweepResult:
    """What a sweep has found so far, and where its files are."""

    sweep: Path
    csv: Path
    plot: Path | None  # None if nothing has a return
    best: SweepRow | None  # None if nothing passed its gate
    groups: list[SweepGroup]
    rows: list[SweepRow]
    interrupted: bool  # whether trials are left to run


class TrialRunner(Protocol):
    """Where trials run: on this machine, or on a cluster."""

    def run(
        self, sweep: Path, plan: SweepPlan, trials: Sequence[SweepTrial]
    ) -> Generator[tuple[SweepTrial, list[SizeResult]], None, None]:
        """Yield each trial once, when its files are in its draft folder, until all have ended or Ctrl-C is pressed."""
        ...


def _plan_to_resume(folder: Path, env: str | None, options: dict[str, Any]) -> SweepPlan:
    """The stored plan. The task may be named again, as consent to import it."""
    plan = stored_plan(folder)
    spec = resolve_env(plan.env, env, options.get("env_args"))
    changed = [name for name in options if name != "env_args"]
    if spec.to_json() != plan.env:
        changed.append("the task")
    if changed:
        raise InputError(f"A resumed sweep keeps its plan, so {changed[0]} cannot be set. Drop it, or start a new one.")
    if script_checksum(spec) != plan.script_crc32:
        warnings.warn("The task's file has changed since the sweep began, so returns may not compare.", stacklevel=3)
    return plan


def _is_done(results: list[SizeResult]) -> bool:
    """Whether a trial has any figures. One that only crashed is tried again: the cause may have been mended."""
    return any(result.error is None for result in results)


def _describe_size(size: int | str, result: SizeResult) -> str:
    notes = []
    if not result.passed:
        notes.append("failed the gate")
    elif result.warnings:
        notes.append("with a warning")
    if result.failure_rate:
        notes.append(f"{100 * result.failure_rate:.3g}% of episodes fail")
    figure = f"D={size} {result.return_mean:,.1f}"
    return f"{figure} ({'; '.join(notes)})" if notes else figure


def _describe_trial(plan: SweepPlan, trial: SweepTrial, results: list[SizeResult]) -> str:
    sizes = [_describe_size(size, result) for size, result in zip(plan.D, results, strict=True) if result.error is None]
    causes = dict.fromkeys(result.error.partition("\n")[0] for result in results if result.error is not None)
    crashes = [f"crashed: {cause}" for cause in causes]
    name = f"{trial.name} {describe_settings(trial.varied)}".strip()
    return f"{name}: {', '.join(sizes + crashes)}"


def _run_remaining(folder: Path, plan: SweepPlan, runner: TrialRunner, say: Callable[[str], None]) -> bool:
    """Run the trials that have no figures yet. Returns whether every trial has ended."""
    remove_drafts(folder)  # of a sweep that was killed
    trials = plan.trials()
    to_do = [trial for trial in trials if not _is_done(stored_results(folder, plan, trial))]
    done = len(trials) - len(to_do)
    say(f"{folder}: {len(to_do)} of {len(trials)} trials to run, each exported at D={','.join(map(str, plan.D))}")
    with suppress(KeyboardInterrupt), closing(runner.run(folder, plan, to_do)) as ended:
        for trial, results in ended:
            keep_trial(folder, trial, results)
            done += 1
            say(f"[{done}/{len(trials)}] {_describe_trial(plan, trial, results)}")
    remove_drafts(folder)
    return done == len(trials)


def _conclude(folder: Path, plan: SweepPlan, interrupted: bool) -> SweepResult:
    rows = read_rows(folder, plan)
    write_csv(folder / CSV_FILE, plan, rows)
    groups = group_rows(rows)
    plot = None
    if any(group.returns for group in groups):
        plot = folder / PLOT_FILE
        write_atomically(plot, plot_groups(groups))
    best = best_row(rows)
    if best and best.bundle:
        os.utime(best.bundle / POLICY_FILE)  # so that commands take it as the newest bundle
    return SweepResult(
        sweep=folder, csv=folder / CSV_FILE, plot=plot, best=best, groups=groups, rows=rows, interrupted=interrupted
    )


def _runner(
    plan: SweepPlan, address: str | None, jobs: int | None, cores: int, say: Callable[[str], None]
) -> TrialRunner:
    if not address:
        return LocalPool(jobs=jobs, cores=cores)
    require_extra("cluster", "A sweep with --address")
    from .cluster import RayCluster

    return RayCluster(address, plan, jobs=jobs, cores=cores, say=say)


def sweep(
    env: str | None = None,
    *,
    env_args: Mapping[str, Any] | None = None,
    config: StrPath | None = None,
    seeds: Sequence[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    D: Sequence[int | str] | None = None,
    export: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    carry: Sequence[StrPath] | None = None,
    out: StrPath | None = None,
    resume: StrPath | None = None,
    address: str | None = None,
    jobs: int | None = None,
    progress: Callable[[str], None] | None = None,
) -> SweepResult:
    """Train once for each seed and each combination of `grid`, and export each run at each of `D`.

    All runs share `settings`, and all exports share `export`. They run here, or on the Ray cluster at `address`.
    A failed gate or a crash is a row of the result. Ctrl-C keeps the trials that ended, and sets `interrupted`.
    """
    if resume and out and Path(out).resolve() != Path(resume).resolve():
        raise InputError("--resume goes on in the sweep's own folder. Drop --out.")
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be 1 or more, not {jobs}.")
    say = progress or (lambda _: None)
    options = {
        "env_args": env_args,
        "config": config,
        "seeds": seeds,
        "settings": settings,
        "grid": grid,
        "D": D,
        "export": export,
        "episodes": episodes,
        "carry": carry,
    }
    given = {name: value for name, value in options.items() if value is not None}
    plan = _plan_to_resume(Path(resume), env, given) if resume else new_plan(env, **given)
    cores = check_plan(plan)
    runner = _runner(plan, address=address, jobs=jobs, cores=cores, say=say)
    if resume:
        folder = Path(resume)
    else:
        folder = create_run_folder(Path(out) if out else None, f"{EnvSpec(plan.env['name']).label}-sweep")
    with locked(folder):
        if not resume:
            plan.save(folder)
        has_ended = _run_remaining(folder, plan, runner, say)
        return _conclude(folder, plan, interrupted=not has_ended)
