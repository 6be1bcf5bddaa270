"""The control process: plays episodes, keeps the journal, and takes new weights between episodes."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...common.adaptation.controller import ResidualController
from ...common.adaptation.journal import Journal, JournalEntry
from ...common.adaptation.schedule import BASELINE, EVALUATION, ONLINE, Schedule
from ...common.adaptation.setup import Setup
from ...common.interrupts import deferred_interrupt
from ...common.outside_base import OutsideBase
from ...runtime.control.latency import LatencyHistogram
from ...runtime.files import write_atomically
from .learner_link import LearnerLink
from .plants import Plant, Start
from .recording import Recording

_CURVES = "steps,episodes,phase,return,eval_return,base_return,residual_size,missed,version,broken\n"


@dataclass(frozen=True)
class Status:
    """After an episode."""

    phase: str
    steps: int
    episodes: int
    episode_return: float
    base_return: float | None
    evaluation: float | None  # the latest
    residual_size: float  # the mean of |r|, from 0 to 1
    backlog: int  # episodes that the learner has yet to take
    missed: int
    went_back: bool  # the evaluation fell clearly below the base, and the best weights are back in use

    def __str__(self) -> str:
        base = "" if self.base_return is None else f" (base {self.base_return:,.1f})"
        evaluation = "" if self.evaluation is None else f", evaluation {self.evaluation:,.1f}"
        return (
            f"{self.phase}, {self.steps:,} steps: return {self.episode_return:,.1f}{base}{evaluation}, "
            f"residual {self.residual_size:.0%}, backlog {self.backlog}, missed {self.missed}"
        )


class Collector:
    def __init__(
        self, run: Path, setup: Setup, plant: Plant, controller: ResidualController, outside: OutsideBase | None
    ) -> None:
        self.journal, self.schedule, self.latency = Journal(run), Schedule(setup), LatencyHistogram()
        self._setup, self._plant, self._controller, self._outside = setup, plant, controller, outside
        self._curves = run / "curves.csv"
        self._earlier_rows = [self._count(episode)[1] for episode in self.journal]

    def _count(self, episode: JournalEntry) -> tuple[bool, list[Any]]:
        went_back, state = self.schedule.add(episode), self.schedule.state
        whole = not episode.broken
        evaluation = state.evaluation if whole and episode.phase == EVALUATION and not state.trial_returns else None
        figures = [episode.total_reward if whole else None, evaluation, state.base_return, episode.residual_size]
        texts = ["" if figure is None else f"{figure:.6g}" for figure in figures]
        return went_back, [
            state.steps,
            state.episodes,
            episode.phase,
            *texts,
            state.missed,
            episode.version,
            +(not whole),
        ]

    def _add_curves(self, rows: list[list[Any]]) -> None:
        with self._curves.open("a", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)

    def _choose_weights(self, phase: str, learner: LearnerLink) -> tuple[int, dict[str, Any] | None]:
        state = self.schedule.state
        # A plant that is not live loses nothing by waiting, and a run on it is then repeatable.
        if not self._plant.is_live or (phase == EVALUATION and self.schedule.is_ending and not state.trial_returns):
            learner.wait_until_taken(len(self.journal))
        version, weights = learner.newest()
        if phase not in (ONLINE, EVALUATION):
            return version, None
        if state.trial_returns:
            return version, state.trial_weights
        return version, state.best_weights if version < state.rolled_back_at else weights

    def _prepare(self, phase: str) -> Recording:
        settings, state = self._setup.settings, self.schedule.state
        rng = np.random.default_rng([settings.seed, state.episodes])
        noise = rng.standard_normal((self.schedule.step_limit, len(self._setup.contract.channels)), np.float32)
        if phase in (BASELINE, EVALUATION):  # on the same seeds, so that they compare in pairs
            noise, start = 0 * noise, Start(True, len(state.base_returns if phase == BASELINE else state.trial_returns))
        else:
            noise *= settings.noise if phase == ONLINE else settings.warm_up_noise
            start = Start(False, int(rng.integers(2**31)))
        self._controller.reset()
        return Recording(self._plant, self._controller.step, self._outside, noise, start)

    def _keep(self, recording: Recording, rewards: list[float], broken: str, **header: Any) -> JournalEntry:
        steps = recording.steps
        actions, inputs, corrections = map(np.array, zip(*recording.decisions[: steps + 1], strict=True))
        episode = JournalEntry(
            number=len(self.journal),
            observations=np.array(recording.observations[: steps + 1]),
            inputs=inputs,
            actions=self._controller.heads.to_unit(actions[:steps]),
            rewards=np.zeros(steps, np.float32) if broken else np.array(rewards, np.float32),
            gaps=np.array(recording.gaps[:steps], np.float32),
            terminated=recording.terminated,
            broken=broken,
            missed=recording.missed,
            residual_size=float(np.abs(corrections).mean()),
            **header,
        )
        self.journal.append(episode)
        return episode

    def _play(self, phase: str, learner: LearnerLink, make_safe: Callable[[], None]) -> Status:
        version, weights = self._choose_weights(phase, learner)
        self._controller.use(weights)
        recording, rewards, failure = self._prepare(phase), [], None
        try:
            recording.play(self.latency)
        except BaseException as error:
            make_safe()  # before the disk is touched
            failure = error
        with deferred_interrupt() as interrupted:
            if failure and not recording.steps:
                raise failure
            try:
                rewards = self._plant.rewards() if recording.is_whole else []
            except Exception as error:
                failure = error
            broken = "" if rewards else f"{type(failure).__name__}: {failure}"[:500]
            header = {"phase": phase, "version": version, "weights": weights if phase == EVALUATION else None}
            episode = self._keep(recording, rewards, broken, **header)
            went_back, row = self._count(episode)
            self._add_curves([row])
        learner.announce()
        if failure or interrupted.is_set():
            raise failure or KeyboardInterrupt
        state = self.schedule.state
        returns = (episode.total_reward, state.base_return, state.evaluation)
        health = (episode.residual_size, len(self.journal) - learner.taken, state.missed, went_back)
        return Status(phase, state.steps, state.episodes, *returns, *health)

    def run(self, learner: LearnerLink, make_safe: Callable[[], None], on_status: Callable[[Status], None]) -> None:
        write_atomically(self._curves, _CURVES)
        self._add_curves(self._earlier_rows)
        if self._plant.is_live:
            learner.give_way()
        while phase := self.schedule.next_phase:
            on_status(self._play(phase, learner, make_safe))
        make_safe()
        learner.wait_until_taken(len(self.journal))
