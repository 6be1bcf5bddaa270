import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from hdedge.common.stress_file import Stress, StressPoint, read_stress, stress_path, warn_if_too_late, write_stress
from hdedge.runtime import load_policy
from hdedge.runtime.errors import InputError

BUNDLE = Path(__file__).parents[1] / "data/sweep-v1/trials/set1-seed0/bundle-D8"
POLICY = load_policy(BUNDLE)
STRESS = Stress(
    checksum=f"{POLICY.checksum:08x}",
    episodes=2,
    keep=0.9,
    return_mean=50.5,
    return_ci95=6.4,
    returns=[50.0, 51.0],
    idle_return=9.0,
    max_delay_steps=1,
    max_delay_ms=20.0,
    curves={"action_delay": [StressPoint(0, 50.5, 6.4), StressPoint(1, 48.0, 0.0)]},
    no_effect=["friction_scale"],
)


@pytest.fixture
def bundle(tmp_path):
    shutil.copy(BUNDLE / "policy.hde", tmp_path)
    write_stress(tmp_path, STRESS)
    return tmp_path


def test_what_is_written_is_read_and_the_release_had_no_list_of_no_effect(bundle):
    assert read_stress(bundle, POLICY) == STRESS
    released = json.loads(stress_path(bundle).read_text())
    del released["no_effect"]
    stress_path(bundle).write_text(json.dumps(released), encoding="utf-8-sig")
    assert read_stress(bundle, POLICY) == replace(STRESS, no_effect=[])


def test_another_policys_result_is_ignored(bundle):
    write_stress(bundle, replace(STRESS, checksum="0badc0de"))
    assert read_stress(bundle, POLICY) is None


@pytest.mark.parametrize(
    "damage",
    [{"episodes": "many"}, {"keep": float("nan")}, {"returns": 3}, {"curves": [1]}, {"curves": {"push": [{}]}}],
)
def test_damage_is_named_and_does_not_cost_a_run_its_report(bundle, damage):
    write_stress(bundle, replace(STRESS, **damage))
    with pytest.raises(InputError, match=r"Cannot read .*stress.json.*eval --stress"):
        read_stress(bundle, POLICY)
    with pytest.warns(UserWarning, match="not compared with the stress test"):
        warn_if_too_late(bundle, POLICY, latency_us=10)
