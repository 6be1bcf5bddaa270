"""The periods that an Uno's USB chip costs: predicted, measured by `doctor`, and counted by the real firmware."""

import shutil
import types
import warnings

import pytest

from hdedge.firmware_bridge.codegen.boards import board_named
from hdedge.firmware_bridge.host.link_checks import check_board, measure_exchange
from hdedge.firmware_bridge.host.robot import LinkRobot
from hdedge.firmware_bridge.link import Link
from hdedge.firmware_bridge.project import write_project
from hdedge.firmware_bridge.virtual.board import VirtualBoard
from hdedge.firmware_bridge.virtual.faults import Faults, FaultyLine
from hdedge.firmware_bridge.wire.protocol import BAUD_RATES, choose_baud
from hdedge.firmware_bridge.wire.timing import BoardDelays, Exchange, baud_with_delays, estimate_exchange
from support.boards import PATIENT_US, robot_interface, simulated_robot
from support.commands import hdedge_json
from support.fake_line import FakeLine
from support.models import random_policy

UNO = board_named("uno").delays
HOST_S = 0.0003
PERIODS = 400


def hopper(hz):
    return robot_interface(11, 3, period_us=round(1e6 / hz))


class UnoOnFakeClock(FakeLine):
    """Stands in for a serial line. Time passes only while the host waits or sleeps."""

    def __init__(self, monkeypatch, interface, baud):
        self.now = 0.0
        self._board = VirtualBoard(interface, baud=baud, timeout_us=PATIENT_US)
        self._to_board = FaultyLine(Faults(baud=baud), 0, 0, delays=UNO)
        self._to_host = FaultyLine(Faults(baud=baud), 0, 0, delays=UNO, to_host=True)
        clock = types.SimpleNamespace(monotonic=lambda: self.now, perf_counter=lambda: self.now, sleep=self.sleep)
        monkeypatch.setattr("hdedge.firmware_bridge.link.Line", lambda *_: self)
        monkeypatch.setattr("hdedge.firmware_bridge.link.time", clock)
        monkeypatch.setattr("hdedge.firmware_bridge.host.link_checks.time", clock)

    def _advance(self, until):
        idle_s = max(self._board.idle_us, 1) / 1e6
        self.now = min(until, self.now + idle_s, self._to_board.next_arrival, self._to_host.next_arrival)
        self.write(b"")

    def sleep(self, seconds):
        until = self.now + seconds
        while self.now < until:
            self._advance(until)

    def write(self, data):
        self._board.time_us.value = round(1e6 * self.now)
        self._arrived += self._to_host.carry(self._board.poll(self._to_board.carry(data, self.now)), self.now)

    def _wait(self, timeout_s):
        until = self.now + timeout_s
        while self.now < until and not self._arrived:
            self._advance(until)
        self.sleep(HOST_S)


@pytest.mark.parametrize(
    ("interface", "misses"),
    [
        (hopper(50), False),
        (hopper(100), False),
        (hopper(125), True),
        (robot_interface(2, 1, period_us=8000), False),
        (hopper(160), True),
        (hopper(200), True),
        (robot_interface(2, 1, period_us=5000), True),
        (robot_interface(27, 8, period_us=10_000), True),
    ],
)
def test_export_and_doctor_predict_the_share_that_the_firmware_misses(monkeypatch, interface, misses):
    baud = baud_with_delays(interface, BAUD_RATES, UNO)
    UnoOnFakeClock(monkeypatch, interface, baud)
    with Link("uno") as link:
        measured = measure_exchange(link)
        budget = {check.name: check for check in check_board(link, None)}["budget"]
        robot = LinkRobot(link)
        robot.arm()
        periods = 0
        while periods < PERIODS:
            robot.observe()
            robot.act([0] * len(interface.actions))
            periods += robot.elapsed
    share = robot.missed / periods
    estimated = estimate_exchange(interface, baud, UNO)
    assert estimated.missed_share(interface.period_us) == pytest.approx(share, abs=0.03)
    assert measured.missed_share(interface.period_us) == pytest.approx(share, abs=0.06)
    assert bool(share) == bool(estimated.problem(interface.period_us)) == (not budget.passed) == misses
    assert ("% of periods will be missed" in budget.detail) == misses


def test_a_faster_baud_rate_is_chosen_to_make_up_for_the_chip():
    assert choose_baud(hopper(100)) == baud_with_delays(hopper(100), BAUD_RATES, BoardDelays()) == 250_000
    assert baud_with_delays(hopper(100), BAUD_RATES, UNO) == 1_000_000
    assert baud_with_delays(hopper(500), (115_200, 250_000), UNO) == 250_000
    assert baud_with_delays(hopper(100), (), UNO) == 0


def test_the_rate_that_a_warning_names_misses_nothing():
    exchange = Exchange(least_us=4000, held_us=4096)
    assert "76% of periods will be missed at 200 Hz" in exchange.problem(5000) and "123 Hz" in exchange.problem(5000)
    assert exchange.missed_share(round(1e6 / 123)) == exchange.missed_share(0) == 0
    assert exchange.missed_share(4000) == Exchange(least_us=4000, held_us=0).missed_share(3999) == 1


def unbuilt_project(monkeypatch, folder, interface, board):
    """Its figures, and what it warns of besides the missing compiler."""
    monkeypatch.setenv("PATH", "")
    with warnings.catch_warnings(record=True, action="always") as caught:
        figures = write_project(random_policy(interface, dimensions=4), board, folder)
    return figures, " ".join(str(each.message) for each in caught if "was not built" not in str(each.message))


@pytest.mark.parametrize(("board", "hz", "misses"), [("uno", 100, False), ("uno", 125, True), ("nano", 125, False)])
def test_export_warns_of_a_rate_that_a_host_cannot_keep(monkeypatch, tmp_path, board, hz, misses):
    figures, warned = unbuilt_project(monkeypatch, tmp_path, hopper(hz), board)
    assert (figures["host_hz"] < hz) == bool(warned) == misses
    assert (f"periods will be missed at {hz} Hz" in warned) == misses
    assert f"HDE_BAUD {figures['baud']}" in (tmp_path / "HdEdge/src/hde_config.h").read_text()


@pytest.mark.parametrize("board", ["cortex-m0", "esp32", "esp32-c3"])
def test_a_rate_that_the_usb_chip_gets_wrong_is_neither_chosen_nor_advised(monkeypatch, tmp_path, board):
    assert choose_baud(hopper(500)) == 1_000_000
    figures, warned = unbuilt_project(monkeypatch, tmp_path, hopper(500), board)
    assert 0 < figures["baud"] < 1_000_000 and warned and "HDE_BAUD" not in warned


def test_export_names_a_rate_that_no_host_would_try(monkeypatch, tmp_path):
    facts = shutil.copytree(board_named("esp32").folder, tmp_path / "mine") / "board.toml"
    facts.write_text(facts.read_text().replace("[115_200, 250_000, 500_000]", "[921_600]"))
    assert "--baud 921600" in unbuilt_project(monkeypatch, tmp_path / "project", hopper(50), facts.parent)[1]


def test_hdedge_robot_imitates_an_uno_too_slow_for_hopper(tmp_path):
    """A busy machine can only add to the periods that are missed."""
    port = tmp_path / "robot"
    with simulated_robot(port, "--env", "Hopper-v5", "--board", "uno"):
        checks = {check["name"]: check for check in hdedge_json("doctor", "--port", port, status=1)["checks"]}
    assert "1,000,000" in checks["baud rate"]["detail"]
    assert "will be missed at 125 Hz" in checks["budget"]["detail"]
