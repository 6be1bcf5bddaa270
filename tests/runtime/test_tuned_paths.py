"""The Arm and RISC-V paths on emulated processors: the twin's bits, and the counts that docs/benchmarks.md states."""

import itertools
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hdedge.firmware_bridge.codegen.c_source import KERNEL_FOLDER, c_sources
from hdedge.firmware_bridge.codegen.toolchain import missing_programs
from hdedge.runtime import Policy, load_policy
from hdedge.runtime.format.policy_file import encode
from hdedge.runtime.twin import Twin
from support.boards import require
from support.chips import CHIPS, Program, policy_program
from support.models import FORMS, mixed_interface, plain_interface, random_model, random_policy, wild_observations

DATA = Path(__file__).parents[1] / "data"
SIGNATURES = {"cortex-m0": "byte_rows_6", "cortex-m4": "smlad", "cortex-a7": "vmlal.s16", "cortex-a72": "sqdmulh"}
ANY_FILE = """
#include "hde.h"
static hde_policy policy;
static int16_t work[1024];
static uint32_t kept[1024];
int load(const volatile uint8_t *file, const uint32_t *offset_and_size) {
    uint8_t *copy = (uint8_t *)kept + offset_and_size[0];
    for (uint32_t i = 0; i < offset_and_size[1]; i++) copy[i] = file[i];
    return hde_load(&policy, copy, offset_and_size[1], HDE_IN_RAM);
}
int act(const int16_t *inputs, int16_t *levels) { hde_act_int(&policy, work, inputs, levels); return 0; }
"""


@pytest.fixture(params=CHIPS)
def chip(request):
    require(missing_programs([CHIPS[request.param].compiler], CHIPS[request.param].packages))
    return request.param


def wild_integers(count, width):
    """Rows of the ends of int16 and of zeros, and then of every magnitude."""
    rng = np.random.default_rng(0)
    rows = rng.integers(-32768, 32768, (count, width)) >> rng.integers(0, 5, (count, 1))
    rows[:3] = [[-32768], [32767], [0]]
    return rows.astype(np.int16)


def test_the_firmwares_kernel_gives_the_twins_bits_at_any_size_and_alignment(chip, tmp_path):
    sources = {path.name: path.read_text() for path in KERNEL_FOLDER.iterdir()} | {"main.c": ANY_FILE}
    program = Program(chip, tmp_path, sources, ["load", "act"], "-Wall", "-Wextra", "-Werror", "-DHDE_FEATURE_KINDS=0")
    objdump = CHIPS[chip].compiler.replace("gcc", "objdump")
    assert SIGNATURES.get(chip, "") in subprocess.check_output([objdump, "-d", tmp_path / "program.elf"], text=True)
    for size, is_mlp in itertools.product(range(1, 25), (False, True)):
        layers = 1 + size % 3 if is_mlp else 0
        interface = plain_interface(size, 1 + size * 5 % 9)
        model = random_model(interface, 1 + size * 7 % 13, 8 + size // 2 % 2 * 8, size % 3 == 0, size, layers=layers)
        data, offset, rows = encode(model), size % 5 % 4, wild_integers(6, size)
        assert program.call("load", np.frombuffer(data, np.uint8).copy(), np.uint32([offset, len(data)])) == 0
        assert (program.run("act", rows, len(interface.actions))[0] == Twin(model).levels(rows)).all(), size


@pytest.mark.parametrize("chip", ["cortex-m0", "cortex-m4", "rv32"], indirect=True)
@pytest.mark.parametrize(
    ("form", "bits", "level"),
    [("plain", 16, "-O0"), ("both", 8, "-Os"), ("outside base", 16, "-O2"), ("walking", 8, "-O2"), ("mlp", 8, "-O2")],
)
def test_the_bundles_specialised_sources_give_the_twins_bits(chip, form, bits, level, tmp_path):
    policy = Policy(encode(FORMS[form](mixed_interface(), 9, bits)), "numpy")
    program = policy_program(chip, tmp_path, policy, level)
    rows, integers = wild_observations(10, len(policy.model.ranges)), wild_integers(10, policy.model.integer_inputs)
    assert program.run("policy_act", rows, 4)[0].tobytes() == policy.act_batch(rows).tobytes()
    assert (program.run("policy_act_int", integers, 4)[0] == Twin(policy.model).levels(integers)).all()


@pytest.mark.parametrize("chip", ["rv32"], indirect=True)
@pytest.mark.parametrize("any_policy", [False, True])
@pytest.mark.parametrize("name", ["boards/balancer", "quadruped", "policy-v1-float", "policy-v1-front-end-residual"])
def test_stored_policies_give_the_same_bits_on_rv32(chip, name, any_policy, tmp_path):
    policy = load_policy(DATA / f"{name}.hde", backend="numpy")
    program = policy_program(chip, tmp_path, policy, any_policy=any_policy)
    low, high = policy.model.ranges.T
    usual = np.random.default_rng(0).uniform(low, high, (30, len(low))).astype(np.float32)
    rows = np.vstack([usual, wild_observations(10, len(low))])
    actions = program.run("policy_act", rows, len(policy.interface.actions))[0]
    assert actions.tobytes() == np.array([policy.act(row) for row in rows]).tobytes()


@pytest.mark.parametrize("chip", SIGNATURES, indirect=True)
@pytest.mark.parametrize("squash", [False, True])
def test_the_count_of_instructions_is_constant_or_within_its_stated_bound(chip, squash, tmp_path):
    inputs, actions, has_soft_floats = 17, 6, chip == "cortex-m0"
    model = random_model(plain_interface(inputs, actions), 16, squash=squash)
    shift = model.base.shift - np.uint8([0, 0, 1, 2, 3, 4])  # so that some outputs clip and some do not
    model = replace(model, base=replace(model.base, shift=shift))
    program, rows = policy_program(chip, tmp_path, Policy(encode(model))), wild_integers(50, inputs)
    levels, counts = program.run("policy_act_int", rows, actions)
    assert (levels == Twin(model).levels(rows)).all() and {-16384, 16384} < set(levels.flat)
    assert np.ptp(counts) <= (inputs + 4 * actions if chip == "cortex-m0" else 0)
    assert counts.max() <= {"cortex-m0": 2900, "cortex-m4": 1350}.get(chip, 2000)  # or a tuned loop was lost
    extremes = np.float32([[0], [1e-42], [1e5], [3e38], [-3e38]]).repeat(inputs, 1)
    _, from_floats = program.run("policy_act", np.vstack([wild_observations(30, inputs), extremes]), actions)
    assert from_floats.max() - counts.max() <= (500 if has_soft_floats else 40) * (inputs + actions)


@pytest.mark.parametrize("target", ["thumbv6m-none-eabi", "thumbv7em-none-eabihf", "aarch64-none-elf"])
def test_clang_compiles_each_path(target, tmp_path):
    require(missing_programs(["clang"], "clang"))
    for name, text in c_sources(random_policy(plain_interface(7, 2), 7), "policy").items():
        (tmp_path / name).write_text(text)
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O1", "-ffreestanding"]
    subprocess.run(["clang", f"--target={target}", *flags, "-c", "policy.c"], cwd=tmp_path, check=True)
