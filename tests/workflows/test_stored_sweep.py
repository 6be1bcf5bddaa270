"""A sweep that release d315bb1 wrote, stopped after the first of its two trials.

It is kept without its TensorBoard events and its bundle's generated C.
"""

import csv
import json
import shutil
from dataclasses import asdict
from pathlib import Path

from hdedge.sim import evaluate
from hdedge.workflows import report, sweep

STORED = Path(__file__).parents[1] / "data/sweep-v1"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def table(folder):
    with open(folder / "results.csv") as file:
        return list(csv.reader(file))


def test_a_released_sweep_opens_whole_and_resumes(tmp_path):
    folder, lines = shutil.copytree(STORED, tmp_path / "sweep"), []
    result = sweep(resume=folder, progress=lines.append)
    assert "1 of 2 trials to run" in lines[0] and not result.interrupted

    old, new = result.rows
    (figures,) = json.loads((STORED / "trials/set1-seed0/outcomes.json").read_text())
    assert figures.pop("passed") and old.status == "passed" and figures.items() <= asdict(old).items()
    assert contents(folder / "trials/set1-seed0") == contents(STORED / "trials/set1-seed0")
    assert (folder / "sweep.json").read_bytes() == (STORED / "sweep.json").read_bytes()
    for released, today in zip(table(STORED), table(folder), strict=False):
        assert today[: len(released)] == released

    assert (new.trial, new.settings, new.D, new.error) == ("set2-seed0", {"gamma": 0.9}, 8, None)
    config = json.loads((folder / "trials/set2-seed0/config.json").read_text())
    assert (config["gamma"], config["D"], config["critic_hidden"], config["steps"]) == (0.9, 16, [8], 4096)
    assert (config["env"], config["env_args"]) == ("CartPole-v1", {"max_episode_steps": 60})

    assert evaluate(old.bundle, episodes=3).return_mean == old.return_mean
    assert report(old.bundle).missing == ["stress"]
