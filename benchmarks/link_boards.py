"""Flash and RAM of a Hopper-sized policy with the whole link, and on the emulated Uno its stack and compute time.
Then the same on the Uno for a Furuta pendulum's policy, with a front end and a residual.

python benchmarks/link_boards.py
"""

import tempfile
from pathlib import Path

import numpy as np
from link_common import hopper_sized

from common import print_table
from hdedge.firmware_bridge.codegen.toolchain import image_size
from hdedge.firmware_bridge.emulator import start_emulator
from hdedge.firmware_bridge.hil import BoardController
from hdedge.firmware_bridge.link import Link
from hdedge.firmware_bridge.project import write_project
from hdedge.runtime import Policy
from support.models import furuta_interface, random_policy  # link_common has put the tests on the path


def time_on_uno(policy: Policy, project: Path, observations: np.ndarray) -> None:
    with start_emulator("uno", project / "build" / "policy_on_board.elf") as uno, Link(uno.port) as link:
        controller = BoardController(link, policy)
        controller.reset()
        controller.act_batch(observations)
        print(f"The policy file has {len(policy.data):,} bytes. On simavr: {controller.mismatches} mismatches,")
        print(f"{uno.stack_bytes()} bytes of stack, compute {controller.compute.summary()}")


def main() -> None:
    policy = hopper_sized(8000)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for board in ("uno", "cortex-m0", "cortex-m4"):
            figures = write_project(policy, board, Path(folder, board))
            on_host = image_size(Path(folder, board, "build", "policy_on_host.elf")) or ()
            rows.append([board, *(f"{size:,}" for size in (figures["flash_bytes"], figures["ram_bytes"], *on_host))])
        print_table(["board", "flash", "static RAM", "flash, policy on the host", "static RAM"], rows)
        time_on_uno(policy, Path(folder, "uno"), np.random.default_rng(0).normal(size=(200, 11)))

        furuta = random_policy(furuta_interface(), 32, residual=32)
        figures = write_project(furuta, "uno", Path(folder, "furuta"))
        print(f"\nFuruta: {figures['flash_bytes']:,} bytes of flash, {figures['ram_bytes']:,} of static RAM.")
        counts = 1e6 + np.random.default_rng(0).integers(-40, 40, (200, 2)).cumsum(0)
        time_on_uno(furuta, Path(folder, "furuta"), counts)


if __name__ == "__main__":
    main()
