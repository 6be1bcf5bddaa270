"""Writes fitted values into a copy of the user's MJCF."""

import copy
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from ...runtime.errors import CheckError, InputError
from ...sim.mjcf.files import model_files
from ...sim.mjcf.model import load_model
from .mjcf_text import MjcfText, XmlElement
from .parameters import Attribute, Parameter, ParameterSpace

_JOINT_TAGS = ("joint", "freejoint")
_GENERATORS = ("attach", "replicate", "composite", "flexcomp")  # they make bodies that have no element of their own
_ORIENTATIONS = ("quat", "axisangle", "euler", "xyaxes", "zaxis")
_OVERRULING = ("settotalmass", "inertiafromgeom")  # of the compiler: they would undo an <inertial>
_ACTUATOR_ARRAYS = {"gainprm": 3, "biasprm": 3, "dynprm": 1, "forcerange": 2}  # with the numbers that count
_TOLERANCE = 1e-4


def _numbers(values: Iterable[float]) -> str:
    return " ".join(f"{value + 0.0:.7g}" for value in values)


def _bodies_in(parent: XmlElement) -> Iterator[XmlElement]:
    for child in parent.parts():
        if child.tag == "body":
            yield child
            yield from _bodies_in(child)


class _Elements:
    """The element of each body, joint and actuator, by its id in the compiled model."""

    def __init__(self, path: Path) -> None:
        self.text = MjcfText(path)
        bodies = [body for world in self.text.sections("worldbody") for body in _bodies_in(world)]
        self.by_kind = {
            "body": [self.text.root, *bodies],
            "joint": [part for body in bodies for part in body.parts() if part.tag in _JOINT_TAGS],
            "actuator": [part for section in self.text.sections("actuator") for part in section.parts()],
        }

    def match(self, model: Any) -> bool:
        if any(each.tag in _GENERATORS for each in self.text.root.descendants()):
            return False
        names = {
            "body": [model.body(body).name for body in range(model.nbody)],
            "joint": [model.joint(joint).name for joint in range(model.njnt)],
            "actuator": [model.actuator(actuator).name for actuator in range(model.nactuator)],
        }
        names["body"][0] = ""
        return names == {kind: [each.get("name") or "" for each in own] for kind, own in self.by_kind.items()}


def _write_inertial(body: XmlElement, model: Any, index: int, attribute: str) -> None:
    inertial = next((part for part in body.parts() if part.tag == "inertial"), None)
    is_whole = inertial is None or attribute == "all"
    inertial = inertial or body.add_child("inertial")
    if is_whole or attribute == "pos":
        inertial.set("pos", _numbers(model.body_ipos[index]))
    if is_whole or (attribute == "diaginertia" and inertial.get("diaginertia") is None):
        inertial.remove("fullinertia", *_ORIENTATIONS)
        inertial.set("quat", _numbers(model.body_iquat[index]))
    if is_whole or attribute == "mass":
        inertial.set("mass", _numbers([model.body_mass[index]]))
    if is_whole or attribute == "diaginertia":
        inertia = model.body_inertia[index]
        flatness = inertia.sum() - 2 * inertia.max()  # rounding must not take it below 0
        inertial.set("diaginertia", _numbers(inertia + max(2e-6 * inertia.max() - flatness, 0)))


def _write_attribute(element: XmlElement, model: Any, parameter: Parameter, value: float) -> None:
    """`model` has the value already."""
    assert parameter.attribute is not None
    kind, index, name = parameter.attribute
    if kind == "body":
        _write_inertial(element, model, index, name)
    elif name in _ACTUATOR_ARRAYS:
        for array in {entry.field.removeprefix("actuator_") for entry in parameter.entries}:
            numbers = getattr(model, f"actuator_{array}")[index]
            element.set(array, _numbers(numbers[: _ACTUATOR_ARRAYS[array]]))
    else:
        if name == "kv":
            element.remove("dampratio")
        element.set(name, " ".join([_numbers([value]), *(element.get(name) or "").split()[1:]]))


def _let_inertials_count(elements: _Elements, model: Any) -> None:
    for compiler in elements.text.sections("compiler"):
        if compiler.get("inertiafromgeom") == "true" or float(compiler.get("settotalmass") or 0) > 0:
            compiler.remove(*_OVERRULING)
            for index in (np.flatnonzero(model.body_mass[1:]) + 1).tolist():
                _write_inertial(elements.by_kind["body"][index], model, index, "all")


def _inertia_tensor(model: Any, body: int) -> np.ndarray:
    axes = np.zeros(9)
    mujoco.mju_quat2Mat(axes, model.body_iquat[body])
    return axes.reshape(3, 3) * model.body_inertia[body] @ axes.reshape(3, 3).T


def _differs(parameter: Parameter, loaded: Any, wanted: Any) -> bool:
    if parameter.kind == "inertia":
        body = parameter.entries[0].place[0]
        error = _inertia_tensor(loaded, body) - _inertia_tensor(wanted, body)
        return bool(np.abs(error).max() > _TOLERANCE * wanted.body_inertia[body].max())
    pairs = [(getattr(loaded, field)[place], getattr(wanted, field)[place]) for field, place, _ in parameter.entries]
    return not all(np.isclose(*pair, rtol=_TOLERANCE, atol=1e-12) for pair in pairs)


class ModelCopy:
    """The model and all its files in `folder`, laid out as they were. `path` is its main file there."""

    def __init__(self, original: Path, model: Any, folder: Path) -> None:
        self._model = model
        self.notes: list[str] = []
        files = model_files(original).paths
        root = Path(os.path.commonpath([file.parent for file in files]))
        for file in files:
            (folder / file.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file.relative_to(root))
        self.path = folder / original.relative_to(root)
        self._elements = _Elements(self.path)
        if not (self._elements.match(model) and self._is_within(folder)):
            self._expand()
        self._unchanged = self._elements.text.contents()

    def _is_within(self, folder: Path) -> bool:
        """An <include> by an absolute path still leads to the user's own file."""
        return all(path.is_relative_to(folder) for path in self._elements.text.contents())

    def _expand(self) -> None:
        spec = mujoco.MjSpec.from_file(str(self.path))
        spec.compile()
        spec.compiler.savecompiled = True
        self.path.write_text(spec.to_xml(), encoding="utf-8")
        self._elements = _Elements(self.path)
        if not self._elements.match(self._model):
            raise InputError(f"The bodies of {self.path.name} cannot be found in its text. Save it from MuJoCo first.")
        self.notes.append("Some bodies have no element of their own, so the fitted MJCF is as MuJoCo saves it.")

    @property
    def actuator_tags(self) -> dict[int, str]:
        return {index: element.tag for index, element in enumerate(self._elements.by_kind["actuator"])}

    def _save(self, contents: dict[Path, bytes]) -> None:
        for path, content in contents.items():
            path.write_bytes(content)

    def _write(self, space: ParameterSpace, values: np.ndarray) -> np.ndarray:
        """Returns which parameters do not load with their values."""
        wanted = copy.copy(self._model)
        space.write(values, lambda field: getattr(wanted, field))
        self._save(self._unchanged)
        elements = _Elements(self.path)
        is_wrong = values != space.initial
        if any(
            space.parameters[index].kind in ("mass", "centre of mass", "inertia") for index in np.flatnonzero(is_wrong)
        ):
            _let_inertials_count(elements, wanted)
        for _ in range(2):  # one value may move another, as a mass does the kv of a `dampratio`
            for index in np.flatnonzero(is_wrong):
                parameter = space.parameters[index]
                if isinstance(place := parameter.attribute, Attribute):
                    _write_attribute(elements.by_kind[place.element][place.id], wanted, parameter, values[index])
            self._save(elements.text.contents())
            loaded = load_model(self.path)
            is_wrong = np.array([_differs(each, loaded, wanted) for each in space.parameters])
            if not is_wrong.any():
                break
        return is_wrong

    def overruled(self, space: ParameterSpace) -> np.ndarray:
        """Which parameters the MJCF derives from something else, such as a damping from `springdamper`."""
        return self._write(space, space.values(np.full(len(space), 0.1)))

    def write(self, space: ParameterSpace, values: np.ndarray, is_overruled: np.ndarray) -> None:
        if wrong := [
            space.parameters[index].name for index in np.flatnonzero(self._write(space, values) & ~is_overruled)
        ]:
            raise CheckError(f"The MJCF overrules the fitted {', '.join(wrong)}. Keep them as they are with --hold.")
