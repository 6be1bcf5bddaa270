"""The control process's settings. It has no msgspec; any other name is the learner's to check."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ...common.quantities import parse_count
from ...runtime.errors import InputError, suggest
from ...runtime.interface.channels import Interface
from ...runtime.interface.contract import Contract
from ...runtime.interface.heads import Heads

MAX_STEPS = 10**8


@dataclass(frozen=True)
class Settings:
    """docs/adapt.md describes each. A 0 marked *auto* is worked out when the run starts."""

    steps: int = 50_000  # every step of the plant, evaluations too
    seed: int = 0
    warm_up_steps: int = 0  # auto
    critic_steps: int = 0  # auto
    eval_every: int = 0  # auto
    eval_episodes: int = 3
    warm_up_noise: float = 0.3  # on r
    noise: float = 0.2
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

    def settled(self) -> "Settings":
        return replace(
            self,
            warm_up_steps=self.warm_up_steps or min(max(self.steps // 25, 1), 2000),
            critic_steps=self.critic_steps or min(max(self.steps // 50, 1), 1000),
            eval_every=self.eval_every or min(max(self.steps // 4, 1), 20_000),
        )


SETTING_NAMES = tuple(field.name for field in fields(Settings))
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
    """`scale` is a share of half of a channel's range. `low` and `high` are in the channel's own units."""
    heads = Heads(interface.actions)
    if not len(heads.continuous):
        raise InputError("A residual corrects continuous actions, and these are all discrete. Train a new policy.")
    scale = _by_channel("scale", settings.get("scale", DEFAULT_SCALE), interface, np.zeros(heads.channels))
    low, high = (_by_channel(end, settings.get(end, {}), interface, getattr(heads, end)) for end in ("low", "high"))
    if not ((heads.low <= low.astype(np.float32)) & (low < high) & (high.astype(np.float32) <= heads.high)).all():
        raise InputError("low and high must lie within each action's bounds, with low below high.")
    unit_low, unit_high = (2 * (end - heads.low) / (heads.high - heads.low) - 1 for end in (low, high))
    return Contract(scale, unit_low.clip(-1, 1), unit_high.clip(-1, 1))
