"""Which students a board has the flash, the RAM and the time for."""

import tempfile
import warnings
from pathlib import Path

import numpy as np

from ...firmware_bridge.codegen.boards import board_named
from ...firmware_bridge.codegen.project_sources import policy_ram_bytes
from ...firmware_bridge.project import write_project
from ...runtime.errors import CheckError, InputError
from ...runtime.format.model import IntegerBlock, PolicyModel
from ...runtime.format.policy_file import encode
from ...runtime.interface.heads import Heads
from ...runtime.policy import Policy
from ..teachers.teacher import Teacher
from .board_time import COSTS, action_seconds

TIME_SHARE = 0.8  # of the period; the rest is for sensors, motors and the link
_FLASH_MARGIN = 256  # for the gate's record, and code that differs with the size


def _blank_policy(teacher: Teacher, dimensions: int, bits: int) -> Policy:
    """As large as a student of that size."""
    interface, heads = teacher.interface, Heads(teacher.interface.actions)
    block = IntegerBlock.blank(interface.feature_count, heads.outputs, dimensions, bits, teacher.squash)
    ranges = np.zeros((len(interface.observations), 2), np.float32)
    return Policy(encode(PolicyModel(interface, block, ranges, {"env": teacher.spec.to_json()})))


class Budget:
    """Without a board, every student fits."""

    def __init__(self, teacher: Teacher, board: str | None, hz: float | None) -> None:
        self._teacher, self._board, self._hz = teacher, board_named(board) if board is not None else None, hz
        self._spare: dict[int, tuple[float, float]] = {}
        if hz and board not in COSTS:
            raise InputError(f"--hz is the rate that a board must keep up. Add --board with one of {', '.join(COSTS)}.")

    def time_problem(self, dimensions: int, bits: int, hz: float = 0.0) -> str:
        """Empty if there is none. `hz` applies if the user named no rate."""
        if not (self._board and self._board.name in COSTS and (hz := self._hz or hz)):
            return ""
        seconds = action_seconds(self._board.name, self._teacher.interface, dimensions, bits)
        problem = f"can take {1e3 * seconds:.2f} ms, and {hz:g} Hz leaves it {1e3 * TIME_SHARE / hz:.2f} ms"
        return problem if seconds > TIME_SHARE / hz else ""

    def _memory_problem(self, dimensions: int, bits: int) -> str:
        """From one build of the smallest student: all else in the firmware keeps its size."""
        if not (self._board and self._board.flash_bytes and self._board.ram_bytes):
            return ""
        board, policy = self._board, _blank_policy(self._teacher, dimensions, bits)
        if bits not in self._spare:
            smallest = _blank_policy(self._teacher, 1, bits)
            with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
                built = write_project(smallest, board.name, Path(folder))
            self._spare[bits] = (
                built["flash_limit"] - built["flash_bytes"] + len(smallest.data) - _FLASH_MARGIN,
                built["ram_limit"] - built["ram_bytes"] + policy_ram_bytes(smallest, board) - board.stack_bytes,
            )
        flash, ram = self._spare[bits]
        if len(policy.data) > flash:
            return "needs more flash than there is"
        return "needs more RAM than there is" if policy_ram_bytes(policy, board) > ram else ""

    def problem(self, dimensions: int, bits: int) -> str:
        """Why a search must leave this student out, or nothing. Without --hz, it keeps up the task's own rate."""
        return self.time_problem(dimensions, bits, self._teacher.interface.hz) or self._memory_problem(dimensions, bits)

    def refusal(self, dimensions: int, bits: int, problem: str) -> CheckError:
        assert self._board
        remedy = "Use a smaller --D or --D auto" if dimensions > 1 else "Use fewer observations"
        return CheckError(
            f"On the {self._board.name}, D={dimensions} with {bits}-bit weights {problem}. "
            f"{remedy}, a lower --hz, or a larger board."
        )
