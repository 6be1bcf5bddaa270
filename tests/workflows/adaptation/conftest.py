import pytest

from hdedge.export import export
from hdedge.train import train
from support import servo


@pytest.fixture(scope="session")
def servo_bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servo")
    run = train(f"{servo.__file__}:make", steps=4000, D=16, gamma=0.8, workers=1, out=folder / "run").run
    return export(run, D=8, workers=1, out=folder / "bundle").bundle
