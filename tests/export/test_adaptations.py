"""`export` of a run of `adapt`, on the one that the release stored."""

import json
import shutil
from pathlib import Path

import pytest

from hdedge.export import export
from hdedge.runtime import CheckError, InputError, load_policy
from hdedge.workflows import AdaptedExport, export_adapted

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STORED = Path(__file__).parents[1] / "data/adapt-v1"
QUICK = {"force": True, "workers": 1, "max_episodes": 2}


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(STORED, tmp_path / "run")


def test_export_takes_an_adaptation_and_keeps_its_limit(run):
    setup = json.loads((run / "adapt.json").read_text())
    (run / "adapt.json").write_text(json.dumps(setup | {"limit": 0.1}))
    result = export(run, **QUICK)
    model = load_policy(result.bundle).model
    assert isinstance(result, AdaptedExport) and model.residual and result.base_return is not None
    assert model.meta["limit"] == 0.1 and any("--limit 0.1" in warning for warning in result.warnings)


def test_an_adapted_policy_must_keep_up_on_its_board(run):
    with pytest.raises(CheckError, match=r"can take .* ms on the uno"):
        export_adapted(run, board="uno", hz=2000, **QUICK)
    assert not list(run.glob("bundle*"))


def test_export_adapted_takes_nothing_else(tmp_path):
    with pytest.raises(InputError, match="not a run of `hdedge adapt`"):
        export_adapted(tmp_path)
