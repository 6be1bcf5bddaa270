"""The one form of log, from its writer to its reader."""

import resource
from dataclasses import replace

import numpy as np
import pytest

from hdedge.runtime import Channel, FrontEnd, InputError, Velocity
from hdedge.runtime.control.log import LogRow, LogWriter, read_log
from hdedge.sim import run_in_sim
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from support.commands import hdedge
from support.models import plain_interface, random_policy, wild_observations
from support.robots import saved, with_meta


@pytest.fixture(scope="module")
def policy():
    with Task(EnvSpec("InvertedPendulum-v5")) as task:
        return with_meta(random_policy(task.interface), env={"name": "InvertedPendulum-v5"})


def test_numbers_and_names_come_back_and_no_name_is_a_formula(tmp_path):
    interface = replace(plain_interface(actions=1), observations=tuple(map(Channel, ["=1+1", 'a,"b"', "@c", "-d"])))
    rows = wild_observations(50, 6).clip(-1e29, 1e29)
    with LogWriter(tmp_path / "log.csv", interface) as writer:
        for step, row in enumerate(rows):
            writer.complete(row[5:])
            writer.add(LogRow(step, 10**12 + step * 10**7, step // 30, (1, 2, 3), row[:4], row[4:5]))
    log = read_log(tmp_path / "log.csv")
    assert all(name[0].isalpha() for name in log) and log["time_s"][[0, -1]].tolist() == [0, 0.49]
    assert np.array_equal(log['obs:a,"b"'].astype(np.float32), rows[:, 1])
    assert np.array_equal(log["applied:action0"].astype(np.float32), [*rows[1:, 5], np.nan], equal_nan=True)
    with pytest.raises(InputError, match="exists"):
        LogWriter(tmp_path / "log.csv", interface)


def test_a_simulation_logs_its_own_time_and_its_episodes(policy, tmp_path):
    run = run_in_sim(policy, hz=0, steps=100, log=tmp_path / "log.csv")
    log = read_log(tmp_path / "log.csv")
    assert list(log)[:6] == ["step", "time_s", "lateness_us", "inference_us", "loop_us", "obs:slider.pos"]
    assert log["time_s"] == pytest.approx(0.04 * np.arange(100))
    assert (np.bincount(log["episode"].astype(int)) - 1).tolist()[: len(run.returns)] == run.returns != []
    assert np.array_equal(log["applied:slide"], log["action:slide"])


def test_a_log_at_a_file_size_limit_names_the_cause_and_keeps_whole_rows(policy, tmp_path):
    log = tmp_path / "log.csv"
    run = ("run", saved(policy, tmp_path), "--hz", 0, "--steps", 1000, "--log", log)
    done = hdedge(*run, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)))
    assert "log.csv" in done.stderr and "too large" in done.stderr
    assert log.read_bytes().endswith(b"\n") and len(read_log(log)["step"]) > 10


def test_a_simulation_that_loses_samples_tells_the_policy_and_the_log(policy, tmp_path):
    interface = replace(policy.interface, front_end=FrontEnd([Velocity("slider.pos")]))
    timed = with_meta(random_policy(interface), env={"name": "InvertedPendulum-v5"})
    run_in_sim(timed, env_args={"lost_samples": 0.3}, hz=0, steps=100, log=tmp_path / "log.csv")
    log = read_log(tmp_path / "log.csv")
    periods = np.rint(np.diff(log["time_s"], prepend=-0.04) / 0.04).astype(int)
    assert periods.max() > 1
    for row, elapsed in enumerate(periods.tolist()):
        if row == 0 or log["episode"][row] != log["episode"][row - 1]:
            timed.reset()
        assert timed.act([log["obs:slider.pos"][row], 0, 0, 0], elapsed)[0] == np.float32(log["action:slide"][row])
