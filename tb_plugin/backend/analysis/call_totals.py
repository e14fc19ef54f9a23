"""Totals a trace's operators and annotations by group, a stretch of time at once, on all cores.

Each lane is in time order, so a batch is one run of calls from each lane. The few calls that
reach across a cut, such as steps, and those above them, are the spanning calls. They are in every
batch, to collect the times of what lies in them, and are themselves totalled last:

       batch 0  |  batch 1  |  batch 2
    [ step 1                     ] [ step 2 ]     step 1 and d span a cut
      [a]  [b]    [c]    [  d  ]     [e]
"""

from typing import NamedTuple

import numpy as np

from tb_plugin.backend.analysis.grouping import number_distinct
from tb_plugin.backend.model.trace import Events
from tb_plugin.backend.store.demand import stop_if_abandoned
from tb_plugin.sampler.arrays import NO_ROW, Array, Bools, Ints, argmax_by, float_sum_by, sum_by
from tb_plugin.sampler.blocks import fill_blocks, map_ahead
from tb_plugin.sampler.forest import Forest, find_positions
from tb_plugin.sampler.ordering import partition
from tb_plugin.sampler.segments import rows_of
from tb_plugin.sampler.take import take

CALLS_PER_BATCH = 80_000
_SAMPLES_PER_BATCH = 10


class GroupedCalls(NamedTuple):
    """All of a trace's operators and annotations, in the order of their rows."""

    row: Ints
    group: Ints
    groups: int  # a call whose group is this number is in no total


class LaunchedWork(NamedTuple):
    row: Ints
    is_on_tensor_cores: Bools
    is_replayed: Bools  # so it is the self time of a captured operator, and not of its launcher


class _Inner(NamedTuple):
    """What lies in each of some calls. These times add up over batches."""

    children_ns: Ints
    device_self_ns: Ints
    device_total_ns: Ints
    tensor_core_ns: Ints


def total_calls(
    events: Events, lane_offsets: Ints, calls: GroupedCalls, work: LaunchedWork
) -> dict[str, Array]:
    """Columns of partial totals, with one or more rows for each `group`, ordered by `row`.

    That is the slowest call, by `time_ns`. A total counts a group that is nested in itself once.
    """
    batches = _Batches(events, lane_offsets, calls, work)
    parts, inner = [], np.zeros((len(_Inner._fields), len(batches.spanning)), np.int64)
    for part, in_spanning in map_ahead(batches.total, range(batches.count)):
        stop_if_abandoned()
        parts.append(part)
        inner += in_spanning
    parts.append(batches.total_spanning(_Inner(*inner)))
    order = np.argsort(np.concatenate([part["row"] for part in parts]))
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


class _Batches:
    """Calls are known by their positions among all calls."""

    def __init__(
        self, events: Events, lane_offsets: Ints, calls: GroupedCalls, work: LaunchedWork
    ) -> None:
        self._events, self._calls, self._work = events, calls, work
        sample_ns = np.sort(events.start_ns[calls.row[:: CALLS_PER_BATCH // _SAMPLES_PER_BATCH]])
        cuts_ns = np.unique(sample_ns[_SAMPLES_PER_BATCH::_SAMPLES_PER_BATCH])
        self.count = len(cuts_ns) + 1
        self._bounds = self._cut_lanes(lane_offsets, cuts_ns)
        self.spanning = self._find_spanning(cuts_ns)

        def batch_of_work(block: slice) -> Ints:
            """Work without a launcher is in one more batch, which is never totalled."""
            launcher = take(events.parent, work.row[block])
            batch = cuts_ns.searchsorted(take(events.start_ns, launcher), "right")
            return np.where(launcher == NO_ROW, self.count, batch)

        self._work_order, offsets = partition(fill_blocks(batch_of_work, len(work.row), np.int32))
        self._work_offsets = offsets.take(np.arange(self.count + 1), mode="clip")

    def _cut_lanes(self, lane_offsets: Ints, cuts_ns: Ints) -> Ints:
        """Batch b has the calls `bounds[b, i]:bounds[b + 1, i]` of the i-th lane that has any."""
        rows, start_ns = self._calls.row, self._events.start_ns
        lanes = np.flatnonzero(np.diff(rows.searchsorted(lane_offsets.astype(rows.dtype))))
        edges = np.empty((self.count + 1, len(lanes)), rows.dtype)
        edges[0], edges[-1] = lane_offsets[lanes], lane_offsets[lanes + 1]
        for column in edges.T if len(cuts_ns) else ():
            column[1:-1] = column[0] + start_ns[column[0] : column[-1]].searchsorted(cuts_ns)
        return rows.searchsorted(edges)

    def _find_spanning(self, cuts_ns: Ints) -> Ints:
        """A child starts within its parent, so only these can have a child in another batch."""
        events, rows = self._events, self._calls.row
        cut, lane = np.nonzero(self._bounds[1:-1] > self._bounds[0])
        last = self._bounds[cut + 1, lane] - 1
        end_ns = events.start_ns[rows[last]] + events.duration_ns[rows[last]]
        found = level = np.unique(last[end_ns >= cuts_ns[cut]])
        # Rounding can make a call outlast its parent, which then does not reach the cut itself.
        while len(level):
            above = find_positions(rows, events.parent[rows[level]])
            level = np.setdiff1d(above[above != NO_ROW], found)
            found = np.union1d(found, level)
        return found

    def total(self, number: int) -> tuple[dict[str, Array], Ints]:
        """The totals of a batch's own calls, and what of it lies in each spanning call."""
        events, work, spanning = self._events, self._work, self.spanning
        at = rows_of(self._bounds[number], self._bounds[number + 1]).astype(np.int32)
        others = spanning[find_positions(at, spanning) == NO_ROW].astype(np.int32)
        at = np.insert(at, at.searchsorted(others), others)
        rows, group, forest = self._trees(at)
        spanning_at, host_ns = find_positions(at, spanning), take(events.duration_ns, rows)
        host_ns[spanning_at] = 0

        work_at = self._work_order[self._work_offsets[number] : self._work_offsets[number + 1]]
        work_rows = take(work.row, work_at)
        launcher = find_positions(rows, take(events.parent, work_rows)) - NO_ROW
        work_ns = take(events.duration_ns, work_rows)

        def launched_ns(time_ns: Ints) -> Ints:
            return sum_by(launcher, time_ns, len(rows) + 1)[1:]

        all_ns, is_replayed = launched_ns(work_ns), take(work.is_replayed, work_at)
        tensor_core_ns = launched_ns(work_ns * take(work.is_on_tensor_cores, work_at))
        inner = _Inner(
            children_ns=forest.child_sums(host_ns),
            device_self_ns=launched_ns(work_ns * ~is_replayed) if is_replayed.any() else all_ns,
            device_total_ns=forest.subtree_sums(all_ns),
            tensor_core_ns=forest.subtree_sums(tensor_core_ns),
        )
        is_outermost = forest.is_outermost(group)
        group[spanning_at] = self._calls.groups
        totals = self._sum_up(rows, group, is_outermost, host_ns, inner)
        return totals, np.array([column[spanning_at] for column in inner])

    def total_spanning(self, inner: _Inner) -> dict[str, Array]:
        rows, group, forest = self._trees(self.spanning)
        host_ns = self._events.duration_ns[rows]
        inner = inner._replace(children_ns=inner.children_ns + forest.child_sums(host_ns))
        return self._sum_up(rows, group, forest.is_outermost(group), host_ns, inner)

    def _trees(self, at: Ints) -> tuple[Ints, Ints, Forest]:
        """The rows and the groups of some calls, and how those nest."""
        rows = take(self._calls.row, at)
        forest = Forest(find_positions(rows, take(self._events.parent, rows)))
        return rows, take(self._calls.group, at), forest

    def _sum_up(
        self, rows: Ints, group: Ints, is_outermost: Bools, host_ns: Ints, inner: _Inner
    ) -> dict[str, Array]:
        number, used = number_distinct(group, self._calls.groups + 1)
        time_ns = np.maximum(host_ns, inner.device_total_ns)
        slowest = argmax_by(number, time_ns, len(used))
        if_outermost = np.where(is_outermost, number, np.int32(len(used)))

        def total(values: Ints, of: Ints) -> Array:
            return float_sum_by(of, values, len(used) + 1)[:-1]

        totals = {
            "group": used,
            "row": rows[slowest],
            "time_ns": time_ns[slowest],
            "calls": np.bincount(number),
            "host_total_ns": total(host_ns, if_outermost),
            "host_self_ns": total(np.maximum(host_ns - inner.children_ns, 0), number),
            "device_total_ns": total(inner.device_total_ns, if_outermost),
            "device_self_ns": total(inner.device_self_ns, number),
            "tensor_core_ns": total(inner.tensor_core_ns, if_outermost),
        }
        return {name: column[used < self._calls.groups] for name, column in totals.items()}
