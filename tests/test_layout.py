"""Each folder imports only from the folders before it, no imports make a circle, and each class has its own name."""

import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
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


def source_modules():
    """Each module's name, as a tuple, with its file."""
    paths = [path.relative_to(ROOT) for folder in ORDER for path in (ROOT / folder).rglob("*.py")]
    return {path.parent.parts if path.stem == "__init__" else path.with_suffix("").parts: path for path in paths}


def nodes_of(path, kind):
    return [node for node in ast.walk(ast.parse((ROOT / path).read_text(encoding="utf-8"))) if isinstance(node, kind)]


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for path in source_modules().values():
        for node in nodes_of(path, ast.ClassDef):
            files[node.name.lstrip("_")].append(str(path))
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}


def test_imports_make_no_circle():
    """Those inside functions count, and those for the type checker."""
    modules = source_modules()
    imports = defaultdict(set)
    for module, path in modules.items():
        for node in nodes_of(path, ast.ImportFrom):
            if node.level:
                source = path.parts[: -node.level] + tuple(node.module.split(".") if node.module else ())
                for alias in node.names:
                    named = (*source, alias.name)
                    is_module = named in modules or ROOT.joinpath(*named).with_suffix(".pyi").exists()
                    imports[module].add(named if is_module else source)
    assert len(list(TopologicalSorter(imports).static_order())) > 100  # a circle raises CycleError, which names it
