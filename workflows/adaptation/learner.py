"""The learner process: takes numbered episodes in order on one pipe, and publishes weights on another."""

import contextlib
import json
import time
import traceback
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from ...common.adaptation.journal import JournalEntry
from ...common.adaptation.packet import pack, receive
from ...common.adaptation.schedule import BASELINE, CRITIC, EVALUATION, ONLINE, WARM_UP, Schedule, ScheduleState
from ...common.adaptation.settings import CONTRACT_NAMES, SETTING_NAMES
from ...common.adaptation.setup import Setup
from ...common.folders import create_run_folder, locked
from ...common.perceptron import actor_from_state
from ...common.pipes import send
from ...runtime.errors import HdedgeError, InputError, suggest
from ...runtime.files import write_atomically
from ...train.residual import ResidualTD3, episode_rollout
from ...train.runs.process import check_device, torch_settings
from ...train.runs.tree_file import load_tree, reading, save_tree
from ...train.settings.config import ResidualConfig
from ...train.settings.parsing import convert_settings, settings_of
from .messages import LearnerFailure, LearnerNews

CHECKPOINT = "checkpoint.safetensors"
ERROR_FILE = "error.txt"
LOG_FILE = "log.jsonl"
SAVE_INTERVAL_S = 60
_LOCK_PATIENCE_S = 120  # the learner of a control process that was killed is still saving
# The rest of its configuration is for a learner that collects by itself.
_SETTINGS = (
    "device",
    "threads",
    "actor",
    "D",
    "beta",
    "encoder",
    "actor_hidden",
    "critic_hidden",
    "activation",
    "gamma",
    "n_step",
    "updates_per_step",
    "minibatch",
    "tau",
    "target_every",
    "policy_delay",
    "target_noise",
    "target_noise_clip",
    "residual_penalty",
    "weight_decay",
    "max_grad_norm",
    "actor_lr",
    "phi_lr",
    "mlp_lr",
    "critic_lr",
    "lr_schedule",
    "lr_floor",
    "obs_clip",
    "spread_floor",
    "replay_size",
)


@dataclass(frozen=True)
class LearnerCheckpoint:
    """The record of the learner's checkpoint file."""

    setup: Setup
    state: ScheduleState  # after the episodes that it has taken
    learner: dict[str, Any]  # its networks, optimisers and replay buffer

    def save(self, path: Path) -> None:
        save_tree(path, {"setup": self.setup.to_json(), "tally": vars(self.state), "learner": self.learner})

    @classmethod
    def load(cls, path: Path) -> Self:
        tree = load_tree(path)
        with reading(path):
            return cls(Setup.from_json(tree["setup"]), ScheduleState(**tree["tally"]), tree["learner"])


def _make_config(setup: Setup) -> ResidualConfig:
    for name in setup.learner.keys() - set(_SETTINGS):
        raise InputError(f"adapt has no setting '{name}'. {suggest(name, _SETTINGS + SETTING_NAMES + CONTRACT_NAMES)}")
    config = convert_settings(setup.learner | {"steps": setup.settings.steps}, ResidualConfig, "adapt")
    if config.encoder == "adaptive":
        raise InputError("A residual's encoder is learned or fixed.")
    check_device(config.device)
    return config


class _LearnerSession:
    """The learner and its schedule, from the folder's checkpoint if there is one."""

    def __init__(self, folder: Path, setup: Setup, config: ResidualConfig) -> None:
        self._folder = folder
        settings = settings_of(config)
        self._setup = replace(setup, learner={name: settings[name] for name in _SETTINGS})
        seed = np.random.SeedSequence(setup.settings.seed)
        self._learner = ResidualTD3(config, setup.interface.feature_count, setup.contract, seed)
        self._schedule = Schedule(setup)
        self._saved_at = time.monotonic()
        if (folder / CHECKPOINT).exists():
            self._restore()
        else:
            self.save()

    def _restore(self) -> None:
        saved = LearnerCheckpoint.load(self._folder / CHECKPOINT)
        with reading(self._folder / CHECKPOINT):
            # The control process has checked the environment, whose paths change when a project is moved.
            replace(saved.setup, env=self._setup.env).require_same(self._setup)
            self._learner.restore(saved.learner)
        self._schedule = Schedule(self._setup, saved.state)
        if (failure := self._folder / ERROR_FILE).exists():  # the same draws would fail in the same way
            self._learner.rng = np.random.default_rng(failure.stat().st_mtime_ns)
            failure.unlink()

    def save(self) -> None:
        LearnerCheckpoint(self._setup, self._schedule.state, self._learner.state()).save(self._folder / CHECKPOINT)
        self._saved_at = time.monotonic()

    def news(self) -> bytes:
        weights = asdict(self._learner.snapshot()) if self._schedule.learning_phase == ONLINE else None
        return pack(
            vars(LearnerNews(taken=self._schedule.state.episodes, weights=weights, settings=self._setup.learner))
        )

    def take(self, episode: JournalEntry) -> None:
        learner = self._learner
        state = self._schedule.state
        began = time.monotonic()
        goes_back = self._schedule.add(episode)
        report = {}
        if not episode.broken:
            rollout = episode_rollout(
                episode.inputs, episode.actions[:, self._setup.contract.channels], episode.rewards, episode.gaps > 0
            )
            rollout.terminated[-1:] = episode.terminated and not episode.gaps[-1]
            if episode.phase in (BASELINE, WARM_UP):
                learner.warm_up(rollout)
            else:
                learner.trains_actor = episode.phase in (ONLINE, EVALUATION)
                report = learner.learn(rollout, state.steps)
        if goes_back:
            learner.go_back(actor_from_state(state.best_weights) if state.best_weights else None)
        status = {"episode": episode.number, "phase": episode.phase, "steps": state.steps, "broken": episode.broken}
        self._log(status | report | {"went_back": goes_back, "seconds": time.monotonic() - began})
        warm_up_has_ended = episode.phase == WARM_UP and self._schedule.learning_phase == CRITIC
        if warm_up_has_ended or time.monotonic() - self._saved_at > SAVE_INTERVAL_S:
            self.save()

    def _log(self, status: dict[str, Any]) -> None:
        line = json.dumps(status) + "\n"
        with (self._folder / LOG_FILE).open("a") as log:
            log.write(line)
        write_atomically(self._folder / "status.json", line)


def _learn(folder: Path, requests: IO[bytes], replies: IO[bytes]) -> None:
    if (greeting := receive(requests)) is None:
        return
    setup = Setup.from_json(greeting)
    config = _make_config(setup)
    if not (folder / CHECKPOINT).exists() and not any(folder.glob(".lock")):
        create_run_folder(folder, "")
    with locked(folder, _LOCK_PATIENCE_S), torch_settings(config.threads):
        session = _LearnerSession(folder, setup, config)
        try:
            with contextlib.suppress(BrokenPipeError):
                send(replies, session.news())
                while (message := receive(requests)) is not None:
                    session.take(JournalEntry.from_tree(message))
                    send(replies, session.news())
            session.save()
        except Exception:
            write_atomically(folder / ERROR_FILE, traceback.format_exc())
            raise


def serve_learner(folder: Path, requests: IO[bytes], replies: IO[bytes]) -> bool:
    """Learn until `requests` ends, and then save. Returns False after a failure, which goes to `replies`."""
    try:
        _learn(folder, requests, replies)
        return True
    except Exception as error:
        message = str(error) if isinstance(error, HdedgeError | OSError) else traceback.format_exc()
        with contextlib.suppress(BrokenPipeError):
            send(replies, pack(vars(LearnerFailure(error=message, is_bad_input=isinstance(error, InputError)))))
        return False
