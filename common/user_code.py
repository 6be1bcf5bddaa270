"""Imports what `file.py:name` and `module:name` refer to."""

import hashlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from ..runtime.errors import InputError, suggest


def split_reference(reference: str) -> tuple[str, str]:
    """The script or module (empty if there is none), and the name in it."""
    if reference.endswith(".py"):
        raise InputError(f"Name the function in {reference} too, as in {reference}:make")
    if "\0" in reference:
        raise InputError(f"{reference!r} cannot name a script or a module.")
    source, _, name = reference.rpartition(":")
    return source, name


def absolute_reference(reference: str) -> str:
    """With a script's full path, so that it means the same from any folder."""
    source, name = split_reference(reference)
    return f"{Path(source).expanduser().resolve()}:{name}" if source.endswith(".py") else reference


def _import_script(path: Path) -> ModuleType:
    module_name = f"hdedge_user_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
    if module_name in sys.modules:
        return sys.modules[module_name]
    spec = importlib.util.spec_from_file_location(module_name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"{path} does not exist. Check the path; if the script has moved, pass its new one.")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for the script's own imports
    module = importlib.util.module_from_spec(spec)
    sys.modules[module_name] = module
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[module_name]
        raise
    return module


def import_source(source: str) -> ModuleType:
    """A script or a module, which is run the first time only."""
    if source.endswith(".py"):
        return _import_script(Path(source))
    if not all(part.isidentifier() for part in source.split(".")):
        raise InputError(f"'{source}' is neither a module nor a .py file.")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(source)
    except ModuleNotFoundError as error:
        if not f"{source}.".startswith(f"{error.name}."):
            raise
        raise InputError(f"There is no module '{source}'. Install it, or name a script as file.py:function.") from None


def load_callable(reference: str) -> Callable[..., Any]:
    source, name = split_reference(reference)
    if not source:
        raise InputError(f"Name a function as file.py:function or module:function, not '{reference}'.")
    callables = {key: value for key, value in vars(import_source(source)).items() if callable(value)}
    if name not in callables:
        raise InputError(f"{source} has no function or class '{name}'. {suggest(name, callables)}")
    return callables[name]
