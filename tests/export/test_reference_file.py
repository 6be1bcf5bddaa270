import io
import zipfile

import numpy as np
import pytest

from hdedge.common import archives
from hdedge.runtime import InputError
from hdedge.train import train
from hdedge.train.algorithms.registry import make_learner
from hdedge.train.models.snapshots import Greedy
from hdedge.train.runs.checkpoint import Checkpoint
from hdedge.train.runs.plan import plan_run
from support.envs import spec
from support.foreign import write_reference


@pytest.mark.parametrize("settings", [{}, {"preset": "reference"}])
def test_training_starts_with_the_files_very_function_and_noise(tmp_path, settings):
    function = write_reference(tmp_path / "weights.npz", -3.0, 3.0, inputs=4)
    plan = plan_run("InvertedPendulum-v5", init=tmp_path / "weights.npz", **settings)
    learner = make_learner(plan.config, plan.interface, np.random.SeedSequence(0))
    learner.start_from(plan.init.learner, plan.init_actor)
    rows = np.random.default_rng(0).normal(0, 2, (200, 4)).astype("f")
    learner.observe(rows)
    np.testing.assert_allclose(
        Greedy(learner.snapshot(), plan.interface).act_on_features(rows), function(rows), atol=1e-4
    )
    np.testing.assert_allclose(3 * learner.distribution.unit_std(), np.exp(-1.25), rtol=1e-5)


def test_a_run_from_the_file_is_good_at_once_and_resumes(tmp_path):
    write_reference(tmp_path / "weights.npz")
    first = train(spec("Reach"), init=tmp_path / "weights.npz", steps=256, workers=1, out=tmp_path / "run")
    assert first.return_mean > -1
    assert train(resume=first.run, steps=2000).return_mean > -1
    assert Checkpoint.load(first.run / "last.safetensors").actor.dimensions == 32


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({}, {"D": 64}, "D=32"),
        ({}, {"algo": "td3"}, "needs ppo"),
        ({"inputs": 2}, {}, "maps 2 inputs"),
        ({"high": 2.0}, {}, "other action bounds"),
        ({"log_std": [np.nan]}, {}, "not finite"),
        ({"W_actor_im": np.zeros((3, 1))}, {}, "do not agree"),
        ({"fpe_phi": np.array([print])}, {}, "does not hold numbers"),
    ],
)
def test_refusals(tmp_path, changes, settings, message):
    write_reference(tmp_path / "weights.npz", **changes)
    with pytest.raises(InputError, match=message):
        plan_run(spec("Reach"), init=tmp_path / "weights.npz", **settings)


def test_neither_a_header_nor_compression_can_take_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FOREIGN_BYTES", 100_000)
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(claim, {"descr": "<f4", "fortran_order": False, "shape": (2**40,)})
    for content, message in ((claim.getvalue(), "reshape"), (bytes(10**6), "over the limit")):
        with zipfile.ZipFile(tmp_path / "weights.npz", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("W_actor_re.npy", content)
        with pytest.raises(InputError, match=message):
            plan_run(spec("Reach"), init=tmp_path / "weights.npz")
