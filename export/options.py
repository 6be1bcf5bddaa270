"""The settings of an export."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from ..sim.workers import MAX_WORKERS
from ..train.settings.config import Count, CountOrZero, Dimensions, Fraction


class Options(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Each is a flag of `hdedge export`, and a keyword of `export`."""

    # The student
    # Its dimensions. "auto" looks for the fewest that pass. None is 64, or with `max_bytes` as many as fit.
    D: Dimensions | Literal["auto"] | None = None
    max_bytes: Count | None = None  # the most that policy.hde may take
    form: Literal["hd", "mlp"] | None = None  # None is HD, or with `max_bytes` whichever does better
    bits: Literal[8, 16, 32] | None = None  # None: 8 if that is enough, else 16; 32 keeps the weights as float32
    prune: Literal["greedy", "norm"] = "greedy"  # how its dimensions are chosen from the teacher's
    rounds: Annotated[int, Meta(ge=0, le=1000)] | None = None  # of distillation; None: as many as it needs
    finetune: CountOrZero = 0  # PPO steps on the student
    hz: Annotated[float, Meta(gt=0, le=1e6)] | None = None  # a rate that the board must keep up, besides the task's

    # The gate
    keep: Annotated[float, Meta(gt=0, le=10)] = 0.95  # the share of the teacher's gain over idle that must stay
    min_return: Annotated[float, Meta(ge=-1e300, le=1e300)] | None = None  # the lowest mean return that passes
    max_failure_rate: Fraction | None = None  # the largest share of episodes that may fail
    max_episodes: Annotated[int, Meta(ge=2, le=100_000)] | None = None  # None: a cap that suits the task

    seed: Annotated[int, Meta(ge=0, le=2**62)] = 0  # of distillation; the gate's seeds are always the same
    workers: Annotated[int, Meta(ge=0, le=MAX_WORKERS)] = 0  # simulation processes; 0: one for each core

    @property
    def wants_smallest(self) -> bool:
        """The smallest student that passes."""
        return self.D == "auto"

    @property
    def wants_best(self) -> bool:
        """The best student that fits in `max_bytes`."""
        return self.D is None and self.max_bytes is not None
