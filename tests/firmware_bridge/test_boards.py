"""Real firmware on each board's emulator."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from hdedge.firmware_bridge import LinkError, SerialRobot, Trip, TripError, monitor
from hdedge.firmware_bridge.codegen.boards import board_named
from hdedge.firmware_bridge.codegen.project_sources import data_header
from hdedge.firmware_bridge.codegen.toolchain import build_firmware, image_size
from hdedge.firmware_bridge.emulator import emulate, start_emulator
from hdedge.firmware_bridge.hil import run_hil
from hdedge.firmware_bridge.link import Link
from hdedge.firmware_bridge.project import write_sources
from hdedge.firmware_bridge.wire.protocol import Message, State
from hdedge.runtime import InputError, Policy, load_policy
from hdedge.runtime.format.policy_file import encode
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from support.boards import PATIENT_US, SAFE, require_board, robot_interface, served, wait_until
from support.commands import hdedge, hdedge_json
from support.envs import spec
from support.models import random_model, random_policy

ARM_PIN, STOP_PIN, OCR1AL = 7, 8, 0x88
PENDULUM = {"env": "InvertedPendulum-v5"}


def build_with(policy, board, folder, wiring, edits):
    """Build a project after making these replacements in its robot file."""
    require_board(board)
    target = board_named(board)
    write_sources(policy, target, folder)
    text = (folder / target.robot_file).read_text()
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    (folder / target.robot_file).write_text(text)
    return build_firmware(target, folder, wiring)


@pytest.mark.parametrize("board", ["native", "uno", "cortex-m0", "cortex-m4"])
def test_the_pendulum_scores_1000_through_the_serial_line(pendulum_bundle, board, tmp_path):
    require_board(board)
    assert load_policy(pendulum_bundle).model.base.dimensions == 64
    junit = tmp_path / "hil.xml"
    report = hdedge_json("hil", pendulum_bundle, "--board", board, "--max-latency-ms", 10_000, "--junit", junit)
    assert (report["steps"], report["return_mean"], report["mismatches"]) == (1000, 1000, 0)
    cases = ElementTree.parse(junit).findall("testsuite/testcase")
    assert [case.get("name") for case in cases] == ["return", "mismatches", "latency", "watchdog"]
    assert all(case.find("failure") is None for case in cases)


@pytest.mark.parametrize(("board", "bits"), [("uno", 16), ("cortex-m0", 32), ("cortex-m4", 8)])
def test_mixed_and_squashed_heads_match(board, bits):
    require_board(board)
    with Task(EnvSpec(spec("Switches"))) as task:
        policy = random_policy(task.interface, 16, bits, squash=True)
    report = run_hil(policy, board=board, env=spec("Switches"), episodes=10, max_latency_ms=10_000)
    assert (report.steps, report.mismatches, report.passed) == (100, 0, True)


def test_a_hopper_sized_policy_matches_on_the_uno_in_14_kb_of_flash_and_1_kb_of_ram(pendulum_bundle, tmp_path):
    with Task(EnvSpec("Hopper-v5")) as task:
        model = random_model(task.interface, dimensions=64, bits=8)
    policy = Policy(encode(replace(model, meta=load_policy(pendulum_bundle).model.meta)))  # metadata of the usual size
    image = build_with(policy, "uno", tmp_path, "policy_on_board", {"HDE_SAFE_UNDECLARED": "HDE_SAFE_OFF"})
    flash, static_ram = image_size(image)
    with start_emulator("uno", image) as uno:
        report = run_hil(policy, port=uno.port, env="Hopper-v5", episodes=4)
        assert report.passed and report.steps > 50 and report.mismatches == 0  # simavr's compute time is in cycles
        uno.run_for(60_000)
        uno.set_pin(ARM_PIN, False)
        uno.run_for(50_000)
        assert flash <= 14 * 1024 and static_ram + uno.stack_bytes() <= 1024


def test_the_unos_trimmed_loader_refuses_any_file_but_the_exported_one(pendulum_interface, tmp_path):
    require_board("uno")
    exported, other = (random_policy(pendulum_interface, 8, seed=seed) for seed in range(2))
    write_sources(exported, board_named("uno"), tmp_path)
    (tmp_path / "HdEdge/src/hde_policy_data.h").write_text(data_header(other))
    image = build_firmware(board_named("uno"), tmp_path, "policy_on_board")
    with start_emulator("uno", image) as uno, Link(uno.port) as link, pytest.raises(TripError, match="flashed policy"):
        link.request(Message.BEGIN_HIL, bytes(4))


@pytest.fixture(scope="module")
def uno_images(tmp_path_factory):
    """Motor 0 is PWM on pin 9. The first reading is the last action, and the second is pin 2."""
    policy, folder = (
        random_policy(robot_interface(2, 1, period_us=50_000), dimensions=16),
        tmp_path_factory.mktemp("uno"),
    )
    edits = {
        "const uint8_t ARM_PIN": "static float last;\nconst uint8_t ARM_PIN",
        "observation[0] = 0;": "observation[0] = last;",
        "observation[1] = 0;": "observation[1] = digitalRead(2);",
        "(void)value;": "last = value;\nanalogWrite(9, 128 + 100 * value);",
        "robot_timeout_us = 150000": "robot_timeout_us = 2000000",
    }
    on_host = build_with(policy, "uno", folder, "policy_on_host", edits)
    return policy, on_host, build_firmware(board_named("uno"), folder, "policy_on_board")


def test_the_host_drives_the_unos_sensor_and_motor_sketch(uno_images, tmp_path):
    policy, image, _ = uno_images
    (tmp_path / "policy.hde").write_bytes(policy.data)
    with start_emulator("uno", image) as uno:
        uno.set_pin(2, True)
        log = tmp_path / "log.csv"
        assert hdedge_json("run", tmp_path / "policy.hde", "--port", uno.port, "--arm", "--steps", 20, "--log", log)
        rows = np.loadtxt(log, delimiter=",", skiprows=1, dtype=np.float32)
        echoed = rows[1:, 5] == rows[:-1, 7]  # but for any step that a busy machine made late
        assert len(rows) == 20 and (rows[:, 6] == 1).all() and echoed.sum() >= 10 and len(set(rows[:, 7])) > 1
        assert uno.peek(OCR1AL) == 128 + 100 * SAFE

        with SerialRobot(uno.port) as robot:
            robot.arm()
            while robot.observe()[0] != -0.5:
                robot.act([-0.5])
            assert uno.peek(OCR1AL) == 78
            uno.run_for(200_000)
            assert uno.peek(OCR1AL) == 78
            uno.run_for(1_810_000)
            assert uno.peek(OCR1AL) == 128 + 100 * SAFE
            uno.run_for(10_000)
            with pytest.raises(TripError) as caught:
                robot.observe()
            assert caught.value.reason == Trip.SILENCE
            uno.process.kill()


def test_the_uno_runs_alone_on_its_own_timer_between_its_arm_and_stop_pins(uno_images):
    policy, _, image = uno_images
    with start_emulator("uno", image) as uno:
        uno.run_for(400_000)
        assert uno.peek(OCR1AL) == 128 + 100 * SAFE
        uno.set_pin(ARM_PIN, False)
        action = np.float32(SAFE)
        for _ in range(5):
            uno.run_for(50_000)
            action = policy.act(np.array([action, 0]))[0]
            assert uno.peek(OCR1AL) == int(128 + 100 * action)
        uno.set_pin(STOP_PIN, False)
        uno.run_for(1000)
        assert uno.peek(OCR1AL) == 128 + 100 * SAFE


@pytest.mark.parametrize("board", ["native", "uno", "cortex-m4"])  # QEMU's micro:bit has no watchdog
def test_the_hardware_watchdog_restarts_hung_firmware_disarmed(board, tmp_path):
    policy = random_policy(robot_interface(1, 1, period_us=50_000), dimensions=1)
    edits = {"(void)value;": "while (value == 1) *(volatile float *)&value = 1;", "= 150000": f"= {PATIENT_US}"}
    with start_emulator(board, build_with(policy, board, tmp_path, "policy_on_host", edits)) as emulator:
        with SerialRobot(emulator.port) as robot, pytest.raises(LinkError):
            robot.arm()
            while True:
                robot.observe()
                robot.act([1])
        with Link(emulator.port) as link:
            assert (link.status.state, link.status.episode) == (State.DISARMED, 0)


@pytest.mark.parametrize("board", ["native", "cortex-m0"])
def test_an_uploaded_policy_matches_bit_for_bit(board, pendulum_interface):
    require_board(board)
    flashed, new = random_policy(pendulum_interface, 8), random_policy(pendulum_interface, 100, bits=32, squash=True)
    with emulate(flashed, board) as emulator:
        with pytest.raises(InputError, match="--upload"):
            run_hil(new, port=emulator.port, **PENDULUM)
        report = run_hil(new, port=emulator.port, upload=True, episodes=10, max_latency_ms=10_000, **PENDULUM)
        assert report.passed and report.steps > 20
        assert monitor(emulator.port, steps=3).state == "disarmed"  # and on its own timer again


def test_the_arduino_library_works_through_serial_and_takes_uploads_when_given_ram(
    pendulum_interface, tmp_path, monkeypatch
):
    """These are the paths that other Arduino cores take."""
    monkeypatch.setenv("DEFINES", "-DHDE_SERIAL=Serial -DHDE_POLICY_RAM_BYTES=700")
    image = build_with(random_policy(pendulum_interface, 8), "uno", tmp_path, "policy_on_board", {})
    with start_emulator("uno", image) as uno:
        assert run_hil(random_policy(pendulum_interface, 16, seed=1), port=uno.port, upload=True, **PENDULUM).passed


def test_hil_fails_on_a_mismatch_a_low_return_and_a_dead_watchdog(pendulum_interface, monkeypatch):
    monkeypatch.setattr("hdedge.firmware_bridge.hil._LONGEST_WATCHDOG_WAIT_S", 0)
    monkeypatch.setattr("hdedge.firmware_bridge.hil.ANSWER_TIMEOUT_S", 0.2)
    policy = random_policy(pendulum_interface)
    exact = policy.act_batch
    policy.act_batch = lambda rows: np.nextafter(exact(rows), np.float32(9))
    with served(pendulum_interface, policy=policy.data, policy_ram_bytes=1024) as board:
        report = run_hil(policy, port=board.port, min_return=1000, **PENDULUM)
    assert report.mismatches == report.steps and not report.passed
    assert [check.name for check in report.checks if not check.passed] == ["return", "mismatches", "watchdog"]


def test_a_failed_check_is_exit_status_1_and_a_junit_failure(pendulum_bundle, tmp_path):
    junit = tmp_path / "hil.xml"
    limits = ("--min-return", 1001, "--max-latency-ms", 1e-6)
    done = hdedge("hil", pendulum_bundle, *limits, "--junit", junit, "--json", status=1)
    assert json.loads(done.stdout)["return_mean"] == 1000 and "latency" in done.stderr
    assert len(ElementTree.parse(junit).findall(".//failure")) == 2
    junit.write_text("my notes")
    assert "not a report" in hdedge("hil", pendulum_bundle, "--junit", junit, status=2).stderr
    assert junit.read_text() == "my notes"


def test_the_pytest_fixture_passes_and_fails_a_users_tests(pendulum_bundle, tmp_path):
    (tmp_path / "test_mine.py").write_text(
        f"def test_good(hdedge_hil):\n"
        f"    assert hdedge_hil({str(pendulum_bundle)!r}, max_latency_ms=1e4).steps == 1000\n"
        f"def test_bad(hdedge_hil):\n    hdedge_hil({str(pendulum_bundle)!r}, min_return=2000)\n"
    )
    with emulate(load_policy(pendulum_bundle)) as board:
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", f"--hdedge-port={board.port}"]
        output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
        with Link(board.port) as link:
            assert link.status.episode > 0  # it was this board
    assert "1 failed, 1 passed" in output and "FAIL  return" in output


def test_an_emulator_ends_with_the_program_that_started_it(policy, tmp_path):
    image = build_with(policy, "cortex-m4", tmp_path, "policy_on_host", {})
    script = (
        "import os, sys; from hdedge.firmware_bridge.emulator import start_emulator\n"
        "with start_emulator('cortex-m4', sys.argv[1]) as board: print(board.process.pid, flush=True); os._exit(0)"
    )
    stat = f"/proc/{int(subprocess.check_output([sys.executable, '-c', script, image]))}/cmdline"

    def has_ended():
        try:
            with open(stat, "rb") as file:
                return os.fsencode(image) not in file.read()
        except OSError:
            return True

    wait_until(has_ended)
