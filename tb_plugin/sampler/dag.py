"""Longest paths in a directed graph given as columns of edges. Each call costs O(nodes + edges)."""

from collections import deque

import numpy as np

from tb_plugin.sampler.arrays import NO_ROW, Bools, Ints
from tb_plugin.sampler.native import SWEEPS, load_extension
from tb_plugin.sampler.ordering import partition
from tb_plugin.sampler.take import take


def order_edges(source: Ints, target: Ints, is_firm: Bools, nodes: int) -> Ints:
    """The edges in an order in which all those into a node come before all those out of it.

    Cycles are broken by leaving out edges that are not firm. Raises ValueError if the firm edges
    alone make a cycle.
    """
    position = order_nodes(source, target, is_firm, nodes)
    if (position == NO_ROW).any():
        raise ValueError("the firm edges make a cycle")
    order = partition(from_position := take(position, source))[0]
    runs_forwards = from_position < take(position, target)
    return order if runs_forwards.all() else order[take(runs_forwards, order)]


def order_nodes(source: Ints, target: Ints, is_firm: Bools, nodes: int) -> Ints:
    """Each node's place in a breadth-first topological order.

    NO_ROW for those on a cycle of firm edges, and for those that such a cycle leads to.
    """
    by_source, offsets = partition(source)
    offsets = np.append(offsets, np.full(nodes + 1 - len(offsets), len(source)))
    target = take(target, by_source).astype(np.int32, copy=False)
    columns = offsets, target, take(is_firm, by_source)
    if native := load_extension(SWEEPS):
        return np.frombuffer(native.order_nodes(*columns), np.int32)
    return np.array(_order_nodes(*(column.tolist() for column in columns)), np.int32)


def longest_paths(
    order: Ints, is_used: Bools, source: Ints, target: Ints, cost: Ints, initial: Ints
) -> tuple[Ints, Ints]:
    """For each node, the greatest `initial` of any node plus the cost of a path from there; and
    the last edge of that path, or NO_ROW. Only used edges in `order`, from `order_edges`, count.
    """
    if native := load_extension(SWEEPS):
        found = native.longest_paths(
            *(np.ascontiguousarray(column, np.int32) for column in (order, source, target)),
            *(np.ascontiguousarray(column, np.int64) for column in (cost, initial)),
            np.ascontiguousarray(is_used, bool),
        )
        nodes = len(initial)
        return np.frombuffer(found, np.int64, nodes), np.frombuffer(found, np.int32, -1, 8 * nodes)
    length, via = initial.tolist(), [NO_ROW] * len(initial)
    order = order[is_used[order]]
    columns = order, source[order], target[order], cost[order]
    for edge, tail, head, price in zip(*(column.tolist() for column in columns), strict=True):
        if length[tail] + price > length[head]:
            length[head], via[head] = length[tail] + price, edge
    return np.array(length, np.int64), np.array(via, np.int32)


def path_to(last: int, via: Ints, source: Ints) -> Ints:
    """The edges of the path that `longest_paths` found to a node, from its beginning."""
    if native := load_extension(SWEEPS):
        columns = (np.ascontiguousarray(column, np.int32) for column in (via, source))
        return np.frombuffer(native.trace_back(*columns, last), np.int32)[::-1].copy()
    edges: list[int] = []
    while via[last] != NO_ROW:
        edges.append(via[last])
        last = source[via[last]]
    return np.array(edges[::-1], np.int32)


def _order_nodes(offsets: list[int], target: list[int], is_firm: list[bool]) -> list[int]:
    """Kahn's algorithm. When it stalls, it takes a node that waits for no firm edge."""
    nodes = range(len(offsets) - 1)
    waits, firm_waits, position = [0] * len(nodes), [0] * len(nodes), [NO_ROW] * len(nodes)
    for head, firm in zip(target, is_firm, strict=True):
        waits[head] += 1
        firm_waits[head] += firm
    ready = deque(node for node in nodes if not waits[node])
    stalled = deque(node for node in nodes if waits[node] and not firm_waits[node])
    placed = 0
    while ready or stalled:
        node = (ready or stalled).popleft()
        if position[node] != NO_ROW:
            continue
        position[node], placed = placed, placed + 1
        for edge in range(offsets[node], offsets[node + 1]):
            head = target[edge]
            waits[head] -= 1
            firm_waits[head] -= is_firm[edge]
            if not waits[head]:
                ready.append(head)
            elif is_firm[edge] and not firm_waits[head]:
                stalled.append(head)
    return position
