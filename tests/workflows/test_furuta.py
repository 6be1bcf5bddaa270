"""The worked example: its task, and its sketch on an emulated Uno."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from hdedge.firmware_bridge.codegen.boards import board_named
from hdedge.firmware_bridge.codegen.toolchain import build_firmware
from hdedge.firmware_bridge.emulator import start_emulator
from hdedge.firmware_bridge.project import write_sources
from hdedge.runtime import load_policy
from hdedge.runtime.features import FeatureStream
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from hdedge.sim.workers import Workers
from hdedge.train.algorithms.ppo import PPO
from hdedge.train.collection.collector import Collector
from hdedge.train.runs.plan import plan_run
from support.boards import require_board
from support.commands import hdedge_json
from support.models import random_policy

EXAMPLE = Path(__file__).parents[2] / "examples/furuta"
TASK = f"{EXAMPLE}/task.py:make"
ARM_PIN, STOP_PIN, PORTB, OCR1A, PWM_TOP, PERIOD_US = 7, 8, 0x25, 0x88, 400, 10_000
EDGE_US = 20


def test_training_reads_the_features_that_the_exported_policy_computes(tmp_path):
    plan = plan_run(TASK, workers=1, envs=1, rollout_steps=50)
    with Workers(plan.spec, 0) as workers:
        collector = Collector(workers, 1, np.random.SeedSequence(0))
        rollout = PPO(plan.config, plan.interface, np.random.SeedSequence(0)).collect(collector, 0)
        lane = collector.state()[0]["lanes"][0]
    stream = FeatureStream(plan.interface)
    with Task(plan.spec) as task:
        counts = task.reset(lane["seed"])
        for features, action in zip(rollout.observations, lane["actions"], strict=True):
            assert np.array_equal(stream.step(counts), features) and (counts == np.round(counts)).all()
            stream.acted(action)
            counts = task.step(action).observation

    run = hdedge_json("train", TASK, "--steps", 2000, "--D", 16, "--set", "eval_episodes=1", "--out", tmp_path / "run")
    bundle = hdedge_json("export", run["run"], "--force", "--rounds", 1, "--max-episodes", 2, "--bits", 8)["bundle"]
    assert load_policy(bundle).interface == plan.interface
    assert hdedge_json("hil", bundle, "--max-latency-ms", 10_000, "--min-return", -1000)["mismatches"] == 0


def test_back_emf_limits_the_arms_speed():
    with Task(EnvSpec(TASK, {"randomised": False, "hanging": True})) as task:
        task.reset(0)
        for _ in range(600):
            task.env.step(np.array([0.25]))
        assert task.env.data.qvel[0] == pytest.approx(0.25 * 0.06 / (2e-4 + 3e-4), rel=0.02)


class Encoder:
    def __init__(self, uno, pins):
        self.uno, self.pins, self.count = uno, pins, 2  # both pins high, as their pull-ups left them

    def show(self):
        for pin, high in zip(self.pins, (self.count % 4 in (1, 2), self.count % 4 in (2, 3)), strict=True):
            self.uno.set_pin(pin, high)

    def turn(self, edges):
        """Returns the microseconds that it took."""
        for _ in range(abs(edges)):
            self.count += np.sign(edges)
            self.show()
            self.uno.run_for(EDGE_US)
        return EDGE_US * abs(edges)


def duty(uno):
    direction = {0b00: 0, 0b01: 1, 0b10: -1}[uno.peek(PORTB) >> 2 & 3]
    return direction * (uno.peek(OCR1A) + 256 * uno.peek(OCR1A + 1)) / PWM_TOP


def test_the_standalone_sketch_turns_encoder_edges_into_pwm(tmp_path):
    require_board("uno")
    with Task(EnvSpec(TASK)) as task:
        policy = random_policy(task.interface, 32)
    write_sources(policy, board_named("uno"), tmp_path)
    shutil.copy(EXAMPLE / "robot.cpp", tmp_path / "HdEdge/src")
    with start_emulator("uno", build_firmware(board_named("uno"), tmp_path, "policy_on_board")) as uno:
        uno.run_for(500_000)
        arm, pendulum = Encoder(uno, (2, 3)), Encoder(uno, (4, 5))
        assert duty(uno) == 0
        uno.set_pin(ARM_PIN, False)
        while duty(uno) == 0:  # until the first action, which leaves most of a period before the next sample
            uno.run_for(100)
        counts, seen = np.zeros(2), []
        for edges in np.random.default_rng(0).integers(-30, 31, (25, 2)):
            assert duty(uno) == pytest.approx(policy.act(counts)[0], abs=0.51 / PWM_TOP)
            seen.append(duty(uno))
            uno.run_for(1000)
            uno.run_for(PERIOD_US - 1000 - arm.turn(edges[0]) - pendulum.turn(edges[1]) + 500 * (len(seen) == 1))
            counts = counts + edges
        assert min(seen) < 0 < max(seen)
        uno.set_pin(STOP_PIN, False)
        uno.run_for(PERIOD_US)
        assert uno.peek(PORTB) >> 2 & 3 == 0 and uno.peek(OCR1A) == 0
