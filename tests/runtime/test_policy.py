from dataclasses import replace

import numpy as np
import pytest

from hdedge.common.quantities import parse_count
from hdedge.runtime import ActionChannel, Channel, InputError, NotFiniteError
from hdedge.runtime.interface.layout import ArrayLayout, NestedLayout
from support.models import mixed_interface, plain_interface, random_policy


@pytest.fixture(params=["c", "numpy"])
def backend(request):
    return request.param


def test_any_spelling_of_an_observation_gives_the_same_fresh_action(backend):
    policy, wide = random_policy(backend=backend), np.array([1.0, -2.0, 0.0, 3.0])
    spellings = [wide, wide.astype("f4"), wide.astype(">f4"), wide.astype(int), wide.tolist(), wide.repeat(2)[::2]]
    actions = [policy.act(observation) for observation in spellings]
    np.testing.assert_array_equal(actions, np.tile(policy.act_batch(wide[None]), (len(spellings), 1)))
    assert actions[0].dtype == np.float32 and actions[0].flags.writeable
    assert not np.shares_memory(actions[0], actions[1])


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
def test_a_value_that_is_not_finite_is_refused_by_name(backend, value):
    policy, observation = random_policy(backend=backend), np.array([0, 0, value, 0])
    with pytest.raises(NotFiniteError, match="'obs2'"):
        policy.act(observation)
    with pytest.raises(NotFiniteError, match="'obs2'"):
        policy.act_batch(observation[None])


@pytest.mark.parametrize("observation", [np.zeros(3), np.zeros(5, "f"), 1.0, None, "abcd", {"a": 1}, [[1], [2, 3, 4]]])
def test_a_malformed_observation_is_refused(backend, observation):
    with pytest.raises(InputError, match="does not fit"):
        random_policy(backend=backend).act(observation)


def test_nested_observations_and_actions(backend):
    observation_layout = NestedLayout((ArrayLayout((3, 6)), ArrayLayout((), "int64")), ("grid", "mode"))
    parts = (ArrayLayout((1,), "float64"), ArrayLayout((), "int64"), ArrayLayout(()), ArrayLayout((1,), "int8"))
    nested = replace(mixed_interface(), observation_layout=observation_layout, action_layout=NestedLayout(parts))
    policy, flat = random_policy(nested, backend=backend), np.append(np.linspace(-1, 1, 18), 2)

    action = policy.act({"mode": 2, "grid": flat[:18].reshape(3, 6)})

    assert [part.dtype.name for part in action] == ["float64", "int64", "float32", "int8"]
    np.testing.assert_array_equal(nested.flatten_action(action), random_policy(mixed_interface()).act(flat))
    with pytest.raises(InputError, match="'mode'"):
        policy.act({"grid": np.zeros((3, 6))})


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"observations": (Channel("obs1"), Channel("obs0"))}, "observation 0: expected 'obs0', found 'obs1'"),
        ({"observations": (Channel("obs0"), Channel("obs1", "deg"))}, "found 'obs1' [deg]"),
        ({"observations": (Channel("obs0"),)}, "expected 2, found 1"),
        ({"actions": (ActionChannel("action0", high=1.0000001),)}, "to 1.0000001"),
        ({"period_us": 20_000}, "expected 10000 µs, found 20000 µs"),
    ],
)
def test_interfaces_show_their_differences(change, shown):
    ours = plain_interface(2, 1)
    assert not ours.differences(plain_interface(2, 1))
    assert shown in ours.differences(replace(ours, **change))[0]


def test_counts_as_people_type_them():
    assert {parse_count(text) for text in ("1e6", "1_000_000", "1,000,000", "1000k", " 1M", "1000000.0")} == {10**6}
    assert {parse_count(text) for text in ("1.5", "-3", "1,5", "nan", "1e999", "", "k")} == {None}
