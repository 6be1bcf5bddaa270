"""Logs of a simulated two-link arm whose true values are known, from plain MuJoCo."""

import mujoco
import numpy as np

HZ = 100
TIMESTEP = 0.005
COUNT = 2 * np.pi / 4096
# The user's guess. The arm swings in one plane, so no log can tell `lower.com.y`.
GUESS = {
    "upper.mass": 0.5,
    "upper.com.z": -0.1,
    "lower.mass": 0.3,
    "lower.com.y": 0.0,
    "lower.com.z": -0.12,
    "shoulder.damping": 0.02,
    "elbow.damping": 0.01,
    "shoulder.frictionloss": 0.02,
    "elbow.frictionloss": 0.005,
    "shoulder.armature": 0.004,
    "elbow.armature": 0.002,
    "shoulder.gear": 1.0,
    "elbow.gear": 0.4,
}
_MJCF = """<mujoco>
  <!-- A comment of the user's -->
  <option timestep="{timestep}" integrator="implicitfast"/>
  <worldbody>
    <body name="upper">
      <joint name="shoulder" axis="0 1 0" damping="{shoulder_damping}" frictionloss="{shoulder_frictionloss}"
             armature="{shoulder_armature}"/>
      <inertial pos="0 0 {upper_com_z}" mass="{upper_mass}" diaginertia="0.002 0.002 0.0005"/>
      <body name="lower" pos="0 0 -0.2">
        <joint name="elbow" axis="0 1 0" damping="{elbow_damping}" frictionloss="{elbow_frictionloss}"
               armature="{elbow_armature}"/>
        <inertial pos="0 {lower_com_y} {lower_com_z}" mass="{lower_mass}" diaginertia="0.001 0.001 0.0003"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor name="shoulder" joint="shoulder" gear="{shoulder_gear}" ctrlrange="-1 1"/>
    <motor name="elbow" joint="elbow" gear="{elbow_gear}" ctrlrange="-1 1"/>
  </actuator>
</mujoco>
"""


def mjcf(values):
    return _MJCF.format(timestep=TIMESTEP, **{name.replace(".", "_"): value for name, value in values.items()})


def write_log(path, values, seconds, rng, efforts=(0.4, 0.4), model=None):
    """Random steps of both motors. Only the angles are logged, as noisy counts of an encoder."""
    model = model or mujoco.MjModel.from_xml_string(mjcf(values))
    data = mujoco.MjData(model)
    rows = round(seconds * HZ)
    actions = np.repeat(rng.uniform(-1, 1, (rows, 2)) * efforts, rng.integers(5, 30, rows), axis=0)[:rows]
    delay = round(values["action_delay"] * HZ)
    offsets = [values["shoulder.pos.offset"], values["elbow.pos.offset"]]
    lines = ["time_s,obs:shoulder.pos,obs:elbow.pos,action:shoulder,action:elbow"]
    for row in range(rows):
        angles = COUNT * np.round((data.qpos + offsets) / COUNT + rng.normal(0, 0.5, 2))
        lines.append(",".join(f"{number:.6f}" for number in (row / HZ, *angles, *actions[row])))
        data.ctrl[:] = actions[row - delay] if row >= delay else 0
        mujoco.mj_step(model, data, round(1 / HZ / TIMESTEP))
    path.write_text("\n".join(lines) + "\n")
    return path
