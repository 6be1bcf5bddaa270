"""Flash and RAM of a Hopper-sized policy with the whole link, and on the emulated Uno its stack and compute time.

python benchmarks/link_boards.py
"""

import tempfile
from pathlib import Path

import numpy as np
from common import print_table
from link_common import hopper_sized

from hdedge.firmware_bridge.emulator import start_emulator
from hdedge.firmware_bridge.hil import BoardController
from hdedge.firmware_bridge.link import Link
from hdedge.firmware_bridge.project import write_project
from hdedge.firmware_bridge.toolchain import image_size


def main() -> None:
    policy, rows = hopper_sized(8000), []
    with tempfile.TemporaryDirectory() as folder:
        for board in ("uno", "cortex-m0", "cortex-m4"):
            figures = write_project(policy, board, Path(folder, board))
            on_host = image_size(Path(folder, board, "build", "policy_on_host.elf")) or ()
            rows.append([board, *(f"{size:,}" for size in (figures["flash_bytes"], figures["ram_bytes"], *on_host))])
        print_table(["board", "flash", "static RAM", "flash, policy on the host", "static RAM"], rows)
        with start_emulator("uno", Path(folder, "uno", "build", "policy_on_board.elf")) as uno, Link(uno.port) as link:
            controller = BoardController(link, policy)
            controller.reset()
            controller.act_batch(np.random.default_rng(0).normal(size=(200, 11)))
            print(f"The policy file has {len(policy.data):,} bytes. On simavr: {controller.mismatches} mismatches,")
            print(f"{uno.stack_bytes()} bytes of stack, compute {controller.compute.summary()}")


if __name__ == "__main__":
    main()
