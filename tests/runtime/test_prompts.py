"""Input that was typed before a prompt, on a real pseudo-terminal."""

import io
import os
import threading

import pytest

from hdedge.runtime.control.episode import EpisodeRunner
from hdedge.runtime.control.task import RobotTask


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
