"""The settings of an export."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from ..sim.workers import MAX_WORKERS
from ..train.settings.config import CountOrZero, Dimensions, Fraction


class Options(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    D: Dimensions | Literal["auto"] = 64
    bits: Literal[8, 16, 32] | None = None  # None: 8 if that holds, else 16; 32 keeps the weights as float32
    prune: Literal["greedy", "norm"] = "greedy"
    rounds: Annotated[int, Meta(ge=0, le=1000)] | None = None  # of distillation; None: until the student holds
    finetune: CountOrZero = 0  # PPO steps on the student
    hz: Annotated[float, Meta(gt=0, le=1e6)] | None = None  # the rate that the board must keep up

    keep: Annotated[float, Meta(gt=0, le=10)] = 0.95
    min_return: Annotated[float, Meta(ge=-1e300, le=1e300)] | None = None
    max_failure_rate: Fraction | None = None
    max_episodes: Annotated[int, Meta(ge=2, le=100_000)] = 60  # the gate's cap

    seed: Annotated[int, Meta(ge=0, le=2**62)] = 0
    workers: Annotated[int, Meta(ge=0, le=MAX_WORKERS)] = 0  # 0: one for each core
