"""A request about one trace. Until that is indexed, the reply is its state."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from werkzeug import Request, Response

from tb_plugin.backend.analysis.summary import Summary
from tb_plugin.backend.indexing.catalog import Catalog, CatalogEntry
from tb_plugin.backend.indexing.view_process import ViewProcess
from tb_plugin.backend.model.errors import IndexStatus, NotReadyError, OptionError
from tb_plugin.backend.runs.run import Run, RunTrace
from tb_plugin.backend.store.cache import Cache
from tb_plugin.backend.store.container import Container, ContainerWriter, DamagedIndexError
from tb_plugin.backend.store.demand import taking_a_turn, wanted_until
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.backend.timeline.counters import DERIVED_COUNTERS
from tb_plugin.backend.timeline.overlap import shown_devices
from tb_plugin.backend.timeline.selection import TrackPart, TrackSelection
from tb_plugin.backend.timeline.track_group import TrackSource
from tb_plugin.backend.timeline.tracks import derive_tracks, select_tracks
from tb_plugin.frontend.http import (
    NotFoundError,
    flag_parameter,
    has_client_gone,
    integer_parameter,
    json_reply,
    text_parameter,
)

_T = TypeVar("_T")

_MAX_WAIT_MS = 1000
_TRACK_PART = re.compile(r"([0-9]{1,9})(?::([0-9]{1,9})-([0-9]{1,9}))?")


class TraceRequest:
    """An HTTP request, and the open index and summary of the trace that its `trace` names."""

    def __init__(
        self,
        http: Request,
        catalog: Catalog,
        views: ViewProcess,
        entry: CatalogEntry,
        trace: StoredTrace,
    ) -> None:
        self.http, self.catalog, self._views = http, catalog, views
        self.entry, self.trace = entry, trace
        path = entry.file.path  # by its key first, in case the file has changed just now
        cache = catalog.cache.knowing({path: entry.key})
        # A run of just this trace.
        self.alone = Run([RunTrace(entry.name, path, trace.facts, cache)], cache, path.parent)
        self.timeline_summary = self._preview() or self.alone.traces[0].summary()

    def _preview(self) -> Summary | None:
        """What the timeline needs of the summary, while an indexer is working out the rest."""
        cache, key = self.catalog.cache, self.entry.key
        if cache.has_summary(key):
            return None
        if not (container := cache.find_preview(key)):
            self.catalog.wait_for_index(self.entry.file.path, key, until_drawable=True)
            container = cache.find_preview(key)
        return Summary(container) if container else None

    @property
    def source(self) -> TrackSource:
        return TrackSource(self.trace, shown_devices(self.timeline_summary), self._derive)

    @property
    def has_counters(self) -> bool:
        """Whether the cache has the derived counters, so that nobody need wait for them."""
        try:
            self._find_derived(DERIVED_COUNTERS, lambda _: None)
        except NotReadyError:
            return False
        return True

    def in_view_process(self, what: str, function: Callable[..., _T], *arguments: Any) -> _T:
        """`what` names the work for the user."""
        has_gone = partial(has_client_gone, self.http)
        run = self.entry.run
        return self._views.call(function, *arguments, what=what, run=run, is_abandoned=has_gone)

    def _derive(self, what: str, write: Callable[[ContainerWriter], None]) -> Container:
        try:
            return self._find_derived(what, write)
        except NotReadyError:
            self.in_view_process("counters", _derive_tracks, self.alone)
        return self.catalog.cache.derive(what, [self.entry.file.path], write, or_in_memory=True)

    def _find_derived(self, what: str, write: Callable[[ContainerWriter], None]) -> Container:
        cache = Cache(self.catalog.cache.folder, may_build=False)
        return cache.derive(what, [self.entry.file.path], write)

    def parts(self) -> list[TrackPart] | None:
        tracks = self.http.args.get("tracks")
        return [_track_part(part) for part in tracks.split(",")] if tracks else None

    def selection(self) -> TrackSelection:
        return select_tracks(self.source, self.parts())

    def integer(self, name: str, default: int | None = None) -> int:
        return integer_parameter(self.http, name, default)

    def window(self) -> tuple[int, int]:
        return self.integer("start_ns"), self.integer("end_ns")


def _derive_tracks(alone: Run) -> None:
    [trace] = alone.traces
    with taking_a_turn():
        derive_tracks(trace.open(), alone.cache, trace.path)


TraceQuery = Callable[[TraceRequest], dict[str, Any] | Response]


def stoppable(query: TraceQuery) -> TraceQuery:
    """The same query, but it stops if its client goes. For those that may read every event."""

    def answer(request: TraceRequest) -> dict[str, Any] | Response:
        with wanted_until(partial(has_client_gone, request.http)):
            return query(request)

    return answer


def answer_about_trace(
    catalog: Catalog, views: ViewProcess, query: TraceQuery, request: Request
) -> Response:
    """Replies with `query`'s result; or with 202 until the trace is indexed, 422 if that fails.

    With `wait_ms` a 202 is held back that long, so that the answer follows the index at once.
    """
    has_scanned = catalog.has_scanned
    if (entry := catalog.entry(text_parameter(request, "trace"))) is None:
        if not has_scanned:  # a shared URL can arrive before the scan gets to its trace
            return json_reply(IndexStatus("unindexed", 0.0)._asdict(), 202)
        raise NotFoundError("trace is not the id of any trace in the logdir")
    if flag_parameter(request, "retry"):
        catalog.retry(entry)
    wait_ms = integer_parameter(request, "wait_ms", 0)
    if not 0 <= wait_ms <= _MAX_WAIT_MS:
        raise OptionError(f"wait_ms must be from 0 to {_MAX_WAIT_MS}")
    if not (trace := catalog.open(entry)) and wait_ms:
        catalog.wait_briefly(entry, wait_ms / 1000)
        trace = catalog.open(entry)
    if trace:
        try:
            reply = query(TraceRequest(request, catalog, views, entry, trace))
            if isinstance(reply, Response):
                return reply
            return json_reply({"version": entry.key, **reply})
        except DamagedIndexError:
            catalog.rebuild(entry)
    status = catalog.status(entry)
    return json_reply(status._asdict(), 422 if status.state == "failed" else 202)


def _track_part(text: str) -> TrackPart:
    if not (part := _TRACK_PART.fullmatch(text)):
        raise OptionError("tracks must be a comma-separated list of TRACK or TRACK:FIRST-LAST")
    return TrackPart(int(part[1]), range(int(part[2]), int(part[3]) + 1) if part[2] else None)
