"""The compiled kernel against its twin and against mathematics."""

import platform
import subprocess
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdedge.firmware_bridge.codegen.c_source import KERNEL_FOLDER
from hdedge.runtime import CheckError, InputError, Policy, twin
from hdedge.runtime.format import policy_file
from hdedge.runtime.format.model import WAVE_PEAK
from support.models import FORMS, mixed_interface, plain_interface, random_model, random_policy, wild_observations

SANITIZED = ["-O1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
BUILDS = {
    "sanitized": ["-std=c99", "-pedantic", *SANITIZED],
    "sanitized vectors": [*SANITIZED, "-DHDE_DETECT_VECTORS"],
    "fused multiply-add": ["-O3", "-march=native", "-ffp-contract=fast"],
    "fast math": ["-O3", "-march=native", "-ffast-math"],
} | ({"x87": ["-O2", "-mfpmath=387"]} if platform.machine() == "x86_64" else {})
NOT_FINITE, SELF_TEST_FAILED = 8, 9


@pytest.fixture(scope="module")
def run_c(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    sources = [Path(__file__).with_name("kernel_driver.c"), *KERNEL_FOLDER.glob("*.c")]
    for name, flags in BUILDS.items():
        command = ["cc", "-Wall", "-Wextra", "-Werror", *flags, f"-I{KERNEL_FOLDER}", *sources, "-o", folder / name]
        subprocess.run(command, check=True)

    def run(data, rows=b"", build="sanitized vectors", *mode):
        (folder / "policy").write_bytes(data)
        done = subprocess.run([folder / build, folder / "policy", *mode], input=bytes(rows), capture_output=True)
        assert done.stderr.isdigit() or not done.stderr, done.stderr.decode()
        return done

    return run


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("bits", [8, 16, 32])
@pytest.mark.parametrize("squash", [False, True])
def test_every_build_gives_the_twins_bits(run_c, build, bits, squash):
    policy = random_policy(mixed_interface(), 37, bits, squash, backend="numpy")
    rows = wild_observations(500, 19)
    done = run_c(policy.data, rows.tobytes(), build)
    assert done.stdout == policy.act_batch(rows).tobytes()
    assert int(done.stderr) == policy.model.work_size


@pytest.mark.parametrize("sizes", [(1, 1, 1), (16, 8, 8), (17, 9, 9)])
def test_vector_path_stays_inside_its_buffers(run_c, sizes):
    model = replace(random_model(plain_interface(*sizes[:2]), sizes[2], 16), meta={})
    assert run_c(policy_file.encode(model)).returncode == 0


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 40), st.integers(1, 20), st.integers(1, 70), st.sampled_from([8, 16, 32]), st.booleans())
def test_extension_gives_the_twins_bits_at_any_size(inputs, actions, dimensions, bits, squash):
    data = policy_file.encode(random_model(plain_interface(inputs, actions), dimensions, bits, squash))
    rows = wild_observations(50, inputs)
    assert Policy(data, "c").act_batch(rows).tobytes() == Policy(data, "numpy").act_batch(rows).tobytes()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 40), st.integers(1, 20), st.integers(1, 40), st.integers(1, 4), st.sampled_from([8, 16]))
def test_extension_gives_the_twins_bits_for_any_mlp(inputs, actions, width, layers, bits):
    data = policy_file.encode(random_model(plain_interface(inputs, actions), width, bits, layers=layers))
    rows = wild_observations(40, inputs)
    assert Policy(data, "c").act_batch(rows).tobytes() == Policy(data, "numpy").act_batch(rows).tobytes()


@pytest.mark.parametrize("layer", [0, 2])
def test_both_loaders_refuse_a_layer_that_can_wrap(run_c, layer):
    model = random_model(plain_interface(17, 2), 17, 16, layers=3)
    model.base.layer_weights[layer][-1] = -32768
    data = policy_file.encode(model)
    assert run_c(data).returncode == 7
    with pytest.raises(InputError, match="overflow"):
        Policy(data)


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("squash", [False, True])
def test_a_batch_gives_the_bits_of_single_steps_with_mixed_heads(bits, squash):
    policy, rows = random_policy(mixed_interface(), 37, bits, squash, backend="c"), wild_observations(203, 19)
    assert policy.act_batch(rows).tobytes() == np.array([policy.act(row) for row in rows]).tobytes()


@pytest.mark.parametrize("form", list(FORMS)[1:])
def test_every_build_gives_the_twins_bits_with_a_front_end_or_a_residual(run_c, form):
    policy = Policy(policy_file.encode(FORMS[form](mixed_interface(), 21)), "numpy")
    rows = wild_observations(300, len(policy.interface.observations))
    expected = (policy.act_batch(rows).tobytes(), policy.model.work_size)
    for build in BUILDS:
        done = run_c(policy.data, rows.tobytes(), build)
        assert (done.stdout, int(done.stderr)) == expected, build


@pytest.mark.parametrize("form", ["front end", "walking"])
def test_every_build_gives_the_twins_bits_after_lost_samples(run_c, form):
    policy = Policy(policy_file.encode(FORMS[form](plain_interface(3, 2), 21)), "numpy")
    gaps = np.random.default_rng(0).choice([1, 1, 2, 3, 6, 77, 65535], 200).astype(np.uint16)
    steps = list(zip(wild_observations(200, len(policy.interface.observations)), gaps, strict=True))
    expected = b"".join(policy.act(row, gap).tobytes() for row, gap in steps)
    for build in BUILDS:
        done = run_c(policy.data, b"".join(gap.tobytes() + row.tobytes() for row, gap in steps), build, "0")
        assert done.stdout == expected, build


@pytest.mark.parametrize("build", ["sanitized", "sanitized vectors"])
@pytest.mark.parametrize("form", FORMS)
def test_integer_entry_point_clamps_and_matches(run_c, form, build):
    model = FORMS[form](mixed_interface())
    inputs = np.random.default_rng(0).integers(-32768, 32768, (300, model.integer_inputs)).astype(np.int16)
    inputs[::2] >>= 11
    done = run_c(policy_file.encode(model), inputs.tobytes(), build, str(model.integer_inputs))
    assert done.stdout == twin.Twin(model).levels(inputs).astype(np.int16).tobytes()


@pytest.mark.parametrize("build", ["sanitized", "fast math"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_c_refuses_what_is_not_finite(run_c, build, value):
    done = run_c(random_policy().data, np.array([0, 0, 0, value], np.float32).tobytes(), build)
    assert (done.returncode, done.stdout) == (NOT_FINITE, b"")


def test_waves_are_accurate_at_every_phase():
    phases = np.arange(65536)
    waves, angles = twin.waves(phases), phases * 2 * np.pi / 65536
    assert np.abs(waves - 4096 * np.stack([np.cos(angles), np.sin(angles)], 1)).max() < 1.5
    assert np.abs(waves).max() <= WAVE_PEAK


def test_squash_is_tanh_and_reaches_the_bounds():
    values = np.arange(-40000, 40000)
    assert np.abs(twin.squash(values) / 16384 - np.tanh(values / 4096)).max() < 5e-4
    assert twin.squash(np.array([-(2**20), 0, 2**20])).tolist() == [-16384, 0, 16384]


@pytest.mark.parametrize("backend", ["c", "numpy"])
@pytest.mark.parametrize("sign", [-1, 1])
def test_saturation_gives_the_exact_bound_and_ties_the_first_choice(backend, sign):
    model = random_model(mixed_interface())
    block = replace(
        model.base, readout=model.base.readout * 0, bias=np.full(model.base.outputs, sign * 2**30, np.int32)
    )
    actions = Policy(policy_file.encode(replace(model, base=block)), backend).act_batch(np.zeros((17, 19)))
    assert (actions == np.float32([11.7, -1, 1e5 + 1, 0] if sign > 0 else [-0.3, -1, 1e5, 0])).all()


def test_both_loaders_refuse_a_readout_that_can_wrap(run_c):
    model = random_model(bits=16)
    model.base.readout[1] = 32767
    data = policy_file.encode(model)
    assert run_c(data).returncode == 7
    with pytest.raises(InputError, match="overflow"):
        Policy(data)


@pytest.mark.parametrize(
    ("form", "bits", "sections"),
    [
        ("plain", 8, ()),
        ("plain", 32, ()),
        ("mlp", 8, ()),
        ("mlp", 16, (b"RELU",)),
        ("both", 8, (b"FRNT", b"CNTR")),
        ("outside base", 8, (b"RESI", b"CNTR")),
        ("walking", 8, (b"FRNT", b"SETP")),
    ],
)
def test_both_loaders_agree_on_damage_behind_a_good_checksum(run_c, form, bits, sections):
    good, rng, verdicts = (
        policy_file.encode(FORMS[form](mixed_interface(), 2, bits)),
        np.random.default_rng(bits),
        set(),
    )
    names = range(good.index(b"obs0"), good.index(b"RNGE"))  # C does not read the names or the metadata
    places = [at for at in range(good.index(b"meta") - 3) if at not in names]
    if sections:
        numbers = {b"RESI": 12, b"SETP": 36}  # the bytes before the weights, and before the names
        sizes = {tag: numbers.get(tag, len(policy_file.split_sections(good)[tag])) for tag in sections}
        places = [good.index(tag) + at for tag, size in sizes.items() for at in range(8 + size)]
    for _ in range(200):
        data = bytearray(good[:-4])
        data[rng.choice(places)] = rng.choice([0, 1, 0x7F, 0x80, 0xFF, rng.integers(256)])
        data = bytes(data) + zlib.crc32(data).to_bytes(4, "little")
        try:
            Policy(data, "numpy")
            verdict = "loads"
        except InputError:
            verdict = "refused"
        except CheckError:
            verdict = "wrong answer"
        assert {0: "loads", SELF_TEST_FAILED: "wrong answer"}.get(run_c(data).returncode, "refused") == verdict
        verdicts.add(verdict)
    assert len(verdicts) == 3
