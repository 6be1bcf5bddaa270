"""The main job from end to end, on the smallest task."""

from collections.abc import Callable
from dataclasses import dataclass

from ..export import ExportResult, export
from ..runtime.files import StrPath
from ..runtime.policy import load_policy
from ..sim import SimRun, run_in_sim
from ..sim.envs.spec import DEFAULT_ENV
from ..train import TrainResult, train

DEMO_STEPS = 30_000
DEMO_HZ = 500  # twenty times the task's own rate, so that its 40 s episode takes 2 s


@dataclass(frozen=True)
class DemoResult:
    """What each of the three stages gave."""

    trained: TrainResult
    exported: ExportResult
    ran: SimRun
    backend: str  # the one that ran the policy


def demo(*, out: StrPath | None = None, seed: int = 0, progress: Callable[[str], None] | None = None) -> DemoResult:
    """Train InvertedPendulum-v5, export it at D=64, and run one episode of the integer policy against MuJoCo."""
    say = progress or (lambda _: None)
    say(f"1/3 Training {DEFAULT_ENV} for {DEMO_STEPS:,} steps")
    trained = train(DEFAULT_ENV, steps=DEMO_STEPS, seed=seed, out=out, progress=progress is not None)
    if trained.interrupted:
        raise KeyboardInterrupt
    say("2/3 Exporting at D=64")
    exported = export(trained.run, D=64, progress=progress)
    say(f"3/3 Running the integer policy against MuJoCo at {DEMO_HZ} Hz")
    policy = load_policy(exported.bundle)
    return DemoResult(trained=trained, exported=exported, ran=run_in_sim(policy, hz=DEMO_HZ), backend=policy.backend)
