import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_state_folder(tmp_path_factory):
    """Keeps the list of trusted scripts out of the real home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", os.fspath(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def pendulum_run(tmp_path_factory):
    """InvertedPendulum-v5, solved."""
    from hdedge.train import train

    return train(steps=30_000, seed=0, workers=2, out=tmp_path_factory.mktemp("pendulum") / "run").run


@pytest.fixture(scope="session")
def pendulum_bundle(pendulum_run):
    from hdedge.export import export

    return export(pendulum_run, D=64, workers=2, out=pendulum_run.parent / "pendulum").bundle
