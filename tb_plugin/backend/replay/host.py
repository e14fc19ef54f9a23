"""The host's threads as chains of nodes, and the handoffs between threads."""

import re
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.analysis.columns import names_match, processes_of
from tb_plugin.backend.analysis.event_search import find_events
from tb_plugin.backend.model.trace import Kind, is_kind
from tb_plugin.backend.replay.graph import Certainty, Edge, GraphBuilder
from tb_plugin.backend.replay.work import TimeAxis, Work
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import NO_ROW, Array, Bools, Ints, sum_by
from tb_plugin.sampler.interval_set import IntervalSet
from tb_plugin.sampler.take import take

_HOST_KINDS = (Kind.OPERATOR, Kind.ANNOTATION, Kind.RUNTIME_CALL)
_AUTOGRAD = re.compile(r"^autograd::engine|Backward\d*$|AccumulateGrad")
_COMPUTING = re.compile(r"^aten::")
_AFTER_DDP = re.compile(r"reducer::copy_bucket_to_grad")
_NEVER_NS = 2**62
_BLOCKED_CALL_NS = 5000  # what a blocking call takes when it need not wait
_IDLE_NS = 1_000_000  # a background thread with no event for this long is waiting for a task
# A thread that waits for gloo runs again within the first. On a busy machine it may take as long
# as it waited, up to the second.
_WAKE_UP_NS = 2_000_000, 50_000_000
# gloo closes its event after it has woken that thread: within the first of these, or on a busy
# machine within a small share of the wait.
_LATE_RECORD_NS, _LATE_SHARE = (150_000, 1_000_000, 5_000_000, 25_000_000), 0.2


class _Link(NamedTuple):
    kind: Edge
    source: Ints  # nodes, or keys on the axis where `is_from_host`
    target: Ints  # the same, by `is_to_host`
    weight_ns: Ints | int
    certainty: Certainty | Array
    is_from_host: bool
    is_to_host: bool


class HostThreads:
    """Collects the moments on each thread that edges meet. `finish` then makes them nodes.

    A thread runs from each node to the next, except where `block` says that it waits.
    """

    def __init__(self, axis: TimeAxis) -> None:
        self.axis = axis
        self._links: list[_Link] = []
        self._blocked: list[tuple[Ints, Ints]] = [(np.empty(0, np.int64),) * 2]
        self._marks: list[Ints] = []

    def block(self, thread: Ints | int, start_ns: Ints, end_ns: Ints) -> None:
        self._blocked.append((self.axis.key(thread, start_ns), self.axis.key(thread, end_ns)))

    def mark(self, keys: Ints) -> None:
        """Asks for nodes that no edge meets, for `node_at`."""
        self._marks.append(keys)

    def link_from(self, kind: Edge, keys: Ints, target: Ints, weight_ns: Ints | int) -> None:
        self._links.append(_Link(kind, keys, target, weight_ns, Certainty.SURE, True, False))

    def link_to(
        self, kind: Edge, source: Ints, keys: Ints, certainty: Certainty | Array = Certainty.SURE
    ) -> None:
        self._links.append(_Link(kind, source, keys, _BLOCKED_CALL_NS, certainty, False, True))

    def hand_off(self, source: Ints | int, target: Ints | int, time_ns: Ints) -> None:
        keys = self.axis.key(source, time_ns), self.axis.key(target, time_ns)
        self._links.append(_Link(Edge.HANDOFF, *keys, 0, Certainty.SURE, True, True))

    def finish(self, graph: GraphBuilder) -> None:
        blocked = IntervalSet.union(*map(np.concatenate, zip(*self._blocked, strict=True)))
        self._edges = np.column_stack([blocked.start_ns, blocked.end_ns]).ravel()
        links = [self._snapped(link) for link in self._links]
        keys = [self._edges, *map(self._snap, self._marks)]
        keys += [link.source for link in links if link.is_from_host]
        keys += [link.target for link in links if link.is_to_host]
        every = np.sort(np.concatenate(keys), kind="stable")
        self._keys = every[np.diff(every, prepend=-1) > 0]
        thread, time_ns = self.axis.split(self._keys)
        self._nodes = graph.add_nodes(time_ns, thread)
        at = np.flatnonzero(thread[1:] == thread[:-1])
        is_blocked = blocked.holds(self._keys[at])
        weight_ns = np.where(is_blocked, _BLOCKED_CALL_NS, time_ns[at + 1] - time_ns[at])
        kind = np.where(is_blocked, np.uint8(Edge.BLOCKED), np.uint8(Edge.HOST))
        graph.add_edges(kind, self._nodes[at], self._nodes[at + 1], weight_ns)
        for link in links:
            source = self._node_of(link.source) if link.is_from_host else link.source
            target = self._node_of(link.target) if link.is_to_host else link.target
            graph.add_edges(link.kind, source, target, link.weight_ns, link.certainty)

    def node_at(self, keys: Ints, *, later: bool = False) -> Ints:
        return self._node_of(self._snap(keys, later=later))

    def _node_of(self, snapped: Ints) -> Ints:
        return self._nodes[np.searchsorted(self._keys, snapped)]

    def _snapped(self, link: _Link) -> _Link:
        source = self._snap(link.source) if link.is_from_host else link.source
        target = self._snap(link.target, later=True) if link.is_to_host else link.target
        return link._replace(source=source, target=target)

    def _snap(self, keys: Ints, *, later: bool = False) -> Ints:
        """A moment within a wait moves to its start, or with `later` to its end."""
        if not len(self._edges):
            return keys
        after = np.searchsorted(self._edges, keys, "left" if later else "right")
        within, snapped = np.flatnonzero(after & 1), keys.copy()
        snapped[within] = self._edges[after[within] - (not later)]
        return snapped


class HostActivity:
    """The operators, annotations and runtime calls of a trace, and each process's main thread."""

    def __init__(
        self, trace: StoredTrace, left_out: Ints, step_events: Ints, until_ns: int
    ) -> None:
        self._trace, events = trace, trace.events
        self._is_step = np.zeros(len(trace.threads), bool)
        is_host = is_kind(events.kind[step_events], _HOST_KINDS)
        self._is_step[events.thread[step_events[is_host]]] = True
        self._rows = find_events(trace, _HOST_KINDS, before_ns=until_ns, dtype=np.int32)
        if len(left_out):
            self._rows = self._rows[~np.isin(self._rows, left_out)]
        # All of a trace's rows are ordered by thread.
        firsts = events.thread.searchsorted(np.arange(len(trace.threads) + 1, dtype=np.int32))
        self._offsets = self._rows.searchsorted(firsts.astype(np.int32))
        self._boundaries: dict[int, Ints] = {}
        outer = self._rows[take(events.parent, self._rows) == NO_ROW]
        is_backward = names_match(trace, outer, _AUTOGRAD)
        votes = sum_by(events.thread[outer], 2 * is_backward - 1, len(trace.threads))
        self._is_autograd: Bools = votes > 0
        self.step_thread = int(self._is_step.argmax()) if self._is_step.any() else NO_ROW
        counts = np.diff(self._offsets)
        self.main_of: dict[int, int] = {}  # by process
        for thread in np.lexsort((counts, ~self._is_autograd, self._is_step)).tolist():
            if counts[thread]:
                self.main_of[trace.threads[thread].process] = thread

    def driving_threads(self, *works: Work) -> Ints:
        """The main threads of the processes that mark steps or launch work, or else of all.

        Any other process only keeps them company, as a DataLoader's worker or a runtime's log does.
        """
        launching = {process for work in works for process in np.unique(work.process).tolist()}
        mains = [
            main
            for process, main in self.main_of.items()
            if process in launching or self._is_step[main]
        ]
        return np.array(mains or list(self.main_of.values()), np.int64)

    def rows(self, thread: int) -> Ints:
        return self._rows[self._offsets[thread] : self._offsets[thread + 1]]

    def boundaries(self, thread: int) -> Ints:
        """When an event starts or ends on the thread, ascending. It cannot wait across these."""
        if thread not in self._boundaries:
            # Side by side, those of one lane are in order already.
            self._boundaries[thread] = np.column_stack(self._times(self.rows(thread))).ravel()
            self._boundaries[thread].sort(kind="stable")
        return self._boundaries[thread]

    def last_begun_before(self, rows: Ints) -> Ints:
        """The last event that the main thread of each row's process began before it, or NO_ROW."""
        start_ns, found = self._trace.events.start_ns, np.full(len(rows), NO_ROW)
        process = processes_of(self._trace, rows)
        for owner in self.main_of.keys() & set(process.tolist()):
            own = self.rows(self.main_of[owner])
            own = own[np.argsort(start_ns[own], kind="stable")]
            begun = np.searchsorted(start_ns[own], start_ns[rows[process == owner]])
            found[process == owner] = np.append(NO_ROW, own)[begun]
        return found

    def link_threads(self, host: HostThreads, gpu: Work, cpu: Work) -> None:
        """Ties the other threads to the main one, which waits while autograd's threads run.

        Any other thread that launches work wakes when the main one gets to that moment.
        """
        launches_kernels = self._trace.events.kind[gpu.row] == Kind.KERNEL
        computing = set(np.unique(gpu.launcher[launches_kernels]).tolist())
        launching = {*np.unique(gpu.launcher).tolist(), *np.unique(cpu.launcher).tolist()}
        for thread in {*launching, *np.flatnonzero(self._is_autograd).tolist()} - {NO_ROW}:
            main = self.main_of.get(self._trace.threads[thread].process, thread)
            if main == thread or not len(self.rows(thread)):
                continue
            busy = IntervalSet.union(*self._times(self.rows(thread)))
            start_ns, end_ns, is_awaited = self._bursts(busy, self.boundaries(main))
            is_awaited &= self._is_autograd[thread] or thread in computing
            if 2 * (end_ns - start_ns)[is_awaited].sum() <= (end_ns - start_ns).sum():
                start_ns, end_ns = _split_at_pauses(busy)
                is_awaited = np.zeros(len(start_ns), bool)
            host.block(thread, end_ns[:-1], start_ns[1:])
            host.hand_off(main, thread, start_ns)
            host.block(main, start_ns[is_awaited], end_ns[is_awaited])
            host.hand_off(thread, main, end_ns[is_awaited])

    def link_host_waits(self, host: HostThreads, cpu: Work) -> None:
        """A thread waited for a collective if it shows no event until just after that ends."""
        for thread in np.unique(cpu.launcher[cpu.is_launched]).tolist():
            mine, bounds_ns = np.flatnonzero(cpu.launcher == thread), self.boundaries(thread)
            end_ns, gaps_ns = cpu.end_ns[mine], np.append(np.diff(bounds_ns), 0)
            gap = _last_pause(bounds_ns, gaps_ns, cpu.launch_ns[mine], end_ns)
            from_ns = np.maximum(bounds_ns[gap], cpu.launch_ns[mine])
            resumed_ns = bounds_ns[gap] + gaps_ns[gap]
            until_ns = np.minimum(end_ns, resumed_ns)
            is_wait = resumed_ns - end_ns < np.clip(until_ns - from_ns, *_WAKE_UP_NS)
            # A blocking call is followed by its wait, however long the next event takes to come.
            launch_end_ns = self._times(cpu.launch[mine])[1]
            is_wait |= bounds_ns[gap] == launch_end_ns
            rows = self.rows(thread)
            # So is DDP's backward pass, which then copies the buckets back.
            copying_ns = np.sort(self._times(rows[names_match(self._trace, rows, _AFTER_DDP)])[0])
            next_ns = np.append(copying_ns, _NEVER_NS)[np.searchsorted(copying_ns, resumed_ns)]
            is_wait |= next_ns - resumed_ns < _IDLE_NS
            is_wait &= until_ns > from_ns
            computing = self._times(rows[names_match(self._trace, rows, _COMPUTING)])
            is_wait &= ~IntervalSet.union(*computing).holds(from_ns)
            host.block(thread, from_ns[is_wait], until_ns[is_wait])
            keys = host.axis.key(thread, until_ns[is_wait])
            host.link_to(Edge.HOST_WAIT, cpu.end[mine[is_wait]], keys)

    def _times(self, rows: Ints) -> tuple[Ints, Ints]:
        events = self._trace.events
        start_ns, end_ns = take(events.start_ns, rows), take(events.duration_ns, rows)
        end_ns += start_ns
        return start_ns, end_ns

    @staticmethod
    def _bursts(busy: IntervalSet, main_ns: Ints) -> tuple[Ints, Ints, Bools]:
        """The work between each two of the main thread's events, and whether it fits there."""
        gap = np.searchsorted(main_ns, busy.start_ns, "right")
        is_first = np.diff(gap, prepend=-1) > 0
        end_ns = busy.end_ns[np.roll(is_first, -1)]
        fits = end_ns <= np.append(main_ns, np.iinfo(np.int64).max)[gap[is_first]]
        return busy.start_ns[is_first], end_ns, fits


def _last_pause(bounds_ns: Ints, gaps_ns: Ints, launch_ns: Ints, end_ns: Ints) -> Ints:
    """For each collective, the longest of a thread's gaps between events at or near its end."""
    gap = np.searchsorted(bounds_ns, end_ns) - 1
    for early_ns in _LATE_RECORD_NS:
        earlier = np.maximum(np.searchsorted(bounds_ns, end_ns - early_ns) - 1, 0)
        late_ns = end_ns - bounds_ns[earlier] - gaps_ns[earlier]
        is_better = (gaps_ns[earlier] > gaps_ns[gap]) & (bounds_ns[earlier] >= launch_ns)
        is_better &= late_ns <= np.maximum(_LATE_RECORD_NS[0], _LATE_SHARE * gaps_ns[earlier])
        gap = np.where(is_better, earlier, gap)
    return gap


def _split_at_pauses(busy: IntervalSet) -> tuple[Ints, Ints]:
    is_first = busy.start_ns - np.append(-_IDLE_NS, busy.end_ns)[:-1] >= _IDLE_NS
    return busy.start_ns[is_first], busy.end_ns[np.roll(is_first, -1)]
