"""Nesting and lane packing. Each runs in C where that is built, and otherwise in Python.

Both take intervals in the order of `ordering.order_intervals`, and cost O(n log depth).
"""

from bisect import bisect_right
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tb_plugin.sampler.arrays import NO_ROW, Array, Ints
from tb_plugin.sampler.native import SWEEPS, load_extension


class Role(IntEnum):
    IGNORED = 0
    LEAF = 1  # has a parent, and is never one
    CONTAINER = 2


class Intervals(NamedTuple):
    group: Ints
    start: Ints
    duration: Ints

    def buffers(self) -> tuple[Array, Array, Array]:
        return (
            np.ascontiguousarray(self.group, np.int32),
            np.ascontiguousarray(self.start, np.int64),
            np.ascontiguousarray(self.duration, np.int64),
        )

    def lists(self) -> tuple[list[int], list[int], list[int]]:
        return self.group.tolist(), self.start.tolist(), (self.start + self.duration).tolist()


def find_parents(intervals: Intervals, role: Array, slack: int = 0) -> Ints:
    """For each row, the last earlier container of its group that holds it, or NO_ROW.

    A container holds a row that starts before its end, and ends at most `slack` after it.
    """
    if native := load_extension(SWEEPS):
        roles = np.ascontiguousarray(role, np.uint8)
        return np.frombuffer(native.nest_rows(*intervals.buffers(), roles, slack), np.int32)
    group, start, end = intervals.lists()
    parent = np.full(len(group), NO_ROW, np.int32)
    stack: list[int] = []
    for row, row_role in enumerate(role.tolist()):
        if row and group[row] != group[row - 1]:
            stack.clear()
        if row_role == Role.IGNORED:
            continue
        min_end = max(start[row] + 1, end[row] - slack)
        if depth := bisect_right(stack, -min_end, key=lambda outer: -end[outer]):
            parent[row] = stack[depth - 1]
        if row_role == Role.CONTAINER:
            while stack and end[stack[-1]] < end[row]:
                stack.pop()
            stack.append(row)
    return parent


def pack_lanes(intervals: Intervals, role: Array, layer: Array) -> Ints:
    """Give each row the first lane after its parent's that is free when the row starts.

    Each layer of a group, from 0 to 7, nests apart. Lanes are numbered on from one layer and
    group to the next, so no two share one.
    """
    if native := load_extension(SWEEPS):
        roles, layers = (np.ascontiguousarray(each, np.uint8) for each in (role, layer))
        return np.frombuffer(native.nest_rows(*intervals.buffers(), roles, 0, layers), np.int32)
    group = 8 * intervals.group.astype(np.int64) + layer
    order, lane = np.argsort(group, kind="stable"), np.empty(len(group), np.int32)
    by_layer = Intervals(group[order], intervals.start[order], intervals.duration[order])
    lane[order] = _pack_below(by_layer, find_parents(by_layer, role[order]))
    return lane


def _pack_below(intervals: Intervals, parent: Ints) -> Ints:
    group, start, end = intervals.lists()
    lane: list[int] = []
    first, tree = 0, _LaneTree()
    for row, above in enumerate(parent.tolist()):
        if row and group[row] != group[row - 1]:
            first, tree = first + tree.used, _LaneTree()
        lowest = 0 if above == NO_ROW else lane[above] - first + 1
        lane.append(first + tree.take(lowest, start[row], end[row]))
    return np.array(lane, np.int32)


class _LaneTree:
    """When each lane falls free, under levels of minima. The last lane is always unused."""

    _UNUSED = -(2**63)

    def __init__(self) -> None:
        self.used = 0
        self._levels = [[self._UNUSED]]

    def take(self, lowest: int, start: int, end: int) -> int:
        levels = self._levels
        if self.used + 1 >= len(levels[0]):
            for nodes in levels:
                nodes.extend([self._UNUSED] * len(nodes))
            levels.append([self._UNUSED])
        height, node = 0, lowest
        while levels[height][node] > start:
            while node & 1:
                height, node = height + 1, node >> 1
            node += 1
        for nodes in reversed(levels[:height]):
            node = 2 * node + (nodes[2 * node] > start)
        levels[0][node] = end
        for height in range(1, len(levels)):
            above = node >> height
            levels[height][above] = min(levels[height - 1][2 * above : 2 * above + 2])
        self.used = max(self.used, node + 1)
        return node
