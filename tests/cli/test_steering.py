"""`run --steer` and `--set-point`, as a user types them, against `hdedge robot` and a simulation."""

import fcntl
import json
import os
import signal
import subprocess
import termios
from contextlib import contextmanager

import numpy as np
import pytest

from hdedge.firmware_bridge.hil import run_hil
from hdedge.runtime.control.log import read_log
from hdedge.runtime.control.sources.gamepad import EVENT
from hdedge.sim import evaluate, run_in_sim
from support.adapting import PLAIN_HDEDGE
from support.boards import require_board, served, simulated_robot, wait_until
from support.commands import HDEDGE, hdedge
from support.models import random_policy
from support.robots import saved
from support.steering import CART, CART_ENV, REST, STEERED

POLICY = random_policy(STEERED, dimensions=8)
COLUMNS = ["obs:speed", "obs:turn", "obs:height"]


@pytest.fixture(autouse=True)
def host_compiler():
    require_board("native")


class Run:
    """A running `hdedge run`, and its log."""

    def __init__(self, process, log):
        self.process = process
        self.log = log

    def set_points(self):
        assert self.process.poll() is None, self.process.stderr.read()
        rows = self.log.read_text().split("\n")[:-1] if self.log.exists() else []
        if len(rows) < 2:
            return None
        newest = dict(zip(rows[0].split(","), rows[-1].split(","), strict=True))
        return [float(newest[name]) for name in COLUMNS]

    def wait_for(self, expected, meanwhile=lambda: None):
        wait_until(lambda: (meanwhile(), self.set_points() == expected)[1])

    def wait_for_prompt(self):
        shown = ""
        while not shown.endswith("[y/N]"):
            shown += self.process.stderr.read(1) or pytest.fail(shown)

    def stop(self, number=signal.SIGINT):
        self.process.send_signal(number)
        assert self.process.wait(60) == 0
        return json.loads(self.process.stdout.read()), self.process.stderr.read()


@contextmanager
def running(folder, *options, command=PLAIN_HDEDGE, terminal=None, stdin=subprocess.PIPE):
    """In a session of its own, whose controlling terminal is `terminal`."""
    arguments = ["run", saved(POLICY, folder), *options, "--log", folder / "log.csv", "--json"]
    with subprocess.Popen(
        [*command, *map(str, arguments)],
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        bufsize=1,
        start_new_session=True,
        preexec_fn=None if terminal is None else lambda: fcntl.ioctl(terminal, termios.TIOCSCTTY, 0),
    ) as process:
        try:
            yield Run(process, folder / "log.csv")
        finally:
            process.kill()


@pytest.fixture
def terminal():
    near, far = os.openpty()
    yield near, far
    os.close(near)
    os.close(far)


@pytest.mark.parametrize("on_board", [False, True])
def test_set_points_return_to_rest_when_standard_input_falls_silent(tmp_path, on_board):
    wiring = ("--policy", saved(POLICY, tmp_path)) if on_board else ("--real-time",)
    with (
        simulated_robot(tmp_path / "robot", "--env", CART_ENV, *wiring),
        running(tmp_path, "--port", tmp_path / "robot", "--arm", "--steer", "stdin") as run,
    ):
        run.wait_for(REST)
        run.wait_for([0.5, -1, 0.75], lambda: run.process.stdin.write("speed=3 turn=-1 height=0.75\n"))
        run.process.stdin.write("speed=nan\n")
        run.wait_for([0, 0.25, 0.75])
        result, notes = run.stop()
    assert result["on_board"] == on_board and "Ignored the line 'speed=nan'" in notes
    log = read_log(tmp_path / "log.csv")
    assert log["action:motor"][-1] != 0
    assert (np.abs(np.diff(log["obs:turn"])) <= 10 * (np.diff(log["time_s"]) + 0.005)).all()


def test_lines_never_arm_a_robot_and_a_yes_before_them_does(tmp_path):
    with served(CART) as board:
        with running(tmp_path, "--port", board.port, "--steer", "stdin") as run:
            _, errors = run.process.communicate("speed=0.5\ny\n")
            assert run.process.returncode == 2 and "--arm" in errors and board.board.status.episode == 0
        with running(tmp_path, "--port", board.port, "--steer", "stdin", "--steps", 1) as run:
            run.process.communicate("y\nspeed=0.5\n")
    assert read_log(tmp_path / "log.csv")["obs:speed"].tolist() == [0.5]


def test_beside_a_pipe_the_terminal_answers_and_earlier_lines_are_dropped(tmp_path, terminal):
    near, far = terminal
    with served(CART) as board, running(tmp_path, "--port", board.port, "--steer", "stdin", terminal=far) as run:
        run.process.stdin.write("y\nspeed=0.5\n")
        run.wait_for_prompt()
        assert board.board.status.episode == 0
        os.write(near, b"y\n")
        run.wait_for(REST)
        run.stop()
    assert not read_log(tmp_path / "log.csv")["obs:speed"].any()


def test_keys_steer_after_the_prompt_and_the_terminal_is_restored_on_sigterm(tmp_path, terminal):
    near, far = terminal
    usual = termios.tcgetattr(far)
    options = ("--steer", "keys", "--set-point", "height=1")
    with served(CART) as board, running(tmp_path, "--port", board.port, *options, stdin=far) as run:
        run.wait_for_prompt()
        os.write(near, b"y\n")
        run.wait_for([0, 0.25, 1])
        run.wait_for([0.5, -2, 1], lambda: os.write(near, b"wd"))
        run.wait_for([0, 0.25, 1])
        assert termios.tcgetattr(far) != usual
        run.stop(signal.SIGTERM)
    assert termios.tcgetattr(far) == usual


def test_a_gamepad_steers_a_simulation_until_it_is_unplugged(tmp_path):
    os.mkfifo(tmp_path / "js0")
    pad = os.open(tmp_path / "js0", os.O_RDWR)
    os.write(pad, EVENT.pack(0, -32767, 2, 1))
    options = ("--env", CART_ENV, "--steps", "1M", "--steer", "gamepad", "--gamepad", tmp_path / "js0")
    with running(tmp_path, *options, command=HDEDGE) as run:
        wait_until(lambda: run.set_points() and run.log.read_text().count("\n") > 80)
        assert run.set_points() == [0.5, 0.25, 0.5]
        os.close(pad)
        run.wait_for(REST)
        assert "unplugged" in run.stop()[1]


def test_a_simulations_reward_follows_what_steers_it():
    fixed = run_in_sim(POLICY, CART_ENV, hz=0, set_points={"speed": 0.25}).returns
    assert fixed == run_in_sim(POLICY, CART_ENV, hz=0, set_points={"speed": 0.25, "turn": 0.25}).returns
    assert fixed == evaluate(POLICY, CART_ENV, set_points={"speed": 0.25}, episodes=1).returns
    assert fixed == run_in_sim(POLICY, CART_ENV, hz=0, set_points=lambda: {"speed": 0.25}).returns
    assert fixed != run_in_sim(POLICY, CART_ENV, hz=0).returns


def test_hil_matches_with_drawn_and_with_fixed_set_points():
    with served(STEERED, lockstep=False, timeout_us=50_000, policy=POLICY.data, policy_ram_bytes=4096) as board:
        for fixed in (None, {"speed": 0.25, "turn": 2}):
            report = run_hil(POLICY, port=board.port, env=CART_ENV, episodes=2, set_points=fixed)
            expected = evaluate(POLICY, CART_ENV, set_points=fixed, episodes=2)
            assert report.mismatches == 0 and report.returns == expected.returns


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--set-point", "sped=1"), "Did you mean 'speed'"),
        (("--set-point", "speed=nan"), "not a finite number"),
        (("--steer", "keys"), "needs a terminal"),
        (("--gamepad", "js0"), "needs --steer gamepad"),
    ],
)
def test_a_mistake_is_refused_before_the_port_is_opened(tmp_path, options, message):
    done = hdedge("run", saved(POLICY, tmp_path), "--port", tmp_path / "none", *options, status=2)
    assert message in done.stderr
