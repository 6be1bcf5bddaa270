"""The control process's settings. It has no msgspec; any other name is the learner's to check."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ...runtime.errors import InputError, suggest
from ...runtime.interface.channels import Interface
from ...runtime.interface.contract import Contract
from ...runtime.interface.heads import ActionMap, Heads
from ..quantities import parse_count

MAX_STEPS = 10**8


@dataclass(frozen=True)
class AdaptSettings:
    """How an adaptation spends its steps. A 0 for a number of steps is worked out when the run starts."""

    steps: int = 50_000  # every step of the plant, evaluations too
    seed: int = 0  # of the noise, the learner and a simulation's starts
    warm_up_steps: int = 0  # of the base with noise, from which the learner takes its statistics
    critic_steps: int = 0  # after those, in which only the critics learn
    eval_every: int = 0  # online steps between two evaluations
    eval_episodes: int = 3  # in the base's evaluation, and in each later one
    warm_up_noise: float = 0.3  # the standard deviation of the noise on r, until the actor learns
    noise: float = 0.2  # the same, from then on
    tolerance: float = 0.1  # the share of the base's return by which an evaluation may fall short

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is int and type(value) is not int:
                value = parse_count(str(value))
            lowest = 1 if field.name in ("steps", "eval_episodes") else 0
            if isinstance(value, bool) or not isinstance(value, int | float) or not lowest <= value <= MAX_STEPS:
                kind = "a whole number" if field.type is int else "a number"
                raise InputError(
                    f"The setting {field.name} cannot be {getattr(self, field.name)!r}. "
                    f"Give {kind} from {lowest} to {MAX_STEPS:,}."
                )
            object.__setattr__(self, field.name, value)

    def settled(self) -> "AdaptSettings":
        return replace(
            self,
            warm_up_steps=self.warm_up_steps or min(max(self.steps // 25, 1), 2000),
            critic_steps=self.critic_steps or min(max(self.steps // 50, 1), 1000),
            eval_every=self.eval_every or min(max(self.steps // 4, 1), 20_000),
        )


SETTING_NAMES = tuple(field.name for field in fields(AdaptSettings))
CONTRACT_NAMES = ("scale", "low", "high")
DEFAULT_SCALE = 0.4


def _by_channel(name: str, value: Any, interface: Interface, default: np.ndarray) -> np.ndarray:
    """From a number for every continuous channel, or a dict of numbers by name."""
    names = [channel.name for channel in interface.actions if not channel.discrete]
    chosen = value if isinstance(value, dict) else dict.fromkeys(names, value)
    for channel, number in chosen.items():
        if channel not in names:
            raise InputError(f"{name} names '{channel}', which is not a continuous action. {suggest(channel, names)}")
        if type(number) not in (int, float):
            raise InputError(f"{name} takes a number, or a dict of numbers by channel, not {value!r}.")
    return np.array([chosen.get(each.name, usual) for each, usual in zip(interface.actions, default, strict=True)])


def make_contract(settings: Mapping[str, Any], interface: Interface) -> Contract:
    """`scale` is a share of half of a channel's range, or of its step. `low` and `high` are in its own units."""
    heads = Heads(interface.actions)
    if not len(heads.continuous):
        raise InputError("A residual corrects continuous actions, and these are all discrete. Train a new policy.")
    scale = _by_channel("scale", settings.get("scale", DEFAULT_SCALE), interface, np.zeros(heads.channels))
    low = _by_channel("low", settings.get("low", {}), interface, heads.low)
    high = _by_channel("high", settings.get("high", {}), interface, heads.high)
    if not ((heads.low <= low.astype(np.float32)) & (low < high) & (high.astype(np.float32) <= heads.high)).all():
        raise InputError("low and high must lie within each action's bounds, with low below high.")
    for index in ActionMap(interface).stepped:
        if (low[index], high[index]) != (heads.low[index], heads.high[index]):
            raise InputError(
                f"'{interface.actions[index].name}' moves in steps, and a residual corrects those, so low and high "
                "cannot bound it. Use --limit."
            )
    unit_low = 2 * (low - heads.low) / (heads.high - heads.low) - 1
    unit_high = 2 * (high - heads.low) / (heads.high - heads.low) - 1
    return Contract(scale, unit_low.clip(-1, 1), unit_high.clip(-1, 1))
