"""Backlash and a sagging battery, on real MuJoCo."""

import numpy as np
import pytest

from hdedge.runtime import InputError
from hdedge.sim.envs.batched import BatchedEnv
from hdedge.sim.envs.spec import EnvSpec
from support.adapting import SERVO

ROTOR = 0.01
STIFFNESS = 10
MODEL = f"""<mujoco><option gravity="0 0 0" integrator="implicitfast" timestep="0.005"/><worldbody>
<body><joint name="wheel" armature="{ROTOR}"/><inertial pos="0 0 0" mass="1" diaginertia="0.09 0.09 0.09"/></body>
<body><joint name="arm" damping="1" stiffness="{STIFFNESS}"/><inertial pos="0 0 0" mass="1" diaginertia=".01 .01 .01"/>
</body></worldbody><actuator><motor joint="wheel" gear="0.1" ctrlrange="-1 1"/>
<position joint="arm" kp="{STIFFNESS}" ctrlrange="-2 2"/></actuator></mujoco>"""
TASK = """from pathlib import Path
from hdedge.sim import MujocoTask

def start(model, data, rng):
    data.qpos[1] = 0.1

def make():
    return MujocoTask(Path(__file__).parent / "two.xml", lambda observation, action: 0.0, hz=100, start=start)
"""


@pytest.fixture
def play(tmp_path):
    (tmp_path / "two.xml").write_text(MODEL)
    (tmp_path / "two.py").write_text(TASK)

    def played(actions, live=False, **perturbations):
        """Each channel's readings, in a second episode, which must not remember the first."""
        with BatchedEnv(EnvSpec(f"{tmp_path / 'two.py'}:make", perturbations), 1, live=live) as env:
            for _ in range(2):
                env.reset(0, seed=0)
                rows = [env.step(np.array([0]), np.float32([action])).observations[0] for action in actions]
            return dict(zip(env.interface.names[0], np.transpose(rows), strict=True))

    return played


def test_a_reversed_motor_pushes_only_once_its_rotor_has_crossed_the_play(play):
    actions = [[0.1, 0]] * 50 + [[-0.1, 0]] * 50
    tight = play(actions)["wheel.vel"]
    loose = play(actions, motor_backlash=0.008)["wheel.vel"]
    crossing_s = np.sqrt(2 * 0.008 / (0.01 / ROTOR))
    coasted = np.isclose(loose[50:], loose[49], rtol=1e-6).sum()
    assert coasted == int(crossing_s * 100) == 12
    assert loose[-1] == pytest.approx(tight[-1], abs=0.005)  # the rotor's momentum is handed over, within the bounds


def test_a_servo_stops_short_by_half_its_play_from_either_side(play):
    actions = [[0, 0]] + [[0, 1.0]] * 100 + [[0, 0.5]] * 100
    places = play(actions, motor_backlash={"arm": 0.1})["arm.pos"]
    assert 2 * places[[100, 200]] == pytest.approx([0.95, 0.55], abs=1e-3)  # its spring is as stiff as it is


def test_one_motors_load_weakens_the_other(play):
    speeds = [play([[0.5, target]] * 50, battery_sag=0.4)["wheel.vel"][-1] for target in (0, 2)]
    full = play([[0.5, 0]] * 50)["wheel.vel"][-1]
    assert speeds[0] / full == pytest.approx(1 - 0.4 * 0.5 / 2, abs=0.005)
    assert speeds[1] < 0.9 * speeds[0]
    assert play([[1, 1]] * 99, battery_sag=0.4)["arm.pos"][-1] < 0.9 * play([[1, 1]] * 99)["arm.pos"][-1]


def test_a_batch_and_a_single_environment_agree(play):
    actions = np.random.default_rng(0).uniform(-0.3, 0.3, (60, 2))
    both = [play(actions, live, motor_backlash="0.001..0.02", battery_sag="0.2..0.5") for live in (False, True)]
    for name, readings in both[0].items():
        assert readings == pytest.approx(both[1][name], abs=1e-6)


def test_backlash_needs_a_model_of_the_motor_and_a_battery_does_not():
    with pytest.raises(InputError, match="'motor' is neither"):
        BatchedEnv(EnvSpec(SERVO, {"motor_backlash": 0.01}), 1)
    with BatchedEnv(EnvSpec(SERVO, {"battery_sag": 0.5}), 1) as env:
        env.reset(0, seed=0)
        before = env.observations[0, 0]
        after = env.step(np.array([0]), np.float32([[0.8]])).observations[0, 0]
    assert 2 * after - before == pytest.approx(0.8 * (1 - 0.5 * 0.8))
