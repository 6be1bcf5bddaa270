"""Plays whole episodes with any controller."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..envs.batched import BatchedEnv, Episode
from ..envs.task import Task
from ..workbench import Workbench
from ..workers import Workers
from .controllers import Controller, SideBySide, is_stateless


def play_on(env: BatchedEnv, controller: Controller, seeds: Sequence[int], among: range | None = None) -> list[Episode]:
    """One episode for each seed, in their order. A copy that has ended its episode takes the next seed.

    `among` are the copies that it may use, if not all.
    """
    used = (among or range(env.copies))[: len(seeds)]
    players = SideBySide(controller, env, used)
    waiting = iter(enumerate(seeds))
    playing: dict[int, int] = {}  # the place of each busy copy's seed
    finished: dict[int, Episode] = {}

    def begin(copy: int) -> None:
        if following := next(waiting, None):
            playing[copy], seed = following
            env.reset(copy, seed)
            players.reset(copy)

    for copy in used:
        begin(copy)
    copies = np.array(sorted(playing))
    while playing:
        if ended := env.step(copies, players.act(copies)).episodes:
            for copy, episode in ended.items():
                finished[playing.pop(copy)] = episode
                begin(copy)
            copies = np.array(sorted(playing))
    return [finished[place] for place in range(len(seeds))]


def play_episode(task: Task, controller: Controller, seed: int) -> Episode:
    return play_on(task.batched, controller, [seed])[0]


def _play_share(
    controller: Controller, seeds: Sequence[int], width: int, changes: Mapping[str, Any], bench: Workbench
) -> list[Episode]:
    if not seeds:
        return []
    env, copies = bench.playing_copies(len(seeds), width, changes)
    if bench.is_local and not is_stateless(controller):  # what cannot go to a worker may not bear copying either
        return [play_on(env, controller, [seed], copies)[0] for seed in seeds]
    return play_on(env, controller, seeds, copies)


def play(
    workers: Workers, controller: Controller, seeds: Sequence[int], width: int = 1, **changes: Any
) -> list[Episode]:
    """One episode for each seed, in the order of the seeds. `changes` replace arguments of the workers' task.

    An MJCF task plays many episodes side by side. Of any other, each worker makes up to `width` copies.
    """
    count = workers.count
    jobs = [partial(_play_share, controller, seeds[index::count], width, changes) for index in range(count)]
    shares = workers.run(jobs)
    return [shares[index % count][index // count] for index in range(len(seeds))]
