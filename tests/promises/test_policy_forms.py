"""The release opens each policy that it would run rightly, and refuses the rest. Later forms keep their bits too."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hdedge.export.publish.onnx_writer import to_onnx
from hdedge.runtime import Clock, FrontEnd, Gravity, LastAction, OutOfRange, Policy, Reading, load_policy
from hdedge.runtime.format.policy_file import encode
from hdedge.runtime.interface.trip_checker import TripChecker
from support.boards import require_board, robot_interface, served
from support.models import random_policy, servo_interface, steered, wheel_policy

FORMS = Path(__file__).parents[1] / "data/forms"
ACT = """
import json
from hdedge.runtime import InputError, load_policy
for path in sys.argv[1:]:
    try:
        print(json.dumps(load_policy(path).act_batch([[0.5, 1], [-1, 2]]).tolist()))
    except InputError as error:
        print(json.dumps(str(error)))
"""


def test_the_release_gives_the_same_actions_or_asks_for_an_upgrade(released_python, tmp_path):
    remembering = FrontEnd([Reading("elbow.pos"), LastAction("elbow")])
    interfaces = {
        "no rest": robot_interface(2, 2),
        "a rest that no feature reads": servo_interface(),
        "REST": servo_interface(front_end=remembering),
        "TRIP": replace(robot_interface(2, 2), trips=[OutOfRange(Reading("obs0"), -1, 1)]),
        "SETP": steered(robot_interface(2, 2)),
        "gravity": replace(robot_interface(2, 2), front_end=FrontEnd([Gravity(["obs0"] * 3, ["obs1"] * 3)])),
        "clock": replace(robot_interface(2, 2), front_end=FrontEnd([Clock(2)])),
        "steps": robot_interface(2, 2).with_action_steps({"action0": 0.1}),
    }
    policies = {name: random_policy(interface, 8) for name, interface in interfaces.items()}
    for name, policy in policies.items():
        (tmp_path / f"{name}.hde").write_bytes(policy.data)
    paths = [tmp_path / f"{name}.hde" for name in policies]
    lines = subprocess.run([*released_python, ACT, *paths], capture_output=True, check=True).stdout.splitlines()
    for (name, policy), line in zip(policies.items(), lines, strict=True):
        if name.isupper():
            assert f"needs the section '{name}'" in json.loads(line)
        elif name in ("gravity", "clock", "steps"):
            assert "kind of feature that this version does not know" in json.loads(line)
        else:
            assert json.loads(line) == policy.act_batch([[0.5, 1], [-1, 2]]).tolist()


def test_a_released_onnx_file_bears_a_lost_sample(released_python, tmp_path):
    wheel = wheel_policy(speed=6500, wrap=65536)
    (tmp_path / "policy.hde").write_bytes(wheel.data)
    write = (
        "from hdedge.export.onnx_writer import to_onnx; from hdedge.runtime import load_policy;"
        "open('policy.onnx', 'wb').write(to_onnx(load_policy('.')))"
    )
    subprocess.run([*released_python, write], cwd=tmp_path, check=True)
    assert (tmp_path / "policy.onnx").read_bytes() != to_onnx(wheel)
    policy = load_policy(tmp_path, "onnx")
    policy.act([0])
    np.testing.assert_allclose([policy.act([65]), policy.act([195], 2), policy.act([260])], 0.1, atol=0.01)


def test_the_released_host_survives_a_trip_that_it_does_not_know(released_hdedge, tmp_path):
    require_board("native")
    (tmp_path / "policy.hde").write_bytes(random_policy(robot_interface()).data)
    interface = replace(robot_interface(), trips=[OutOfRange(Reading("obs0"), 1, 2)])
    with served(interface) as board:
        run = [*released_hdedge, "run", tmp_path / "policy.hde", "--port", board.port, "--arm", "--steps", "5"]
        done = subprocess.run(run, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "for reason 9" in done.stdout + done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("backend", ["c", "numpy"])
@pytest.mark.parametrize("name", ["rest-skippable", "rest", "trips", "walking"])
def test_a_stored_form_gives_the_same_actions_and_trips(name, backend):
    stored = json.loads((FORMS / f"{name}.json").read_text())
    policy = Policy((FORMS / f"{name}.hde").read_bytes(), backend)
    assert policy.interface.to_json() == stored["interface"] and encode(policy.model) == policy.data
    checker = TripChecker(policy.interface)
    for observation, elapsed, action, tripped in stored["steps"]:
        assert policy.act(observation, elapsed).tolist() == action
        assert bool(checker.check(observation, action, elapsed)) == tripped
