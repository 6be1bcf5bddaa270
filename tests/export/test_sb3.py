"""Models that Stable-Baselines3 itself saved, read without it and compared with its own `predict`."""

import io
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hdedge.common.archives import reading_foreign
from hdedge.export.teachers.foreign import foreign_teacher
from hdedge.export.teachers.inert_pickle import numpy_array, read_pickle
from hdedge.export.teachers.sb3.activations import ACTIVATIONS
from hdedge.runtime import InputError
from hdedge.runtime.file_kinds import VECNORMALIZE
from support import envs

sb3 = pytest.importorskip("stable_baselines3")
PENDULUM = "Pendulum-v1"


def saved(folder, algorithm, env=PENDULUM, policy=None, **settings):
    settings |= {} if algorithm in ("PPO", "A2C") else {"buffer_size": 10}
    model = getattr(sb3, algorithm)("MlpPolicy", env, policy_kwargs=policy, seed=0, device="cpu", **settings)
    with torch.no_grad():  # as it starts, an actor's outputs are too near zero to tell anything
        for weights in model.policy.parameters():
            weights += 0.6 * torch.randn_like(weights) / weights.shape[-1] ** 0.5
    model.save(folder / "model.zip")
    return model


def assert_same_actions(model, teacher, normalise=lambda rows: rows):
    rows = np.random.default_rng(0).normal(0, 2, (200, len(teacher.interface.observations))).astype("f")
    expected = model.predict(normalise(rows), deterministic=True)[0].reshape(len(rows), -1)
    assert len(np.unique(expected)) > 1
    np.testing.assert_allclose(teacher.controller.act_batch(rows), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("algorithm", "env", "policy", "settings"),
    [
        ("PPO", PENDULUM, None, {}),
        ("PPO", PENDULUM, {"net_arch": []}, {}),
        ("PPO", PENDULUM, {"net_arch": {"pi": [9] * 7, "vf": [5]}, "activation_fn": torch.nn.ELU}, {}),
        ("PPO", PENDULUM, {"squash_output": True}, {"use_sde": True}),
        ("PPO", "CartPole-v1", None, {}),
        ("A2C", PENDULUM, None, {}),
        ("SAC", PENDULUM, None, {}),
        ("SAC", PENDULUM, {"clip_mean": 0.2}, {"use_sde": True}),
        ("TD3", PENDULUM, {"net_arch": [16, 8], "activation_fn": torch.nn.Tanh}, {}),
        ("DDPG", PENDULUM, None, {}),
        ("DQN", "CartPole-v1", None, {}),
    ],
)
def test_the_actions_are_the_librarys_own(tmp_path, algorithm, env, policy, settings):
    model = saved(tmp_path, algorithm, env, policy, **settings)
    assert_same_actions(model, foreign_teacher(tmp_path / "model.zip", env, None, None))


def with_actions(kind):
    env = envs.Reach()
    env.action_space = {
        "gears": gym.spaces.MultiDiscrete([2, 3]),
        "relays": gym.spaces.MultiBinary(3),
        "uneven": gym.spaces.Box(np.array([0.1, -3], "f"), np.array([0.7, 1], "f")),
    }[kind]
    return env


@pytest.mark.parametrize(
    ("algorithm", "kind"), [("PPO", "gears"), ("PPO", "relays"), ("PPO", "uneven"), ("SAC", "uneven")]
)
def test_other_action_spaces(tmp_path, algorithm, kind):
    model = saved(tmp_path, algorithm, with_actions(kind))
    assert_same_actions(
        model, foreign_teacher(tmp_path / "model.zip", f"{__file__}:with_actions", {"kind": kind}, None)
    )


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name):
    x = torch.linspace(-30, 30, 601)
    np.testing.assert_allclose(ACTIVATIONS[name](x.numpy()), getattr(torch.nn, name)()(x), atol=1e-5)


def test_a_normaliser_is_applied_and_its_lack_is_noticed(tmp_path):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    normaliser = VecNormalize(DummyVecEnv([lambda: gym.make(PENDULUM)]), clip_obs=3)
    for env, is_normalised in ((PENDULUM, False), (normaliser, True)):
        model = saved(tmp_path, "PPO", env, n_steps=64, n_epochs=1)
        model.learn(64).save(tmp_path / "model.zip")
        doubt = foreign_teacher(tmp_path / "model.zip", PENDULUM, None, None).doubt
        assert ("--vecnormalize" in doubt) == is_normalised
    normaliser.save(tmp_path / "statistics.pkl")
    teacher = foreign_teacher(tmp_path / "model.zip", PENDULUM, None, tmp_path / "statistics.pkl")
    assert_same_actions(model, teacher, normaliser.normalize_obs)


def test_refusals(tmp_path):
    rescaled = gym.wrappers.RescaleAction(gym.make(PENDULUM), np.float32(-1), np.float32(1))
    for env, policy, message in (
        (PENDULUM, {"activation_fn": torch.nn.Softsign}, "activation 'Softsign'"),
        ("CartPole-v1", None, "maps 4 observations"),
        (rescaled, None, "other action bounds"),
    ):
        saved(tmp_path, "PPO", env, policy)
        with pytest.raises(InputError, match=message):
            foreign_teacher(tmp_path / "model.zip", PENDULUM, None, None)


def test_export_needs_neither_the_library_nor_torch(tmp_path):
    saved(tmp_path, "TD3")
    script = f"""
import sys
from hdedge.export import export
export("model.zip", env="{PENDULUM}", D=2, rounds=0, max_episodes=2, workers=1, force=True)
assert not {{"stable_baselines3", "torch"}} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_no_pickle_is_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    saved(tmp_path, "PPO")
    weights = io.BytesIO()
    torch.save(MakesAFolder(), weights)
    (tmp_path / "statistics.pkl").write_bytes(pickle.dumps(MakesAFolder()))
    with zipfile.ZipFile(tmp_path / "model.zip") as good, zipfile.ZipFile(tmp_path / "other.zip", "w") as other:
        other.writestr("data", good.read("data"))
        other.writestr("policy.pth", weights.getvalue())
    for model, statistics in (("other.zip", None), ("model.zip", tmp_path / "statistics.pkl")):
        with pytest.raises(InputError, match=r"damaged|is a pickle"):
            foreign_teacher(tmp_path / model, PENDULUM, None, statistics)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_arrays_come_back_from_each_protocol(protocol):
    arrays = [np.arange(6, dtype=">f8").reshape(2, 3), np.arange(6, dtype="i4").reshape(2, 3).T, np.float32(1.5), 7]
    np.testing.assert_equal([numpy_array(each) for each in read_pickle(pickle.dumps(arrays, protocol))], arrays)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), max_size=3))
def test_a_damaged_pickle_is_read_or_refused(changes):
    data = bytearray(pickle.dumps({"mean": np.arange(3.0), "settings": (None, True, [1.5, "text"])}, 4))
    for place, value in changes:
        data[place % len(data)] = value
    try:
        with reading_foreign(Path("file"), VECNORMALIZE):
            assert numpy_array(read_pickle(bytes(data))["mean"]).size <= len(data)
    except InputError:
        assert changes
