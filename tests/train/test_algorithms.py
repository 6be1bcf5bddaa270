"""Each algorithm learns, survives a kill, exports, and runs through the serial link."""

import numpy as np
import pytest
import torch

from hdedge.export import export
from hdedge.firmware_bridge.hil import run_hil
from hdedge.runtime import load_policy
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from hdedge.train import train
from hdedge.train.runs.tree_file import load_tree
from support.commands import start_hdedge, wait_for
from support.envs import spec

SMALL = {"D": 32, "workers": 1, "envs": 2, "gamma": 0.5, "critic_hidden": "32,32", "actor_hidden": "32,32"}
ON_POLICY = SMALL | {"steps": 6000, "actor_lr": 0.02, "mlp_lr": 0.003}
OFF_POLICY = SMALL | {"steps": 2000, "minibatch": 64, "actor_lr": 0.01, "critic_lr": 0.003}
CASES = {
    "ppo": ("Switches", ON_POLICY | {"rollout_steps": 200, "minibatch": 100}),
    "ppo-ahead": ("Awkward", ON_POLICY | {"rollout_steps": 200, "minibatch": 100, "collect_ahead": True}),
    "ppo-mlp": ("Awkward", ON_POLICY | {"rollout_steps": 200, "minibatch": 100, "actor": "mlp"}),
    "gpro": ("ScoredAtTheEnd", ON_POLICY | {"group_episodes": 16}),
    "gpro-mlp": ("Sign", ON_POLICY | {"group_episodes": 16, "actor": "mlp", "activation": "norm_relu"}),
    "ddpg": ("Reach", OFF_POLICY),
    "td3": ("Awkward", OFF_POLICY | {"prioritised": True, "n_step": 3, "replay_size": 700}),
    "td3-mlp": ("Reach", OFF_POLICY | {"actor": "mlp"}),
    "sac": ("Awkward", OFF_POLICY | {"updates_per_step": 0.5}),
    "spg": ("Reach", OFF_POLICY | {"final_samples": 2}),
    "spgr": ("Reach", OFF_POLICY | {"actor": "mlp", "activation": "tanh"}),
}


@pytest.mark.parametrize("case", CASES)
def test_learns_resumes_after_a_kill_and_exports(tmp_path, case):
    name, settings = CASES[case]
    settings, broken = settings | {"algo": case.split("-")[0], "checkpoint_every": 900}, tmp_path / "broken"
    whole = train(spec(name), out=tmp_path / "whole", **settings)

    process = start_hdedge("train", spec(name), "--out", broken, *(f"--set={k}={v}" for k, v in settings.items()))
    wait_for(lambda: any(broken.glob("step-*")), process)
    process.kill()
    process.communicate()
    assert 0 < load_tree(broken / "last.safetensors")["steps"] < settings["steps"]
    train(resume=broken)
    np.testing.assert_equal(*(load_tree(run / "last.safetensors")["learner"] for run in (broken, whole.run)))

    exported = export(whole.run, D=16, workers=1, rounds=1, keep=0.9)
    assert exported.return_mean > 0.4 * exported.gate.idle_return  # returns are negative, and the best is 0
    assert run_hil(exported.bundle, episodes=5, max_latency_ms=10_000).passed
    with Task(EnvSpec(spec(name))) as task:
        for backend in ("c", "numpy", "onnx"):
            policy = load_policy(exported.bundle, backend)
            assert all(task.env.action_space.contains(policy.act(task.env.reset(seed=n)[0])) for n in range(20))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("case", CASES)
def test_learns_on_cuda_and_resumes_on_the_cpu(tmp_path, case):
    name, settings = CASES[case]
    result = train(spec(name), out=tmp_path, algo=case.split("-")[0], device="cuda", **settings)
    assert result.return_mean > -4
    assert not train(resume=tmp_path, device="cpu", steps=result.steps + 200).interrupted
