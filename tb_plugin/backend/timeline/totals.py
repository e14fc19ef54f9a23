"""Exact totals by name for a range of time.

Clipped times add up, so the trace is cut into blocks of time whose totals are kept, and only the
two ends of a range are worked out afresh. That also bounds the memory that a query takes.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tb_plugin.backend.analysis.grouping import number_distinct
from tb_plugin.backend.analysis.steps import without_step_number
from tb_plugin.backend.model.errors import OptionError
from tb_plugin.backend.model.trace import OPERATORS, Events, Kind, is_kind
from tb_plugin.backend.store.demand import stop_if_abandoned
from tb_plugin.backend.store.memory_cache import RESULTS
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.backend.timeline.outline import as_records, label_events, number_labels, outlines
from tb_plugin.backend.timeline.selection import TrackSelection, check_window
from tb_plugin.sampler.arrays import NO_ROW, Array, Ints, argmax_by, sum_by
from tb_plugin.sampler.blocks import map_ahead
from tb_plugin.sampler.forest import find_positions
from tb_plugin.sampler.ordering import order_intervals
from tb_plugin.sampler.segments import rows_of
from tb_plugin.sampler.sweeps import Intervals, Role, find_parents
from tb_plugin.sampler.take import take
from tb_plugin.sampler.tree_totals import Nodes, total_trees

SORTS = ("self_ns", "total_ns", "count")
MAX_ROWS = 10_000
EVENTS_PER_BLOCK = 50_000
_SAMPLES_PER_BLOCK = 10

_NEST_BY_PARENT = (*OPERATORS, Kind.PYTHON_FRAME)
# Each among its own kind, on its thread.
_NEST_BY_TIME = (Kind.OTHER, Kind.RUNTIME_CALL, Kind.GPU_ANNOTATION, Kind.TENSOR_PHASE)


class _LaneTotals(NamedTuple):
    """Parallel columns, with a row for each name in each lane."""

    lane: Ints
    longest: Ints  # the row of its longest event
    started: Ints
    entered: Ints  # events that reach in from before
    total_ns: Ints
    self_ns: Ints


def total_by_name(
    trace: StoredTrace,
    start_ns: int,
    end_ns: int,
    selection: TrackSelection,
    sort: str,
    limit: int,
    kinds: Sequence[Kind] = tuple(Kind),
) -> dict[str, Any]:
    """Counts and times by name, clipped to the range: the `limit` largest by the column `sort`."""
    check_window(start_ns, end_ns)
    if sort not in SORTS:
        raise OptionError(f"sort must be one of {', '.join(SORTS)}")
    if not 0 <= limit <= MAX_ROWS:
        raise OptionError(f"limit must be from 0 to {MAX_ROWS}")
    rows = _merge(trace, _in_blocks(trace, start_ns, end_ns), selection.lane, kinds)
    shown = sorted(rows, key=lambda row: (-row[sort], row["name"], row["kind"]))[:limit]
    longest = outlines(trace, [row["longest"] for row in shown])
    return {
        "count": sum(row["count"] for row in rows),
        "names": len(rows),
        "rows": [row | {"longest": event} for row, event in zip(shown, longest, strict=True)],
    }


def _in_blocks(trace: StoredTrace, start_ns: int, end_ns: int) -> _LaneTotals:
    cuts_ns = RESULTS.get("cuts", lambda: _cut(trace.events), owner=trace)

    def of_piece(piece_ns: tuple[int, int]) -> _LaneTotals:
        if all(edge_ns in cuts_ns for edge_ns in piece_ns):
            return RESULTS.get(("blocks", piece_ns), lambda: _add_up(trace, *piece_ns), owner=trace)
        return _add_up(trace, *piece_ns)

    inner_ns = sorted(cut_ns for cut_ns in cuts_ns if start_ns < cut_ns < end_ns)
    pieces: list[_LaneTotals] = []
    for piece in map_ahead(of_piece, list(pairwise([start_ns, *inner_ns, end_ns]))):
        stop_if_abandoned()
        # What reaches into a later piece has been counted in an earlier one.
        pieces.append(piece._replace(entered=0 * piece.entered) if pieces else piece)
    return _LaneTotals(*map(np.concatenate, zip(*pieces, strict=True)))


def _cut(events: Events) -> set[int]:
    """Times with about a block of events between them, however the events cluster."""
    sample_ns = np.sort(events.start_ns[:: EVENTS_PER_BLOCK // _SAMPLES_PER_BLOCK])
    return set(sample_ns[::_SAMPLES_PER_BLOCK].tolist())


def _add_up(trace: StoredTrace, start_ns: int, end_ns: int) -> _LaneTotals:
    events, lanes = trace.events, np.arange(len(trace.lanes.offsets) - 1)
    first, stop = trace.lanes.within(lanes, start_ns, end_ns)
    rows = rows_of(first, stop, np.int32)
    kind, counts = take(events.kind, rows), stop - first
    if len(markers := np.flatnonzero(kind == int(Kind.PROFILER_MARKER))):
        counts -= np.bincount(stop.searchsorted(rows[markers], "right"), minlength=len(lanes))
        rows, kind = np.delete(rows, markers), np.delete(kind, markers)
    begin_ns, duration_ns = take(events.start_ns, rows), take(events.duration_ns, rows)
    clipped_ns = np.minimum(begin_ns + duration_ns, end_ns) - np.maximum(begin_ns, start_ns)
    parent = _parents(events, rows, kind, begin_ns, duration_ns)

    label, labels = number_labels(events, rows)
    bound = len(lanes) * labels
    key = np.repeat((lanes * labels).astype(np.int32 if bound < 2**31 else np.int64), counts)
    key += label
    group, groups = number_distinct(key, bound)
    longest = rows[argmax_by(group, duration_ns, len(groups))]
    entered = np.bincount(group.compress(begin_ns < start_ns), minlength=len(groups))
    sums = total_trees(Nodes(parent, label, group, clipped_ns), len(groups)).sums
    count, self_ns, total_ns = sums.T.astype(np.int64)
    lane = groups // max(labels, 1)
    return _LaneTotals(lane, longest, count - entered, entered, total_ns, self_ns)


def _parents(events: Events, rows: Ints, kind: Array, start_ns: Ints, duration_ns: Ints) -> Ints:
    """Positions in the ascending rows. As in the views, only an operator is an operator's child."""
    wanted = take(events.parent, rows)
    wanted[~is_kind(kind, _NEST_BY_PARENT)] = NO_ROW
    parent = find_positions(rows, wanted)

    free = np.flatnonzero(is_kind(kind, _NEST_BY_TIME))
    group = take(events.thread, take(rows, free)) * len(Kind) + take(kind, free)
    intervals = Intervals(group, take(start_ns, free), take(duration_ns, free))
    order = order_intervals(*intervals, np.zeros(len(free), np.int8))
    roles = np.full(len(free), Role.CONTAINER, np.uint8)
    holder = find_parents(Intervals(*(take(column, order) for column in intervals)), roles)
    held = np.flatnonzero(holder != NO_ROW)
    parent[free[order[held]]] = free[order[holder[held]]]
    return parent


def _merge(
    trace: StoredTrace, totals: _LaneTotals, lanes: Ints, kinds: Sequence[Kind]
) -> list[dict[str, Any]]:
    """One row for each name and kind, summed over the given lanes and kinds of event."""
    is_chosen = np.isin(totals.lane, lanes) & np.isin(trace.events.kind[totals.longest], kinds)
    totals = _LaneTotals(*(column[is_chosen] for column in totals))
    labels, label = label_events(trace, totals.longest)
    positions: dict[tuple[str, str], int] = {}
    merged = [
        positions.setdefault((without_step_number(name), kind), len(positions))
        for name, kind in labels
    ]
    group, groups = np.array(merged, np.int64)[label], len(positions)
    longest_ns = trace.events.duration_ns[totals.longest]
    return as_records(
        name=[name for name, _ in positions],
        kind=[kind for _, kind in positions],
        longest=totals.longest[argmax_by(group, longest_ns, groups)],
        count=sum_by(group, totals.started + totals.entered, groups),
        total_ns=sum_by(group, totals.total_ns, groups),
        self_ns=sum_by(group, totals.self_ns, groups),
    )
