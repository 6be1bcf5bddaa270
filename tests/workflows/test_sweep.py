"""The parts of a sweep: its plan, the files that it carries, a trial, and the results."""

import csv
import json
import shutil
import socket
from pathlib import Path

import pytest
from click.testing import CliRunner

from hdedge.cli.main import main
from hdedge.runtime.errors import CheckError, InputError
from hdedge.sim import evaluate, seeds
from hdedge.workflows import sweep
from hdedge.workflows.sweeping import files as sweep_files
from hdedge.workflows.sweeping import results as sweep_results
from hdedge.workflows.sweeping.plan import new_plan, stored_plan
from hdedge.workflows.sweeping.trial import CHOICE_SEEDS, run_trial
from hdedge.workflows.sweeping.trial_folder import SizeResult, draft_folder, keep_trial
from support.envs import spec


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set gamma=0.9,7", "With gamma=7: The setting gamma cannot be 7"),
        ("--set gama=0.9,0.8", "Did you mean 'gamma'"),
        ("--algo ppo,td3 --set epochs=2,3", "With epochs=2 algo=td3"),
        ("--steps 2k,2000", "are the same run"),
        ("--set critic_hidden=[8,8],[8,0]", "With critic_hidden=[8, 0]"),
        ("--set gamma=0.9 --set gamma=0.8", "set twice"),
        ("--steps 1k --set steps=2k", "set twice"),
        ("--set seed=1,2", "Seeds go in --seeds"),
        ("--set device=cuda", "on CPUs"),
        ("--D 16,0", "D cannot be 0"),
        ("--D 16,16", "a size twice"),
        ("--export kep=0.9", "Did you mean 'keep'"),
        ("--export board=unno", "uno"),
        ("--seeds 0-2,2", "a seed twice"),
        ("--seeds 0", "names no seeds"),
        ("--seeds 5-1", "names no seeds"),
        ("--seeds 9000 --set gamma=0.8,0.9", "18,000 trials"),
        ("--address nowhere", "must be HOST:PORT"),
        ("--carry absent.bin", "cannot be carried"),
        ("--resume .", "is not a sweep"),
    ],
)
def test_a_bad_combination_is_refused_before_any_work(arguments, message, tmp_path):
    result = CliRunner().invoke(main, ["sweep", spec("Reach"), *arguments.split()], catch_exceptions=False)
    assert result.exit_code == 2 and message in result.output
    assert not any(tmp_path.iterdir())


def test_an_address_where_nothing_listens_is_refused(tmp_path):
    with socket.socket() as reserved, pytest.raises(InputError, match="Nothing answers"):
        reserved.bind(("127.0.0.1", 0))
        sweep(spec("Reach"), address=f"127.0.0.1:{reserved.getsockname()[1]}")
    assert not any(tmp_path.iterdir())


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_a_task_travels_with_its_modules_model_and_meshes_and_nothing_else(tmp_path, monkeypatch):
    needed = {
        "task/task.py": "",
        "task/parts/reward.py": "",
        "task/robot.xml": '<mujoco><compiler meshdir="../cad"/><include file="../common/arm.xml"/></mujoco>',
        "common/arm.xml": '<mujoco><asset><mesh file="arm.STL"/></asset><include file="arm.xml"/></mujoco>',
        "cad/arm.STL": "",
        "task/broken.xml": "<",
        "table.dat": "",
        "features/lean.py": "",
        "base/pid.py": "",
        "base/gains.json": "",
        "extra/weights.bin": "",
    }
    others = ["cad/unused.stl", "task/film.mp4", "task/.secret.json", "task/.git/x.py", "task/env/pyvenv.cfg"]
    others += ["task/env/lib/x.py", "task/runs/a/last.safetensors", "task/runs/a/config.json"]
    write_files(needed | dict.fromkeys(others, ""))
    (tmp_path / "task/loop").symlink_to(tmp_path / "task")
    arguments = {"table": "table.dat", "feature_function": "features/lean.py:of", "base_controller": "base/pid.py:act"}
    plan = new_plan("task/task.py:make", env_args=arguments, carry=["extra"])
    assert {Path("/", name) for name in sweep_files.gather(plan)} == {tmp_path / name for name in needed}

    monkeypatch.setattr(sweep_files, "MAX_CARRIED_BYTES", 150)
    with pytest.raises(InputError, match=r"over the limit.*the largest is .*\.xml"):
        sweep_files.gather(plan)


def test_a_model_is_never_carried_without_its_includes(tmp_path, monkeypatch):
    model = '<mujoco><!-- MuJoCo allows -- in a comment --><include file="../parts/arm.xml"/></mujoco>'
    write_files({"task/task.py": "", "task/robot.xml": model, "parts/arm.xml": "<mujoco/>"})
    included = f"{tmp_path}/parts/arm.xml".lstrip("/")
    assert included in sweep_files.gather(new_plan("task/task.py:make"))

    monkeypatch.setattr("hdedge.sim.mjcf.files.MAX_MODEL_BYTES", 50)
    with pytest.raises(InputError, match=r"Cannot list the files that .*robot.xml uses.*--carry"):
        sweep_files.gather(new_plan("task/task.py:make"))
    assert included in sweep_files.gather(new_plan("task/task.py:make", carry=["parts"]))


@pytest.mark.parametrize("name", ["../out", "a/../../out", "{folder}/out", "", "..\\out"])
def test_no_name_from_a_node_leads_out_of_the_folder(name, tmp_path):
    with pytest.raises(CheckError, match="leads out of its folder"):
        sweep_files.unpack({"fine": b"", name.format(folder=tmp_path): b"x"}, tmp_path / "draft")
    assert not any(tmp_path.iterdir())


def test_what_comes_back_is_limited_in_size(tmp_path):
    write_files({"run/big": "x" * 100, "run/bundle/small": "x" * 10})
    assert sweep_files.pack(tmp_path / "run", limit=50) == ({"bundle/small": b"x" * 10}, ["big"])
    with pytest.raises(CheckError, match="over the limit"):
        sweep_files.unpack({"big": b"x" * 100}, tmp_path, limit=50)


@pytest.mark.filterwarnings("ignore:This policy failed its gate")
def test_a_student_that_fails_its_gate_is_measured_and_not_kept(tmp_path):
    results = []
    for run, demands in (("run", {}), ("failed", {"min_return": 1})):
        export = {"keep": 0.1, "rounds": 0} | demands
        plan = new_plan(spec("Reach"), settings={"steps": 4096, "D": 16}, D=[8], export=export, episodes=3)
        results += run_trial(plan, plan.trials()[0], tmp_path / run)
    passed, failed = results
    assert (passed.passed, failed.passed, failed.error) == (True, False, None)
    assert (failed.failure_rate, failed.warnings) == (0, [])
    assert failed.return_mean < 0 and not list(tmp_path.glob("failed/bundle*"))

    assert evaluate("run/bundle-D8", spec("Reach"), episodes=3).return_mean == passed.return_mean
    assert passed.selection_return != passed.return_mean and CHOICE_SEEDS[0] in seeds.SELECTION


def test_results_are_grouped_and_the_best_is_not_chosen_by_its_reported_return(tmp_path):
    def outcome(reported, choice, size=100, passed=True, **rest):
        return SizeResult(passed=passed, D=8, bits=8, bytes=size, return_mean=reported, selection_return=choice, **rest)

    plan = new_plan(spec("Reach"), seeds=[5, 6, 7], grid={"gamma": [0.9, 0.8]}, D=[8])
    plan.save(tmp_path)
    falls = outcome(9, 1, failure_rate=0.9, warnings=["It falls.", "Train it."])
    outcomes = [falls, outcome(1, 2, 200), outcome(8, 7, passed=False), outcome(3, 2), outcome(7, 0, failure_rate=0.1)]
    for trial, each in zip(plan.trials(), outcomes, strict=False):
        write_files({draft_folder(tmp_path, trial) / "bundle-D8/policy.hde": ""})
        keep_trial(tmp_path, trial, [each])
    keep_trial(tmp_path, plan.trials()[-1], [SizeResult(error="=1+1\ntraceback")])

    rows = sweep_results.read_rows(tmp_path, plan)
    assert sweep_results.best_row(rows).bundle == tmp_path / "trials/set2-seed6/bundle-D8"
    first, second = sweep_results.group_rows(rows)
    assert (first.return_mean, first.return_ci95, first.passed) == (8, pytest.approx(4.303 / 3**0.5), 2)
    assert (second.settings, second.returns, second.seeds, second.crashed) == ({"gamma": 0.8}, [1, 3], 3, 1)
    assert (first.failure_rate, first.warned, second.failure_rate, second.warned) == (0.5, 1, None, 0)

    sweep_results.write_csv(tmp_path / "results.csv", plan, rows)
    with open(tmp_path / "results.csv") as file:
        table = list(csv.DictReader(file))
    assert [row["status"] for row in table] == ["passed", "passed", "failed", "passed", "passed", "crashed"]
    assert (table[-1]["set:gamma"], table[-1]["seed"], table[-1]["error"]) == ("0.8", "7", "'=1+1")
    assert (table[0]["failure_rate"], table[0]["warnings"], table[1]["warnings"]) == ("0.9", "It falls. Train it.", "")


def test_the_sweep_of_a_copied_project_uses_the_copys_task(tmp_path):
    write_files({"original/task.py": "", "original/runs/sweep/.lock": ""})
    new_plan("original/task.py:make").save(Path("original/runs/sweep"))
    shutil.copytree("original", "copy")
    assert stored_plan(Path("copy/runs/sweep")).env == {"name": f"{tmp_path}/copy/task.py:make"}
    with pytest.raises(InputError, match=r"copy/task.py.*not named before"):
        sweep(resume="copy/runs/sweep")


def test_a_copied_runs_settings_start_a_sweep_of_the_copys_task(tmp_path):
    config = {"env": f"{tmp_path}/original/task.py:make", "written_in": f"{tmp_path}/original/run", "gamma": 0.5}
    write_files({"copy/task.py": "", "copy/run/config.json": json.dumps(config)})
    new_plan("copy/task.py:make")  # naming it once is the consent to import it
    plan = new_plan(config="copy/run/config.json")
    assert (plan.env, plan.settings) == ({"name": f"{tmp_path}/copy/task.py:make"}, {"workers": 1, "gamma": 0.5})


def test_a_stored_sweep_keeps_its_plan_and_runs_no_code_unasked(tmp_path):
    write_files({"stranger.py": "raise SystemExit('imported')"})
    new_plan(spec("Reach")).save(tmp_path)
    for changes in ({"seeds": [9]}, {"env": spec("Sign")}, {"env_args": {"length": 3}}):
        with pytest.raises(InputError, match="keeps its plan"):
            sweep(resume=tmp_path, **changes)

    stored = json.loads(Path("sweep.json").read_text())
    for changes, message in [
        ({"env": {"name": f"{tmp_path}/stranger.py:make"}}, "not named before"),
        ({"format": 2}, "Upgrade"),
        ({"seeds": ["../x"]}, "damaged"),
    ]:
        write_files({"sweep.json": json.dumps(stored | changes)})
        with pytest.raises(InputError, match=message):
            sweep(resume=tmp_path)
