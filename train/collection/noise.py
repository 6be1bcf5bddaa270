"""Exploration noise, which a copy may hold for several steps so that its pushes add up."""

import numpy as np

from ...runtime.interface.heads import Heads


def draw_noise(heads: Heads, rows: int, rng: np.random.Generator) -> np.ndarray:
    """A column for each of the actor's outputs: normal for a continuous action, and Gumbel for a discrete choice."""
    normal = rng.standard_normal((rows, len(heads.continuous)), np.float32)
    if not heads.discrete:
        return normal
    noise = np.empty((rows, heads.outputs), np.float32)
    noise[:, heads.continuous_outputs] = normal
    for _, span in heads.discrete:
        noise[:, span] = rng.gumbel(size=(rows, span.stop - span.start))
    return noise


class HeldNoise:
    """Holding changes how steps follow each other, and leaves each step's own distribution as it is."""

    def __init__(self, heads: Heads, copies: int) -> None:
        self._heads = heads
        self.held = np.full((copies, heads.outputs), np.nan, np.float32)  # NaN: the copy holds none

    def forget(self, copy: int) -> None:
        self.held[copy] = np.nan

    def next(self, copies: np.ndarray, mean_steps: float, rng: np.random.Generator) -> np.ndarray:
        """Each copy keeps a draw for `mean_steps` on average."""
        noise = draw_noise(self._heads, len(copies), rng)
        if mean_steps > 1:
            held = self.held[copies]
            keeps = (rng.random(len(copies)) > 1 / mean_steps) & ~np.isnan(held[:, 0])
            noise[keeps] = held[keeps]
            self.held[copies] = noise
        return noise
