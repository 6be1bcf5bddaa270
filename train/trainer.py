"""The loop that all algorithms share: collect, learn, evaluate, log, save."""

import json
import math
import time
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..common.folders import create_run_folder, locked
from ..common.interrupts import deferred_interrupt
from ..common.newest import LAST_CHECKPOINT
from ..runtime.files import write_atomically
from ..sim.workers import Workers
from .algorithms.off_policy import OffPolicy
from .algorithms.registry import make_learner
from .collection.collector import Collector
from .collection.greedy_evaluation import evaluate_actor
from .collection.rollout import Rollout
from .entry import TrainResult
from .models.networks import to_numpy
from .models.snapshots import snapshot_to_state
from .runs.checkpoint import Checkpoint, reading, save_tree
from .runs.curves import Curves
from .runs.folder import BEST_CHECKPOINT, CONFIG_FILE, own_best_checkpoint
from .runs.plan import Plan
from .runs.process import check_device, resident_megabytes, torch_settings
from .runs.progress import progress_bar
from .settings.parsing import settings_of

RECENT_EPISODES = 100
SAVE_INTERVAL_S = 60
MAX_CURVE_ROWS = 2000
_SHARED_CURVES = (
    *("seconds", "episodes", "return", "episode_length", "eval_return", "eval_ci95", "unstable_episodes"),
    *("steps_per_second", "rollout_seconds", "update_seconds", "memory_mb"),
)


class Tally:
    """What a run has done so far."""

    def __init__(self) -> None:
        self.steps = self.episodes = self.unstable_episodes = 0
        self.seconds = 0.0
        self.best_score: float | None = None
        self.evaluation: float | None = None  # the latest
        self.returns: deque[float] = deque(maxlen=RECENT_EPISODES)
        self.lengths: deque[int] = deque(maxlen=RECENT_EPISODES)

    def add(self, rollout: Rollout) -> None:
        self.steps += rollout.steps
        self.episodes += len(rollout.episodes)
        self.unstable_episodes += sum(episode.unstable for episode in rollout.episodes)
        self.returns.extend(episode.total_reward for episode in rollout.episodes)
        self.lengths.extend(episode.length for episode in rollout.episodes)

    def curves(self) -> dict[str, float]:
        counts = {"seconds": self.seconds, "episodes": self.episodes, "unstable_episodes": self.unstable_episodes}
        recent = {"return": self.returns, "episode_length": self.lengths}
        return counts | {name: sum(values) / len(values) for name, values in recent.items() if values}

    def status(self) -> str:
        training = f"return {sum(self.returns) / len(self.returns):,.1f}" if self.returns else "no return yet"
        return training + ("" if self.evaluation is None else f", evaluation {self.evaluation:,.1f}")

    def state(self) -> dict[str, Any]:
        return {name: list(value) if isinstance(value, deque) else value for name, value in vars(self).items()}

    def restore(self, state: dict[str, Any]) -> None:
        for name, value in vars(self).items():
            setattr(self, name, deque(state[name], RECENT_EPISODES) if isinstance(value, deque) else state[name])


def _crossed(before: int, after: int, interval: int) -> bool:
    return interval > 0 and after // interval > before // interval


class Trainer:
    def __init__(self, plan: Plan, workers: Workers) -> None:
        self.plan, self.config, self.workers = plan, plan.config, workers
        learner_seed, collector_seed = np.random.SeedSequence(self.config.seed).spawn(2)
        self.learner = make_learner(self.config, plan.interface, learner_seed)
        if plan.init:
            self.learner.start_from(plan.init.tree["learner"], plan.init_actor)
        if plan.replay and isinstance(self.learner, OffPolicy):
            self.learner.seed_replay(plan.replay)
        self.collector = Collector(workers, self.config.envs, collector_seed)
        self.tally = Tally()
        self.best_weights: list[np.ndarray] = []  # kept only if the weights are pulled toward them

    def save(self, path: Path, score: float | None) -> None:
        tree = {
            "env": self.plan.spec.to_json(),
            "config": settings_of(self.config),
            "interface": self.plan.interface.to_json(),
            "steps": self.tally.steps,
            "score": score,
            "actor": snapshot_to_state(self.learner.snapshot()),
            "learner": self.learner.state(),
            "collector": self.collector.state(),
            "tally": self.tally.state(),
            "best_weights": self.best_weights,
        }
        save_tree(path, tree)

    def restore(self, path: Path) -> None:
        tree = Checkpoint.load(path, to_resume=True).tree
        with reading(path):
            self.learner.restore(tree["learner"])
            self.tally.restore(tree["tally"])
            self.best_weights = tree["best_weights"]
            if not self.collector.restore(tree["collector"]):
                warnings.warn("The episodes in progress could not be restored, so new ones begin.", stacklevel=1)

    def _keep_if_best(self, score: float, folder: Path) -> None:
        if self.tally.best_score is None or score >= self.tally.best_score:
            self.tally.best_score = score
            if self.config.pull_every:
                self.best_weights = [to_numpy(parameter) for parameter in self.learner.networks.parameters()]
            self.save(folder / BEST_CHECKPOINT, score)

    @torch.no_grad()
    def _pull_toward_best(self) -> None:
        for parameter, best in zip(self.learner.networks.parameters(), self.best_weights, strict=False):
            parameter.lerp_(self.learner.tensor(best), self.config.pull_rate)

    def _iterate(self, folder: Path) -> dict[str, float]:
        """Collect once, learn, and evaluate if that is due. Returns values for the curves."""
        config, tally, began = self.config, self.tally, time.perf_counter()
        steps_before, episodes_before = tally.steps, tally.episodes
        rollout = self.learner.collect(self.collector, tally.steps)
        collected = time.perf_counter()
        tally.add(rollout)
        if any(episode.unstable for episode in rollout.episodes):
            warnings.warn("MuJoCo found the simulation unstable, and an episode was cut short.", stacklevel=1)
        values = self.learner.learn(rollout, tally.steps) if len(rollout) else {}
        learned = time.perf_counter()
        values |= {"rollout_seconds": collected - began, "update_seconds": learned - collected}
        values["steps_per_second"] = rollout.steps / (learned - began)

        if config.best_by == "training" and rollout.episodes:
            self._keep_if_best(tally.curves()["return"], folder)
        if _crossed(episodes_before, tally.episodes, config.pull_every):
            self._pull_toward_best()
        if _crossed(steps_before, tally.steps, config.eval_every) or tally.steps >= config.steps:
            evaluation = evaluate_actor(self.learner.snapshot(), self.plan, self.workers)
            tally.evaluation = evaluation.return_mean
            values |= {"eval_return": evaluation.return_mean, "eval_ci95": evaluation.return_ci95}
            if config.best_by == "evaluation":
                self._keep_if_best(evaluation.return_mean, folder)
        tally.seconds += time.perf_counter() - began
        return values

    def run(self, folder: Path, curves: Curves, show: Callable[[int, str], None], stopped: Callable[[], bool]) -> None:
        config, tally, saved_at = self.config, self.tally, time.monotonic()
        while tally.steps < config.steps and not stopped():
            before = tally.steps
            values = self._iterate(folder)
            evaluated = "eval_return" in values
            if evaluated or _crossed(before, tally.steps, math.ceil(config.steps / MAX_CURVE_ROWS)):
                memory = resident_megabytes()
                curves.add(tally.steps, tally.curves() | values | ({"memory_mb": memory} if memory else {}))
            numbered = _crossed(before, tally.steps, config.checkpoint_every)
            if evaluated or numbered or time.monotonic() - saved_at > SAVE_INTERVAL_S:
                self.save(folder / LAST_CHECKPOINT, values.get("eval_return"))
                saved_at = time.monotonic()
            if numbered:
                self.save(folder / f"step-{tally.steps:09d}.safetensors", values.get("eval_return"))
            show(tally.steps, tally.status())
        if tally.steps < config.steps:
            self.save(folder / LAST_CHECKPOINT, None)

    def result(self, folder: Path) -> TrainResult:
        tally, interrupted = self.tally, self.tally.steps < self.config.steps
        best = tally.best_score
        if self.config.best_by == "training" and not interrupted:
            best = evaluate_actor(
                Checkpoint.load(own_best_checkpoint(folder)).actor, self.plan, self.workers
            ).return_mean
        return TrainResult(folder, tally.steps, best, tally.evaluation, tally.seconds, interrupted)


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
        environment = {"env": plan.spec.name, "env_args": plan.spec.args}
        write_atomically(folder / CONFIG_FILE, json.dumps(environment | settings_of(config), indent=2) + "\n")
        steps = trainer.tally.steps
        curves = stack.enter_context(closing(Curves(folder, _SHARED_CURVES + trainer.learner.curves, steps)))
        show = stack.enter_context(progress_bar(folder.name, steps, config.steps, progress))
        trainer.run(folder, curves, show, stop.is_set)
        return trainer.result(folder)
