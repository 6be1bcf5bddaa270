"""The control process: plays episodes, keeps the journal, and takes new weights between episodes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...common.adaptation.journal import Journal, JournalEntry
from ...common.adaptation.schedule import BASELINE, EVALUATION, ONLINE, Schedule
from ...common.adaptation.setup import Setup
from ...common.interrupts import deferred_interrupt
from ...runtime.control.log import LogWriter
from ...runtime.control.loop import ControlLoop
from .connect import Connection
from .curves import AdaptCurveRow, add_to_curves, start_curves
from .exploration import ExploringPolicy
from .learner_link import LearnerLink


@dataclass(frozen=True)
class AdaptStatus:
    """How an adaptation stands after an episode."""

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
    task: str  # the simulation's name, or the robot's task file

    def __str__(self) -> str:
        base = "" if self.base_return is None else f" (base {self.base_return:,.1f})"
        evaluation = "" if self.evaluation is None else f", evaluation {self.evaluation:,.1f}"
        return (
            f"{self.phase}, {self.steps:,} steps: return {self.episode_return:,.1f}{base}{evaluation}, "
            f"residual {self.residual_size:.0%}, backlog {self.backlog}, missed {self.missed}"
        )


class ControlProcess:
    """Takes up the journal in `run`, and goes on with it."""

    def __init__(self, run: Path, setup: Setup, to: Connection, policy: ExploringPolicy, log: LogWriter | None) -> None:
        self.journal = Journal(run)
        self.schedule = Schedule(setup)
        self.loop = ControlLoop(policy, to.runner, hz=to.hz, log=log)
        self._run = run
        self._setup = setup
        self._to = to
        self._policy = policy
        self._earlier_rows = []
        for episode in self.journal:
            self.schedule.add(episode)
            self._earlier_rows.append(AdaptCurveRow.after(episode, self.schedule.state))

    def run(self, learner: LearnerLink, on_status: Callable[[AdaptStatus], None]) -> None:
        start_curves(self._run, self._earlier_rows)
        if self._to.is_live:
            learner.give_way()
        while phase := self.schedule.next_phase:
            on_status(self._play(phase, learner))
        self._to.runner.abort()
        learner.wait_until_taken(len(self.journal))

    def _choose_weights(self, phase: str, learner: LearnerLink) -> tuple[int, dict[str, Any] | None]:
        state = self.schedule.state
        # A robot that is not live loses nothing by waiting, and a run on it is then repeatable.
        if not self._to.is_live or (phase == EVALUATION and self.schedule.is_ending and not state.trial_returns):
            learner.wait_until_taken(len(self.journal))
        version, weights = learner.newest()
        if phase not in (ONLINE, EVALUATION):
            return version, None
        if state.trial_returns:
            return version, state.trial_weights
        return version, state.best_weights if version < state.rolled_back_at else weights

    def _prepare(self, phase: str) -> None:
        settings = self._setup.settings
        state = self.schedule.state
        rng = np.random.default_rng([settings.seed, state.episodes])
        noise = rng.standard_normal((self.schedule.step_limit, len(self._setup.contract.channels)), np.float32)
        if phase in (BASELINE, EVALUATION):  # on the same seeds, so that they compare in pairs
            self._policy.noise = np.zeros_like(noise)
            self._to.choose_start(True, len(state.base_returns if phase == BASELINE else state.trial_returns))
        else:
            self._policy.noise = noise * (settings.noise if phase == ONLINE else settings.warm_up_noise)
            self._to.choose_start(False, int(rng.integers(2**31)))
        self._policy.forget()
        self._to.runner.time_limit = self.schedule.step_limit

    def _play(self, phase: str, learner: LearnerLink) -> AdaptStatus:
        """However an episode ends, the robot is made safe first, and then the steps that it had are kept."""
        version, weights = self._choose_weights(phase, learner)
        self._policy.controller.use(weights)
        self._prepare(phase)
        missed_before = self.loop.missed
        failure: BaseException | None = None
        try:
            if self.loop.run().interrupted:
                failure = KeyboardInterrupt()
        except BaseException as error:
            failure = error
        with deferred_interrupt() as interrupted:
            rewards = []
            try:
                rewards = self._conclude()
            except Exception as error:
                self._to.runner.abort()
                failure = error
            if failure and len(self._policy.decisions) < 2:
                raise failure
            episode = self._entry(
                rewards,
                phase=phase,
                version=version,
                weights=weights if phase == EVALUATION else None,
                missed=self.loop.missed - missed_before,
                broken="" if rewards else f"{type(failure).__name__}: {failure}"[:500],
            )
            self.journal.append(episode)
            went_back = self.schedule.add(episode)
            add_to_curves(self._run, AdaptCurveRow.after(episode, self.schedule.state))
        learner.announce()
        if failure or interrupted.is_set():
            raise failure or KeyboardInterrupt
        state = self.schedule.state
        return AdaptStatus(
            phase=phase,
            steps=state.steps,
            episodes=state.episodes,
            episode_return=episode.total_reward,
            base_return=state.base_return,
            evaluation=state.evaluation,
            residual_size=episode.residual_size,
            backlog=len(self.journal) - learner.taken,
            missed=state.missed,
            went_back=went_back,
            task=self._to.env["name"],
        )

    def _conclude(self) -> list[float]:
        """The rewards of a whole episode, and none for a broken one. The learner needs its last inputs too."""
        runner = self._to.runner
        if not (self._policy.decisions and runner.ended and len(runner.measurements) > runner.steps):
            return []
        last = runner.measurements[-1]
        if last.applied is not None:
            self._policy.acted(last.applied)
        self._policy.act(last.readings, last.elapsed)
        return runner.rewards()

    def _entry(self, rewards: list[float], **header: Any) -> JournalEntry:
        runner = self._to.runner
        decisions = self._policy.decisions
        steps = len(decisions) - 1
        gaps = np.array([each.missed > 0 or each.elapsed > 1 for each in runner.measurements[1 : steps + 1]])
        if runner.results:  # MuJoCo's jump is no more to be learned from than a missed period
            gaps |= [result.unstable for result in runner.results[:steps]]
        inputs = np.array([decision.inputs for decision in decisions])
        actions = np.array([decision.action for decision in decisions[:steps]])
        return JournalEntry(
            number=len(self.journal),
            observations=np.array(self._policy.observations[: steps + 1]),
            inputs=inputs,
            actions=self._policy.controller.action_map.to_unit(actions, inputs[:steps]),
            rewards=np.array(rewards, np.float32) if rewards else np.zeros(steps, np.float32),
            gaps=gaps.astype(np.float32),
            terminated=runner.terminated,
            residual_size=float(np.abs([decision.correction for decision in decisions]).mean()),
            **header,
        )
