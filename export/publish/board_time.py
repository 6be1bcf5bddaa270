"""An upper estimate of the time that one action takes on a board, from float readings to float actions."""

from ...firmware_bridge.codegen.boards import Board, board_named
from ...runtime.format.model import PolicyModel
from ...runtime.interface.trips import Stuck


def action_seconds(board: Board | str, model: PolicyModel) -> float:
    """0 for a board that states no cycle costs."""
    target = board_named(board)
    costs = target.cycles
    if costs is None:
        return 0.0
    per_weight = {8: costs.weight_8, 16: costs.weight_16, 32: costs.weight_32}
    front_end = model.interface.front_end
    cycles = costs.front_end * len(front_end.features) if front_end else 0
    for trip in model.interface.trips:  # one compares a few floats, and the other computes a feature
        cycles += costs.channel if isinstance(trip, Stuck) else costs.front_end
    for block in model.blocks:
        cycles += costs.block + costs.channel * (block.inputs + block.outputs)
        cycles += costs.dimension * block.dimensions * block.layers + per_weight[block.bits] * block.weight_count
    return cycles / target.clock_hz
