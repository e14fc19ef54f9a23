"""Resolves parents, launches and flows. Events must be in `order_intervals` order by thread."""

from typing import NamedTuple

import numpy as np

from tb_plugin.backend.model.trace import GPU_WORK, OPERATORS, Flows, Kind, is_kind
from tb_plugin.sampler.arrays import NO_ROW, Array, Ints
from tb_plugin.sampler.blocks import aside
from tb_plugin.sampler.sweeps import Intervals, Role, find_parents
from tb_plugin.sampler.take import take

_HOST_LEAVES = (Kind.RUNTIME_CALL, Kind.OTHER, Kind.INSTANT, Kind.ALLOCATION)


class FlowPoints(NamedTuple):
    """In file order. A flow runs from the point that opens it through those that continue it."""

    category: Ints
    id: Ints
    opens: Array
    thread: Ints
    time_ns: Ints
    offset: Ints


def host_parents(events: Intervals, kind: Array) -> Ints:
    """Operators and Python frames cross each other in real traces, so each nest apart."""
    # Rounding a start and a duration to whole microseconds can push a child past its parent's end.
    is_coarse = not (events.duration[:: max(1, len(kind) // 100_000)] % 1000).any()
    slack_ns = 1000 if is_coarse and not (events.duration % 1000).any() else 0
    roles = np.zeros(len(Kind), np.uint8)
    roles[list(OPERATORS)] = Role.CONTAINER
    roles[list(_HOST_LEAVES)] = Role.LEAF
    if not (is_frame := kind == Kind.PYTHON_FRAME).any():
        return find_parents(events, take(roles, kind), slack_ns)
    with aside(len(kind)) as other:
        callers = other.submit(find_parents, events, is_frame * np.uint8(Role.CONTAINER), slack_ns)
        parent = find_parents(events, take(roles, kind), slack_ns)
    np.maximum(parent, callers.result(), out=parent)
    return parent


def rows_by_id(rows: Ints, ids: Ints, candidates: Ints, known_ids: Ints, start_ns: Ints) -> Ints:
    """For each of `rows`, the one of `candidates` that has its id, or NO_ROW. Ids start at 1.

    Ids repeat where traces were joined: then the last that began by that time, else the first.
    """
    if not len(known_ids):
        return np.full(len(ids), NO_ROW)
    order = np.argsort(known_ids, kind="stable")
    in_order = take(known_ids, order)
    low = np.searchsorted(in_order, ids)
    found = (in_order.take(low, mode="clip") == ids) & (ids > 0)
    has_repeats = (in_order[1:] == in_order[:-1]).any()
    high = np.searchsorted(in_order, ids, "right") if has_repeats else low
    unsure = np.flatnonzero(found & (high - low > 1))
    if len(unsure):
        times_ns, known_times_ns = start_ns[rows], start_ns[candidates]
        order = np.lexsort((known_times_ns, known_ids))
    while len(unsure):
        middle = (low[unsure] + high[unsure]) // 2
        began = known_times_ns[order[middle]] <= times_ns[unsure]
        low[unsure[began]], high[unsure[~began]] = middle[began], middle[~began]
        unsure = unsure[high[unsure] - low[unsure] > 1]
    return np.where(found, candidates[order.take(low, mode="clip")], NO_ROW)


def bind_flows(points: FlowPoints, events: Intervals, kind: Array) -> tuple[Flows, Ints]:
    """Join each point to the one before it in its flow, where both lie on a slice.

    Also returns the file offsets of the arrows for which they do not. A point with no partner is
    no arrow: profilers write those for work that began or ended outside the recording.
    """
    order = np.lexsort((points.id, points.category))
    category, flow_id = points.category[order], points.id[order]
    continues = np.zeros(len(order), bool)
    continues[1:] = (category[1:] == category[:-1]) & (flow_id[1:] == flow_id[:-1])
    flow = np.cumsum(~continues)
    # Within a flow time decides, but a lone pair holds even where clocks make it run backwards.
    is_pair = np.bincount(flow)[flow] == 2
    when = np.where(is_pair, 0, points.time_ns[order])
    order = order[np.lexsort((~points.opens[order], when, flow))]
    later = np.flatnonzero(continues & ~points.opens[order])
    rows = _slices_at(points.thread, points.time_ns, events, kind)
    source, target = rows[order[later - 1]], rows[order[later]]
    bound = (source != NO_ROW) & (target != NO_ROW)
    flows = Flows(source[bound], target[bound], category[later][bound].astype(np.int32))
    return flows, points.offset[order[later][~bound]]


def _slices_at(thread: Ints, time_ns: Ints, events: Intervals, kind: Array) -> Ints:
    """The last operator, call or GPU work to begin on each thread that holds each time, or NO_ROW.

    A slice holds its own end.
    """
    can_hold = is_kind(kind, (*OPERATORS, *GPU_WORK, Kind.RUNTIME_CALL, Kind.GPU_SYNC, Kind.OTHER))
    found = np.full(len(thread), NO_ROW, np.int32)
    order = np.lexsort((time_ns, thread))
    threads, firsts = np.unique(thread[order], return_index=True)
    edges = np.searchsorted(events.group, np.array([threads, threads + 1], events.group.dtype))
    for asking, (first, stop) in zip(np.split(order, firsts[1:]), edges.T.tolist(), strict=False):
        if first == stop:
            continue
        # Most points lie on the last event to begin, and then the others need not be looked at.
        last = first + np.searchsorted(events.start[first:stop], time_ns[asking], "right") - 1
        holds = (last >= first) & can_hold[last]
        holds &= events.start[last] + events.duration[last] >= time_ns[asking]
        found[asking[holds]], asking = last[holds], asking[~holds]
        if len(asking) and len(rows := first + np.flatnonzero(can_hold[first:stop])):
            holders = _holders(events.start[rows], events.duration[rows], time_ns[asking])
            found[asking] = np.append(rows, NO_ROW)[holders]
    return found


def _holders(start_ns: Ints, duration_ns: Ints, times_ns: Ints) -> Ints:
    """For ascending times, the last of the ordered intervals that holds each, or NO_ROW."""
    latest = np.searchsorted(start_ns, times_ns, "right") - 1
    missed = np.flatnonzero((latest >= 0) & (start_ns[latest] + duration_ns[latest] < times_ns))
    if len(missed):  # seldom: flows mostly touch a slice at its start
        places = latest[missed] + 1
        merged = Intervals(
            np.zeros(len(start_ns) + len(missed), np.int32),
            np.insert(start_ns, places, times_ns[missed]),
            np.insert(duration_ns + 1, places, 0),
        )
        roles = np.insert(np.full(len(start_ns), Role.CONTAINER, np.uint8), places, Role.LEAF)
        interval = np.append(np.insert(np.arange(len(start_ns)), places, NO_ROW), NO_ROW)
        latest[missed] = interval[find_parents(merged, roles)[roles == Role.LEAF]]
    return latest
