"""The chain of work that decides how long the steps take, as named stretches of time."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum

import numpy as np

from tb_plugin.backend.analysis.event_search import find_events
from tb_plugin.backend.analysis.overlap import intervals_of
from tb_plugin.backend.analysis.parts import DATA_LOADER
from tb_plugin.backend.model.trace import OPERATORS, Kind
from tb_plugin.backend.replay.effects import HostScale
from tb_plugin.backend.replay.graph import Edge
from tb_plugin.backend.replay.predict import Replay
from tb_plugin.backend.replay.trace_graph import TraceGraph
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import NO_ROW, Array, Ints, prefix_sums, sum_by
from tb_plugin.sampler.interval_set import IntervalSet
from tb_plugin.sampler.ordering import order_intervals
from tb_plugin.sampler.segments import rows_of
from tb_plugin.sampler.take import take


class PathKind(IntEnum):
    COMPUTE = 0
    COMMUNICATION = 1
    COPY = 2
    HOST = 3
    DATA_LOADING = 4
    LAUNCH = 5  # from a launch call to its work
    GAP = 6  # from work to the next that was queued behind it
    SYNC = 7  # from work to the return of the call that waited for it
    UNEXPLAINED = 8
    LATE_START = 9  # the rank on the path began its first step later than the slowest one did


_CALL_KINDS = *OPERATORS, Kind.RUNTIME_CALL
_KIND_OF_EDGE = np.full(len(Edge), PathKind.SYNC, np.uint8)
_KIND_OF_EDGE[[Edge.TRANSFER, Edge.JOINT_TRANSFER]] = PathKind.COMMUNICATION
_KIND_OF_EDGE[[Edge.STREAM, Edge.ORDER, Edge.STREAM_WAIT]] = PathKind.GAP
_KIND_OF_EDGE[[Edge.HOST, Edge.LAUNCH, Edge.WORK]] = (
    PathKind.HOST,
    PathKind.LAUNCH,
    PathKind.COMPUTE,
)


@dataclass(frozen=True)
class Stretches:
    """Parallel columns, in the order of the path. `start_ns` is on each trace's clock."""

    trace: Ints  # a position in the capture's traces
    thread: Ints  # or stream
    kind: Array
    row: Ints  # the work or the host slice, or NO_ROW
    start_ns: Ints
    duration_ns: Ints
    step: Ints

    def take(self, at: Array) -> "Stretches":
        at = np.flatnonzero(at) if at.dtype == bool else at
        return Stretches(*[take(getattr(self, field.name), at) for field in fields(self)])


def critical_path(replay: Replay) -> Stretches:
    """The stretches add up to the steps of the rank on which those take longest.

    A step's share of the path ends when the step and the work that it launched are done.
    """
    path, slowest, span_ns = _uncut_path(replay)
    return _merged(_cut_to_steps(path, slowest, int(path.start_ns[0]), span_ns))


def time_by_kind_ns(replay: Replay) -> Ints:
    """Equals the sum of the durations in `critical_path`, for each PathKind."""
    path, _, span_ns = _uncut_path(replay, needs_rows=False)
    return sum_by(path.kind, np.diff(np.maximum(_reached_ns(path, span_ns), 0)), len(PathKind))


def _uncut_path(replay: Replay, *, needs_rows: bool = True) -> tuple[Stretches, TraceGraph, int]:
    """The path from its very beginning, the slowest trace, and how long its steps take.

    The first stretch is empty, and starts with those steps. Without `needs_rows`, host time is cut
    at its slices only where that can change a kind or a sum.
    """
    graph, (shift_ns, via) = replay.capture.graph, replay.likeliest
    slowest, last, span_ns = replay.capture.longest(shift_ns)
    edges = graph.edges_to(via, last)
    edges = edges[graph.kind[edges] != Edge.ARRIVAL]
    firsts = [part.edges.start for part in replay.capture.traces]
    owner = np.searchsorted(firsts, edges, "right") - 1
    by_owner = np.argsort(owner, kind="stable")
    parts, places = [], []
    for mine in (
        np.split(by_owner, np.flatnonzero(np.diff(owner[by_owner])) + 1) if len(edges) else []
    ):
        stretches, of_edge = _name_edges(replay, int(owner[mine[0]]), edges[mine], needs_rows)
        if (skipped := replay.capture.traces[owner[mine[0]]].skipped).total_ns:
            stretches = _without(stretches, skipped)
        parts.append(stretches)
        places.append(mine[of_edge])
    start_ns = int(graph.time_ns[slowest.start])
    lead_in = (
        replay.capture.traces.index(slowest),
        NO_ROW,
        PathKind.LATE_START,
        NO_ROW,
        start_ns,
        0,
        0,
    )
    columns = zip(np.array([lead_in]).T, *(vars(part).values() for part in parts), strict=True)
    path = Stretches(
        *[np.concatenate(column, dtype=column[-1].dtype, casting="unsafe") for column in columns]
    )
    if len(parts) > 1:
        path = path.take(np.argsort(np.concatenate([[-1], *places]), kind="stable"))
    return path, slowest, span_ns


def _without(path: Stretches, skipped: IntervalSet) -> Stretches:
    """Shortens each stretch by its time within steps that are not replayed."""
    skipped_ns = skipped.within(path.start_ns, path.start_ns + np.maximum(path.duration_ns, 0))
    start_ns = path.start_ns + skipped_ns * skipped.holds(path.start_ns)
    return replace(path, start_ns=start_ns, duration_ns=path.duration_ns - skipped_ns)


def _name_edges(
    replay: Replay, position: int, edges: Ints, needs_rows: bool
) -> tuple[Stretches, Ints]:
    """The stretches of some of a trace's edges, and the position in `edges` of each one's."""
    graph, part = replay.capture.graph, replay.capture.traces[position]
    trace, target, weight_ns = part.trace.open(), graph.target[edges], graph.weight_ns[edges]
    kind, row = _KIND_OF_EDGE[graph.kind[edges]], graph.row[target]
    kind[(kind == PathKind.COMPUTE) & (trace.events.kind[row] != Kind.KERNEL)] = PathKind.COPY
    kind[graph.is_unexplained(edges)] = PathKind.UNEXPLAINED
    thread, start_ns = graph.thread[target], graph.time_ns[target] - weight_ns
    duration_ns = weight_ns + replay.added_ns[edges]
    pieces, is_host = np.ones(len(edges), np.int64), kind == PathKind.HOST
    of_edge = np.arange(len(edges))
    if not needs_rows and replay.hosts[position] is None:
        until_ns = int(graph.time_ns[part.nodes].max())
        loading = find_events(trace, _CALL_KINDS, DATA_LOADER, before_ns=until_ns + 1)
        is_host &= intervals_of(trace.events, loading).within(start_ns, start_ns + weight_ns) > 0
    if is_host.any():
        start = part.axis.key(thread[is_host], start_ns[is_host])
        pieces[is_host], *host = _split_host(
            trace, part, start, start + weight_ns[is_host], replay.hosts[position]
        )
        of_edge, is_piece = np.repeat(of_edge, pieces), np.repeat(is_host, pieces)
        kind, row = kind[of_edge], row[of_edge]
        start_ns, duration_ns = start_ns[of_edge], duration_ns[of_edge]
        kind[is_piece], row[is_piece], start_ns[is_piece], duration_ns[is_piece] = host
    owner, step = np.full(len(row), position, np.int32), np.zeros(len(row), np.int8)
    return Stretches(owner, thread[of_edge], kind, row, start_ns, duration_ns, step), of_edge


def _split_host(
    trace: StoredTrace, part: TraceGraph, start: Ints, end: Ints, scale: HostScale | None
) -> tuple[Ints, Array, Ints, Ints, Ints]:
    """Cuts stretches of host time at the slices that name it.

    Returns how many pieces each has, and the pieces' kinds, rows, starts and durations.
    """
    keys, owner, loading = _named_slices(trace, part, int(part.axis.split(end)[1].max()))
    first, stop = np.searchsorted(keys, start, "right") - 1, np.searchsorted(keys, end)
    stop = np.maximum(stop, first + 1)
    at = rows_of(first, stop)
    start = np.maximum(np.repeat(start, stop - first), keys[at])
    end = np.minimum(np.repeat(end, stop - first), np.append(keys, end.max())[at + 1])
    duration_ns = (
        end - start + (scale.added_ns(start, end).round().astype(np.int64) if scale else 0)
    )
    kind = np.where(np.isin(owner[at], loading), PathKind.DATA_LOADING, PathKind.HOST)
    return stop - first, kind, owner[at], part.axis.split(start)[1], duration_ns


def _named_slices(trace: StoredTrace, part: TraceGraph, until_ns: int) -> tuple[Ints, Ints, Ints]:
    """The keys at which the host's name changes, the slice from each on, and the data loading.

    That slice is the outermost operator, runtime call or data loading, else the innermost
    annotation. Those that start after `until_ns` are left out.
    """
    events = trace.events
    calls = find_events(trace, _CALL_KINDS, before_ns=until_ns + 1, dtype=np.int32)
    loading = find_events(trace, _CALL_KINDS, DATA_LOADER, before_ns=until_ns + 1)
    covers = np.zeros(len(events.kind) + 1, bool)  # by row: whether those in it name nothing
    covers[calls] = True
    # Old traces file steps and annotations as operators.
    steps = part.step_event[covers[part.step_event]]
    clear = np.append(calls[take(events.kind, calls) == int(Kind.ANNOTATION)], steps)
    covers[clear], covers[loading] = False, True
    while (hidden := clear[covers[events.parent[clear]] & ~covers[clear]]).size:
        covers[hidden] = True
    rows = calls[~take(covers, take(events.parent, calls))]
    rows = rows[events.duration_ns[rows] > 0]
    start = part.axis.key(events.thread[rows], events.start_ns[rows])
    duration_ns = events.duration_ns[rows]
    keys = np.concatenate([[0], start + duration_ns, start])
    owner = np.concatenate([[NO_ROW], events.parent[rows], rows], dtype=np.int32)
    # At one time, slices end from the inside out, and then others start from the outside in.
    priority = np.concatenate([[2**62], 2**61 - duration_ns, duration_ns])
    alike = np.zeros(len(keys), np.int8)
    order = order_intervals(alike, keys, priority, alike)
    return take(keys, order), take(owner, order), loading


def _reached_ns(path: Stretches, span_ns: int) -> Ints:
    """How far into the steps each stretch starts, and the last one ends.

    Counts back from the end, since the path may begin before the first step or after it.
    """
    # Clocks that disagree can make a stretch run backwards, which shortens those after it.
    reached_ns = np.maximum.accumulate(prefix_sums(path.duration_ns))
    reached_ns += span_ns - reached_ns[-1]
    reached_ns[0] = min(0, reached_ns[0])
    return reached_ns


def _cut_to_steps(path: Stretches, slowest: TraceGraph, start_ns: int, span_ns: int) -> Stretches:
    reached_ns = _reached_ns(path, span_ns)
    ends_ns = slowest.step_end_ns[:-1]
    skipped_ns = slowest.skipped.within(np.zeros_like(ends_ns), ends_ns)
    step_ends_ns = np.clip(ends_ns - skipped_ns - start_ns, 0, span_ns)
    cuts_ns = np.concatenate([[0], reached_ns[reached_ns > 0], step_ends_ns])
    cuts_ns.sort(kind="stable")
    cuts_ns = cuts_ns[np.diff(cuts_ns, prepend=-1) > 0]
    at = np.searchsorted(reached_ns, cuts_ns[:-1], "right") - 1
    step = slowest.step_number[np.searchsorted(step_ends_ns, cuts_ns[:-1], "right")]
    pieces = path.take(at)
    starts_ns = pieces.start_ns + cuts_ns[:-1] - reached_ns[at]
    return replace(pieces, start_ns=starts_ns, duration_ns=np.diff(cuts_ns), step=step)


def _merged(path: Stretches) -> Stretches:
    """A slice that launches several kernels is one stretch, and not one for each launch."""
    is_first = np.ones(len(path.row), bool)
    columns = path.trace, path.thread, path.kind, path.row, path.step
    is_first[1:] = path.start_ns[1:] > (path.start_ns + path.duration_ns)[:-1]
    for column in columns:
        is_first[1:] |= column[1:] != column[:-1]
    firsts = np.flatnonzero(is_first)
    duration_ns = np.diff(prefix_sums(path.duration_ns)[np.append(firsts, len(is_first))])
    return replace(path.take(firsts), duration_ns=duration_ns)
