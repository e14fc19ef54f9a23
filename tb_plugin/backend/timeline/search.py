"""Finds events by name. Each distinct name is tried once, and all else reads only the hits."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import re2

from tb_plugin.backend.model.errors import OptionError
from tb_plugin.backend.model.text_search import text_matcher
from tb_plugin.backend.store.demand import stop_if_abandoned, taking_a_turn
from tb_plugin.backend.store.memory_cache import RESULTS
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.backend.timeline.outline import outline
from tb_plugin.backend.timeline.selection import (
    MAX_TIME_NS,
    TrackSelection,
    check_event,
    check_time,
)
from tb_plugin.sampler.arrays import Ints, sum_by
from tb_plugin.sampler.blocks import find_rows, mark_used
from tb_plugin.sampler.grid import Grid
from tb_plugin.sampler.subset import Subset
from tb_plugin.sampler.take import take

MERGES = ("lane", "track", "trace")
MAX_QUERY_CHARACTERS = 10_000  # a kernel's name can be thousands long
# RE2 takes at most the pattern's size times the text's length. These bound both.
_MAX_INSTRUCTIONS = 10_000
_MAX_CPU_S = 5.0


class SearchQuery(NamedTuple):
    text: str
    is_regex: bool = False


def find_hits(trace: StoredTrace, query: SearchQuery) -> Subset:
    def find() -> Subset:
        # A regular expression can take seconds. A plain search is quick, and should not queue.
        with taking_a_turn() if query.is_regex else nullcontext():
            return Subset(trace.lanes, _matching_rows(trace, query))

    return RESULTS.get(("hits", query), find, owner=trace)


def search(
    trace: StoredTrace,
    query: SearchQuery,
    selection: TrackSelection,
    *,
    forward: bool = True,
    row: int | None = None,
    time_ns: int | None = None,
) -> dict[str, Any]:
    """Counts the hits, and finds the one next to an event, or else to a time."""
    if row is not None:
        check_event(trace, row)
        cursor = int(trace.events.start_ns[row]), row + forward
    elif time_ns is not None:
        check_time("time_ns", time_ns)
        cursor = time_ns, 0
    else:
        cursor = -MAX_TIME_NS if forward else MAX_TIME_NS, 0
    hits = find_hits(trace, query)
    found = hits.step(selection.lane, *cursor, forward)
    counts = sum_by(selection.track, hits.counts(selection.lane), 0)
    return {
        "count": int(counts.sum()),
        "tracks": [{"track": t, "count": n} for t, n in enumerate(counts.tolist()) if n],
        "hit": outline(trace, found.row) if found else None,
        "index": found.place if found else None,
        "wrapped": bool(found and found.wrapped),
    }


def sample_hits(
    trace: StoredTrace, query: SearchQuery, selection: TrackSelection, grid: Grid, by: str = "lane"
) -> dict[str, Any]:
    """The hits in each pixel: a row for each lane, for each track, or for the whole trace."""
    if by not in MERGES:
        raise OptionError(f"by must be one of {', '.join(MERGES)}")
    hits, events = find_hits(trace, query), trace.events
    merged: dict[tuple[int | None, int | None], list[int]] = {}
    with_hits = np.column_stack(selection[:3])[hits.counts(selection.lane) > 0]
    for track, lane_in_track, lane in with_hits.tolist():
        key = None if by == "trace" else track, lane_in_track if by == "lane" else None
        merged.setdefault(key, []).append(lane)
    rows = [
        {
            "track": track,
            "lane": lane,
            "pixel": marks.bucket,
            "count": marks.started,
            "id": marks.row,
            "start_ns": events.start_ns[marks.row],
            "end_ns": events.start_ns[marks.row] + events.duration_ns[marks.row],
        }
        for (track, lane), lanes in merged.items()
        if len((marks := hits.marks(lanes, grid)).row)
    ]
    return {"pixels": grid.buckets, "rows": rows}


def _matching_rows(trace: StoredTrace, query: SearchQuery) -> Ints:
    matches = _matcher(query)
    name_of = trace.events.name
    names = RESULTS.get(
        "names", lambda: np.flatnonzero(mark_used(name_of, trace.string_count)), owner=trace
    )
    is_hit = np.zeros(names.max(initial=0) + 1, bool)
    give_up_at_s = time.thread_time() + _MAX_CPU_S
    for name, text in zip(names.tolist(), trace.strings(names), strict=True):
        is_hit[name] = matches(text)
        if not query.is_regex:
            continue
        stop_if_abandoned()
        if time.thread_time() > give_up_at_s:
            raise OptionError("query takes too long on this trace's names. Try a simpler pattern")
    return find_rows(lambda block: take(is_hit, name_of[block]), len(name_of))


def _matcher(query: SearchQuery) -> Callable[[str], bool]:
    if len(query.text) > MAX_QUERY_CHARACTERS:
        raise OptionError(f"query must be at most {MAX_QUERY_CHARACTERS:,} characters long")
    if not query.is_regex:
        return text_matcher(query.text)
    options = re2.Options()
    options.case_sensitive, options.never_capture, options.log_errors = False, True, False
    try:
        pattern = re2.compile(query.text.encode(errors="replace"), options)
    except re2.error as error:
        [cause] = error.args
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise OptionError(f"query is not a valid RE2 regular expression: {cause}") from error
    if pattern.programsize > _MAX_INSTRUCTIONS:
        raise OptionError("query repeats too much. Try a simpler pattern")
    return lambda name: pattern.search(name.encode()) is not None
