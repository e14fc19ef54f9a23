"""Totals a forest's nodes by group, in one walk: in C where that is built, otherwise in numpy."""

from typing import NamedTuple

import numpy as np

from tb_plugin.sampler.arrays import Floats, Ints, argmax_by, float_sum_by
from tb_plugin.sampler.forest import Forest
from tb_plugin.sampler.native import SWEEPS, load_extension


class Nodes(NamedTuple):
    """Parallel columns. Labels are small numbers, and never negative."""

    parent: Ints  # as in `Forest`
    label: Ints  # a node is outermost if no ancestor has its label
    group: Ints
    length: Ints


class Loads(NamedTuple):
    """Things that hang from nodes, each with the same few weights."""

    node: Ints  # or NO_ROW, for one that counts nowhere
    weights: Ints  # a row for each thing


NO_LOADS = Loads(np.empty(0, np.int32), np.empty((0, 0), np.int64))


class TreeTotals(NamedTuple):
    """A node's extent is its length, or its subtree's first weight if that is more."""

    below: Ints  # a row for each node: its children's lengths, and its subtree's weights
    # A row for each group: how many nodes; their lengths without their children's, each at least 0;
    # and of its outermost nodes, the lengths and then the subtrees' weights. Exact up to 2^53.
    sums: Floats
    largest: Ints  # each group's first node of the largest extent, or NO_ROW


def total_trees(nodes: Nodes, groups: int, loads: Loads = NO_LOADS) -> TreeTotals:
    """Costs O(nodes + loads + groups + labels). Every node's group is from 0 to below `groups`."""
    count, width = len(nodes.parent), loads.weights.shape[1]
    if native := load_extension(SWEEPS):
        narrow = (np.ascontiguousarray(each, np.int32) for each in (*nodes[:3], loads.node))
        wide = (np.ascontiguousarray(each, np.int64) for each in (nodes.length, loads.weights))
        labels = int(nodes.label.max(initial=0)) + 1
        below, sums, largest = native.total_trees(*narrow, *wide, labels, groups, width)
        return TreeTotals(
            np.frombuffer(below, np.int64).reshape(count, 1 + width),
            np.frombuffer(sums, np.float64).reshape(groups, 3 + width),
            np.frombuffer(largest, np.int32),
        )
    forest, length = Forest(nodes.parent), nodes.length
    below = np.zeros((count + 1, 1 + width), np.int64)  # the extra row is for NO_ROW
    np.add.at(below[:, 0], nodes.parent, length)
    for at, weight in enumerate(loads.weights.T, 1):
        np.add.at(below[:, at], loads.node, weight)
        below[:-1, at] = forest.subtree_sums(below[:-1, at])
    in_children, *in_subtree = below[:-1].T
    is_outermost = forest.is_outermost(nodes.label)
    columns = [np.ones(count), np.maximum(length - in_children, 0)]
    columns += [column * is_outermost for column in (length, *in_subtree)]
    return TreeTotals(
        below[:-1],
        np.column_stack([float_sum_by(nodes.group, column, groups) for column in columns]),
        argmax_by(nodes.group, np.max([length, *in_subtree[:1]], axis=0), groups),
    )
