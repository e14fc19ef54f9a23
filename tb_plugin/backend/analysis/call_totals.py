"""Totals a trace's operators and annotations by group, a stretch of time at once, on all cores.

Each lane is in time order, so a batch is one run of rows from each lane. The few calls that
reach across a cut, such as steps, and those above them, are the spanning calls. They are in every
batch, to collect the times of what lies in them, and are themselves totalled last:

       batch 0  |  batch 1  |  batch 2
    [ step 1                     ] [ step 2 ]     step 1 and d span a cut
      [a]  [b]    [c]    [  d  ]     [e]
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.analysis.grouping import number_distinct
from tb_plugin.backend.model.trace import OPERATORS, Events, is_kind
from tb_plugin.backend.store.demand import stop_if_abandoned
from tb_plugin.sampler.arrays import NO_ROW, Array, Bools, Ints, float_sum_by, prefix_sums, sum_by
from tb_plugin.sampler.blocks import fill_blocks, map_ahead
from tb_plugin.sampler.forest import Forest, find_positions
from tb_plugin.sampler.ordering import partition
from tb_plugin.sampler.segments import count_edges, rows_of
from tb_plugin.sampler.take import take
from tb_plugin.sampler.tree_totals import Loads, Nodes, total_trees

EVENTS_PER_BATCH = 250_000  # with fewer, the threads mostly hand the GIL to each other
_SAMPLES_PER_BATCH = 10
_FEW_GROUPS = 10_000  # more are numbered anew in each batch, so that its cost stays with its calls
_SUMS = "calls", "host_self_ns", "host_total_ns", "device_total_ns", "tensor_core_ns"


class CallGroups(NamedTuple):
    """Groups are numbered from 1 to below `bound`. A call of group 0 is in no total."""

    of: Callable[[Ints], Ints]  # the groups of some calls, given by their ascending rows
    bound: int


class LaunchedWork(NamedTuple):
    row: Ints
    is_on_tensor_cores: Bools
    is_replayed: Bools  # so it is the self time of a captured operator, and not of its launcher


def total_calls(
    events: Events, lane_offsets: Ints, groups: CallGroups, work: LaunchedWork
) -> dict[str, Array]:
    """Columns of partial totals, with one or more rows for each `group`, ordered by `row`.

    That is the slowest call, by `time_ns`. A total counts a group that is nested in itself once.
    """
    batches = _Batches(events, lane_offsets, groups, work)
    parts, below_ns = [], np.zeros((len(batches.spanning), 4), np.int64)
    for part, in_batch_ns in map_ahead(batches.total, range(batches.count)):
        stop_if_abandoned()
        parts.append(part)
        below_ns += in_batch_ns
    parts.append(batches.total_spanning(below_ns))
    order = np.argsort(np.concatenate([part["row"] for part in parts]))
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


def _lanes_with_calls(events: Events, offsets: Ints) -> tuple[Ints, Ints]:
    """The first and the stop rows of the lanes whose kinds do not rule calls out."""
    first, stop = offsets[:-1], offsets[1:]
    low, high = (each.reduceat(events.kind, first) for each in (np.minimum, np.maximum))
    may_have = np.any([(low <= kind) & (kind <= high) for kind in OPERATORS], axis=0)
    return first[may_have], stop[may_have]


def _choose_cuts(events: Events, first: Ints, stop: Ints) -> Ints:
    """Times with about a batch of those lanes' events between them, however they cluster."""
    before = prefix_sums(stop - first)
    sample = np.arange(0, before[-1], EVENTS_PER_BATCH // _SAMPLES_PER_BATCH)
    lane = before.searchsorted(sample, "right") - 1
    sample_ns = np.sort(events.start_ns[first[lane] + sample - before[lane]])
    return np.unique(sample_ns[_SAMPLES_PER_BATCH::_SAMPLES_PER_BATCH])


class _Batches:
    def __init__(
        self, events: Events, lane_offsets: Ints, groups: CallGroups, work: LaunchedWork
    ) -> None:
        self._events, self._groups, self._work = events, groups, work
        first, stop = _lanes_with_calls(events, lane_offsets)
        cuts_ns = _choose_cuts(events, first, stop)
        self.count = len(cuts_ns) + 1
        # Batch b has the rows `bounds[b, i]:bounds[b + 1, i]` of the i-th of those lanes.
        self._bounds = np.empty((self.count + 1, len(first)), np.int64)
        self._bounds[0], self._bounds[-1] = first, stop
        for lane in self._bounds.T if len(cuts_ns) else ():
            lane[1:-1] = lane[0] + events.start_ns[lane[0] : lane[-1]].searchsorted(cuts_ns)
        self.spanning = self._find_spanning(cuts_ns)

        def batch_of_work(block: slice) -> Ints:
            """Work without a launcher is in one more batch, which is never totalled."""
            launcher = take(events.parent, work.row[block])
            batch = count_edges(cuts_ns, take(events.start_ns, launcher))
            return np.where(launcher == NO_ROW, self.count, batch)

        self._work_order, offsets = partition(fill_blocks(batch_of_work, len(work.row), np.int32))
        self._work_offsets = offsets.take(np.arange(self.count + 1), mode="clip")

    def _find_spanning(self, cuts_ns: Ints) -> Ints:
        """A child starts within its parent, so only these can have a child in another batch."""
        events = self._events
        cut, lane = np.nonzero(self._bounds[1:-1] > self._bounds[0])
        last = self._bounds[cut + 1, lane] - 1
        level = last[events.start_ns[last] + events.duration_ns[last] >= cuts_ns[cut]]
        found = np.empty(0, np.int64)
        # Rounding can make a call outlast its parent, which then does not reach the cut itself.
        while len(level := np.setdiff1d(level[is_kind(events.kind[level], OPERATORS)], found)):
            found, above = np.union1d(found, level), events.parent[level]
            level = above[above != NO_ROW]
        return found.astype(np.int32)

    def total(self, number: int) -> tuple[dict[str, Array], Ints]:
        """A batch's totals, and its part of what lies below each spanning call.

        That has the columns of `TreeTotals.below`, and then the device's self time.
        """
        events, work, spanning = self._events, self._work, self.spanning
        rows = rows_of(self._bounds[number], self._bounds[number + 1], np.int32)
        rows = rows.compress(is_kind(take(events.kind, rows), OPERATORS))
        others = spanning[find_positions(rows, spanning) == NO_ROW]
        rows = np.insert(rows, rows.searchsorted(others), others)
        nodes, spanning_at = self._nodes(rows), find_positions(rows, spanning)

        work_at = self._work_order[self._work_offsets[number] : self._work_offsets[number + 1]]
        work_rows = take(work.row, work_at)
        launcher = find_positions(rows, take(events.parent, work_rows))
        if not (is_own := launcher != NO_ROW).all():  # a parent that is no call
            work_at, work_rows, launcher = work_at[is_own], work_rows[is_own], launcher[is_own]
        work_ns = take(events.duration_ns, work_rows)
        weights_ns = np.column_stack([work_ns, work_ns * take(work.is_on_tensor_cores, work_at)])

        nodes = nodes._replace(group=nodes.group.copy())
        nodes.group[spanning_at], nodes.length[spanning_at] = 0, 0
        own_ns = work_ns * ~take(work.is_replayed, work_at)
        totals, below_ns = self._sum_up(rows, nodes, Loads(launcher, weights_ns), own_ns)
        in_spanning = np.flatnonzero(take(nodes.group, launcher) == 0)
        place = find_positions(spanning_at, launcher[in_spanning])
        spanning_own_ns = sum_by(place - NO_ROW, own_ns[in_spanning], len(spanning) + 1)[1:]
        return totals, np.column_stack([below_ns[spanning_at], spanning_own_ns])

    def total_spanning(self, below_ns: Ints) -> dict[str, Array]:
        """One more node under each spanning call stands for its other children."""
        rows, nodes = self.spanning, self._nodes(self.spanning)
        each, forest = np.arange(len(rows)), Forest(nodes.parent)
        weights_ns = [in_all_ns - forest.child_sums(in_all_ns) for in_all_ns in below_ns.T[1:3]]
        no_group = np.zeros(len(rows), np.int32)
        others = Nodes(each, no_group, no_group, below_ns[:, 0])
        nodes = Nodes(*map(np.concatenate, zip(nodes, others, strict=True)))
        loads = Loads(each, np.column_stack(weights_ns))
        return self._sum_up(rows, nodes, loads, below_ns[:, 3])[0]

    def _nodes(self, rows: Ints) -> Nodes:
        parent, group = find_positions(rows, take(self._events.parent, rows)), self._groups.of(rows)
        return Nodes(parent, group, group, take(self._events.duration_ns, rows))

    def _sum_up(
        self, rows: Ints, nodes: Nodes, loads: Loads, own_ns: Ints
    ) -> tuple[dict[str, Array], Ints]:
        """The columns of `total_calls`, and `TreeTotals.below`. `own_ns` is of each load."""
        group = np.arange(min(self._groups.bound, _FEW_GROUPS))
        if self._groups.bound > _FEW_GROUPS:
            number, group = number_distinct(nodes.group, self._groups.bound)
            nodes = nodes._replace(group=number)
        below_ns, sums, slowest = total_trees(nodes, len(group), loads)
        used = np.flatnonzero((slowest != NO_ROW) & (group > 0))
        slowest = slowest[used]
        return {
            "group": group[used],
            "row": rows[slowest],
            "time_ns": np.maximum(nodes.length[slowest], below_ns[slowest, 1]),
            **dict(zip(_SUMS, sums[used].T, strict=True)),
            "device_self_ns": float_sum_by(take(nodes.group, loads.node), own_ns, len(group))[used],
        }, below_ns
