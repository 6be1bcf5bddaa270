"""What the link benchmarks share: a policy of Hopper's size, and firmware built with changes."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from hdedge.firmware_bridge.codegen.boards import board_named
from hdedge.firmware_bridge.codegen.toolchain import build_firmware
from hdedge.firmware_bridge.project import write_sources
from hdedge.runtime import Policy

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.models import plain_interface, random_policy


def hopper_sized(period_us: int) -> Policy:
    """11 observations, 3 actions, D=64, 8 bits. The time that it takes does not depend on its weights."""
    interface = plain_interface(11, 3, period_us)
    return random_policy(replace(interface, actions=tuple(replace(each, safe=0.0) for each in interface.actions)))


@contextmanager
def native_robot(policy: Policy, timeout_us: int, lockstep: bool = False) -> Iterator[Path]:
    """Yield the image of the native sensor-and-motor firmware."""
    board = board_named("native")
    with tempfile.TemporaryDirectory() as folder:
        write_sources(policy, board, Path(folder))
        source = Path(folder, "src", "hde_firmware.c")
        settings = f"board->timeout_us = {timeout_us}; board->lockstep = {int(lockstep)};"
        source.write_text(source.read_text().replace("board->timeout_us = robot_timeout_us;", settings))
        yield build_firmware(board, Path(folder), "policy_on_host")
