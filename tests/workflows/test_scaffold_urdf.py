"""From a URDF to an MJCF model."""

import mujoco
import numpy as np
import pytest

from hdedge.runtime import InputError
from hdedge.sim import MujocoTask
from hdedge.sim.envs.make import make_env
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.mjcf.controls import start_state
from hdedge.sim.mjcf.model import load_model
from hdedge.workflows import new_task
from support import urdfs
from support.urdfs import INERTIA, joint, link, robot, rod

HALF_SIZES = [0.01, 0.02, 0.05]


@pytest.fixture
def convert(tmp_path):
    def converted(text, path="robot.urdf", out="task", **options):
        urdf = tmp_path / path
        urdf.parent.mkdir(parents=True, exist_ok=True)
        urdf.write_bytes(text if isinstance(text, bytes) else text.encode())
        made = new_task(urdf, tmp_path / out, **options)
        return load_model(made.model), " ".join(made.notes)

    return converted


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def settled(model):
    data = start_state(model)
    mujoco.mj_step(model, data, 200)
    return data


def mesh_sizes(model):
    return [sorted(size) for size in model.geom_size[model.geom_type == mujoco.mjtGeom.mjGEOM_MESH].round(4).tolist()]


@pytest.mark.parametrize(
    ("servo", "stall_torque", "top_speed"), [("sts3215", 3.35, 5.43), ("XL330", 0.482, 11.5)], ids=["sts", "xl"]
)
def test_a_preset_gives_servos_their_torque_and_top_speed(convert, tmp_path, servo, stall_torque, top_speed):
    """The speed is (kt V / R - dry friction) / (kt² / R + viscous friction), from BAM's figures."""
    model, notes = convert(urdfs.arm(), servo=servo)
    assert "BAM" in notes and "guessed" not in notes
    convert(urdfs.arm(), out="guessed")
    from_mjcf = new_task(tmp_path / "guessed/robot.xml", tmp_path / "again", servo=servo)
    for each in (model, load_model(from_mjcf.model)):
        data = start_state(each)
        data.ctrl[0] = 2
        mujoco.mj_step(each, data, 35 if servo == "sts3215" else 18)
        assert data.actuator_force[0] == pytest.approx(stall_torque, rel=0.01)
        assert 0.75 * top_speed < data.qvel[0] < top_speed
        mujoco.mj_step(each, data, 400)
        assert abs(data.qpos[0] - 2) < 0.03 and abs(data.qvel[0]) < 0.05


def test_a_preset_needs_a_position_servo(convert):
    with pytest.raises(InputError, match="has none"):
        convert(urdfs.two_wheeler(), servo="xl330")


def test_an_arm_gets_servos_from_its_limits_and_holds_its_pose(convert, tmp_path):
    model, notes = convert(urdfs.arm())
    assert [model.actuator(index).name for index in range(model.nu)] == ["pan", "lift", "elbow", "pinch"]
    assert (model.actuator_ctrlrange == [-2, 2]).all() and (model.jnt_actfrcrange == [-2, 2]).all()
    assert "fixed, as the URDF says" in notes and "mimic other joints, and have no motors: 'pinch2'" in notes
    data = start_state(model)
    data.ctrl[:] = 0.5
    mujoco.mj_step(model, data, 200)
    assert data.qpos == pytest.approx([0.5, 0.5, 0.5, 0.5, -0.5], abs=0.03)
    assert '<position name="lift"' in (tmp_path / "task/robot.xml").read_text()
    assert (tmp_path / "robot.urdf").read_text() == urdfs.arm()


def test_a_quadruped_stands_on_the_floor_with_bent_knees(convert):
    model, notes = convert(urdfs.quadruped())
    assert "free, since the robot has legs" in notes and "no effort for 'hip0'" in notes
    assert model.nsensordata == 6 and (np.abs(model.key_qpos[0, 7:]) > 0.5).all()
    data = settled(model)
    assert data.qpos[:7] == pytest.approx(model.key_qpos[0, :7], abs=0.02)
    assert data.sensor("accel").data == pytest.approx([0, 0, 9.81], abs=0.3)
    assert {model.body(model.geom_bodyid[geom]).name for geom in data.contact.geom2} == {f"shin{n}" for n in range(4)}


def test_wheels_get_speed_servos_and_casters_none(convert):
    model, notes = convert(urdfs.rover())
    assert [model.actuator(index).name for index in range(model.nu)] == ["left", "right"] and "has wheels" in notes
    data = settled(model)
    data.ctrl[:] = 5
    mujoco.mj_step(model, data, 200)
    assert data.qvel[0] == pytest.approx(5 * 0.04, rel=0.1)


@pytest.mark.parametrize(
    ("text", "base", "is_free"),
    [
        (rod(), None, False),
        (rod(), "free", True),
        (urdfs.arm(), "free", True),
        (urdfs.quadruped(), "fixed", False),
        (rod('<link name="world"/>', joint("loose", "world", "base", "floating")), None, True),
        (urdfs.two_wheeler(joint("stand", "world", "body", "fixed")), None, False),
    ],
    ids=range(6),
)
def test_the_base_is_guessed_or_given(convert, text, base, is_free):
    model, _ = convert(text, base=base)
    assert (model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE) == is_free
    assert (start_state(model).contact.dist > -1e-3).all()


@pytest.mark.parametrize(
    "name",
    [
        "package://bot/meshes/rod.stl",
        "package://its_old_name/meshes/rod.stl",
        "package://other/parts/my rod.STL",
        "file://{}/elsewhere/my%20rod.stl",
        "file:///home/someone/ws/src/bot/meshes/rod.stl",
        "../meshes/rod.stl",
        "..\\meshes\\rod.stl",
        "$(find bot)/meshes/rod.stl",
        "rod.stl",
    ],
)
def test_a_mesh_is_found_and_comes_along(convert, tmp_path, name):
    for path in ("src/bot/meshes/rod.stl", "src/other/parts/my rod.STL", "elsewhere/my rod.stl"):
        write(tmp_path / path, urdfs.binary_stl(HALF_SIZES))
    convert(rod(shape=f'<mesh filename="{name.format(tmp_path)}"/>'), "src/bot/urdf/robot.urdf")
    for folder in ("task", "src", "elsewhere"):
        (tmp_path / folder).rename(tmp_path / f"moved {folder}")
    assert mesh_sizes(make_env(EnvSpec(f"{tmp_path}/moved task/task.py:make")).model) == [HALF_SIZES] * 2


@pytest.mark.parametrize(("name", "content"), [("a.stl", urdfs.text_stl), ("a.dae", urdfs.collada_in_millimetres)])
def test_other_formats_are_converted(convert, tmp_path, name, content):
    write(tmp_path / name, content(HALF_SIZES))
    assert mesh_sizes(convert(rod(shape=f'<mesh filename="{name}"/>'))[0]) == [HALF_SIZES] * 2


def test_meshes_of_one_name_or_two_scales_stay_apart(convert, tmp_path):
    write(tmp_path / "a/part.stl", urdfs.binary_stl([0.01] * 3))
    write(tmp_path / "b/part.stl", urdfs.binary_stl([0.02] * 3))
    shapes = ['<mesh filename="b/part.stl"/>', '<mesh filename="b/part.stl" scale="2 -2 2"/>']
    parts = [link(f"l{n}", shape) + joint(f"j{n}", "rod", f"l{n}") for n, shape in enumerate(shapes)]
    model, _ = convert(rod(*parts, shape='<mesh filename="a/part.stl"/>'))
    assert [size[0] for size in mesh_sizes(model)] == [0.01, 0.01, 0.02, 0.02, 0.04, 0.04]


@pytest.mark.parametrize(("content", "said"), [(None, "not found"), (b"version https://git-lfs", "could not be read")])
def test_a_lost_mesh_becomes_a_box(convert, tmp_path, content, said):
    if content:
        write(tmp_path / "rod.stl", content)
    model, notes = convert(rod(shape='<mesh filename="rod.stl"/>'))
    assert f"{said}, and are left out: 'rod.stl'" in notes and "'rod' are boxes" in notes
    assert model.nmesh == 0 and model.body("rod").geomnum == 1


def test_a_wheel_that_is_a_mesh_rolls_as_a_cylinder(convert, tmp_path):
    write(tmp_path / "wheel.stl", urdfs.binary_stl([0.04, 0.04, 0.01]))
    model, _ = convert(urdfs.two_wheeler(wheel='<mesh filename="wheel.stl"/>'))
    (tyre,) = np.flatnonzero((model.geom_bodyid == model.body("left").id) & (model.geom_contype > 0))
    assert model.geom_type[tyre] == mujoco.mjtGeom.mjGEOM_CYLINDER and model.geom_size[tyre, 0] == 0.04
    assert np.abs(start_state(model).geom_xmat[tyre, 5]) == pytest.approx(1)


@pytest.mark.parametrize(
    "inertia",
    [
        "",
        INERTIA.format(0),
        INERTIA.format(1),
        INERTIA.format(-1e-4),
        '<inertia ixx="1e-5" iyy="1e-5" izz="9e-5"/>',
        '<inertia ixx="1e-5" iyy="1e-5" izz="1e-5" ixy="5e-5" ixz="0" iyz="0"/>',
    ],
)
def test_a_doubtful_inertia_becomes_that_of_the_shape(convert, inertia):
    model, notes = convert(rod(inertial=f'<inertial><mass value="0.12"/>{inertia}</inertial>'))
    assert "inertias of 'rod' are" in notes and model.body("rod").mass == 0.12
    assert model.body("rod").inertia == pytest.approx([1.04e-4, 1.04e-4, 8e-6])


def test_a_sound_inertia_is_kept_with_its_axes(convert):
    inertia = '<inertia ixx="3e-5" iyy="4e-5" izz="5e-5" ixy="1e-5" ixz="0" iyz="0"/>'
    model, notes = convert(
        rod(inertial=f'<inertial><origin rpy="0 0 1.5707963"/><mass value="0.1"/>{inertia}</inertial>')
    )
    axes = start_state(model).body("rod").ximat.reshape(3, 3)
    expected = np.array([[4, -1, 0], [-1, 3, 0], [0, 0, 5]]) * 1e-5
    assert axes @ np.diag(model.body("rod").inertia) @ axes.T == pytest.approx(expected, abs=1e-9)
    assert "inertia" not in notes


def test_only_a_moving_link_with_no_mass_gets_one(convert):
    model, notes = convert(rod(link("cover", inertial=""), joint("screw", "base", "cover", "fixed"), inertial=""))
    assert "masses of 'rod' are" in notes and model.body_mass.tolist() == [0, 0.5, 0.02]


@pytest.mark.parametrize(
    ("kind", "limit", "high"),
    [
        ("continuous", "", np.pi),
        ("revolute", "", np.pi),
        ("revolute", '<limit lower="0" upper="0" effort="0" velocity="0"/>', np.pi),
        ("revolute", '<limit lower="1" upper="-1" effort="-1" velocity="1"/>', np.pi),
        ("revolute", '<limit lower="-1e16" upper="1e16" effort="1e9" velocity="1e9"/>', np.pi),
        ("revolute", '<limit lower="0.5" upper="1" effort="1" velocity="1"/>', 1),
        ("revolute", '<limit lower="-inf" upper="inf" effort="inf" velocity="inf"/>', np.pi),
        ("prismatic", "", 0.1),
    ],
)
def test_any_limits_give_a_servo_that_holds_still(convert, kind, limit, high):
    hinge = joint("j", "base", "rod", kind, xyz="0 0 0.1", more=limit)
    model, _ = convert(robot(link("base"), link("rod", xyz="0.02 0 0"), hinge))
    assert model.actuator_ctrlrange[0, 1] == pytest.approx(high, rel=0.1)
    data = settled(model)
    assert data.qpos == pytest.approx(model.key_qpos[0], abs=0.04) and abs(data.qvel[0]) < 0.01


SAVED = {
    "a BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "CRLF after a blank line": lambda text: ("\n" + text).replace("\n", "\r\n"),
    "dashes in a comment": lambda text: text.replace("<robot", "<!-- a -- b <mujoco> -->\n<robot"),
    "an undeclared prefix": lambda text: text.replace("</robot>", "<gazebo><sensor:camera/></gazebo></robot>"),
    "xacro's namespace": lambda text: text.replace("<robot", '<robot xmlns:xacro="http://ros.org/wiki/xacro"'),
    "an actuator": lambda text: text.replace("</robot>", '<actuator><motor joint="elbow"/></actuator></robot>'),
}


@pytest.mark.parametrize("how", SAVED)
def test_however_it_is_saved_the_model_is_the_same(convert, tmp_path, how):
    convert(rod(), out="clean")
    convert(SAVED[how](rod()))
    assert (tmp_path / "task/robot.xml").read_text() == (tmp_path / "clean/robot.xml").read_text()


def test_a_urdf_named_xml_is_not_overwritten(convert, tmp_path):
    assert convert(rod(), "robot.xml", out=".")[0].nu == 1
    assert (tmp_path / "robot.xml").read_text() == rod()
    write(tmp_path / "task/other.xml", b"mine")
    with pytest.raises(InputError, match="left alone"):
        convert(rod(), "other.urdf")
    assert [path.name for path in (tmp_path / "task").iterdir()] == ["other.xml"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (rod('<xacro:include filename="a.xacro"/>'), r"xacro \S+robot.urdf -o \S+robot.expanded.urdf"),
        (rod(xyz="0 0 ${length}"), "Xacro macros"),
        (rod()[:-30], "not well-formed XML.* line 5"),
        ("", "not well-formed"),
        (robot(), "has 0 links"),
        (robot(link("a")), "nothing to drive"),
        (rod(joint("j", "rod", "hand")), "'j' names the link 'hand'"),
        (rod(joint("j", "rod", "base")), "'j' closes a loop"),
        (rod(link("spare")), "'base', 'spare'"),
        (rod(xyz="0,1 0 0"), "the link 'rod' has <origin xyz='0,1 0 0'>"),
        (rod().replace("revolute", "hinge"), "cannot read the URDF.*joint type"),
    ],
    ids=range(11),
)
def test_faults_name_their_cause_and_leave_nothing(convert, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        convert(text)
    assert not (tmp_path / "task").exists()


def test_a_urdf_in_place_of_a_task_or_an_mjcf_gets_the_command(tmp_path):
    path = tmp_path / "robot.urdf"
    path.write_text(rod())
    for name in (str(path), f"{path}:make"):
        with pytest.raises(InputError, match=f"not a task.*hdedge new {path} --out"):
            make_env(EnvSpec(name))
    with pytest.raises(InputError, match=f"is a URDF.*MJCF.*hdedge new {path} --out"):
        MujocoTask(path, lambda observation, action: 0)
