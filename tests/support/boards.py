"""Boards, robots and hosts for the tests of the firmware bridge."""

import json
import os
import signal
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from hdedge.firmware_bridge.codegen.boards import board_named
from hdedge.firmware_bridge.codegen.toolchain import missing_compiler
from hdedge.firmware_bridge.emulator import missing_emulator
from hdedge.firmware_bridge.virtual.board import ARM_INPUT, VirtualBoard
from hdedge.firmware_bridge.virtual.faults import Faults
from hdedge.firmware_bridge.virtual.port import VirtualPort
from hdedge.firmware_bridge.virtual.terminal import pseudo_terminal
from hdedge.firmware_bridge.wire.frames import FrameReader, encode_frame
from hdedge.firmware_bridge.wire.protocol import BODY_AT, HEADER, STATUS, Message, Status

from .commands import HDEDGE
from .models import plain_interface

PATIENT_US = 60_000_000  # a timeout that no busy machine reaches
SAFE = 0.25


def require(missing):
    """Skip if a tool is missing. In CI, where .ci/install-boards has run, fail."""
    if missing:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(missing)


def require_board(name):
    require(missing_compiler(board_named(name)) or missing_emulator(board_named(name)))


def with_safe(interface, *safe):
    safe = safe or [SAFE] * len(interface.actions)
    actions = tuple(replace(channel, safe=each) for channel, each in zip(interface.actions, safe, strict=True))
    return replace(interface, actions=actions)


def robot_interface(*args, **kwargs):
    return with_safe(plain_interface(*args, **kwargs))


def floats(*values):
    return np.array(values, np.float32).tobytes()


def wait_until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


@contextmanager
def background(*arguments):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*HDEDGE, *map(str, arguments), "--json"], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def interrupt(process, number=signal.SIGINT):
    """Stop a background command, and return its JSON."""
    process.send_signal(number)
    output, errors = process.communicate(timeout=60)
    assert process.returncode == 0, errors
    return json.loads(output)


@contextmanager
def simulated_robot(link, *options, timeout_ms=60_000):
    with background("robot", "--link", link, "--timeout-ms", timeout_ms, *options) as process:
        wait_until(lambda: link.exists() or process.poll() is not None)
        assert link.exists(), process.stderr.read()
        yield process


class ServedBoard:
    """A virtual board on a real pseudo-terminal, served by a thread."""

    def __init__(self, board, line, port):
        self.board, self.line, self.port = board, line, port
        self.jobs = []

    def do(self, job):
        """Run `job` in the board's thread, between two polls."""
        self.jobs.append(job)
        wait_until(lambda: not self.jobs)


@contextmanager
def served(interface, faults=None, before=lambda descriptor: None, **options):
    board = VirtualBoard(interface, **{"timeout_us": PATIENT_US, "lockstep": True} | options)
    stopping = threading.Event()
    with pseudo_terminal() as (descriptor, port):
        handle = ServedBoard(board, VirtualPort(board, descriptor, faults or Faults(), interface.period_us), port)

        def go_on():
            if handle.jobs:
                handle.jobs[0]()
                handle.jobs.pop(0)
            return not stopping.is_set()

        thread = threading.Thread(target=lambda: (before(descriptor), handle.line.serve(go_on)))
        thread.start()
        try:
            yield handle
        finally:
            stopping.set()
            thread.join()


class Rig:
    """A virtual board on a fake clock, and a host that does exactly what the test says."""

    def __init__(self, interface=None, **options):
        self.interface = interface or robot_interface()
        self.board = VirtualBoard(self.interface, **options)
        self.connection, self.number = 7, 0
        self.samples = []  # (number, status, values)
        self._reader = FrameReader()
        self.request(Message.HELLO)

    @property
    def status(self):
        return self.board.status

    @property
    def motors(self):
        return self.board.motors.tolist()

    def frame(self, kind, number, payload=b""):
        return encode_frame(HEADER.pack(kind, number & 0xFFFF, self.connection) + payload)

    def feed(self, data=b""):
        """Returns the frames that come back and are not samples, as (kind, status, body)."""
        answers = []
        for content in self._reader.feed(self.board.poll(data)):
            kind, number, _ = HEADER.unpack_from(content)
            status = Status._make(STATUS.unpack_from(content, HEADER.size))
            if kind == Message.SAMPLE:
                self.samples.append((number, status, np.frombuffer(content[BODY_AT:], np.float32)))
            else:
                answers.append((kind, status, bytes(content[BODY_AT:])))
        return answers

    def request(self, kind, payload=b""):
        """Returns the result; the reply's body is kept as `body`."""
        self.number += 1
        [(_, status, self.body)] = self.feed(self.frame(kind, self.number, payload))
        return status.result

    def jump(self, microseconds):
        self.board.time_us.value += microseconds
        self.feed()

    def advance(self, microseconds):
        for _ in range(microseconds // 1000):
            self.jump(1000)

    def switch_on(self):
        """Arm a board that runs its own policy. Its first action comes with the next tick."""
        self.board.inputs.value = 0
        self.advance(60_000)
        self.board.inputs.value = ARM_INPUT
        self.feed()

    def next_sample(self):
        count = len(self.samples)
        for _ in range(1000):
            self.jump(1000)
            if len(self.samples) > count:
                return self.samples[-1][0]
        raise AssertionError("no sample came")

    def command(self, number, *action):
        self.feed(self.frame(Message.COMMAND, number, floats(*action)))

    def step(self, *action):
        self.command(self.next_sample(), *action)
