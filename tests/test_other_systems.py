"""macOS and Windows, as far as Linux can stand in: the modules and calls that they lack are taken away."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from hdedge.runtime import InputError
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from hdedge.sim.evaluation import display
from support.boards import robot_interface, served
from support.commands import hdedge, hdedge_json
from support.models import random_policy

ROOT = Path(__file__).parents[1]
SYSTEMS = ["darwin", "win32"]
IMPORT_ALL = """
import importlib, pkgutil
packages = [importlib.import_module("hdedge." + folder) for folder in {folders}]
names = [each.name for package in packages for each in pkgutil.walk_packages(package.__path__, package.__name__ + ".")]
print(len([importlib.import_module(name) for name in names if not name.endswith("__main__")]))
"""
DRIVER = """
class Rover:
    def read(self):
        return {f"obs{index}": 0.0 for index in range(4)}

    def write(self, action):
        pass

    def stop(self):
        pass

    timeout_ms = 60_000
"""


def on(system):
    return {"env": os.environ | {"HDEDGE_TEST_SYSTEM": system, "PYTHONPATH": str(ROOT / "tests/support/other_system")}}


@pytest.fixture
def policy_file(tmp_path):
    (tmp_path / "policy.hde").write_bytes(random_policy(robot_interface()).data)
    return tmp_path / "policy.hde"


@pytest.mark.parametrize("system", SYSTEMS)
def test_every_module_imports(system):
    folders = ["runtime", "common", "sim", "firmware_bridge", "train", "export", "workflows", "cli"]
    assert int(subprocess.check_output([sys.executable, "-c", IMPORT_ALL.format(folders=folders)], **on(system))) > 200


@pytest.mark.parametrize("system", SYSTEMS)
def test_train_export_and_run(system, tmp_path):
    options = on(system) | {"cwd": tmp_path}
    hdedge("train", "--steps", "30k", "--workers", 2, **options)
    exported = hdedge("export", "--D", 16, "--board", "pico", "--out", "bundle", "--force", **options)
    assert (tmp_path / "bundle/firmware/pico/platformio.ini").is_file(), exported.stdout
    assert hdedge_json("run", "bundle", "--hz", 0, **options)["return_mean"] > 100


@pytest.mark.parametrize("system", SYSTEMS)
def test_run_on_a_port(system, policy_file, tmp_path):
    with served(robot_interface()) as board:
        hdedge("doctor", policy_file, **on(system))
        flags = ["--port", board.port, "--arm", "--steps", 20, "--log", tmp_path / "log.csv"]
        assert hdedge_json("run", policy_file, *flags, **on(system))["steps"] == 20
    assert len((tmp_path / "log.csv").read_text().splitlines()) == 21


def test_the_guard_on_macos(policy_file, tmp_path):
    (tmp_path / "rover.py").write_text(DRIVER)
    flags = ["--port", f"{tmp_path}/rover.py:Rover", "--arm", "--steps", 5]
    assert hdedge_json("run", policy_file, *flags, **on("darwin"))["steps"] == 5


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("flag", ["--priority", "--cpu"])
def test_real_time_settings_say_that_they_need_linux(system, flag, policy_file):
    with served(robot_interface()) as board:
        done = hdedge("run", policy_file, "--port", board.port, "--arm", flag, 1, status=2, **on(system))
    assert "needs Linux" in done.stderr


@pytest.mark.parametrize("command", [["hil"], ["robot", "--link", "robot"]])
def test_pseudo_terminals_on_windows_name_a_remedy(command, pendulum_bundle, tmp_path):
    arguments = [pendulum_bundle] if command == ["hil"] else ["--env", "InvertedPendulum-v5"]
    assert "On Windows, use WSL" in hdedge(*command, *arguments, status=2, cwd=tmp_path, **on("win32")).stderr


def test_the_viewer_on_macos_names_mjpython(monkeypatch):
    monkeypatch.setenv("DISPLAY", ":none")  # MuJoCo refuses before it opens a window
    with Task(EnvSpec("InvertedPendulum-v5")) as task:
        import mujoco.viewer

        monkeypatch.setattr(mujoco.viewer.sys, "platform", "darwin")
        with pytest.raises(InputError, match=r"mjpython -m hdedge\.cli"), display.viewer(task):
            pass


@pytest.mark.parametrize(("system", "is_pinned"), [("Linux x86_64", True), ("Darwin arm64", False)])
def test_only_linux_is_held_to_the_tested_torch(system, is_pinned, tmp_path):
    command = ["make", "--dry-run", f"SYSTEM={system}", f"VENV={tmp_path / 'venv'}", "demo"]
    assert ("torch==" in subprocess.check_output(command, cwd=ROOT, text=True)) == is_pinned


def test_the_build_does_not_import_numpy(tmp_path):
    """On a 32-bit Pi, the NumPy that pip fetches for a build cannot load."""
    (tmp_path / "numpy/_core/include").mkdir(parents=True)
    (tmp_path / "numpy/__init__.py").write_text("raise ImportError('libopenblas.so.0')")
    script = "import runpy, setuptools; setuptools.setup = dict; print(runpy.run_path('setup.py')['NUMPY_HEADERS'])"
    found = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env={"PYTHONPATH": tmp_path}, text=True)
    assert str(tmp_path / "numpy/_core/include") in found
