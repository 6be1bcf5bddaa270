"""Whether a policy or a run fits a task, allowing for the rules that have been mended since the first release."""

import re
import warnings
from dataclasses import replace
from typing import Any, TypeVar

import gymnasium as gym

from ...runtime.interface.channels import Channel, Interface
from ..mjcf.controls import actuator_name
from ..mjcf.names import mujoco_parts
from .period import stated_period_us
from .spaces import needs_period

AnyChannel = TypeVar("AnyChannel", bound=Channel)


def _names_by_index(model: Any) -> list[str]:
    """The first release took control i for actuator i, which is wrong once an actuator has none or several."""
    if model is None or (model.actuator_ctrlnum == 1).all():
        return []
    return [actuator_name(model, actuator) for actuator in range(model.nactuator)]


def _as_once_named(
    channels: tuple[AnyChannel, ...], stored: tuple[Channel, ...], by_index: list[str]
) -> tuple[AnyChannel, ...]:
    """Each channel under its stored name, if that is one that the first release gave it."""
    if len(channels) != len(stored):
        return channels
    renamed = []
    for index, (channel, earlier) in enumerate(zip(channels, stored, strict=True)):
        former_names = [re.sub(r"#\d+", "", channel.name), *by_index[index : index + 1]]  # repeats had no number
        renamed.append(replace(channel, name=earlier.name) if earlier.name in former_names else channel)
    return tuple(renamed)


def _period_text(period_us: int) -> str:
    return f"{period_us / 1000:g} ms" if period_us else "unknown"


def _warn_of_other_ranges(stored: Interface, interface: Interface, task_name: str) -> None:
    ranges = {each.name: (each.low, each.high) for each in interface.set_points}
    for each in stored.set_points:
        low, high = ranges.get(each.name, (each.low, each.high))
        if (low, high) != (each.low, each.high):
            warnings.warn(
                f"This was made with the set-point '{each.name}' from {each.low:g} to {each.high:g}, but {task_name} "
                f"draws it from {low:g} to {high:g}. Returns and tracking errors do not compare with earlier ones.",
                stacklevel=3,
            )


def interface_for(stored: Interface, env: gym.Env, interface: Interface, task_name: str) -> Interface:
    """The interface to go on with, for weights made for `stored` in `env`, whose own is `interface`.

    Refuses weights that do not fit. Those that fit as the first release saw the task get a warning.
    """
    if not stored.differences(interface):
        _warn_of_other_ranges(stored, interface, task_name)
        return interface
    had_stated_period = stored.period_us == stated_period_us(env)
    former = replace(
        interface,
        observations=_as_once_named(interface.observations, stored.observations, by_index=[]),
        actions=_as_once_named(interface.actions, stored.actions, _names_by_index(mujoco_parts(env)[0])),
        period_us=stored.period_us if had_stated_period else interface.period_us,
        front_end=None,  # like the trips, it names channels, and is no part of a match
        trips=(),
    )
    stored.require_match(former, task_name)
    if former.names != interface.names:
        warnings.warn(
            f"This was made when some channels of {task_name} had wrong or repeated names: "
            f"{'; '.join(replace(former, period_us=interface.period_us).differences(interface)[:4])}. "
            "Their order is the same, so it still runs. Train again to get the right names.",
            stacklevel=2,
        )
    if former.period_us == interface.period_us:
        return interface
    warnings.warn(
        f"The control period of {task_name} is {_period_text(interface.period_us)}, but this was made with it as "
        f"{_period_text(stored.period_us)}. In simulation it runs as before, but on a robot it may run at the wrong "
        "rate. Give the environment its true dt, and train again.",
        stacklevel=2,
    )
    if needs_period(stored.front_end):  # the weights know their speeds in that scale
        return replace(interface, period_us=stored.period_us)
    return interface
