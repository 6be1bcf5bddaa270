"""Sweeps on real Ray nodes, all on the loopback address."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from pathlib import Path

import pytest

from hdedge.runtime import load_policy
from hdedge.sim import evaluate
from hdedge.sim.evaluation.returns import task_for
from hdedge.train.runs.plan import plan_run
from hdedge.workflows import sweep
from hdedge.workflows.sweeping import cluster as sweep_ray
from support.commands import start_hdedge, wait_for
from support.ray_nodes import add_node, loopback_cluster
from support.sweeps import EXPORT, FLAGS, SHORT, started, write_task


@pytest.fixture
def task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_task()


@pytest.fixture(scope="module")
def cluster():
    with loopback_cluster() as cluster:
        yield cluster


def test_a_node_is_killed_and_every_result_still_comes_once(task, cluster, tmp_path, monkeypatch):
    victim = add_node(cluster, "victim")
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
    with task_for(policy) as found:
        assert found.spec.name == task
    assert plan_run(resume=best.bundle.parent).spec.name == task
    assert not [path for path in result.sweep.rglob("*") if path.is_file() and b"hdedge-trial" in path.read_bytes()]
    assert evaluate(best.bundle, episodes=3).return_mean == best.return_mean

    Path("signals/die").touch()
    monkeypatch.setattr(sweep_ray, "RETRIES", 0)
    (row,) = sweep(task, seeds=[0], **options).rows
    assert row.status == "crashed" and "process or node died" in row.error


def test_ctrl_c_cancels_a_trial_and_nothing_leaves_the_loopback_address(task, cluster, tmp_path):
    import psutil  # Ray brings it

    Path("signals/hold-head").touch()
    flags = ["--env-arg", f"signals={tmp_path}/signals", "--seeds", 1, "--out", "out"]
    process = start_hdedge("sweep", task, *FLAGS, *flags, "--address", cluster.address, process_group=0)
    try:
        wait_for(started, process, timeout=300)
        ours = psutil.Process().children(recursive=True)
        running = [each for each in ours if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
        links = [link for each in running for link in each.net_connections()]
        ends = [end for link in links for end in (link.laddr, link.raddr) if end]
        assert ends and all(ip_address(end.ip.removeprefix("::ffff:")).is_loopback for end in ends)
        assert not any("dashboard.py" in " ".join(each.cmdline()) for each in running)
    finally:
        os.killpg(process.pid, signal.SIGINT)
    out, err = process.communicate(timeout=120)
    assert process.returncode == 130 and f"--resume out --address {cluster.address}" in out, err
    assert "Traceback" not in err

    Path("signals/hold-head").unlink()
    Path("signals/raise").touch()
    (row,) = sweep(resume="out").rows  # here, with no cluster
    assert row.error.startswith("RuntimeError: the gearbox jammed")
