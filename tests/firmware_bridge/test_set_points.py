"""The set-points of a policy on a board: the firmware's rules, the wire, and projects."""

from dataclasses import replace

import numpy as np
import pytest

from hdedge.firmware_bridge import monitor, run_on_robot, upload_policy
from hdedge.firmware_bridge.codegen.boards import board_named
from hdedge.firmware_bridge.codegen.toolchain import build_firmware
from hdedge.firmware_bridge.doctor import diagnose
from hdedge.firmware_bridge.emulator import start_emulator
from hdedge.firmware_bridge.link import Link
from hdedge.firmware_bridge.project import write_sources
from hdedge.firmware_bridge.wire.protocol import NUMBER, Message, RequestResult, State, TripError
from hdedge.runtime import InputError, SetPoint
from hdedge.runtime.control.log import read_log
from hdedge.runtime.control.steering import Steering
from support.boards import Rig, floats, require_board, served
from support.models import random_policy
from support.robots import BoardOnFakeClock
from support.steering import CART, REST, SET_POINTS, STEERED

PERIOD = 10_000
NAN = float("nan")
POLICY = random_policy(STEERED, dimensions=8)
ON_BOARD = {"policy": POLICY.data, "policy_ram_bytes": 4096}


def watched_rig(policy=POLICY, **options):
    rig = Rig(policy.interface, policy=policy.data, policy_ram_bytes=4096, **options)
    rig.request(Message.WATCH, b"\2")
    rig.switch_on()
    return rig


def after(rig, periods):
    for _ in range(periods):
        rig.jump(PERIOD)
    return pytest.approx(rig.samples[-1][2][-3:].tolist(), abs=1e-5)


def test_they_are_clipped_move_at_their_rate_and_go_stale_after_half_a_second():
    rig = watched_rig(time_us=2**32 - 200_000)
    assert after(rig, 1) == REST
    assert rig.request(Message.STEER, floats(9, -1e30, 0.75)) == RequestResult.DONE
    assert after(rig, 1) == [0.5, 0.15, 0.55]
    assert after(rig, 48) == [0.5, -2, 0.75]
    assert after(rig, 1) == [0, -1.9, 0.75]
    assert after(rig, 100) == [0, 0.25, 0.75] and rig.status.state == State.ARMED
    rig.switch_on()
    assert after(rig, 1) == REST


def test_the_link_comes_before_the_robot_file_until_it_lets_go():
    rig = watched_rig()
    rig.board.steering[0] = -0.25
    assert after(rig, 1) == [-0.25, 0.25, 0.5]
    rig.request(Message.STEER, floats(0.125, NAN, NAN))
    assert after(rig, 1) == [0.125, 0.25, 0.5]
    rig.request(Message.STEER, floats(NAN, NAN, NAN))
    assert after(rig, 100) == [-0.25, 0.25, 0.5]
    rig.board.steering[0] = np.inf
    assert after(rig, 49) == [-0.25, 0.25, 0.5]
    assert after(rig, 1) == REST


def test_a_doubled_late_or_misshapen_message_is_no_refresh():
    rig = watched_rig()
    late = rig.frame(Message.STEER, rig.number, floats(-0.5, NAN, NAN))
    rig.request(Message.STEER, floats(0.5, NAN, NAN))
    doubled = rig.frame(Message.STEER, rig.number, floats(0.5, NAN, NAN))
    after(rig, 40)
    rig.feed(doubled + late)
    assert rig.request(Message.STEER, floats(0.5, 0)) == RequestResult.BAD_REQUEST
    assert after(rig, 1) == [0.5, 0.25, 0.5] and after(rig, 9) == REST


@pytest.mark.parametrize("has_outside_base", [False, True])
def test_the_board_and_the_host_follow_the_same_rules_and_act_alike(has_outside_base):
    policy = random_policy(STEERED.with_base_action_inputs(), residual=5) if has_outside_base else POLICY
    rig = watched_rig(policy)
    rng = np.random.default_rng(0)
    news = {}

    class BoardClock:
        now = staticmethod(lambda: 1000 * rig.board.time_us.value)

    steering = Steering(policy.interface, lambda: news, BoardClock())
    policy.reset()
    for step in range(1500):
        offered = np.where(rng.random(3) < 0.02, rng.normal(0, 1.5, 3), np.nan).astype(np.float32)
        news = dict(zip(["speed", "turn", "height"], offered.tolist(), strict=True))
        rig.board.steering[:] = offered
        readings = rng.normal(size=len(rig.board.readings)).astype(np.float32)
        rig.board.readings[:] = readings
        elapsed = int(rng.integers(1, 4)) if step else 1
        rig.jump(elapsed * PERIOD)
        on_board = rig.samples[-1][2][-3:]
        assert on_board == pytest.approx(steering.advance(elapsed), abs=1e-5)
        assert rig.motors == policy.act(np.insert(readings, 1, on_board), elapsed).tolist()


def test_a_host_that_knows_nothing_of_set_points_sees_a_board_without_them():
    rig = Rig(STEERED, **ON_BOARD)
    assert NUMBER.unpack_from(rig.body, 4) == (len(CART.to_bytes()),) and rig.body[:2] == b"\1\5"
    rig.request(Message.WATCH, b"\1")
    rig.next_sample()
    assert len(rig.samples[-1][2]) == 2


@pytest.mark.parametrize("options", [{}, {"policy": random_policy(CART).data, "policy_ram_bytes": 4096}])
def test_a_board_with_no_set_points_refuses_their_messages(options):
    rig = Rig(CART, **options)
    for kind, payload in ((Message.STEER, b""), (Message.STEER, floats(0, 0, 0)), (Message.LIST_SET_POINTS, bytes(4))):
        assert rig.request(kind, payload) == RequestResult.BAD_REQUEST


def test_an_upload_must_have_the_firmwares_set_points():
    def activate(rig, policy):
        for at in range(0, len(policy.data), 32):
            rig.request(Message.UPLOAD, NUMBER.pack(at) + policy.data[at : at + 32])
        return rig.request(Message.ACTIVATE, NUMBER.pack(len(policy.data)))

    rig = Rig(STEERED, **ON_BOARD)
    wider = [replace(SET_POINTS[0], high=5), *SET_POINTS[1:]]
    for others in ((), SET_POINTS[::-1], wider, [*SET_POINTS, SetPoint("more", -1, 1)]):
        assert activate(rig, random_policy(CART.with_set_points(others), 8)) == RequestResult.OTHER_INTERFACE
    assert activate(rig, random_policy(STEERED, 8, seed=1)) == RequestResult.DONE
    plain = Rig(CART, policy=random_policy(CART).data, policy_ram_bytes=4096)
    assert activate(plain, POLICY) == RequestResult.OTHER_INTERFACE


def test_upload_doctor_and_monitor_know_the_set_points(tmp_path):
    other = random_policy(STEERED, 8, seed=1)
    (tmp_path / "policy.hde").write_bytes(other.data)
    with served(STEERED, lockstep=False, **ON_BOARD) as board:
        with pytest.raises(InputError, match=r"has the policy.*hdedge upload"):
            run_on_robot(other, board.port, arm=True)
        upload_policy(other, board.port)
        with pytest.raises(InputError, match="cannot limit"):
            run_on_robot(other, board.port, arm=True, limit=0.5)
        checks = {check.name: check for check in diagnose(tmp_path / "policy.hde", board.port)}
        monitor(board.port, steps=2, log=tmp_path / "log.csv")
    assert checks["interface"].passed and checks["set-points"].passed
    assert read_log(tmp_path / "log.csv")["obs:turn"].tolist() == [0.25, 0.25]


def test_firmware_from_before_set_points_gives_a_remedy():
    with served(CART, policy=random_policy(CART).data, policy_ram_bytes=4096) as board:
        for use in (lambda: upload_policy(POLICY, board.port), lambda: run_on_robot(POLICY, board.port, arm=True)):
            with pytest.raises(InputError, match=r"takes no set-points\. Flash"):
                use()


def test_a_host_that_steers_a_board_reports_its_trip_and_lets_go(monkeypatch):
    def fail_soon(board):
        board.readings[0] = NAN if line.samples > 5 else 0

    line = BoardOnFakeClock(monkeypatch, STEERED, on_tick=fail_soon, **ON_BOARD)
    line.read(0.1)
    line.board.inputs.value = 1
    with pytest.raises(TripError, match="'place' is not finite"):
        run_on_robot(POLICY, "port", arm=False, set_points={"speed": 0.5})


def set_points_of(link, until):
    link.watch(with_set_points=True)
    for _ in range(500):
        link.wait_for_sample()
        if link.samples.popleft().observation[1] == until:
            return True
    return False


@pytest.mark.parametrize("board", ["native", "uno"])
def test_a_robot_file_may_steer_and_one_from_before_set_points_still_builds(board, tmp_path):
    require_board(board)
    target = board_named(board)
    write_sources(random_policy(CART), target, tmp_path / "before")
    write_sources(POLICY, target, tmp_path / "kept", tmp_path / "before")
    assert "robot_steer" not in (tmp_path / "kept" / target.robot_file).read_text()
    image = build_firmware(target, tmp_path / "kept", "policy_on_board")
    with start_emulator(board, image) as emulator, Link(emulator.port, STEERED) as link:
        assert tuple(link.set_points) == SET_POINTS
        link.request(Message.STEER, floats(7, NAN, NAN))
        assert set_points_of(link, until=0.5) and set_points_of(link, until=0)

    write_sources(POLICY, target, tmp_path / "new")
    robot_file = tmp_path / "new" / target.robot_file
    robot_file.write_text(robot_file.read_text().replace("(void)set_points;", "set_points[0] = -0.25f;"))
    image = build_firmware(target, tmp_path / "new", "policy_on_board")
    with start_emulator(board, image) as emulator, Link(emulator.port, STEERED) as link:
        assert set_points_of(link, until=-0.25)
