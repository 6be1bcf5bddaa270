"""The process around a long job: signals, torch's global settings, and memory."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from ..runtime.errors import InputError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Ctrl-C or SIGTERM sets the event, so that the job can stop where it can save. A second one stops it at once."""
    requested = threading.Event()

    def handle(*_: Any) -> None:
        if requested.is_set():
            raise KeyboardInterrupt
        requested.set()

    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in _STOP_SIGNALS if is_main}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def torch_settings(threads: int) -> Iterator[None]:
    """A fixed thread count keeps results repeatable. The caller's count and random state come back afterwards."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(before)


def check_device(name: str) -> None:
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (name == kind or index.isdecimal())):
        raise InputError(f"The device must be cpu, cuda or cuda:N, not '{name}'.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        cause = "torch finds no such GPU" if torch.version.cuda else "this torch is built without CUDA, so sees no GPU"
        raise InputError(f"Cannot use --device {name}: {cause}. Use --device cpu.")


def resident_megabytes() -> float | None:
    """Of this process, where the system tells."""
    try:
        return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1024
    except (OSError, IndexError):
        return None
