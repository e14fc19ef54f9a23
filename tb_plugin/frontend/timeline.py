"""The timeline's routes. docs/api.md describes them."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from werkzeug import Request, Response

from tb_plugin.backend.analysis.overlap import Device
from tb_plugin.backend.catalog import Catalog, Status
from tb_plugin.backend.errors import OptionError
from tb_plugin.backend.store.container import DamagedIndexError
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.backend.timeline.event import describe_event
from tb_plugin.backend.timeline.overlap import add_overlap_tracks, shown_devices
from tb_plugin.backend.timeline.tracks import describe_tracks, extent_ns
from tb_plugin.backend.timeline.window import TrackPart, sample_window
from tb_plugin.frontend.http import (
    Handler,
    NotFoundError,
    flag_parameter,
    integer_parameter,
    json_reply,
    text_parameter,
)

_TRACK_PART = re.compile(r"([0-9]{1,9})(?::([0-9]{1,9})-([0-9]{1,9}))?")

_TraceQuery = Callable[[Request, StoredTrace, list[Device]], dict[str, Any]]


class TimelineRoutes:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def handlers(self) -> dict[str, Handler]:
        return {
            "/tracks": partial(self._ask_trace, _tracks),
            "/window": partial(self._ask_trace, _window),
            "/event": partial(self._ask_trace, _event),
        }

    def _ask_trace(self, query: _TraceQuery, request: Request) -> Response:
        has_scanned = self._catalog.has_scanned
        if (entry := self._catalog.entry(text_parameter(request, "trace"))) is None:
            if not has_scanned:  # a shared URL can arrive before the scan gets to its trace
                return json_reply(Status("unindexed", 0.0)._asdict(), 202)
            raise NotFoundError("trace is not the id of any trace in the logdir")
        if flag_parameter(request, "retry"):
            self._catalog.retry(entry)
        if trace := self._catalog.open(entry):
            try:
                cache = self._catalog.cache
                summary = cache.find_summary(entry.key) or cache.summarise(entry.file.path)
                reply = query(request, trace, shown_devices(summary.devices))
                return json_reply({"version": entry.key, **reply})
            except DamagedIndexError:
                self._catalog.rebuild(entry)
        status = self._catalog.status(entry)
        return json_reply(status._asdict(), 422 if status.state == "failed" else 202)


def _tracks(_: Request, trace: StoredTrace, devices: list[Device]) -> dict[str, Any]:
    return {
        "duration_ns": trace.facts.duration_ns,
        "extent_ns": extent_ns(trace),
        "slices": trace.facts.slices,
        "synthetic": trace.facts.synthetic,
        "warnings": trace.facts.warnings,
        "tracks": add_overlap_tracks(describe_tracks(trace), devices),
    }


def _window(request: Request, trace: StoredTrace, devices: list[Device]) -> dict[str, Any]:
    start_ns, end_ns, pixels = (
        integer_parameter(request, n) for n in ("start_ns", "end_ns", "pixels")
    )
    tracks = request.args.get("tracks")
    parts = [_track_part(part) for part in tracks.split(",")] if tracks else None
    return sample_window(trace, start_ns, end_ns, pixels, parts, devices)


def _track_part(text: str) -> TrackPart:
    if not (part := _TRACK_PART.fullmatch(text)):
        raise OptionError("tracks must be a comma-separated list of TRACK or TRACK:FIRST-LAST")
    return TrackPart(int(part[1]), range(int(part[2]), int(part[3]) + 1) if part[2] else None)


def _event(request: Request, trace: StoredTrace, _: list[Device]) -> dict[str, Any]:
    event = describe_event(trace, integer_parameter(request, "id"))
    # As text, because JavaScript would round an integer above 2^53.
    event["args"] = [[_as_text(key), _as_text(value)] for key, value in event["args"].items()]
    return event


def _as_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()
