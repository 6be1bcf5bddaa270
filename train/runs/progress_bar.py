"""A progress bar on stderr, or occasional lines where that is not a terminal."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_LINE_INTERVAL_S = 10


@contextmanager
def progress_bar(title: str, start: int, total: int, shown: bool) -> Iterator[Callable[[int, str], None]]:
    """Yield a function that takes the steps so far and a status."""
    console = Console(stderr=True, highlight=False)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(20), TextColumn("{task.fields[line]}"))
    began = last_line = time.monotonic()
    with Progress(*columns, console=console, refresh_per_second=4, disable=not (shown and console.is_terminal)) as bar:
        task = bar.add_task(title, total=total, completed=start, line="")

        def update(steps: int, status: str) -> None:
            nonlocal last_line
            now = time.monotonic()
            left = timedelta(seconds=round((now - began) * max(total - steps, 0) / max(steps - start, 1)))
            line = f"{steps:,}/{total:,} steps, {status}, {left} left"
            bar.update(task, completed=steps, line=line)
            if shown and not console.is_terminal and (now - last_line > _LINE_INTERVAL_S or steps >= total):
                console.print(f"{title}: {line}", markup=False, soft_wrap=True)
                last_line = now

        yield update
