"""Released firmware and hosts talk to today's."""

import json
import subprocess
from pathlib import Path

from hdedge.firmware_bridge import run_on_robot
from hdedge.firmware_bridge.virtual.board import VirtualBoard
from hdedge.firmware_bridge.wire.frames import FrameReader, encode_frame
from hdedge.runtime import load_policy
from support.boards import interrupt, require_board, robot_interface, served, simulated_robot, wait_until
from support.commands import hdedge_json
from support.models import random_policy, steered

# What the release's firmware answered to each type of message, on a fake clock: microseconds, sent, received.
EXCHANGES = json.loads((Path(__file__).parents[1] / "data/release-1/frames.json").read_text())
_GREETING_FLAGS_AT = 28


def contents(frames):
    """A later board may set more flags in its greeting, which released hosts ignore."""
    found = FrameReader().feed(frames)
    for content in found:
        if content[:3] == b"\x80\x01\x00":
            content[_GREETING_FLAGS_AT] &= 3
    return found


def test_released_frames_decode_and_encode_to_the_same_bytes():
    for _, *both in EXCHANGES["host"] + EXCHANGES["board"]:
        for frames in map(bytes.fromhex, both):
            assert b"".join(encode_frame(bytes(content)) for content in FrameReader().feed(frames)) == frames


def test_the_firmware_answers_released_requests_as_the_release_did():
    require_board("native")
    policy = bytes.fromhex(EXCHANGES["policy"])
    for wiring, options in {"host": {}, "board": {"policy": policy, "policy_ram_bytes": 4096}}.items():
        board = VirtualBoard(robot_interface(), **options)
        for time_us, sent, received in EXCHANGES[wiring]:
            board.time_us.value = time_us
            assert contents(board.poll(bytes.fromhex(sent))) == contents(bytes.fromhex(received)), (wiring, time_us)


def test_the_released_host_drives_todays_firmware_with_todays_policy(released_hdedge, pendulum_bundle, tmp_path):
    require_board("native")
    with simulated_robot(tmp_path / "robot") as robot:
        run = ("run", pendulum_bundle, "--port", tmp_path / "robot", "--arm", "--steps", 1000)
        assert hdedge_json(*run, command=released_hdedge)["backend"] == "numpy"  # only the release has no C here
        assert interrupt(robot)["returns"] == [1000]


def test_the_released_host_watches_a_board_that_has_set_points(released_hdedge):
    require_board("native")
    policy = random_policy(steered(robot_interface()))
    with served(policy.interface, lockstep=False, policy=policy.data, policy_ram_bytes=4096) as board:
        assert hdedge_json("monitor", "--port", board.port, "--steps", 3, command=released_hdedge)["steps"] == 3


def test_todays_host_drives_the_released_firmware(released_hdedge, pendulum_bundle, tmp_path):
    require_board("native")
    with_set_points = random_policy(steered(load_policy(pendulum_bundle).interface))
    port = tmp_path / "robot"
    command = [*released_hdedge, "robot", "--link", port, "--timeout-ms", "60000", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as robot:
        try:
            wait_until(lambda: port.exists() or robot.poll() is not None)
            assert hdedge_json("run", pendulum_bundle, "--port", port, "--arm", "--steps", 1000)["steps"] == 1000
            assert run_on_robot(with_set_points, str(port), arm=True, steps=2, set_points={"speed": 1}).loop.steps == 2
            assert interrupt(robot)["returns"] == [1000]
        finally:
            robot.kill()
