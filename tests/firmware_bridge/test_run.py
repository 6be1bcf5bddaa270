"""`hdedge run --port`, `hdedge robot` and `hdedge doctor`, as a user runs them."""

import json
import os
import signal
import subprocess
from dataclasses import replace

import pytest

from hdedge.firmware_bridge.doctor import check_latency_timer, diagnose
from hdedge.firmware_bridge.emulator import emulate
from hdedge.firmware_bridge.link import Link
from hdedge.firmware_bridge.virtual.faults import Faults
from hdedge.firmware_bridge.wire.protocol import State, Trip
from hdedge.runtime import Policy
from hdedge.runtime.format.policy_file import encode
from support.boards import SAFE, background, interrupt, robot_interface, served, simulated_robot, wait_until, with_safe
from support.commands import hdedge, hdedge_json
from support.models import random_model, random_policy


@pytest.fixture
def board(policy):
    with served(policy.interface) as handle:
        yield handle


def is_driven(board):
    return board.board.status.state == State.ARMED and board.board.motors.tolist() != [SAFE, SAFE]


def test_the_pendulum_balances_over_a_bad_line_for_one_host_after_another(pendulum_bundle, tmp_path):
    link = tmp_path / "robot"
    with simulated_robot(link, "--loss", 0.003, "--corruption", 0.003, "--baud", 1_000_000) as robot:
        for _ in range(2):
            run = hdedge_json("run", pendulum_bundle, "--port", link, "--arm", "--steps", 1010)
            assert (run["steps"], run["missed"]) == (1010, 0) and set(run["latency_us"]) == {"p50", "p99", "max"}
        report = interrupt(robot)
    assert report["returns"] == [1000, 1000] and report["watchdog_trips"] == 0 and 2018 <= report["steps"] <= 2020
    assert report["line"]["loss"] > 0 and report["line"]["corruption"] > 0 and not link.is_symlink()


def test_in_real_time_the_board_keeps_the_clock_and_reports_the_age(pendulum_bundle, tmp_path):
    link, log = tmp_path / "robot", tmp_path / "log.csv"
    with simulated_robot(link, "--real-time", "--delay-ms", 2) as robot:
        options = ("--arm", "--steps", 25, "--log", log, "--max-latency-ms", 3, "--json")
        done = hdedge("run", pendulum_bundle, "--port", link, *options, status=1)
        assert interrupt(robot, signal.SIGTERM)["steps"] >= 24
    run = json.loads(done.stdout)
    assert run["hz"] == 25 and run["age_us"]["p50"] >= 3999 and "over the limit" in done.stderr
    assert len(log.read_text().splitlines()) == 26


def test_a_run_that_misses_its_periods_warns_and_can_fail(policy, policy_file):
    """Each command comes too late, however quick this machine is."""
    with served(policy.interface, Faults(delay_ms=policy.interface.period_us / 1e3), lockstep=False) as board:
        arguments = ("run", policy_file, "--port", board.port, "--steps", 20, "--json")
        warned = hdedge(*arguments, "--max-missed", 1, input="y\n")
        failed = hdedge(*arguments, "--arm", "--max-missed", 0.5, status=1)
    run = json.loads(warned.stdout)
    assert 0.9 * run["periods"] < run["missed"] < run["periods"]
    assert f"Warning: The run missed {run['missed']} of its {run['periods']} periods" in warned.stderr
    assert "over the limit of 50%" in failed.stderr and "Warning: The run missed" not in failed.stderr
    prompt = warned.stderr.partition("Arm it?")[0]
    assert "Opening the port resets" in prompt and "put the rig in place first" in prompt


def test_a_run_that_misses_nothing_meets_a_limit_of_zero(board, policy_file):
    done = hdedge("run", policy_file, "--port", board.port, "--arm", "--steps", 20, "--max-missed", 0, "--json")
    assert json.loads(done.stdout)["periods"] == 20 and "missed" not in done.stderr


def test_after_kill_9_the_simulated_robot_counts_a_watchdog_trip(pendulum_bundle, tmp_path):
    link, log = tmp_path / "robot", tmp_path / "log.csv"
    with simulated_robot(link, timeout_ms=1500) as robot:
        with background("run", pendulum_bundle, "--port", link, "--arm", "--log", log) as host:
            wait_until(lambda: log.exists() and log.stat().st_size > 2000)
            host.kill()
        assert "Tripped" in robot.stderr.readline() + robot.stderr.readline()
        assert interrupt(robot)["watchdog_trips"] == 1


def test_after_kill_9_the_board_goes_safe_within_its_timeout(policy, policy_file):
    """The board's clock is stopped at the kill and moved by hand, so a busy machine cannot blur the bound."""
    timeout_us, seen = 30_000_000, []
    with served(policy.interface, timeout_us=timeout_us, lockstep=False) as served_board:
        board = served_board.board
        with background("run", policy_file, "--port", served_board.port, "--arm") as host:
            wait_until(lambda: is_driven(served_board))

            def kill_and_wait():
                host.kill()
                host.wait()
                board.time_us.value += timeout_us
                board.poll()
                seen.extend([board.status.state, board.status.trip, board.motors.tolist()])

            served_board.do(kill_and_wait)
    assert seen == [State.TRIPPED, Trip.SILENCE, [SAFE, SAFE]]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_disarms_the_robot_and_still_gives_the_report(board, policy_file, number):
    with background("run", policy_file, "--port", board.port, "--arm") as host:
        wait_until(lambda: is_driven(board))
        assert interrupt(host, number)["interrupted"]
    assert board.board.status.state == State.DISARMED and board.board.motors.tolist() == [SAFE, SAFE]


def test_a_pulled_cable_is_a_lost_link(pendulum_bundle, tmp_path):
    link, log = tmp_path / "robot", tmp_path / "log.csv"
    with (
        simulated_robot(link) as robot,
        background("run", pendulum_bundle, "--port", link, "--arm", "--log", log) as host,
    ):
        wait_until(lambda: log.exists() and log.stat().st_size > 2000)
        robot.kill()
        errors = host.communicate(timeout=60)[1]
    assert host.returncode == 1 and "Check the cable" in errors and "Traceback" not in errors


def test_it_asks_before_arming(board, policy_file):
    run = ("run", policy_file, "--port", board.port, "--steps", 3)
    for answer in ("", "n\n"):
        assert "--arm" in hdedge(*run, input=answer, status=2).stderr
    assert board.board.status.episode == 0
    assert hdedge_json(*run, input="y\n")["steps"] == 3


def test_it_refuses_an_unnamed_policy_a_failed_gate_and_another_rate_unless_forced(board, policy_file, tmp_path):
    failed = tmp_path / "failed.hde"
    failed.write_bytes(Policy(encode(replace(random_model(robot_interface()), meta={"gate": {"passed": False}}))).data)
    run = ("run", "--port", board.port, "--arm", "--steps", 3)
    assert "name the POLICY" in hdedge(*run, status=2).stderr
    assert "gate" in hdedge(*run, failed, status=2).stderr
    assert "trained at 100 Hz" in hdedge(*run, policy_file, "--hz", 200, status=2).stderr
    assert "for a simulation" in hdedge(*run, policy_file, "--env", "Hopper-v5", status=2).stderr
    assert "needs --port" in hdedge("run", policy_file, "--limit", 0.3, status=2).stderr
    assert board.board.status.episode == 0
    hdedge(*run, policy_file, "--hz", 100)
    hdedge(*run, failed, "--hz", 200, "--force")
    with served(robot_interface(period_us=5000), lockstep=False) as faster:
        assert hdedge_json("run", policy_file, "--port", faster.port, "--arm", "--steps", 3, "--hz", 200, "--force")


def test_the_limit_caps_what_the_motors_get(board, policy, policy_file):
    board.board.readings[:] = reading = [2, -2, 1, 0]
    assert abs(policy.act(reading) - SAFE).max() > 0.05
    with background("run", policy_file, "--port", board.port, "--arm", "--limit", 0.01):
        wait_until(lambda: is_driven(board))
        assert abs(board.board.motors - SAFE).max() <= 0.0126


def test_a_dry_run_never_arms_and_flags_readings_outside_the_training_range(policy, policy_file):
    with served(with_safe(policy.interface, None, None), lockstep=False) as board:  # before any is declared
        board.board.readings[:] = [0, 57.3, 0, 0]
        done = hdedge("run", policy_file, "--port", board.port, "--dry-run", "--steps", 5, "--json")
        assert board.board.status.episode == 0 and not board.board.powered.any()
    assert json.loads(done.stdout)["out_of_range"] == {"obs1": 5}
    assert {tuple(line.split()[:2]) for line in done.stderr.splitlines() if "OUTSIDE" in line} == {("obs1", "57.3")}
    assert f"{policy.act([0, 57.3, 0, 0])[0]:.5g}" in done.stderr


def test_core_pinning_and_priority_work_or_give_the_remedy(board, policy_file):
    core, run = min(os.sched_getaffinity(0)), ("run", policy_file, "--port", board.port, "--arm")
    with background(*run, "--cpu", core) as host:
        wait_until(lambda: is_driven(board))
        assert os.sched_getaffinity(host.pid) == {core}
    assert "Choose one" in hdedge(*run, "--cpu", 100_000, status=2).stderr
    if subprocess.run(["chrt", "--fifo", "1", "true"], capture_output=True).returncode:
        assert "rtprio" in hdedge(*run, "--priority", 1, status=2).stderr
    else:
        assert hdedge_json(*run, "--priority", 1, "--steps", 3)["steps"] == 3


def test_the_simulated_robot_replaces_a_dead_link_and_nothing_else(tmp_path):
    link = tmp_path / "robot"
    link.write_text("mine")
    assert "exists" in hdedge("robot", "--link", link, status=2).stderr and link.read_text() == "mine"
    link.unlink()
    link.symlink_to("/dev/pts/999999")
    with simulated_robot(link, "--env", "CartPole-v1"), Link(str(link)) as connection:
        assert connection.interface.actions[0].discrete


def failures(checks):
    return {check.name: check.detail for check in checks if not (check.passed or check.optional)}


def test_doctor_passes_a_sound_robot(tmp_path):
    policy = random_policy(robot_interface(period_us=5_000_000))
    (tmp_path / "policy.hde").write_bytes(policy.data)
    with emulate(policy, wiring="policy_on_host") as board:
        report = hdedge_json("doctor", tmp_path / "policy.hde", "--port", board.port)
    assert report["passed"] and {"native", "interface", "safe action", "budget"} <= {
        c["name"] for c in report["checks"]
    }


def test_doctor_gives_the_remedy_for_each_problem(policy_file, tmp_path, monkeypatch):
    with served(with_safe(robot_interface(period_us=1000), SAFE, None), baud=9600, lockstep=False) as board:
        found = failures(diagnose(policy_file, board.port))
        with Link(board.port):
            assert "in use" in failures(diagnose(port=board.port))["board"]
    assert set(found) == {"safe action", "interface", "baud rate", "budget"}
    assert "robot_motors" in found["safe action"] and "HDE_BAUD=1000000" in found["baud rate"]
    assert "no port" in hdedge("doctor", "--port", tmp_path / "ttyACM0", status=1).stdout

    (tmp_path / "ttyUSB0").mkdir()
    (tmp_path / "ttyUSB0" / "latency_timer").write_text("16\n")
    assert "echo 1 | sudo tee" in failures(check_latency_timer("/dev/ttyUSB0", tmp_path))["USB latency"]
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt install" in {check.name: check for check in diagnose()}["cortex-m4"].detail
