"""The errors that a user can act on. Each message names the cause and the remedy."""

import difflib
import importlib.util
from collections.abc import Iterable

_SIM_MODULES = ("gymnasium", "mujoco")
_TRAIN_MODULES = (
    "torch",
    *_SIM_MODULES,
    "onnx",
    "onnxruntime",
    "matplotlib",
    "msgspec",
    "rich",
    "safetensors",
    "tensorboardX",
)
_EXTRA_MODULES = {"sim": _SIM_MODULES, "train": _TRAIN_MODULES, "cluster": ("ray", *_TRAIN_MODULES)}


class HdedgeError(Exception):
    """The base of every error that hdedge raises on purpose."""


class InputError(HdedgeError, ValueError):
    """A file, setting or environment cannot be used. Commands exit with 2."""


class CheckError(HdedgeError):
    """A check failed: the gate, latency, a mismatch, a lost link or worker. Commands exit with 1."""


class NotFiniteError(CheckError, ValueError):
    """A NaN or an infinity was refused before it could become an action."""


def require_extra(extra: str, purpose: str, modules: Iterable[str] | None = None) -> None:
    """Name the extra to install if any of `modules` (by default, all that it brings) is missing."""
    missing = [name for name in modules or _EXTRA_MODULES[extra] if importlib.util.find_spec(name) is None]
    if missing:
        raise InputError(
            f"{purpose} needs the '{extra}' extra, hdedge[{extra}] ({missing[0]} is not installed). "
            f'In the hdedge checkout, run: pip install ".[{extra}]"'
        )


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else all of them."""
    by_lower_case = {candidate.lower(): candidate for candidate in valid}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    return f"Choose from: {', '.join(sorted(by_lower_case.values()))}."
