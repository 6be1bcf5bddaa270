"""From an MJCF model to a task."""

import subprocess
import sys
from pathlib import Path

import gymnasium.envs.mujoco
import numpy as np
import pytest

from hdedge.runtime import InputError, Stuck
from hdedge.runtime.control.task import TaskJudge
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from hdedge.train import train
from hdedge.workflows import new_task
from hdedge.workflows.adaptation.task_file import TaskFile
from support.commands import hdedge, hdedge_json

MODELS = sorted((Path(gymnasium.envs.mujoco.__file__).parent / "assets").glob("*.xml"))
ARM = """<mujoco>{head}<worldbody><body><joint name="elbow"/><geom size="0.1" pos="0.2 0 0"/><site name="imu"/></body>
</worldbody><actuator>{actuator}</actuator><sensor>{sensors}</sensor></mujoco>"""
MOTOR = '<motor name="drive" joint="elbow" ctrlrange="-2 2"/>'

HAND = """<mujoco><default><geom size="0.1" contype="0"/><general ctrlrange="-1 1"/></default><worldbody>
<body><joint name="elbow"/><geom/><site name="imu"/><body><joint name="wrist" axis="1 0 0"/><geom/>
<body><joint name="left"/><geom/></body><body><joint name="right"/><geom/></body>
<body><joint name="gripper"/><geom/></body><body><joint name="loose"/><geom/></body></body></body></worldbody>
<tendon><fixed name="pair"><joint joint="left" coef="1"/><joint joint="right" coef="-1"/></fixed></tendon>
<actuator><motor joint="elbow"/><pid joint="wrist" velrange="-1 1"/><motor name="pinch" tendon="pair"/>
<position joint="gripper"/></actuator>
<sensor><gyro name="gyro" site="imu"/><jointpos name="encoder" joint="elbow"/></sensor></mujoco>"""


def write_arm(folder, head="", actuator=MOTOR, sensors=""):
    folder.mkdir(exist_ok=True)
    (folder / "arm.xml").write_text(ARM.format(head=head, actuator=actuator, sensors=sensors))
    return folder / "arm.xml"


@pytest.mark.parametrize("model", MODELS, ids=lambda path: path.stem)
def test_every_model_of_gymnasium_becomes_a_task_that_trains(model, tmp_path):
    made = new_task(model, tmp_path)
    result = train(f"{made.task}:make", steps=512, D=16, envs=1, workers=1, eval_episodes=1, out=tmp_path / "run")
    assert result.steps == 512 and 0 < result.return_mean <= 500
    assert any("free or a ball" in note for note in made.notes) == ('type="free"' in model.read_text())


def test_sensors_are_the_channels_and_names_stay_text(tmp_path):
    sensors = '<jointpos name="it\'s &quot;{x}" joint="elbow"/><gyro name="gyro" site="imu"/>'
    servo = '<position name="grip" joint="elbow" ctrlrange="0.1 1"/>'
    made = hdedge_json("new", write_arm(tmp_path, sensors=sensors, actuator=MOTOR + servo), "--out", tmp_path / "task")
    with Task(EnvSpec(f"{made['task']}:make")) as task:
        channels = [(channel.name, channel.unit) for channel in task.interface.observations]
        assert channels == [("it's \"{x}", "rad"), ("gyro.x", "rad/s"), ("gyro.y", "rad/s"), ("gyro.z", "rad/s")]
        assert [channel.safe for channel in task.interface.actions] == [0, "hold"] and task.interface.hz == 50
        task.reset(0)
        assert task.step(np.ones(2, np.float32)).observation[0] == np.float32(task.env.data.qpos[0])
    assert "left alone" in hdedge("new", tmp_path / "arm.xml", "--out", tmp_path / "task", status=2).stderr


def test_the_reward_serves_a_robot_with_no_mujoco(tmp_path):
    made = new_task(write_arm(tmp_path), tmp_path / "task")
    script = (
        "import sys; sys.modules.update(mujoco=None, gymnasium=None)\n"
        "from hdedge.workflows.adaptation.task_file import TaskFile\n"
        "print(TaskFile(sys.argv[1]).reward({'elbow.pos': 0.0}, {}))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, f"{made.task}:make"], text=True) == "1.0\n"


@pytest.fixture
def hand(tmp_path):
    (tmp_path / "hand.xml").write_text(HAND)
    return new_task(tmp_path / "hand.xml", tmp_path / "task")


def without(made, *names):
    """A copy of the task with these lines deleted from OBSERVE."""
    lines = made.task.read_text().splitlines(keepends=True)
    edited = made.task.with_name("edited.py")
    edited.write_text("".join(line for line in lines if not line.startswith(tuple(f"    {n!r},  #" for n in names))))
    return f"{edited}:make"


def test_a_model_with_sensors_keeps_its_driven_joints(hand):
    sensors = ["gyro.x", "gyro.y", "gyro.z", "encoder"]
    positions = ["wrist.pos", "left.pos", "right.pos", "gripper.pos"]
    assert hand.observations == sensors + positions + [name.replace("pos", "vel") for name in positions]
    assert hand.actions == ["elbow", "wrist.pos", "wrist.vel", "pinch", "gripper"]
    (note,) = hand.notes
    assert "add 'loose.pos' and 'loose.vel' to OBSERVE" in note
    with Task(EnvSpec(f"{hand.task}:make")) as task:
        assert task.interface.names == (hand.observations, hand.actions)
        assert [channel.safe for channel in task.interface.actions] == [0, "hold", 0, 0, "hold"]
        assert task.interface.trips == (
            Stuck("encoder", "elbow", seconds=1),
            Stuck("wrist.pos", "wrist.pos", seconds=1),
        )


@pytest.mark.parametrize("deleted", [["encoder"], ["encoder", "wrist.pos", "left.pos", "right.pos", "gripper.pos"]])
def test_the_reward_does_not_depend_on_what_is_observed(hand, deleted):
    def rewards(name):
        with Task(EnvSpec(name)) as task:
            task.reset(0)
            return task.interface, [task.step(np.full(5, 0.5, np.float32)).reward for _ in range(10)]

    _, expected = rewards(f"{hand.task}:make")
    interface, found = rewards(without(hand, *deleted))
    assert found == expected and 0 < found[-1] < 0.9
    assert interface.names[0] == [name for name in hand.observations if name not in deleted]

    judge = TaskJudge(TaskFile(without(hand, *deleted)).task_on(None), interface)
    with pytest.raises(InputError, match="asks for 'encoder'"):
        judge.rehearse(np.zeros(len(interface.observations), np.float32))


def test_the_reward_is_the_same_on_arrays_and_on_floats(hand):
    reward = TaskFile(f"{hand.task}:make").reward
    rows = np.random.default_rng(0).normal(size=(4, len(hand.observations)))
    on_floats = [reward(dict(zip(hand.observations, row.tolist(), strict=True)), {}) for row in rows]
    assert reward(dict(zip(hand.observations, rows.T, strict=True)), {}) == pytest.approx(on_floats)
    assert len(set(on_floats)) == 4


def test_includes_and_meshes_come_along(tmp_path):
    (tmp_path / "robot/meshes").mkdir(parents=True)
    (tmp_path / "robot/meshes/link.obj").write_text(
        "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    )
    (tmp_path / "robot/parts.xml").write_text('<mujoco><asset><mesh file="link.obj"/></asset></mujoco>')
    model = write_arm(tmp_path / "robot", head='<compiler meshdir="meshes"/><include file="parts.xml"/>')
    made = new_task(model, tmp_path / "task")
    (tmp_path / "robot").rename(tmp_path / "moved")
    with Task(EnvSpec(f"{made.task}:make")) as task:
        assert task.env.model.nmesh == 1


@pytest.mark.parametrize(
    ("actuator", "message"),
    [
        ("", "no <actuator>"),
        ('<motor name="drive" joint="elbow"/>', "'drive' has no ctrlrange"),
        ('<position name="drive" joint="elbow" ctrlrange="-90 90"/>', "'drive'.*looks like degrees"),
        ('<motor name="drive" joint="knee" ctrlrange="-1 1"/>', "'knee'.*drive"),
    ],
)
def test_faults_in_the_model_name_the_element(actuator, message, tmp_path):
    with pytest.raises(InputError, match=message):
        new_task(write_arm(tmp_path, actuator=actuator), tmp_path / "task")
    assert not (tmp_path / "task").exists()
