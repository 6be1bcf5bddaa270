"""The public way to train."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..runtime.errors import InputError
from ..runtime.files import StrPath
from ..sim.workers import Workers
from .collection.collector import make_copies
from .runs.plan import Plan, plan_run
from .runs.result import TrainResult


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Searching torch's objects for garbage, as they are made, takes a fifth of its import."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def run_plan(plan: Plan, progress: bool) -> TrainResult:
    with Workers(plan.spec, plan.config.workers, plan.interface) as workers:
        wait_for_copies = make_copies(workers, plan.config.envs)
        with _without_garbage_collection():
            from .trainer import run_training  # the workers make them while torch is imported
        wait_for_copies()
        return run_training(plan, workers, progress)


def train(
    env: str | None = None,
    *,
    env_args: Mapping[str, Any] | None = None,
    config: StrPath | None = None,
    out: StrPath | None = None,
    resume: StrPath | None = None,
    init: StrPath | None = None,
    progress: bool = False,
    **settings: Any,
) -> TrainResult:
    """Train on `env` in the folder `out`, or go on with the run `resume`. `init` is a run whose weights start this.

    `settings` (such as `steps`, `seed`, `D`, `algo`, `preset`) override the file `config`, which overrides the
    preset. Ctrl-C saves the run and returns with `interrupted` set.
    """
    plan = plan_run(env, env_args=env_args, config=config, out=out, resume=resume, init=init, **settings)
    if plan.config.prune_to:
        raise InputError("prune_to asks for a chain of runs. Call hdedge.workflows.train_chain, or pass prune_to=().")
    return run_plan(plan, progress)
