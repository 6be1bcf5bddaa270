"""Channels such as `base.vel.x` and `foot.pos.z`, which any body, site or geom has without a sensor in the MJCF."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import mujoco

_CHANNEL = re.compile(r"(?P<element>.+)\.(?P<quantity>pos|up|vel|angvel)(\.[xyz])?")
_IN_THE_WORLD = {"pos": mujoco.mjtSensor.mjSENS_FRAMEPOS, "up": mujoco.mjtSensor.mjSENS_FRAMEZAXIS}
_IN_ITS_OWN_FRAME = {"vel": mujoco.mjtSensor.mjSENS_VELOCIMETER, "angvel": mujoco.mjtSensor.mjSENS_GYRO}
_KINDS = (mujoco.mjtObj.mjOBJ_XBODY, mujoco.mjtObj.mjOBJ_SITE, mujoco.mjtObj.mjOBJ_GEOM)  # the first has priority
_UNSEEN_GROUP = 5


def _kind_of(model: Any, element: str, quantity: str) -> Any:
    for kind in _KINDS:
        has_quantity = kind != mujoco.mjtObj.mjOBJ_GEOM or quantity in _IN_THE_WORLD
        if has_quantity and mujoco.mj_name2id(model, kind, element) >= 0:
            return kind
    return None


def with_frame_sensors(model: Any, path: Path, channels: Iterable[str]) -> Any:
    """The model of `path`, with a sensor added for each of these channels that is a quantity of one of its frames."""
    matches = filter(None, map(_CHANNEL.fullmatch, channels))
    kinds = {
        (each["element"], each["quantity"]): _kind_of(model, each["element"], each["quantity"]) for each in matches
    }
    wanted = {key: kind for key, kind in kinds.items() if kind is not None}
    if not wanted:
        return model
    spec = mujoco.MjSpec.from_file(str(path))
    for (element, quantity), kind in wanted.items():
        name = f"{element}.{quantity}"
        if spec.sensor(name):  # the model's own, of another size
            continue
        if quantity in _IN_THE_WORLD:
            spec.add_sensor(name=name, type=_IN_THE_WORLD[quantity], objtype=kind, objname=element)
            continue
        site = element
        if kind == mujoco.mjtObj.mjOBJ_XBODY:
            site = f"{name} site"
            spec.body(element).add_site(name=site, pos=[0, 0, 0], quat=[1, 0, 0, 0], group=_UNSEEN_GROUP)
        spec.add_sensor(name=name, type=_IN_ITS_OWN_FRAME[quantity], objtype=mujoco.mjtObj.mjOBJ_SITE, objname=site)
    return spec.compile()
