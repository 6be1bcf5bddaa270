"""An adaptation's curves.csv, which has a row for each episode of the journal."""

import csv
import io
from pathlib import Path
from typing import NamedTuple, Self

from ...common.adaptation.journal import JournalEntry
from ...common.adaptation.schedule import EVALUATION, ScheduleState
from ...runtime.files import write_atomically

CURVES_FILE = "curves.csv"


class AdaptCurveRow(NamedTuple):
    """The file's columns. A figure of None is an empty cell."""

    steps: int
    episodes: int
    phase: str
    return_: float | None
    eval_return: float | None  # on the last episode of an evaluation
    base_return: float | None
    residual_size: float
    missed: int
    version: int
    broken: int  # 1 for an episode that was cut off

    @classmethod
    def after(cls, episode: JournalEntry, state: ScheduleState) -> Self:
        ends_evaluation = episode.phase == EVALUATION and not (episode.broken or state.trial_returns)
        return cls(
            steps=state.steps,
            episodes=state.episodes,
            phase=episode.phase,
            return_=None if episode.broken else episode.total_reward,
            eval_return=state.evaluation if ends_evaluation else None,
            base_return=state.base_return,
            residual_size=episode.residual_size,
            missed=state.missed,
            version=episode.version,
            broken=1 if episode.broken else 0,
        )


def _lines(rows: list[AdaptCurveRow]) -> str:
    text = io.StringIO()
    cells = [[f"{value:.6g}" if isinstance(value, float) else value for value in row] for row in rows]
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()


def start_curves(run: Path, rows: list[AdaptCurveRow]) -> None:
    header = ",".join(name.removesuffix("_") for name in AdaptCurveRow._fields)
    write_atomically(run / CURVES_FILE, f"{header}\n{_lines(rows)}")


def add_to_curves(run: Path, row: AdaptCurveRow) -> None:
    with (run / CURVES_FILE).open("a", newline="") as file:
        file.write(_lines([row]))
