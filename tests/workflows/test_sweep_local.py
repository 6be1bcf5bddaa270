"""Sweeps on this machine, as real processes."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from hdedge.sim import evaluate
from hdedge.workflows import sweep
from support.commands import hdedge, start_hdedge, wait_for
from support.sweeps import EXPORT, FLAGS, SHORT, started, write_task

UNGUARDED_SCRIPT = f"""
import os, sys
sys.modules["ray"] = None  # as if it were not installed
from hdedge.runtime.errors import InputError
from hdedge.workflows import sweep

print("the script begins")
before = dict(os.environ)
options = dict(env_args={{"signals": "signals"}}, seeds=[0], D=[8], settings={SHORT}, export={EXPORT}, episodes=3)
(row,) = sweep(sys.argv[1], out="out", **options).rows
print(row.status, row.failure_rate, row.warnings[-1:])
assert dict(os.environ) == before and sys.modules["__main__"].__file__ == __file__
try:
    sweep(sys.argv[1], address="127.0.0.1:1", **options)
except InputError as error:
    print(error)
"""


@pytest.fixture
def task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_task()


def living():
    """The parent of each living process, by its id."""
    parents = {}
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):  # it ended just now
            state, parent, *_ = Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()
            if state != "Z":
                parents[int(pid)] = int(parent)
    return parents


def descendants(process):
    parents = living()
    found = [process.pid]
    for ancestor in found:
        found += [pid for pid, parent in parents.items() if parent == ancestor]
    return set(found[1:])


def assert_ended(pids):
    deadline = time.monotonic() + 60
    while left := pids & living().keys():
        assert time.monotonic() < deadline, f"Left running: {left}"
        time.sleep(0.1)


def test_an_unguarded_script_needs_no_ray_and_a_killed_trial_starts_again(task):
    Path("script.py").write_text(UNGUARDED_SCRIPT)
    Path("signals/die-1").touch()
    Path("signals/warn").touch()
    done = subprocess.run([sys.executable, "script.py", task], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    begins, row, refusal = done.stdout.splitlines()
    assert (begins, row) == ("the script begins", "passed 0.0 ['the belt slips']")
    assert "hdedge[cluster]" in refusal and "chatter" not in done.stderr
    assert started() == 2 and os.listdir("out/trials") == ["set1-seed0"]
    assert len(evaluate("out/trials/set1-seed0/bundle-D8", episodes=2).returns) == 2  # it finds its task


def test_a_trial_that_always_dies_is_a_row_and_spares_the_others(task, monkeypatch):
    monkeypatch.setattr("hdedge.workflows.sweeping.local.RETRIES", 1)
    for name in ("die-1", "die-2", "raise"):
        Path("signals", name).touch()
    result = sweep(task, env_args={"signals": "signals"}, seeds=[0, 1], settings=SHORT, jobs=1)
    died, raised = result.rows
    assert started() == 3 and not result.interrupted and result.best is None
    assert died.status == "crashed" and "process died" in died.error
    assert raised.error.startswith("RuntimeError: the gearbox jammed\n")


def test_ctrl_c_stops_cleanly_and_the_sweep_resumes(task):
    Path("signals/hold-2").touch()
    flags = ["--env-arg", "signals=signals", "--seeds", "7,", "--set", "gamma=0.5,0.6", "--D", 8, "--jobs", 1]
    process = start_hdedge("sweep", task, *FLAGS, *flags, "--out", "out", process_group=0)
    try:
        wait_for(lambda: started() == 2, process, timeout=300)
        children = descendants(process)
    finally:
        os.killpg(process.pid, signal.SIGINT)
    out, err = process.communicate(timeout=120)
    assert process.returncode == 130 and "hdedge sweep --resume out" in out and "Traceback" not in err, err
    assert "failed episodes" in out and os.listdir("out/trials") == ["set1-seed7"]
    assert_ended(children)

    Path("signals/raise").touch()
    result = json.loads(hdedge("sweep", "--resume", "out", "--json").stdout)
    assert started() == 3 and result["best"]["bundle"] == "out/trials/set1-seed7/bundle-D8"
    with open(result["csv"]) as file:
        rows = [(row["set:gamma"], row["status"], row["error"]) for row in csv.DictReader(file)]
    assert rows == [("0.5", "passed", ""), ("0.6", "crashed", "RuntimeError: the gearbox jammed")]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_a_sweep_though_a_simulation_hangs(task, ending):
    Path("signals/hang-worker").touch()
    process = start_hdedge("sweep", task, *FLAGS, "--set=workers=2", "--env-arg", "signals=signals", "--seeds", 1)
    try:
        wait_for(Path("signals/hanging").exists, process, timeout=300)
        children = descendants(process)
        process.send_signal(ending)
        assert process.wait(120) == (130 if ending == signal.SIGTERM else -ending)
        assert len(children) >= 2
        assert_ended(children)
    finally:
        Path("signals/hang-worker").unlink()
        process.kill()
        process.communicate()
