"""Channels such as `base.vel.x` and `foot.pos.z`, which any body, site or geom has without a sensor in the MJCF.

`pos` is in the world. `vel`, `angvel` and `up`, the world's upward direction, are in its own frame.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import mujoco

_CHANNEL = re.compile(r"(?P<element>.+)\.(?P<quantity>pos|up|vel|angvel)(\.[xyz])?")
_AT_A_SITE = {"vel": mujoco.mjtSensor.mjSENS_VELOCIMETER, "angvel": mujoco.mjtSensor.mjSENS_GYRO}
_KINDS = (mujoco.mjtObj.mjOBJ_XBODY, mujoco.mjtObj.mjOBJ_SITE, mujoco.mjtObj.mjOBJ_GEOM)  # the first has priority
_UNSEEN_GROUP = 5


def _kind_of(model: Any, element: str, quantity: str) -> Any:
    for kind in _KINDS:
        has_quantity = kind != mujoco.mjtObj.mjOBJ_GEOM or quantity not in _AT_A_SITE
        if has_quantity and mujoco.mj_name2id(model, kind, element) >= 0:
            return kind
    return None


def _sensor_for(spec: Any, element: str, quantity: str, kind: Any) -> dict[str, Any]:
    if quantity == "pos":
        return {"type": mujoco.mjtSensor.mjSENS_FRAMEPOS, "objtype": kind, "objname": element}
    if quantity == "up":
        world = {"objtype": mujoco.mjtObj.mjOBJ_XBODY, "objname": "world"}
        return {"type": mujoco.mjtSensor.mjSENS_FRAMEZAXIS, **world, "reftype": kind, "refname": element}
    site = element
    if kind == mujoco.mjtObj.mjOBJ_XBODY:
        site = f"{element}.{quantity} site"
        spec.body(element).add_site(name=site, pos=[0, 0, 0], quat=[1, 0, 0, 0], group=_UNSEEN_GROUP)
    return {"type": _AT_A_SITE[quantity], "objtype": mujoco.mjtObj.mjOBJ_SITE, "objname": site}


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
        spec.add_sensor(name=name, **_sensor_for(spec, element, quantity, kind))
    return spec.compile()
