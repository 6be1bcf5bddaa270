"""Turns an environment's spaces into an Interface.

An environment may describe itself with the attributes `observation_names`, `observation_units`, `action_names`,
`action_units`, `safe_action`, `dt`, `front_end`, `trips` and `set_points`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ...runtime.errors import InputError
from ...runtime.interface.channels import MAX_OBSERVATIONS, ActionChannel, Channel, Interface
from ...runtime.interface.front_end import FrontEnd
from ...runtime.interface.layout import ArrayLayout, Layout, NestedLayout
from ...runtime.interface.set_points import SetPoint
from ...runtime.interface.trips import OutOfRange, Stuck
from ..mjcf.names import joint_channels
from .actions import controls_behind, rest_of, with_joint_reading
from .layers import declared, mujoco_task_setting
from .period import period_of, stated_period_us

_Leaf = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
_IMAGE_SIDE = 16  # the least


def _children(space: spaces.Dict | spaces.Tuple) -> list[tuple[Any, spaces.Space]]:
    return list(space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))


def _leaves(space: spaces.Space, kind: str, path: str = "") -> Iterator[tuple[str, _Leaf]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in _children(space):
            named = isinstance(key, str) and not path
            yield from _leaves(child, kind, key if named else f"{path or kind}.{key}")
    elif isinstance(space, _Leaf):
        yield path or kind, space
    else:
        raise InputError(
            f"'{path or kind}' is a {type(space).__name__} space, which has no fixed list of numbers. "
            "Wrap the environment so that it is a Box, a discrete space, or a Dict or Tuple of them."
        )


def _layout(space: spaces.Space) -> Layout:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys, children = zip(*_children(space), strict=True)
        if isinstance(space, spaces.Dict) and not all(isinstance(key, str) for key in keys):
            raise InputError(f"The keys of a Dict space must be text, not {keys}.")
        return NestedLayout(tuple(map(_layout, children)), keys if isinstance(space, spaces.Dict) else None)
    return ArrayLayout(tuple(map(int, space.shape or ())), np.dtype(space.dtype).name)


def _element_names(path: str, leaf: _Leaf) -> list[str]:
    count = _layout(leaf).size
    return [path] if count == 1 else [f"{path}[{index}]" for index in range(count)]


def _is_image(leaf: _Leaf) -> bool:
    shape = leaf.shape or ()
    if len(shape) >= 2 and leaf.dtype == np.uint8:
        return True
    # The colours come first or last, so the middle axis and one of the others are the sides.
    return len(shape) == 3 and shape[1] >= _IMAGE_SIDE and max(shape[0], shape[2]) >= _IMAGE_SIDE


def _observation_channels(space: spaces.Space) -> list[Channel]:
    channels = []
    for path, leaf in _leaves(space, "obs"):
        if _is_image(leaf) or _layout(leaf).size > MAX_OBSERVATIONS:
            raise InputError(
                f"The observation space '{path}', {leaf.shape} of {leaf.dtype}, is an image or too large. hdedge "
                f"takes vectors of up to {MAX_OBSERVATIONS} numbers: wrap the environment to give measured features."
            )
        channels += map(Channel, _element_names(path, leaf))
    return channels


def _inward_float32(bound: np.ndarray, direction: int) -> np.ndarray:
    """The nearest float32 that is not outside the bound."""
    with np.errstate(over="ignore"):
        rounded = bound.astype(np.float32)
    outside = np.isfinite(rounded) & (rounded < bound if direction > 0 else rounded > bound)
    return np.where(outside, np.nextafter(rounded, np.float32(direction * np.inf)), rounded)


def _action_bounds(leaf: _Leaf) -> tuple[Any, Any]:
    if isinstance(leaf, spaces.Discrete):
        return leaf.start, leaf.start + leaf.n - 1
    if isinstance(leaf, spaces.MultiDiscrete):
        return leaf.start, leaf.start + leaf.nvec - 1
    if isinstance(leaf, spaces.MultiBinary):
        return np.zeros(leaf.shape), np.ones(leaf.shape)
    return _inward_float32(leaf.low, 1), _inward_float32(leaf.high, -1)


def _for_each_channel(env: gym.Env, attribute: str, count: int, optional: int = 0) -> list[Any] | None:
    """An attribute with one entry for each channel, or one for all, from the environment or any of its wrappers.

    It may leave out the `optional` last channels.
    """
    value = declared(env, attribute)
    if value is None:
        return None
    values = [value] * (count - optional) if np.ndim(value) == 0 else list(value)
    if len(values) not in (count, count - optional):
        raise InputError(f"The environment's {attribute} has {len(values)} entries for {count} channels.")
    return values


def _labelled(env: gym.Env, kind: str, channels: list[Channel], optional: int = 0) -> list[Channel]:
    for attribute in ("name", "unit"):
        if texts := _for_each_channel(env, f"{kind}_{attribute}s", len(channels), optional):
            labelled = [replace(channel, **{attribute: text}) for channel, text in zip(channels, texts, strict=False)]
            channels = labelled + channels[len(labelled) :]
    return channels


def action_channels(env: gym.Env, observations: Sequence[Channel]) -> list[ActionChannel]:
    labels, limits = [], []
    for path, leaf in _leaves(env.action_space, "action"):
        labels += map(Channel, _element_names(path, leaf))
        discrete = np.dtype(leaf.dtype).kind != "f"
        lows, highs = map(np.ravel, _action_bounds(leaf))
        limits += [(float(low), float(high), discrete) for low, high in zip(lows, highs, strict=True)]
    controls = controls_behind(env)
    if controls:
        labels = [Channel(control.name) for control in controls]
    labels = _labelled(env, "action", labels)
    safe = _for_each_channel(env, "safe_action", len(labels)) or [None] * len(labels)
    channels = []
    for index, (label, (low, high, discrete)) in enumerate(zip(labels, limits, strict=True)):
        rest = rest_of(env, index, controls[index]) if controls and not discrete else None
        channels.append(
            ActionChannel(
                name=label.name,
                unit=label.unit,
                low=low,
                high=high,
                discrete=discrete,
                safe=safe[index],
                rest=None if rest is None else min(max(rest, low), high),
            )
        )
        if controls and rest is not None:
            channels[-1] = with_joint_reading(env, channels[-1], controls[index], observations)
    return channels


def _set_points(env: gym.Env) -> Any:
    """An attribute `set_points` that holds no SetPoint is the environment's own affair.

    So are those inside a wrapper that makes other numbers of the observation.
    """
    set_points = declared(env, "set_points")
    if isinstance(env, gym.wrappers.TransformObservation) and "set_points" not in vars(env):
        return ()
    listed = set_points if isinstance(set_points, list | tuple) else [set_points]
    if not any(isinstance(each, SetPoint) for each in listed):
        return ()
    if not all(isinstance(each, SetPoint) for each in listed):
        raise InputError(f"The environment's set_points must be a list of SetPoint(...), not {set_points!r}.")
    return listed


def _named_observations(env: gym.Env, set_points: list[SetPoint]) -> list[Channel]:
    channels = _observation_channels(env.observation_space)
    if env.observation_space is env.unwrapped.observation_space:
        channels = joint_channels(env) or channels
    sensor_count = len(channels) - len(set_points)
    if set_points and sensor_count < 1:
        raise InputError("The observation must have at least one sensor, and then a channel for each set-point.")
    steered = [Channel(each.name, each.unit) for each in set_points]
    channels = channels[:sensor_count] + steered
    if isinstance(env, gym.wrappers.TransformObservation):  # the names inside are those of other numbers
        return channels
    return _labelled(env, "observation", channels, optional=len(steered))


def _trips(env: gym.Env) -> Any:
    """An attribute `trips` that holds no trip, such as a count of journeys, is the environment's own affair."""
    trips = declared(env, "trips")
    listed = trips if isinstance(trips, list | tuple) else [trips]
    return listed if any(isinstance(trip, Stuck | OutOfRange) for trip in listed) else ()


def needs_period(front_end: Any) -> bool:
    """Whether any of its features is a rate, or integrates one."""
    return isinstance(front_end, FrontEnd) and any(feature.needs_period for feature in front_end.features)


def interface_of(env: gym.Env) -> Interface:
    """The environment may be stepped to find its period, so reset it afterwards."""
    set_points = _set_points(env)
    observations = _named_observations(env, set_points)
    actions = action_channels(env, observations)
    observation_layout = _layout(env.observation_space)
    action_layout = _layout(env.action_space)
    is_vector = isinstance(observation_layout, ArrayLayout) and len(observation_layout.shape) == 1
    front_end = declared(env, "front_end")
    period_us = period_of(env).microseconds
    if not period_us and needs_period(front_end):
        period_us = stated_period_us(env)  # so that earlier policies still run; the check lets no new one train
    interface = Interface(
        observations=tuple(observations),
        actions=tuple(actions),
        period_us=period_us,
        observation_layout=None if is_vector else observation_layout,
        action_layout=None if action_layout == ArrayLayout((len(actions),)) else action_layout,
        front_end=front_end,
        trips=_trips(env),
        set_points=set_points,
    )
    steps = mujoco_task_setting(env, "action_steps")
    return interface.with_action_steps(steps) if steps else interface
