"""Which policies a bundle's boards have the time, the flash and the RAM for."""

import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

from ...firmware_bridge.codegen.boards import Board, board_named, built_in_boards
from ...firmware_bridge.codegen.project_sources import policy_ram_bytes
from ...firmware_bridge.project import write_project
from ...runtime.errors import InputError
from ...runtime.format.model import PolicyModel
from ...runtime.format.policy_file import encode
from ...runtime.policy import Policy
from .board_time import action_seconds

TIME_SHARE = 0.8  # of the period; the rest is for sensors, motors and the link
_FLASH_MARGIN = 320  # for the gate's record, and code that differs with the size


class Budget:
    """The limits of some boards. Each `problem` is a clause that says what does not fit, or is empty."""

    def __init__(self, boards: Sequence[Board | str], hz: float | None) -> None:
        """A board must keep up the task's own rate, and `hz` too if that is given."""
        self.boards = [board_named(name) for name in boards]
        self._timed = [board for board in self.boards if board.cycles]
        self._hz = hz or 0.0
        self._spare: dict[tuple[str, int], tuple[int, int]] = {}
        if hz and not self._timed:
            timed = ", ".join(board.name for board in built_in_boards() if board.cycles)
            raise InputError(
                f"--hz is the rate that a board must keep up. Add --board with one of {timed}, "
                "or with a folder whose board.toml has [cycles]."
            )

    def _rate(self, model: PolicyModel) -> float:
        return max(self._hz, model.interface.hz)

    def time_problem(self, model: PolicyModel) -> str:
        hz = self._rate(model)
        rate = f"--hz {hz:g}" if hz > model.interface.hz else f"the task's {hz:g} Hz"
        for board in self._timed:
            seconds = action_seconds(board, model)
            if seconds * hz > TIME_SHARE:
                allowed_ms = 1e3 * TIME_SHARE / hz
                return (
                    f"can take {1e3 * seconds:.2f} ms on the {board.name}, where {rate} leaves it {allowed_ms:.2f} ms"
                )
        return ""

    def warnings(self, model: PolicyModel) -> list[str]:
        found = []
        if self._timed and not self._rate(model):
            name = self._timed[0].name
            found.append(f"The task states no control rate, so the {name}'s time was not checked. Pass --hz.")
        actions = zip(model.interface.actions, model.interface.position_channels, strict=True)
        unseen = [action.name for action, reading in actions if action.rest is not None and reading is None]
        if self.boards and unseen:
            found.append(
                f"A board cannot read where these servos are, so they may jump as it first arms: {', '.join(unseen)}. "
                "Put the robot in its rest pose first, or give each servo a gear of 1 and observe its joint."
            )
        return found

    def _spare_memory(self, board: Board, smallest: PolicyModel) -> tuple[int, int]:
        """The flash and the RAM that a policy may take, from one build: all else in the firmware keeps its size."""
        key = (board.name, smallest.blocks[-1].bits)
        if key not in self._spare:
            policy = Policy(encode(smallest))
            with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
                built = write_project(policy, board, Path(folder))
            flash = built["flash_limit"] - built["flash_bytes"] + len(policy.data) - _FLASH_MARGIN
            ram = built["ram_limit"] - built["ram_bytes"] + policy_ram_bytes(policy, board) - board.stack_bytes
            self._spare[key] = (min(flash, (board.largest_policy_bytes or 2**32) - _FLASH_MARGIN), ram)
        return self._spare[key]

    def memory_problem(self, model: PolicyModel, smallest: PolicyModel) -> str:
        """`smallest` is the same form of policy at D=1."""
        for board in self.boards:
            if board.flash_bytes and board.ram_bytes:
                flash, ram = self._spare_memory(board, smallest)
                policy = Policy(encode(model))
                if len(policy.data) > flash:
                    return f"needs more flash than the {board.name} has"
                if policy_ram_bytes(policy, board) > ram:
                    return f"needs more RAM than the {board.name} has"
        return ""
