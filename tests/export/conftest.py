import pytest

from hdedge.export.search import shrink


@pytest.fixture
def few_states(monkeypatch):
    """For tasks so simple that a small student needs little to learn from."""
    monkeypatch.setattr("hdedge.export.search.students.first_states", lambda teacher: 1500)


@pytest.fixture
def short_fits(monkeypatch, few_states):
    """For tests of the search, and not of how well a student fits."""
    monkeypatch.setattr(shrink, "STAGES_FROM_OTHER", (shrink.DistilStage(rounds=1, states=500, steps=300, reach=0.0),))
    monkeypatch.setattr(shrink, "GRID_STEPS", 50)
