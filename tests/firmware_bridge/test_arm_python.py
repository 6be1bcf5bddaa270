"""The plain install on a Raspberry Pi's two architectures: Debian's ARM Python and NumPy, under qemu-user."""

import hashlib
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from hdedge.firmware_bridge.codegen.toolchain import missing_programs
from support.boards import interrupt, require, robot_interface, simulated_robot
from support.commands import hdedge_json
from support.models import random_policy, with_every_feature

REPOSITORY = Path(__file__).parents[2]
PIS = {
    "arm64": ("aarch64-linux-gnu", "qemu-aarch64", "cortex-a72", "-mcpu=cortex-a72"),
    "armhf": ("arm-linux-gnueabihf", "qemu-arm", "cortex-a7", "-march=armv6+fp -marm"),  # as Raspberry Pi OS builds
}
DIGESTS = """
import hashlib, sys, numpy
from hdedge.runtime import load_policy
rows = numpy.load("rows.npy")
for path in sys.argv[1:]:
    for backend in ("c", "numpy"):
        print(hashlib.sha256(load_policy(path, backend).act_batch(rows).tobytes()).hexdigest())
"""


@pytest.fixture(scope="module", params=PIS)
def pi(request, tmp_path_factory):
    """The command for Python, and a folder that has hdedge with its C extension built for that processor."""
    triplet, qemu, cpu, target = PIS[request.param]
    root, home = REPOSITORY / ".cache" / "arm" / request.param, tmp_path_factory.mktemp(request.param)
    require(missing_programs([qemu, f"{triplet}-gcc"], f"qemu-user gcc-{triplet}"))
    require(None if root.is_dir() else "There is no ARM Python. Run .ci/install-boards")
    for package in ("runtime", "common", "firmware_bridge", "cli"):
        shutil.copytree(REPOSITORY / package, home / "hdedge" / package, ignore=shutil.ignore_patterns("*.so"))
    runtime = home / "hdedge" / "runtime"
    numpy_headers = root / "usr/lib/python3/dist-packages/numpy/core/include"
    includes = [f"-I{folder}" for folder in (runtime / "kernel", root / "usr/include/python3.11", numpy_headers)]
    # GNU C lets the compiler fuse a multiply and an add, which ARM can do and the kernel must withstand.
    compiler = [
        f"{triplet}-gcc",
        "-std=gnu11",
        "-O3",
        *target.split(),
        "-DHDE_DETECT_VECTORS",
        "-shared",
        "-fPIC",
        "-idirafter",
        root / "usr/include",
    ]
    sources = [runtime / "backends/_kernel.c", *runtime.glob("kernel/*.c")]
    subprocess.run([*compiler, *includes, *sources, "-o", runtime / "backends/_kernel.so"], check=True)
    return [qemu, "-cpu", cpu, "-L", str(root), str(root / "usr/bin/python3"), "-E", "-s"], home


def test_the_kernel_and_its_twin_give_the_same_bits_as_here(pi):
    python, home = pi
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(100, 11)) * 10.0 ** rng.integers(-2, 3, (100, 1))).astype(np.float32)
    rows[:2] = [[3e38], [1e-42]]
    np.save(home / "rows.npy", rows)
    expected, paths = [], []
    for bits in (8, 16, 32):
        interface = with_every_feature(robot_interface(11, 3)) if bits == 16 else robot_interface(11, 3)
        policy = random_policy(interface, bits=bits, squash=bits == 16, residual=5 * (bits == 16))
        paths.append(home / f"{bits}.hde")
        paths[-1].write_bytes(policy.data)
        expected += 2 * [hashlib.sha256(policy.act_batch(rows).tobytes()).hexdigest()]
    assert subprocess.check_output([*python, "-c", DIGESTS, *paths], cwd=home, text=True).split() == expected


def test_it_drives_the_simulated_robot(pi, pendulum_bundle, tmp_path):
    python, home = pi
    on_pi = {"command": [*python, "-m", "hdedge.cli"], "cwd": home}
    with simulated_robot(tmp_path / "robot") as robot:
        run = hdedge_json("run", pendulum_bundle, "--port", tmp_path / "robot", "--arm", "--steps", 1000, **on_pi)
        checks = hdedge_json("doctor", pendulum_bundle, "--port", tmp_path / "robot", **on_pi)["checks"]
        assert interrupt(robot)["returns"] == [1000]
    assert (run["steps"], run["backend"]) == (1000, "c")
    assert {check["name"]: check["passed"] for check in checks}["sim extra"] is False
