"""An upper estimate of the time that one action takes on a board, from float readings to float actions."""

from dataclasses import dataclass

from ...runtime.format.model import PolicyModel
from ...runtime.interface.trips import Stuck


@dataclass(frozen=True, kw_only=True)
class Costs:
    """Cycles for each part. The Uno's are above simavr's counts, and a Cortex-M's above twice its instructions."""

    clock_hz: float
    block: int  # each block: the base, and the residual
    channel: int  # each input and each output of a block
    front_end: int  # each entry of a front end
    dimension: int
    product: dict[int, int]  # each weight, by its bits


COSTS = {
    "uno": Costs(
        clock_hz=16e6, block=2000, channel=1100, front_end=6000, dimension=680, product={8: 32, 16: 90, 32: 450}
    ),
    "cortex-m0": Costs(
        clock_hz=16e6, block=1000, channel=900, front_end=6000, dimension=160, product={8: 13, 16: 19, 32: 700}
    ),
    "cortex-m4": Costs(
        clock_hz=25e6, block=600, channel=200, front_end=1000, dimension=100, product={8: 7, 16: 9, 32: 40}
    ),
}


def action_seconds(board: str, model: PolicyModel) -> float:
    costs = COSTS[board]
    front_end = model.interface.front_end
    cycles = costs.front_end * len(front_end.features) if front_end else 0
    for trip in model.interface.trips:  # one compares a few floats, and the other computes a feature
        cycles += costs.channel if isinstance(trip, Stuck) else costs.front_end
    for block in model.blocks:
        weights_per_dimension = block.inputs + 2 * block.outputs
        cycles += costs.block + costs.channel * (block.inputs + block.outputs)
        cycles += block.dimensions * (costs.dimension + costs.product[block.bits] * weights_per_dimension)
    return cycles / costs.clock_hz
