"""Questions about trees that are given as a column of parents. Each costs O(nodes x log depth)."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tb_plugin.sampler.arrays import NO_ROW, Bools, Ints, prefix_sums, sum_by
from tb_plugin.sampler.blocks import blocks, gather
from tb_plugin.sampler.native import SWEEPS, load_extension
from tb_plugin.sampler.ordering import partition
from tb_plugin.sampler.take import put, take


class Forest:
    """`parent` holds positions in itself, or NO_ROW for a root, and has no cycle."""

    def __init__(self, parent: Ints) -> None:
        self.parent = parent

    @classmethod
    def among(cls, rows: Ints, parent_of_row: Ints) -> "Forest":
        """The trees that some rows of a table form. One whose parent is left out is a root."""
        return cls(gather(positions_in(rows, len(parent_of_row)), gather(parent_of_row, rows)))

    def child_sums(self, values: Ints) -> Ints:
        return sum_by(self.parent + 1, values, len(values) + 1)[1:]

    def subtree_sums(self, values: Ints) -> Ints:
        """Each node's value plus those of all its descendants."""
        order, size = self._walk
        if native := load_extension(SWEEPS):
            columns = _int32(order), _int32(self.parent), np.ascontiguousarray(values, np.int64)
            return np.frombuffer(native.sum_subtrees(*columns), np.int64)
        before, sums = prefix_sums(gather(values, order)), np.empty(len(values), np.int64)
        for block in blocks(len(order)):
            nodes = order[block].astype(np.intp)
            after = np.arange(block.start, block.stop) + size.take(nodes)
            sums[nodes] = before.take(after) - before[block]
        return sums

    def path_sums(self, values: Ints) -> Ints:
        """Each node's value plus those of all its ancestors."""
        sums = values.astype(np.int64)
        for nodes, ancestors in self._jumps():
            sums[nodes] += sums[ancestors]
        return sums

    def nearest(self, is_marked: Bools) -> Ints:
        """For each node, itself or its nearest ancestor that is marked, or NO_ROW."""
        # Each node points further and further up. The extra place maps NO_ROW to itself.
        found, marked = (
            np.append(self.parent, self.parent.dtype.type(NO_ROW)),
            np.flatnonzero(is_marked),
        )
        found[marked] = marked

        def climb(block: slice) -> bool:
            further = take(found, found[block])
            has_moved = not np.array_equal(further, found[block])
            found[block] = further
            return has_moved

        climbing = list(blocks(len(is_marked)))
        while climbing:
            climbing = list(filter(climb, climbing))
        return found[:-1]

    @cached_property
    def size(self) -> Ints:
        """How many nodes each subtree has."""
        return self._walk[1].astype(np.int64)

    @cached_property
    def preorder(self) -> Ints:
        """The nodes depth first, with siblings in the order of their positions."""
        return self._walk[0].astype(np.int64)

    def is_outermost(self, key: Ints) -> Bools:
        """Whether no ancestor has the node's key. Keys are positions in a list of them."""
        order, size = self._walk
        if native := load_extension(SWEEPS):
            columns = map(_int32, (order, size, key))
            return np.frombuffer(native.mark_outermost(*columns, int(key.max(initial=0)) + 1), bool)
        place, _ = partition(gather(key, order))
        is_outermost, reached = np.ones(len(key), bool), np.zeros(1, np.int64)
        for block in blocks(len(key)):
            nodes = order[place[block]]
            # A subtree is a run of places. The keys' runs are set apart, so one pass does for all.
            first = key[nodes].astype(np.int64) * len(key) + place[block]
            reached = np.maximum.accumulate(np.append(reached[-1], first + size[nodes]))
            is_outermost[nodes] = first >= reached[:-1]
        return is_outermost

    @cached_property
    def _walk(self) -> tuple[Ints, Ints]:
        """The preorder and the sizes: in one pass in C where that is built."""
        if native := load_extension(SWEEPS):
            walked = native.walk_forest(_int32(self.parent))
            order, size = np.frombuffer(walked, np.int32).reshape(2, -1)
            return order, size
        size = np.ones(len(self.parent), np.int64)
        for nodes, ancestors in self._jumps():
            size += sum_by(ancestors, size[nodes], len(size))
        by_parent = np.argsort(self.parent, kind="stable")
        before = prefix_sums(size[by_parent])[:-1]
        is_first = np.diff(self.parent[by_parent], prepend=NO_ROW - 1) != 0
        offset, order = np.empty_like(before), np.empty_like(before)
        offset[by_parent] = before - np.maximum.accumulate(before * is_first) + 1
        order[self.path_sums(offset) - 1] = np.arange(len(order))
        return order, size

    def _jumps(self) -> Iterator[tuple[Ints, Ints]]:
        """For 1, 2, 4, ... levels up: the nodes that have an ancestor there, and those."""
        above = self.parent.copy()
        nodes = np.flatnonzero(above != NO_ROW)
        for _ in range(len(above).bit_length()):  # more would only go round a loop
            if not len(nodes):
                return
            yield nodes, (ancestors := above[nodes])
            above[nodes] = further = above[ancestors]
            nodes = nodes[further != NO_ROW]


def _int32(column: Ints) -> Ints:
    return np.ascontiguousarray(column, np.int32)


def find_positions(rows: Ints, wanted: Ints) -> Ints:
    """Equals `positions_in(rows, ...)[wanted]` for ascending rows, without that table.

    Each search starts where the last one ended, so it is quickest if `wanted` mostly ascends.
    """
    if native := load_extension(SWEEPS):
        return np.frombuffer(native.find_positions(_int32(rows), _int32(wanted)), np.int32)
    found = np.searchsorted(rows, wanted)
    is_there = (np.append(rows, NO_ROW)[found] == wanted) & (wanted != NO_ROW)
    return np.where(is_there, found, NO_ROW).astype(np.int32)


def positions_in(rows: Ints, table_rows: int) -> Ints:
    """Maps a table's row to its position in `rows`. Any other row, and NO_ROW, maps to NO_ROW."""
    position = np.full(table_rows + 1, NO_ROW, np.int32)
    for block in blocks(len(rows)):
        put(position, rows[block], np.arange(block.start, block.stop, dtype=np.int32))
    return position
