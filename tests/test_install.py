"""Installed outside the checkout. pip fetches the build tools and the plain install's three packages."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree as it is now."""
    folder = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Source"]):
        run("git", *arguments, cwd=folder)
    return folder


def install(folder, *requirements, **options):
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    run(sys.executable, "-m", "pip", "--python", folder / "venv/bin/python", "install", *requirements, **options)
    return folder / "venv/bin/hdedge"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_main_job(source, tmp_path, origin):
    if origin == "wheel":  # by way of the source archive, so that it is complete too
        run(sys.executable, "-m", "build", "--outdir", tmp_path, source)
    hdedge = install(tmp_path, "--no-deps", next(tmp_path.glob("*.whl"), f"git+{source.as_uri()}"))
    # The extras are lent from this environment. A path file does not load its editable hdedge.
    site = next(tmp_path.glob("venv/lib/*/site-packages"))
    (site / "extras.pth").write_text(sysconfig.get_path("purelib"))
    where = run(
        hdedge.with_name("python"), "-c", "import hdedge.train.fused._fused as m; print(m.__file__)", cwd=tmp_path
    )
    assert where.stdout.startswith(str(site))

    run(hdedge, "train", "--steps", "30k", "--workers", "2", cwd=tmp_path)
    run(hdedge, "export", "--D", "64", "--board", "native", cwd=tmp_path)
    result = json.loads(run(hdedge, "run", "--hz", "0", "--json", cwd=tmp_path).stdout)
    assert (result["return_mean"], result["backend"]) == (1000, "c")


def test_the_plain_install_with_no_compiler_and_the_oldest_numpy(source, pendulum_bundle, tmp_path):
    oldest = ["numpy==1.24.*"] if sys.version_info < (3, 12) else []
    clone = shutil.copytree(source, tmp_path / "clone", ignore=shutil.ignore_patterns("build"))
    hdedge = install(tmp_path, clone, *oldest, env=os.environ | {"CC": "/bin/false"})
    installed = {path.name.split("-")[0] for path in tmp_path.glob("venv/lib/*/site-packages/*.dist-info")}
    assert installed == {"hdedge", "numpy", "pyserial", "click"}

    policy = shutil.copy(pendulum_bundle / "policy.hde", tmp_path)
    assert list(json.loads(run(hdedge, "bench", policy, "--calls", "10", "--json").stdout)["latency_us"]) == ["numpy"]
    script = f"from hdedge.runtime import load_policy; print(load_policy({policy!r}).act([0, 0.1, 0, 0])[0] > 0)"
    assert run(hdedge.with_name("python"), "-c", script, cwd=tmp_path).stdout == "True\n"
    needs = {
        "train": [
            ["train"],
            ["export"],
            ["demo"],
            ["sweep"],
            ["adapt", policy],
            ["learn", "folder"],
            ["report", policy],
        ],
        "sim": [["eval", policy], ["new", "robot.xml", "--out", "robot"]],
    }
    for extra, commands in needs.items():
        for command in commands:
            assert f"hdedge[{extra}]" in run(hdedge, *command, status=2, cwd=tmp_path, input="").stderr
