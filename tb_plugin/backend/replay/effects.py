"""What changes do to one trace: which work and host time they scale, and which waits they lift."""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from tb_plugin.backend.replay.graph import Edge, Graph, is_transfer
from tb_plugin.backend.replay.trace_graph import TraceGraph
from tb_plugin.backend.store.memory_cache import RESULTS
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import Bools, Floats, Ints
from tb_plugin.sampler.interval_set import IntervalSet
from tb_plugin.sampler.take import take

_T = TypeVar("_T")


class HostScale:
    """Host time after some stretches of it are scaled. Factors multiply where stretches overlap."""

    def __init__(self, scaled: list[tuple[IntervalSet, float]]) -> None:
        edges = [times for each, _ in scaled for times in (each.start_ns, each.end_ns)]
        self._keys = np.sort(np.concatenate([np.zeros(1, np.int64), *edges]), kind="stable")
        factor = np.ones(len(self._keys))
        for stretches, by in scaled:
            factor[stretches.holds(self._keys)] *= by
        self._added_ns = np.append(0, np.cumsum((factor[:-1] - 1) * np.diff(self._keys)))

    def added_ns(self, start: Ints, end: Ints) -> Floats:
        """How much longer the host takes between two keys on the trace's axis."""
        before, after = (np.interp(keys, self._keys, self._added_ns) for keys in (start, end))
        added_ns: Floats = after - before
        return added_ns


class Effects:
    """Collects what changes do to one trace. Its columns hold that trace's edges alone."""

    def __init__(self, graph: Graph, part: TraceGraph) -> None:
        self.part, self.rank, self._graph = part, part.trace.facts.rank, graph
        self.kind, self.weight_ns = graph.kind[part.edges], graph.weight_ns[part.edges]
        self.source, self.target = graph.source[part.edges], graph.target[part.edges]
        self.is_lifted = np.zeros(len(self.kind), bool)
        self.hits = 0  # how many things the changes so far have found to change
        # Those of changes to every rank's compute or host code, which reach untraced ranks too.
        self.shared_factors = [1.0]
        self._is_to_all = True
        self._is_chosen: Bools | None = None  # by thread, while a change is to only some of them
        self._work: list[tuple[Ints, float | Floats]] = []
        self._host: list[tuple[IntervalSet, float]] = []

    @cached_property
    def trace(self) -> StoredTrace:
        return self.part.trace.open()

    @cached_property
    def work(self) -> Ints:
        """The rows of the GPU work that is not communication."""
        rows: Ints = self._graph.row.take(self.target[self.kind == Edge.WORK])
        return rows

    @cached_property
    def host_time(self) -> IntervalSet:
        """When a thread runs and is not blocked, on the trace's axis."""
        return IntervalSet.union(*self.host_edges[1:])

    @property
    def host_edges(self) -> tuple[Ints, Ints, Ints]:
        """The edges along which a thread runs, and their starts and ends on the trace's axis."""

        def find() -> tuple[Ints, Ints, Ints]:
            edges, graph = np.flatnonzero(self.kind == int(Edge.HOST)), self._graph
            source = take(self.source, edges)
            start = self.part.axis.key(take(graph.thread, source), take(graph.time_ns, source))
            return edges, start, start + take(self.weight_ns, edges)

        return self.remembered("host edges", find)

    def within(self, rows: Ints) -> IntervalSet:
        """The time within some host slices, on the trace's axis."""
        events, key = self.trace.events, self.part.axis.key
        thread, start_ns = events.thread[rows], events.start_ns[rows]
        return IntervalSet.union(
            key(thread, start_ns), key(thread, start_ns + events.duration_ns[rows])
        )

    def make(self, apply: "Apply", rank: int | None) -> int:
        """Makes a change to one rank, or with None to all. Returns how many things it changed."""
        if rank is not None and rank not in self.part.ranks:
            return 0
        self.hits, self._is_to_all, ranks = 0, rank is None, self.part.member_ranks
        if rank is not None and ranks:
            self._is_chosen = np.array([ranks.get(t.member) == rank for t in self.trace.threads])
        apply(self)
        self._is_chosen = None
        return self.hits

    def scale_work(self, rows: Ints, factor: float | Floats) -> None:
        """Scales the duration of kernels and copies, and the transfer time of collectives."""
        if self._is_chosen is not None:
            is_chosen = self._is_chosen[self.trace.events.thread[rows]]
            rows, factor = rows[is_chosen], np.broadcast_to(factor, len(rows))[is_chosen]
        if self._is_to_all and len(rows) and rows[0] not in self.part.comm:
            self.shared_factors += [float(np.min(factor)), float(np.max(factor))]
        self._work.append((rows, factor))
        self.hits += len(rows)

    def scale_host(self, stretches: IntervalSet, factor: float) -> None:
        if self._is_chosen is not None:
            is_chosen = self._is_chosen[self.part.axis.split(stretches.start_ns)[0]]
            stretches = IntervalSet.union(
                stretches.start_ns[is_chosen], stretches.end_ns[is_chosen]
            )
        if self._is_to_all and len(stretches.start_ns):
            self.shared_factors.append(factor)
        self._host.append((stretches, factor))
        self.hits += len(stretches.start_ns)

    def lift(self, is_lifted: Bools) -> None:
        """Takes these edges away, so that their targets no longer wait for their sources."""
        if self._is_chosen is not None:
            is_lifted = is_lifted & self._is_chosen[self._graph.thread[self.target]]
        self.is_lifted |= is_lifted
        self.hits += int(np.count_nonzero(is_lifted))

    def is_of(self, nodes: Ints, rows: Ints) -> Bools:
        """Which nodes are the start or the end of that work."""
        return np.isin(self._graph.row[nodes], rows)

    def host_scale(self) -> HostScale | None:
        return HostScale(self._host) if self._host else None

    def add_to(self, added_ns: Ints, host: HostScale | None) -> None:
        """Writes how much the weight of each changed edge grows."""
        if host:
            edges, start, end = self.host_edges
            added_ns[edges] = host.added_ns(start, end).round()
        if self._work:
            edges = np.flatnonzero(is_transfer(self.kind) | (self.kind == int(Edge.WORK)))
            row = take(self._graph.row, take(self.target, edges))
            every = [row, *(rows for rows, _ in self._work)]
            first = min((int(rows.min()) for rows in every if len(rows)), default=0)
            stop = max(int(rows.max(initial=0)) for rows in every) + 1
            factor = np.ones(stop - first, np.float32)
            for rows, by in self._work:
                factor[rows - first] *= by
            growth = take(factor, row - first).astype(np.float64) - 1
            added_ns[edges] = (growth * take(self.weight_ns, edges)).round()

    def is_outside_steps(self) -> Bools:
        """Which edges end before the steps, or in one that is skipped. No change reaches them."""

        def find() -> Bools:
            time_ns = take(self._graph.time_ns, self.target)
            is_outside = time_ns <= self.part.start_ns
            if self.part.skipped.total_ns:
                is_outside |= self.part.skipped.holds(time_ns - 1)
            return is_outside

        return self.remembered("edges outside steps", find)

    def remembered(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """What no change alters, worked out once for all the replays of this trace's graph."""
        return RESULTS.get(key, make, owner=self.part)


Apply = Callable[[Effects], None]


class Change(NamedTuple):
    """Something to suppose of a job. `text` is how a user would write it, or else its name.

    `prepare` may first look at every trace, and returns what to do to each.
    """

    text: str
    assumption: str  # a whole sentence
    prepare: Callable[[Callable[[], Iterator[Effects]]], Apply]
    rank: int | None = None  # the only one that it applies to
