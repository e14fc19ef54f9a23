"""One trace's part of a job's graph."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.analysis.collectives import Collectives, is_communication
from tb_plugin.backend.analysis.event_search import find_events, scan_events
from tb_plugin.backend.analysis.lost_records import LONGEST_GAP_NS
from tb_plugin.backend.analysis.operators import causes_of
from tb_plugin.backend.model.trace import GPU_WORK, Kind, is_kind
from tb_plugin.backend.replay.blocking import SYNC_CALL, BlockingCalls
from tb_plugin.backend.replay.graph import Edge, GraphBuilder
from tb_plugin.backend.replay.host import HostActivity, HostThreads
from tb_plugin.backend.replay.joins import Joins, add_transfers, partly_traced, quickest_alike_ns
from tb_plugin.backend.replay.stream_waits import RECORD_CALL, WAIT_CALL, StreamWaits
from tb_plugin.backend.replay.work import TimeAxis, Work
from tb_plugin.backend.runs.run import RunTrace
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import NO_ROW, Bools, Ints
from tb_plugin.sampler.interval_set import IntervalSet
from tb_plugin.sampler.take import take

_ORDERING_CALL = re.compile("|".join(each.pattern for each in (SYNC_CALL, RECORD_CALL, WAIT_CALL)))
_MAX_SKEW_NS = 100_000  # the profiler maps the GPU's clock to the host's about this well
_BACKLOG_NS = 1_000_000  # work that is queued for this long waits for work from before its step
_USUAL_LAUNCH_NS, _USUAL_GAP_NS, _MAX_USUAL_NS = 5000, 1500, 20_000


class StepWindows(NamedTuple):
    """The steps that are replayed, as the host saw them. Without steps, one numbered UNKNOWN."""

    number: Ints
    event: Ints
    start_ns: Ints
    end_ns: Ints
    is_open: bool = False  # whether it lasts until the trace ends
    is_on_gpu: bool = False  # whether the steps are timed by their work
    # Of the steps that are not chosen: when the host starts each, and when its timed window ends.
    others_start_ns: Ints = np.empty(0, np.int64)
    others_end_ns: Ints = np.empty(0, np.int64)

    def only(self, kept: Bools | slice) -> "StepWindows":
        number, event, start_ns, end_ns = (column[kept] for column in self[:4])
        return self._replace(
            number=number, event=event, start_ns=start_ns, end_ns=end_ns, is_open=False
        )


@dataclass(frozen=True, eq=False)
class TraceGraph:
    """Where a trace lies in the graph. It holds nothing of the index, so that can be closed."""

    trace: RunTrace
    nodes: slice
    edges: slice
    start: int  # the node at which its first step starts
    ends: Ints  # the nodes of which the latest ends its last step
    start_ns: int  # when the host starts that step; nothing before it is changed
    is_whole_trace: bool  # since it has no steps
    step_number: Ints
    step_event: Ints
    step_end_ns: Ints  # when each step, and the work launched up to its end, is done
    skipped: IntervalSet  # steps between those, as of another phase: neither changed nor counted
    comm: Ints  # the rows of its collectives
    partial_comm: Ints  # of those that some untraced rank takes part in, ascending
    partial_transfer_ns: Ints  # how much of each is likely to be transfer, and not waiting
    inferred_waits: int
    member_ranks: dict[int, int]  # by `Thread.member`, if the trace holds several ranks

    @property
    def ranks(self) -> set[int]:
        rank = self.trace.facts.rank
        return set(self.member_ranks.values()) if rank is None else {rank}

    @property
    def axis(self) -> TimeAxis:
        return TimeAxis(self.trace.facts.duration_ns)


def add_trace(
    graph: GraphBuilder,
    owner: RunTrace,
    steps: StepWindows,
    joins: Joins,
    member_ranks: dict[int, int],
    until_ns: int,
) -> TraceGraph:
    """Adds all that the trace's host began before `until_ns`."""
    trace, first_node, first_edge = owner.open(), graph.nodes, graph.edges
    collectives = owner.summary().collectives
    gpu = _gpu_work(trace, graph, collectives, until_ns)
    host, (on_cpu, launch) = HostThreads(gpu.axis), _cpu_collectives(collectives, until_ns)
    activity = HostActivity(trace, on_cpu, steps.event[steps.event != NO_ROW], until_ns)
    is_guessed = (launch == on_cpu) & (trace.events.kind[on_cpu] != Kind.HOST_COLLECTIVE)
    launch[is_guessed] = activity.last_begun_before(on_cpu[is_guessed])
    cpu = Work(trace, graph, on_cpu, np.where(launch == on_cpu, NO_ROW, launch), on_cpu != NO_ROW)
    inferred_waits = 0
    if len(cpu):
        _link_work(trace, graph, host, cpu)
        activity.link_host_waits(host, cpu)
    if len(gpu):
        earliest_ns, gap_ns = _link_work(trace, graph, host, gpu)
        calls = find_events(trace, [Kind.RUNTIME_CALL], _ORDERING_CALL, before_ns=until_ns)
        step_starts_ns = np.union1d(steps.start_ns, steps.others_start_ns)
        waits = StreamWaits(trace, gpu, calls, earliest_ns, step_starts_ns)
        inferred_waits = waits.add_to(graph, gap_ns)
        blocking = BlockingCalls(trace, gpu, waits, host)
        blocking.link_syncs(calls)
        blocking.link_copies()
        blocking.link_full_queue()
    activity.link_threads(host, gpu, cpu)
    add_transfers(graph, gpu, joins)
    add_transfers(graph, cpu, joins)
    comm = np.append(gpu.row[gpu.is_comm], cpu.row)
    partial = partly_traced(
        collectives, np.append(_comm_in(gpu, steps), _comm_in(cpu, steps)), joins
    )
    start, ends, step_end_ns = _bound_steps(graph, host, activity, (gpu, cpu), steps)
    return TraceGraph(
        trace=owner,
        nodes=slice(first_node, graph.nodes),
        edges=slice(first_edge, graph.edges),
        start=start,
        ends=ends,
        start_ns=int(steps.start_ns[0]),
        is_whole_trace=steps.is_open,
        step_number=steps.number,
        step_event=steps.event,
        step_end_ns=step_end_ns,
        skipped=_skipped(step_end_ns, steps.others_end_ns),
        comm=comm,
        partial_comm=partial,
        partial_transfer_ns=quickest_alike_ns(collectives, partial, joins),
        inferred_waits=inferred_waits,
        member_ranks=member_ranks,
    )


def _comm_in(work: Work, steps: StepWindows) -> Ints:
    """The collectives that end after the steps start, and are issued before the steps end."""
    issued_ns = np.where(work.is_launched, work.launch_ns, work.start_ns)
    is_in = (work.end_ns > steps.start_ns[0]) & (issued_ns <= steps.end_ns.max())
    return np.compress(work.is_comm & is_in, work.row)


def _skipped(step_end_ns: Ints, others_end_ns: Ints) -> IntervalSet:
    """From the end of each step to the end of the other steps that come before the next."""
    before = np.searchsorted(step_end_ns, others_end_ns) - 1
    is_between = (before >= 0) & (before < len(step_end_ns) - 1)
    return IntervalSet.union(step_end_ns[before[is_between]], others_end_ns[is_between])


def _bound_steps(
    graph: GraphBuilder,
    host: HostThreads,
    activity: HostActivity,
    works: tuple[Work, Work],
    steps: StepWindows,
) -> tuple[int, Ints, Ints]:
    """Finishes the host's nodes. Returns a TraceGraph's `start`, `ends` and `step_end_ns`."""
    mains = activity.driving_threads(*works)
    start_ns, end_ns = int(steps.start_ns[0]), int(steps.end_ns.max())
    # After its last event a thread does nothing that a step could be waiting for.
    last_ns = np.array([activity.boundaries(main)[-1] for main in mains.tolist()], np.int64)
    opening, closing = (host.axis.key(mains, at) for at in (start_ns, np.minimum(last_ns, end_ns)))
    host.mark(np.append(opening, closing))
    host.finish(graph)
    if len(mains):
        start = int(host.node_at(opening)[np.argmax(mains == activity.step_thread)])
    else:
        start = int(graph.add_nodes(np.array([start_ns]), 0)[0])
    found, step_end_ns = [host.node_at(closing[closing > opening], later=True)], steps.end_ns.copy()
    for work in works:
        issued_ns = np.where(work.is_launched, work.launch_ns, work.start_ns)
        items = np.flatnonzero((issued_ns >= start_ns) & (issued_ns < end_ns + steps.is_open))
        found.append(work.end[items[np.diff(work.stream[items], append=NO_ROW) != 0]])
        step = np.searchsorted(steps.start_ns, issued_ns[items], "right") - 1
        if steps.is_on_gpu and work is works[0] and len(items):
            first = items[work.start_ns[items].argmin()]
            if work.start_ns[first] - issued_ns[first] > _BACKLOG_NS:
                start = int(work.start[first])
        others_begun = np.searchsorted(steps.others_start_ns, issued_ns[items], "right")
        is_own = np.append(-1, steps.others_start_ns)[others_begun] <= steps.start_ns[step]
        np.maximum.at(step_end_ns, step[is_own], work.end_ns[items[is_own]])
    ends = np.concatenate(found)
    if steps.is_open:  # the trace can go on after all that the graph holds
        last = graph.add_nodes(np.array([end_ns]), 0)
        graph.add_edges(Edge.ORDER, np.append(ends, start), np.repeat(last, len(ends) + 1), 0)
        ends = last
    return start, ends, np.maximum.accumulate(step_end_ns)


def _gpu_work(trace: StoredTrace, graph: GraphBuilder, found: Collectives, until_ns: int) -> Work:
    events, pieces = trace.events, [np.empty((2, 0), np.int64)]
    for rows in scan_events(trace, GPU_WORK):
        launch = causes_of(events, rows)
        start_ns, launch_ns = take(events.start_ns, rows), take(events.start_ns, launch)
        is_early = (launch != NO_ROW) & (launch_ns > start_ns + _MAX_SKEW_NS)
        graph.dropped["early_work"] += int(np.count_nonzero(is_early))
        launch[is_early] = NO_ROW
        is_in = np.where(launch == NO_ROW, start_ns, launch_ns) < until_ns
        pieces.append(np.stack([rows[is_in], launch[is_in]]))
    rows, launch = np.hstack(pieces)
    return Work(trace, graph, rows, launch, is_communication(trace, rows), found)


def _cpu_collectives(found: Collectives, until_ns: int) -> tuple[Ints, Ints]:
    """The `event` and `launch` of the collectives that the host carries out, as with gloo."""
    runs_on_cpu = [what.on_cpu and not what.is_request for what in found.descriptions]
    is_it = np.array(runs_on_cpu, bool)[found.description] & (found.start_ns < until_ns)
    rows, first = np.unique(found.event[is_it], return_index=True)
    return rows, found.launch[is_it][first]


def _link_work(
    trace: StoredTrace, graph: GraphBuilder, host: HostThreads, work: Work
) -> tuple[Ints, int]:
    """Adds the edges of launches and of each stream's order.

    Returns when those would let each item start, and the usual gap between two items.
    """
    # Work can start before its launch call returns.
    returned_ns = work.launch_ns + trace.events.duration_ns[work.launch]
    issued_ns = np.maximum(work.launch_ns, np.minimum(returned_ns, work.start_ns))
    issued_ns[~work.is_launched] = -1
    queued = _queued_on_host(trace, work)
    issued_ns[queued] = np.maximum(issued_ns, work.start_ns - _USUAL_LAUNCH_NS)[queued]
    free_ns = np.where(work.follows, np.roll(work.end_ns, 1), -1)
    delay_ns = work.start_ns - np.maximum(issued_ns, free_ns)
    launch_ns = _usual_ns(delay_ns[work.is_launched & (issued_ns > free_ns)], _USUAL_LAUNCH_NS)
    gap_ns = _usual_ns(delay_ns[work.follows & (free_ns > issued_ns + launch_ns)], _USUAL_GAP_NS)
    launched = np.flatnonzero(work.is_launched)
    keys = host.axis.key(work.launcher[launched], issued_ns[launched])
    host.link_from(Edge.LAUNCH, keys, work.start[launched], launch_ns)
    later = np.flatnonzero(work.follows)
    graph.add_edges(Edge.STREAM, work.end[later - 1], work.start[later], gap_ns)
    # These keep the order where the edge above may be lifted, or runs backwards.
    later = later[work.is_comm[later - 1] | (free_ns[later] > work.start_ns[later])]
    graph.add_edges(Edge.ORDER, work.start[later - 1], work.start[later], 0)
    own = ~work.is_comm
    graph.add_edges(Edge.WORK, work.start[own], work.end[own], (work.end_ns - work.start_ns)[own])
    return np.maximum(issued_ns + 2 * launch_ns, free_ns + gap_ns), gap_ns


def _queued_on_host(trace: StoredTrace, work: Work) -> Ints:
    """The items that an operator left for another thread to launch, as on Ascend.

    They have no launch call, and start on an idle device. Until then they are the host's delay.
    """
    events = trace.events
    items = np.flatnonzero(work.is_launched & (events.kind[work.launch] != Kind.RUNTIME_CALL))
    items = items[is_kind(events.kind[work.row[items]], GPU_WORK)]
    if not len(items):
        return items
    start_ns, busy = work.start_ns[items], IntervalSet.union(work.start_ns, work.end_ns)
    is_idle = busy.within(start_ns - _USUAL_LAUNCH_NS, start_ns) == 0
    returned_ns = work.launch_ns[items] + events.duration_ns[work.launch[items]]
    is_soon = start_ns - returned_ns <= LONGEST_GAP_NS
    is_soon |= busy.within(start_ns - LONGEST_GAP_NS, start_ns) > 0
    return np.compress(is_idle & is_soon, items)


def _usual_ns(delays_ns: Ints, default_ns: int) -> int:
    """The median of those that are short enough to be no wait for anything else."""
    short_ns = delays_ns[(delays_ns >= 0) & (delays_ns <= _MAX_USUAL_NS)]
    return int(np.median(short_ns)) if len(short_ns) else default_ns
