"""The return of an actor's most likely actions."""

from ...sim import seeds
from ...sim.evaluation.returns import Evaluation
from ...sim.rollouts.controllers import IdleController
from ...sim.rollouts.episodes import play
from ...sim.workers import Workers
from ..models.snapshots import Greedy, Snapshot
from ..runs.plan import Plan
from ..settings.config import Config

MAX_GYM_COPIES = 16
_IDLE_EPISODES = 4


def gym_copies(config: Config) -> int:
    """For a worker that plays episodes: no more than it steps in training, since the task may not bear more."""
    return min(max(config.envs // max(config.workers, 1), 1), MAX_GYM_COPIES)


def _episode_seeds(config: Config) -> range:
    first = seeds.SELECTION.start if config.eval_seed is None else config.eval_seed
    return range(first, first + config.eval_episodes)


def evaluate_actor(actor: Snapshot, plan: Plan, workers: Workers) -> Evaluation:
    config = plan.config
    return Evaluation.of(play(workers, Greedy(actor, plan.interface), _episode_seeds(config), gym_copies(config)))


def evaluate_idle(plan: Plan, workers: Workers) -> Evaluation:
    episode_seeds = _episode_seeds(plan.config)[:_IDLE_EPISODES]
    return Evaluation.of(play(workers, IdleController(plan.interface), episode_seeds, gym_copies(plan.config)))
