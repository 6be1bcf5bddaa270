"""Students read features, whatever their teachers read."""

import numpy as np
import pytest

from hdedge.export import export
from hdedge.runtime import FrontEnd, InputError, LastAction, Reading, load_policy
from hdedge.train import train
from support.envs import Reach
from support.foreign import write_reference

ENV = f"{__file__}:Scaled"
QUICK = {"D": 4, "rounds": 1, "workers": 1}


class Scaled(Reach):
    observation_names, action_names = ("target",), ("motor",)

    def __init__(self, scale=-40.0):
        super().__init__()
        self.front_end = FrontEnd([LastAction("motor"), Reading("target", 5.0, scale)], history=2)


def test_a_foreign_teacher_is_labelled_on_raw_observations(tmp_path):
    write_reference(tmp_path / "weights.npz")
    result = export(tmp_path / "weights.npz", env=ENV, out=tmp_path / "bundle", **QUICK)
    policy = load_policy(result.bundle)
    assert result.gate.kept > 0.98 and policy.model.base.inputs == 4
    np.testing.assert_allclose(policy.model.ranges, [[-1, 1]], atol=0.01)
    with pytest.raises(InputError, match="has a front end"):
        train(ENV, init=tmp_path / "weights.npz")


def test_a_run_exports_with_its_own_front_end_alone(tmp_path):
    run = train(ENV, steps=4000, D=16, gamma=0.5, workers=1, out=tmp_path / "run").run
    assert export(run, **QUICK).gate.kept > 0.98
    with pytest.raises(InputError, match="front end"):
        export(run, env_args={"scale": 40.0}, **QUICK)
