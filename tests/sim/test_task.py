from itertools import pairwise
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from hdedge.common.stats import ci95
from hdedge.runtime import ActionChannel, Channel, FrontEnd, InputError, Reading
from hdedge.sim import seeds
from hdedge.sim.envs.batched import FALLBACK_TIME_LIMIT
from hdedge.sim.envs.spec import EnvSpec, resolve_env
from hdedge.sim.envs.task import Task
from hdedge.sim.rollouts.controllers import IdleController
from hdedge.sim.rollouts.episodes import play_episode
from support.envs import spec
from support.odd_envs import odd

PENDULUM_XML = Path(gymnasium.__file__).parent / "envs/mujoco/assets/inverted_pendulum.xml"


def idle_episode(name, **args):
    with Task(EnvSpec(name, args)) as task:
        return play_episode(task, IdleController(task.interface), 0)


def test_mujoco_channels_get_names_units_and_a_period():
    interface = Task(EnvSpec("Hopper-v5")).interface
    assert interface.observations[0] == Channel("rootz.pos", "m")
    assert interface.observations[-1] == Channel("foot.vel", "rad/s")
    assert [channel.name for channel in interface.actions] == ["thigh", "leg", "foot"]
    assert interface.period_us == 8000


def test_an_environment_can_describe_itself():
    interface = Task(EnvSpec(spec("Described"))).interface
    assert interface.observations == (Channel("=target */ <script>", "m"),)
    assert interface.actions == (ActionChannel("motor", "V", -1, 1, safe="off"),)


def test_float64_bounds_are_rounded_inward():
    first = Task(EnvSpec(spec("Awkward"))).interface.actions[0]
    assert 0.1 <= first.low < 0.1 + 1e-7 and 0.7 - 1e-7 < first.high <= 0.7


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        (spec("with_spaces"), {"action": "infinite"}, r"'action\[1\]'.*finite bounds"),
        (spec("with_spaces"), {"action": "flat"}, r"'action\[1\]'.*Widen"),
        (spec("with_spaces"), {"action": "huge"}, "up to 256"),
        (spec("with_spaces"), {"observation": "image"}, "'camera'.*image.*wrap"),
        (spec("with_spaces"), {"observation": "text"}, "Text space"),
        (spec("Reach"), {"lenght": 3}, "lenght"),
        (spec("Raech"), {}, "Did you mean 'Reach'"),
        (spec("spec"), {"name": "x"}, "must return a gymnasium.Env"),
        ("nowhere.py:make", {}, "does not exist"),
        ("task.py", {}, "task.py:make"),
        ("no_such_module:Env-v0", {}, "no module"),
        ("Hoper-v5", {}, "Did you mean 'Hopper-v5'"),
        ("Hopper-v5", {"wings": 2}, "wings"),
        ("Hopper-v5", {"max_episode_steps": 0}, "above 0"),
    ],
)
def test_an_unusable_environment_is_explained(name, args, message):
    with pytest.raises(InputError, match=message):
        Task(EnvSpec(name, args))


@pytest.mark.parametrize(
    ("actuator", "message"),
    [
        ('<motor name="cart" joint="slider" ctrlrange="0 0" ctrllimited="false"/>', "'cart' has no ctrlrange"),
        ('<position name="servo" joint="hinge" ctrlrange="-90 90"/>', "'servo'.*looks like degrees"),
    ],
)
def test_a_faulty_actuator_is_named(tmp_path, actuator, message):
    before, rest = PENDULUM_XML.read_text().split("<actuator>")
    (tmp_path / "model.xml").write_text(f"{before}<actuator>{actuator}</actuator>{rest.split('</actuator>')[1]}")
    with pytest.raises(InputError, match=message):
        Task(EnvSpec("InvertedPendulum-v5", {"xml_file": str(tmp_path / "model.xml")}))


def test_an_episode_without_a_time_limit_ends():
    with pytest.warns(UserWarning, match="no time limit.*max_episode_steps"):
        assert idle_episode(spec("Reach"), length=10**9).length == FALLBACK_TIME_LIMIT
    assert idle_episode(spec("Reach"), length=10**9, max_episode_steps=6000).length == 6000


@pytest.mark.filterwarnings("error")
def test_a_stated_time_limit_holds_though_a_wrapper_hides_it():
    assert idle_episode(spec("endless")).length == 7


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("limit", [3, 12])
def test_a_chosen_time_limit_replaces_those_of_wrappers(limit):
    assert idle_episode(odd("limited_twice")).length == 6
    assert idle_episode(odd("limited_twice"), max_episode_steps=limit).length == limit


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("repeats", [0, 3])
@pytest.mark.parametrize("limit", [3, 12])
def test_a_chosen_time_limit_replaces_a_mujoco_tasks_own(limit, repeats):
    episode = idle_episode(odd("short_task"), repeats=repeats, max_episode_steps=limit)
    assert (episode.length, episode.failed) == (limit, True)


def test_a_time_limit_that_cannot_be_lengthened_is_reported():
    with pytest.warns(UserWarning, match="cuts episodes before max_episode_steps=12"):
        assert idle_episode(spec("Reach"), max_episode_steps=12).length == 10


def test_a_spec_can_bring_a_front_end_that_is_not_stored():
    with_front_end = EnvSpec("Pendulum-v1", front_end=FrontEnd([Reading("obs[2]")]))
    with Task(with_front_end) as task:
        assert task.interface.front_end == with_front_end.front_end
    assert with_front_end.to_json() == {"name": "Pendulum-v1"}


def test_an_empty_name_is_not_taken_for_the_stored_one():
    with pytest.raises(InputError, match="empty"):
        resolve_env({"name": "Hopper-v5"}, "")


def test_instability_ends_the_episode_and_is_reported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    episode = idle_episode(spec("Exploding"))
    assert (episode.unstable, episode.failed, episode.total_reward) == (True, True, 2)
    assert not list(tmp_path.iterdir())


def test_a_score_without_rewards_is_the_return():
    assert idle_episode(spec("ScoredAtTheEnd")).total_reward == idle_episode(spec("Sign")).total_reward < 0


def test_a_module_can_register_an_id(tmp_path, monkeypatch):
    (tmp_path / "my_robots.py").write_text(
        "import gymnasium\ngymnasium.register('Mine-v0', 'support.envs:Reach', max_episode_steps=4)"
    )
    monkeypatch.chdir(tmp_path)
    assert idle_episode("my_robots:Mine-v0").length == 4


def test_a_file_may_name_only_code_that_the_user_has_named(tmp_path):
    stored = {"name": f"{tmp_path}/task.py:make", "args": {"mass": 2}}
    for untrusted in (
        stored,
        {"name": "antigravity:X-v0"},
        {"name": "Hopper-v5", "args": {"feature_function": "os:abort"}},
    ):
        with pytest.raises(InputError, match="not named before"):
            resolve_env(untrusted)
    assert resolve_env(stored, stored["name"], {"size": 1}).args == {"mass": 2, "size": 1}
    assert resolve_env(stored) == EnvSpec(**stored)
    assert resolve_env(stored, "Hopper-v5") == EnvSpec("Hopper-v5")


def test_seed_ranges_are_disjoint():
    ranges = [seeds.EVAL, seeds.SELECTION, seeds.GATE, seeds.DISTILLATION, seeds.TRAINING]
    assert all(before.stop <= after.start for before, after in pairwise(ranges))
    with pytest.raises(InputError, match="Seeds"):
        seeds.eval_seeds(seeds.EVAL.stop - 1, 2)


@pytest.mark.parametrize(("count", "t"), [(2, 12.706), (6, 2.571), (20, 2.093), (101, 1.984)])
def test_interval_uses_students_t(count, t):
    values = np.arange(count) ** 2
    assert ci95(values) == pytest.approx(t * values.std(ddof=1) / count**0.5, rel=2e-3)
