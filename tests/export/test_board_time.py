"""The estimate of a board's time must never be below what an emulator counts."""

import subprocess

import numpy as np
import pytest

from hdedge.export.board_time import COSTS, action_seconds
from hdedge.firmware_bridge.c_source import c_sources
from hdedge.firmware_bridge.emulator import emulate
from hdedge.firmware_bridge.hil import BoardController
from hdedge.firmware_bridge.link import Link
from support.boards import require_board, robot_interface
from support.models import random_policy, with_every_feature

CYCLES_PER_INSTRUCTION = 2
CORTEX_FLAGS = {
    "cortex-m0": ["-mcpu=cortex-m0"],
    "cortex-m4": ["-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"],
}
CASES = {
    "wide": (robot_interface(17, 6), 64, 8),
    "tiny": (robot_interface(17, 6), 1, 8),
    "narrow": (robot_interface(1, 1), 64, 8),
    "16 bits": (robot_interface(11, 3), 32, 16),
    "float": (robot_interface(11, 3), 16, 32),
    "front end": (with_every_feature(robot_interface(), history=1), 2, 8),
}


def uno_seconds(policy, rows):
    with emulate(policy, "uno") as uno, Link(uno.port) as link:
        controller = BoardController(link, policy)
        controller.reset()
        controller.act_batch(rows)
        return controller.compute.summary().max / 1e6


def cortex_seconds(policy, rows, board, folder):
    unicorn = pytest.importorskip("unicorn")
    for name, text in c_sources(policy, "probe").items():
        (folder / name).write_text(text)
    flags = [*CORTEX_FLAGS[board], "-mthumb", "-O2", "-nostartfiles", "-Wl,-N,-Ttext=0x1000,-eprobe_act"]

    def run(*command):
        return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout

    run("arm-none-eabi-gcc", *flags, "probe.c", "-lm")
    run("arm-none-eabi-objcopy", "-O", "binary", "a.out", "a.bin")
    symbols = {
        line.split()[-1]: int(line.split()[0], 16) for line in run("arm-none-eabi-nm", "-U", "a.out").splitlines()
    }
    registers, counts = unicorn.arm_const, []
    machine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
    machine.mem_map(0, 0x100000)
    machine.mem_write(0x1000, (folder / "a.bin").read_bytes())

    def call(name):
        for register, value in (("R0", 0x80000), ("R1", 0x90000), ("SP", 0xF0000), ("LR", 0x101)):
            machine.reg_write(getattr(registers, f"UC_ARM_REG_{register}"), value)
        machine.emu_start(symbols[name] | 1, 0x100)
        assert machine.reg_read(registers.UC_ARM_REG_R0) == 0

    call("probe_init")
    machine.hook_add(unicorn.UC_HOOK_CODE, lambda *_: counts.append(counts.pop() + 1))
    machine.ctl_flush_tb()  # code that was translated before the hook would not call it
    for row in rows:
        counts.append(0)
        machine.mem_write(0x80000, row.tobytes())
        call("probe_act")
    return CYCLES_PER_INSTRUCTION * max(counts) / COSTS[board].clock_hz


@pytest.mark.parametrize(
    ("board", "case"),
    [(board, case) for board in COSTS for case in (("wide", "16 bits", "front end") if board == "uno" else CASES)],
)
def test_the_estimate_is_above_the_count_and_of_its_order(board, case, tmp_path):
    require_board(board)
    interface, dimensions, bits = CASES[case]
    policy = random_policy(interface, dimensions, bits, squash=True)
    rows = np.random.default_rng(0).normal(size=(3, len(interface.observations))).astype("f")
    counted = uno_seconds(policy, rows) if board == "uno" else cortex_seconds(policy, rows, board, tmp_path)
    assert counted < action_seconds(board, interface, dimensions, bits) < 20 * counted
