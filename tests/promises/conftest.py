import pytest

from support.release import unpack_release


@pytest.fixture(scope="session")
def released_python(tmp_path_factory):
    return unpack_release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def released_hdedge(released_python):
    return [*released_python, "from hdedge.cli.main import main; main()"]
