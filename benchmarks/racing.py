"""What the races share: hdedge as a contender, and a clock that stops while a policy is looked at."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from hdedge.sim.workers import Workers
from hdedge.train.models.snapshots import Greedy
from hdedge.train.runs.plan import Plan
from hdedge.train.trainer import Trainer

Act = Callable[[np.ndarray], np.ndarray]
Contender = tuple[Callable[[], int], Act]  # trains a little and returns the steps taken; acts greedily


def ours(plan: Plan, stack: ExitStack, look_every: int) -> Contender:
    """It acts on one row of features, or on many."""
    trainer = Trainer(plan, stack.enter_context(Workers(plan.spec, plan.config.workers)))
    learner, done = trainer.learner, trainer.done
    greedy: list[Greedy] = []

    def train() -> int:
        trainer.collector.progress = done.steps / plan.config.steps
        done.add(rollout := learner.collect(trainer.collector, done.steps))
        learner.learn(rollout, done.steps)
        if done.steps % look_every < rollout.steps:
            trainer.collector.state()  # waits for the workers, so that none plays ahead off the clock
        greedy.clear()
        return rollout.steps

    def act(features: np.ndarray) -> np.ndarray:
        if not greedy:
            greedy.append(Greedy(learner.snapshot(), plan.interface))
        actions = greedy[0].act_on_features(np.atleast_2d(features).astype(np.float32))
        return actions if features.ndim == 2 else actions[0]

    return train, act


def run_race(
    start: Callable[[ExitStack], Contender], look: Callable[[Act], dict[str, Any]], *, every: int, budget_s: float
) -> dict[str, Any]:
    """Trains until `look` says "reached", or the budget is spent. Returns the last look, with the time and steps."""
    with ExitStack() as stack:
        began = time.perf_counter()
        train, act = start(stack)
        seconds = time.perf_counter() - began
        steps = 0
        found: dict[str, Any] = {"reached": False}
        while seconds < budget_s and not found["reached"]:
            began = time.perf_counter()
            next_look = (steps // every + 1) * every
            while steps < next_look:
                steps += train()
            seconds += time.perf_counter() - began
            found = look(act)
    return found | {"seconds": seconds, "steps": steps}
