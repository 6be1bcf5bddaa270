"""A period of the whole firmware, from raw readings to the motor's value, beside the first release's.

    python benchmarks/firmware_step.py RELEASED_POLICY POLICY

Each is the rotary pendulum's policy as that version's tutorial makes it. Both play the readings of one episode of
POLICY. The counts are cycles on simavr's Uno, and instructions on Unicorn's Cortex-M0. The target is half.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from common import print_table
from hdedge.runtime import Policy, load_policy
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from support.firmware_steps import FULL_DUTY, STEPPED, build_with_robot, counting_robot, play  # noqa: E402
from support.release import unpack_release  # noqa: E402

STEPS = 300


def readings_of(policy: Policy) -> np.ndarray:
    with Task(EnvSpec(f"{ROOT}/examples/furuta/task.py:make", {"hanging": True})) as task:
        rows = [task.reset(seed=10_000)]
        while len(rows) < STEPS:
            rows.append(task.step(policy.act(rows[-1])).observation)
    return np.array(rows)


def counts_of(policy: Policy, board: str, rows: np.ndarray, release: list[str] | None) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        image = build_with_robot(policy, board, Path(folder), counting_robot(policy.interface), release)
        steps = play(STEPPED[board](image), rows, motors=1)
    policy.reset()
    expected = np.array([policy.act(row) for row in rows]) * FULL_DUTY
    assert np.abs(steps.duties - expected).max() <= 0.501, "the firmware tripped, or gave other actions"
    return steps.to_motor


def main() -> int:
    released, policy = map(load_policy, sys.argv[1:])
    rows = readings_of(policy)
    table = []
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        release = unpack_release(Path(folder))
        for board in STEPPED:
            before = counts_of(released, board, rows, release)
            for name, each in (("the release's", released), ("today's", policy)):
                after = counts_of(each, board, rows, None)
                worst = max(worst, after.mean() / before.mean())
                shares = [f"{after.mean() / before.mean():.1%}", f"{after.max() / before.max():.1%}"]
                table.append([board, name, before.mean(), after.mean(), float(after.max()), *shares])
    print_table(["board", "policy", "first release", "today", "its longest", "share", "of the longest"], table)
    return int(worst > 0.5)


if __name__ == "__main__":
    sys.exit(main())
