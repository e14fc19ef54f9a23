"""Calls in which the host waits for the GPU: syncs, copies, and launches into a full queue."""

import re

import numpy as np

from tb_plugin.backend.analysis.columns import names_match, processes_of
from tb_plugin.backend.analysis.parts import PAGEABLE
from tb_plugin.backend.model.trace import Kind
from tb_plugin.backend.replay.graph import Certainty, Edge
from tb_plugin.backend.replay.host import HostThreads
from tb_plugin.backend.replay.stream_waits import RECORD_CALL, StreamWaits, read_sync_records
from tb_plugin.backend.replay.work import ROUNDING_NS, Timeline, Work
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import NO_ROW, Array, Ints

SYNC_CALL = re.compile(r"Synchronize|^(cuda|hip)Free(Host)?$")
_OF_DEVICE = re.compile(r"(Device|Ctx|Thread)Synchronize|Free")
_OF_STREAM = re.compile(r"StreamSynchronize")
_OF_EVENT = re.compile(r"EventSynchronize")
_FREE = re.compile(r"Free")
_BLOCKING_COPY = re.compile(r"Memcpy(?!\w*Async)")
_RETURN_NS = 50_000  # a call returns this soon after the work that it waited for
_MIN_FULL_QUEUE = 200  # CUDA's holds about 1,024 launches, and fewer with large arguments
_SLOW_LAUNCH_BY, _MIN_BLOCKED_LAUNCH_NS = 3, 20_000


class BlockingCalls:
    """Tells `host` where its threads wait for a trace's GPU work, and for which."""

    def __init__(self, trace: StoredTrace, work: Work, waits: StreamWaits, host: HostThreads):
        self._trace, self._work, self._waits, self._host = trace, work, waits, host
        self._launched = np.flatnonzero(work.is_launched)
        self._ends = Timeline(work.axis, self._launched, work.process, work.end_ns)

    def link_syncs(self, runtime_calls: Ints) -> None:
        trace, work = self._trace, self._work
        calls = runtime_calls[names_match(trace, runtime_calls, SYNC_CALL)]
        calls = calls[trace.events.duration_ns[calls] > 0]
        # Freeing memory waits for the device, but if that is idle the time is the host's own.
        calls = calls[~names_match(trace, calls, _FREE) | (self._last_ended_in(calls) != NO_ROW)]
        start_ns, end_ns = self._times(calls)
        process, explained_ns = processes_of(trace, calls), start_ns.copy()

        def wait_for(at: Ints, items: Ints, certainty: Certainty | Array) -> None:
            fits = (items != NO_ROW) & (work.end_ns[items] <= end_ns[at] + ROUNDING_NS)
            certainty = np.broadcast_to(certainty, len(at))[fits]
            self._link(Edge.SYNC, work.end[items[fits]], calls[at[fits]], certainty)
            sure = np.flatnonzero(fits)[certainty == Certainty.SURE]
            np.maximum.at(explained_ns, at[sure], work.end_ns[items[sure]])

        is_of_device = names_match(trace, calls, _OF_DEVICE)
        stream, as_of_ns, certainty = self._awaited_streams(runtime_calls, calls)
        stream[is_of_device] = NO_ROW
        for owner, streams in self._waits.streams.items():
            at = np.flatnonzero((process == owner) & (is_of_device | (certainty != Certainty.SURE)))
            how = np.where(is_of_device[at], Certainty.SURE, Certainty.POSSIBLE)
            for each in streams.tolist():
                wait_for(at, work.last_launched(each, start_ns[at]), how)
        at = np.flatnonzero(stream != NO_ROW)
        last = work.last_launched(stream[at], as_of_ns[at])
        wait_for(at, last, certainty[at])
        queued = [
            (call, item, max(how, its))
            for call, how, *place in np.column_stack(
                [at, certainty[at], stream[at], last, as_of_ns[at]]
            ).tolist()
            for item, its in self._waits.pending(*place)
        ]
        wait_for(*np.array(queued, np.int64).reshape(-1, 3).T)
        unexplained = np.flatnonzero(end_ns - explained_ns > _RETURN_NS)
        wait_for(unexplained, self._last_ended_in(calls[unexplained]), Certainty.SURE)
        self._host.block(trace.events.thread[calls], start_ns, end_ns)

    def link_copies(self) -> None:
        """A copy without Async blocks until it is done, and one of pageable memory nearly so."""
        trace, work = self._trace, self._work
        copies = self._launched[trace.events.kind[work.row[self._launched]] == Kind.COPY]
        copies = copies[
            names_match(trace, work.row[copies], PAGEABLE)
            | names_match(trace, work.launch[copies], _BLOCKING_COPY)
        ]
        start_ns, end_ns = self._times(work.launch[copies])
        is_done = work.end_ns[copies] <= end_ns + ROUNDING_NS
        is_held = (work.start_ns[copies] < end_ns) & (work.start_ns[copies] >= start_ns)
        is_held &= is_done | (end_ns - start_ns > _RETURN_NS)
        copies, calls = copies[is_held], work.launch[copies[is_held]]
        self._link(
            Edge.SYNC, np.where(is_done[is_held], work.end[copies], work.start[copies]), calls
        )
        self._host.block(trace.events.thread[calls], *self._times(calls))

    def link_full_queue(self) -> None:
        """A launch that is slow while hundreds are queued returns when one of those is done."""
        trace, work, launched = self._trace, self._work, self._launched
        calls = work.launch[launched]
        duration_ns = trace.events.duration_ns[calls]
        if len(calls) < _MIN_FULL_QUEUE:
            return
        usual_ns = np.percentile(duration_ns, 10)
        slow = np.unique(
            calls[duration_ns > max(_SLOW_LAUNCH_BY * usual_ns, _MIN_BLOCKED_LAUNCH_NS)]
        )
        process, (start_ns, _) = processes_of(trace, slow), self._times(slow)
        launches = Timeline(work.axis, launched, work.process, work.launch_ns)
        depth = launches.count(process, start_ns - 1) - self._ends.count(process, start_ns)
        done = self._last_ended_in(slow)
        is_blocked = (depth >= max(_MIN_FULL_QUEUE, depth.max(initial=0) // 2)) & (done != NO_ROW)
        self._link(Edge.QUEUE, work.end[done[is_blocked]], slow[is_blocked])
        self._host.block(trace.events.thread[slow[is_blocked]], *self._times(slow[is_blocked]))

    def _awaited_streams(self, runtime_calls: Ints, calls: Ints) -> tuple[Ints, Ints, Array]:
        """The stream that each sync waits for or NO_ROW, up to which time, and how sure that is."""
        trace, work, events = self._trace, self._work, self._trace.events
        as_of_ns, is_of_stream = events.start_ns[calls], names_match(trace, calls, _OF_STREAM)
        last = self._waits.computing.last(processes_of(trace, calls), as_of_ns)
        stream = np.where(is_of_stream & (last != NO_ROW), work.stream[last], NO_ROW)
        # As in item(), which copies and then waits.
        is_sure = events.parent[work.launch[last]] == events.parent[calls]
        is_sure |= len(np.unique(work.stream[~work.is_comm & ~work.follows])) == 1
        certainty = np.where(is_sure & (stream != NO_ROW), Certainty.SURE, Certainty.LIKELY)
        at = np.flatnonzero(names_match(trace, calls, _OF_EVENT))
        item = self._last_recorded(runtime_calls, calls[at])
        at, item = at[item != NO_ROW], item[item != NO_ROW]
        stream[at], as_of_ns[at] = work.stream[item], work.launch_ns[item] + 1
        records = read_sync_records(trace, runtime_calls, calls)
        of_stream, of_event = records.has_record & is_of_stream, records.awaited != NO_ROW
        stream[of_stream], stream[of_event] = records.stream[of_stream], records.awaited[of_event]
        as_of_ns[of_event] = records.recorded_ns[of_event]
        certainty[of_stream | of_event] = Certainty.SURE
        return stream, as_of_ns, certainty

    def _last_recorded(self, runtime_calls: Ints, calls: Ints) -> Ints:
        """The likeliest work for each event sync to have waited for, or NO_ROW.

        Of the work that an event was recorded after, that is the last to end before it returned.
        """
        trace, work, (start_ns, end_ns) = self._trace, self._work, self._times(calls)
        if not len(calls):
            return calls
        records = runtime_calls[names_match(trace, runtime_calls, RECORD_CALL)]
        items = self._waits.computing.last(processes_of(trace, records), self._times(records)[0])
        recorded = Timeline(work.axis, items[items != NO_ROW], work.process, work.end_ns)
        item = recorded.last(processes_of(trace, calls), end_ns + ROUNDING_NS)
        return np.where(work.launch_ns[item] < start_ns, item, NO_ROW)

    def _last_ended_in(self, calls: Ints) -> Ints:
        """The last work to end during each call, if it was launched before; else NO_ROW."""
        work, (start_ns, end_ns) = self._work, self._times(calls)
        item = self._ends.last(processes_of(self._trace, calls), end_ns + ROUNDING_NS)
        is_in = (work.end_ns[item] > start_ns) & (work.launch_ns[item] < start_ns)
        return np.where(is_in, item, NO_ROW)

    def _link(
        self, kind: Edge, nodes: Ints, calls: Ints, certainty: Certainty | Array = Certainty.SURE
    ) -> None:
        keys = self._host.axis.key(self._trace.events.thread[calls], self._times(calls)[1])
        self._host.link_to(kind, nodes, keys, certainty)

    def _times(self, calls: Ints) -> tuple[Ints, Ints]:
        start_ns = self._trace.events.start_ns[calls]
        return start_ns, start_ns + self._trace.events.duration_ns[calls]
