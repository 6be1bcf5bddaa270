"""The features of a walking robot, against the motion that they should follow."""

from dataclasses import replace

import numpy as np
import pytest

from hdedge.runtime import Clock, FrontEnd, Gravity, InputError, Interface
from hdedge.runtime.features import FeatureStream
from support.models import plain_interface, walking, wild_observations

GYRO, ACCEL = ("obs0", "obs1", "obs2"), ("obs3", "obs4", "obs5")
PERIOD_S = 0.02
IMU = plain_interface(6, 1, period_us=20_000)
DOWN = np.array([0, 0, -1.0])


def follow(feature, rows, gaps=None):
    stream = FeatureStream(replace(IMU, front_end=FrontEnd([feature])))
    return np.array([stream.step(row, gap) for row, gap in zip(rows, gaps or [1] * len(rows), strict=True)])


def downs(gyro, start):
    """Where down is for a body that turns at each rate through the period before its sample, by Rodrigues' formula."""
    path = [start]
    for rate in gyro[1:]:
        angle, axis, down = -np.linalg.norm(rate) * PERIOD_S, rate / np.linalg.norm(rate), path[-1]
        along = axis * (axis @ down)
        path.append(along + (down - along) * np.cos(angle) + np.cross(axis, down) * np.sin(angle))
    return np.array(path)


def errors(found, down):
    return np.linalg.norm(found - down, axis=-1)


@pytest.mark.parametrize("size", [1e-9, 9.81, 8192, 1e11])
def test_gravity_starts_from_the_first_sample_in_any_orientation_and_unit(size):
    directions = np.vstack([np.random.default_rng(0).normal(size=(40, 3)), np.eye(3), -np.eye(3), np.ones(3)])
    for down in directions / np.linalg.norm(directions, axis=1, keepdims=True):
        assert errors(follow(Gravity(GYRO, ACCEL), [[5, 5, 5, *(-down * size)]]), down) < 1e-6


def test_gravity_follows_a_tumble_from_raw_counts_through_lost_samples():
    gyro = np.repeat(np.random.default_rng(0).normal(0, 2, (20, 3)), 12, axis=0)
    down = downs(np.roll(gyro, 1, axis=0), np.array([0.6, 0, 0.8]))
    rows = np.rint(np.hstack([np.roll(gyro, 1, axis=0) * 3753, -down * 8192]))
    feature = Gravity(GYRO, ACCEL, scale=1 / 3753)
    assert errors(follow(feature, rows), down).max() < 0.005
    assert errors(follow(feature, rows[::3], [3] * 80), down[::3]).max() < 0.03
    assert errors(follow(feature, rows[::3]), down[::3]).max() > 0.5


def test_gravity_is_steady_through_a_trot_with_a_biased_gyro():
    time = np.arange(1000) * PERIOD_S
    sway = np.stack([1.5 * np.cos(2 * np.pi * 2 * time), np.cos(2 * np.pi * 4 * time), 1 + 0 * time], axis=1)
    down = downs(sway, DOWN)
    bounce = np.cos(2 * np.pi * 4 * time + 1.4)[:, None]  # from free fall to twice the weight, with a forward jolt
    accel = -down * (1 + bounce) + bounce * [0.8, 0, 0]
    found = follow(Gravity(GYRO, ACCEL), np.hstack([sway + 0.02, accel]))
    assert errors(found, down)[200:].max() < 0.07 and errors(-accel, down).mean() > 0.5


def test_gravity_with_a_silent_accelerometer_is_level_and_then_follows_the_gyro():
    assert errors(follow(Gravity(GYRO, ACCEL), np.zeros((3, 6))), DOWN).max() < 1e-6
    rows = np.tile([1.0, 0, 0, 0, 0, 0], (50, 1))
    rows[0, 5] = 9.81
    assert errors(follow(Gravity(GYRO, ACCEL), rows), downs(rows[:, :3], DOWN)).max() < 1e-3


def test_gravity_recovers_from_a_start_upside_down():
    rows = np.tile([0, 0, 0, 0, 0, 9.81], (50, 1))
    rows[0] *= -1
    assert errors(follow(Gravity(GYRO, ACCEL), rows)[[0, -1]], [-DOWN, DOWN]).max() < 1e-6


@pytest.mark.parametrize("scale", [1, -(2.0**40)])
def test_gravity_is_a_unit_vector_whatever_it_reads(scale):
    gaps = np.random.default_rng(0).choice([1, 2, 65535], 2000).tolist()
    found = follow(Gravity(GYRO, ACCEL, scale), wild_observations(2000, 6), gaps)
    assert np.abs(np.linalg.norm(found, axis=1) - 1).max() < 1e-6


def test_the_clock_starts_at_zero_and_keeps_time_through_lost_samples():
    gaps = np.random.default_rng(0).choice([1, 1, 1, 2, 40], 3000)
    phases = 2 * np.pi * 2.2 * PERIOD_S * (np.cumsum(gaps) - gaps[0])
    found = follow(Clock(2.2), np.zeros((3000, 6)), gaps.tolist())
    np.testing.assert_allclose(found, np.stack([np.sin(phases), np.cos(phases)], axis=1), atol=1e-3)


def test_they_come_back_from_json():
    interface = walking(plain_interface(3, 3))
    assert Interface.from_json(interface.to_json()) == interface


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: Gravity("gyro", ACCEL), "gyro must name three"),
        (lambda: Gravity(GYRO, ACCEL[:2]), "accel must name three"),
        (lambda: Gravity(GYRO, ACCEL, smoothing=1), "below 1"),
        (lambda: Clock(0), "at least"),
        (lambda: replace(IMU, front_end=FrontEnd([Gravity(GYRO, ("obs3", "obs4", "obs6"))])), "'obs6'"),
        (lambda: replace(IMU, period_us=0, front_end=FrontEnd([Clock(2)])), "needs a control period"),
    ],
)
def test_refusal_says_why(make, reason):
    with pytest.raises(InputError, match=reason):
        make()
