"""How much of the recorded critical path each kernel, collective and operator takes."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from tb_plugin.backend.analysis.collectives import is_communication
from tb_plugin.backend.analysis.event_search import find_events, scan_events
from tb_plugin.backend.analysis.grouping import names_of, operator_names
from tb_plugin.backend.analysis.steps import without_step_number
from tb_plugin.backend.model.args import Coded
from tb_plugin.backend.model.trace import GPU_WORK, OPERATORS
from tb_plugin.backend.replay.critical_path import PathKind, Stretches
from tb_plugin.backend.replay.job_graph import JobGraph
from tb_plugin.backend.replay.path_totals import NamedPath, named_paths
from tb_plugin.backend.replay.predict import Prediction
from tb_plugin.backend.replay.work import TimeAxis
from tb_plugin.backend.runs.run import RunTrace
from tb_plugin.backend.store.memory_cache import RESULTS
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import NO_ROW, Ints, order_by_group, sum_by
from tb_plugin.sampler.forest import Forest, find_positions
from tb_plugin.sampler.interval_set import IntervalSet
from tb_plugin.sampler.take import take

_T = TypeVar("_T")
_WORK = (PathKind.COMPUTE, PathKind.COPY, PathKind.COMMUNICATION)
HOST_KINDS = (PathKind.HOST, PathKind.DATA_LOADING)


def remembered(job: JobGraph, key: Hashable, make: Callable[[], _T]) -> _T:
    """`make()`, kept for as long as the job's graph is. It must hold no part of that graph."""
    return RESULTS.get(key, make, owner=job.captures[0].traces[0])


def recorded_paths(job: JobGraph) -> list[NamedPath]:
    return remembered(job, "recorded paths", lambda: list(named_paths(Prediction(job))))


class TracePath(NamedTuple):
    """One trace's stretches of the path, which may be none.

    Its totals by name are in ns over all steps, and have 0 for the trace's other names.
    """

    trace: RunTrace
    stretches: Stretches

    def work(self) -> tuple[Ints, Ints]:
        """The row and the time of each stretch of a kernel, copy or collective."""
        is_work = np.isin(self.stretches.kind, _WORK)
        return self.stretches.row[is_work], self.stretches.duration_ns[is_work]

    def by_work(self, *, of_collectives: bool | None = None) -> Counter[str]:
        """All GPU work, or only that which is communication, or only that which is not."""
        trace, (on_path, time_ns) = self.trace.open(), self.work()
        others = find_events(trace, GPU_WORK, dtype=np.int32)
        if of_collectives is not None:
            kind = self.stretches.kind[np.isin(self.stretches.kind, _WORK)]
            is_kept = (kind == PathKind.COMMUNICATION) == of_collectives
            on_path, time_ns = on_path[is_kept], time_ns[is_kept]
            others = others[is_communication(trace, others) == of_collectives]
        totals = Counter(dict.fromkeys(_distinct_names(trace, [on_path, others]), 0))
        totals.update(_totals(names_of(trace, on_path), time_ns))
        return totals

    def of_collectives_ns(self, rows: Ints, duration_ns: Ints) -> Ints:
        """For each call, by its first kernel and the time until its last has ended."""
        events, key = self.trace.open().events, TimeAxis(self.trace.facts.duration_ns).key
        own = self.stretches.take(self.stretches.kind == PathKind.COMMUNICATION)
        on_path = key(own.thread, own.start_ns), key(own.thread, own.start_ns + own.duration_ns)
        thread, start_ns = events.thread[rows], events.start_ns[rows]
        calls = key(thread, start_ns), key(thread, start_ns + duration_ns)
        return IntervalSet.union(*on_path).within(*calls)

    def by_operator(self, *, host: bool = True, device: bool = True) -> Counter[str]:
        """Host time within an operator, and the GPU work launched within it.

        A name nested in itself counts once. Without `host`, those that launch nothing are left out.
        """
        trace, (work, work_ns) = self.trace.open(), self.work()
        events, key = trace.events, TimeAxis(trace.facts.duration_ns).key
        on_host = self.stretches.take(np.isin(self.stretches.kind, HOST_KINDS))
        launcher = events.parent[work]
        launcher, work_ns = launcher[launcher != NO_ROW], work_ns[launcher != NO_ROW]
        # The path of a large trace covers its first steps only.
        ends_ns = np.append(on_host.start_ns + on_host.duration_ns, events.start_ns[launcher])
        rows = find_events(trace, OPERATORS, before_ns=int(ends_ns.max(initial=0)) + 1)
        forest = Forest(find_positions(rows, take(events.parent, rows)))
        time_ns = np.zeros(len(rows), np.int64)
        if device:
            own_ns = sum_by(find_positions(rows, launcher) + 1, work_ns, len(rows) + 1)[1:]
            time_ns += forest.subtree_sums(own_ns)
        if host:
            start = key(on_host.thread, on_host.start_ns)
            on_path = IntervalSet.union(start, start + on_host.duration_ns)
            thread, start_ns = events.thread[rows], events.start_ns[rows]
            time_ns += on_path.within(
                key(thread, start_ns), key(thread, start_ns + events.duration_ns[rows])
            )
        code, names = operator_names(trace, rows)
        counts = forest.is_outermost(code) & (time_ns != 0)
        listed = scan_events(trace, OPERATORS) if host else _launching_operators(trace)
        totals = Counter(dict.fromkeys(map(without_step_number, _distinct_names(trace, listed)), 0))
        totals.update(_totals(Coded(code[counts], names), time_ns[counts]))
        return totals


def _launching_operators(trace: StoredTrace) -> Iterator[Ints]:
    """Some rows at a time, each of which has GPU work within it. A row may come more than once."""
    events, is_met = trace.events, np.zeros(len(trace.events.kind) + 1, bool)
    is_met[NO_ROW] = True
    for rows in scan_events(trace, GPU_WORK):
        rows = take(events.parent, rows[take(events.duration_ns, rows) > 0])
        while len(rows := rows[~take(is_met, rows)]):
            is_met[rows] = True
            yield rows
            rows = take(events.parent, rows)


def _distinct_names(trace: StoredTrace, rows: Iterable[Ints]) -> list[str]:
    """In the order of `names_of`."""
    is_used = np.zeros(trace.string_count, bool)
    for each in rows:
        is_used[take(trace.events.name, each)] = True
    return trace.strings(np.flatnonzero(is_used))


def trace_paths(job: JobGraph) -> Iterator[TracePath]:
    """For each of the job's traces."""
    for traces, stretches, _, _ in recorded_paths(job):
        order = order_by_group(stretches.trace)
        offsets = np.searchsorted(stretches.trace[order], np.arange(len(traces) + 1))
        for at, trace in enumerate(traces):
            yield TracePath(trace, stretches.take(order[offsets[at] : offsets[at + 1]]))


def _totals(names: Coded, time_ns: Ints) -> Counter[str]:
    sums_ns = sum_by(names.code, time_ns, len(names.values)).tolist()
    used = np.flatnonzero(np.bincount(names.code)).tolist()
    return Counter({names.values[code]: sums_ns[code] for code in used})
