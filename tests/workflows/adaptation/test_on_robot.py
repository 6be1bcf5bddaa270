"""`eval --port` and `adapt` on the real firmware, with a clock that the test moves."""

import json
import shlex
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

from hdedge.common.adaptation.journal import Journal
from hdedge.firmware_bridge.wire.protocol import State
from hdedge.runtime import FrontEnd, InputError, LastAction
from hdedge.runtime.control.log import read_log
from hdedge.workflows import adapt, evaluate_on_robot
from support.boards import require_board, served
from support.commands import hdedge
from support.models import random_policy
from support.robots import WHEEL, BoardOnFakeClock, saved, wheel_policy

TASK = "MAX_EPISODE_STEPS = 10\ndef reward(observation, action): return 1.0\n"
# It takes each episode and learns nothing, which is all that the control process needs.
IDLE_LEARNER = """import sys
from hdedge.common.adaptation.packet import pack, receive
from hdedge.common.pipes import send
taken = 0
while (message := receive(sys.stdin.buffer)) is not None:
    taken = message.get("number", -1) + 1
    send(sys.stdout.buffer, pack({"taken": taken, "weights": None, "settings": {}}))
"""
LEARNER = shlex.join([sys.executable, "-c", IDLE_LEARNER])


@pytest.fixture(autouse=True)
def host_compiler():
    require_board("native")


def task_file(folder, more=""):
    (folder / "task.py").write_text(TASK + more)
    return str(folder / "task.py")


def turn(board):
    board.readings[0] += 10


def stop_after(episodes):
    def on_status(status):
        if status.episodes == episodes:
            raise KeyboardInterrupt

    return on_status


@pytest.mark.parametrize(
    ("functions", "failure_rate"),
    [
        ("", 0),
        ("def succeeded(observation): return False", 1),
        ("def terminated(observation): return True", 1),
        ("def terminated(observation): return True\ndef succeeded(observation): return True", 0),
    ],
)
def test_success_is_judged_wherever_the_episode_ends(monkeypatch, tmp_path, functions, failure_rate):
    BoardOnFakeClock(monkeypatch, WHEEL)
    result = evaluate_on_robot(wheel_policy(), "port", arm=True, env=task_file(tmp_path, functions), episodes=2)
    assert result.failure_rate == failure_rate


def test_what_the_simulation_is_given_under_other_names_judges_the_robot_too(monkeypatch, tmp_path):
    text = (
        "def score(observation, action): return 2.0\n"
        "def arrived(observation): return False\n"
        "def make(): return MujocoTask('model.xml', score, succeeded=arrived, max_episode_steps=7)\n"
    )
    (tmp_path / "named.py").write_text(text)
    (tmp_path / "inline.py").write_text(text.replace("=arrived", "=lambda observation: False"))
    BoardOnFakeClock(monkeypatch, WHEEL)
    result = evaluate_on_robot(wheel_policy(), "port", arm=True, env=str(tmp_path / "named.py"), episodes=1)
    assert (result.failure_rate, result.returns) == (1, [14])
    with pytest.warns(UserWarning, match="`succeeded` is made inside a function"):
        evaluate_on_robot(wheel_policy(), "port", arm=True, env=str(tmp_path / "inline.py"), episodes=1)


def test_functions_for_arrays_serve_a_robot(monkeypatch, tmp_path):
    functions = (
        "import numpy as np\n"
        "def reward(observation, action): return np.stack([observation['encoder']] * 2, axis=1).sum(axis=1)\n"
        "def terminated(observation): return ~(observation['encoder'] < 40)\n"
        "def make(): return MujocoTask('wheel.xml', reward, terminated, batched=True)\n"
    )
    BoardOnFakeClock(monkeypatch, WHEEL, turn)
    result = evaluate_on_robot(wheel_policy(), "port", arm=True, env=task_file(tmp_path, functions), episodes=1)
    assert (result.returns, result.lengths) == ([2 * (20 + 30 + 40)], [3])


def test_a_task_that_needs_what_the_robot_cannot_measure_is_refused_before_arming(monkeypatch, tmp_path):
    line = BoardOnFakeClock(monkeypatch, WHEEL)
    env = task_file(tmp_path, "def succeeded(observation): return observation['up.z'] > 0")
    with pytest.raises(InputError, match=r"up\.z"):
        evaluate_on_robot(wheel_policy(), "port", arm=True, env=env)
    assert line.board.status.episode == 0


def test_ctrl_c_in_eval_reports_the_episodes_that_had_ended(tmp_path):
    reset = (
        "import os, signal\nresets = []\n"
        "def reset(robot):\n    resets.append(1)\n    if len(resets) == 3: os.kill(os.getpid(), signal.SIGINT)\n"
    )
    with served(WHEEL) as board:
        options = ("--port", board.port, "--arm", "--env", task_file(tmp_path, reset), "--json")
        result = json.loads(hdedge("eval", saved(wheel_policy(), tmp_path), *options, status=130).stdout)
        assert board.board.status.state == State.DISARMED
    assert result["returns"] == [10, 10] and result["interrupted"]


def test_eval_and_adapt_use_the_time_that_passed(monkeypatch, tmp_path):
    BoardOnFakeClock(monkeypatch, WHEEL, turn, loses=lambda count: count % 7 == 4)
    options = {"port": "port", "arm": True, "env": task_file(tmp_path)}
    evaluate_on_robot(wheel_policy(), episodes=1, log=tmp_path / "eval.csv", **options)
    log = read_log(tmp_path / "eval.csv")
    assert np.diff(log["time_s"]).max() == pytest.approx(0.02) and np.abs(log["action:motor"][1:]).max() < 0.01
    result = adapt(wheel_policy(), out=tmp_path / "run", learner=LEARNER, on_status=stop_after(1), **options)
    [episode] = Journal(result.run)
    assert episode.gaps.any() and episode.inputs[1:, 0] == pytest.approx(1)


def test_adapt_remembers_the_applied_action_and_a_resume_keeps_the_limit(monkeypatch, tmp_path):
    policy = random_policy(replace(WHEEL, front_end=FrontEnd([LastAction("motor")])))
    BoardOnFakeClock(monkeypatch, WHEEL)
    run = tmp_path / "run"

    def reach(episodes, **options):
        log = tmp_path / f"{episodes}.csv"
        adapt(port="port", arm=True, learner=LEARNER, on_status=stop_after(episodes), log=log, **options)
        return np.abs(read_log(log)["applied:motor"]).max()

    assert reach(1, base=policy, env=task_file(tmp_path), out=run, limit=0.01) == pytest.approx(0.01)
    [episode] = Journal(run)
    assert np.abs(episode.inputs[:, 0]).max() == pytest.approx(0.01, abs=1e-6)
    assert reach(2, resume=run) == pytest.approx(0.01)
    assert reach(3, resume=run, limit=0.02) == reach(4, resume=run) == pytest.approx(0.02)
    assert reach(5, resume=run, limit=1.0) > 0.03

    released = json.loads((run / "adapt.json").read_text())
    del released["limit"]
    (run / "adapt.json").write_text(json.dumps(released))
    with pytest.warns(UserWarning, match="did not record its --limit"):
        reach(6, resume=run)


def test_a_copied_project_goes_on_with_its_own_task(monkeypatch, tmp_path):
    BoardOnFakeClock(monkeypatch, WHEEL)
    (tmp_path / "first").mkdir()
    options = {"port": "port", "arm": True, "learner": LEARNER}
    env = task_file(tmp_path / "first")
    adapt(wheel_policy(), env=env, out=tmp_path / "first/run", on_status=stop_after(1), **options)
    copy = shutil.copytree(tmp_path / "first", tmp_path / "copy")
    with pytest.raises(InputError, match=r"copy/task\.py.*not named before"):
        adapt(resume=copy / "run", **options)
