"""The return of an actor's most likely actions."""

from ...runtime.interface.channels import Interface
from ...sim import seeds
from ...sim.evaluation.returns import Evaluation
from ...sim.rollouts.episodes import play
from ...sim.workers import Workers
from ..models.snapshots import Greedy, Snapshot
from ..runs.plan import Plan

MAX_EPISODES_AT_ONCE = 16


def episodes_at_once(envs: int, workers: int, interface: Interface) -> int:
    """As many as a worker steps in training, since the task may not bear more copies. A front end holds one's state."""
    return 1 if interface.front_end else min(max(envs // workers, 1), MAX_EPISODES_AT_ONCE)


def evaluate_actor(actor: Snapshot, plan: Plan, workers: Workers) -> Evaluation:
    config, controller = plan.config, Greedy(actor, plan.interface)
    first = seeds.SELECTION.start if config.eval_seed is None else config.eval_seed
    width = episodes_at_once(config.envs, config.workers, plan.interface)
    return Evaluation.of(play(workers, controller, range(first, first + config.eval_episodes), width))
