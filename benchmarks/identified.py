"""From a minute of a changed robot's log to a policy that works on it, beside `adapt` for the same minute.

    python benchmarks/identified.py STOCK [ROBOT...]

STOCK has furuta/bundle and balancer/bundle, made as their tutorials say. The robots are those of changed_robots.py.
`record` and `adapt` reach them only through `hdedge robot`, and `identify` gets the example's own model. A pendulum
is recorded with sweeps and steps, and a balancer under its stock policy. Each figure is the share of 100 episodes of
the robot that succeed, on seeds that nothing else uses.
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from changed_robots import EXAMPLES, ROBOTS, ChangedRobot

from common import measured, print_table
from hdedge.sim import evaluate

HDEDGE = [sys.executable, "-m", "hdedge.cli"]
SECONDS = 60
STEPS = SECONDS * 100
EPISODES = 100
ROBOT_SEED = 30_000
TRAINING = {"furuta": ["--config", EXAMPLES / "furuta/train.toml"], "balancer": []}
DIMENSIONS = {"furuta": 32, "balancer": 16}
ON_ROBOT = {"furuta": EXAMPLES / "furuta/task.py", "balancer": Path(__file__).parent / "balancer_on_robot.py"}
# A minute has few episodes, so adapt spends one on each evaluation. Its correction may take the whole range.
ADAPTING = ["--set", "gamma=0.98", "--set", "eval_episodes=1", "--set", "updates_per_step=2", "--set", "scale=1"]


def hdedge(*arguments: Any) -> dict[str, Any]:
    """Enter is pressed for each question of a task's reset."""
    command = [*HDEDGE, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, input="\n" * STEPS, stdout=subprocess.PIPE, text=True, check=True).stdout)


def env_flags(robot: ChangedRobot, folder: Path) -> list[str]:
    env, args = robot.build(folder / "robot")
    return ["--env", env, *(f"--env-arg={name}={json.dumps(value)}" for name, value in args.items())]


@contextmanager
def on_port(robot: ChangedRobot, folder: Path) -> Iterator[list[Any]]:
    """Gives the flags that reach it."""
    port = folder / "port"
    flags = [*env_flags(robot, folder), "--link", str(port), "--seed", str(ROBOT_SEED), "--timeout-ms", "60000"]
    with subprocess.Popen([*HDEDGE, "robot", *flags], stdout=subprocess.DEVNULL) as process:
        try:
            while not port.exists() and process.poll() is None:
                time.sleep(0.1)
            yield ["--port", port, "--env", ON_ROBOT[robot.example], "--arm"]
        finally:
            process.terminate()


def played(bundle: Path, robot: ChangedRobot, folder: Path) -> dict[str, Any]:
    env, args = robot.build(folder / "robot")
    result = evaluate(bundle, env, env_args=args, episodes=EPISODES)
    return {"successes": 1 - result.failure_rate, "return": result.return_mean, "tracking": result.tracking_error}


def recorded(stock: Path, robot: ChangedRobot, folder: Path) -> dict[str, Any]:
    policy = [stock] if robot.example == "balancer" else []
    with on_port(robot, folder) as port:
        return hdedge("record", *policy, *port, "--seconds", SECONDS, "--out", folder / "log.csv")


def identified(log: str, robot: ChangedRobot, folder: Path) -> dict[str, Any]:
    return hdedge("identify", log, "--env", f"{EXAMPLES / robot.example}/task.py:make", "--out", folder / "fit")


def trained(task: str, robot: ChangedRobot, folder: Path) -> dict[str, Any]:
    hdedge("train", task, *TRAINING[robot.example], "--workers", 1, "--out", folder / "run")
    flags = ["--D", DIMENSIONS[robot.example], "--workers", 1, "--force"]
    exported = hdedge("export", folder / "run", *flags, "--out", folder / "bundle")
    return played(folder / "bundle", robot, folder) | {"passed": exported["gate"]["passed"]}


def adapted(stock: Path, robot: ChangedRobot, folder: Path) -> dict[str, Any]:
    with on_port(robot, folder) as port:
        hdedge("adapt", stock, *port, "--steps", STEPS, *ADAPTING, "--out", folder / "run")
    hdedge("export", folder / "run", "--workers", 1, "--force", "--out", folder / "bundle")
    return played(folder / "bundle", robot, folder)


def row_of(name: str, stocks: Path) -> list[Any]:
    robot = ROBOTS[name]
    stock = stocks / robot.example / "bundle"
    before = measured(f"identified-{name}-stock", partial(played, stock, robot))
    log = measured(f"identified-{name}-record", partial(recorded, stock, robot))
    fit = measured(f"identified-{name}-fit", partial(identified, log["log"], robot))
    after = measured(f"identified-{name}-train", partial(trained, fit["task"], robot))
    beside = measured(f"identified-{name}-adapt", partial(adapted, stock, robot))
    figures = [f"{each['successes']:.0%} ({each['return']:,.0f})" for each in (before, beside, after)]
    return [name, log["episodes"], *figures, "passed" if after["passed"] else "FAILED"]


if __name__ == "__main__":
    rows = [row_of(name, Path(sys.argv[1])) for name in sys.argv[2:] or ROBOTS]
    print_table(["robot", "episodes in the log", "stock (return)", "adapt", "identify and train", "gate"], rows)
