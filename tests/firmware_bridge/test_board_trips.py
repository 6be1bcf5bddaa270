"""Declared trips in the firmware, in both ways of wiring."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from hdedge.firmware_bridge.codegen.boards import board_named
from hdedge.firmware_bridge.codegen.toolchain import build_firmware, image_size
from hdedge.firmware_bridge.emulator import emulate, start_emulator
from hdedge.firmware_bridge.host.upload import send_policy
from hdedge.firmware_bridge.link import Link
from hdedge.firmware_bridge.project import write_sources
from hdedge.firmware_bridge.wire.protocol import Message, State, Trip, describe_trip
from hdedge.runtime import CheckError, OutOfRange, Reading, Stuck, Tilt
from hdedge.runtime.interface.trip_checker import TripChecker
from support.boards import SAFE, Rig, require_board, robot_interface, served, wait_until
from support.models import furuta_interface, random_policy, wheel_policy, with_every_trip

PERIOD = 10_000
ARM_PIN, GPIOR0 = 7, 0x3E


def test_a_board_and_a_host_trip_on_the_same_sample_for_the_same_reason():
    interface = robot_interface(3, 2)
    interface = replace(interface, actions=(interface.actions[0], replace(interface.actions[1], rest=0.5)))
    interface = with_every_trip(interface)
    rig = Rig(interface)
    checker = TripChecker(interface)
    rng = np.random.default_rng(0)
    seen = Counter()
    for _ in range(150):
        rig.request(Message.ARM)
        checker.reset()
        rig.board.readings[:] = 0, 1, 0
        moves = rng.choice([0, 0.125, 1], 3)
        while rig.status.state == State.ARMED:
            elapsed = rng.choice([1, 1, 1, 2, 4])
            rig.board.readings += rng.integers(-3, 4, 3) * moves
            violation = checker.check(rig.board.readings, rig.board.applied, elapsed)
            rig.jump(int(elapsed) * PERIOD)
            assert (rig.status.state == State.TRIPPED) == bool(violation)
            rig.command(rig.samples[-1][0], *rng.integers(-4, 5, 2) / 4)
        reason = Trip.READING_STUCK if isinstance(violation.trip, Stuck) else Trip.FEATURE_OUT_OF_RANGE
        assert (rig.status.trip, rig.status.channel, rig.motors) == (reason, violation.channel, [SAFE, SAFE])
        seen[violation.trip] += 1
    assert set(seen) == set(interface.trips)


def test_a_board_that_runs_alone_stops_when_its_encoders_plug_falls_out():
    wheel = wheel_policy(speed=6500, wrap=65536)
    interface = replace(wheel.interface, trips=[Stuck("encoder", "motor")])
    rig = Rig(interface, policy=wheel.data, policy_ram_bytes=4096)
    for _ in range(2):
        rig.switch_on()
        for _ in range(200):
            rig.board.readings[0] += 65
            rig.jump(PERIOD)
        rig.advance(50 * PERIOD)
        assert rig.motors == [1]
        rig.advance(PERIOD)
        assert (rig.status.state, rig.motors) == (State.TRIPPED, [0])
        assert "'encoder' stayed still" in describe_trip(rig.status, interface)


def test_an_upload_cannot_bring_trips_that_the_board_would_not_check():
    interface = replace(robot_interface(), trips=[Stuck("obs0", "action0")])
    flashed = random_policy(interface)
    with served(interface, policy=flashed.data, policy_ram_bytes=4096) as board, Link(board.port) as link:
        for trips in (interface.trips, []):
            send_policy(link, random_policy(replace(interface, trips=trips), seed=1).data)
        for trips in ([Stuck("obs0", "action0", seconds=0.25)], interface.trips * 2):
            with pytest.raises(CheckError, match="trips"):
                send_policy(link, random_policy(replace(interface, trips=trips)).data)


def test_the_uno_checks_its_trips_with_a_robot_file_that_knows_none(tmp_path):
    require_board("uno")
    plain = furuta_interface()
    trips = [Stuck("arm", "motor", effort=0.01, seconds=0.1), OutOfRange(Tilt("arm", ("arm", "pendulum")), -1, 1)]
    board = board_named("uno")
    write_sources(random_policy(plain, 32), board, tmp_path / "before")
    robot = tmp_path / "before" / board.robot_file
    robot.write_text(robot.read_text().replace("(void)value;", "GPIOR0 = value != 0;"))
    write_sources(random_policy(replace(plain, trips=trips), 32), board, tmp_path / "after", tmp_path / "before")

    image = build_firmware(board, tmp_path / "after", "policy_on_board")
    with start_emulator("uno", image) as uno:
        uno.run_for(400_000)
        uno.set_pin(ARM_PIN, False)
        driven = []
        for _ in range(4):
            uno.run_for(45_000)
            driven.append(uno.peek(GPIOR0))
        flash, static_ram = image_size(image)
        assert driven == [1, 1, 0, 0] and flash <= 22 * 1024 and static_ram + uno.stack_bytes() <= 1536


def test_a_project_with_the_policy_on_the_host_checks_its_trips():
    interface = replace(robot_interface(), trips=[OutOfRange(Reading("obs2", offset=2), -1, 1)])
    with emulate(random_policy(interface), wiring="policy_on_host") as board, Link(board.port) as link:
        link.request(Message.ARM)

        def has_tripped():
            link.request(Message.PING)
            return link.status.state == State.TRIPPED

        wait_until(has_tripped)
        assert (link.status.trip, link.status.channel) == (Trip.FEATURE_OUT_OF_RANGE, 2)
