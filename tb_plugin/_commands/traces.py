"""The traces that a command works on, and the cache that holds their indexes."""

import argparse
import time
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import TYPE_CHECKING

from tb_plugin._commands.progress import progress_bar
from tb_plugin._commands.streams import say
from tb_plugin.backend.analysis.summary import index_trace, load_facts
from tb_plugin.backend.files.discovery import printable
from tb_plugin.backend.files.location import AnyPath
from tb_plugin.backend.indexing.tuning import tune_process
from tb_plugin.backend.model.errors import TraceError
from tb_plugin.backend.model.trace import Facts
from tb_plugin.backend.runs.run import RunTrace
from tb_plugin.backend.runs.trace_files import find_traces
from tb_plugin.backend.store.cache import Cache, cache_key, speed_notices, summary_variant
from tb_plugin.backend.store.housekeeping import size_limit_bytes

if TYPE_CHECKING:
    from tb_plugin.backend.indexing.spread import Workers

_Loaded = tuple[AnyPath, Facts | TraceError, float]  # with the seconds that it took


def add_cache_flag(parser: argparse.ArgumentParser, default: object = argparse.SUPPRESS) -> None:
    parser.add_argument(
        "--cache-dir",
        default=default,
        metavar="DIR",
        help="where indexes are kept (default: $TBTRACE_CACHE_DIR, else the user's cache)",
    )


def load_traces(
    paths: Sequence[AnyPath],
    cache: Cache,
    *,
    announce: bool = False,
    find: Callable[[AnyPath], list[AnyPath]] = find_traces,
    unsaid: Collection[str] = (),
    cluster: "Workers | None" = None,
) -> tuple[list[RunTrace], bool]:
    """Every trace that can be read, and whether that is all. A bad file does not stop the rest.

    `unsaid` has the codes of the warnings not to print, such as those that a view's table repeats.
    """
    tune_process()
    files, loaded, failures = [], {}, 0
    for path in paths:
        try:
            files += find(path)
        except TraceError as error:
            say(f"tbtrace: {error}")
            failures += 1
    for notice in speed_notices() if files else ():
        say(f"tbtrace: {notice}")
    files = list(dict.fromkeys(files))
    sent = dict.fromkeys(files if cluster else _worth_spreading(files, cache, announce))
    here = _load_here([file for file in files if file not in sent], cache, announce)
    with closing(_load_elsewhere(list(sent), cache, cluster)) as elsewhere:
        for file, facts, elapsed_s in chain(here, elsewhere):
            if isinstance(facts, TraceError):
                say(f"tbtrace: {facts}")
                failures += 1
                continue
            trace = loaded[file] = RunTrace(printable(file), file, facts, cache)
            if announce:
                count = f"{facts.slices:,} {'synthetic ' * facts.synthetic}slices"
                say(f"{trace.file}: {count}, ready in {elapsed_s:.1f} s")
                for rank in trace.ranks if facts.merged_ranks else ():
                    index_trace(cache, rank.path)
            for note in facts.notes:
                if note.code not in unsaid:
                    say(f"{trace.file}: warning: {note.text}")
    return [loaded[file] for file in files if file in loaded], not failures


def _worth_spreading(files: list[AnyPath], cache: Cache, needs_index: bool) -> list[AnyPath]:
    """The files to index in subprocesses: those not in the cache, if there are several."""
    cold = [file for file in files if len(files) > 1 and _is_cold(file, cache, needs_index)]
    return cold if len(cold) > 1 else []


def _is_cold(file: AnyPath, cache: Cache, needs_index: bool) -> bool:
    try:
        key = cache_key(file)
    except TraceError:  # told when it is loaded
        return False
    return not cache.has_summary(key) or (needs_index and not cache.has(key))


def _load_here(files: Sequence[AnyPath], cache: Cache, needs_index: bool) -> Iterator[_Loaded]:
    for number, file in enumerate(files, 1):
        started_s = time.monotonic()
        try:
            with progress_bar(f"[{number}/{len(files)}] {file.name}") as on_progress:
                load = index_trace if needs_index else load_facts
                facts: Facts | TraceError = load(cache, file, on_progress)
        except TraceError as error:
            facts = error
        yield file, facts, time.monotonic() - started_s


def _load_elsewhere(
    files: Sequence[AnyPath], cache: Cache, cluster: "Workers | None"
) -> Generator[_Loaded, None, None]:
    if not files:
        return
    from tb_plugin.backend.indexing.spread import LocalWorkers, index_all  # most commands need none

    summary_variant(), size_limit_bytes()  # a bad setting should fail once, and here
    with (
        closing(LocalWorkers(cache.folder)) as local,
        progress_bar(f"{len(files):,} traces") as on_progress,
    ):
        for number, (file, outcome) in enumerate(index_all(files, cluster or local), 1):
            on_progress(number / len(files))
            facts = TraceError(file, outcome.error) if outcome.error else Facts(**outcome.result)
            yield file, facts, outcome.elapsed_s
