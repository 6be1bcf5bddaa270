"""robot.toml, as it was stored and as people type it."""

from dataclasses import replace
from pathlib import Path

import pytest

from hdedge.firmware_bridge.buses.robot_file import Motor, read_robot_file, write_robot_file
from hdedge.runtime import InputError
from support.servo_buses import ARM_FILE, write_robot_toml

STORED = Path(__file__).parents[1] / "data" / "robot-v1.toml"


def test_the_stored_file_opens_whole_and_is_written_back_alike(tmp_path):
    robot = read_robot_file(STORED)
    assert (robot.bus, robot.baud, robot.hz, robot.timeout_ms) == ("feetech", 1_000_000, 50, 200)
    assert robot.motors == (
        Motor("elbow", id=3, zero=2048, sign=-1, range=(900, 3100), homing_offset=-70, safe="off", slew=4),
        Motor("left.hip", id=4, zero=2000, sign=1, safe=0.5, slew=2.5, max_temperature=55),
    )
    assert robot.sources[0].reference == f"{STORED.parent.resolve() / 'imu.py'}:Imu"
    assert robot.sources[0].args == {"address": 104, "axes": ["x", "y"]}
    copy = replace(robot, path=tmp_path / "robot.toml")
    write_robot_file(copy)
    assert read_robot_file(copy.path) == copy


def test_a_file_from_notepad_is_the_same_file(tmp_path):
    path = write_robot_toml(tmp_path)
    clean = read_robot_file(path)
    path.write_bytes(ARM_FILE.replace("\n", "\r\n").replace("2048", "2048.0").encode("utf-8-sig"))
    assert read_robot_file(path) == clean
    path.write_bytes(ARM_FILE.encode("utf-16"))
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_robot_file(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sign = -1", "sing = -1", "unknown key 'sing'. Did you mean 'sign'"),
        ("sign = -1", "", r"\[motors.elbow\] has no sign"),
        ("sign = -1", "sign = 0", "must be 1 or -1"),
        ("sign = -1", "sign = true", "must be 1 or -1"),
        ("zero = 1900", "zero = nan", "a count such as 2048"),
        ("zero = 1900", "zero = 1900\nrange = [-1.5, 1.5]", "in counts"),
        ("id = 7", "id = 3", "gives id 3 to 'shoulder' and 'elbow'"),
        ("id = 7", "id = 254", "from 0 to 252"),
        ("motors.elbow", "motors.left.elbow", "Quote a name that has a dot"),
        ("motors.elbow", "motor.elbow", "Did you mean 'motors'"),
        ("[motors.shoulder]", "version = 2\n[motors.shoulder]", "needs a newer hdedge"),
        ("[motors.shoulder]", "[sources.imu]\n[motors.shoulder]", "must name a class"),
        ("id = 7", "id: 7", "line 7"),
    ],
)
def test_a_mistake_is_named(old, new, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_robot_file(write_robot_toml(tmp_path, ARM_FILE.replace(old, new)))
