"""What `adapt` wins back after the plant has changed, beside TD3 from scratch on the same steps.

    python benchmarks/adaptation.py [CASE[:SEED]...]

Every return is the mean of 20 episodes from seed 10000, which nothing else uses.
"""

import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import returns

from common import RESULTS, measured, print_table
from hdedge.sim import evaluate
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from hdedge.sim.rollouts.episodes import play_episode
from hdedge.train import train
from hdedge.workflows import adapt, export_adapted

PID_FILE = Path(__file__).parents[1] / "examples/pid_pendulum.py"
SEEDS = (3, 4, 5)
D = 128
EVAL_SEEDS = range(10_000, 10_020)


@dataclass(frozen=True)
class Case:
    base: str  # a case and seed of returns.py, or a controller
    env: str
    change: dict[str, Any]
    steps: int
    settings: dict[str, Any] = field(default_factory=dict)
    against_scratch: bool = False


WEAK = {"motor_gain": 0.8, "motor_offset": [0.25, -0.25] * 3}
CASES = {
    "weak-motors-a": Case("halfcheetah:6", "HalfCheetah-v5", WEAK, 50_000, {"updates_per_step": 2}, True),
    "weak-motors-b": Case("halfcheetah-b:100", "HalfCheetah-v5", WEAK, 50_000, {}, True),
    "heavy-pendulum": Case(
        "furuta:3", returns.FURUTA, {"hanging": True, "mass_scale": {"pendulum": 2}}, 30_000, {"gamma": 0.98}
    ),
    "pid": Case(f"{PID_FILE}:PID", f"{PID_FILE}:make", {}, 10_000, {"scale": 0.1}),
}


class OwnAction:
    """The base controller's action, which the task appends to each observation."""

    def reset(self) -> None:
        """The task resets the controller."""

    def act_batch(self, observations: Any) -> Any:
        return observations[:, -1:]


def base_of(case: Case) -> tuple[str | Path, float | None, float]:
    """The base, and its returns before and after the change."""
    name, _, seed = case.base.rpartition(":")
    if name not in returns.CASES:
        with Task(EnvSpec.named_by_user(case.env, {"base_controller": case.base})) as task:
            played = [play_episode(task, OwnAction(), seed).total_reward for seed in EVAL_SEEDS]
        return case.base, None, sum(played) / len(played)
    before = returns.result(name, int(seed))["return"]
    bundle = RESULTS / f"{name}-{seed}/bundle"
    return bundle, before, evaluate(bundle, env_args=case.change).return_mean


def adapted(case: Case, base: str | Path, seed: int, folder: Path) -> dict[str, Any]:
    options = {"env": case.env, "env_args": case.change, "steps": case.steps, "seed": seed, **case.settings}
    exported = export_adapted(adapt(base, out=folder / "run", **options).run, out=folder / "bundle", D=D, force=True)
    passed = exported.gate and exported.gate.passed
    return {"return": evaluate(exported.bundle).return_mean, "bytes": exported.bytes, "passed": passed}


def from_scratch(case: Case, seed: int, folder: Path) -> dict[str, Any]:
    """Its last float weights, with none of its steps spent on evaluation."""
    evaluation = {"eval_every": case.steps, "eval_seed": EVAL_SEEDS.start, "eval_episodes": len(EVAL_SEEDS)}
    options = {"env_args": case.change, "steps": case.steps, "seed": seed, "workers": 1, **evaluation}
    return {"return": train(case.env, algo="td3", out=folder, **options).final_return}


def main(arguments: list[str]) -> None:
    for argument in arguments or CASES:
        name, _, only_seed = argument.partition(":")
        case = CASES[name]
        rows = []
        base, before, after = base_of(case)
        for seed in [int(only_seed)] if only_seed else SEEDS:
            ours = measured(f"adapt-{name}-{seed}", partial(adapted, case, base, seed))
            scratch = case.against_scratch and measured(
                f"scratch-weak-motors-{seed}", partial(from_scratch, case, seed)
            )
            won = f"{(ours['return'] - after) / (before - after):.0%}" if before else ""
            gate = "passed" if ours["passed"] else "FAILED"
            rows.append([seed, ours["return"], won, gate, ours["bytes"], scratch["return"] if scratch else ""])
        print(
            f"{name}: base {before or after:,.0f}, changed {after:,.0f}, adapted {median(row[1] for row in rows):,.0f}"
        )
        print_table(["seed", "adapted", "won back", "gate", "bytes", "TD3 from scratch"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
