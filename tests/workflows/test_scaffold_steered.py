"""The tasks that `hdedge new` writes for driving and reaching."""

import shlex

import mujoco
import numpy as np
import pytest
from mujoco import minimize

from hdedge.runtime import InputError
from hdedge.runtime.interface.trip_checker import TripChecker
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from hdedge.sim.mjcf.controls import start_state
from hdedge.sim.mjcf.model import load_model
from hdedge.train import train
from hdedge.workflows import new_task
from support import urdfs
from support.commands import hdedge_json

CART = """<mujoco><compiler texturedir="looks"/><asset><mesh name="ball" file="parts/ball.obj"/></asset><worldbody>
<body pos="0 0 1"><geom type="box" size=".1 .05 .01"/><site name="chip"/>{wheels}</body></worldbody>
<actuator><motor joint="w0" ctrlrange="-1 1"/><motor joint="w1" ctrlrange="-1 1"/></actuator>
<sensor><gyro name="rate" site="chip"/><accelerometer name="speed" site="chip"/></sensor></mujoco>"""
CART_WHEEL = '<body pos="{} {} -.02"><joint name="w{}" axis="0 1 0"/><geom type="mesh" mesh="ball"/></body>'


def make(folder, text, task, name="robot.urdf", **options):
    (folder / name).write_text(text)
    return new_task(folder / name, folder / "task", task=task, **options)


def task_of(made, **args):
    return Task(EnvSpec(f"{made.task}:make", args))


@pytest.mark.parametrize(
    ("text", "task", "set_points"),
    [
        (urdfs.arm(), "reach", ["x", "y", "z"]),
        (urdfs.two_wheeler(), "drive", ["speed", "turn"]),
        (urdfs.quadruped(), "drive", ["speed", "turn"]),
        (urdfs.quadruped(), "hold", []),
    ],
    ids=["arm", "two wheels", "four legs", "four legs hold"],
)
def test_each_kind_trains_as_it_is_on_what_a_robot_measures(tmp_path, text, task, set_points):
    made = make(tmp_path, text, task)
    with task_of(made) as simulated:
        interface = simulated.interface
    assert interface.names == (made.observations + set_points, made.actions) and made.set_points == set_points
    assert all(name.startswith(("gyro.", "accel.")) or name[:-4] in made.actions for name in made.observations)
    assert interface.trips and all(action.safe in ("hold", 0) for action in interface.actions)
    result = train(f"{made.task}:make", steps=512, D=16, envs=4, workers=1, eval_episodes=1, out=tmp_path / "run")
    assert result.return_mean > 0


def test_every_target_can_be_reached_within_the_spans_and_then_succeeds(tmp_path):
    made = make(tmp_path, urdfs.arm(), "reach")
    model = load_model(made.model)
    data = start_state(model)
    assert data.site("tip").xpos == pytest.approx(data.site("tool0").xpos, abs=1e-4)
    with task_of(made, push=0) as task:
        set_points = task.interface.set_points
        low, high = np.array([(action.low, action.high) for action in task.interface.actions]).T
        assert all(each.stale == "hold" and each.high - each.low > 0.05 for each in set_points)
        assert high[3] - low[3] < 0.1  # the gripper has no part in it

        def misses(poses, target):
            found = []
            for pose in poses.T:
                data.qpos[:4] = pose
                mujoco.mj_kinematics(model, data)
                found.append(data.site("tip").xpos - target)
            return np.array(found).T

        for seed, sides in enumerate(np.ndindex(2, 2, 2)):
            target = np.array([(each.low, each.high)[side] for each, side in zip(set_points, sides, strict=True)])
            home = model.key_qpos[0, :4]
            pose, _ = minimize.least_squares(home, lambda x, at=target: misses(x, at), [low, high], verbose=0)
            task.steer(dict(zip("xyz", target, strict=True)))
            action = pose if seed else home
            task.reset(seed)
            while not (outcome := task.step(action)).ended:
                pass
            assert outcome.info["is_success"] == bool(seed)


def test_a_flat_arm_is_steered_in_its_plane(tmp_path):
    hand = urdfs.link("hand", xyz="0 0 0.05") + urdfs.joint("wrist", "rod", "hand", xyz="0 0 0.12")
    assert make(tmp_path, urdfs.rod(hand), "reach").set_points == ["x", "z"]


def test_driving_as_told_earns_more_than_standing_still(tmp_path):
    with task_of(make(tmp_path, urdfs.rover(), "drive"), push=0) as task:

        def play(left, right):
            task.steer({"speed": 0.2, "turn": 1.0})
            task.reset(0)
            while not (outcome := task.step(np.array([left, right]))).ended:
                pass
            return outcome.episode

        driven, still = play(3, 7), play(0, 0)
    assert driven.tracking_error["speed"] < 0.03 and driven.tracking_error["turn"] < 0.3
    assert driven.total_reward > 1.5 * still.total_reward


@pytest.mark.parametrize("rpy", ["0 0 0", "3.14159 0 3.14159", "1.5708 0 0", "0 1.5708 0"])
def test_a_fall_trips_however_the_imu_is_mounted(tmp_path, rpy):
    imu = '<link name="imu_link"/>' + urdfs.joint("mount", "body", "imu_link", "fixed", rpy=rpy)
    with task_of(make(tmp_path, urdfs.two_wheeler(imu), "drive")) as task:
        checker = TripChecker(task.interface)
        task.reset(0)
        tilts = []
        for _ in range(100):
            observation = task.env.step(np.zeros(2))[0]
            tilts.append(np.arccos(task.env.data.site("centre").xmat[8]))
            if checker.check(observation, np.zeros(2)):
                break
    assert 0.6 < tilts[-1] < 1.2


def test_names_stay_text_and_the_printed_commands_run(tmp_path):
    text = urdfs.two_wheeler().replace('"left"', '"it\'s {0} &quot;ü/\\"').replace('"right"', '"turn"')
    (tmp_path / "my robot.urdf").write_text(text.replace('"body"', '"centre"'), encoding="utf-8")
    made = hdedge_json("new", tmp_path / "my robot.urdf", "--out", tmp_path / "my task", "--task", "drive")
    assert made["actions"] == ["it's {0} \"ü/\\", "turn"]
    train_command, export_command = map(shlex.split, made["commands"])
    trained = hdedge_json(*train_command[1:], "--steps", "512", "--workers", "1", "--set", "eval_episodes=1")
    assert export_command[:3] == ["hdedge", "export", trained["run"]]


def write_cart(folder):
    turns = np.random.default_rng(0).normal(size=(600, 3))
    ball = mujoco.MjSpec()
    ball.add_mesh(name="ball", uservert=(0.03 * turns / np.linalg.norm(turns, axis=1)[:, None]).ravel())
    mesh = ball.compile()
    lines = [f"v {x} {y} {z}" for x, y, z in mesh.mesh_vert] + [f"f {a} {b} {c}" for a, b, c in mesh.mesh_face + 1]
    (folder / "parts").mkdir()
    (folder / "parts/ball.obj").write_text("\n".join(lines))
    places = [(0.08, 0.09), (0.08, -0.09), (-0.08, 0.09), (-0.08, -0.09)]
    return CART.format(wheels="".join(CART_WHEEL.format(x, y, n) for n, (x, y) in enumerate(places)))


@pytest.mark.parametrize("kind", ["drive", "hold"])
def test_an_mjcf_keeps_its_file_and_its_imu_and_gets_simple_contacts(tmp_path, kind):
    text = write_cart(tmp_path)
    made = make(tmp_path, text, kind, "cart.xml")
    assert (tmp_path / "cart.xml").read_text() == text and "hulls of 32" in " ".join(made.notes)
    assert made.observations[:6] == [f"{sensor}.{axis}" for sensor in ("rate", "speed") for axis in "xyz"]
    (tmp_path / "parts").rename(tmp_path / "gone")
    with task_of(made) as task:
        model = task.env.model
        task.reset(0)
        assert not any(task.step(np.zeros(2)).ended for _ in range(20))
        assert model.mesh_graph[0] == 32 and not model.geom_conaffinity[model.geom_dataid >= 0].any()
        assert (task.env.data.ncon >= 4) == (kind == "drive")


@pytest.mark.parametrize(
    ("task", "base", "message"),
    [
        ("drive", None, "no driven wheels or legs.*--task reach"),
        ("drive", "fixed", "needs a free base"),
        ("reach", "free", "needs a fixed base"),
        ("walk", None, "no task 'walk'"),
    ],
)
def test_a_task_that_does_not_suit_is_refused(tmp_path, task, base, message):
    with pytest.raises(InputError, match=message):
        make(tmp_path, urdfs.arm(), task, base=base)
    assert not (tmp_path / "task").exists()
