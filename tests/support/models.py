"""Valid policies with random weights, for tests of formats and arithmetic."""

from dataclasses import replace

import numpy as np

from hdedge.runtime import (
    ActionChannel,
    Angle,
    Channel,
    Clock,
    FrontEnd,
    Gravity,
    Interface,
    LastAction,
    OutOfRange,
    Policy,
    Reading,
    SetPoint,
    Stuck,
    Tilt,
    Velocity,
)
from hdedge.runtime.format.mlp import MLPBlock
from hdedge.runtime.format.model import WAVE_PEAK, WEIGHT_TYPES, IntegerBlock, PolicyModel, Residual
from hdedge.runtime.format.policy_file import encode
from hdedge.runtime.interface.contract import Contract
from hdedge.runtime.interface.front_end import Target


def plain_interface(observations=4, actions=2, period_us=10_000):
    return Interface(
        tuple(Channel(f"obs{i}") for i in range(observations)),
        tuple(ActionChannel(f"action{i}") for i in range(actions)),
        period_us,
    )


def random_block(inputs, dimensions, outputs, bits=8, squash=False, seed=0):
    """Scaled so that most actions lie strictly inside their bounds."""
    rng = np.random.default_rng(seed)
    phi_peak = 127 if bits == 8 else 32767
    readout_peak = min(phi_peak, 2**30 // (WAVE_PEAK * 2 * dimensions) - 1)
    return IntegerBlock(
        phi=rng.uniform(-phi_peak, phi_peak, (dimensions, inputs)).astype(WEIGHT_TYPES[bits]),
        readout=rng.uniform(-readout_peak, readout_peak, (outputs, dimensions, 2)).astype(WEIGHT_TYPES[bits]),
        center=rng.normal(0, 0.3, inputs).astype(np.float32),
        inv_scale=rng.uniform(2000, 8000, inputs).astype(np.float32),
        limit=rng.integers(16000, 32768, inputs).astype(np.int16),
        bias=rng.integers(-4096 * readout_peak, 4096 * readout_peak, outputs).astype(np.int32),
        multiplier=rng.integers(4096, 8192, outputs).astype(np.int16),
        shift=np.full(outputs, round(np.log2(readout_peak * dimensions**0.5 / 2)), np.uint8),
        phase_shift=6 if bits == 8 else 14,
        squash=squash,
    )


def random_mlp(inputs, width, outputs, layers, bits=8, squash=False, seed=0):
    """Scaled so that some units are off, some saturate, and most do neither."""
    rng = np.random.default_rng(seed)
    bits = min(bits, 16)
    peak = min(2 ** (bits - 1) - 1, 2**30 // (WAVE_PEAK * max(inputs, width)) - 1)
    encoder = random_block(inputs, width, outputs, bits, squash, seed)
    counts = np.array([inputs] + [width] * (layers - 1))
    return MLPBlock(
        phi=rng.uniform(-peak, peak, (width, inputs)).astype(WEIGHT_TYPES[bits]),
        hidden=rng.uniform(-peak, peak, (layers - 1, width, width)).astype(WEIGHT_TYPES[bits]),
        readout=encoder.readout[:, :, 0].copy(),
        center=encoder.center,
        inv_scale=encoder.inv_scale / 6,
        limit=encoder.limit // 8,
        bias=encoder.bias // 4,
        multiplier=encoder.multiplier,
        shift=encoder.shift,
        squash=squash,
        offset=rng.integers(-500, 1500, (layers, width)).astype(np.int16),
        layer_shift=np.rint(np.log2(peak * counts**0.5 / 2)).astype(np.uint8),
    )


def random_contract(interface):
    """It leaves alone the discrete channels, and every third continuous one."""
    index, is_continuous = np.arange(len(interface.actions)), [not each.discrete for each in interface.actions]
    scale = np.where(np.cumsum(is_continuous) % 3, 0.3 + index % 2 * 0.5, 0) * is_continuous
    return Contract(scale, -1 + index % 2 * 0.3, 1 - (index + 1) % 2 * 0.1)


def random_model(interface=None, dimensions=64, bits=8, squash=False, seed=0, residual=0, layers=0):
    """`residual` is the D of one. `layers` makes the base an MLP. An interface with base action inputs gets no base."""
    interface = interface or plain_interface()
    inputs, outputs = interface.feature_count, sum(channel.outputs for channel in interface.actions)
    base = None if interface.base_action_inputs else random_block(inputs, dimensions, outputs, bits, squash, seed)
    if layers:
        base = random_mlp(inputs, dimensions, outputs, layers, bits, squash, seed)
    correction = None
    if residual:
        contract, inputs = random_contract(interface), inputs + len(interface.actions)
        correction = Residual(random_block(inputs, residual, len(contract.channels), bits, True, seed + 1), contract)
    ranges = np.tile(np.array([-3, 3], np.float32), (len(interface.observations), 1))
    return PolicyModel(interface, base, ranges, {"gate": {"passed": True}}, correction)


def random_policy(*args, backend="auto", **kwargs):
    return Policy(encode(random_model(*args, **kwargs)), backend)


def mixed_interface():
    actions = (
        ActionChannel("drive", "V", -0.3, 11.7, safe=0.0),
        ActionChannel("gear", "", -1, 9, discrete=True, safe="hold"),
        ActionChannel("steer", "rad", 1e5, 1e5 + 1, safe="off"),
        ActionChannel("relay", "", 0, 1, discrete=True),
    )
    return Interface(tuple(Channel(f"obs{i}", "m") for i in range(19)), actions, 8000)


def with_every_feature(interface, history=3):
    """For an interface with at least three observations."""
    (first, second, third, *_), actions = interface.names
    features = [
        Reading(first, 0.25, -1.5),
        Angle(second),
        Angle(third, 2.4, 7.1, -1),
        Velocity(first, 0.01),
        Velocity(second, -0.02, 4.0, 0.6),
        Tilt(third, (first, second), 3.0, 0.9),
        *map(LastAction, actions),
    ]
    return replace(interface, front_end=FrontEnd(features, history))


def steered(interface):
    """The second set-point's range is so narrow that most test observations are clipped."""
    speed = SetPoint("speed", -2.5, 2, unit="m/s", tracks="velocity.x", rate=4.0)
    return interface.with_set_points([speed, SetPoint("height", 0.1, 0.6, rest=0.25, stale="hold")])


def walking(interface, history=3):
    """Gravity, a clock, and steps for the first and any third action, of which the first starts from a reading."""
    (first, second, third, *_), actions = interface.names
    features = [
        Gravity((first, second, third), (third, first, second), 3.0, 0.9),
        Target(actions[0], 0.25, start=second),
        Clock(7.3),
        Velocity(first, 0.01),
        *(Target(name, 0.5) for name in actions[2:3]),
        LastAction(actions[-1]),
    ]
    return steered(replace(interface, front_end=FrontEnd(features, history)))


def furuta_interface():
    """Two encoders of 2,400 counts and a motor, at 100 Hz."""
    names, radians = ("arm", "pendulum"), 2 * np.pi / 2400
    features = [Angle(name, 2400) for name in names] + [Velocity(name, radians, 65536, 0.3) for name in names]
    front_end = FrontEnd([*features, LastAction("motor")], history=2)
    motor = ActionChannel("motor", "V", -12, 12, safe=0.0)
    return Interface(tuple(Channel(name, "count") for name in names), (motor,), 10_000, front_end=front_end)


def servo_interface(safe="hold", front_end=None):
    """Two position servos that rest far from zero, at 100 Hz. Only the elbow's place is read."""
    actions = (
        ActionChannel("elbow", "", -2, 2, safe=safe, rest=1.25),
        ActionChannel("wrist", "", -1, 3, safe=safe, rest=2.0),
    )
    return Interface((Channel("elbow.vel", "rad/s"), Channel("elbow.pos", "rad")), actions, 10_000, front_end=front_end)


def with_every_trip(interface):
    """For an interface with at least three observations."""
    (first, second, third, *_), actions = interface.names
    trips = [
        Stuck(first, actions[0], seconds=0.05),
        Stuck(second, actions[-1], effort=0.2, seconds=0.08, tolerance=0.25),
        OutOfRange(Tilt(third, (first, second), 3.0, 0.9), -2.5, 2.75),
        OutOfRange(Velocity(second, 0.01, 16.0, 0.5), -np.inf, 1.5),
        OutOfRange(Reading(third, 0.5, -1), -4, 4),
    ]
    return replace(interface, trips=trips)


def wheel_policy(speed, wrap):
    """Holds a wheel at `speed` counts a second with a command of 0.1. Twice that speed gives full reverse."""
    front_end = FrontEnd([Velocity("encoder", wrap=wrap)])
    interface = Interface((Channel("encoder"),), (ActionChannel("motor", safe=0.0),), 10_000, front_end=front_end)
    block = replace(
        IntegerBlock.blank(inputs=1, outputs=1),
        phi=np.int8([[1]]),
        readout=np.int8([[[0, -15]]]),
        center=np.float32([speed]),
        inv_scale=np.float32([4096 / speed]),
        limit=np.int16([8192]),
        bias=np.int32([1638]),
        multiplier=np.int16([4096]),
    )
    return Policy(encode(PolicyModel(interface, block, np.float32([[0, wrap]]), {"gate": {"passed": True}})))


# Each form that a policy can take, as a function of a plain interface and `random_model`'s other arguments.
FORMS = {
    "plain": random_model,
    "front end": lambda interface, *rest: random_model(with_every_feature(interface), *rest),
    "residual": lambda interface, *rest: random_model(interface, *rest, residual=11),
    "both": lambda interface, *rest: random_model(with_every_feature(interface), *rest, residual=40),
    "outside base": lambda interface, *rest: random_model(interface.with_base_action_inputs(), *rest, residual=5),
    "outside base and front end": lambda interface, *rest: random_model(
        with_every_feature(interface, 1).with_base_action_inputs(), *rest, residual=5
    ),
    "steered": lambda interface, *rest: random_model(steered(interface), *rest),
    "steered with both": lambda interface, *rest: random_model(
        steered(with_every_feature(interface)), *rest, residual=7
    ),
    "walking": lambda interface, *rest: random_model(walking(interface), *rest, residual=6),
    "mlp": lambda interface, *rest: random_model(interface, *rest, layers=3),
    "steered mlp with both": lambda interface, *rest: random_model(
        steered(with_every_feature(interface)), *rest, residual=7, layers=2
    ),
    "steered outside base": lambda interface, *rest: random_model(
        steered(with_every_feature(interface, 2)).with_base_action_inputs(), *rest, residual=5
    ),
}


def wild_observations(count, width, seed=0):
    """Mostly ordinary, with every magnitude of float32 mixed in."""
    rng = np.random.default_rng(seed)
    wild = rng.choice([-1, 1], (count, width)) * 10 ** rng.uniform(-45, 38.5, (count, width))
    return np.where(rng.random((count, width)) < 0.15, wild, rng.normal(0, 2, (count, width))).astype(np.float32)
