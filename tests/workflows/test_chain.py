import csv
import json

import numpy as np

from hdedge.train.runs.checkpoint import Checkpoint
from hdedge.train.runs.folder import best_checkpoint
from hdedge.train.trainer import Trainer
from hdedge.workflows import train_chain
from support.envs import spec

SHORT = {"preset": "reference", "steps": 1024, "rollout_steps": 256, "epochs": 2, "workers": 1, "eval_episodes": 2}


def test_the_reference_chain_prunes_without_rescaling_or_forgetting(tmp_path, monkeypatch):
    starts, run = [], Trainer.run
    monkeypatch.setattr(
        Trainer,
        "run",
        lambda self, *rest: (
            starts.append(self.learner.state() | {"actor": self.learner.snapshot()}) or run(self, *rest)
        ),
    )
    result = train_chain(spec("Reach"), out=tmp_path, **SHORT)

    assert [(stage.D, stage.steps) for stage in result.stages] == [(512, 1024), (128, 1024), (64, 1024)]
    assert [stage["D"] for stage in json.loads((tmp_path / "results.json").read_text())["stages"]] == [512, 128, 64]
    assert len((tmp_path / "results.md").read_text().splitlines()) == 5
    assert best_checkpoint(tmp_path) == tmp_path / "D64/best.safetensors"

    parent, child = Checkpoint.load(tmp_path / "best.safetensors"), starts[1]
    kept = np.isin(parent.actor.block.phi[0], child["actor"].block.phi[0])
    np.testing.assert_allclose(child["actor"].block.w_re, parent.actor.block.w_re[kept], rtol=1e-5)
    for name in ("distribution.log_std", "value.weights", "actor.beta_average"):
        np.testing.assert_array_equal(child["weights"][name], parent.learner["weights"][name])
    assert train_chain(resume=tmp_path).stages == result.stages


def test_weights_move_toward_the_best_whenever_a_multiple_of_episodes_is_passed(tmp_path, monkeypatch):
    pulls, pull = [], Trainer._pull_toward_best

    def watched(self):
        log_std = self.learner.distribution.log_std
        log_std.data += 1
        before = log_std.item()
        pull(self)
        pulls.append((self.done.episodes, before, log_std.item(), self.best_weights[4].item()))

    monkeypatch.setattr(Trainer, "_pull_toward_best", watched)
    train_chain(spec("Reach"), out=tmp_path, pull_every=35, prune_to=(), **SHORT)

    with open(tmp_path / "curves.csv") as file:
        assert [row["episodes"] for row in csv.DictReader(file)] == ["24", "48", "76", "100"]
    assert [episodes for episodes, *_ in pulls] == [48, 76]
    for _, before, after, best in pulls:
        np.testing.assert_allclose(after, before + 0.15 * (best - before), atol=1e-6)
