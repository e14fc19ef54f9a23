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
from tb_plugin.sampler.arrays import NO_ROW, Array, Bools, Ints, float_sum_by, sum_by
from tb_plugin.sampler.blocks import fill_blocks, map_ahead
from tb_plugin.sampler.forest import Forest, find_positions
from tb_plugin.sampler.ordering import partition
from tb_plugin.sampler.segments import rows_of
from tb_plugin.sampler.take import take
from tb_plugin.sampler.tree_totals import Loads, Nodes, total_trees

CALLS_PER_BATCH = 80_000
_SAMPLES_PER_BATCH = 10
_FEW_GROUPS = 10_000  # more are numbered anew in each batch, so that its cost stays with its calls
_SUMS = "calls", "host_self_ns", "host_total_ns", "device_total_ns", "tensor_core_ns"


class GroupedCalls(NamedTuple):
    """All of a trace's operators and annotations, in the order of their rows."""

    row: Ints
    group: Ints
    groups: int  # a call whose group is this number is in no total


class LaunchedWork(NamedTuple):
    row: Ints
    is_on_tensor_cores: Bools
    is_replayed: Bools  # so it is the self time of a captured operator, and not of its launcher


def total_calls(
    events: Events, lane_offsets: Ints, calls: GroupedCalls, work: LaunchedWork
) -> dict[str, Array]:
    """Columns of partial totals, with one or more rows for each `group`, ordered by `row`.

    That is the slowest call, by `time_ns`. A total counts a group that is nested in itself once.
    """
    batches = _Batches(events, lane_offsets, calls, work)
    parts, below_ns = [], np.zeros((len(batches.spanning), 4), np.int64)
    for part, in_batch_ns in map_ahead(batches.total, range(batches.count)):
        stop_if_abandoned()
        parts.append(part)
        below_ns += in_batch_ns
    parts.append(batches.total_spanning(below_ns))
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
        """A batch's totals, and its part of what lies below each spanning call.

        That has the columns of `TreeTotals.below`, and then the device's self time.
        """
        events, work, spanning = self._events, self._work, self.spanning
        at = rows_of(self._bounds[number], self._bounds[number + 1], np.int32)
        others = spanning[find_positions(at, spanning) == NO_ROW].astype(np.int32)
        at = np.insert(at, at.searchsorted(others), others)
        (rows, nodes), spanning_at = self._trees(at), find_positions(at, spanning)

        work_at = self._work_order[self._work_offsets[number] : self._work_offsets[number + 1]]
        work_rows = take(work.row, work_at)
        launcher = find_positions(rows, take(events.parent, work_rows))
        if launcher.min(initial=0) == NO_ROW:  # its parent is no call
            work_at, work_rows, launcher = (
                c[launcher != NO_ROW] for c in (work_at, work_rows, launcher)
            )
        work_ns = take(events.duration_ns, work_rows)
        weights_ns = np.column_stack([work_ns, work_ns * take(work.is_on_tensor_cores, work_at)])

        nodes = nodes._replace(group=nodes.group.copy())
        nodes.group[spanning_at], nodes.length[spanning_at] = self._calls.groups, 0
        own_ns = work_ns * ~take(work.is_replayed, work_at)
        totals, below_ns = self._sum_up(rows, nodes, Loads(launcher, weights_ns), own_ns)
        in_spanning = np.flatnonzero(take(nodes.group, launcher) == self._calls.groups)
        place = find_positions(spanning_at, launcher[in_spanning])
        spanning_own_ns = sum_by(place - NO_ROW, own_ns[in_spanning], len(spanning) + 1)[1:]
        return totals, np.column_stack([below_ns[spanning_at], spanning_own_ns])

    def total_spanning(self, below_ns: Ints) -> dict[str, Array]:
        """One more node under each spanning call stands for its other children."""
        rows, nodes = self._trees(self.spanning)
        each, forest = np.arange(len(rows)), Forest(nodes.parent)
        weights_ns = [in_all_ns - forest.child_sums(in_all_ns) for in_all_ns in below_ns.T[1:3]]
        no_group = np.full(len(rows), self._calls.groups)
        others = Nodes(each, no_group, no_group, below_ns[:, 0])
        nodes = Nodes(*map(np.concatenate, zip(nodes, others, strict=True)))
        return self._sum_up(rows, nodes, Loads(each, np.column_stack(weights_ns)), below_ns[:, 3])[
            0
        ]

    def _trees(self, at: Ints) -> tuple[Ints, Nodes]:
        rows, group = take(self._calls.row, at), take(self._calls.group, at)
        parent = find_positions(rows, take(self._events.parent, rows))
        return rows, Nodes(parent, group, group, take(self._events.duration_ns, rows))

    def _sum_up(
        self, rows: Ints, nodes: Nodes, loads: Loads, own_ns: Ints
    ) -> tuple[dict[str, Array], Ints]:
        """The columns of `total_calls`, and `TreeTotals.below`. `own_ns` is of each load."""
        group = np.arange(min(self._calls.groups, _FEW_GROUPS) + 1)
        if self._calls.groups > _FEW_GROUPS:
            number, group = number_distinct(nodes.group, self._calls.groups + 1)
            nodes = nodes._replace(group=number)
        below_ns, sums, slowest = total_trees(nodes, len(group), loads)
        used = np.flatnonzero((slowest != NO_ROW) & (group < self._calls.groups))
        slowest = slowest[used]
        return {
            "group": group[used],
            "row": rows[slowest],
            "time_ns": np.maximum(nodes.length[slowest], below_ns[slowest, 1]),
            **dict(zip(_SUMS, sums[used].T, strict=True)),
            "device_self_ns": float_sum_by(take(nodes.group, loads.node), own_ns, len(group))[used],
        }, below_ns
