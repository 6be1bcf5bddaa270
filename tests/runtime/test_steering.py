"""The host's rules for set-points, and their sources on real pipes and terminals."""

import os
import select
import termios
from contextlib import ExitStack

import numpy as np
import pytest

from hdedge.runtime import InputError, run_loop
from hdedge.runtime.control.sources.gamepad import EVENT, GamepadSource
from hdedge.runtime.control.sources.keys import KeySource
from hdedge.runtime.control.sources.lines import LineSource
from hdedge.runtime.control.steering import Steering
from support.models import random_policy
from support.steering import CART, REST, SET_POINTS, STEERED

BUTTON, AXIS, INITIAL = 1, 2, 0x80


class FakeClock:
    def __init__(self):
        self.time = 0

    def now(self):
        return self.time

    def wait_until(self, deadline):
        self.time = max(self.time, deadline)


@pytest.fixture
def closing():
    with ExitStack() as stack:
        yield lambda *descriptors: [stack.callback(os.close, each) for each in descriptors]


def test_each_set_point_goes_stale_by_itself_after_half_a_second():
    clock = FakeClock()
    news = [{"speed": 9, "turn": 1.0, "height": 0.75}] + [{"turn": 1.0, "speed": float("nan")}] * 59
    steering = Steering(STEERED, lambda: news.pop(0) if news else None, clock)
    rows = []
    for _ in range(200):
        rows.append(steering.advance())
        clock.time += 10**7
    speed, turn, height = np.transpose(rows)
    assert speed.tolist() == [0.5] * 50 + [0] * 150
    assert turn[:2] == pytest.approx([0.35, 0.45]) and turn[108:110] == pytest.approx([1, 0.9]) and turn[-1] == 0.25
    assert height[0] == pytest.approx(0.55) and height[-1] == 0.75
    steering.reset()
    assert steering.advance().tolist() == REST


def test_fixed_values_never_go_stale_and_the_rate_follows_the_elapsed_time():
    clock = FakeClock()
    with pytest.warns(UserWarning, match="turn=7 is clipped"):
        steering = Steering(STEERED, {"turn": 7}, clock)
    assert steering.advance(3) == pytest.approx([0, 0.55, 0.5])
    clock.time = 10**12
    assert steering.advance(100).tolist() == [0, 2, 0.5]


@pytest.mark.parametrize(
    ("interface", "source", "message"),
    [
        (STEERED, {"sped": 0}, "Did you mean 'speed'"),
        (STEERED, {"speed": float("nan")}, "finite number"),
        (STEERED, lambda: {"speed": "fast"}, "must be a number"),
        (STEERED, lambda: np.zeros(3), "must return"),
        (CART, {"speed": 0}, "has no set-points"),
        (CART, dict, "has no set-points"),
    ],
)
def test_a_bad_source_is_refused(interface, source, message):
    with pytest.raises(InputError, match=message):
        Steering(interface, source).advance()


@pytest.mark.parametrize("observed", [[3.0], np.array([3.0, 9, 9, 9])])
def test_run_loop_gives_a_plants_observation_its_set_points(observed):
    class Plant:
        def restart(self): ...
        def observe(self):
            return observed

        def apply(self, action):
            return False

    ticks = []
    news = [{"speed": 0.25}]
    options = {"on_tick": ticks.append, "clock": FakeClock(), "set_points": lambda: news.pop() if news else None}
    run_loop(random_policy(STEERED, 8), Plant(), hz=100, steps=60, **options)
    assert ticks[49].observation.tolist() == [3, 0.25, 0.25, 0.5] and ticks[50].observation.tolist() == [3, *REST]


@pytest.fixture
def lines(closing):
    """Sends bytes down a pipe, and returns what the source then gives."""
    near, far = os.pipe()
    closing(near, far)

    def send(data):
        os.write(far, data)
        return source()

    send.reports = []
    source = LineSource(near, SET_POINTS, send.reports.append, fixed={"height"})
    return send


def test_lines_count_once_they_are_whole_and_the_newest_wins(lines):
    assert lines(b"") == lines(b"\xef\xbb\xbfspeed=0.") == {}
    assert lines(b"25\tturn=-1 \r\n\n \nturn=+2e0\nspeed") == {"speed": 0.25, "turn": 2}
    assert lines(b"=1\n" + b"speed=0\n" * 5000) == {"speed": 0} and not lines.reports


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"turn=1 sped=1", "Did you mean 'speed'"),
        (b"speed=0,3", "not a number"),
        (b"speed=", "not a number"),
        (b"turn=1 speed=nan", "not a finite number"),
        (b"speed=1e999", "not a finite number"),
        (b"speed = 1", "NAME=VALUE"),
        (b"y", "NAME=VALUE"),
        (b"\xff\x1b[2J=\x00", "no set-point"),
        (b"height=1", "fixed"),
        (b" " * 9000 + b"speed=1", "over 4,096 bytes"),
    ],
    ids=range(10),
)
def test_a_bad_line_is_reported_and_none_of_it_counts(lines, line, cause):
    assert lines(line[:5000]) == lines(line[5000:] + b"\n") == {}
    [report] = lines.reports
    assert cause in report and report.isprintable() and len(report) < 250
    assert lines(b"speed=0.5\n") == {"speed": 0.5}


def test_a_flood_of_bad_lines_is_not_a_flood_of_reports(lines):
    assert lines(b"nonsense\n" * 1000) == {} and 0 < len(lines.reports) < 64


def test_the_end_of_the_input_is_reported_once_and_refreshes_nothing(closing):
    near, far = os.pipe()
    closing(near)
    os.write(far, b"speed=0.5")
    os.close(far)
    reports = []
    source = LineSource(near, SET_POINTS, reports.append)
    assert [source() for _ in range(4)] == [{}, {"speed": 0.5}, {}, {}] and len(reports) == 1


def test_keys_step_the_set_points_and_the_terminal_is_restored_after_an_error(closing, monkeypatch):
    clock = FakeClock()
    monkeypatch.setattr("hdedge.runtime.control.sources.keys.time.monotonic", clock.now)
    near, far = os.openpty()
    closing(near, far)
    usual = termios.tcgetattr(far)

    def press(keys):
        os.write(near, keys)
        select.select([far], [], [], 10)
        return source()

    with pytest.raises(ZeroDivisionError), KeySource(far, SET_POINTS) as source:
        assert termios.tcgetattr(far) == usual  # the arming prompt comes first
        assert source() == {"height": 0.5}
        assert press(b"wW") == {"speed": 0.25, "turn": 0.25, "height": 0.5}
        assert press(b"x\x1b[15~\x1b[") == {"height": 0.5}
        assert press(b"A" + b"\x1bOC" * 9 + b"qq") == {"speed": 0.375, "turn": -2, "height": 0.55}
        clock.time += 0.5
        assert press(b"s") == {"speed": -0.125, "turn": 0.25, "height": 0.55}
        assert list(press(b" ").values()) == REST
        raise ZeroDivisionError
    assert termios.tcgetattr(far) == usual


def test_keys_need_a_terminal_and_go_stale_when_it_hangs_up(closing):
    near, far = os.openpty()
    pipe = os.pipe()
    closing(far, *pipe)
    with pytest.raises(InputError, match="--steer stdin"):
        KeySource(pipe[0], SET_POINTS)
    with KeySource(far, SET_POINTS) as source:
        source()
        os.close(near)
        assert source() == {}


def test_a_gamepad_is_fresh_while_it_is_plugged_in(tmp_path, monkeypatch):
    clock = FakeClock()
    monkeypatch.setattr("hdedge.runtime.control.sources.gamepad.time.monotonic", clock.now)
    os.mkfifo(tmp_path / "js0")
    reports = []

    def send(*events):
        os.write(pad, b"".join(EVENT.pack(0, value, kind, number) for kind, number, value in events))
        clock.time += 0.1
        return list(source().values())

    with GamepadSource(tmp_path / "js0", SET_POINTS, reports.append) as source:
        pad = os.open(tmp_path / "js0", os.O_WRONLY)
        assert send((AXIS | INITIAL, 0, 2000), (AXIS | INITIAL, 1, -32767), (BUTTON, 0, 1)) == REST
        assert send((AXIS, 1, -30000)) == REST  # it has not been let go yet
        assert send((AXIS, 1, 0), (AXIS, 1, -32768), (AXIS, 0, 32767), (AXIS, 9, 32767)) == [0.5, -2, 0.5]
        assert send() == send((AXIS | INITIAL, 1, -32767)) == [0.5, -2, 0.5]
        assert send((AXIS, 3, -32767))[2] == 0.525 and send()[2] == send((AXIS, 3, 0))[2] == 0.55
        halfway = EVENT.pack(0, 18022, AXIS, 1)
        os.write(pad, halfway[:3])
        assert source()["speed"] == 0.5
        os.write(pad, halfway[3:])
        assert source()["speed"] == pytest.approx(-0.25, abs=1e-3)
        os.close(pad)
        assert source() == source() == {} and len(reports) == 1


def test_a_missing_gamepad_or_a_plain_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="no gamepad"):
        GamepadSource(tmp_path / "js0", SET_POINTS, print)
    with pytest.raises(InputError, match="not a device"):
        GamepadSource(__file__, SET_POINTS, print)
