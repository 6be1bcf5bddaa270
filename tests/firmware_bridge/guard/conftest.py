import pytest

from support import drivers


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv(drivers.FOLDER_VARIABLE, str(tmp_path))
    return drivers.Bench(tmp_path)
