"""An upper estimate of the time that one action takes on a board, from float readings to float actions."""

from dataclasses import dataclass

from ...runtime.interface.channels import Interface
from ...runtime.interface.heads import Heads


@dataclass(frozen=True)
class Costs:
    """In cycles. The Uno's are held above simavr's counts, and a Cortex-M's above twice its instructions."""

    clock_hz: float
    fixed: int
    channel: int  # each feature and each output
    front_end: int  # each entry of a front end
    dimension: int
    product: dict[int, int]  # each weight, by its bits


COSTS = {
    "uno": Costs(16e6, 2000, 1100, 6000, 680, {8: 32, 16: 90, 32: 450}),
    "cortex-m0": Costs(16e6, 1000, 900, 6000, 160, {8: 13, 16: 19, 32: 700}),
    "cortex-m4": Costs(25e6, 600, 200, 1000, 100, {8: 7, 16: 9, 32: 40}),
}


def action_seconds(board: str, interface: Interface, dimensions: int, bits: int) -> float:
    costs, inputs, outputs = COSTS[board], interface.feature_count, Heads(interface.actions).outputs
    entries = len(interface.front_end.features) if interface.front_end else 0
    cycles = costs.fixed + costs.channel * (inputs + outputs) + costs.front_end * entries
    cycles += dimensions * (costs.dimension + costs.product[bits] * (inputs + 2 * outputs))
    return cycles / costs.clock_hz
