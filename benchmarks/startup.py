"""How soon `hdedge run --port` opens its port on the plain install, and in how much memory, beside `import numpy`.

python benchmarks/startup.py [BUNDLE]

It makes a virtual environment with nothing but this hdedge, NumPy, pyserial and click. The port does not exist, so the
command ends where it would open it, with the policy loaded and self-tested.
"""

import compileall
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np
from link_common import hopper_sized

from common import print_table

ROUNDS = 21
ENTRY_POINT = "import sys; from hdedge.cli.main import main; sys.exit(main())"
# A child's peak memory starts at its parent's size, so a small process has to start the command.
LAUNCHER = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""


def plain_install(folder: Path) -> Path:
    """Returns its Python."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    for name in ("numpy", "serial", "click"):
        (site / name).symlink_to(importlib.import_module(name).__path__[0])
    for name in ("runtime", "common", "firmware_bridge", "cli"):
        shutil.copytree(importlib.import_module(f"hdedge.{name}").__path__[0], site / "hdedge" / name)
    compileall.compile_dir(site / "hdedge", quiet=2, force=True)
    return folder / "bin" / "python"


def measure(python: Path, arguments: list[str], status: int, message: str) -> tuple[float, float, float]:
    """Wall and CPU milliseconds, and peak megabytes."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    command = [python, "-S", "-c", LAUNCHER, python, *arguments]
    done = subprocess.run(command, cwd=python.parent, env=environment, capture_output=True, text=True, check=True)
    wall_s, cpu_s, peak_kib, found_status = map(float, done.stdout.split())
    assert found_status == status and message in done.stderr, done.stderr
    return 1e3 * wall_s, 1e3 * cpu_s, peak_kib * 1024 / 1e6


def main(paths: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        python, policy = plain_install(folder / "venv"), Path(paths[0]).resolve() if paths else folder / "policy.hde"
        if not paths:
            policy.write_bytes(hopper_sized(8000).data)
        run = ["-c", ENTRY_POINT, "run", str(policy), "--port", str(folder / "port"), "--arm"]
        commands = ((["-c", "import numpy"], 0, ""), (run, 2, "There is no port"))
        figures = np.array([[measure(python, *command) for command in commands] for _ in range(ROUNDS + 1)])[1:]
    names, medians = ('python -c "import numpy"', "hdedge run --port"), np.median(figures, 0)
    print_table(["command", "wall ms", "CPU ms", "peak MB"], [[n, *row] for n, row in zip(names, medians, strict=True)])
    for kind, ratios in zip(("wall", "CPU"), (figures[:, 1, :2] / figures[:, 0, :2]).T, strict=True):
        print("Ratio of {} time: {:.2f}× ({:.2f} to {:.2f})".format(kind, *np.percentile(ratios, [50, 10, 90])))


if __name__ == "__main__":
    main(sys.argv[1:])
