"""The commands as a user types them."""

import csv
import os
import shutil

import imageio_ffmpeg
import pytest

from support.commands import HDEDGE, hdedge, hdedge_json
from support.envs import spec

HEADLESS = {
    name: value for name, value in os.environ.items() if name not in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL")
}


def test_train_export_run_as_typed(tmp_path):
    def command(*arguments, **options):
        return hdedge(*arguments, cwd=tmp_path, env=HEADLESS, **options)

    assert "hdedge train" in command("export", status=2).stderr
    trained = hdedge_json("train", spec("Described"), "--steps", "6k", "--set", "gamma=0.5", cwd=tmp_path, env=HEADLESS)
    assert (trained["run"], trained["steps"]) == ("runs/envs-ppo-1", 6000) and trained["return_mean"] > -2
    assert "runs/envs-ppo-1" in command("export", "--D", 64).stderr
    ran = command("run")
    assert "runs/envs-ppo-1/bundle-D64-1" in ran.stderr and "10 steps on the c backend, at 50 Hz" in ran.stdout
    assert "=target */ <script>" in command("inspect").stdout
    assert hdedge_json("inspect", trained["run"], cwd=tmp_path)["config"]["gamma"] == 0.5

    stranger = HEADLESS | {"XDG_STATE_HOME": str(tmp_path / "someone else")}
    assert "--env" in hdedge("eval", cwd=tmp_path, env=stranger, status=2).stderr
    assert len(hdedge_json("eval", "--env", spec("Described"), cwd=tmp_path, env=stranger)["returns"]) == 20


def test_demo(tmp_path):
    result = hdedge_json("demo", cwd=tmp_path, env=HEADLESS)
    assert (result["return_mean"], result["D"], result["backend"]) == (1000, 64, "c")
    assert result["bytes"] == (tmp_path / result["bundle"] / "policy.hde").stat().st_size
    assert 0 < result["latency_us"]["p50"] <= result["latency_us"]["p99"] <= result["latency_us"]["max"]


def test_an_untrained_run_fails_the_gate(tmp_path):
    hdedge("train", spec("Reach"), "--steps", 10, "--set", "actor_lr=1e-12", "--D", 8, "--out", tmp_path / "run")
    done = hdedge("export", tmp_path / "run", "--rounds", 0, "--out", tmp_path / "bundle", "--json", status=1)
    assert "no better than doing nothing" in done.stderr and '"bundle": null' in done.stdout
    assert not (tmp_path / "bundle").exists()


def test_run_logs_and_checks_latency(pendulum_bundle, tmp_path):
    arguments = ["run", pendulum_bundle / "policy.hde", "--hz", 0, "--steps", 1200]
    result = hdedge_json(*arguments, "--log", tmp_path / "log.csv", "--max-latency-ms", 10_000)
    assert (result["steps"], result["missed"], result["returns"]) == (1200, 0, [1000])
    with open(tmp_path / "log.csv", newline="") as file:
        assert len([row["obs:hinge.pos"] for row in csv.DictReader(file)]) == 1200
    assert "over the limit" in hdedge(*arguments, "--max-latency-ms", 1e-6, status=1).stderr


def test_eval_and_bench_on_every_backend(pendulum_bundle):
    for backend in ("numpy", "onnx"):
        result = hdedge_json("eval", pendulum_bundle, "--episodes", 2, "--backend", backend)
        assert (result["returns"], result["return_ci95"], result["backend"]) == ([1000, 1000], 0, backend)
    assert list(hdedge_json("bench", pendulum_bundle, "--calls", 50)["latency_us"]) == ["c", "numpy", "onnx"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--env", "Hopper-v5"], "expected 4, found 11"),
        (["run", "--env-arg", "frame_skip=3"], "expected 40000 µs, found 60000 µs"),
        (["run", "--hz", "nan"], "finite"),
        (["run", "--view"], "needs a display"),
        (["run", "--video", "x.mp4"], "MUJOCO_GL=osmesa"),
        (["run", "--log", "/nowhere/log.csv"], "No such file"),
        (["eval", "--episodes", "0"], "above 0"),
        (["eval", "--seed", "1100000000"], "training and export keep"),
        (["export"], "exported policy already"),
        (["exprot"], "Did you mean 'export'"),
    ],
)
def test_bad_input_exits_with_2_and_no_traceback(pendulum_bundle, tmp_path, arguments, message):
    stderr = hdedge(arguments[0], pendulum_bundle, *arguments[1:], status=2, env=HEADLESS, cwd=tmp_path).stderr
    assert message in stderr and "Traceback" not in stderr


def test_video(pendulum_bundle, tmp_path):
    hdedge("run", pendulum_bundle, "--steps", 4, "--video", tmp_path / "a.mp4", env=HEADLESS | {"MUJOCO_GL": "osmesa"})
    details, *frames = imageio_ffmpeg.read_frames(str(tmp_path / "a.mp4"))
    assert (details["fps"], len(frames)) == (25, 4) and len(set(frames[0])) > 20


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs xvfb-run")
def test_viewer(pendulum_bundle):
    command = ["xvfb-run", "-a", "timeout", "120", *HDEDGE]
    assert "20 steps" in hdedge("run", pendulum_bundle, "--steps", 20, "--view", command=command, env=HEADLESS).stdout
