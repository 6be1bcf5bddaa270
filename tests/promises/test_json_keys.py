"""Each command's `--json` has every key that it had in the release."""

import json
import shutil
from pathlib import Path

import pytest

from support.adapting import CONTROLLER, QUICK_FLAGS, SERVO
from support.boards import background, interrupt, require_board, simulated_robot, wait_until
from support.commands import hdedge_json
from support.surface import losses

ROOT = Path(__file__).parents[2]
RECORD = ROOT / "tests/data/release-1/json-keys.json"


def keys_of(value):
    """A list stands for its first entry."""
    if isinstance(value, list):
        return keys_of(value[0]) if value else {}
    return {key: keys_of(each) for key, each in value.items()} if isinstance(value, dict) else {}


@pytest.fixture
def check(tmp_path):
    def compare(name, result):
        assert losses(json.loads(RECORD.read_text())[name], keys_of(result)) == []

    def run_and_compare(name, *arguments, **options):
        compare(name, result := hdedge_json(*arguments, cwd=tmp_path, **options))
        return result

    run_and_compare.result = compare
    return run_and_compare


def test_training_and_export(check, pendulum_run, tmp_path):
    check("new", "new", ROOT / "examples/furuta/furuta.xml", "--out", "robot")
    check("train chain", "train", "--steps", 600, "--D", 8, "--set", "prune_to=4", "--workers", 1, "--out", "chain")
    check("inspect run", "inspect", pendulum_run)
    check("export", "export", pendulum_run, "--D", 16, "--out", "bundle")
    check.result("report.json", json.loads((tmp_path / "bundle/report.json").read_text()))
    check("export failed", "export", pendulum_run, "--D", 4, "--rounds", 0, "--min-return", 2000, status=1)
    check("report", "report", "bundle", "--out", "page.html")


def test_a_policy_in_simulation(check, pendulum_bundle, tmp_path):
    require_board("native")
    bundle = shutil.copytree(pendulum_bundle, tmp_path / "bundle")
    check("inspect", "inspect", bundle)
    check("eval", "eval", bundle, "--episodes", 2)
    check("stress", "eval", bundle, "--stress", "--episodes", 2, "--env-arg", "max_episode_steps=60")
    check("run", "run", bundle, "--hz", 0, "--steps", 20)
    check("bench", "bench", bundle, "--calls", 20)
    check("hil", "hil", bundle, "--episodes", 1, "--max-latency-ms", 10_000)


def test_a_policy_on_a_robot(check, pendulum_bundle, tmp_path):
    require_board("native")
    on_robot = (pendulum_bundle, "--port", tmp_path / "robot")
    with simulated_robot(tmp_path / "robot") as robot:
        check("doctor", "doctor", *on_robot)
        check("dry run", "run", *on_robot, "--dry-run", "--steps", 5)
        check("run on robot", "run", *on_robot, "--arm", "--steps", 20)
        check("monitor", "monitor", "--port", tmp_path / "robot", "--steps", 3)
        check.result("robot", interrupt(robot))


def test_adapting(check, tmp_path):
    require_board("native")
    check("adapt", "adapt", CONTROLLER, "--env", SERVO, "--steps", 300, *QUICK_FLAGS, "--out", "run")
    check("export adapted", "export", "run", "--D", 8, "--force", "--out", "bundle")
    with background("robot", "--env", SERVO, "--link", tmp_path / "robot", "--timeout-ms", 60_000):
        wait_until((tmp_path / "robot").exists)
        on_robot = ("--port", tmp_path / "robot", "--arm", "--force", "--env-arg", f"base_controller={CONTROLLER}")
        check("eval on robot", "eval", "bundle", "--env", SERVO, "--episodes", 2, *on_robot)


def test_sweep(check):
    check("sweep", "sweep", SERVO, "--seeds", 1, "--steps", "4k", "--set", "gamma=0.8", "--D", 8, "--out", "sweep")
