"""pid.py:PID in eval, run and export."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from hdedge.cli.main import main
from hdedge.export import export
from hdedge.runtime import InputError, Velocity, load_policy
from hdedge.runtime.control.log import read_log
from hdedge.sim import evaluate
from support import controllers
from support.adapting import PLAIN_HDEDGE
from support.boards import simulated_robot
from support.commands import hdedge_json

CART = f"{controllers.__file__}:make"
PD = f"{controllers.__file__}:PD"


def invoke(*arguments, status=0):
    result = CliRunner().invoke(main, [*map(str, arguments), "--json"])
    assert result.exit_code == status, result.output
    return result.stderr if status else json.loads(result.stdout)


def return_by_hand(seed):
    env = controllers.make()
    controller = controllers.PD()
    controller.reset()
    observation, _ = env.reset(seed=seed)
    total = 0.0
    for _ in range(controllers.MAX_EPISODE_STEPS):
        observation, reward, *_ = env.step(np.clip(controller(observation), -1, 1))
        total += reward
    return total


def assert_each_episode_is_the_controllers(path):
    log = read_log(path)
    controller = controllers.PD()
    assert log["episode"].max() > 0
    for episode in np.unique(log["episode"]):
        controller.reset()
        rows = log["episode"] == episode
        expected = [controller([place])[0] for place in log["obs:place"][rows]]
        assert log["action:motor"][rows] == pytest.approx(np.clip(expected, -1, 1), abs=1e-5)


@pytest.mark.parametrize("name", ["PD", "SHARED"])
def test_eval_plays_it_as_the_users_own_loop_would(name):
    found = invoke("eval", f"{controllers.__file__}:{name}", "--env", CART, "--episodes", 3, "--seed", 7)
    assert found["returns"] == pytest.approx([return_by_hand(seed) for seed in (7, 8, 9)], abs=1e-3)
    assert found["backend"] == "python"


def test_run_resets_it_for_each_episode(tmp_path):
    found = invoke("run", PD, "--env", CART, "--hz", 0, "--steps", 150, "--log", tmp_path / "log.csv")
    assert len(found["returns"]) == 2
    assert_each_episode_is_the_controllers(tmp_path / "log.csv")


def test_it_drives_a_robot_on_the_plain_install(tmp_path):
    port = ("--port", tmp_path / "port")
    with simulated_robot(tmp_path / "port", "--env", CART):
        assert invoke("run", PD, *port, "--dry-run", "--steps", 3)["steps"] == 3
        flags = ("--env", controllers.__file__, "--episodes", 2, "--arm", "--log", tmp_path / "eval.csv")
        played = hdedge_json("eval", PD, *port, *flags, command=PLAIN_HDEDGE)
        assert "not armed" in invoke("run", PD, *port, "--steps", 30, status=2)
        invoke("run", PD, *port, "--steps", 30, "--limit", 0.2, "--arm", "--log", tmp_path / "run.csv")
    assert played["returns"] == pytest.approx([return_by_hand(10_000), return_by_hand(10_001)], abs=1e-3)
    assert_each_episode_is_the_controllers(tmp_path / "eval.csv")
    assert np.abs(read_log(tmp_path / "run.csv")["applied:motor"]).max() == pytest.approx(0.2)


def test_export_gives_the_student_the_speeds_that_the_controller_works_out(tmp_path):
    result = export(PD, env=CART, D=8, rounds=0, out=tmp_path / "bundle")
    assert any(isinstance(each, Velocity) for each in load_policy(result.bundle).interface.front_end.features)
    by_hand = np.mean([return_by_hand(seed) for seed in range(10_000, 10_010)])
    assert evaluate(result.bundle, episodes=10).return_mean == pytest.approx(by_hand, rel=0.02)


@pytest.mark.parametrize(
    ("name", "env", "cause"),
    [
        (":PD", None, "Name one with --env"),
        ("", CART, "as in .*controllers.py:PID"),
        (":Pd", CART, "Did you mean 'PD'"),
        (":NeedsGains", CART, "no arguments"),
        (":two_numbers", CART, "must return 1 numbers"),
    ],
)
def test_mistakes_are_named(name, env, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(controllers.__file__ + name, env)


def test_options_for_policies_are_refused():
    assert "--stress is for an exported policy" in invoke("eval", PD, "--env", CART, "--stress", status=2)
