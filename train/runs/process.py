"""The process around a long job: torch's global settings, the device, and memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from ...runtime.errors import InputError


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
