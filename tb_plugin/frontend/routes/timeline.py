"""The timeline's routes. docs/api.md and fe_static/timeline/replies.js describe them."""

import json
import re
import shlex
from functools import partial
from typing import Any

from werkzeug import Response

from tb_plugin.backend.analysis.graph_replays import find_replays
from tb_plugin.backend.files.discovery import printable
from tb_plugin.backend.indexing.catalog import Catalog
from tb_plugin.backend.indexing.view_process import ViewProcess
from tb_plugin.backend.model.errors import OptionError
from tb_plugin.backend.model.trace import Kind
from tb_plugin.backend.runs.job import doubts_about
from tb_plugin.backend.runs.run import Run
from tb_plugin.backend.store.demand import stop_if_abandoned, taking_a_turn
from tb_plugin.backend.store.exported import exported_window_ns
from tb_plugin.backend.store.memory_cache import RESULTS
from tb_plugin.backend.timeline.event import describe_event
from tb_plugin.backend.timeline.explanation import explain_event
from tb_plugin.backend.timeline.export import Export, format_microseconds
from tb_plugin.backend.timeline.outline import as_records
from tb_plugin.backend.timeline.overlap import break_down
from tb_plugin.backend.timeline.search import SearchQuery, sample_hits, search
from tb_plugin.backend.timeline.selection import TrackSelection, checked_grid
from tb_plugin.backend.timeline.slice_tracks import extent_ns
from tb_plugin.backend.timeline.totals import total_by_name
from tb_plugin.backend.timeline.tracks import later_tracks, main_tracks
from tb_plugin.backend.timeline.window import sample_minimap, sample_window
from tb_plugin.frontend.http import Handler, flag_parameter, text_parameter
from tb_plugin.frontend.requested_run import Pacer
from tb_plugin.frontend.routes.contents import serve_contents
from tb_plugin.frontend.routes.execution_trace import EtChooser
from tb_plugin.frontend.routes.path import serve_path, serve_slack
from tb_plugin.frontend.routes.ranks import serve_alignment, serve_collective
from tb_plugin.frontend.trace_request import TraceQuery, TraceRequest, answer_about_trace, stoppable

_RANGE_ROWS = 100
_MAX_EXPORTED = 250_000  # the reply is built in memory; `tbtrace export` has no limit


def timeline_handlers(catalog: Catalog, views: ViewProcess, pacer: Pacer) -> dict[str, Handler]:
    queries: dict[str, TraceQuery] = {
        "/tracks": _tracks,
        "/counters": lambda request: {"tracks": later_tracks(request.source)},
        "/window": _window,
        "/minimap": _minimap,
        "/event": _event,
        "/search": stoppable(_search),
        "/hits": stoppable(_hits),
        "/range": stoppable(_range),
        "/export": _export,
        "/alignment": partial(serve_alignment, pacer),
        "/collective": partial(serve_collective, pacer),
        "/path": serve_path,
        "/slack": serve_slack,
    }
    return {
        "/contents": partial(serve_contents, catalog, EtChooser(catalog)),
        **{
            route: partial(answer_about_trace, catalog, views, query)
            for route, query in queries.items()
        },
    }


def _tracks(request: TraceRequest) -> dict[str, Any]:
    facts, steps = request.trace.facts, request.timeline_summary.steps
    doubts = doubts_about(request.alone.traces[0], request.timeline_summary)
    # An export's edges are drawn, so they need no words.
    warnings = [*facts.warnings, *(note.text for note in doubts if note.code != "export")]
    gets_counters = flag_parameter(request.http, "with_counters") and request.has_counters
    return {
        "rank": facts.rank,
        "duration_ns": facts.duration_ns,
        "extent_ns": extent_ns(request.trace),
        "exported_ns": exported_window_ns(request.trace),
        "slices": facts.slices,
        "synthetic": facts.synthetic,
        "warnings": warnings,
        "tracks": RESULTS.get("tracks", lambda: main_tracks(request.source), owner=request.trace),
        **({"counters": later_tracks(request.source)} if gets_counters else {}),
        "steps": as_records(
            number=steps.number, id=steps.event, start_ns=steps.start_ns, end_ns=steps.end_ns
        ),
    }


def _window(request: TraceRequest) -> dict[str, Any]:
    grid = *request.window(), request.integer("pixels")
    return sample_window(request.source, *grid, request.parts())


def _minimap(request: TraceRequest) -> dict[str, Any]:
    start_ns = request.integer("start_ns", 0)
    end_ns = request.integer("end_ns", max(request.trace.facts.duration_ns, 1))
    grid = checked_grid(start_ns, end_ns, request.integer("pixels"))
    return sample_minimap(request.source, grid)


def _event(request: TraceRequest) -> dict[str, Any]:
    event = describe_event(request.trace, request.integer("id"))
    # As text, because JavaScript would round an integer above 2^53.
    event["args"] = [[_as_text(key), _as_text(value)] for key, value in event["args"].items()]
    replays = partial(find_replays, request.trace, request.catalog.cache, request.entry.file.path)
    collectives = request.alone.traces[0].summary().collectives
    return event | explain_event(request.trace, event["id"], collectives, replays)


def _as_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()


def _query(request: TraceRequest) -> SearchQuery:
    return SearchQuery(text_parameter(request.http, "query"), flag_parameter(request.http, "regex"))


def _search(request: TraceRequest) -> dict[str, Any]:
    given = request.http.args
    if (direction := given.get("direction", "next")) not in ("next", "previous"):
        raise OptionError("direction must be next or previous")
    row, time_ns = (request.integer(name) if name in given else None for name in ("id", "time_ns"))
    query, selection = _query(request), request.selection()
    return search(
        request.trace, query, selection, forward=direction == "next", row=row, time_ns=time_ns
    )


def _hits(request: TraceRequest) -> dict[str, Any]:
    grid = checked_grid(*request.window(), request.integer("pixels"))
    by = request.http.args.get("by", "lane")
    return sample_hits(request.trace, _query(request), request.selection(), grid, by)


def _range(request: TraceRequest) -> dict[str, Any]:
    window, selection = request.window(), request.selection()
    sort, limit = request.http.args.get("sort", "self_ns"), request.integer("limit", _RANGE_ROWS)
    totals = total_by_name(request.trace, *window, selection, sort, limit, _kinds(request))
    # Outside an export's window, a device would seem idle.
    first_ns, last_ns = exported_window_ns(request.trace) or window
    known = max(window[0], first_ns), min(window[1], last_ns)
    return totals | {
        "overlap": break_down(request.source, *known, selection) if known[0] < known[1] else [],
        "can_export": 0 < Export(request.trace, *window, selection).count() <= _MAX_EXPORTED,
        "export_command": _export_command(request),
    }


def _kinds(request: TraceRequest) -> list[Kind]:
    known = {kind.name.lower(): kind for kind in Kind}
    names = text.split(",") if (text := request.http.args.get("kinds")) else known
    if not known.keys() >= set(names):
        raise OptionError(f"kinds must be a comma-separated list of {', '.join(known)}")
    return [known[name] for name in names]


def _export_command(request: TraceRequest) -> str:
    path = shlex.quote(printable(request.entry.file.path))
    start_us, end_us = (format_microseconds(max(0, time_ns)) for time_ns in request.window())
    return f"tbtrace export {path} --start-us {start_us} --end-us {end_us} -o window.json"


def _export(request: TraceRequest) -> Response:
    start_ns, end_ns = request.window()
    selection = request.selection()
    if not (count := Export(request.trace, start_ns, end_ns, selection).count()):
        raise OptionError(
            "There is nothing to export: no event lies in this range on these tracks."
        )
    if count > _MAX_EXPORTED:
        raise OptionError(
            f"This range has {count:,} events, but a download holds at most {_MAX_EXPORTED:,}. "
            f"Select a shorter range, or run: {_export_command(request)}"
        )
    file = request.entry.file
    stem = re.sub(r"[^A-Za-z0-9._-]", "_", file.worker)
    headers = {"Content-Disposition": f"attachment; filename={stem}_{start_ns}-{end_ns}ns.json"}
    arguments = request.alone, start_ns, end_ns, selection
    body = request.in_view_process("export", _exported_file, *arguments)
    return Response(body, headers=headers, mimetype="application/json")


def _exported_file(alone: Run, start_ns: int, end_ns: int, selection: TrackSelection) -> bytes:
    [trace], chunks = alone.traces, []
    with taking_a_turn():
        export = Export(trace.open(), start_ns, end_ns, selection)
        for chunk in export.chunks(printable(trace.path.name)):
            stop_if_abandoned()
            chunks.append(chunk)
    return b"".join(chunks)
