"""The check of a user's environment, and its true control period."""

from dataclasses import replace

import pytest

from hdedge.runtime import InputError
from hdedge.sim.envs.check import check_copies, check_task
from hdedge.sim.envs.fit import interface_for
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from hdedge.train.runs.plan import plan_run
from support.envs import Reach, spec
from support.odd_envs import odd

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def findings(name, is_new=True, **args):
    with Task(EnvSpec(name, args)) as task:
        return check_task(task, is_new=is_new)


@pytest.mark.parametrize(
    "name",
    [
        *("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCarContinuous-v0", "FrozenLake-v1", "Blackjack-v1"),
        *("InvertedPendulum-v5", "HalfCheetah-v5", "Humanoid-v5", "Reacher-v5"),
        *map(spec, ("Reach", "Awkward", "Switches", "Counter")),
    ],
)
def test_a_sound_task_gets_no_word(name):
    assert findings(name) == []


def test_perturbations_and_a_feature_function_get_no_word():
    noisy = {"action_delay": "0..2", "sensor_noise": 0.01, "mass_scale": "0.8..1.2"}
    assert findings("InvertedPendulum-v5", feature_function=spec("squared"), max_episode_steps=7, **noisy) == []


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("NoSeed", r"NoSeed.reset\(\) does not take seed"),
        ("NoInfo", r"NoInfo.reset\(\) returns one value"),
        ("NoInfoInAList", "no info"),
        ("FourValues", r"FourValues.step\(\) returns 4 values"),
        ("four_values_inside", r"FourValues.step\(\) returns 4 values"),
        ("old_wrapper", r"OldWrapper.step\(\) returns 4 values"),
        ("of_the_old_package", "old `gym` package"),
    ],
)
def test_the_old_gym_api_is_refused_wherever_a_task_is_played(name, fault):
    with pytest.raises(InputError, match=fault) as refusal, Task(EnvSpec(odd(name))) as task:
        task.step(task.reset(0))
    assert "def reset(self, *, seed=None, options=None)" in str(refusal.value)
    assert "terminated, truncated, info" in str(refusal.value)


def test_a_script_that_imports_the_old_package_is_told_what_to_import(tmp_path):
    (tmp_path / "task.py").write_text("raise ModuleNotFoundError('No module named gym', name='gym')")
    with pytest.raises(InputError, match="import gymnasium as gym"):
        Task(EnvSpec(f"{tmp_path}/task.py:make"))


@pytest.mark.parametrize(
    ("wrapper", "words"),
    [
        ("NormalizeObservation", "running statistics"),
        ("RunningMean", "running statistics"),
        ("NormalizeReward", "scales rewards"),
        ("FrameStackObservation", "stacks"),
        ("LastThree", "stacks"),
        ("Degrees", "changes what the policy observes"),
        ("TimeAwareObservation", "changes what the policy observes"),
        ("RescaleAction", "changes actions"),
    ],
)
def test_a_wrapper_that_a_robot_will_not_have_is_named(wrapper, words):
    (finding,) = findings(odd("wrapped"), wrapper=wrapper)
    assert f"wrapper {wrapper} " in finding and words in finding


@pytest.mark.parametrize("wrapper", ["FlattenObservation", "DelayObservation", "ClipReward", "NoSpeed", "Wrapper"])
def test_a_wrapper_that_leaves_the_readings_as_they_are_gets_no_word(wrapper):
    assert findings(odd("wrapped"), wrapper=wrapper) == []


@pytest.mark.parametrize(
    ("name", "args", "period_us", "words"),
    [
        ("CartPole-v1", {}, 20_000, None),
        (odd("filtered_cart_pole"), {}, 20_000, None),
        (odd("Torque"), {}, 0, "tau = 0.3 and no dt"),
        (odd("repeated"), {}, 200_000, "repeats each action 4 times"),
        (odd("repeated"), {"inner": "Reach"}, 80_000, "repeats each action 4 times"),
        (odd("repeated"), {"inner": "CartPole-v1", "times": 2}, 40_000, "repeats each action 2 times"),
        (odd("repeated"), {"inner": "HalfCheetah-v5", "times": 3}, 150_000, "repeats each action 3 times"),
        (odd("repeated"), {"forwarding": True}, 200_000, "repeats each action 4 times"),
        (odd("repeated"), {"dt": 0.2}, 200_000, None),
        (odd("repeated"), {"times": 0}, 0, "cannot be told"),
        (odd("repeated"), {"times": 0, "dt": 0.175}, 175_000, None),
        (odd("OwnMujoco"), {"dt": 0.002}, 10_000, "dt says 2 ms, but MuJoCo's clock moves 10 ms"),
        (odd("OwnMujoco"), {"dt": 0.01}, 10_000, None),
        (odd("OwnMujoco"), {}, 10_000, None),
    ],
)
def test_the_period_is_the_time_that_a_step_really_takes(name, args, period_us, words):
    with Task(EnvSpec(name, args)) as task:
        assert task.interface.period_us == period_us
        said = check_task(task, is_new=True)
    assert [words in finding for finding in said] == ([True] if words else [])


def test_gymnasiums_own_repeating_wrapper_counts():
    with Task(EnvSpec(odd("repeated_by_gymnasium"))) as task:
        assert task.interface.period_us == 150_000


def test_speeds_are_not_taken_over_a_tau_unless_a_policy_was_made_so():
    with pytest.raises(InputError, match=r"needs the control period.*Give the environment a dt"):
        findings(odd("TorqueAndSpeed"))
    assert "tau" in findings(odd("TorqueAndSpeed"), is_new=False)[0]


@pytest.mark.parametrize(
    ("name", "released_us", "goes_on_with_us"),
    [("Torque", 300_000, 0), ("repeated", 50_000, 200_000), ("repeated_with_speed", 20_000, 20_000)],
)
def test_weights_made_with_the_wrong_period_get_a_warning_and_others_a_refusal(name, released_us, goes_on_with_us):
    with Task(EnvSpec(odd(name))) as task:
        with pytest.warns(UserWarning, match="wrong rate"):
            interface = interface_for(replace(task.interface, period_us=released_us), task.env, task.interface, name)
        assert interface.period_us == goes_on_with_us
        with pytest.raises(InputError, match="control period"):
            interface_for(replace(task.interface, period_us=1234), task.env, task.interface, name)


@pytest.mark.parametrize(
    ("name", "args", "words"),
    [
        (spec("Unrepeatable"), {}, "super().reset(seed=seed)"),
        (spec("Exploding"), {}, "unstable in 33 of 100 steps"),
        (odd("OwnMujoco"), {"timestep": 2e-5, "substeps": 1000}, "1000 substeps"),
        (odd("Slow"), {}, "hours on one core"),
    ],
)
def test_a_fault_is_reported_once_with_its_remedy(name, args, words, monkeypatch):
    if "unstable" in words:
        monkeypatch.setattr("hdedge.sim.envs.check._SECONDS", 60)
    with pytest.warns(UserWarning) as warned:
        (finding,) = findings(name, **args)
    assert words in finding and [str(each.message) for each in warned] == [finding]


@pytest.mark.parametrize("names", [["a", "b", "a"], ["a", "", "c"]])
def test_repeated_and_empty_names_are_refused_for_a_new_policy_only(names):
    with pytest.raises(InputError, match="name"):
        findings(odd("named"), names=names)
    assert findings(odd("named"), names=names, is_new=False) == []


@pytest.mark.parametrize(("name", "independent"), [(odd("SharedWorld"), False), (spec("Reach"), True)])
def test_copies_that_share_a_simulator_are_reported(name, independent, recwarn):
    with Task(EnvSpec(name)) as task:
        check_task(task, is_new=True)
    assert check_copies(task) is independent
    assert ["disturb each other" in str(each.message) for each in recwarn] == ([] if independent else [True])


def test_training_warns_before_it_starts():
    with pytest.warns(UserWarning, match="wrapper NormalizeObservation"):
        plan_run(odd("wrapped"), env_args={"wrapper": "NormalizeObservation"})
    with pytest.warns(UserWarning, match="disturb each other"):
        plan_run(odd("SharedWorld"))


class Misstepping(Reach):
    def __init__(self, result):
        super().__init__()
        self.result = result

    def step(self, action):
        return self.observe(), *self.result


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ([1.0, False, False, None], "NoneType last, where a dict"),
        ([1.0, False, {}, False], "bool last, where a dict"),
        ([[1.0, 2.0], False, False, {}], "2 values as its reward"),
        ([1.0, [False, True], False, {}], "2 values as its terminated"),
    ],
)
def test_five_values_of_the_wrong_kinds_are_named(result, words):
    with pytest.raises(InputError, match=words):
        plan_run(f"{__file__}:Misstepping", env_args={"result": result})
