"""Seeds × settings × sizes, trained and exported on Ray."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...common.folders import create_run_folder, locked
from ...runtime.errors import InputError, require_extra
from ...runtime.files import StrPath, write_atomically
from ...runtime.policy import POLICY_FILE
from ...sim.envs.spec import EnvSpec, resolve_env
from . import results
from .files import gather
from .plan import SweepPlan, Trial, check_plan, describe_settings, new_plan, script_checksum, stored_plan
from .plot import plot_groups
from .results import Group, Row
from .trial import Outcome

if TYPE_CHECKING:
    from .cluster import Cluster

CSV_FILE = "results.csv"
PLOT_FILE = "results.svg"


@dataclass(frozen=True)
class SweepResult:
    sweep: Path
    csv: Path
    plot: Path | None  # None if nothing has a return
    best: Row | None  # None if nothing passed its gate
    groups: list[Group]
    rows: list[Row]
    interrupted: bool


def _plan_to_resume(folder: Path, env: str | None, options: dict[str, Any]) -> SweepPlan:
    """The task may be named again, as consent to import it."""
    plan = stored_plan(folder)
    spec = resolve_env(plan.env, env, options.pop("env_args", None))
    if changed := [*options, *(["the task"] if spec.to_json() != plan.env else [])]:
        raise InputError(f"A resumed sweep keeps its plan, so {changed[0]} cannot be set. Drop it, or start a new one.")
    if script_checksum(spec) != plan.script_crc32:
        warnings.warn("The task's file has changed since the sweep began, so returns may not compare.", stacklevel=3)
    return plan


def _is_done(outcomes: list[Outcome]) -> bool:
    """A trial that only crashed is tried again on resuming: the cause may have been mended."""
    return any(outcome.error is None for outcome in outcomes)


def _describe(plan: SweepPlan, trial: Trial, outcomes: list[Outcome]) -> str:
    errors = dict.fromkeys(outcome.error.partition("\n")[0] for outcome in outcomes if outcome.error is not None)
    returns = [
        f"D={size} {outcome.return_mean:,.1f}{'' if outcome.passed else ' (failed the gate)'}"
        for size, outcome in zip(plan.D, outcomes, strict=True)
        if outcome.error is None
    ]
    name = f"{trial.name} {describe_settings(trial.varied)}".strip()
    return f"{name}: {', '.join([*returns, *(f'crashed: {error}' for error in errors)])}"


def _run_remaining(folder: Path, plan: SweepPlan, cluster: "Cluster", say: Callable[[str], None]) -> bool:
    """Returns whether every trial has ended."""
    results.remove_leftovers(folder)
    trials = plan.trials()
    to_do = [trial for trial in trials if not _is_done(results.stored_outcomes(folder, plan, trial))]
    done = len(trials) - len(to_do)
    say(f"{folder}: {len(to_do)} of {len(trials)} trials to run, each exported at D={','.join(map(str, plan.D))}")
    with suppress(KeyboardInterrupt), closing(cluster.run(plan, to_do, say)) as ending:
        for trial, delivery in ending:
            outcomes, done = results.keep(folder, trial, delivery), done + 1
            say(f"[{done}/{len(trials)}] {_describe(plan, trial, outcomes)}")
            if delivery.left_out:
                say(f"Left on the node, as over the limit on a trial's size: {', '.join(delivery.left_out[:5])}")
    return done == len(trials)


def _conclude(folder: Path, plan: SweepPlan, interrupted: bool) -> SweepResult:
    rows = results.read_rows(folder, plan)
    groups, best = results.group_rows(rows), results.best_row(rows)
    results.write_csv(folder / CSV_FILE, plan, rows)
    plot = folder / PLOT_FILE if any(group.returns for group in groups) else None
    if plot:
        write_atomically(plot, plot_groups(groups))
    if best and best.bundle:
        os.utime(best.bundle / POLICY_FILE)  # so that commands take it as the newest bundle
    return SweepResult(folder, folder / CSV_FILE, plot, best, groups, rows, interrupted)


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
    require_extra("cluster", "A sweep")
    from .cluster import Cluster

    say = progress or (lambda _: None)
    options = {"env_args": env_args, "config": config, "seeds": seeds, "settings": settings, "grid": grid, "D": D}
    options |= {"export": export, "episodes": episodes, "carry": carry}
    options = {name: value for name, value in options.items() if value is not None}
    if resume and out and Path(out).resolve() != Path(resume).resolve():
        raise InputError("--resume goes on in the sweep's own folder. Drop --out.")
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be 1 or more, not {jobs}.")
    plan = _plan_to_resume(Path(resume), env, options) if resume else new_plan(env, **options)
    cores = check_plan(plan)
    if carried := gather(plan) if address else None:
        say(f"Carrying {len(carried):,} files of the task ({sum(map(len, carried.values())):,} bytes) to the nodes")
    cluster = Cluster(address, jobs, cores, carried)
    label = f"{EnvSpec(plan.env['name']).label}-sweep"
    folder = Path(resume) if resume else create_run_folder(Path(out) if out else None, label)
    with locked(folder):
        if not resume:
            plan.save(folder)
        return _conclude(folder, plan, interrupted=not _run_remaining(folder, plan, cluster, say))
