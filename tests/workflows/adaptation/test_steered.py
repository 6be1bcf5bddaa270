"""`eval --port`, `adapt` and `SerialRobotEnv` on a task with set-points."""

from pathlib import Path

import numpy as np
import pytest

from hdedge.common.adaptation.journal import Journal
from hdedge.export import export
from hdedge.firmware_bridge.gym_env import SerialRobotEnv
from hdedge.runtime import InputError, load_policy
from hdedge.runtime.control.log import read_log
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from hdedge.workflows import adapt, evaluate_on_robot
from support import steering
from support.adapting import PLAIN_HDEDGE, QUICK
from support.boards import require_board, served
from support.commands import hdedge_json
from support.models import random_policy
from support.robots import BoardOnFakeClock, saved
from support.steering import CART, CART_ENV, STEERED

POLICY = random_policy(STEERED, dimensions=8)
TASK = steering.__file__
DRAWN = "will be drawn: speed from -0.5 to 0.5, turn from -2 to 2"
REPOSITORY = Path(__file__).parents[3]


@pytest.fixture(autouse=True)
def host_compiler():
    require_board("native")


def roll(board):
    """At 0.25 a second, whatever the motor does."""
    board.readings[0] += 2**-8 * 0.64


def task_file(folder, text):
    (folder / "task.py").write_text("MAX_EPISODE_STEPS = 50\n" + text)
    return str(folder / "task.py")


def test_eval_draws_the_set_points_that_the_simulation_would_and_judges_each_action_by_its_own(monkeypatch, tmp_path):
    BoardOnFakeClock(monkeypatch, CART, on_tick=roll)
    text = "SET_POINT_SECONDS = 0.1\ndef reward(observation, action): return observation['speed']"
    with pytest.warns(UserWarning, match=DRAWN):
        options = {"env": task_file(tmp_path, text), "episodes": 1, "log": tmp_path / "log.csv"}
        result = evaluate_on_robot(POLICY, "port", arm=True, **options)
    log = read_log(tmp_path / "log.csv")
    on_robot = np.transpose([log[f"obs:{each.name}"] for each in STEERED.set_points]).astype(np.float32)
    with Task(EnvSpec(CART_ENV)) as task:
        simulated = [task.reset(0), *(task.step(np.zeros(1)).observation for _ in range(49))]
    assert on_robot.tolist() == np.array(simulated)[:, 1:].tolist() and len(set(log["obs:speed"])) > 2
    assert result.returns == pytest.approx([log["obs:speed"].sum()])
    assert result.tracking_error == {"speed": pytest.approx(np.abs(log["obs:speed"] - 0.25).mean(), abs=1e-4)}


def test_eval_on_the_plain_install_takes_fixed_set_points_features_and_batched_terms(tmp_path):
    text = """def reward(observation, action):
    return {"told": observation["speed"][:1], "still": 1 - abs(observation["place.velocity"])}
def make():
    return MujocoTask(batched=True, draw_set_points=lambda model, data, rng: {})
"""
    with served(CART) as board:
        on_robot = ("--port", board.port, "--arm", "--env", task_file(tmp_path, text), "--episodes", 2)
        arguments = ("eval", saved(POLICY, tmp_path), *on_robot, "--set-point", "speed=0.25")
        result = hdedge_json(*arguments, command=PLAIN_HDEDGE)
    assert result["returns"] == [62.5, 62.5] and result["tracking_error"] == {"speed": 0.25}


DRAW_IN_A_SIMULATION = """from support.steering import Cart
class make(Cart):
    def draw_set_points(self, rng): return {"speed": 0.125}"""


@pytest.mark.parametrize("draw", ["def draw_set_points(rng): return {'speed': 0.125}", DRAW_IN_A_SIMULATION])
def test_a_tasks_own_draw_is_used(monkeypatch, tmp_path, draw):
    BoardOnFakeClock(monkeypatch, CART)
    text = f"{draw}\ndef reward(observation, action): return observation['speed']"
    with pytest.warns(UserWarning, match=DRAWN):
        result = evaluate_on_robot(POLICY, "port", arm=True, env=task_file(tmp_path, text), episodes=4)
    assert {6.25} <= set(result.returns) <= {0, 6.25}


@pytest.mark.parametrize("answer", ["observation['up.z']", "observation['place'] > 9 and observation['up.z']"])
def test_a_reward_that_needs_truth_is_refused_before_arming(monkeypatch, tmp_path, answer):
    line = BoardOnFakeClock(monkeypatch, CART)
    text = f"def reward(observation, action): return {answer}\ndef make(): return MujocoTask(truth=['up'])"
    with pytest.raises(InputError, match=r"asks for 'up\.z'"):
        adapt(POLICY, port="port", arm=True, env=task_file(tmp_path, text), set_points={"speed": 0}, out=tmp_path / "a")
    assert line.board.status.episode == 0 and not (tmp_path / "a").exists()


def test_truth_is_found_in_a_function_of_another_name_and_not_among_the_actions(monkeypatch, tmp_path):
    BoardOnFakeClock(monkeypatch, CART)
    text = """def score(seen, sent): return sent["motor"] + (seen["place"] > 9 and seen["up.z"])
def make(): return MujocoTask("cart.xml", score, truth=["up", "motor"])"""
    with pytest.raises(InputError, match=r"asks for 'up\.z', which"):
        evaluate_on_robot(POLICY, "port", arm=True, env=task_file(tmp_path, text))


def test_the_balancers_own_task_is_refused_with_a_remedy_and_the_guides_serves(monkeypatch, tmp_path):
    own = str(REPOSITORY / "examples/balancer/task.py")
    with Task(EnvSpec(f"{own}:make")) as task:
        policy = random_policy(task.interface, dimensions=8)
    line = BoardOnFakeClock(monkeypatch, policy.interface.with_set_points(()))
    line.board.readings[:] = [0, 0, 0, 0, 0, 8192, 0, 0]
    truth = "'chassis.angvel.z', 'chassis.up.x', 'chassis.up.z', 'chassis.vel.x'"
    with pytest.raises(InputError, match=f"(?s)asks for {truth}, which.*'tilt'.*--env; docs/adapt.md"):
        evaluate_on_robot(policy, "port", arm=True, env=own)
    assert line.board.status.episode == 0

    examples = (REPOSITORY / "docs/adapt.md").read_text().split("```")
    guide = next(text for text in examples if "left.velocity" in text).removeprefix("python")
    with pytest.warns(UserWarning, match="speed from -0.2 to 0.2, turn from -2 to 2"):
        options = {"env": task_file(tmp_path, guide), "episodes": 8, "log": tmp_path / "log.csv"}
        result = evaluate_on_robot(policy, "port", arm=True, **options)
    log = read_log(tmp_path / "log.csv")
    assert result.lengths == [50] * 8 and min(result.returns) > 0
    assert 0.05 < np.abs(log["obs:speed"]).max() <= 0.2 < np.abs(log["obs:turn"]).max()


def test_a_reward_may_use_truth_where_it_is_there(monkeypatch, tmp_path):
    BoardOnFakeClock(monkeypatch, CART)
    text = """def reward(observation, action): return observation["up.z"] if "up.z" in observation else 1
def make(): return MujocoTask(truth=["up.z"])"""
    options = {"env": task_file(tmp_path, text), "episodes": 1, "set_points": {"speed": 0}}
    assert evaluate_on_robot(POLICY, "port", arm=True, **options).returns == [50]


def test_a_steered_policy_adapts_in_simulation_and_exports(tmp_path):
    adapt(POLICY, env=CART_ENV, steps=1500, out=tmp_path / "run", **QUICK)
    assert len({float(entry.observations[0, 1]) for entry in Journal(tmp_path / "run")}) > 3
    bundle = export(tmp_path / "run", D=8, force=True, workers=1, max_episodes=4).bundle
    assert load_policy(bundle).interface.set_points == STEERED.set_points


def test_a_controller_adapts_on_a_robot_keeps_its_fixed_set_points_on_a_resume_and_exports(monkeypatch, tmp_path):
    BoardOnFakeClock(monkeypatch, CART, on_tick=roll)
    on_robot = {"port": "port", "arm": True}
    run = tmp_path / "run"
    adapt(f"{TASK}:follow", env=TASK, set_points={"speed": 0.5}, steps=1500, out=run, **on_robot, **QUICK)
    with pytest.raises(InputError, match="must go on as it began"):
        adapt(resume=run, steps=1600, set_points={"speed": 0.1}, **on_robot)
    with pytest.warns(UserWarning, match="will be fixed at speed=0.5"):
        adapt(resume=run, steps=1600, **on_robot)
    last = list(Journal(run))[-1]
    assert last.observations[-1, 1:].tolist() == [0.5, 0.25, 0.5, 0.25]
    assert last.rewards == pytest.approx(np.full(50, -0.25), abs=0.02)
    exported = load_policy(export(run, D=8, force=True).bundle)
    result = evaluate_on_robot(exported, env=TASK, base_controller=steering.follow, episodes=1, force=True, **on_robot)
    assert result.lengths == [50]


def test_a_gymnasium_robot_gets_set_points_and_features(monkeypatch):
    BoardOnFakeClock(monkeypatch, CART, on_tick=roll)
    speeds = iter([0.5, -0.5])
    env = SerialRobotEnv("port", steering.reward, expected=STEERED, set_points=lambda: {"speed": next(speeds)})
    env.arm()
    first, _ = env.reset()
    second, reward, *_ = env.step([0])
    env.close()
    assert env.observation_space.shape == (4,) and (first[1], second[1]) == (0.5, -0.5)
    assert reward == pytest.approx(-0.25, abs=1e-4)
