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
from hdedge.export import export
from hdedge.export.teachers.foreign import foreign_teacher
from hdedge.export.teachers.inert_pickle import numpy_array, read_pickle
from hdedge.export.teachers.sb3.activations import ACTIVATIONS
from hdedge.runtime import InputError, load_policy
from hdedge.runtime.features import FeatureStream
from hdedge.runtime.file_kinds import VECNORMALIZE
from support import envs

sb3 = pytest.importorskip("stable_baselines3")
PENDULUM = "Pendulum-v1"


def saved(folder, algorithm, env=PENDULUM, policy=None, kind="MlpPolicy", **settings):
    library = sb3 if hasattr(sb3, algorithm) else pytest.importorskip("sb3_contrib")
    settings |= {} if algorithm in ("PPO", "A2C", "TRPO", "ARS", "RecurrentPPO") else {"buffer_size": 10}
    model = getattr(library, algorithm)(kind, env, policy_kwargs=policy, seed=0, device="cpu", **settings)
    with torch.no_grad():  # as it starts, an actor's outputs are too near zero to tell anything
        for weights in model.policy.parameters():
            weights += 0.6 * torch.randn_like(weights) / weights.shape[-1] ** 0.5
        for name, statistics in model.policy.named_buffers():
            if name.endswith(("ra_mean", "ra_var")):
                statistics += torch.rand_like(statistics)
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
        ("TRPO", PENDULUM, None, {}),
        ("TQC", PENDULUM, {"net_arch": [16]}, {}),
        ("TQC", PENDULUM, {"net_arch": [16], "clip_mean": 0.2}, {"use_sde": True}),
        ("CrossQ", PENDULUM, {"net_arch": [16, 8], "batch_norm_eps": 0.1}, {}),
        ("QRDQN", "CartPole-v1", None, {}),
        ("QRDQN", "Acrobot-v1", {"n_quantiles": 5}, {}),
        ("ARS", PENDULUM, None, {}),
        ("ARS", PENDULUM, {"net_arch": [8], "with_bias": False, "squash_output": False}, {}),
        ("ARS", "CartPole-v1", {"net_arch": [8]}, {}),
        ("ARS", PENDULUM, None, {"kind": "LinearPolicy"}),
        ("ARS", PENDULUM, {"with_bias": True, "squash_output": True}, {"kind": "LinearPolicy"}),
        ("ARS", "CartPole-v1", None, {"kind": "LinearPolicy"}),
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
        hint = foreign_teacher(tmp_path / "model.zip", PENDULUM, None, None).hint
        assert ("--vecnormalize" in hint) == is_normalised
    normaliser.save(tmp_path / "statistics.pkl")
    teacher = foreign_teacher(tmp_path / "model.zip", PENDULUM, None, tmp_path / "statistics.pkl")
    assert_same_actions(model, teacher, normaliser.normalize_obs)


def rezipped(folder, prefix="", **members):
    with zipfile.ZipFile(folder / "model.zip") as old, zipfile.ZipFile(folder / "other.zip", "w") as new:
        for name in old.namelist():
            new.writestr(prefix + name, members.get(name.removesuffix(".pth")) or old.read(name))
    return folder / "other.zip"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("is_zip", [False, True])
def test_weights_in_either_of_torchs_formats(tmp_path, is_zip, dtype):
    model = saved(tmp_path, "SAC", policy={"net_arch": [8, 4]})
    weights = io.BytesIO()
    state = {name: tensor.to(dtype) for name, tensor in model.policy.state_dict().items()}
    torch.save(state, weights, _use_new_zipfile_serialization=is_zip)
    assert_same_actions(model, foreign_teacher(rezipped(tmp_path, policy=weights.getvalue()), PENDULUM, None, None))
    with pytest.raises(InputError, match="damaged"):
        foreign_teacher(rezipped(tmp_path, policy=weights.getvalue()[:-3]), PENDULUM, None, None)


def test_a_model_that_was_zipped_again_or_renamed(tmp_path):
    model = saved(tmp_path, "PPO")
    renamed = rezipped(tmp_path, prefix="model/").rename(tmp_path / "model.lr0.001")
    assert_same_actions(model, foreign_teacher(renamed, PENDULUM, None, None))


class Wandering(gym.Env):
    """Its observations are random, whatever the action."""

    action_space = gym.spaces.Box(-50, 50, (2,))

    def __init__(self, observation="vector", reverse=False):
        entries = [
            ("speed", gym.spaces.Box(np.float32([-1, -3, 0]), np.float32([2, 5, 9]))),
            ("angles", gym.spaces.Box(2, 4, (2, 2))),
        ]
        switches = [
            ("gear", gym.spaces.Discrete(3)),
            ("modes", gym.spaces.MultiDiscrete([2, 4])),
            ("contacts", gym.spaces.MultiBinary(2)),
        ]
        self.observation_space = {
            "vector": entries[0][1],
            "matrix": entries[1][1],
            "dict": gym.spaces.Dict(entries[::-1] if reverse else entries),
            "mixed": gym.spaces.Dict(entries + switches),
            "choice": switches[0][1],
        }[observation]

    def reset(self, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def stacked(observation):
    return gym.wrappers.FrameStackObservation(Wandering(observation), 3, padding_type="zero")


def saved_with_wrappers(folder, observation, wrappers):
    """A model, the library's wrapped environment, and the file of its normaliser if it has one."""
    from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

    env = DummyVecEnv([lambda: Wandering(observation)])
    for wrapper in wrappers:
        keys = ["speed"] if observation == "mixed" else None
        env = VecFrameStack(env, 3) if wrapper == "stack" else VecNormalize(env, clip_obs=1.5, norm_obs_keys=keys)
    is_dict = observation in ("dict", "mixed")
    model = saved(folder, "PPO", env, kind="MultiInputPolicy" if is_dict else "MlpPolicy")
    env.reset()
    for _ in range(20):
        env.step(np.zeros((1, 2)))
    normaliser = model.get_vec_normalize_env()
    if normaliser is None:
        return model, env, None
    normaliser.training = False
    normaliser.save(folder / "statistics.pkl")
    return model, env, folder / "statistics.pkl"


def assert_same_episodes(model, env, teacher, own_env):
    for seed in (1, 2):
        env.seed(seed)
        theirs = env.reset()
        ours = own_env.reset(seed=seed)[0]
        teacher.controller.reset()
        for _ in range(6):
            action = model.predict(theirs, deterministic=True)[0]
            row = teacher.interface.flatten(ours)[None]
            np.testing.assert_allclose(teacher.controller.act_batch(row), action, atol=1e-4)
            theirs = env.step(action)[0]
            ours = own_env.step(action)[0]


STACKS = [("stack",), ("normalise", "stack"), ("stack", "normalise")]


@pytest.mark.parametrize(
    ("observation", "wrappers"),
    [
        ("dict", ()),
        ("dict", ("normalise",)),
        ("mixed", ("normalise",)),
        ("choice", ()),
        *((observation, wrappers) for observation in ("vector", "matrix", "dict") for wrappers in STACKS),
    ],
)
def test_dicts_and_stacks_act_as_in_the_library_from_the_first_step(tmp_path, observation, wrappers):
    model, env, statistics = saved_with_wrappers(tmp_path, observation, wrappers)
    teacher = foreign_teacher(tmp_path / "model.zip", f"{__file__}:Wandering", {"observation": observation}, statistics)
    assert_same_episodes(model, env, teacher, Wandering(observation))


@pytest.mark.parametrize("wrappers", STACKS)
def test_the_environment_may_make_the_stack_itself(tmp_path, wrappers):
    model, env, statistics = saved_with_wrappers(tmp_path, "vector", wrappers)
    teacher = foreign_teacher(tmp_path / "model.zip", f"{__file__}:stacked", {"observation": "vector"}, statistics)
    assert teacher.interface.front_end is None
    assert_same_episodes(model, env, teacher, stacked("vector"))


def test_the_entries_of_a_dict_are_matched_by_key(tmp_path):
    model, _, _ = saved_with_wrappers(tmp_path, "dict", ())
    arguments = {"observation": "dict", "reverse": True}
    teacher = foreign_teacher(tmp_path / "model.zip", f"{__file__}:Wandering", arguments, None)
    observation = Wandering("dict").reset(seed=0)[0]
    actions = teacher.controller.act_batch(teacher.interface.flatten(observation)[None])
    np.testing.assert_allclose(actions[0], model.predict(observation, deterministic=True)[0], atol=1e-4)


def test_a_stacking_teacher_labels_its_front_ends_features_as_it_plays(tmp_path):
    _, _, statistics = saved_with_wrappers(tmp_path, "vector", ("normalise", "stack"))
    teacher = foreign_teacher(tmp_path / "model.zip", f"{__file__}:Wandering", None, statistics)
    rows = np.random.default_rng(0).uniform(1, 2, (8, 3)).astype("f")
    stream = FeatureStream(teacher.interface)
    labels = 50 * teacher.outputs(np.array([stream.step(row) for row in rows]))
    np.testing.assert_allclose(labels[2:], teacher.controller.act_batch(rows)[2:], atol=1e-4)


def without_speeds():
    env = gym.make("InvertedPendulum-v5", max_episode_steps=60)
    return gym.wrappers.TransformObservation(env, lambda row: row[:2], gym.spaces.Box(-np.inf, np.inf, (2,), float))


def test_a_policy_on_stacked_frames_keeps_its_history_in_the_exported_front_end(tmp_path):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

    model = saved(tmp_path, "PPO", VecFrameStack(DummyVecEnv([without_speeds]), 2), {"net_arch": []})
    # It balances the pole, with the speeds taken from the difference of its two frames.
    gains = {"weight": torch.tensor([[-5.0, -10.0, 5.1, 14.0]]), "bias": torch.zeros(1)}
    model.policy.action_net.load_state_dict(gains)
    model.save(tmp_path / "model.zip")
    result = export(tmp_path / "model.zip", env=f"{__file__}:without_speeds", out=tmp_path / "bundle", D=8, workers=1)
    policy = load_policy(result.bundle)
    assert policy.interface.front_end.history == 2
    env = without_speeds()
    observation = env.reset(seed=0)[0]
    for _ in range(60):
        observation, _, has_fallen, _, _ = env.step(policy.act(observation))
        assert not has_fallen


def test_what_is_no_stack_is_not_taken_for_one(tmp_path):
    _, _, statistics = saved_with_wrappers(tmp_path, "vector", ("normalise",))
    with pytest.raises(InputError, match="maps 3 observations"):
        foreign_teacher(tmp_path / "model.zip", envs.spec("Reach"), None, None)
    saved(tmp_path, "PPO", "Acrobot-v1")
    with pytest.raises(InputError, match="statistics for 3 observations"):
        foreign_teacher(tmp_path / "model.zip", "Acrobot-v1", None, statistics)


def test_a_recurrent_policy_is_refused_as_such(tmp_path):
    saved(tmp_path, "RecurrentPPO", policy={"lstm_hidden_size": 4}, kind="MlpLstmPolicy")
    with pytest.raises(InputError, match=r"is recurrent.*VecFrameStack"):
        foreign_teacher(tmp_path / "model.zip", PENDULUM, None, None)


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


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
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
