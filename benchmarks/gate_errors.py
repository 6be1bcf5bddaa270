"""How often the gate errs, by simulation: synthetic episodes go through the real sequential gate, with its defaults.

    python benchmarks/gate_errors.py [TRIALS]

The teacher scores 1,000 and the idle action 0. A fall costs the whole return.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hdedge.export.options import Options
from hdedge.export.publish.gate import Arena, Gate
from hdedge.export.publish.verdict import record_of
from hdedge.sim import seeds
from hdedge.sim.envs.batched import Episode
from hdedge.sim.rollouts.controllers import Controller

TRIALS = 2000
FULL_RETURN = 1000.0
EPISODE_STEPS = 400


@dataclass(frozen=True)
class Synthetic:
    """Stands in for a controller. Its episodes are drawn independently, so pairing by seed gains the gate nothing."""

    share: float = 1.0  # of the full return, in an episode with no fall
    noise: float = 0.0  # the standard deviation of that share
    falls: float = 0.0  # the chance of a fall in each episode

    def reset(self) -> None:
        """It has no state."""

    def act_batch(self, observations: np.ndarray) -> np.ndarray:
        raise TypeError("Its episodes are drawn, and not played.")

    @property
    def mean(self) -> float:
        return self.share * (1 - self.falls)

    def draw(self, count: int, rng: np.random.Generator) -> list[Episode]:
        fell = rng.random(count) < self.falls
        returns = np.where(fell, 0.0, FULL_RETURN * rng.normal(self.share, self.noise, count))
        return [
            Episode(total_reward=total, length=EPISODE_STEPS, failed=failed, unstable=False)
            for total, failed in zip(returns.tolist(), fell.tolist(), strict=True)
        ]


@dataclass(frozen=True)
class Rates:
    """The shares of trials with each outcome."""

    plain: float  # exit 0, and no warning
    warned: float  # exit 0, with a warning
    refused: float  # exit 1
    episodes: float  # the mean number that the student played


def synthetic_arena(teacher: Synthetic, rng: np.random.Generator) -> Arena:
    def play(controller: Controller, episode_seeds: Sequence[int]) -> list[Episode]:
        assert isinstance(controller, Synthetic)
        return controller.draw(len(episode_seeds), rng)

    return Arena(play=play, teacher=teacher, idle=Synthetic(share=0.0))


def simulate(student: Synthetic, teacher: Synthetic, trials: int, seed: int = 0) -> Rates:
    arena = synthetic_arena(teacher, np.random.default_rng(seed))
    results = [Gate(arena, seeds.GATE, Options()).test(student) for _ in range(trials)]
    passed = [result for result in results if result.passed]
    warned = [result for result in passed if record_of(result).warnings()]
    return Rates(
        plain=(len(passed) - len(warned)) / trials,
        warned=len(warned) / trials,
        refused=(trials - len(passed)) / trials,
        episodes=float(np.mean([result.episodes for result in results])),
    )


STEADY = Synthetic()
NOISY = Synthetic(noise=0.05)
VERY_NOISY = Synthetic(noise=0.2)
# Each case's student and teacher.
CASES = {
    "never falls": (STEADY, STEADY),
    "falls in 1%": (Synthetic(falls=0.01), STEADY),
    "falls in 3%": (Synthetic(falls=0.03), STEADY),
    "falls in 5%": (Synthetic(falls=0.05), STEADY),
    "falls in 7%": (Synthetic(falls=0.07), STEADY),
    "falls in 10%": (Synthetic(falls=0.1), STEADY),
    "falls in 20%": (Synthetic(falls=0.2), STEADY),
    "never falls; returns vary by 5%": (NOISY, NOISY),
    "falls in 1%; returns vary by 5%": (Synthetic(noise=0.05, falls=0.01), NOISY),
    "falls in 10%; returns vary by 5%": (Synthetic(noise=0.05, falls=0.1), NOISY),
    "scores 2% less; returns vary by 5%": (Synthetic(share=0.98, noise=0.05), NOISY),
    "scores 4% less; returns vary by 5%": (Synthetic(share=0.96, noise=0.05), NOISY),
    "scores 6% less; returns vary by 5%": (Synthetic(share=0.94, noise=0.05), NOISY),
    "never falls; returns vary by 20%": (VERY_NOISY, VERY_NOISY),
    "scores 10% less; returns vary by 20%": (Synthetic(share=0.9, noise=0.2), VERY_NOISY),
    "falls in 10%, as its teacher does": (Synthetic(falls=0.1), Synthetic(falls=0.1)),
    "falls in 80%, as its teacher does": (Synthetic(falls=0.8), Synthetic(falls=0.8)),
}


def main() -> None:
    from common import print_table

    trials = int(sys.argv[1]) if sys.argv[1:] else TRIALS
    rows = []
    for name, (student, teacher) in CASES.items():
        rates = simulate(student, teacher, trials)
        shares = [f"{share:.1%}" for share in (rates.plain, rates.warned, rates.refused)]
        rows.append([name, f"{student.mean / teacher.mean:.0%}", *shares, rates.episodes])
    print_table(["the student", "truly keeps", "passed", "passed with a warning", "refused", "episodes"], rows)


if __name__ == "__main__":
    main()
