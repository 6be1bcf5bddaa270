"""A CSV file with one row for each tick of the control loop."""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files import StrPath
from ..interface.channels import Interface
from .loop import Tick


def channel_columns(interface: Interface) -> list[str]:
    """The prefixes also keep a spreadsheet from taking a name such as '=A1' for a formula."""
    return [f"obs:{channel.name}" for channel in interface.observations] + [
        f"action:{channel.name}" for channel in interface.actions
    ]


@contextmanager
def tick_log(path: StrPath, interface: Interface) -> Iterator[Callable[[Tick], None]]:
    """Yield an `on_tick` for `run_loop`. Rows are written as they come, so a run that fails keeps its log."""
    if Path(path).exists():
        raise InputError(f"{path} exists. Log to another file, or remove it.")
    with open(path, "x", newline="", encoding="utf-8", buffering=1) as file:
        writer = csv.writer(file)
        writer.writerow(["step", "time_s", "lateness_us", "inference_us", "loop_us", *channel_columns(interface)])

        def write(tick: Tick) -> None:
            durations = (tick.lateness_ns / 1e3, tick.inference_ns / 1e3, tick.loop_ns / 1e3)
            values = np.concatenate([interface.flatten(tick.observation), interface.flatten_action(tick.action)])
            writer.writerow(
                [tick.step, f"{tick.time_ns / 1e9:.6f}", *durations, *(f"{v:.9g}" for v in values.tolist())]
            )

        yield write
