"""Whole firmware, one control period at a time, with exact counts: cycles on the Uno, instructions on a Cortex-M0."""

import ctypes
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import unicorn
from unicorn import arm_const

from hdedge.firmware_bridge.codegen.boards import board_named
from hdedge.firmware_bridge.codegen.toolchain import build_firmware, compile_for_host
from hdedge.firmware_bridge.project import write_sources

from .chips import load_segments, thumb_instructions

FULL_DUTY = 400  # as in counting_robot.c
ARM_PIN = 7
DISARMED_PERIODS = 20  # the arm input must be off for a while first

_WRITE_RELEASED_PROJECT = """
from pathlib import Path
from hdedge.firmware_bridge.project import board_named, write_sources
from hdedge.runtime import load_policy
write_sources(load_policy(sys.argv[1]), board_named(sys.argv[2]), Path(sys.argv[3]))
"""


def counting_robot(interface, limit=32768, slew=0):
    """The text of a robot file that reads `test_counts` and `test_inputs`, and writes `test_duties`."""
    lines = [
        "#define HDE_TEST_LIMITS " + f"{{{-limit}, {limit}}}, " * len(interface.sensors),
        "#define HDE_TEST_MOTORS " + f"{{HDE_SAFE_OFF, 0, {slew}}}, " * len(interface.actions),
    ]
    return "\n".join([*lines, Path(__file__).with_name("counting_robot.c").read_text()])


def build_with_robot(policy, board, folder, robot, release=None):
    """Returns the image of `policy_on_board`. With `release`, a command from `unpack_release`, that makes it."""
    target = board_named(board)
    folder.mkdir(parents=True, exist_ok=True)
    if release:
        (folder / "policy.hde").write_bytes(policy.data)
        subprocess.run([*release, _WRITE_RELEASED_PROJECT, folder / "policy.hde", board, folder], check=True)
    else:
        write_sources(policy, target, folder)
    (folder / target.robot_file).write_text(robot)
    return build_firmware(target, folder, "policy_on_board")


def _symbols(program, image):
    """Link-time optimisation adds suffixes to some names, which are left off."""
    lines = subprocess.check_output([program, "--defined-only", "--demangle", image], text=True).splitlines()
    return {name.split(".")[0]: int(address, 16) for address, _, name in (line.split(maxsplit=2) for line in lines)}


class SteppedUno:
    _DATA_AT = 0x80_0000

    def __init__(self, image):
        library = image.with_name("uno_stepper.so")
        compile_for_host(["-shared", "-fPIC", Path(__file__).with_name("uno_stepper.c"), "-lsimavr"], library)
        self._chip = ctypes.CDLL(str(library))
        self._chip.start.restype = ctypes.c_void_p
        self._data = self._chip.start(bytes(image))
        self.symbols = _symbols("avr-nm", image)
        self.count = 0

    def run_to(self, *addresses):
        """Returns the one that it reached first, of one or two."""
        cycles = self._chip.run_to(addresses[0], addresses[-1])
        assert cycles, "the firmware never got there"
        self.count += cycles
        return self._chip.address_now()

    def return_address(self):
        return self._chip.return_address()

    def write(self, name, data):
        ctypes.memmove(self._data + self.symbols[name] - self._DATA_AT, data, len(data))

    def read(self, name, size):
        return ctypes.string_at(self._data + self.symbols[name] - self._DATA_AT, size)

    def arm(self):
        if "test_inputs" in self.symbols:
            self.write("test_inputs", b"\1")
        self._chip.ground_port_d_pin(ARM_PIN)


class SteppedM0:
    """The micro:bit's registers are plain memory here. Its clock moves on whenever the firmware looks at its inputs."""

    _CLOCK_AT = 0x4000_8540
    _STEP_US = 500

    def __init__(self, image):
        self._cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        self._cpu.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M0)
        for start in (0, 0x2000_0000, 0x4000_0000, 0x5000_0000, 0xE000_0000):
            self._cpu.mem_map(start, 0x10_0000)
        load_segments(self._cpu, image.read_bytes(), is_64_bit=False)
        self.symbols = _symbols("arm-none-eabi-nm", image)
        self.count = 0
        self._time_us = 0
        self._stops = ()
        self._has_moved = False
        self._lengths = {}
        self._cpu.reg_write(arm_const.UC_ARM_REG_SP, self.symbols["stack_top"])
        self._address = self.symbols["boot"]
        self._cpu.hook_add(unicorn.UC_HOOK_BLOCK, self._enter_block)

    def _enter_block(self, cpu, address, size, _):
        if self._has_moved and address in self._stops:
            cpu.emu_stop()
            return
        self._has_moved = True
        if address == self.symbols["robot_inputs"]:
            self._time_us += self._STEP_US
            cpu.mem_write(self._CLOCK_AT, self._time_us.to_bytes(4, "little"))
        if (address, size) not in self._lengths:
            self._lengths[address, size] = thumb_instructions(cpu.mem_read(address, size))
        self.count += self._lengths[address, size]

    def run_to(self, *addresses):
        self._stops = addresses
        self._has_moved = False
        while not (self._has_moved and self._address in addresses):  # it also stops where the firmware sleeps
            self._cpu.emu_start(self._address | 1, 0xFFFF_FFFE)
            self._address = self._cpu.reg_read(arm_const.UC_ARM_REG_PC)
        return self._address

    def return_address(self):
        return self._cpu.reg_read(arm_const.UC_ARM_REG_LR) & ~1

    def write(self, name, data):
        self._cpu.mem_write(self.symbols[name], data)

    def read(self, name, size):
        return bytes(self._cpu.mem_read(self.symbols[name], size))

    def arm(self):
        self.write("test_inputs", b"\1")


STEPPED = {"uno": SteppedUno, "cortex-m0": SteppedM0}


@dataclass(frozen=True)
class Steps:
    """For each period: the counts from the call of robot_sense to the return of the last robot_drive, the counts of
    that whole pass of the firmware's loop, and what a counting robot's motors then had."""

    to_motor: np.ndarray
    whole_pass: np.ndarray
    duties: np.ndarray


def play(chip, rows, motors, counters=("test_counts",)):
    """Arm a stepped chip, and give it a row of 16-bit counts in each period. `counters` name their variables."""
    sense, drive, inputs = (chip.symbols[name] for name in ("robot_sense", "robot_drive", "robot_inputs"))
    for _ in range(DISARMED_PERIODS):
        chip.run_to(sense)
    chip.run_to(inputs)
    chip.arm()
    to_motor, whole_pass, duties = [], [], []
    for row in np.asarray(rows, "<i2"):
        for name, part in zip(counters, np.split(row, len(counters)), strict=True):
            chip.write(name, part.tobytes())
        pass_began = chip.count
        while chip.run_to(sense, inputs) == inputs:
            pass_began = chip.count
        sensed_at = chip.count
        for _ in range(motors):
            chip.run_to(drive)
        chip.run_to(chip.return_address())
        to_motor.append(chip.count - sensed_at)
        chip.run_to(inputs)
        whole_pass.append(chip.count - pass_began)
        if "test_duties" in chip.symbols:
            duties.append(np.frombuffer(chip.read("test_duties", 2 * motors), "<i2"))
    return Steps(np.array(to_motor), np.array(whole_pass), np.array(duties))
