"""`--D auto`, a board's budget, and the advice after a failed gate."""

import json
import re

import numpy as np
import pytest

from hdedge.export import GateError, export
from hdedge.export.publish.board_time import action_seconds
from hdedge.export.publish.budget import TIME_SHARE, Budget
from hdedge.export.search import shrink
from hdedge.export.search.forms import blank_student
from hdedge.export.student.distil import Distiller
from hdedge.export.teachers.foreign import foreign_teacher
from hdedge.firmware_bridge.project import write_project
from hdedge.runtime import CheckError, InputError, load_policy
from support.boards import require_board
from support.envs import Reach, spec
from support.models import random_policy

ZIGZAG = {"env": f"{__file__}:Zigzag", "rounds": 1}


def zigzag(observation):
    """One wave cannot follow it, and a few can."""
    return (0.5 * np.sin(observation) + 0.45 * np.sin(4 * observation)).astype("f")


class Zigzag(Reach):
    def error(self, action):
        return abs(action[0] - zigzag(self.observe())[0])


def test_auto_takes_the_smallest_that_holds_and_reports_all_that_it_tried(tmp_path):
    result = export(zigzag, D="auto", out=tmp_path, **ZIGZAG)
    sizes = json.loads((tmp_path / "report.json").read_text())["sizes"]
    assert all(size.keys() == {"D", "bits", "bytes", "return_mean", "passed", "form"} for size in sizes)
    best = min((size for size in sizes if size["passed"]), key=lambda size: size["bytes"])
    assert (result.D, result.bits, result.gate.passed) == (best["D"], best["bits"], True)
    assert 2 <= result.D <= 4 and abs(result.bytes - best["bytes"]) < 16
    assert result.D - 1 in [size["D"] for size in sizes if not size["passed"]]


def test_a_failed_size_ends_with_one_to_try_and_no_trial_reads_as_a_verdict(tmp_path):
    lines = []
    with pytest.raises(GateError) as caught:
        export(zigzag, D=1, out=tmp_path, progress=lines.append, **ZIGZAG)
    advice = str(caught.value).splitlines()[-1]
    size = int(re.fullmatch(r"Try --D (\d+)\D+", advice)[1])  # with no figure from the episodes that chose it
    assert export(zigzag, D=size, out=tmp_path, **ZIGZAG).gate.passed
    trials = [line for line in lines if " bits" in line]
    assert len(trials) > 1 and all(re.fullmatch(r"Trying D=\d+, \d+ bits\D*", line) for line in trials)


def test_auto_keeps_within_the_boards_time(tmp_path):
    require_board("cortex-m4")
    teacher = foreign_teacher(zigzag, ZIGZAG["env"], None, None)
    hz = 0.999 * TIME_SHARE / action_seconds("cortex-m4", blank_student(teacher, 1, 8))
    result = export(zigzag, D="auto", board="cortex-m4", hz=hz, out=tmp_path, force=True, **ZIGZAG)
    assert (result.D, result.firmware["cortex-m4"]["built"], load_policy(tmp_path).passed_gate) == (1, True, False)
    for size, rate in (("auto", 2 * hz), (2, hz)):
        with pytest.raises(CheckError, match=r"can take .* ms"):
            export(zigzag, D=size, board="cortex-m4", hz=rate, **ZIGZAG)
    with pytest.raises(InputError, match="Add --board"):
        export(zigzag, hz=100, **ZIGZAG)


class Fast(Reach):
    dt = 0.002


@pytest.mark.parametrize("more", [{}, {"force": True}, {"hz": 10}])
def test_the_tasks_own_rate_is_always_checked(more, tmp_path):
    settings = {"env": f"{__file__}:Fast", "board": "uno", "out": tmp_path / "bundle", **more}
    with pytest.raises(CheckError, match=r"the task's 500 Hz leaves it 1.60 ms. Use --D \d+ or less") as caught:
        export(zigzag, D=128, **settings)
    largest = int(re.search(r"--D (\d+)", str(caught.value))[1])
    teacher = foreign_teacher(zigzag, settings["env"], None, None)
    seconds = [action_seconds("uno", blank_student(teacher, size, 8)) for size in (largest, largest + 1)]
    assert seconds[0] <= 1.6e-3 < seconds[1] and not list(tmp_path.iterdir())


def test_a_board_that_the_bundle_has_already_is_checked_too(tmp_path):
    (tmp_path / "firmware/uno").mkdir(parents=True)
    (tmp_path / "policy.hde").write_bytes(random_policy().data)
    (tmp_path / "report.json").write_text("{}")
    with pytest.raises(CheckError, match="on the uno"):
        export(zigzag, D=128, env=f"{__file__}:Fast", out=tmp_path)


def test_the_budgets_edge_is_the_real_builds(tmp_path):
    require_board("cortex-m0")
    teacher = foreign_teacher(zigzag, spec("Reach"), None, None)
    budget = Budget(["cortex-m0"], hz=None)

    def problem(size):
        return budget.memory_problem(blank_student(teacher, size, 8), smallest=blank_student(teacher, 1, 8))

    largest = next(size for size in range(4000, 0, -50) if not problem(size))
    assert "RAM" in problem(largest + 50)
    assert write_project(random_policy(teacher.interface, largest), "cortex-m0", tmp_path / "fits")["built"]
    with pytest.raises(CheckError, match="does not fit"):
        write_project(random_policy(teacher.interface, largest + 50), "cortex-m0", tmp_path / "too-large")


def test_a_student_that_imitates_roughly_is_fitted_further_before_it_is_tried(pendulum_run, tmp_path, monkeypatch):
    events, fit = [], Distiller.fit
    monkeypatch.setattr(Distiller, "fit", lambda *given: events.append("fit") or fit(*given))

    def fits_before_the_first_trial():
        events.clear()
        export(pendulum_run, out=tmp_path, progress=events.append)
        return events[: next(at for at, event in enumerate(events) if event.startswith("Trying"))].count("fit")

    assert fits_before_the_first_trial() == 3
    monkeypatch.setattr(shrink, "ROUGH_LOSS", 0.0)
    assert fits_before_the_first_trial() == 5
