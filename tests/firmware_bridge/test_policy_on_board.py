"""A board that runs its own policy: its arm input, HIL, uploads and telemetry."""

import csv
import math
from dataclasses import replace

import numpy as np
import pytest

from hdedge.firmware_bridge import monitor, upload_policy
from hdedge.firmware_bridge.host.upload import send_policy
from hdedge.firmware_bridge.link import Link
from hdedge.firmware_bridge.virtual.board import ARM_INPUT, STOP_INPUT
from hdedge.firmware_bridge.wire.protocol import NUMBER, Message, RequestResult, State, Trip
from hdedge.runtime import Channel, CheckError, InputError
from hdedge.runtime.format.policy_file import join_sections, split_sections
from support.boards import SAFE, Rig, floats, robot_interface, served, wait_until
from support.commands import hdedge, hdedge_json
from support.models import random_policy
from support.robots import with_meta

RAM = 4096
READING = np.array([0.1, -0.2, 0.3, 1.5], np.float32)


@pytest.fixture
def rig(policy):
    rig = Rig(policy=policy.data, policy_ram_bytes=RAM)
    rig.board.readings[:] = READING
    return rig


@pytest.fixture
def board(policy):
    with served(policy.interface, policy=policy.data, policy_ram_bytes=RAM, lockstep=False) as handle:
        handle.board.readings[:] = READING
        yield handle


def switch(rig, inputs, for_us=60_000):
    rig.board.inputs.value = inputs
    rig.advance(for_us)


def switch_on(board):
    booted = board.board.time_us.value
    wait_until(lambda: board.board.time_us.value > booted + 60_000)
    board.do(lambda: None)
    board.board.inputs.value = ARM_INPUT
    wait_until(lambda: board.board.status.state == State.ARMED)


def boards_action(port):
    with Link(port) as link:
        link.request(Message.BEGIN_HIL, NUMBER.pack(0))
        return link.request(Message.STEP, READING.tobytes())


def test_it_runs_alone_while_its_arm_input_is_on(rig, policy):
    switch(rig, 0)
    assert rig.request(Message.ARM) == RequestResult.WRONG_WIRING and rig.motors == [SAFE, SAFE]
    switch(rig, ARM_INPUT, 1_000_000)
    assert rig.status.state == State.ARMED and rig.motors == policy.act(READING).tolist()
    switch(rig, 0, 1000)
    assert rig.status.state == State.DISARMED and rig.motors == [SAFE, SAFE]


def test_an_arm_input_that_is_on_at_boot_does_not_arm(rig):
    switch(rig, ARM_INPUT, 500_000)
    assert rig.status.state == State.DISARMED


@pytest.mark.parametrize("cause", [Trip.STOP_INPUT, Trip.READING_NOT_FINITE])
def test_after_a_trip_neither_a_held_nor_a_bouncing_switch_arms_it(rig, cause):
    switch(rig, 0)
    switch(rig, ARM_INPUT)
    rig.board.readings[0] = math.nan if cause == Trip.READING_NOT_FINITE else 0
    switch(rig, ARM_INPUT | (STOP_INPUT if cause == Trip.STOP_INPUT else 0))
    rig.board.readings[0] = 0
    for inputs, for_us in ((ARM_INPUT, 500_000), (0, 5000), (ARM_INPUT, 60_000), (0, 60_000)):
        switch(rig, inputs, for_us)
        assert (rig.status.state, rig.status.trip, rig.motors) == (State.TRIPPED, cause, [SAFE, SAFE])
    switch(rig, ARM_INPUT)
    assert rig.status.state == State.ARMED


def test_a_damaged_flashed_policy_never_arms(policy):
    rig = Rig(policy=policy.data[:200] + b"\xff\0" + policy.data[202:], policy_ram_bytes=RAM)
    switch(rig, 0)
    switch(rig, ARM_INPUT)
    assert (rig.status.state, rig.status.trip, rig.motors) == (State.TRIPPED, Trip.BAD_POLICY, [SAFE, SAFE])


def test_hil_never_calls_the_motor_callback(rig, policy):
    switch(rig, 0)
    calls = rig.board.drive_calls.value
    rig.request(Message.BEGIN_HIL, NUMBER.pack(0))
    for inputs in (0, ARM_INPUT, ARM_INPUT | STOP_INPUT, 0):
        assert rig.request(Message.STEP, READING.tobytes()) == RequestResult.DONE
        assert rig.body == policy.act(READING).tobytes()
        switch(rig, inputs)
    rig.advance(500_000)
    assert (rig.status.state, rig.status.trip) == (State.TRIPPED, Trip.SILENCE)
    rig.request(Message.BEGIN_HIL, NUMBER.pack(0))
    assert rig.request(Message.STEP, floats(0, 0, math.nan, 0)) == RequestResult.WRONG_STATE
    assert rig.board.drive_calls.value == calls


def test_after_hil_it_runs_alone_and_then_refuses_hil_and_uploads(rig, policy):
    rig.request(Message.BEGIN_HIL, NUMBER.pack(0))
    rig.request(Message.DISARM)
    switch(rig, 0)
    switch(rig, ARM_INPUT)
    for request in (Message.BEGIN_HIL, Message.UPLOAD, Message.ACTIVATE):
        assert rig.request(request, NUMBER.pack(0)) == RequestResult.WRONG_STATE
    assert rig.request(Message.STEP, floats(0, 0, 0, 0)) == RequestResult.WRONG_STATE
    rig.advance(20_000)
    assert rig.motors == policy.act(READING).tolist()


@pytest.mark.parametrize("bytes_per_ms", [0, 2])
def test_telemetry_on_a_slow_or_blocked_line_does_not_hold_up_the_loop(rig, bytes_per_ms):
    switch(rig, 0)
    switch(rig, ARM_INPUT)
    rig.request(Message.WATCH, b"\1")
    rig.board.send_limit.value, calls = bytes_per_ms, rig.board.drive_calls.value
    rig.advance(1_000_000)
    assert rig.board.drive_calls.value - calls == 2 * 100 and rig.status.missed == 0
    assert 15 * bytes_per_ms <= len(rig.samples) <= 18 * bytes_per_ms


def test_monitor_logs_a_running_board_and_leaves_it_running(board, policy, tmp_path):
    switch_on(board)
    report = hdedge_json("monitor", "--port", board.port, "--steps", 20, "--log", tmp_path / "log.csv")
    rows = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    assert (report["steps"], report["state"], len(rows)) == (20, "armed", 20)
    assert np.float32(rows[-1]["action:action1"]) == policy.act(READING)[1] and rows[-1]["obs:obs3"] == "1.5"
    assert float(rows[-1]["time_s"]) > 0.15 and board.board.status.state == State.ARMED
    with pytest.raises(InputError, match="exists"):
        monitor(board.port, log=tmp_path / "log.csv")
    board.board.inputs.value |= STOP_INPUT
    assert "stop input" in monitor(board.port, steps=2).trip


def test_an_upload_runs_until_the_next_reset(board, policy, tmp_path):
    new = random_policy(policy.interface, dimensions=96, bits=16, seed=1)
    (tmp_path / "new.hde").write_bytes(new.data)
    hdedge("upload", tmp_path / "new.hde", "--port", board.port)
    assert boards_action(board.port) == new.act(READING).tobytes()
    board.do(board.board.boot)
    assert boards_action(board.port) == policy.act(READING).tobytes()


def test_an_upload_says_that_a_board_does_not_keep_the_policys_limit(board, policy):
    with pytest.warns(UserWarning, match=r"--limit 0\.1, which a board does not keep"):
        upload_policy(with_meta(policy, limit=0.1), board.port)


def broken_uploads():
    interface = robot_interface()
    good = random_policy(interface, seed=2).data
    renamed = replace(interface, observations=(Channel("obs9"), *interface.observations[1:]))
    return {
        "cut short": good[:-64],
        "a flipped bit": good[:300] + bytes([good[300] ^ 1]) + good[301:],
        "a wrong known answer": join_sections(split_sections(good) | {b"TEST": bytes(8)}),
        "another interface": random_policy(renamed).data,
        "no room for its work area": random_policy(interface, dimensions=400).data,
        "too large": random_policy(interface, dimensions=600).data,
    }


@pytest.mark.parametrize("fault", broken_uploads())
def test_a_broken_upload_never_becomes_active(board, policy, fault):
    upload_policy(random_policy(policy.interface, seed=1), board.port)
    with Link(board.port) as link, pytest.raises(CheckError, match="refused"):
        send_policy(link, broken_uploads()[fault])
    assert boards_action(board.port) == policy.act(READING).tobytes()


def test_an_upload_that_is_abandoned_leaves_the_flashed_policy(board, policy):
    upload_policy(random_policy(policy.interface, seed=1), board.port)
    with Link(board.port) as link:
        link.request(Message.UPLOAD, NUMBER.pack(200) + bytes(32))
    assert boards_action(board.port) == policy.act(READING).tobytes()


def test_an_upload_that_cannot_fit_says_how_much_is_needed(board, policy):
    with pytest.raises(CheckError, match=r"needs [\d,]+ bytes of RAM.*4,096"):
        upload_policy(random_policy(policy.interface, dimensions=600), board.port)
