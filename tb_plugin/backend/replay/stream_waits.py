"""Which work waited for which on another stream.

`cuda_sync` events say so exactly. Without them a cudaStreamWaitEvent call names neither stream, so
both are inferred: from the operator round the call, from what is launched next, and from times.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.analysis.collective_args import PLUMBING
from tb_plugin.backend.analysis.columns import names_match, processes_of
from tb_plugin.backend.analysis.event_search import find_events
from tb_plugin.backend.model.args import ABSENT, Arg
from tb_plugin.backend.model.trace import Kind
from tb_plugin.backend.replay.graph import Certainty, Edge, GraphBuilder
from tb_plugin.backend.replay.wait_guesses import Wait, WaitGuesser
from tb_plugin.backend.replay.work import ROUNDING_NS, Timeline, Work
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import NO_ROW, Bools, Ints

WAIT_CALL = re.compile(r"StreamWaitEvent")
RECORD_CALL = re.compile(r"EventRecord")
_CORRELATION = Arg(("correlation",), is_integer=True)
_AWAITED_STREAM = Arg(("wait_on_stream",), is_integer=True)
_AWAITED_RECORD = Arg(("wait_on_cuda_event_record_corr_id",), is_integer=True)
_MAX_WAKE_UP_NS = 50_000  # work starts this soon after the work that it waited for
_MIN_DELAY_NS = 3000  # a start is late, and so needs a cause, if it is this much later than usual
_ENDS_TRIED = 4
_MAX_STREAMS = 32  # the busiest are candidates for a wait
_MAX_PENDING = 8


class SyncRecords(NamedTuple):
    """What `cuda_sync` events say of some calls. NO_ROW where they do not."""

    has_record: Bools
    stream: Ints  # the one that waits, or that the host waits for
    awaited: Ints  # the stream on which the awaited event was recorded
    recorded_ns: Ints


def read_sync_records(trace: StoredTrace, runtime_calls: Ints, calls: Ints) -> SyncRecords:
    events, (stream, awaited, recorded_ns) = trace.events, np.full((3, len(calls)), NO_ROW)
    syncs = find_events(trace, [Kind.GPU_SYNC])
    syncs = syncs[np.isin(events.launch[syncs], calls)]
    if len(syncs):
        at = np.searchsorted(calls, events.launch[syncs])
        stream[at] = events.thread[syncs]
        picked = trace.pick_args(syncs, _AWAITED_STREAM, _AWAITED_RECORD).integers
        records = runtime_calls[names_match(trace, runtime_calls, RECORD_CALL)]
        ids = trace.pick_args(records, _CORRELATION).integers[_CORRELATION].tolist()
        owners = zip(events.thread[records].tolist(), ids, strict=True)
        keys = [(trace.threads[thread].process, number) for thread, number in owners]
        time_of = dict(zip(keys, events.start_ns[records].tolist(), strict=True))
        streams = {(each.process, each.tid): at for at, each in enumerate(trace.threads)}
        processes = processes_of(trace, syncs), processes_of(trace, events.launch[syncs])
        rows = np.column_stack([at, *processes, picked[_AWAITED_STREAM], picked[_AWAITED_RECORD]])
        for call, device, host, tid, number in rows.tolist():
            if number != ABSENT and (host, number) in time_of:
                awaited[call] = streams.get((device, str(tid)), NO_ROW)
                recorded_ns[call] = time_of[host, number]
    return SyncRecords(stream != NO_ROW, stream, awaited, recorded_ns)


class StreamWaits:
    """The waits of one trace. `earliest_ns` is when each item could have started without one."""

    def __init__(
        self,
        trace: StoredTrace,
        work: Work,
        runtime_calls: Ints,
        earliest_ns: Ints,
        step_starts_ns: Ints,
    ) -> None:
        self._trace, self._work, events = trace, work, trace.events
        self._edges: list[tuple[int, int, int]] = []  # source, target and certainty
        self._possible: list[tuple[Ints, Ints]] = []
        # By a stream and its last item: the waits that it has queued since, in time order.
        self._pending: dict[tuple[int, int], list[tuple[int, int, int]]] = defaultdict(list)
        launched = np.flatnonzero(work.is_launched)
        self.by_thread = Timeline(work.axis, launched, work.launcher, work.launch_ns)
        computing = launched[~work.is_comm[launched]]
        self.computing = Timeline(work.axis, computing, work.process, work.launch_ns)
        self.streams = self._busiest_streams(launched)
        calls = runtime_calls[names_match(trace, runtime_calls, WAIT_CALL)]
        records = read_sync_records(trace, runtime_calls, calls)
        self._bound = self._find_bound(calls, earliest_ns, is_exact=bool(records.has_record.any()))
        is_exact = records.awaited != NO_ROW
        is_unknown = records.has_record & ~is_exact if records.has_record.any() else ~is_exact
        self._inferred = (
            int(is_unknown.sum()) if any(len(s) > 1 for s in self.streams.values()) else 0
        )
        record_calls = runtime_calls[names_match(trace, runtime_calls, RECORD_CALL)]
        is_fresh = self._follows_a_record(record_calls, calls)[is_unknown]
        is_own, collectives = self._of_collectives(calls[is_unknown], is_fresh)
        others = calls[is_unknown][~is_own]
        self._infer(others, is_fresh[~is_own], self._has_event(record_calls), step_starts_ns)
        self._order_collectives(collectives, others)
        exact = np.flatnonzero(is_exact)
        exact = exact[np.argsort(events.start_ns[calls[exact]], kind="stable")]
        self._add_exact(events.start_ns[calls[exact]], *(column[exact] for column in records[1:]))

    def add_to(self, graph: GraphBuilder, gap_ns: int) -> int:
        """Adds the edges, and returns how many of the waits were inferred."""
        work, bound = self._work, np.flatnonzero(self._bound != NO_ROW)
        source, target, certainty = np.array(self._edges, np.int64).reshape(-1, 3).T
        groups = [
            (self._bound[bound], bound, np.zeros(len(bound), int)),
            (source, target, certainty),
        ]
        groups += [(a, b, np.full(len(a), Certainty.POSSIBLE)) for a, b in self._possible]
        groups += self._graph_joins()
        source, target, certainty = map(np.concatenate, zip(*groups, strict=True))
        is_between = (source != NO_ROW) & (target != NO_ROW)
        is_between &= work.stream[source] != work.stream[target]
        source, target, certainty = source[is_between], target[is_between], certainty[is_between]
        fits = work.end_ns[source] <= work.start_ns[target] + ROUNDING_NS
        graph.dropped["impossible_wait"] += int((~fits & (certainty == Certainty.SURE)).sum())
        nodes = work.end[source[fits]], work.start[target[fits]]
        graph.add_edges(Edge.STREAM_WAIT, *nodes, gap_ns, certainty[fits])
        return self._inferred

    def pending(self, stream: int, last: int, time_ns: int) -> list[tuple[int, int]]:
        """The source and certainty of the waits that a stream has queued after its item `last`."""
        waits = self._pending.get((stream, last), [])
        stop = bisect_right(waits, time_ns, key=lambda wait: wait[0])
        return [wait[1:] for wait in waits[max(0, stop - _MAX_PENDING) : stop]]

    def _graph_joins(self) -> list[tuple[Ints, Ints, Ints]]:
        """Where the branches of a CUDA graph on several streams rejoin, which no call shows.

        The earliest that may wait for a branch is the next of the graph's work to start. The
        likeliest is the work that the stream's next branch forks from, or else the graph's last.
        """
        work = self._work
        begins = np.flatnonzero(~work.follows | (work.launch != np.roll(work.launch, 1)))
        launches = np.sort(work.launch[begins[work.is_launched[begins]]], kind="stable")
        items = np.flatnonzero(np.isin(work.launch, launches[1:][launches[1:] == launches[:-1]]))
        if not len(items):
            return []
        graph = np.zeros(len(work), np.int64)
        graph[items] = np.unique(work.launch[items], return_inverse=True)[1]
        after = (items + 1) % len(work)
        is_last, fork = np.isin(after, begins), self._bound[after]
        ends_branch = is_last | (fork != NO_ROW)
        starts = Timeline(work.axis, items, graph, work.start_ns)
        ends, is_last, fork = items[ends_branch], is_last[ends_branch], fork[ends_branch]
        earliest = starts.next(graph[ends], work.end_ns[ends])
        last = starts.last(graph[ends], np.full(len(ends), self._trace.facts.duration_ns))
        # All of a graph is done before the next work on the stream that it was launched on.
        following = np.where(last + 1 < len(work), last + 1, NO_ROW)
        following[~work.follows[following] | ~is_last] = NO_ROW
        return [
            (ends, earliest, np.full(len(ends), Certainty.POSSIBLE)),
            (ends, np.where(is_last, last, fork), np.full(len(ends), Certainty.LIKELY)),
            (ends, following, np.full(len(ends), Certainty.LIKELY)),
        ]

    def _busiest_streams(self, launched: Ints) -> dict[int, Ints]:
        """By the process that launches on them."""
        work, threads = self._work, len(self._trace.threads)
        counts = np.bincount(work.stream[launched], minlength=threads)
        process = np.full(threads, NO_ROW)
        process[work.stream[launched]] = work.process[launched]
        busiest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        owners = np.unique(process[busiest]).tolist()
        return {each: busiest[process[busiest] == each][:_MAX_STREAMS] for each in owners}

    def _find_bound(self, calls: Ints, earliest_ns: Ints, *, is_exact: bool) -> Ints:
        """For work that started late, the work on another stream that ended just before it."""
        trace, work = self._trace, self._work
        bound = np.full(len(work), NO_ROW)
        late = np.flatnonzero(work.start_ns - earliest_ns > _MIN_DELAY_NS)
        device = processes_of(trace, work.row)
        ends = Timeline(work.axis, np.arange(len(work)), device, work.end_ns)
        waits = Timeline(
            work.axis,
            np.arange(len(calls)),
            processes_of(trace, calls),
            trace.events.start_ns[calls],
        )
        waited = waits.count(work.process[late], work.launch_ns[late])
        for skip in reversed(range(_ENDS_TRIED)):
            source = ends.last(device[late], work.start_ns[late], skip)
            is_cause = (source != NO_ROW) & (work.stream[source] != work.stream[late])
            is_cause &= work.end_ns[source] > earliest_ns[late] - _MIN_DELAY_NS
            is_cause &= work.start_ns[late] - work.end_ns[source] <= _MAX_WAKE_UP_NS
            is_cause &= work.launch_ns[source] <= work.launch_ns[late]
            # A CUDA graph has waits without calls, and old profilers record none.
            may_wait = (work.launch[source] == work.launch[late]) | (not len(calls))
            if not is_exact:
                may_wait |= waited > waits.count(work.process[late], work.launch_ns[source])
            bound[late[is_cause & may_wait]] = source[is_cause & may_wait]
        return bound

    def _has_event(self, records: Ints) -> Bools:
        """Which items are collectives, or are the last that a thread launched before a record."""
        events, has_event = self._trace.events, self._work.is_comm.copy()
        items = self.by_thread.last(events.thread[records], events.start_ns[records])
        has_event[items[items != NO_ROW]] = True
        return has_event

    def _follows_a_record(self, records: Ints, calls: Ints) -> Bools:
        """As in `wait_stream`, which awaits all that another stream has been given so far."""
        events, both = self._trace.events, np.append(records, calls)
        timeline = Timeline(
            self._work.axis, np.arange(len(both)), events.thread[both], events.start_ns[both]
        )
        before = timeline.last(events.thread[calls], events.start_ns[calls], skip=1)
        is_record = (before != NO_ROW) & (before < len(records))
        launched = self.by_thread.last(events.thread[calls], events.start_ns[calls])
        is_last = (launched == NO_ROW) | (
            self._work.launch_ns[launched] <= events.start_ns[both[before]]
        )
        is_fresh: Bools = (
            is_record & is_last & (events.parent[both[before]] == events.parent[calls])
        )
        return is_fresh

    def _of_collectives(self, calls: Ints, is_fresh: Bools) -> tuple[Bools, Ints]:
        """Which waits are part of launching a collective, and the collectives that they precede."""
        trace, work, events = self._trace, self._work, self._trace.events
        thread, time_ns, parent = events.thread[calls], events.start_ns[calls], events.parent[calls]
        before, after = self.by_thread.last(thread, time_ns), self.by_thread.next(thread, time_ns)
        is_in_library = (parent != NO_ROW) & names_match(trace, parent, PLUMBING)
        opens_ns = events.start_ns[parent]
        closes_ns = opens_ns + events.duration_ns[parent]
        precedes = (after != NO_ROW) & work.is_comm[after]
        holds_launch = precedes & (work.launch_ns[after] < closes_ns)
        holds_launch |= (before != NO_ROW) & (work.launch_ns[before] >= opens_ns)
        is_own = np.where(is_in_library, is_fresh | holds_launch, is_fresh & precedes)
        return is_own, np.unique(after[is_own & precedes])

    def _order_collectives(self, collectives: Ints, waits: Ints) -> None:
        """A collective waits for the stream on which its process last launched other work.

        So it also waits for whatever that stream was told to await since, in one of `waits`.
        """
        work, events = self._work, self._trace.events
        for process, streams in self.streams.items():
            mine = collectives[work.process[collectives] == process]
            others = [each for each in streams.tolist() if not self._communicates(each)]
            time_ns = work.launch_ns[mine]
            last = self.computing.last(work.process[mine], time_ns)
            if not others:
                continue
            # A copy on a side stream is a prefetch, and its stream is not the current one.
            is_copy = events.kind[work.row[last]] != Kind.KERNEL
            stream = np.where((last == NO_ROW) | is_copy, others[0], work.stream[last])
            source = work.last_launched(stream, time_ns)
            is_sure = (stream == others[0]) & (work.end_ns[source] <= work.start_ns[mine])
            certainty = np.where(is_sure, Certainty.SURE, Certainty.LIKELY)
            for row in np.column_stack([mine, stream, source, time_ns, certainty]).tolist():
                target, on, awaited, at_ns, how = row
                self._edges.append((awaited, target, how))
                for earlier, its in self.pending(on, awaited, at_ns):
                    self._edges.append((earlier, target, max(how, its, Certainty.LIKELY)))
            self._possible += [(work.last_launched(each, time_ns), mine) for each in others[1:]]
            waits_ns = np.sort(events.start_ns[waits[processes_of(self._trace, waits) == process]])
            waited_ns = np.append(-1, waits_ns)[np.searchsorted(waits_ns, time_ns)]
            is_pending = waited_ns > np.where(source == NO_ROW, -1, work.launch_ns[source])
            mine, waited_ns = mine[is_pending], waited_ns[is_pending]
            ended = np.minimum(
                work.last_launched(streams, waited_ns[:, None]),
                work.last_ended(streams, work.start_ns[mine, None]),
            )
            self._possible.append((ended.ravel(), np.repeat(mine, len(streams))))

    def _communicates(self, stream: int) -> bool:
        first, stop = np.searchsorted(self._work.stream, [stream, stream + 1])
        return bool(2 * np.count_nonzero(self._work.is_comm[first:stop]) > stop - first)

    def _infer(self, calls: Ints, is_fresh: Bools, has_event: Bools, step_starts_ns: Ints) -> None:
        """The waiting stream is that of the next work that is no collective."""
        trace, work = self._trace, self._work
        for process, streams in self.streams.items():
            mine = np.flatnonzero(processes_of(trace, calls) == process)
            mine = mine[np.argsort(trace.events.start_ns[calls[mine]], kind="stable")]
            time_ns, owner = trace.events.start_ns[calls[mine]], np.full(len(mine), process)
            target = self.computing.next(owner, time_ns)
            stream = work.stream[
                np.where(target == NO_ROW, self.computing.last(owner, time_ns), target)
            ]
            by_ns = np.where(target == NO_ROW, trace.facts.duration_ns, work.start_ns[target])
            launched = work.last_launched(streams, time_ns[:, None])
            ended = np.minimum(launched, work.last_ended(streams, by_ns[:, None]))
            ended[streams == stream[:, None]] = NO_ROW
            self._possible.append((ended.ravel(), np.repeat(target, len(streams))))
            bound = np.where(target == NO_ROW, NO_ROW, self._bound[target])
            step = np.searchsorted(step_starts_ns, time_ns, "right")
            columns = stream, step, bound, is_fresh[mine], launched, ended
            waits = [*map(Wait, *(column.tolist() for column in columns))]
            communicates = [self._communicates(each) for each in streams]
            guesses = WaitGuesser(work, streams, communicates, has_event).guess(waits)
            last = work.last_launched(stream, time_ns)
            rows = np.column_stack([time_ns, stream, last, target]).tolist()
            for (at_ns, on, after, item), guess in zip(rows, guesses, strict=True):
                if guess:
                    self._edges.append((guess.item, item, guess.certainty))
                    self._pending[on, after].append((at_ns, guess.item, guess.certainty))

    def _add_exact(self, time_ns: Ints, stream: Ints, awaited: Ints, recorded_ns: Ints) -> None:
        work = self._work
        last, source = work.last_launched(stream, time_ns), work.last_launched(awaited, recorded_ns)
        columns = time_ns, stream, last, work.next_launched(stream, time_ns), awaited, source
        for row in np.column_stack([*columns, recorded_ns]).tolist():
            at_ns, on, after, target, other, item, then_ns = row
            for each, how in [(item, Certainty.SURE), *self.pending(other, item, then_ns)]:
                self._edges.append((each, target, how))
                self._pending[on, after].append((at_ns, each, how))
