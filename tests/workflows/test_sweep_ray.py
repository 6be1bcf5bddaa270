"""Sweeps on real Ray nodes, all on the loopback address."""

import csv
import json
import os
import secrets
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from pathlib import Path
from unittest.mock import patch

import pytest
from ray.cluster_utils import Cluster

from hdedge.runtime import load_policy
from hdedge.sim import evaluate
from hdedge.train.runs.checkpoint import Checkpoint
from hdedge.workflows import sweep
from hdedge.workflows.sweeping import cluster as sweep_ray
from support.commands import hdedge, start_hdedge, wait_for

SHORT = {"steps": 2048, "D": 16, "rollout_steps": 256, "eval_episodes": 2}
EXPORT = {"keep": 0.1, "rounds": 0}

# In a trial's process, it signs in under `signals`, then does as its test asks.
TASK = """
import os, sys, time
from pathlib import Path
import gymnasium as gym, mujoco, numpy as np
from reward import reward

class Reach(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.target = 0, self.np_random.uniform(-1, 1, 1)
        return self.target, {}

    def step(self, action):
        gained, self.target, self.time = reward(action, self.target), self.np_random.uniform(-1, 1, 1), self.time + 1
        return self.target, gained, False, self.time >= 10, {}

def make(signals):
    assert mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("robot.xml"))).nmesh == 1
    signals, node = Path(signals), os.environ.get("TEST_NODE")
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        (signals / f"started-{node}-{os.getpid()}").touch()
        started = len(list(signals.glob("started-*")))
        while (signals / f"hold-{node}").exists() or (signals / f"hold-{started}").exists():
            time.sleep(0.02)
        if (signals / "raise").exists():
            raise RuntimeError("the gearbox jammed")
        if (signals / "die").exists():
            os._exit(1)
    return Reach()
"""


@pytest.fixture(scope="module", autouse=True)
def ray_settings():
    """No token is left in the real home folder, and trials do not starve beside other tests."""
    with patch.dict(os.environ, {"RAY_AUTH_TOKEN": secrets.token_hex(), "RAY_worker_niceness": "0"}):
        yield


@pytest.fixture
def task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("robot/meshes", "signals"):
        Path(folder).mkdir(parents=True)
    Path("robot/task.py").write_text(TASK)
    Path("robot/reward.py").write_text("def reward(action, target):\n    return -abs(action - target)[0]\n")
    Path("robot/robot.xml").write_text(
        '<mujoco><compiler meshdir="meshes"/><asset><mesh file="a.obj"/></asset></mujoco>'
    )
    corners = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\n"
    Path("robot/meshes/a.obj").write_text(f"{corners}f 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n")
    return f"{tmp_path}/robot/task.py:make"


@pytest.fixture
def two_nodes():
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 200, "health_check_failure_threshold": 5}
    node = {"num_cpus": 1, "resources": {"TPU": 0}}
    with (
        tempfile.TemporaryDirectory(prefix="hde", dir="/tmp", ignore_cleanup_errors=True) as folder,
        patch.dict(os.environ, {"RAY_TMPDIR": folder, "TMPDIR": folder, "TEST_NODE": "head"}),
        sweep_ray.loopback_only(),
    ):
        cluster = Cluster()
        try:
            cluster.add_node(include_dashboard=False, no_monitor=True, _system_config=quick, **node)
            os.environ["TEST_NODE"] = "victim"
            yield cluster, cluster.add_node(**node)
        finally:
            cluster.shutdown()


def started(node="*"):
    return len(list(Path("signals").glob(f"started-{node}-*")))


def test_a_node_is_killed_and_every_result_still_comes_once(task, two_nodes, tmp_path, monkeypatch):
    cluster, victim = two_nodes
    assert cluster.address.startswith("127.0.0.1:")
    for node in ("head", "victim"):
        Path(f"signals/hold-{node}").touch()
    lines = []

    def progress(line):
        lines.append(line)
        if line.startswith("Carrying"):  # from here on, the nodes cannot see the user's files
            Path("robot").rename("hidden")

    def kill_in_the_middle():
        deadline = time.monotonic() + 300
        while not (started("head") and started("victim")) and len(lines) < 3 and time.monotonic() < deadline:
            time.sleep(0.02)
        cluster.remove_node(victim, allow_graceful=False)
        Path("signals/hold-head").unlink()

    options = {"env_args": {"signals": str(tmp_path / "signals")}, "address": cluster.address, "settings": SHORT}
    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_in_the_middle)
        result = sweep(task, seeds=[0, 1], D=[4, 8], export=EXPORT, episodes=3, progress=progress, **options)
        killing.result()
    Path("hidden").rename("robot")

    assert (started("victim"), started("head")) == (1, 2)
    expected = [(seed, size, "passed") for seed in (0, 1) for size in (4, 8)]
    assert [(row.seed, row.D, row.status) for row in result.rows] == expected
    assert sorted(line.split()[1] for line in lines if line.startswith("[")) == ["set1-seed0:", "set1-seed1:"]
    assert len(result.csv.read_text().splitlines()) == 5 and "2/2 passed" in result.plot.read_text()

    best, policy = result.best, load_policy(result.best.bundle, "onnx")
    record = json.loads((best.bundle / "report.json").read_text())
    assert (record["checksum"], record["bytes"]) == (f"{policy.checksum:08x}", best.bytes)
    assert (
        policy.model.meta["env"]["name"]
        == task
        == Checkpoint.load(best.bundle.parent / "best.safetensors").tree["env"]["name"]
    )
    assert not [path for path in result.sweep.rglob("*") if path.is_file() and b"hdedge-trial" in path.read_bytes()]
    assert evaluate(best.bundle, episodes=3).return_mean == best.return_mean

    Path("signals/die").touch()
    monkeypatch.setattr(sweep_ray, "RETRIES", 0)
    (row,) = sweep(task, seeds=[0], **options).rows
    assert row.status == "crashed" and "process or node died" in row.error


def test_ctrl_c_stops_cleanly_and_the_sweep_resumes(task, tmp_path):
    import psutil  # Ray brings it

    Path("signals/hold-2").touch()
    flags = [f"--set={key}={value}" for key, value in SHORT.items()] + [f"--export={k}={v}" for k, v in EXPORT.items()]
    flags += ["--env-arg", "signals=signals", "--seeds", "7,", "--set", "gamma=0.5,0.6", "--D", 8, "--jobs", 1]
    process = start_hdedge("sweep", task, *flags, "--out", "out", process_group=0)
    try:
        wait_for(lambda: started() == 2, process, timeout=300)
        children = psutil.Process(process.pid).children(recursive=True)
        ends = [
            end for child in children for link in child.net_connections() for end in (link.laddr, link.raddr) if end
        ]
        assert ends and all(ip_address(end.ip.removeprefix("::ffff:")).is_loopback for end in ends)
        assert not any("dashboard.py" in " ".join(child.cmdline()) for child in children)
    finally:
        os.killpg(process.pid, signal.SIGINT)
    out, err = process.communicate(timeout=120)
    assert process.returncode == 130 and "hdedge sweep --resume out" in out and "Traceback" not in err, err
    psutil.wait_procs(children, timeout=1)
    assert not [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]

    Path("signals/raise").touch()
    result = json.loads(hdedge("sweep", "--resume", "out", "--json").stdout)
    assert started() == 3 and result["best"]["bundle"] == "out/trials/set1-seed7/bundle-D8"
    with open(result["csv"]) as file:
        rows = [(row["set:gamma"], row["status"], row["error"]) for row in csv.DictReader(file)]
    assert rows == [("0.5", "passed", ""), ("0.6", "crashed", "RuntimeError: the gearbox jammed")]
