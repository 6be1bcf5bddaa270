"""Train, then prune by weight norm and go on training, stage by stage."""

import sys
from dataclasses import dataclass
from dataclasses import replace as replace_fields
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ..common.newest import LAST_CHECKPOINT
from ..runtime.files import write_atomically
from ..sim.envs.spec import DEFAULT_ENV
from ..sim.workers import Workers
from ..train.collection.evaluation import evaluate_actor
from ..train.entry import run_plan
from ..train.models.snapshots import AdaptiveBlock, hd_block_of
from ..train.runs.chain_file import Stage, write_stages
from ..train.runs.checkpoint import Checkpoint
from ..train.runs.folder import own_best_checkpoint, stage_folder
from ..train.runs.plan import Plan, plan_run
from ..train.runs.result import TrainResult


@dataclass(frozen=True)
class ChainResult:
    last: TrainResult  # of the last stage that ran
    run: Path
    stages: list[Stage]

    def table(self) -> str:
        """In Markdown."""
        rows = [["stage", "D", "steps", "after pruning", "final return", "best return", "seconds"]]
        for stage in self.stages:
            figures = (stage.pruned_return, stage.final_return, stage.best_return, stage.seconds)
            shown = ("" if figure is None else f"{figure:.1f}" for figure in figures)
            rows.append([stage.stage, str(stage.D), str(stage.steps), *shown])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def _pruned_stage(first: Plan, previous_run: Path, folder: Path, dimensions: int) -> tuple[Plan, float]:
    """The next stage's plan, and the return of its pruned actor."""
    from ..export.student.prune import prune_by_norm  # export is slow to import, and most runs have one stage

    best = Checkpoint.load(own_best_checkpoint(previous_run))
    block = hd_block_of(best.actor)
    assert block is not None
    block = prune_by_norm(block, dimensions)
    actor = replace_fields(best.actor, block=block) if isinstance(best.actor, AdaptiveBlock) else block
    config = replace(first.config, D=dimensions, prune_to=())
    plan = Plan(
        config=config,
        spec=first.spec,
        interface=first.interface,
        folder=folder,
        truth=first.truth,
        resume=(folder / LAST_CHECKPOINT).exists(),
        init=best,
        init_actor=block,
    )
    with Workers(plan.spec, config.workers, plan.interface) as workers:
        return plan, evaluate_actor(actor, plan, workers).return_mean


def _stage(name: str, dimensions: int, pruned_return: float | None, result: TrainResult) -> Stage:
    return Stage(name, dimensions, result.steps, pruned_return, result.final_return, result.return_mean, result.seconds)


def train_chain(env: str | None = None, *, progress: bool = False, **arguments: Any) -> ChainResult:
    """As `hdedge.train.train`, followed by one stage for each D in the setting `prune_to`.

    Each stage starts from the best snapshot of the one before, with its critic, in a subfolder of the run.
    """
    first = plan_run(env, **arguments)
    if progress and env is None and first.spec.name != DEFAULT_ENV:  # a copied project has two tasks of one name
        print(f"Task: {first.spec.name}", file=sys.stderr)
    result = run_plan(first, progress)
    chain = ChainResult(result, result.run, [_stage("train", first.config.D, None, result)])
    for dimensions in first.config.prune_to:
        if result.interrupted:
            break
        plan, pruned_return = _pruned_stage(first, result.run, stage_folder(chain.run, dimensions), dimensions)
        result = run_plan(plan, progress)
        chain = ChainResult(result, chain.run, [*chain.stages, _stage("fine-tune", dimensions, pruned_return, result)])
        if not result.interrupted:
            write_stages(chain.run, chain.stages)
            write_atomically(chain.run / "results.md", chain.table() + "\n")
    return chain
