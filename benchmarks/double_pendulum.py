"""`identify` on the logs of a real double pendulum. Each log in turn is predicted by a fit to the others.

    python benchmarks/double_pendulum.py FOLDER

FOLDER has the rig's CSV files, rough.xml and published.xml. The prediction shares no code with `identify`. Every 50 ms,
plain MuJoCo starts from the logged state, and gets the logged torques with the fitted delay for half a second. The
logged speeds are noisy, so the figure in brackets starts from the slope of the angles instead.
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
from mujoco import rollout

from common import print_table

HORIZON_S = 0.5
STRIDE_S = 0.05
COLUMNS = {
    "time_s": "time",
    "obs:shoulder.pos": "pos_meas1",
    "obs:elbow.pos": "pos_meas2",
    "obs:shoulder.vel": "vel_meas1",
    "obs:elbow.vel": "vel_meas2",
    "action:shoulder": "tau_con1",
    "action:elbow": "tau_con2",
}


def squared_errors(path: Path, delay_s: float, log: Path) -> np.ndarray:
    """The mean of each window: from the logged speeds, and from the slopes."""
    model = mujoco.MjModel.from_xml_path(str(path))
    step_s = model.opt.timestep
    table = np.genfromtxt(log, delimiter=",", names=True)
    times = np.arange(0, table["time"][-1], step_s)

    def pair(name: str, at: np.ndarray) -> np.ndarray:
        return np.stack([np.interp(at, table["time"], table[f"{name}{joint}"]) for joint in (1, 2)], axis=1)

    angles = pair("pos_meas", times)
    slopes = (pair("pos_meas", times + step_s) - pair("pos_meas", times - step_s)) / (2 * step_s)
    steps = round(HORIZON_S / step_s)
    firsts = np.arange(0, len(times) - steps, round(STRIDE_S / step_s))
    rows = firsts[:, None] + np.arange(steps)
    torques = pair("tau_con", times - delay_s)[rows]
    errors = []
    for speeds in (pair("vel_meas", times), slopes):
        starts = np.column_stack([np.zeros(len(firsts)), angles[firsts], speeds[firsts]])
        states, _ = rollout.rollout(model, mujoco.MjData(model), starts, torques)
        errors.append(np.mean((states[..., 1:3] - angles[rows + 1]) ** 2, axis=(1, 2)))
    return np.array(errors)


def row_of(name: str, errors: list[np.ndarray]) -> list[str]:
    """In degrees, for each log and for all."""
    degrees = [np.degrees(np.sqrt(each.mean(axis=1))) for each in (*errors, np.hstack(errors))]
    return [name, *(f"{logged:.2f} ({from_slopes:.2f})" for logged, from_slopes in degrees)]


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
    rows = [
        row_of(name, [squared_errors(folder / name, 0, log) for log in logs]) for name in (rough.name, "published.xml")
    ]
    unseen = []
    for log in logs:
        fit, seconds = identified([other for other in logs if other != log], rough, scratch / log.stem)
        print(f"The fit without {log.name} took {seconds:.1f} s.")
        unseen.append(squared_errors(Path(fit["model"]), fit["action_delay_s"], log))
    print_table(["model", *(log.stem for log in logs), "all"], [*rows, row_of("fitted to the other logs", unseen)])
    copies = [scratch / f"copy{number}.csv" for number in range(10)]
    for copy in copies:
        copy.write_bytes(logs[0].read_bytes())
    seconds = [identified(copies[:count], rough, scratch / str(count))[1] for count in (1, 10)]
    print("The first log takes {:.1f} s, and ten times its data {:.1f} s.".format(*seconds))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
