"""The float routines for chips with no floating-point unit round as IEEE 754 does."""

import struct
import subprocess
from pathlib import Path

from hdedge.firmware_bridge.codegen.c_source import KERNEL_FOLDER
from support.boards import require_board
from support.firmware_steps import SteppedUno

BUILD = ["-std=gnu99", "-Wall", "-Wextra", "-Werror", f"-I{KERNEL_FOLDER}", Path(__file__).with_name("float_driver.c")]


def test_those_of_the_m0_and_rv32_under_the_sanitizers(tmp_path):
    checks = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-ffp-contract=off"]
    flags = ["-DHDE_SOFT_FLOAT_PATH", "-DPAIRS=5000000"]
    subprocess.run(["gcc", *BUILD, *checks, *flags, "-o", tmp_path / "floats"], check=True)
    assert subprocess.run([tmp_path / "floats"]).returncode == 0


def test_those_of_avr(tmp_path):
    require_board("uno")
    image = tmp_path / "floats.elf"
    subprocess.run(["avr-gcc", *BUILD, "-Os", "-mmcu=atmega328p", "-DPAIRS=12000", "-lm", "-o", image], check=True)
    chip = SteppedUno(image)
    chip.run_to(chip.symbols["test_done"])
    first = struct.unpack("<2I", chip.read("test_first", 8))
    assert chip.read("test_pairs", 4) == struct.pack("<I", 12000)
    assert chip.read("test_failures", 4) == bytes(4), [f"{bits:08x}" for bits in first]
