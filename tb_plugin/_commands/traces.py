"""The traces that a command works on, and the cache that holds their indexes."""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from tb_plugin._commands.terminal import progress_bar, say
from tb_plugin.backend.discovery import find_traces
from tb_plugin.backend.errors import TraceError
from tb_plugin.backend.store.cache import Cache, speed_notices
from tb_plugin.backend.views.run import RunTrace


def add_cache_flag(parser: argparse.ArgumentParser, default: object = argparse.SUPPRESS) -> None:
    parser.add_argument(
        "--cache-dir",
        default=default,
        metavar="DIR",
        help="where indexes are kept (default: $TBTRACE_CACHE_DIR, else the user's cache)",
    )


def load_traces(
    paths: Sequence[Path],
    cache: Cache,
    *,
    announce: bool = False,
    find: Callable[[Path], list[Path]] = find_traces,
) -> tuple[list[RunTrace], bool]:
    """Every trace that can be read, and whether that is all. A bad file does not stop the rest."""
    files, run, failures = [], [], 0
    for path in paths:
        try:
            files += find(path)
        except TraceError as error:
            say(f"tbtrace: {error}")
            failures += 1
    for notice in speed_notices() if files else ():
        say(f"tbtrace: {notice}")
    for number, file in enumerate(files, 1):
        started_s = time.monotonic()
        try:
            with progress_bar(f"[{number}/{len(files)}] {file.name}") as on_progress:
                if announce:  # otherwise its summary may be all that is needed
                    cache.prepare(file, on_progress)
                run.append(trace := RunTrace.load(file, cache, on_progress))
        except TraceError as error:
            say(f"tbtrace: {error}")
            failures += 1
            continue
        if announce:
            count = f"{trace.facts.slices:,} {'synthetic ' * trace.facts.synthetic}slices"
            say(f"{trace.file}: {count}, ready in {time.monotonic() - started_s:.1f} s")
        for warning in trace.facts.warnings:
            say(f"{trace.file}: warning: {warning}")
    return run, not failures
