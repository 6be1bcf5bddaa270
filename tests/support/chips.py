"""C functions on emulated processors, with exact counts of their instructions. Counts are not cycles."""

import re
import struct
import subprocess
from dataclasses import dataclass

import numpy as np
import unicorn
from unicorn import arm64_const, arm_const, riscv_const

from hdedge.firmware_bridge.codegen.c_source import c_sources
from hdedge.firmware_bridge.codegen.toolchain import image_size

MEMORY_BYTES, BUFFERS_AT, BUFFER_BYTES, RETURN_AT = 0x100_0000, 0xE0_0000, 0x1_0000, 0x1000
MOST_INSTRUCTIONS = 10_000_000
POLICY_FUNCTIONS = ("policy_init", "policy_act", "policy_act_int")


@dataclass(frozen=True)
class Chip:
    compiler: str
    flags: str
    model: int
    packages: str

    @property
    def is_64_bit(self):
        return "aarch64" in self.compiler

    @property
    def is_thumb(self):
        return "-mthumb" in self.flags

    @property
    def is_riscv(self):
        return "riscv" in self.compiler

    @property
    def registers(self):
        """Those of three arguments, of the stack, and of the return address."""
        if self.is_riscv:
            return [getattr(riscv_const, f"UC_RISCV_REG_{name}") for name in ("A0", "A1", "A2", "SP", "RA")]
        if self.is_64_bit:
            return [getattr(arm64_const, f"UC_ARM64_REG_{name}") for name in ("X0", "X1", "X2", "SP", "LR")]
        return [getattr(arm_const, f"UC_ARM_REG_{name}") for name in ("R0", "R1", "R2", "SP", "LR")]


_BARE = ("arm-none-eabi-gcc", "gcc-arm-none-eabi libnewlib-arm-none-eabi")
# The Python extension's -O3. Loops stay loops, because glibc's memset needs the start-up code.
_PI = "-O3 -fno-tree-loop-distribute-patterns"
CHIPS = {
    "cortex-m0": Chip(_BARE[0], "-O2 -mcpu=cortex-m0 -mthumb", arm_const.UC_CPU_ARM_CORTEX_M0, _BARE[1]),
    "cortex-m4": Chip(
        _BARE[0],
        "-O2 -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16",
        arm_const.UC_CPU_ARM_CORTEX_M4,
        _BARE[1],
    ),
    "cortex-a7": Chip(
        "arm-linux-gnueabihf-gcc",
        f"{_PI} -mcpu=cortex-a7 -mfpu=neon -marm",
        arm_const.UC_CPU_ARM_CORTEX_A7,
        "gcc-arm-linux-gnueabihf",
    ),
    "cortex-a72": Chip(
        "aarch64-linux-gnu-gcc", f"{_PI} -mcpu=cortex-a72", arm64_const.UC_CPU_ARM64_A72, "gcc-aarch64-linux-gnu"
    ),
    # The ESP32-C3's instructions. This compiler has no C library, and no global pointer is set up.
    "rv32": Chip(
        "riscv64-unknown-elf-gcc",
        "-O2 -march=rv32imc -mabi=ilp32 -ffreestanding -nostdlib -mno-relax -Wl,--no-warn-rwx-segments",
        riscv_const.UC_CPU_RISCV32_SIFIVE_E31,
        "gcc-riscv64-unknown-elf",
    ),
}
_WITHOUT_LIBC = """#include <stddef.h>
void *memset(void *to, int value, size_t size) {
    for (volatile char *at = to; size; size--) *at++ = (char)value;
    return to;
}
void *memcpy(void *to, const void *from, size_t size) {
    for (size_t at = 0; at < size; at++) ((volatile char *)to)[at] = ((const char *)from)[at];
    return to;
}
"""


def load_segments(cpu, image, is_64_bit):
    """Put an ELF file's bytes where a programmer would: at their physical addresses."""
    header, segment = ("<32xQ14xHH", "<I4xQ8xQQ") if is_64_bit else ("<28xI10xHH", "<II4xII")
    table_at, entry_size, count = struct.unpack_from(header, image)
    for index in range(count):
        kind, offset, address, size = struct.unpack_from(segment, image, table_at + index * entry_size)
        if kind == 1:  # to be loaded
            cpu.mem_write(address, image[offset : offset + size])


def thumb_instructions(code):
    at, count = 0, 0
    while at < len(code):
        at += 4 if code[at + 1] >= 0xE8 else 2
        count += 1
    return count


def riscv_instructions(code):
    at, count = 0, 0
    while at < len(code):
        at += 4 if code[at] & 3 == 3 else 2
        count += 1
    return count


class Program:
    """Compiles the sources, keeping only `functions`. They take arrays, and return an int."""

    def __init__(self, chip, folder, sources, functions, *flags):
        self._chip, image = CHIPS[chip], folder / "program.elf"
        if self._chip.is_riscv:
            sources = sources | {"without_libc.c": _WITHOUT_LIBC}
        for name, text in sources.items():
            (folder / name).write_text(text)
        command = [self._chip.compiler, "-std=c99", *self._chip.flags.split(), *flags, "-static", "-nostartfiles"]
        command += ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections,-Ttext-segment=0x10000"]
        command += [f"-Wl,-e,{functions[0]}", *(f"-Wl,-u,{name}" for name in functions)]
        command += [name for name in sources if name.endswith(".c")]
        subprocess.run([*command, "-lgcc" if self._chip.is_riscv else "-lm", "-o", image], cwd=folder, check=True)
        self.flash_bytes, self.ram_bytes = image_size(image)
        listing = subprocess.check_output(
            [self._chip.compiler.replace("gcc", "nm"), "--defined-only", image], text=True
        )
        self._addresses = {line.split()[2]: int(line.split()[0], 16) for line in listing.splitlines()}
        self._cpu, self._block_lengths, self.instructions = self._start(image.read_bytes()), {}, 0
        self._cpu.hook_add(unicorn.UC_HOOK_BLOCK, self._count)

    def _start(self, image):
        if self._chip.is_riscv:
            cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
        elif self._chip.is_64_bit:
            cpu = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
        else:
            cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB if self._chip.is_thumb else unicorn.UC_MODE_ARM)
        cpu.ctl_set_cpu_model(self._chip.model)
        cpu.mem_map(0, MEMORY_BYTES)
        if "-marm" in self._chip.flags:  # switch the floating-point unit on
            cpu.reg_write(arm_const.UC_ARM_REG_C1_C0_2, 0xF << 20)
            cpu.reg_write(arm_const.UC_ARM_REG_FPEXC, 1 << 30)
        load_segments(cpu, image, self._chip.is_64_bit)
        return cpu

    def _count(self, cpu, address, size, _):
        """By blocks, so that an instruction counts even when its condition makes it do nothing."""
        if (address, size) not in self._block_lengths:
            length = size // 4
            if self._chip.is_thumb or self._chip.is_riscv:
                length = (thumb_instructions if self._chip.is_thumb else riscv_instructions)(
                    cpu.mem_read(address, size)
                )
            self._block_lengths[address, size] = length
        self.instructions += self._block_lengths[address, size]
        assert self.instructions < MOST_INSTRUCTIONS, "the function does not return"

    def call(self, function, *arrays):
        """Returns its result. The arrays get what it wrote, and `instructions` what it took."""
        *arguments, stack, return_address = self._chip.registers
        for index, array in enumerate(arrays):
            self._cpu.mem_write(BUFFERS_AT + index * BUFFER_BYTES, array.tobytes())
            self._cpu.reg_write(arguments[index], BUFFERS_AT + index * BUFFER_BYTES)
        self._cpu.reg_write(stack, MEMORY_BYTES - 16)
        self._cpu.reg_write(return_address, RETURN_AT | self._chip.is_thumb)
        self.instructions = 0
        self._cpu.emu_start(self._addresses[function] | self._chip.is_thumb, RETURN_AT)
        for index, array in enumerate(arrays):
            array[...] = np.frombuffer(self._cpu.mem_read(BUFFERS_AT + index * BUFFER_BYTES, array.nbytes), array.dtype)
        return self._cpu.reg_read(arguments[0]) & 0xFFFF_FFFF

    def run(self, function, rows, outputs):
        """Calls function(row, output) for each row. Returns the outputs, of the rows' type, and each call's count."""
        results, counts = np.zeros((len(rows), outputs), rows.dtype), []
        for row, result in zip(rows.copy(), results, strict=True):
            assert self.call(function, row, result) == 0
            counts.append(self.instructions)
        return results, np.array(counts)


def for_any_policy(sources):
    """The bundle's C sources, but not specialised to their policy: the kernel that an uploaded one gets."""
    return {name: re.sub(r"(?m)^#define HDE_KNOWN_(.*\\\n)*.*$", "", text) for name, text in sources.items()}


def policy_program(chip, folder, policy, *flags, any_policy=False):
    """The bundle's C sources, after their self-test."""
    sources = (for_any_policy if any_policy else dict)(c_sources(policy, "policy"))
    program = Program(chip, folder, sources, POLICY_FUNCTIONS, "-Wall", "-Wextra", "-Werror", *flags)
    assert program.call("policy_init") == 0
    return program
