"""Loads the run that a request names, with those of its traces that are ready."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from werkzeug import Request

from tb_plugin.backend.indexing.catalog import Catalog, CatalogEntry
from tb_plugin.backend.runs.run import Run, RunTrace
from tb_plugin.frontend.http import NotFoundError, text_parameter

_MAX_SHARE = 0.2  # of one core, however many pages ask and however often
_CREDIT_S = 1.0  # so that a small run is never held back


class RequestedRun(NamedTuple):
    """A run as far as it is indexed. `pending` counts the traces that are still to come."""

    run: Run  # with the traces that are ready
    entries: list[CatalogEntry]  # of those traces
    errors: list[str]
    pending: int

    @property
    def version(self) -> tuple[tuple[str, str], ...]:
        return tuple((entry.id, entry.key) for entry in self.entries)


def requested_run(catalog: Catalog, request: Request, prefix: str = "") -> RequestedRun:
    """The run that the parameter `run` names; only one of its traces, if `trace` is given."""
    if (name := text_parameter(request, f"{prefix}run")) not in catalog.places:
        catalog.refresh()
    return load_run(catalog, name, request.args.get(f"{prefix}trace"), prefix)


def load_run(
    catalog: Catalog, name: str, trace_id: str | None = None, prefix: str = ""
) -> RequestedRun:
    """Queues whatever is not indexed, `trace_id` first, and does not wait for it."""
    if (place := catalog.places.get(name)) is None:
        raise NotFoundError(f"{prefix}run is not the name of any run in the logdir")
    entries = catalog.runs().get(name, [])
    if trace_id and not (entries := [entry for entry in entries if entry.id == trace_id]):
        raise NotFoundError(f"{prefix}trace is not the id of any trace in the run")
    # As the files are now: a changed one must go to an indexer, and not be indexed here.
    entries = [catalog.entry(trace_id) or entries[0]] if trace_id else _unmerged(catalog, entries)
    is_awaited = trace_id and not catalog.open(entries[0])
    statuses = catalog.index_in_background(entries)
    ready, traces, errors = [], [], []
    cache = catalog.cache.knowing({entry.file.path: entry.key for entry in entries})
    for entry in entries:
        if error := statuses[entry.id].error:
            errors.append(error)
        elif (facts := entry.facts) and not is_awaited and (trace_id or not entry.is_merged):
            traces.append(RunTrace(entry.name, entry.file.path, facts, cache))
            ready.append(entry)
    pending = len(entries) - len(ready) - len(errors)
    is_selection = bool(trace_id or pending or place.is_one_file)
    run = Run(traces, cache, place.folder, place.logdir, is_selection=is_selection)
    return RequestedRun(run, ready, errors, pending)


def _unmerged(catalog: Catalog, entries: list[CatalogEntry]) -> list[CatalogEntry]:
    """The files as they are now, with its ranks in the place of one that is known to be merged."""
    ranks = {rank.id for entry in entries for rank in entry.ranks.values()}
    files = [catalog.restat(entry) for entry in entries if entry.id not in ranks]
    return [each for file in files for each in file.ranks.values() or [file]]


class Pacer:
    """Limits the CPU time spent on views of a run that is still being indexed.

    Each trace that becomes ready outdates every view of its run, so rebuilding them each time is
    quadratic. Once views have used their share of a core, requests get the previous state instead.
    """

    def __init__(self, cpu_time_s: Callable[[], float] = time.thread_time) -> None:
        self._cpu_time_s = cpu_time_s
        self._lock, self._states = threading.Lock(), dict[str, RequestedRun]()
        self._paid_at_s = 0.0

    @contextmanager
    def working_on(self, name: str, now: RequestedRun) -> Iterator[RequestedRun]:
        """The run as it is now or, while traces are pending, with some that are ready left out."""
        if not now.pending:
            self._states.pop(name, None)
            yield now
            return
        with self._lock:
            held = self._states.get(name)
            is_over_budget = self._paid_at_s > time.monotonic() + _CREDIT_S
            # A held state serves only while none of its files has changed or gone.
            if not (
                is_over_budget and held and held.entries and set(held.version) <= set(now.version)
            ):
                held = self._states[name] = now
        left_out, started_s = len(now.entries) - len(held.entries), self._cpu_time_s()
        try:
            yield held._replace(errors=now.errors, pending=now.pending + left_out)
        finally:
            with self._lock:
                cost_s = (self._cpu_time_s() - started_s) / _MAX_SHARE
                self._paid_at_s = max(self._paid_at_s, time.monotonic()) + cost_s
