"""Input that was typed before a prompt, on a real pseudo-terminal."""

import io
import os
import threading

import pytest

from hdedge.runtime.control.episode import EpisodeRunner
from hdedge.runtime.control.task import RobotTask
from support.boards import require_board, served
from support.commands import start_hdedge
from support.robots import WHEEL, saved, wheel_policy


class StillRobot:
    def arm(self):
        pass


def begin_with(reset):
    EpisodeRunner(StillRobot(), RobotTask(reset=reset), consent=lambda: True).begin()


@pytest.fixture
def keyboard(monkeypatch):
    """Types at standard input. Each prompt is answered with its own text once it is shown."""
    near, far = os.openpty()

    class Screen(io.StringIO):
        def write(self, text):
            threading.Timer(0.01, os.write, (near, f"{text}\n\n".encode())).start()  # with Enter pressed twice

    with open(far) as terminal:
        monkeypatch.setattr("sys.stdin", terminal)
        yield lambda text: (os.write(near, text), monkeypatch.setattr("sys.stdout", Screen()))
    os.close(near)


def test_only_what_is_typed_after_a_prompt_answers_it(keyboard):
    answers = []
    keyboard(b"\n\n")
    begin_with(lambda: answers.extend([input("first"), input("second")]))
    begin_with(lambda: answers.append(input("third")))
    assert answers == ["first", "second", "third"]


def test_answers_from_a_pipe_are_all_kept(monkeypatch):
    answers = []
    monkeypatch.setattr("sys.stdin", io.StringIO("a\nb\n"))
    for _ in range(2):
        begin_with(lambda: answers.append(input()))
    assert answers == ["a", "b"]


def test_a_yes_that_was_typed_ahead_does_not_arm(tmp_path):
    require_board("native")
    near, far = os.openpty()
    os.write(near, b"y\n")
    with served(WHEEL) as board:
        run = ("run", saved(wheel_policy(), tmp_path), "--port", board.port, "--steps", 3)
        with start_hdedge(*run, stdin=far) as host:
            shown = ""
            while not shown.endswith("[y/N]"):
                shown += host.stderr.read(1) or pytest.fail(shown)
            os.write(near, b"n\n")
            assert host.wait() == 2 and board.board.status.episode == 0
    os.close(near)
    os.close(far)
