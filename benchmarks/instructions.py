"""What one action costs on small chips, beside a 64×64 MLP: instructions, flash, RAM, and cycles on the Uno.

python benchmarks/instructions.py [BUNDLE...]

Without a bundle it takes random weights of HalfCheetah's size. Every figure is from an emulator, and is repeatable.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import emlearn
import numpy as np
from emlearn.net import c_generate_net_loadable

from common import print_table
from hdedge.firmware_bridge.codegen.c_source import KERNEL_FOLDER, c_sources
from hdedge.firmware_bridge.codegen.toolchain import image_size
from hdedge.firmware_bridge.emulator import start_emulator
from hdedge.runtime import Policy, load_policy
from hdedge.runtime.backends.timing import sample_observations
from hdedge.runtime.twin import Twin

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.chips import POLICY_FUNCTIONS, Program, for_any_policy
from support.models import plain_interface, random_policy

C_FOLDER = Path(__file__).with_name("c")
HIDDEN = 64
SHIFT = 9
ROWS = 20


@dataclass(frozen=True)
class Entry:
    """C sources with policy_init, policy_act and policy_act_int, and what they must give for some rows."""

    name: str
    sources: dict[str, str]
    floats: np.ndarray
    actions: np.ndarray
    integers: np.ndarray | None = None
    levels: np.ndarray | None = None
    flags: tuple[str, ...] = ()
    on_uno: bool = True


def c_array(kind: str, name: str, values: np.ndarray, place: str = "HDE_FLASH") -> str:
    return f"static const {kind} {name}[] {place} = {{{', '.join(map(str, values.ravel().tolist()))}}};\n"


def hdedge_entry(policy: Policy, remark: str = "", edit: Callable = dict, flags: tuple[str, ...] = ()) -> Entry:
    model = policy.model
    rng = np.random.default_rng(0)
    floats = np.array([policy.interface.flatten(each) for each in sample_observations(policy, ROWS)])
    integers = rng.normal(0, 8000, (ROWS, model.integer_inputs)).clip(-32768, 32767).astype(np.int16)
    policy.reset()
    name = f"hdedge, {model.blocks[0].size_text}, {model.bits} bits{remark}"
    sources = edit(c_sources(policy, "policy"))
    return Entry(
        name,
        sources,
        floats=floats,
        actions=policy.act_batch(floats),
        integers=integers,
        levels=Twin(model).levels(integers),
        flags=flags,
        on_uno=edit is dict and not flags,
    )


def int8_entry(inputs: int, outputs: int, shared_loops: bool) -> Entry:
    rng = np.random.default_rng(0)
    sizes = (inputs, HIDDEN, HIDDEN, outputs)
    floats = rng.normal(size=(ROWS, inputs)).astype("f4")
    center, inv_scale = rng.uniform(size=(2, inputs)).astype("f4")
    inv_scale = 30 + 10 * inv_scale
    data = f"enum {{ INPUTS = {inputs}, HIDDEN = {HIDDEN}, OUTPUTS = {outputs}, SHIFT = {SHIFT} }};\n"
    data += c_array("float", "center", center) + c_array("float", "inv_scale", inv_scale)
    integers = ((floats - center) * inv_scale).clip(-128, 127).astype(np.int16)
    values = integers
    for index, (columns, rows) in enumerate(pairwise(sizes)):
        weights = rng.integers(-127, 128, (rows, columns))
        bias = rng.integers(-9000, 9000, rows)
        data += c_array("int8_t", f"weights{index}", weights) + c_array("int32_t", f"bias{index}", bias)
        values = ((values @ weights.T + bias) >> SHIFT).clip(0 if index < 2 else -128, 127)
    sources = {"mlp.c": (C_FOLDER / "int8_mlp.c").read_text(), "mlp_data.h": data}
    flags = (f"-I{KERNEL_FOLDER}",)
    if shared_loops:
        flags += ("-DSHARED_LOOPS",)
    name = "int8 MLP, on hdedge's inner loops" if shared_loops else "int8 MLP, a row at a time"
    return Entry(name, sources, floats, values / 128, integers, values, flags, on_uno=shared_loops)


def emlearn_entry(inputs: int, outputs: int, activation: str) -> Entry:
    rng = np.random.default_rng(0)
    shapes = list(pairwise((inputs, HIDDEN, HIDDEN, outputs)))
    weights = [rng.normal(0, shape[0] ** -0.5, shape).round(4) for shape in shapes]
    biases = [rng.normal(0, 0.1, shape[1]).round(4) for shape in shapes]
    floats = rng.normal(size=(ROWS, inputs)).astype("f4")
    values = floats
    for matrix, bias in zip(weights, biases, strict=True):
        values = values @ matrix + bias
        if matrix is not weights[-1]:
            values = np.tanh(values) if activation == "tanh" else values.clip(0)
    source = c_generate_net_loadable([activation, activation, "identity"], weights, biases, "net")
    source += f"""
        int policy_init(void) {{ return 0; }}
        int policy_act(const float *x, float *y) {{ return net_regress(x, {inputs}, y, {outputs}); }}"""
    flags = (f"-I{emlearn.includedir}", "-w", "--specs=nano.specs", "--specs=nosys.specs")
    return Entry(f"float MLP from emlearn, {activation}", {"net.c": source}, floats, values, flags=flags, on_uno=False)


def measure(chip: str, entry: Entry) -> tuple[int | None, int, int, int]:
    """The most instructions from integers and from floats, the flash, and the static RAM."""
    outputs = entry.actions.shape[1]
    from_integers = None
    with tempfile.TemporaryDirectory() as folder:
        program = Program(chip, Path(folder), entry.sources, POLICY_FUNCTIONS, *entry.flags)
    assert program.call("policy_init") == 0
    actions, from_floats = program.run("policy_act", entry.floats, outputs)
    np.testing.assert_allclose(actions, entry.actions, atol=1e-4)
    if entry.integers is not None:
        levels, counts = program.run("policy_act_int", entry.integers, outputs)
        np.testing.assert_array_equal(levels, entry.levels)
        from_integers = int(counts.max())
    return from_integers, int(from_floats.max()), program.flash_bytes, program.ram_bytes


def measure_on_uno(entry: Entry) -> tuple[int | None, ...]:
    """Cycles from integers and from floats, the flash, and the static RAM with the samples."""
    assert entry.integers is not None and entry.levels is not None
    samples = f"#define OUTPUTS {entry.actions.shape[1]}\n" + c_array("int16_t", "inputs", entry.integers[0], "")
    sources = {"main.c": (C_FOLDER / "uno_cycles.c").read_text()} | entry.sources
    sources["samples.h"] = samples + c_array("float", "observation", entry.floats[0], "")
    with tempfile.TemporaryDirectory() as folder:
        image = Path(folder, "cycles.elf")
        for name, text in sources.items():
            Path(folder, name).write_text(text)
        command = ["avr-gcc", "-std=gnu99", "-O2", "-mmcu=atmega328p", *entry.flags, "-o", image]
        subprocess.run([*command, *(name for name in sources if name.endswith(".c"))], cwd=folder, check=True)
        symbols = [line.split() for line in subprocess.check_output(["avr-nm", image], text=True).splitlines()]
        addresses = {each[2]: int(each[0], 16) & 0xFFFF for each in symbols if len(each) == 3}
        with start_emulator("uno", image) as uno:
            uno.run_for(1_000_000)

            def read(name: str, count: int, kind: str) -> list[int]:
                return np.frombuffer(bytes(uno.peek(addresses[name] + at) for at in range(2 * count)), kind).tolist()

            assert read("levels", entry.levels.shape[1], "<i2") == entry.levels[0].tolist()
            return *(8 * ticks or None for ticks in read("ticks", 2, "<u2")), *(image_size(image) or ())


def cells(figures: tuple[int | None, ...]) -> list[str]:
    return ["" if figure is None else f"{figure:,}" for figure in figures]


def main(paths: list[str]) -> None:
    sizes = ((64, 8), (64, 16), (24, 8), (16, 8), (8, 8))
    interface = plain_interface(17, 6)
    random_ones = [*(random_policy(interface, *size) for size in sizes), random_policy(interface, 32, layers=2)]
    policies = [*map(load_policy, paths)] or random_ones
    shapes = {(len(policy.interface.observations), len(policy.interface.actions)) for policy in policies}
    if len(shapes) > 1:
        sys.exit("The bundles share one baseline, so they must have the same numbers of observations and actions.")
    (shape,) = shapes
    first = policies[0]
    baselines = [int8_entry(*shape, shared_loops) for shared_loops in (False, True)]
    plain = hdedge_entry(first, ", plain C", flags=("-DHDE_PLAIN_C",))
    ours = [*map(hdedge_entry, policies), hdedge_entry(first, ", as an upload runs", for_any_policy), plain]
    entries = [*(emlearn_entry(*shape, activation) for activation in ("tanh", "relu")), *baselines, *ours]
    columns = ["from integers", "from floats", "flash", "static RAM"]

    for chip in ("cortex-m0", "cortex-m4"):
        figures = {id(entry): measure(chip, entry) for entry in entries}
        rows = []
        for entry in entries:
            ratios = (figures[id(each)][0] / (figures[id(entry)][0] or np.inf) for each in baselines)
            fewer = " and ".join(f"{ratio:.2f}×" for ratio in ratios) if any(entry is each for each in ours) else ""
            rows.append([entry.name, *cells(figures[id(entry)]), fewer])
        print_table([f"{chip}, instructions", *columns, "fewer than the two int8 MLPs"], rows)
    print_table(
        ["uno, cycles", *columns], [[each.name, *cells(measure_on_uno(each))] for each in entries if each.on_uno]
    )
    rows = [
        [chip, *cells(tuple(measure(chip, each)[1] for each in (plain, ours[0])))]
        for chip in ("cortex-a7", "cortex-a72")
    ]
    print_table([f"{ours[0].name}, instructions from floats", "plain C", "NEON"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
