"""Runs a policy as `run --port` does, on twelve servos with a faulty line, and judges each reading that it is given."""

import math
import time
from dataclasses import dataclass

import numpy as np

from hdedge.firmware_bridge import run_on_robot
from hdedge.firmware_bridge.virtual.faults import Faults
from hdedge.firmware_bridge.virtual.servo_bus import VirtualServoBus
from hdedge.runtime import ActionChannel, Channel, Interface

from .models import random_policy
from .servo_buses import write_robot_toml

IDS = range(1, 13)
TWELVE_FILE = "timeout_ms = 2000\n" + "".join(f"[motors.j{each}]\nid = {each}\nzero = 2048\nsign = 1\n" for each in IDS)
_FAULTS = Faults(loss=0.01 / 3, corruption=0.01 / 3, reordering=0.01 / 3)
_LATE_S = 0.012  # just after its turn is given up, so among the replies of the next
_STRIDES = np.arange(1, 2 * len(IDS), 2) ** 3  # odd, so no servo has a count twice in 4,096 samples


def twelve_servo_policy(period_us):
    positions = [Channel(f"j{each}.pos", "rad") for each in IDS]
    velocities = [Channel(f"j{each}.vel", "rad/s") for each in IDS]
    actions = tuple(ActionChannel(f"j{each}", low=-3.15, high=3.15, rest=0.0, safe="hold") for each in IDS)
    return random_policy(Interface((*positions, *velocities), actions, period_us))


@dataclass
class NoisyRun:
    exchanges: int  # the sync reads that the servos answered
    acted: int
    bad: int  # samples with a wrong or a stale reading
    passed_over: int
    replies: dict


def run_on_noisy_bus(kind, folder, steps, period_us, seed=0):
    """Each sync read finds every servo at a new count, so a reading tells which request it answers."""
    bus = VirtualServoBus(kind, IDS, _FAULTS, echo=True, late_s=_LATE_S, seed=seed, keep_writes=False)
    baud = 1_000_000 if kind == "feetech" else 3_000_000  # a Dynamixel's replies are longer
    for servo in bus.servos.values():
        servo["return_delay"] = 0
    sampled_at_us = []

    def move():
        for servo, count in zip(bus.servos.values(), (len(sampled_at_us) * _STRIDES % 4096).tolist(), strict=True):
            servo.count = count
        sampled_at_us.append(time.perf_counter_ns() // 1000)

    bus.before_sample = move
    policy = twelve_servo_policy(period_us)
    act = policy.act
    robots = []
    verdicts = []

    def judged_act(observation, elapsed=1):
        counts = np.rint(observation[: len(IDS)].astype(float) * 4096 / math.tau).astype(int) + 2048
        latest = len(sampled_at_us) - 1
        number = latest - (latest - int(counts[0])) % 4096
        asked_at_us = robots[0].sample.status.time_us
        is_fresh = number >= 0 and (sampled_at_us[number] - asked_at_us) % 2**32 < 2**31
        is_right = np.array_equal(counts, number * _STRIDES % 4096) and not observation[len(IDS) :].any()
        verdicts.append(is_fresh and is_right)
        return act(observation, elapsed)

    def consent(robot):
        robots.append(robot)
        return True

    policy.act = judged_act
    with bus.serving() as port:
        run = run_on_robot(
            policy, f"{kind}:{port}", robot=write_robot_toml(folder, TWELVE_FILE), baud=baud, arm=consent, steps=steps
        )
    return NoisyRun(len(sampled_at_us), len(verdicts), verdicts.count(False), run.damaged_frames, bus.to_host.counts)
