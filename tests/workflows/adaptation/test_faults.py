"""The learner dies, the control process dies, or the link is cut, in each phase, on the plain install."""

import os
import select
import shlex
import signal
import threading
from contextlib import contextmanager

import pytest
import serial

from hdedge.common.adaptation.journal import Journal
from hdedge.firmware_bridge.link import Link
from hdedge.firmware_bridge.virtual.terminal import pseudo_terminal
from hdedge.firmware_bridge.wire.protocol import State
from hdedge.train.runs.tree_file import load_tree
from support import servo
from support.adapting import CONTROLLER, PLAIN_HDEDGE, QUICK_FLAGS, servo_robot
from support.boards import interrupt
from support.commands import HDEDGE, hdedge, hdedge_json

PHASES = ["baseline"] * 2 + ["warm_up"] * 2 + ["critic"] * 2 + ["online"] * 3 + ["evaluation"] * 2
SCHEDULE = [f"--set={each}" for each in ("eval_episodes=2", "warm_up_steps=20", "critic_steps=20", "eval_every=30")]


@contextmanager
def cable(robot_port, cut_marker):
    """A port that reaches the robot except while the marker exists."""
    done = threading.Event()
    with pseudo_terminal() as (near, port), serial.Serial(str(robot_port)) as line:

        def carry():
            ends = {near: line.fileno(), line.fileno(): near}
            while not done.is_set():
                for end in select.select(ends, [], [], 0.05)[0]:
                    data = os.read(end, 4096)
                    if not cut_marker.exists():
                        os.write(ends[end], data)

        thread = threading.Thread(target=carry)
        thread.start()
        try:
            yield port
        finally:
            done.set()
            thread.join()


def files_of(run):
    return {path.name: path.read_bytes() for path in run.glob("journal/*.episode")}


@pytest.mark.parametrize(("fault", "status"), [("learner", 1), ("collector", -signal.SIGKILL), ("link", 1)])
def test_a_fault_in_each_phase_leaves_the_robot_safe_and_the_run_whole(fault, status, tmp_path):
    run, cut = tmp_path / "run", tmp_path / "run.cut"
    with servo_robot(tmp_path / "robot", timeout_ms=2000) as robot:
        with cable(tmp_path / "robot", cut) as port:
            shared = ["--port", port, "--arm", "--learner", shlex.join([*HDEDGE, "learn", str(tmp_path / "learner")])]
            start = [CONTROLLER, "--env", servo.__file__, "--steps", 250, "--out", run, *QUICK_FLAGS, *SCHEDULE]
            for whole_before in (1, 2, 4, 6, 9):
                earlier, broken = files_of(run), sum(bool(episode.broken) for episode in Journal(run))
                faulty = os.environ | {"HDEDGE_TEST_FAULT": f"{fault}:{run}:{whole_before + broken}"}
                done = hdedge("adapt", *start, *shared, status=status, command=PLAIN_HDEDGE, env=faulty)
                start = ["--resume", run]

                if fault != "learner":  # the host could not disarm it, so it must trip by itself
                    while "Tripped" not in (line := robot.stderr.readline()):
                        assert line
                cut.unlink(missing_ok=True)
                with Link(port) as link:
                    assert link.status.state == (State.DISARMED if fault == "learner" else State.TRIPPED)
                episodes = list(Journal(run))
                whole = [episode.phase for episode in episodes if not episode.broken]
                assert (
                    whole == PHASES[: whole_before + (fault == "learner")] and files_of(run).items() >= earlier.items()
                )
                assert fault == "collector" or "--resume" in done.stderr
                if fault == "link":
                    assert (episodes[-1].phase, episodes[-1].steps) == (PHASES[whole_before], servo.FAULT_STEP)
                    assert "LinkError" in episodes[-1].broken
            result = hdedge_json("adapt", *start, *shared, command=PLAIN_HDEDGE)
        finished_on_robot = len(interrupt(robot)["returns"])

    episodes, learned = list(Journal(run)), load_tree(tmp_path / "learner/checkpoint.safetensors")
    whole = [episode for episode in episodes if not episode.broken]
    assert sum(episode.steps == servo.MAX_EPISODE_STEPS for episode in whole) == finished_on_robot
    assert result["steps"] == sum(episode.steps for episode in episodes) == 250
    assert result["episodes"] == learned["tally"]["episodes"] == len(episodes)
    assert len(learned["learner"]["parts"]["replay"]["rows"]) == sum(episode.steps for episode in whole)
    assert len((run / "curves.csv").read_text().splitlines()) == 1 + len(episodes)
