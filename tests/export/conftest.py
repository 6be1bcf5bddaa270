import pytest


@pytest.fixture
def few_states(monkeypatch):
    """For tasks so simple that a small student needs little to learn from."""
    monkeypatch.setattr("hdedge.export.search.students.first_states", lambda teacher: 1500)
