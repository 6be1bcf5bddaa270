"""The front end for many copies gives each copy the bits of a stream of its own."""

import pickle

import numpy as np
import pytest

from hdedge.runtime import InputError, NotFiniteError
from hdedge.runtime.features import FeatureBatch, FeatureStream
from support.models import plain_interface, walking, wild_observations, with_every_feature

INTERFACE = with_every_feature(plain_interface(3, 2), history=4)
BOTH = np.arange(2)


@pytest.fixture(params=["c", "numpy"])
def make_batch(request, monkeypatch):
    def make(*arguments):
        if request.param == "numpy":
            monkeypatch.setattr("hdedge.runtime.features.Kernel", None)
        return FeatureBatch(*arguments)

    return make


@pytest.mark.parametrize("interface", [INTERFACE, walking(plain_interface(3, 2)).with_set_points(())])
def test_any_copies_in_any_order_with_any_gaps_match_their_streams(make_batch, interface):
    streams = [FeatureStream(interface) for _ in range(7)]
    batch = make_batch(interface, 7)
    rng = np.random.default_rng(0)
    for step in range(80):
        copies = rng.permutation(7)[: rng.integers(0, 8)]
        rows = wild_observations(len(copies), 5, step)
        elapsed = rng.choice([1, 1, 2, 3, 4, 9, 70_000], len(copies)) if step % 2 else np.ones(len(copies), int)
        found = batch.step(copies, rows[:, :3], elapsed if step % 4 else None)
        batch.acted(copies, rows[:, 3:])
        assert found.dtype == np.float32 and found.shape == (len(copies), interface.feature_count)
        for copy, row, periods, features in zip(copies, rows, elapsed, found, strict=True):
            assert streams[copy].step(row[:3], periods).tobytes() == features.tobytes()
            streams[copy].acted(row[3:])
        if step % 9 == 0:
            batch.reset(copies[:2])
            for copy in copies[:2]:
                streams[copy].reset()
        if step == 40:
            batch = pickle.loads(pickle.dumps(batch))


def test_a_refused_call_changes_no_copy(make_batch):
    batch = make_batch(INTERFACE, 2)
    rows = wild_observations(2, 3)
    for error, call in [
        (NotFiniteError, lambda: batch.step(BOTH, [[0, 0, 0], [0, np.nan, 0]])),
        (NotFiniteError, lambda: batch.acted(BOTH, [[0, 0], [np.inf, 0]])),
        (InputError, lambda: batch.step(BOTH + 1, rows)),
        (InputError, lambda: batch.step(BOTH - 1, rows)),
        (InputError, lambda: batch.step(BOTH, rows[:1])),
        (InputError, lambda: batch.step(BOTH, rows, BOTH)),
        (InputError, lambda: batch.acted(BOTH, rows)),
    ]:
        with pytest.raises(error):
            call()
    assert batch.step([0, 1], rows.tolist()).tobytes() == make_batch(INTERFACE, 2).step(BOTH, rows).tobytes()


def test_without_a_front_end_the_readings_are_the_features():
    rows = wild_observations(2, 5)
    assert FeatureBatch(plain_interface(5), 2).step(BOTH, rows) is rows
    assert np.array_equal(FeatureBatch(plain_interface(3).with_base_action_inputs(), 2).step(BOTH, rows), rows[:, :3])
