"""The loop that all algorithms share: collect, learn, evaluate, log, save."""

import math
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import torch

from ..common.folders import create_run_folder, locked
from ..common.interrupts import deferred_interrupt
from ..common.newest import LAST_CHECKPOINT
from ..sim.evaluation.returns import Evaluation
from ..sim.workers import Workers
from .algorithms.off_policy import OffPolicy
from .algorithms.registry import make_learner
from .collection.collector import Collector
from .collection.evaluation import evaluate_actor, evaluate_idle
from .models.networks import to_numpy
from .runs.advice import advice_for
from .runs.checkpoint import Checkpoint
from .runs.config_file import CONFIG_FILE, ConfigFile
from .runs.curves import Curves
from .runs.folder import BEST_CHECKPOINT, own_best_checkpoint
from .runs.plan import Plan
from .runs.process import check_device, resident_megabytes, torch_settings
from .runs.progress_bar import progress_bar
from .runs.result import TrainResult
from .runs.stability import stop_if_too_unstable, warn_if_unstable
from .runs.statistics import RunStatistics
from .runs.tree_file import reading
from .settings.parsing import settings_of

SAVE_INTERVAL_S = 60
MAX_CURVE_ROWS = 2000
_SHARED_CURVES = (
    "seconds",
    "episodes",
    "return",
    "episode_length",
    "eval_return",
    "eval_ci95",
    "unstable_episodes",
    "steps_per_second",
    "rollout_seconds",
    "update_seconds",
    "memory_mb",
)


def _crossed(before: int, after: int, interval: int) -> bool:
    return interval > 0 and after // interval > before // interval


class Trainer:
    def __init__(self, plan: Plan, workers: Workers) -> None:
        self.plan = plan
        self.config = plan.config
        self.workers = workers
        learner_seed, collector_seed = np.random.SeedSequence(self.config.seed).spawn(2)
        self.learner = make_learner(self.config, plan.interface, learner_seed, len(plan.truth))
        if plan.init:
            self.learner.start_from(plan.init.learner, plan.init_actor)
        if plan.replay and isinstance(self.learner, OffPolicy):
            self.learner.seed_replay(plan.replay)
        self.collector = Collector(workers, self.config.envs, collector_seed)
        self.done = RunStatistics()
        self.best_weights: list[np.ndarray] = []  # kept only if the weights are pulled toward them
        self.best_evaluation: Evaluation | None = None  # unless that was before a resume

    def save(self, path: Path, score: float | None) -> None:
        checkpoint = Checkpoint(
            path=path,
            env=self.plan.spec.to_json(),
            config=settings_of(self.config),
            interface=self.plan.interface,
            truth=self.plan.truth,
            steps=self.done.steps,
            score=score,
            actor=self.learner.snapshot(),
            learner=self.learner.state(),
            collector=self.collector.state(),
            statistics=self.done.state(),
            best_weights=self.best_weights,
        )
        checkpoint.save()

    def restore(self, path: Path) -> None:
        checkpoint = Checkpoint.load(path, to_resume=True)
        with reading(path):
            self.learner.restore(checkpoint.learner)
            self.done.restore(checkpoint.statistics)
            self.best_weights = checkpoint.best_weights
            if not self.collector.restore(checkpoint.collector):
                warnings.warn("The episodes in progress could not be restored, so new ones begin.", stacklevel=1)

    def _keep_if_best(self, score: float, folder: Path) -> None:
        if self.done.best_score is None or score >= self.done.best_score:
            self.done.best_score = score
            if self.config.pull_every:
                self.learner.finish_learning()
                self.best_weights = [to_numpy(parameter) for parameter in self.learner.networks.parameters()]
            self.save(folder / BEST_CHECKPOINT, score)

    @torch.no_grad()
    def _pull_toward_best(self) -> None:
        self.learner.finish_learning()
        for parameter, best in zip(self.learner.networks.parameters(), self.best_weights, strict=False):
            parameter.lerp_(self.learner.tensor(best), self.config.pull_rate)

    def _iterate(self, folder: Path) -> dict[str, float]:
        """Collect once, learn, and evaluate if that is due. Returns values for the curves."""
        config, done = self.config, self.done
        began = time.perf_counter()
        steps_before, episodes_before = done.steps, done.episodes
        self.collector.progress = done.steps / config.steps
        rollout = self.learner.collect(self.collector, done.steps)
        collected = time.perf_counter()
        done.add(rollout)
        stop_if_too_unstable(done)
        values = self.learner.learn(rollout, done.steps) if len(rollout) else {}
        learned = time.perf_counter()
        values |= {"rollout_seconds": collected - began, "update_seconds": learned - collected}
        values["steps_per_second"] = rollout.steps / (learned - began)

        if config.best_by == "training" and rollout.episodes:
            self._keep_if_best(done.curves()["return"], folder)
        if _crossed(episodes_before, done.episodes, config.pull_every):
            self._pull_toward_best()
        if _crossed(steps_before, done.steps, config.eval_every) or done.steps >= config.steps:
            evaluation = evaluate_actor(self.learner.snapshot(), self.plan, self.workers)
            done.evaluation = evaluation.return_mean
            values |= {"eval_return": evaluation.return_mean, "eval_ci95": evaluation.return_ci95}
            if config.best_by == "evaluation":
                self._keep_if_best(evaluation.return_mean, folder)
                if done.best_score == evaluation.return_mean:
                    self.best_evaluation = evaluation
        done.seconds += time.perf_counter() - began
        return values

    def run(self, folder: Path, curves: Curves, show: Callable[[int, str], None], stopped: Callable[[], bool]) -> None:
        config, done = self.config, self.done
        saved_at = time.monotonic()
        while done.steps < config.steps and not stopped():
            before = done.steps
            values = self._iterate(folder)
            evaluated = "eval_return" in values
            if evaluated or _crossed(before, done.steps, math.ceil(config.steps / MAX_CURVE_ROWS)):
                memory = resident_megabytes()
                curves.add(done.steps, done.curves() | values | ({"memory_mb": memory} if memory else {}))
            numbered = _crossed(before, done.steps, config.checkpoint_every)
            if evaluated or numbered or time.monotonic() - saved_at > SAVE_INTERVAL_S:
                self.save(folder / LAST_CHECKPOINT, values.get("eval_return"))
                saved_at = time.monotonic()
            if numbered:
                self.save(folder / f"step-{done.steps:09d}.safetensors", values.get("eval_return"))
            show(done.steps, done.status())
        if done.steps < config.steps:
            self.save(folder / LAST_CHECKPOINT, None)

    def result(self, folder: Path) -> TrainResult:
        done = self.done
        interrupted = done.steps < self.config.steps
        best = done.best_score
        advice = None
        if not interrupted:
            evaluation = self.best_evaluation
            if evaluation is None:
                best_actor = Checkpoint.load(own_best_checkpoint(folder)).actor
                evaluation = evaluate_actor(best_actor, self.plan, self.workers)
            if self.config.best_by == "training":
                best = evaluation.return_mean
            advice = advice_for(evaluation, evaluate_idle(self.plan, self.workers), self.config)
        return TrainResult(
            run=folder,
            steps=done.steps,
            return_mean=best,
            final_return=done.evaluation,
            seconds=done.seconds,
            interrupted=interrupted,
            advice=advice,
        )


def run_training(plan: Plan, workers: Workers, progress: bool) -> TrainResult:
    config = plan.config
    check_device(config.device)
    with ExitStack() as stack:
        stop = stack.enter_context(deferred_interrupt())
        stack.enter_context(torch_settings(config.threads))
        trainer = Trainer(plan, workers)
        folder = plan.folder if plan.resume and plan.folder else None
        folder = folder or create_run_folder(plan.folder, f"{plan.spec.label}-{config.algo}")
        stack.enter_context(locked(folder))
        if plan.resume:
            trainer.restore(folder / LAST_CHECKPOINT)
        else:
            trainer.save(folder / LAST_CHECKPOINT, None)
        ConfigFile(
            env=plan.spec.name, env_args=plan.spec.args, written_in=str(folder.resolve()), settings=settings_of(config)
        ).save(folder / CONFIG_FILE)
        steps = trainer.done.steps
        curves = stack.enter_context(closing(Curves(folder, _SHARED_CURVES + trainer.learner.curves, steps)))
        show = stack.enter_context(progress_bar(folder.name, steps, config.steps, progress))
        trainer.run(folder, curves, show, stop.is_set)
        warn_if_unstable(trainer.done)
        return trainer.result(folder)
