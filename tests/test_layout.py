"""Each folder imports only from the folders before it."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ORDER = ["runtime", "common", "sim", "firmware_bridge", "train", "export", "workflows", "cli"]


def imported_folders(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level == len(path.relative_to(ROOT).parts):
            yield from [node.module.split(".")[0]] if node.module else [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom | ast.Import):
            names = [node.module or ""] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            assert not any(name.startswith("hdedge") for name in names), f"{path} must import relatively"


@pytest.mark.parametrize("folder", ORDER)
def test_imports_go_one_way(folder):
    imported = {name for path in (ROOT / folder).rglob("*.py") for name in imported_folders(path)}
    assert imported <= set(ORDER[: ORDER.index(folder)])
    assert imported or folder == "runtime"


def test_help_imports_nothing_heavy():
    script = "import sys, hdedge.cli.main as m; m.main(['--help'], standalone_mode=False); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "hdedge.cli.train" in modules
    assert not {"torch", "gymnasium", "mujoco", "onnx", "onnxruntime"} & set(modules)
