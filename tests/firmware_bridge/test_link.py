"""The host's side of the link, against the compiled firmware library on a real pseudo-terminal."""

import errno
import itertools
import math
import os
import select
import socket
import termios
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
import serial

from hdedge.firmware_bridge import LinkError, SerialRobot, Trip, TripError
from hdedge.firmware_bridge.link import Link
from hdedge.firmware_bridge.virtual.board import STOP_INPUT, VirtualBoard
from hdedge.firmware_bridge.virtual.faults import Faults, FaultyLine
from hdedge.firmware_bridge.virtual.port import VirtualPort
from hdedge.firmware_bridge.virtual.terminal import pseudo_terminal
from hdedge.firmware_bridge.wire import protocol
from hdedge.firmware_bridge.wire.frames import encode_frame
from hdedge.firmware_bridge.wire.protocol import State, choose_baud, exchange_us
from hdedge.runtime import ActionChannel, Channel, InputError
from support.boards import PATIENT_US, SAFE, robot_interface, served, wait_until, with_safe
from support.models import plain_interface

INTERFACE = robot_interface()


def test_the_handshake_gives_the_robots_interface_and_safe_actions():
    actions = (
        ActionChannel("torque", "N·m", -2, 3, safe=-1.5),
        ActionChannel("gear", "", -1, 4, discrete=True, safe="hold"),
        ActionChannel("fan", safe="off"),
    )
    interface = replace(plain_interface(509), actions=actions)
    with served(interface) as board, SerialRobot(board.port) as robot:
        assert robot.interface == interface
        board.board.readings[:] = np.arange(509) + 0.1
        robot.arm()
        assert (robot.observe() == board.board.readings).all()


def test_the_handshake_outlasts_a_bootloader_and_its_text():
    def bootloader(descriptor):
        time.sleep(3)
        os.read(descriptor, 4096)
        os.write(descriptor, b"Booting\r\n\xff\0\x03v1.2 no line end")

    with served(INTERFACE, before=bootloader) as board, Link(board.port, INTERFACE) as link:
        assert link.status.state == State.DISARMED and link.damaged == 0


def test_the_handshake_finds_the_boards_baud_rate():
    def deaf_at_other_rates(descriptor):
        while select.select([descriptor], [], [], 30)[0] and termios.tcgetattr(descriptor)[4] != termios.B1000000:
            os.read(descriptor, 4096)

    with served(INTERFACE, before=deaf_at_other_rates) as board, Link(board.port) as link:
        assert link.interface == INTERFACE


def test_a_port_with_no_firmware_says_so():
    with pseudo_terminal() as (_, port), pytest.raises(LinkError, match="No hdedge firmware answered"):
        Link(port, timeout_s=0.3)
    with pytest.raises(LinkError, match="No hdedge firmware answered"):
        Link("loop://", timeout_s=0.3)


def test_another_protocol_version_is_refused(monkeypatch):
    monkeypatch.setattr(protocol, "PROTOCOL_VERSION", 2)
    with served(INTERFACE) as board, pytest.raises(InputError, match=r"version 1, and this hdedge speaks 2"):
        Link(board.port)


def test_a_port_that_cannot_be_opened_names_the_cause(tmp_path, monkeypatch):
    (tmp_path / "notes").write_text("mine")
    with served(INTERFACE) as board, Link(board.port):
        for port, cause in (
            (board.port, "in use"),
            (str(tmp_path / "ttyACM9"), "no port"),
            (str(tmp_path / "notes"), "as a serial port"),
            ("nonsense://", "as a serial port"),
        ):
            with pytest.raises(InputError, match=cause):
                Link(port)
    assert (tmp_path / "notes").read_text() == "mine"

    def deny(*_, **__):  # root may open anything
        raise serial.SerialException(errno.EACCES, "could not open port")

    monkeypatch.setattr(serial.Serial, "open", deny)
    with pytest.raises(InputError, match="dialout"):
        Link("/dev/ttyACM0")


def test_it_works_over_a_pyserial_url():
    board, done = VirtualBoard(INTERFACE, lockstep=True, timeout_us=PATIENT_US), threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            with server.accept()[0] as connection:
                VirtualPort(board, connection.fileno(), Faults(), 0).serve(lambda: not done.is_set())

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        with SerialRobot(f"socket://127.0.0.1:{server.getsockname()[1]}") as robot:
            robot.arm()
            for value in (0.5, -0.5, 1):
                robot.observe()
                robot.act([value, 0])
            robot.observe()
            assert board.motors.tolist() == [1, 0]
            done.set()
            thread.join()
            with pytest.raises(LinkError, match="Lost"):
                robot.observe()


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"observations": INTERFACE.observations[::-1]}, "observation 0: expected 'obs3', found 'obs0'"),
        ({"observations": (Channel("obs0", "deg"), *INTERFACE.observations[1:])}, r"\[deg\]"),
        ({"actions": (replace(INTERFACE.actions[0], high=2), INTERFACE.actions[1])}, "to 2.0"),
        ({"period_us": 5000}, "expected 5000 µs, found 10000 µs"),
    ],
)
def test_a_robot_that_differs_from_the_policy_is_not_armed(change, shown):
    with served(INTERFACE) as board:
        with pytest.raises(InputError, match=shown):
            SerialRobot(board.port, replace(INTERFACE, **change))
        assert board.board.status.episode == 0
        Link(board.port).close()  # the port was released


def test_a_robot_without_a_safe_action_is_refused():
    with (
        served(with_safe(INTERFACE, SAFE, None)) as board,
        pytest.raises(InputError, match="no safe action for 'action1'"),
    ):
        SerialRobot(board.port)


def test_a_baud_rate_too_low_for_the_period_is_refused():
    hopper = robot_interface(11, 3, period_us=8000)
    assert exchange_us(hopper, choose_baud(hopper)) <= 4000 and choose_baud(INTERFACE) == 250_000
    with served(hopper, baud=115_200, lockstep=False) as board, pytest.raises(InputError, match="HDE_BAUD=500000"):
        SerialRobot(board.port)


def test_100_000_frames_with_one_in_a_hundred_spoilt():
    """Each reading is its step's number, and each action repeats it, so anything stale or damaged shows."""
    interface = robot_interface(2, 1, period_us=1000)
    interface = replace(interface, actions=(replace(interface.actions[0], high=1e6),))
    faults = Faults(loss=0.0025, corruption=0.0025, duplication=0.0025, reordering=0.0025)
    steps, counter, driven = 50_000, itertools.count(1), []
    is_ready = threading.Event()

    def on_sample():
        if is_ready.is_set() and board.board.status.state == State.ARMED:
            driven.append((float(board.board.motors[0]), board.board.drive_calls.value))
            board.board.readings[:] = next(counter)

    with served(interface, faults, on_sample=on_sample) as board, SerialRobot(board.port) as robot:
        is_ready.set()
        robot.arm()
        for step in range(1, steps + 1):
            assert robot.observe().tolist() == [step, step]
            robot.act([step])
        robot.observe()
        counts = board.line.to_board.counts + board.line.to_host.counts
        assert robot.link.damaged > 50 and robot.link.stale > 50 and board.board.status.rejected > 50
    actions, calls = np.array(driven).T
    assert actions.tolist() == [SAFE, *range(1, steps + 1)] and (np.diff(calls) == 1).all()
    assert counts.pop("frames") >= 100_000 and len(counts) == 4 and min(counts.values()) > 180


def test_in_real_time_the_loop_goes_on_through_faults_and_never_goes_back():
    counter, is_ready = itertools.count(1), threading.Event()

    def on_sample():
        if is_ready.is_set():
            board.board.readings[0] = next(counter)

    faults = Faults(loss=0.03, corruption=0.03, duplication=0.03, reordering=0.03, delay_ms=0.2)
    interface, seen = robot_interface(period_us=4000), []
    with served(interface, faults, lockstep=False, on_sample=on_sample) as board, SerialRobot(board.port) as robot:
        is_ready.set()
        robot.arm()
        for _ in range(400):
            seen.append(robot.observe()[0])
            robot.act([1, 1])
        assert (np.diff(seen) > 0).all() and robot.missed > 20 and robot.ages.summary().p50 >= 400
        wait_until(lambda: board.board.readings[0] > seen[-1] + 200)
        asked_at = board.board.status.time_us
        wait_until(lambda: board.board.status.time_us > asked_at + 100_000)
        robot.observe()
        assert robot.sample.status.time_us > asked_at  # the backlog is skipped


def test_a_line_with_a_baud_rate_takes_its_time():
    line, frame = FaultyLine(Faults(baud=10_000, delay_ms=5), 0, 0), encode_frame(b"\1" * 93)
    assert len(frame) == 100 and line.carry(2 * frame, 0) == line.carry(b"", 0.104) == b""
    assert line.carry(b"", 0.106) == frame and line.carry(b"", 0.204) == b"" and line.carry(b"", 0.206) == frame


@pytest.mark.parametrize("lockstep", [True, False])
def test_a_reboot_is_noticed(lockstep):
    with served(INTERFACE, lockstep=lockstep) as board, SerialRobot(board.port) as robot:
        robot.arm()
        robot.observe()
        board.do(board.board.boot)
        with pytest.raises(LinkError, match="rebooted"):
            for _ in range(2):
                robot.act([1, 1])
                robot.observe()
        assert board.board.status.state == State.DISARMED and board.board.motors.tolist() == [SAFE, SAFE]


def test_a_board_that_hangs_is_a_lost_link(monkeypatch):
    released = threading.Event()
    with served(INTERFACE) as board, SerialRobot(board.port) as robot:
        robot.arm()
        robot.observe()
        monkeypatch.setattr("hdedge.firmware_bridge.host.robot.ANSWER_TIMEOUT_S", 0.2)
        hung = threading.Event()
        board.jobs.append(lambda: (hung.set(), released.wait()))
        hung.wait()
        robot.act([1, 1])
        try:
            with pytest.raises(LinkError, match="stopped answering"):
                robot.observe()
        finally:
            released.set()


def test_a_trip_reaches_the_host_with_its_reason_and_resume_does_not_clear_it():
    with served(INTERFACE) as board, SerialRobot(board.port) as robot:
        robot.arm()
        robot.observe()
        board.do(lambda: setattr(board.board.inputs, "value", STOP_INPUT))
        with pytest.raises(TripError, match="stop input") as caught:
            robot.observe()
        assert caught.value.reason == Trip.STOP_INPUT
        board.board.inputs.value = 0
        with pytest.raises(TripError):
            robot.resume()
        robot.arm()
        robot.observe()


def test_an_exception_disarms_the_robot_and_closes_the_port():
    with served(INTERFACE) as board:
        with pytest.raises(ZeroDivisionError), SerialRobot(board.port) as robot:
            robot.arm()
            robot.observe()
            robot.act([1, 1])
            robot.observe()
            raise ZeroDivisionError
        with Link(board.port) as link:
            assert link.status.state == State.DISARMED and board.board.motors.tolist() == [SAFE, SAFE]


def test_the_limit_caps_travel_from_the_neutral_action_and_lets_no_infinity_through():
    with served(INTERFACE) as board, SerialRobot(board.port, limit=0.2) as robot:
        robot.arm()
        robot.observe()
        robot.act([1, -1])
        robot.observe()
        assert board.board.motors.tolist() == pytest.approx([0.4, 0])
        robot.act([math.inf, 0])
        with pytest.raises(TripError, match="'action0' is not finite"):
            robot.observe()
