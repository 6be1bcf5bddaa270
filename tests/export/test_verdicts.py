"""What an export tells its user, and what the policy file keeps of that."""

import json
import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from click.testing import CliRunner

from hdedge.cli.main import main
from hdedge.common.gate_record import GateRecord, gate_warnings
from hdedge.export import GateError, export
from hdedge.export.publish.report import read_report
from hdedge.runtime import InputError, Policy, load_policy
from hdedge.runtime.format.policy_file import encode
from hdedge.sim import seeds
from support.envs import Reach, spec
from support.models import random_model

pytestmark = pytest.mark.usefixtures("few_states")
QUICK = {"D": 8, "rounds": 0}


def follow(observation):
    return observation


class Slippery(Reach):
    """Near its end, the share `falls` of episodes ends in a fall, whatever the policy does."""

    def __init__(self, falls):
        super().__init__()
        self.falls = falls

    def reset(self, *, seed=None, options=None):
        self.will_fall = seed is not None and seed % 10 < 10 * self.falls
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, _, truncated, info = super().step(action)
        return observation, 2 + reward, self.will_fall and self.time == 8, truncated, info


class Gusty(gym.Env):
    """One episode in ten needs an action that a tiny student cannot give. None is among the first 30 of any range."""

    observation_space = gym.spaces.Box(-1, 1, (2,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def look(self):
        self.seen = np.float32([self.is_hard, self.np_random.uniform(-1, 1)])
        return self.seen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.is_hard = seed is not None and seed % 10 == 0 and seed % 1000 >= 30
        self.steps = 0
        return self.look(), {}

    def step(self, action):
        fell = bool(abs(action[0] - gust(self.seen)[0]) > 0.25)
        self.steps += 1
        return self.look(), float(not fell), fell, self.steps >= 20, {}


def gust(observation):
    return [0.9 * float(np.sign(np.sin(40 * observation[1]))) if observation[0] else 0.6]


def test_a_run_of_equal_returns_does_not_decide_a_pass(tmp_path):
    with pytest.raises(GateError, match=r"failure rate \d+\.\d% \(teacher 0.0%\)") as caught:
        export(gust, env=f"{__file__}:Gusty", D=2, bits=8, rounds=0, out=tmp_path)
    assert 0.05 < caught.value.gate.failure_rate <= 0.1

    with pytest.warns(UserWarning, match="too close to be sure"):
        short = export(gust, env=f"{__file__}:Gusty", D=2, bits=8, rounds=0, out=tmp_path, max_episodes=20)
    assert short.gate.passed and short.gate.failure_rate == 0 and not short.gate.decided
    assert gate_warnings(load_policy(tmp_path)) == short.warnings


def test_a_sound_policy_passes_plainly(tmp_path):
    result = export(follow, env=spec("Reach"), out=tmp_path, **QUICK)
    record = GateRecord.of(load_policy(tmp_path))
    assert (record.passed, record.decided, record.failure_rate) == (True, True, 0)
    assert result.warnings == gate_warnings(load_policy(tmp_path)) == []
    assert read_report(tmp_path / "policy.hde", load_policy(tmp_path)).gate == result.gate


@pytest.mark.filterwarnings("ignore:This policy failed")
@pytest.mark.parametrize("falls", [0.8, 1.0])
def test_a_faithful_copy_of_a_falling_teacher_gets_a_warning(falls, tmp_path, monkeypatch):
    def export_follow(source, **options):
        return export(follow, **options)

    monkeypatch.setattr("hdedge.export.export", export_follow)
    command = ["export", "x", "--env", f"{__file__}:Slippery", "--env-arg", f"falls={falls}", "--D", "8"]
    command += ["--rounds", "0", "--out", str(tmp_path)]
    text = CliRunner().invoke(main, command).stdout
    assert "Gate passed" not in text and "WARNING" in text and "failure rate" in text

    data = json.loads(CliRunner().invoke(main, [*command, "--json"]).stdout)
    assert data["gate"]["passed"] and data["gate"]["failure_rate"] == pytest.approx(falls, abs=0.03)
    assert len(data["warnings"]) == 1 and f"failed in {data['gate']['failure_rate']:.0%}" in data["warnings"][0]
    assert gate_warnings(load_policy(tmp_path)) == data["warnings"]


class Logged(Reach):
    """Its rewards are higher on any seed that may have chosen something."""

    def reset(self, *, seed=None, options=None):
        self.bonus = 0 if seed is not None and seed in seeds.GATE else 1000
        return super().reset(seed=seed)

    def error(self, action):
        return super().error(action) - self.bonus


def test_no_figure_comes_from_the_seeds_that_choose(tmp_path):
    lines = []
    result = export(follow, env=f"{__file__}:Logged", out=tmp_path, progress=lines.append, **QUICK)
    assert lines[0].startswith("Teacher: 0.0 ") and result.teacher_return == 0
    assert not any("10,000" in line or "9,99" in line for line in lines)


def pump(observation):
    return 2 if observation[1] > 0 else 0


@pytest.mark.parametrize(("steps", "fails"), [(200, False), (150, True)])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_where_the_goal_ends_an_episode_only_missing_it_is_a_failure(steps, fails, tmp_path):
    task = {"env": "MountainCar-v0", "env_args": {"max_episode_steps": steps}}
    result = export(pump, out=tmp_path, D=8, rounds=1, force=True, keep=0.5, **task)
    assert (result.gate.teacher_failure_rate > 0) == fails
    assert fails or result.warnings == []


def normalised():
    return gym.wrappers.NormalizeObservation(Reach())


def test_a_wrapper_that_the_bundle_lacks_is_named_once(tmp_path, recwarn):
    result = export(follow, env=f"{__file__}:normalised", out=tmp_path, force=True, max_episodes=4, **QUICK)
    assert any("NormalizeObservation" in warning for warning in result.warnings)
    assert sum("NormalizeObservation" in str(warning.message) for warning in recwarn) == 1


def test_a_gate_error_survives_pickling(tmp_path):
    with pytest.raises(GateError) as caught:
        export(follow, env=spec("Reach"), out=tmp_path, min_return=1, **QUICK)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), str(error), vars(error)) == (GateError, str(caught.value), vars(caught.value))


@pytest.mark.parametrize(
    ("record", "warning"),
    [
        ({"ran": False}, "did not run"),
        ({"passed": True}, None),
        ({"passed": True, "episodes": 20, "keep": 0.95, "return_mean": 1, "teacher_return": 1, "idle_return": 0}, None),
        ({"passed": True, "episodes": "many", "failure_rate": [1]}, None),
    ],
)
def test_older_and_odd_records_are_read(record, warning):
    found = gate_warnings(Policy(encode(replace(random_model(), meta={"gate": record}))))
    assert [warning in text for text in found] == ([True] if warning else [])


def test_flags_of_another_source_are_refused(tmp_path):
    (tmp_path / "adapt.json").write_text("{}")
    for flag in ({"rounds": 1}, {"vecnormalize": "x.pkl"}, {"onnx_output": "mean"}):
        with pytest.raises(InputError, match=f"--{next(iter(flag)).replace('_', '-')}"):
            export(tmp_path, **flag)
