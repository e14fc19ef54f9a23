"""The `runs` route: the runs of the logdirs, their traces, and the state of each index."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from werkzeug import Request, Response

from tb_plugin.backend.files.discovery import printable
from tb_plugin.backend.files.location import AnyPath, failures
from tb_plugin.backend.indexing.catalog import Catalog, CatalogEntry
from tb_plugin.backend.indexing.view_process import ViewProcess, ViewProcessError
from tb_plugin.backend.model.errors import IndexStatus, TraceError
from tb_plugin.backend.runs.job import find_jobs
from tb_plugin.backend.runs.roles import find_roles
from tb_plugin.backend.runs.run import Run, RunTrace
from tb_plugin.backend.runs.trace_files import side_formats_in
from tb_plugin.backend.store.cache import speed_notices
from tb_plugin.backend.store.container import DamagedIndexError
from tb_plugin.backend.store.memory_cache import FILE_FACTS
from tb_plugin.frontend.http import json_reply

# The view that a run without traces opens on, where that is not named as what the run holds.
_FIRST_VIEWS = {"nccl_tests": "collectives"}
_MAX_FAILURES_SHOWN = 3
# The view process reads the summaries of a larger run, whose views then find them in its memory.
_MAX_TRACES_READ_HERE = 32
_Statuses = Mapping[str, IndexStatus]  # by id: those that this request has looked up already
_Standings = dict[AnyPath, Mapping[str, int | str]]


def serve_runs(catalog: Catalog, views: ViewProcess, _: Request) -> Response:
    catalog.refresh()
    has_scanned = catalog.has_scanned  # first, so that the rest is at least as new
    runs = catalog.runs()
    # Nothing is indexed until someone opens the tab.
    seen = catalog.index_in_background([entry for run in runs.values() for entry in run])
    if any(entry.is_merged for run in runs.values() for entry in run):
        runs = catalog.runs()  # its ranks may have come to light just now
    return json_reply(
        {
            "runs": [_describe(catalog, views, name, run, seen) for name, run in runs.items()],
            "scanning": not has_scanned,
            "logdirs": [printable(logdir.path) for logdir in catalog.logdirs],
            "notices": [printable(notice) for notice in speed_notices() + scan_failures(catalog)],
        }
    )


def prepare_runs(catalog: Catalog, views: ViewProcess) -> None:
    """Works out the jobs of the runs that are indexed, which the first listing would wait for."""
    for name, run in catalog.runs().items():
        _traces(catalog, views, name, run, {})


def scan_failures(catalog: Catalog) -> list[str]:
    """One message for each logdir and cause, since an outage fails every folder alike."""
    first: dict[tuple[AnyPath, str], str] = {}
    for logdir in catalog.logdirs:
        for failure in failures(logdir.path):
            first.setdefault((logdir.path, failure.cause), f"{failure}.")
    return list(first.values())[:_MAX_FAILURES_SHOWN]


def _describe(
    catalog: Catalog, views: ViewProcess, name: str, run: list[CatalogEntry], seen: _Statuses
) -> dict[str, Any]:
    described: dict[str, Any] = {"name": name, "traces": _traces(catalog, views, name, run, seen)}
    place = catalog.places.get(name)
    if not run and place:
        held = next(iter(side_formats_in(place.folder)), "plan")
        described["first_view"] = _FIRST_VIEWS.get(held, held)
    return described


def _traces(
    catalog: Catalog, views: ViewProcess, name: str, run: list[CatalogEntry], seen: _Statuses
) -> list[dict[str, Any]]:
    """By rank, with the files that are no rank last."""
    traces, spans = [], Counter[str]()
    statuses = [seen.get(entry.id) or catalog.status(entry) for entry in run]
    standings = _standings(catalog, views, name, run)
    for entry, status in zip(run, statuses, strict=True):
        known = entry.facts or entry.file.identity
        spans[entry.worker] += 1
        traces.append(
            {
                "id": entry.id,
                "worker": entry.worker,
                "span": spans[entry.worker],
                "rank": known.rank,
                "synthetic": known.synthetic,
                "file": entry.name,
                "size_bytes": entry.file.stamp.size_bytes,
                "version": entry.key,
                **status._asdict(),
                **({"role": "merged"} if entry.is_merged else standings.get(entry.file.path, {})),
            }
        )
    return sorted(traces, key=lambda t: ("role" in t, t["rank"] is None, t["rank"] or 0))


def _standings(
    catalog: Catalog, views: ViewProcess, name: str, run: list[CatalogEntry]
) -> _Standings:
    """Each trace's `role`, or its `job` and `capture`. Empty until the whole run is indexed."""
    entries = [e for e in run if not e.is_merged and (e.facts or not catalog.status(e).error)]
    if len(entries) < 2 or not all(entry.facts for entry in entries):
        return {}

    def find() -> _Standings:
        cache = catalog.cache.knowing({entry.file.path: entry.key for entry in entries})
        traces = [RunTrace(e.name, e.file.path, e.facts, cache) for e in entries if e.facts]
        ready = Run(traces, cache, traces[0].path.parent)
        if len(traces) <= _MAX_TRACES_READ_HERE:
            return _find_standings(ready)
        return views.call(
            _find_standings, ready, what="ranks", run=name, is_abandoned=lambda: False
        )

    version = tuple((entry.id, entry.key) for entry in entries)
    try:
        return FILE_FACTS.get(("standings", name), find, owner=catalog, version=version)
    except (TraceError, DamagedIndexError, ViewProcessError):  # the next request tries again
        return {}


def _find_standings(run: Run) -> _Standings:
    found: _Standings = {p: {"role": role.value} for p, role in find_roles(run.traces).items()}
    jobs = find_jobs(run)
    for number, job in enumerate(jobs, 1):
        for turn, capture in enumerate(job.captures, 1):
            place = {"capture": turn} | ({"job": number} if len(jobs) > 1 else {})
            found |= {trace.path: place for trace in capture.traces}
    return found
