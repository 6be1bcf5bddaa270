"""Held noise, the search for a sparse reward, and what a run says if it has found nothing."""

import numpy as np
import pytest

from hdedge.runtime import ActionChannel
from hdedge.runtime.interface.heads import Heads
from hdedge.train import train
from hdedge.train.collection.noise import HeldNoise
from hdedge.train.runs.tree_file import load_tree

SMALL = {"workers": 1, "D": 32, "critic_hidden": "32,32", "eval_episodes": 2}


def test_held_noise_lasts_as_asked_and_keeps_its_distribution():
    heads = Heads((ActionChannel("gear", low=0, high=2, discrete=True), ActionChannel("motor")))
    noise, rng, copies = HeldNoise(heads, 200), np.random.default_rng(0), np.arange(200)
    draws = np.array([noise.next(copies, 8, rng) for _ in range(400)])
    assert (draws[1:] != draws[:-1]).mean() == pytest.approx(1 / 8, abs=0.01)
    assert draws[..., 3].std() == pytest.approx(1, abs=0.03)
    assert np.bincount(draws[..., :3].argmax(2).ravel()) / 80_000 == pytest.approx([1 / 3] * 3, abs=0.03)


@pytest.mark.parametrize(
    ("env", "is_sparse"),
    [("MountainCarContinuous-v0", True), ("MountainCar-v0", True), ("Pendulum-v1", False), ("CartPole-v1", False)],
)
def test_noise_is_held_only_where_no_reward_has_been_found(tmp_path, env, is_sparse):
    result = train(env, out=tmp_path, steps=1024, eval_every=1024, **SMALL)
    [runner] = load_tree(tmp_path / "last.safetensors")["collector"]
    assert np.isfinite(runner["held_noise"]).any() == is_sparse
    if is_sparse:
        assert "It has not learned" in result.advice and "--steps 4096" in result.advice
