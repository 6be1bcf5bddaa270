"""Set-points, named rewards, frames' channels, servos' spans, an IMU's faults and the curriculum, in simulation."""

import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from hdedge.runtime import FrontEnd, InputError, SetPoint, Tilt, rewards
from hdedge.runtime.set_point_schedule import SetPointSchedule
from hdedge.sim import MujocoTask
from hdedge.sim.envs.batched import BatchedEnv
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from support import mjcf_tasks

ONE = np.array([0])
ARM = """<mujoco><option gravity="0 0 0"/><worldbody><body name="base" pos="0 0 1" euler="0 90 0"><freejoint/>
<geom size=".1"/><site name="imu"/><body name="arm"><joint name="elbow" armature=".1"/>
<geom name="tip" pos=".3 0 0" size=".02"/></body></body></worldbody>
<actuator><position name="elbow" joint="elbow" ctrlrange="-1 1"/></actuator>
<sensor><gyro name="gyro" site="imu"/></sensor>
<keyframe><key qpos="0 0 1 1 0 1 0 0.8" qvel="0 0 2 0 0 0 0"/></keyframe></mujoco>"""


def played(env, seed, action=0.1):
    """The observations that actions were chosen on, the steps, and the episode."""
    env.reset(0, seed)
    seen, steps = [], []
    while not steps or not steps[-1].episodes:
        seen.append(env.observations[0].copy())
        steps.append(env.step(ONE, np.full((1, 1), action, np.float32)))
    return np.array(seen), steps, steps[-1].episodes[0]


def batched(name="steered", **args):
    return BatchedEnv(EnvSpec(mjcf_tasks.spec(name), args), 1)


@pytest.fixture
def arm(tmp_path):
    (tmp_path / "arm.xml").write_text(ARM)

    def make(perturbed=None, **arguments):
        task = MujocoTask(tmp_path / "arm.xml", lambda *_: 0.0, start=lambda *_: None, batched=True, **arguments)
        return BatchedEnv(EnvSpec("arm", perturbed or {}), 1, template=task)

    return make


def test_set_points_fill_their_ranges_and_often_rest():
    schedule = SetPointSchedule([SetPoint("a", -1, 3), SetPoint("b", 2, 4, rest=3)], 1, period_s=0.02)
    draws = []
    for seed in range(1000):
        schedule.begin(0, seed, time_limit=500)
        draws.append(schedule.values[0].copy())
    at_rest = np.array(draws) == [0, 3]
    assert np.allclose([np.min(draws, 0), np.max(draws, 0)], [[-1, 2], [3, 4]], atol=0.05)
    assert 0.12 < at_rest.all(axis=1).mean() < 0.25
    assert 0.08 < (at_rest[:, 0] & ~at_rest[:, 1]).mean() < 0.2


@pytest.mark.parametrize("name", ["steered", "steered_on_floats", "wrapped_and_steered"])
def test_a_step_is_judged_by_the_set_points_that_its_action_was_chosen_under(name):
    seen, steps, episode = played(batched(name), seed=1)
    speeds, spots = seen[:, -2:].T
    after = np.concatenate([step.observations for step in steps])
    true_speeds = np.concatenate([step.truth[:, 0] for step in steps])
    assert len(set(speeds)) > 1 and len(set(speeds[-5:])) == 1
    assert spots[0] == np.float32(0.05) and 0.0039 < abs(np.diff(spots)).max() < 0.00401
    assert episode.reward_terms["asked"] == pytest.approx(speeds.sum())
    assert episode.reward_terms["feature"] == pytest.approx(sum(step.features[0, 1] for step in steps))
    assert sum(episode.reward_terms.values()) == pytest.approx(episode.total_reward)
    errors = {"speed": abs(true_speeds - speeds).mean(), "spot": abs(after[:, 0] - spots).mean()}
    assert episode.tracking_error == pytest.approx(errors, rel=1e-5)


def test_noise_and_delay_touch_neither_set_points_nor_the_reward():
    clean, _, clean_episode = played(batched(), seed=1)
    noisy, _, episode = played(batched(sensor_noise=1.0, sensor_delay=2, sensor_offset=1), seed=1)
    assert (noisy[:, -2:] == clean[:, -2:]).all() and (noisy[:, :-2] != clean[:, :-2]).all()
    assert episode == clean_episode


def test_the_terms_still_add_up_with_a_penalty_and_lost_samples():
    _, _, episode = played(batched(jerk_penalty=1, lost_samples=0.3), seed=2)
    assert episode.reward_terms["jerk_penalty"] < 0 and episode.reward_terms["alive"] == 20
    assert sum(episode.reward_terms.values()) == pytest.approx(episode.total_reward)


@pytest.mark.filterwarnings("ignore:.*Box observation space")
def test_a_task_used_directly_draws_as_the_batch_does():
    seen, _, episode = played(batched(), seed=1)
    task = mjcf_tasks.steered()
    check_env(task, skip_render_check=True)
    observations, asked = [task.reset(seed=1)[0]], 0
    for _ in seen:
        observation, *_, info = task.step(np.float32([0.1]))
        observations.append(observation)
        asked += info["reward_terms"]["asked"]
    assert np.array_equal(observations[:-1], seen) and asked == pytest.approx(episode.reward_terms["asked"])


def test_fixed_set_points_are_clipped_and_leave_the_others_at_rest():
    seen, _, _ = played(batched(set_points={"speed": 9}), seed=1)
    assert (seen[:, -2:] == np.float32([0.4, 0.05])).all()
    seen, _, _ = played(batched(set_points={"spot": -0.05}), seed=1)
    assert seen[[0, 1, -1], -1] == pytest.approx([0.05, 0.046, -0.05])


@pytest.mark.parametrize(
    ("name", "fixed", "message"),
    [
        ("steered", {"sped": 0.1}, "Did you mean 'speed'"),
        ("steered", {"speed": "fast"}, "finite number"),
        ("sled", {"speed": 0.1}, "has no set-points"),
    ],
)
def test_bad_set_points_are_refused(name, fixed, message):
    with pytest.raises(InputError, match=message):
        batched(name, set_points=fixed)


def test_live_steering_holds_at_once_and_through_resets():
    with Task(EnvSpec(mjcf_tasks.spec("steered"))) as task:
        drawn = task.reset(1)[-2]
        assert task.steer({"speed": -0.125, "spot": -7})[-2:] == pytest.approx([-0.125, -0.1])
        assert task.batched.features[0, -2] == -0.125
        assert played(task.batched, seed=1)[2].reward_terms["asked"] == -0.125 * 40
        task.steer({})
        assert task.reset(1)[-2] == drawn


def test_any_environment_may_declare_set_points():
    seen, steps, episode = played(batched("ToldFollower", sensor_noise=0.1), seed=0)
    assert len(set(seen[:, 1])) > 2
    assert [step.rewards[0] for step in steps] == pytest.approx(1 - abs(0.1 - seen[:, 1]), abs=1e-6)
    assert episode.tracking_error["speed"] == pytest.approx(1 - episode.total_reward / 30, abs=1e-6)

    seen, _, episode = played(batched("Follower"), seed=0)  # it cannot be told, so its own draw stands
    assert (seen[:, 1] == mjcf_tasks.Follower().reset(seed=0)[0][1]).all()
    assert episode.tracking_error["speed"] == pytest.approx(1 - episode.total_reward / 30, abs=1e-6)
    with pytest.warns(UserWarning, match="steer"):
        seen, _, _ = played(batched("Follower", set_points={"speed": 0.5}), seed=0)
    assert (seen[:, 1] == 0.5).all()


def test_a_task_draws_its_own_targets(arm):
    def reachable(model, data, rng):
        data.qpos[-1] = rng.uniform(-1, 1)
        mujoco.mj_kinematics(model, data)
        return dict(zip("yz", data.geom("tip").xpos[1:], strict=True))

    targets = [SetPoint("y", -1, 1, tracks="tip.pos.y"), SetPoint("z", 0, 2, rest=0.7, tracks="tip.pos.z")]
    env = arm(set_points=targets, draw_set_points=reachable, set_point_seconds=0.1, max_episode_steps=200)
    y, z = played(env, seed=0)[0][:, -2:].T
    assert len(set(y)) > 20 and np.allclose(np.hypot(y, z - 1), 0.3, atol=1e-6)


def test_frames_have_channels_without_sensors(arm):
    env = arm(truth=["base.vel", "base.up", "tip.pos.z", "imu.angvel.x"])
    env.reset(0, 0)
    assert env.interface.names[0] == ["gyro.x", "gyro.y", "gyro.z"]
    assert env.truth[0] == pytest.approx([-2, 0, 0, -1, 0, 0, 1 - 0.3 * np.cos(0.8), 0], abs=1e-6)
    with pytest.raises(InputError, match=r"no channel 'bse\.vel'"):
        arm(truth=["bse.vel"])


def test_a_span_narrows_a_servo_around_its_rest(arm):
    (elbow,) = arm(action_span=0.5).interface.actions
    assert (elbow.low, elbow.rest, elbow.high) == pytest.approx((0.3, 0.8, 1.0))
    with pytest.raises(InputError, match="above 0"):
        arm(action_span=0)
    with pytest.raises(InputError, match="has none"):
        mjcf_tasks.sled(action_span=0.5)


def test_a_servo_may_move_in_steps(arm):
    env = arm(action_step=0.1, observe=["elbow.pos"])
    (target,) = env.interface.front_end.targets
    assert (target.channel, target.step, target.start) == ("elbow", 0.1, "elbow.pos")
    assert "elbow.last" in env.env.functions.feature_names
    with pytest.raises(InputError, match="no position servo"):
        arm(action_step={"wrist": 0.1})


def test_a_tilt_starts_from_gravity_even_in_free_fall():
    def dropped(model, data, rng):
        data.qpos[1] = 0.01

    front_end = FrontEnd([Tilt("place", accel=("accel.x", "accel.z"))])
    assert mjcf_tasks.sled(start=dropped).reset(seed=0)[0][-1] == 0
    assert mjcf_tasks.sled(start=dropped, front_end=front_end).reset(seed=0)[0][-1] == pytest.approx(9.81)


def test_a_gyro_has_a_bias_and_gives_raw_counts(arm):
    env = arm({"gyro_bias": 0.02}, counts={"gyro": 4000}, max_episode_steps=3)
    episodes = np.array([played(env, seed, action=0.8)[0] for seed in range(30)])
    assert (episodes == episodes[:, :1]).all() and (episodes % 1 == 0).all()
    assert 70 < episodes.max() <= 80 and -80 <= episodes.min() < -70
    assert (episodes[:, 0, 0] != episodes[:, 0, 1]).any()
    seen = played(arm({"sensor_noise": {"gyro": 1e6}}, counts={"gyro": 4000}, max_episode_steps=9), seed=0)[0]
    assert (seen.min(), seen.max()) == (-32768, 32767)
    with pytest.raises(InputError, match="gyro_bias needs"):
        batched(gyro_bias=0.1)


def test_a_curriculum_widens_the_ranges_from_each_reset_on():
    env = batched("steered_with_curriculum", sensor_offset=1.0)
    full = played(env, seed=1)[0]
    assert np.array_equal(full, played(batched(sensor_offset=1.0), seed=1)[0])
    for progress, share, offset in [(0, 0.25, 0), (0.25, 0.625, 0.5), (0.5, 1, 1)]:
        env.set_progress(progress)
        seen = played(env, seed=1)[0]
        assert seen[:, -2] == pytest.approx(share * full[:, -2])
        assert seen[:, 0] == pytest.approx(full[:, 0] - 1 + offset, abs=1e-6)


@pytest.mark.parametrize("on_arrays", [True, False])
def test_features_are_found_by_name_and_are_not_among_the_values(on_arrays):
    def reward(observation, action):
        assert list(observation) == ["place", "accel.x", "accel.y", "accel.z", "x.vel"]
        assert "motor.last" in observation and observation.get("motor.lost") is None
        return observation["motor.last"] - observation.get("motor.last[-1]")

    env = BatchedEnv(EnvSpec("sled"), 1, template=mjcf_tasks.sled(reward, batched=on_arrays, gear=1))
    assert [step.rewards[0] for step in played(env, seed=0, action=0.5)[1][:3]] == [0.5, 0, 0]


def test_a_feature_is_kept_for_the_verdict_and_a_late_first_reading_is_explained():
    task = mjcf_tasks.sled(succeeded=lambda observation: observation["motor.last"] < 0, gear=1)
    env = BatchedEnv(EnvSpec("sled"), 1, template=task)
    assert [played(env, seed=0, action=action)[2].failed for action in (0.5, -0.5)] == [True, False]

    task = mjcf_tasks.sled(lambda values, _: values["place.velocity"] if values["place"].max() > 0.1 else 0.0)
    with pytest.raises(InputError, match="at the top of the function"):
        played(BatchedEnv(EnvSpec("sled"), 1, template=task), seed=0, action=1)


def test_a_term_that_is_summed_over_the_copies_is_refused():
    task = mjcf_tasks.steered(lambda observation, action: {"far": np.sum(observation["place"])})
    env = BatchedEnv(EnvSpec("sled"), 2, template=task)
    env.reset(0, 0)
    env.reset(1, 1)
    with pytest.raises(InputError, match="term 'far' does not give each copy"):
        env.step(np.arange(2), np.zeros((2, 1), np.float32))


def test_the_usual_terms_take_floats_and_arrays():
    def terms(a, b):
        named = {"a": a, "b": b}
        return [
            rewards.squares(a, b),
            rewards.closeness(a, b, width=5),
            rewards.effort(named),
            rewards.off_pose(named, {"a": 1, "b": 0}),
            rewards.outside(b, -1, 1),
            rewards.swing(b, 2),
            rewards.total(named),
        ]

    assert terms(3.0, -4.0) == pytest.approx([25, np.exp(-1), 12.5, 10, 3, 0, -1])
    columns = terms(np.array([3, 1, 0.0]), np.array([-4, 0.5, 0]))
    assert np.array(columns).T[:2] == pytest.approx(np.array([terms(3.0, -4.0), terms(1.0, 0.5)]))
