"""Valid policies with random weights, for tests of formats and arithmetic."""

import numpy as np

from hdedge.runtime import ActionChannel, Channel, Interface, Policy
from hdedge.runtime.model import WAVE_PEAK, WEIGHT_TYPES, IntegerBlock, PolicyModel
from hdedge.runtime.policy_file import encode


def plain_interface(observations=4, actions=2, period_us=10_000):
    return Interface(
        tuple(Channel(f"obs{i}") for i in range(observations)),
        tuple(ActionChannel(f"action{i}") for i in range(actions)),
        period_us,
    )


def random_model(interface=None, dimensions=64, bits=8, squash=False, seed=0):
    """Scaled so that most actions lie strictly inside their bounds."""
    interface = interface or plain_interface()
    rng = np.random.default_rng(seed)
    inputs, outputs = len(interface.observations), sum(channel.outputs for channel in interface.actions)
    phi_peak = 127 if bits == 8 else 32767
    readout_peak = min(phi_peak, 2**30 // (WAVE_PEAK * 2 * dimensions) - 1)
    block = IntegerBlock(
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
    ranges = np.tile(np.array([-3, 3], np.float32), (inputs, 1))
    return PolicyModel(interface, block, ranges, {"gate": {"passed": True}})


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


def wild_observations(count, width, seed=0):
    """Mostly ordinary, with every magnitude of float32 mixed in."""
    rng = np.random.default_rng(seed)
    wild = rng.choice([-1, 1], (count, width)) * 10 ** rng.uniform(-45, 38.5, (count, width))
    return np.where(rng.random((count, width)) < 0.15, wild, rng.normal(0, 2, (count, width))).astype(np.float32)
