"""The progress bar that a terminal gets."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tb_plugin._commands.streams import inert
from tb_plugin.backend.store.cache import OnProgress


@contextmanager
def progress_bar(label: str) -> Iterator[OnProgress]:
    if not sys.stderr.isatty():
        yield lambda fraction: None
        return
    from rich.console import Console  # slow to import, and only a terminal needs it
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    percent = TextColumn("{task.percentage:>3.0f}%")
    columns = TextColumn("{task.description}", markup=False), BarColumn(), percent
    console = Console(stderr=True)
    with Progress(*columns, TimeElapsedColumn(), console=console, transient=True) as progress:
        task = progress.add_task(inert(label), total=1.0)
        yield lambda fraction: progress.update(task, completed=fraction)
