"""A model that is being made ready for a task: its MjSpec, its asset files, and what was assumed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from ...runtime.errors import InputError
from ...sim.mjcf.controls import start_state

ASSET_FOLDER = "assets"
_MOST_LISTED = 6
_LONG_NUMBER = re.compile(r'(?<=[ "])-?\d+\.\d{7,}(?:e-?\d+)?(?=[ "])')
_NUMBERS = re.compile(r'="[-+.e\d ]+"')


def listed(names: Iterable[str]) -> str:
    """Names for a message, and a count in place of the last ones if there are many."""
    names = list(dict.fromkeys(names))
    shown = ", ".join(map(repr, names[:_MOST_LISTED]))
    return shown + (f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else "")


def unused_name(wanted: str, taken: Iterable[str]) -> str:
    taken = set(taken)
    name = wanted
    number = 1
    while name in taken:
        number += 1
        name = f"{wanted}{number}"
    return name


def rounded(value: float, digits: int = 3) -> float:
    """To significant digits, as a person would write it."""
    return float(f"{value:.{digits}g}") + 0.0


@dataclass
class Draft:
    source: Path  # the user's file
    spec: Any
    assets: dict[str, bytes] = field(default_factory=dict)  # by their names in ASSET_FOLDER
    notes: list[str] = field(default_factory=list)
    may_move_start: bool = True  # false if the user has chosen the first keyframe

    def add_asset(self, name: str, content: bytes) -> str:
        """Returns the file's name in ASSET_FOLDER, which is safe on any system."""
        path = PurePath(name)
        stem = re.sub(r"[^a-z0-9_-]", "_", path.stem.lower())[:64]
        suffix = re.sub(r"[^a-z0-9.]", "_", path.suffix.lower())
        others = [PurePath(other).stem for other, known in self.assets.items() if known != content]
        name = unused_name(stem, others) + suffix
        self.assets[name] = content
        return name

    def asset_files(self) -> dict[str, bytes]:
        """By their paths from the model."""
        return {f"{ASSET_FOLDER}/{name}": content for name, content in self.assets.items()}

    def new_name(self, wanted: str) -> str:
        """A name that no body, site, geom, joint or sensor has, since a task's channels may be named after any."""
        spec = self.spec
        elements = [*spec.bodies, *spec.sites, *spec.geoms, *spec.joints, *spec.sensors]
        return unused_name(wanted, (each.name.removesuffix("_joint") for each in elements))

    def compile(self) -> tuple[Any, Any]:
        """The model, and its data at the start. Until the next edit, each element of the spec has its `id`."""
        self.spec.assets = self.asset_files()
        try:
            model = self.spec.compile()
        except ValueError as error:
            raise InputError(f"MuJoCo cannot load {self.source}: {' '.join(str(error).split())}") from None
        return model, start_state(model)

    def set_start(self, qpos: np.ndarray) -> None:
        """Makes this the first keyframe."""
        key = self.spec.keys[0] if self.spec.keys else self.spec.add_key(name="start")
        key.qpos = np.round(qpos, 5) + 0.0

    def to_xml(self, *, short_numbers: bool) -> str:
        """In the notation that a person writes, such as <position> and not <general>."""
        self.compile()
        self.spec.compiler.savecompiled = False
        self.spec.compiler.savecanonical = False

        def shorten(numbers: re.Match[str]) -> str:
            return _LONG_NUMBER.sub(lambda number: f"{round(float(number[0]), 15) + 0.0:.7g}", numbers[0])

        xml = self.spec.to_xml()
        return _NUMBERS.sub(shorten, xml) if short_numbers else xml
