"""What a run says at its end if it has not learned."""

from ...sim.evaluation.returns import Evaluation
from ..settings.config import Config, OffPolicyConfig

_MOST_EPISODES = 0.5


def advice_for(best: Evaluation, idle: Evaluation, config: Config) -> str | None:
    """None if the best checkpoint beats the idle action, and succeeds in most of its episodes."""
    longer = f"--steps {4 * config.steps}"
    if best.return_mean - best.return_ci95 <= idle.return_mean:
        hold = ", --set noise_hold=16 if reward is rare" if isinstance(config, OffPolicyConfig) else ""
        return (
            f"It has not learned: it returns {best.return_mean:,.1f} ± {best.return_ci95:,.1f}, and doing nothing "
            f"returns {idle.return_mean:,.1f}. Try {longer}{hold}, or a reward that pays for each step toward the "
            "goal. Check that the motors are strong enough, and that the readings show what the reward depends on."
        )
    if best.failure_rate > _MOST_EPISODES:
        return (
            f"It has not learned the whole task: it beats doing nothing, but fails {best.failure_rate:.0%} of its "
            f"episodes. Try {longer}, or narrower perturbations."
        )
    return None
