"""`identify` on the logs of a real double pendulum: each is fitted, and the model then predicts the others.

    python benchmarks/double_pendulum.py FOLDER

FOLDER has the rig's CSV files, rough.xml and published.xml. The prediction shares no code with `identify`. Plain
MuJoCo starts from the measured state each half second, and gets the logged torques with the fitted delay.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from common import print_table

HORIZON_S = 0.5
COLUMNS = {
    "time_s": "time",
    "obs:shoulder.pos": "pos_meas1",
    "obs:elbow.pos": "pos_meas2",
    "obs:shoulder.vel": "vel_meas1",
    "obs:elbow.vel": "vel_meas2",
    "action:shoulder": "tau_con1",
    "action:elbow": "tau_con2",
}


def squared_errors(path: Path, delay_s: float, log: Path) -> list[float]:
    model = mujoco.MjModel.from_xml_path(str(path))
    data = mujoco.MjData(model)
    table = np.genfromtxt(log, delimiter=",", names=True)
    times = np.arange(0, table["time"][-1], model.opt.timestep)

    def pair(name: str, at: np.ndarray) -> np.ndarray:
        return np.stack([np.interp(at, table["time"], table[f"{name}{joint}"]) for joint in (1, 2)], axis=1)

    angles = pair("pos_meas", times)
    speeds = pair("vel_meas", times)
    torques = pair("tau_con", times - delay_s)
    steps = round(HORIZON_S / model.opt.timestep)
    errors = []
    for first in range(0, len(times) - steps, steps):
        mujoco.mj_resetData(model, data)
        data.qpos[:] = angles[first]
        data.qvel[:] = speeds[first]
        for row in range(first, first + steps):
            data.ctrl[:] = torques[row]
            mujoco.mj_step(model, data)
            errors.append(float(np.mean((data.qpos - angles[row + 1]) ** 2)))
    return errors


def rms_degrees(model: Path, delay_s: float, logs: list[Path]) -> str:
    errors = [error for log in logs for error in squared_errors(model, delay_s, log)]
    return f"{np.degrees(np.sqrt(np.mean(errors))):.2f}"


def identified(logs: list[Path], model: Path, out: Path) -> tuple[dict[str, Any], float]:
    """With the seconds that the whole command took."""
    columns = [f"--column={ours}={theirs}" for ours, theirs in COLUMNS.items()]
    command = [sys.executable, "-m", "hdedge.cli", "identify", *logs, "--model", model, *columns, "--out", out]
    began = time.perf_counter()
    output = subprocess.run([*command, "--json"], stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output), time.perf_counter() - began


def main(folder: Path, scratch: Path) -> None:
    logs = sorted(folder.glob("*.csv"))
    rough = folder / "rough.xml"
    rows = []
    for name in ("rough.xml", "published.xml"):
        each = [rms_degrees(folder / name, 0, [log]) for log in logs]
        rows.append([name, *each, rms_degrees(folder / name, 0, logs), ""])
    for log in logs:
        fit, seconds = identified([log], rough, scratch / log.stem)
        model = (Path(fit["model"]), fit["action_delay_s"])
        each = ["fitted" if other == log else rms_degrees(*model, [other]) for other in logs]
        others = [other for other in logs if other != log]
        rows.append([log.stem, *each, rms_degrees(*model, others), f"{seconds:.1f}"])
    print_table(["model, or log fitted", *(log.stem for log in logs), "all unseen", "seconds"], rows)
    copies = [scratch / f"copy{number}.csv" for number in range(10)]
    for copy in copies:
        copy.write_bytes(logs[0].read_bytes())
    print(f"Ten times the first log takes {identified(copies, rough, scratch / 'ten')[1]:.1f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
