"""Small robots for the tests of the host's rules: a wheel with an encoder, an arm of servos, and a stopped clock."""

from dataclasses import replace

import numpy as np

from hdedge.firmware_bridge.virtual.board import VirtualBoard
from hdedge.firmware_bridge.wire.frames import FrameReader, encode_frame
from hdedge.firmware_bridge.wire.protocol import Message, State
from hdedge.runtime import ActionChannel, Channel, FrontEnd, Interface, Policy, Velocity
from hdedge.runtime.format.policy_file import encode

from .fake_line import FakeLine
from .models import random_model

WHEEL_SPEED = 1000  # counts a second
WHEEL = Interface(
    (Channel("encoder", "count"),),
    (ActionChannel("motor", safe=0.0),),
    10_000,
    front_end=FrontEnd([Velocity("encoder", 1 / WHEEL_SPEED)]),
)

ARM_POSE = (1.2, -1.0)
_ARM = """<mujoco><compiler angle="radian"/><option gravity="0 0 0" integrator="implicitfast"/>
<default><joint range="-2 2" damping="3"/><geom size="0.02" fromto="0 0 0 0.2 0 0" type="capsule" contype="0"/>
<position kp="10" ctrlrange="-2 2"/></default>
<worldbody><body><joint name="shoulder"/><geom/><body pos="0.2 0 0"><joint name="elbow"/><geom/></body></body>
</worldbody><actuator><position joint="shoulder"/><position joint="elbow"/></actuator></mujoco>"""
_ARM_TASK = f"""from pathlib import Path

def reward(observation, action):
    return 0.0

def start(model, data, rng):
    data.qpos[:] = {ARM_POSE}

def make():
    from hdedge.sim import MujocoTask
    return MujocoTask(Path(__file__).parent / "arm.xml", reward, safe_action="hold", start=start)
"""


def write_arm(folder):
    """An arm that rests at zero, and is found far from there. Returns its ENV."""
    (folder / "arm.xml").write_text(_ARM)
    (folder / "arm.py").write_text(_ARM_TASK)
    return f"{folder / 'arm.py'}:make"


def saved(policy, folder):
    (folder / "policy.hde").write_bytes(policy.data)
    return folder / "policy.hde"


def with_meta(policy, **meta):
    return Policy(encode(replace(policy.model, meta=policy.model.meta | meta)))


def wheel_policy():
    """A proportional controller made of one sine: 0 at the wheel's speed, and full reverse at twice that."""
    model = random_model(WHEEL, dimensions=1)
    block = replace(
        model.base,
        phi=np.array([[64]], np.int8),
        readout=np.array([[[0, -127]]], np.int8),
        center=np.ones(1, np.float32),
        inv_scale=np.array([12_000], np.float32),
        limit=np.array([16_000], np.int16),
        bias=np.zeros(1, np.int32),
        multiplier=np.array([8192], np.int16),
    )
    return Policy(encode(replace(model, base=block)))


class Wheel:
    """It has no friction, and already turns at its speed."""

    def __init__(self):
        self.speed = float(WHEEL_SPEED)
        self.angle = 0.0

    def turn(self, command, seconds):
        self.speed += 10 * WHEEL_SPEED * command * seconds
        self.angle += self.speed * seconds
        return round(self.angle)


class BoardOnFakeClock(FakeLine):
    """Stands in for a serial line. The real firmware's time passes only while the host waits for it.

    `on_tick(board)` runs before each sample while it is armed. `loses(count)` says whether that sample is lost.
    """

    def __init__(self, monkeypatch, interface, on_tick=lambda board: None, loses=lambda count: False, **options):
        self.samples = 0
        self.board = None
        self._on_tick = on_tick
        self._loses = loses
        self.board = VirtualBoard(interface, on_sample=self._sample, **options)
        monkeypatch.setattr("hdedge.firmware_bridge.link.Line", lambda *_: self)

    def _sample(self):
        if self.board and self.board.status.state == State.ARMED:
            self.samples += 1
            self._on_tick(self.board)

    def write(self, data):
        for content in FrameReader().feed(self.board.poll(data)):
            if not (content[0] == Message.SAMPLE and self._loses(self.samples)):
                self._arrived += encode_frame(bytes(content))

    def _wait(self, timeout_s):
        for _ in range(round(timeout_s * 1000)):
            if self._arrived:
                break
            self.board.time_us.value += 1000
            self.write(b"")
