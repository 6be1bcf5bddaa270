"""Disjoint ranges of episode seeds, so that no figure is measured on episodes that chose it."""

from ..runtime.errors import InputError

EVAL = range(0, 1_000_000_000)  # the user's
SELECTION = range(1_000_000_000, 1_100_000_000)  # choose a checkpoint, a student or a bit width
GATE = range(1_100_000_000, 1_200_000_000)
DISTILLATION = range(1_200_000_000, 1_300_000_000)
TRAINING = range(1_300_000_000, 2**31)

DEFAULT_EVAL_SEED = 10_000
MAX_EPISODES = 1_000_000


def eval_seeds(first: int, episodes: int) -> range:
    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"The number of episodes must be from 1 to {MAX_EPISODES:,}, not {episodes}.")
    if first not in EVAL or first + episodes > EVAL.stop:
        raise InputError(f"Seeds must be from 0 to {EVAL.stop - 1:,}; training and export keep the higher ones.")
    return range(first, first + episodes)
