"""Joins begins to ends, sets aside impossible times, and finds the trace's time range."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tb_plugin.backend.model.trace import Closers
from tb_plugin.backend.readers.chrome.batch import MAX_TIME_NS, MISSING, Columns
from tb_plugin.backend.readers.chrome.collect import RawTrace
from tb_plugin.backend.readers.notices import Notice, no_events_error
from tb_plugin.sampler.arrays import Bools, Ints
from tb_plugin.sampler.blocks import map_blocks

DAY_NS = 86_400 * 10**9
MAX_DURATION_NS = 30 * DAY_NS


@dataclass(frozen=True)
class Times:
    """A trace's time range, and which rows of its RawTrace have possible times."""

    origin_ns: int
    duration_ns: int
    event_duration_ns: Ints
    keeps_event: Bools
    keeps_reading: Bools
    closers: Closers


def settle_times(raw: RawTrace, is_instant: Bools, is_marker: Bools) -> Times:
    """Mends the durations of `raw` in place."""
    events, readings = raw.events, raw.readings
    ts_ns, reading_ts_ns, phase = events["ts_ns"], readings["ts_ns"], events["phase"]

    def count(notice: Notice, table: Columns, rows: Bools | Ints) -> None:
        if rows.any() or rows.dtype != bool:
            raw.notices.add_each(notice, table["offset"][rows])

    keeps, keeps_reading = ts_ns != MISSING, reading_ts_ns != MISSING
    next_ns = min(
        _least(lambda block: ts_ns[block], (ts_ns > 0) & ~is_marker),
        reading_ts_ns.min(where=reading_ts_ns > 0, initial=MAX_TIME_NS),
    )
    if DAY_NS < next_ns < MAX_TIME_NS:
        keeps &= ts_ns != 0
        keeps_reading &= reading_ts_ns != 0
    count(Notice.IMPOSSIBLE_TIME, events, ~keeps)
    count(Notice.IMPOSSIBLE_TIME, readings, ~keeps_reading)
    count(Notice.BAD_READING, readings, keeps_reading & ~np.isfinite(readings["value"]))
    keeps_reading &= np.isfinite(readings["value"])

    is_begin, is_end = keeps & (phase == ord("B")), keeps & (phase == ord("E"))
    begins, ends = _pair(events, np.flatnonzero(is_begin | is_end))
    duration_ns = events["dur_ns"]
    duration_ns[np.flatnonzero(is_instant | is_begin)] = 0
    duration_ns[begins] = ts_ns[ends] - ts_ns[begins]
    keeps &= ~is_end
    is_begin[begins] = is_end[ends] = False
    count(Notice.UNOPENED_SLICE, events, is_end)
    count(Notice.UNCLOSED_SLICE, events, is_begin)

    is_impossible = keeps & ((duration_ns < 0) | (duration_ns > MAX_DURATION_NS))
    count(Notice.IMPOSSIBLE_DURATION, events, is_impossible)
    keeps &= ~is_impossible

    bounds = keeps & ~is_marker
    if not bounds.any() and not keeps_reading.any():
        if not keeps.any():
            raise no_events_error(raw.notices.notes())
        bounds = keeps
    origin_ns = min(
        _least(lambda block: ts_ns[block], bounds),
        reading_ts_ns.min(where=keeps_reading, initial=MAX_TIME_NS),
    )
    end_ns = max(
        -_least(lambda block: -(ts_ns[block] + duration_ns[block]), bounds),
        reading_ts_ns.max(where=keeps_reading, initial=origin_ns),
    )
    unclosed = np.flatnonzero(is_begin)
    duration_ns[unclosed] = np.maximum(end_ns - ts_ns[unclosed], 0)

    markers = np.flatnonzero(keeps & is_marker)
    far = markers[(ts_ns[markers] < origin_ns - DAY_NS) | (ts_ns[markers] > end_ns + DAY_NS)]
    count(Notice.FAR_MARKER, events, far)
    keeps[far] = False

    by_record = np.argsort(begins)
    closers = Closers(events["record"][begins[by_record]], events["record"][ends[by_record]])
    span_ns = int(end_ns - origin_ns)
    return Times(int(origin_ns), span_ns, duration_ns, keeps, keeps_reading, closers)


def _least(times_ns: Callable[[slice], Ints], is_counted: Bools) -> int:
    """Of those that count, or else MAX_TIME_NS."""

    def of_block(block: slice) -> int:
        where = bool(is_counted[block].all()) or is_counted[block]  # a mask is many times slower
        return int(times_ns(block).min(where=where, initial=MAX_TIME_NS))

    return min(map_blocks(of_block, len(is_counted)))


def _pair(events: Columns, rows: Ints) -> tuple[Ints, Ints]:
    """Equals keeping a stack of begins for each thread, in time order, that each end pops."""
    rows = rows[np.lexsort((events["ts_ns"][rows], events["thread"][rows]))]
    thread, is_begin = events["thread"][rows], events["phase"][rows] == ord("B")
    # A begin and its end lie at one height of the running depth, with nothing of that height
    # between them.
    height = np.cumsum(np.where(is_begin, 1, -1)) - is_begin
    order = np.lexsort((height, thread))
    rows, thread, is_begin, height = rows[order], thread[order], is_begin[order], height[order]
    same_level = (thread[1:] == thread[:-1]) & (height[1:] == height[:-1])
    paired = np.flatnonzero(same_level & is_begin[:-1] & ~is_begin[1:])
    return rows[paired], rows[paired + 1]
