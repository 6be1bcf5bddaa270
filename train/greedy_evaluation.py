"""The return of an actor's most likely actions."""

from ..sim import seeds
from ..sim.episodes import play, play_side_by_side
from ..sim.evaluation import Evaluation
from ..sim.workers import Workers
from .plan import Plan
from .snapshots import Greedy, Snapshot


def evaluate_actor(actor: Snapshot, plan: Plan, workers: Workers) -> Evaluation:
    config, controller = plan.config, Greedy(actor, plan.interface)
    first = seeds.SELECTION.start if config.eval_seed is None else config.eval_seed
    chosen = range(first, first + config.eval_episodes)
    if plan.interface.front_end:
        return Evaluation.of(play(workers, controller, chosen))
    return Evaluation.of(play_side_by_side(workers, controller, chosen, config.envs // config.workers))
