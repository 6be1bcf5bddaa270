"""What may be fitted in a model, how far it is expected to be off, and how far it can be.

The fit moves each parameter by a `shift`, in units of that expected error. At 0 it has the user's value.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import mujoco
import numpy as np

from ...sim.mjcf.controls import actuator_name
from ...sim.mjcf.names import JOINT_UNITS, joint_name
from .motion import Motion

DELAY = "action_delay"
LONGEST_DELAY_S = 0.12
_AXES = "xyz"
_BRISK_S = 0.15  # a brisk move takes about this long for a radian, or for a tenth of a metre
_OFFSETS = {"position": {"rad": 0.05, "m": 0.005}, "gyro": {"rad/s": 0.03}, "accelerometer": {"m/s^2": 0.3}}


class ModelEntry(NamedTuple):
    """A number in an MjModel. It is the sum of the parameters that name it, each times its `sign`."""

    field: str
    place: tuple[int, ...]
    sign: float = 1.0


class Attribute(NamedTuple):
    """Where a parameter is written in the MJCF."""

    element: Literal["body", "joint", "actuator"]
    id: int
    name: str


@dataclass(frozen=True)
class Parameter:
    """It changes by factors where it is well above its `knee`, and by sums below that, so that it can leave zero."""

    name: str
    kind: str
    unit: str
    initial: float
    knee: float
    expected_error: float  # in units of asinh(value / knee): the logarithm of a factor, or a share of the knee
    lowest: float
    highest: float
    entries: tuple[ModelEntry, ...] = ()
    attribute: Attribute | None = None
    column: int | None = None  # of the sensor whose offset it is


class ParameterSpace:
    """Turns shifts into values. Their last axis has an entry for each parameter."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = list(parameters)
        self.initial = np.array([each.initial for each in parameters])
        self._knees = np.array([each.knee for each in parameters])
        self._errors = np.array([each.expected_error for each in parameters])
        self._origins = np.arcsinh(self.initial / self._knees)
        self.lowest = self.shifts(np.array([each.lowest for each in parameters]))
        self.highest = self.shifts(np.array([each.highest for each in parameters]))

    @property
    def delay(self) -> int:
        """Its index."""
        return [each.name for each in self.parameters].index(DELAY)

    def __len__(self) -> int:
        return len(self.parameters)

    def values(self, shifts: np.ndarray) -> np.ndarray:
        return np.where(shifts == 0, self.initial, self._knees * np.sinh(self._origins + self._errors * shifts))

    def shifts(self, values: np.ndarray) -> np.ndarray:
        return (np.arcsinh(values / self._knees) - self._origins) / self._errors

    def slopes(self, shifts: np.ndarray) -> np.ndarray:
        """Of each value, by its shift."""
        return self._knees * self._errors * np.cosh(self._origins + self._errors * shifts)

    def offsets(self, values: np.ndarray, sensors: int) -> np.ndarray:
        offsets = np.zeros((*values.shape[:-1], sensors))
        for index, parameter in enumerate(self.parameters):
            if parameter.column is not None:
                offsets[..., parameter.column] = values[..., index]
        return offsets

    def write(self, values: np.ndarray, array_of: Callable[[str], np.ndarray]) -> None:
        """Into a model's arrays, by field, which have the leading axes of `values`."""
        sums: dict[tuple[str, tuple[int, ...]], Any] = {}
        for index, parameter in enumerate(self.parameters):
            for field, place, sign in parameter.entries:
                sums[field, place] = sums.get((field, place), 0.0) + sign * values[..., index]
        for (field, place), value in sums.items():
            array_of(field)[(..., *place)] = value


def _by_factors(name: str, kind: str, unit: str, value: float, error: float, most: float, **place: Any) -> Parameter:
    """One that keeps its sign. It is expected to be off by the factor `error`, and may be by the factor `most`."""
    lowest, highest = sorted((value / most, value * most))
    return Parameter(name, kind, unit, value, 1e-6 * abs(value), math.log(error), lowest, highest, **place)


def _from_zero(name: str, kind: str, unit: str, value: float, slight: float, **place: Any) -> Parameter:
    """One that may be zero, and is hard to guess. At the size `slight` it begins to matter."""
    return Parameter(name, kind, unit, value, slight, 1.5, 0.0, max(500 * slight, 30 * value), **place)


def _by_sums(name: str, kind: str, unit: str, value: float, error: float, ends: Any, **place: Any) -> Parameter:
    return Parameter(name, kind, unit, value, 1e3 * error, 1e-3, *ends, **place)


def _second_moments(model: Any, body: int) -> np.ndarray:
    """The integrals of x², y² and z² over the mass. Any three above zero give an inertia that a body can have."""
    inertia = model.body_inertia[body]
    return np.maximum(inertia.sum() / 2 - inertia, 1e-12 * inertia.max())


def _rotation(quaternion: np.ndarray) -> np.ndarray:
    matrix = np.zeros(9)
    mujoco.mju_quat2Mat(matrix, quaternion)
    return matrix.reshape(3, 3)


def _body_size(model: Any, body: int) -> np.ndarray:
    """Along each of its axes: that of the box around its origin, its mass, its geoms and its children's origins."""
    half_sides = np.sqrt(3 * _second_moments(model, body) / model.body_mass[body])
    boxes = [(model.body_ipos[body], np.abs(_rotation(model.body_iquat[body])) @ half_sides)]
    for geom in np.flatnonzero((model.geom_bodyid == body) & (model.geom_rbound > 0)):
        rotation = _rotation(model.geom_quat[geom])
        centre, half_sides = model.geom_aabb[geom].reshape(2, 3)
        boxes.append((model.geom_pos[geom] + rotation @ centre, np.abs(rotation) @ half_sides))
    corners = [centre + side * half_sides for centre, half_sides in boxes for side in (-1, 1)]
    return np.ptp([np.zeros(3), *corners, *model.body_pos[model.body_parentid == body]], axis=0)


def body_name(model: Any, body: int) -> str:
    return model.body(body).name or f"body{body}"


def _of_body(model: Any, body: int) -> Iterator[Parameter]:
    name = body_name(model, body)
    mass = float(model.body_mass[body])
    entries = (ModelEntry("body_mass", (body,)),)
    attribute = Attribute("body", body, "mass")
    yield _by_factors(f"{name}.mass", "mass", "kg", mass, error=1.4, most=5, entries=entries, attribute=attribute)
    if not model.body_simple[body]:  # MuJoCo has compiled a simple body's centre of mass into its origin
        for axis, size in enumerate(_body_size(model, body).tolist()):
            centre = float(model.body_ipos[body, axis])
            yield _by_sums(
                f"{name}.com.{_AXES[axis]}",
                "centre of mass",
                "m",
                centre,
                error=0.15 * size,
                ends=(centre - 0.45 * size, centre + 0.45 * size),
                entries=(ModelEntry("body_ipos", (body, axis)),),
                attribute=Attribute("body", body, "pos"),
            )
    for axis, moment in enumerate(_second_moments(model, body).tolist()):
        yield _by_factors(
            f"{name}.inertia.{_AXES[axis]}",
            "inertia",
            "kg m^2",
            moment,
            error=2,
            most=15,
            entries=tuple(ModelEntry("body_inertia", (body, other)) for other in range(3) if other != axis),
            attribute=Attribute("body", body, "diaginertia"),
        )


def _of_joint(model: Any, joint: int) -> Iterator[Parameter]:
    dof = int(model.jnt_dofadr[joint])
    inertia = float(model.dof_M0[dof])
    is_hinge = JOINT_UNITS[int(model.jnt_type[joint])] == "rad"
    brisk_force = inertia * (1.0 if is_hinge else 0.1) / _BRISK_S**2
    for kind, hinge_unit, slide_unit, slight in (
        ("damping", "N m s", "N s/m", 0.02 * inertia / _BRISK_S),
        ("frictionloss", "N m", "N", 0.02 * brisk_force),
        ("armature", "kg m^2", "kg", 0.02 * inertia),
    ):
        yield _from_zero(
            f"{joint_name(model, joint)}.{kind}",
            kind,
            hinge_unit if is_hinge else slide_unit,
            float(getattr(model, f"dof_{kind}")[dof]),
            slight,
            entries=(ModelEntry(f"dof_{kind}", (dof,)),),
            attribute=Attribute("joint", joint, kind),
        )


class _Constant(NamedTuple):
    """Of an actuator. Its value is that of its first entry."""

    name: str
    kind: str
    attribute: str
    entries: list[ModelEntry]


def _gains(model: Any, actuator: int, tag: str) -> list[_Constant]:
    """Those that an element with this tag can be given."""
    gain = ModelEntry("actuator_gainprm", (actuator, 0))
    stiffness = ModelEntry("actuator_biasprm", (actuator, 1), sign=-1.0)
    damping = ModelEntry("actuator_biasprm", (actuator, 2), sign=-1.0)
    if tag == "motor":
        return [
            _Constant("gear", "gain", "gear", [ModelEntry("actuator_gear", (int(model.actuator_outadr[actuator]), 0))])
        ]
    if tag in ("position", "intvelocity", "pid"):
        kp = _Constant("kp", "servo gain", "kp", [stiffness] if tag == "pid" else [gain, stiffness])
        return [kp, _Constant("kv", "motor damping", "kv", [damping])]
    if tag == "velocity":
        return [_Constant("kv", "servo gain", "kv", [gain, damping])]
    if tag == "dcmotor":
        resistance = _Constant("resistance", "gain", "resistance", [gain])
        return [
            resistance,
            _Constant("motorconst", "gain", "motorconst", [ModelEntry("actuator_gainprm", (actuator, 1))]),
        ]
    if tag != "general" or model.actuator_gaintype[actuator] != mujoco.mjtGain.mjGAIN_FIXED:
        return []
    if model.actuator_biastype[actuator] != mujoco.mjtBias.mjBIAS_AFFINE:
        return [_Constant("gain", "gain", "gainprm", [gain])]
    if _value_of(model, stiffness) == _value_of(model, gain):
        kp = _Constant("kp", "servo gain", "gainprm", [gain, stiffness])
        return [kp, _Constant("kv", "motor damping", "biasprm", [damping])]
    if _value_of(model, damping) == _value_of(model, gain):
        return [_Constant("kv", "servo gain", "gainprm", [gain, damping])]
    return [_Constant("gain", "gain", "gainprm", [gain]), _Constant("back_emf", "motor damping", "biasprm", [damping])]


def _constants(model: Any, actuator: int, tag: str) -> list[_Constant]:
    constants = _gains(model, actuator, tag)
    low, high = model.actuator_forcerange[actuator]
    if tag != "dcmotor" and model.actuator_forcelimited[actuator] and low == -high:
        ends = [
            ModelEntry("actuator_forcerange", (actuator, 1)),
            ModelEntry("actuator_forcerange", (actuator, 0), sign=-1.0),
        ]
        constants.append(_Constant("force_limit", "force limit", "forcerange", ends))
    is_filtered = model.actuator_dyntype[actuator] in (mujoco.mjtDyn.mjDYN_FILTER, mujoco.mjtDyn.mjDYN_FILTEREXACT)
    if is_filtered and tag in ("position", "general"):
        attribute = "timeconst" if tag == "position" else "dynprm"
        constants.append(_Constant("timeconst", "lag", attribute, [ModelEntry("actuator_dynprm", (actuator, 0))]))
    return constants


def _value_of(model: Any, entry: ModelEntry) -> float:
    return entry.sign * float(getattr(model, entry.field)[entry.place])


def _of_actuator(model: Any, actuator: int, tag: str) -> Iterator[Parameter]:
    for constant in _constants(model, actuator, tag):
        if value := _value_of(model, constant.entries[0]):
            is_torque = tag == "motor"  # its control is often a torque, which a driver holds it to
            yield _by_factors(
                f"{actuator_name(model, actuator)}.{constant.name}",
                constant.kind,
                "s" if constant.kind == "lag" else "",
                value,
                error=1.3 if is_torque else 2,
                most=100 if constant.kind in ("servo gain", "motor damping") else 10,
                entries=tuple(constant.entries),
                attribute=Attribute("actuator", actuator, constant.attribute),
            )


def model_parameters(model: Any, actuator_tags: Mapping[int, str]) -> list[Parameter]:
    """Of each body that moves, each hinge and slide, and each actuator whose tag in the MJCF is given."""
    parameters = []
    for body in np.flatnonzero((model.body_weldid > 0) & (model.body_mass > 0) & model.body_inertia.all(1)).tolist():
        parameters += _of_body(model, body)
    for joint in range(model.njnt):
        if int(model.jnt_type[joint]) in JOINT_UNITS:
            parameters += _of_joint(model, joint)
    for actuator, tag in actuator_tags.items():
        parameters += _of_actuator(model, actuator, tag)
    return parameters


def task_parameters(motion: Motion, delay_s: float, offsets: Mapping[str, float]) -> list[Parameter]:
    """The delay and the sensors' offsets, which are no part of an MJCF."""
    longest = max(LONGEST_DELAY_S, 4 * motion.step_s, 2 * delay_s)
    parameters = [_by_sums(DELAY, "delay", "s", delay_s, error=longest / 4, ends=(0.0, longest))]
    for column, sensor in enumerate(motion.sensors):
        offset = offsets.get(sensor.name, 0.0)
        error = _OFFSETS.get(sensor.kind, {}).get(sensor.unit) or abs(offset)
        if error:
            ends = (offset - 10 * error, offset + 10 * error)
            name = f"{sensor.name}.offset"
            parameters.append(_by_sums(name, "offset", sensor.unit, offset, error, ends, column=column))
    return parameters
