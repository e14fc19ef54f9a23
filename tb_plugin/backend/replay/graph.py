"""A graph of what waited for what. A node is a moment of a trace, and an edge a dependency.

Each edge has a weight, the time that must pass along it, and a slack, the time by which its source
could have been later without delaying its target. In this kernel's start at 100:

    launch returns at 40 ---- weight 5, slack 55 ----> starts at 100
    the last kernel ends at 98 -- weight 2, slack 0 -/

A replay works out how far each node shifts: the most, over its edges, of the source's shift plus
the change in weight less the slack. No time of one rank is compared with another's, so it needs no
common clock; and since each node has an edge without slack, nothing shifts if nothing is changed.
"""

from collections import Counter
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from tb_plugin.sampler.arrays import NO_ROW, Array, Bools, Ints, argmax_by
from tb_plugin.sampler.dag import longest_paths, order_edges, path_to
from tb_plugin.sampler.take import take

_NEVER_NS = -(2**60)
_MAX_LATENCY_NS = 1_000_000


class Edge(IntEnum):
    HOST = 0  # a thread runs
    BLOCKED = 1  # a thread waits, in a blocking call or for another thread
    LAUNCH = 2  # from a call to the start of its work
    STREAM = 3  # from the end of work to the start of the next on its stream
    ORDER = 4  # from the start of work to the start of the next on its stream
    WORK = 5  # from the start of a kernel or copy to its end
    TRANSFER = 6  # from the start of a collective on this rank to its end
    ARRIVAL = 7  # from there to the moment when all ranks have arrived
    # The rest are inferred, so one of them is dropped where they make a cycle.
    JOINT_TRANSFER = 8  # from that moment to the collective's end on this rank
    STREAM_WAIT = 9  # from the end of work to the start of work on another stream
    SYNC = 10  # from work to the return of a call that blocks on it
    QUEUE = 11  # from work to the return of a launch that found the queue full
    HANDOFF = 12  # from one thread to another
    HOST_WAIT = 13  # from the end of a collective on the CPU to the thread that waits for it


_IS_LATENCY = ~np.isin(list(Edge), (Edge.HOST, Edge.WORK, Edge.TRANSFER, Edge.JOINT_TRANSFER))


def is_transfer(kind: Array) -> Bools:
    is_it: Bools = (kind == int(Edge.TRANSFER)) | (kind == int(Edge.JOINT_TRANSFER))
    return is_it


class Certainty(IntEnum):
    SURE = 0
    LIKELY = 1
    POSSIBLE = 2


@dataclass(frozen=True)
class Graph:
    """Parallel columns for the nodes, and for the edges. Times are on each node's own clock."""

    time_ns: Ints
    thread: Ints  # or stream; NO_ROW for a node of no trace
    row: Ints  # the work that starts or ends there, or NO_ROW
    source: Ints
    target: Ints
    kind: Array
    certainty: Array
    weight_ns: Ints
    slack_ns: Ints
    order: Ints  # the edges that make no cycle, in the order of a replay
    # The least shift of each node: one that waits for nothing stays, and no other moves to before
    # its trace.
    floor_ns: Ints

    def shifts(self, cost_ns: Ints, is_used: Bools, floor_ns: Ints) -> tuple[Ints, Ints]:
        """How much later each node comes, at least `floor_ns`; and the edge that decides it."""
        return longest_paths(self.order, is_used, self.source, self.target, cost_ns, floor_ns)

    def edges_to(self, via: Ints, last: int) -> Ints:
        """The chain of deciding edges that ends at a node, from its beginning."""
        return path_to(last, via, self.source)

    def is_unexplained(self, edges: Ints) -> Bools:
        """Which are launches, gaps or returns so long that they wait for something untraced."""
        is_latency = take(_IS_LATENCY, take(self.kind, edges))
        return is_latency & (take(self.weight_ns, edges) > _MAX_LATENCY_NS)


class GraphBuilder:
    """Collects nodes and edges. `dropped` counts the edges left out, by the code of a note."""

    def __init__(self) -> None:
        self.nodes = self.edges = 0
        self.dropped = Counter[str]()
        self._nodes: list[list[Array]] = [[], [], []]
        self._edges: list[list[Array]] = [[], [], [], [], [], []]

    def add_nodes(self, time_ns: Ints, thread: Ints | int, row: Ints | int = NO_ROW) -> Ints:
        _append(self._nodes, (time_ns, np.int64), (thread, np.int32), (row, np.int32))
        self.nodes += len(time_ns)
        return np.arange(self.nodes - len(time_ns), self.nodes, dtype=np.int32)

    def add_edges(
        self,
        kind: Edge | Array,
        source: Ints,
        target: Ints,
        weight_ns: Ints | int,
        certainty: Certainty | Array = Certainty.SURE,
        lag_ns: Ints | int = 0,
    ) -> None:
        """`weight_ns` is what each edge is expected to take, which `finish` fits to the trace.

        `lag_ns` turns the source's time into the target's clock.
        """
        _append(
            self._edges,
            *((source, np.int32), (target, np.int32), (kind, np.uint8), (certainty, np.uint8)),
            *((weight_ns, np.int64), (lag_ns, np.int64)),
        )
        self.edges += len(source)

    def finish(self) -> Graph:
        """Delay that no edge explains goes to the weight of the sure edge that came closest."""
        time_ns, thread, row = _join(self._nodes)
        source, target, kind, certainty, weight_ns, lag_ns = _join(self._edges)
        order = order_edges(source, target, kind < Edge.JOINT_TRANSFER, self.nodes)
        can_bind = np.zeros(self.edges, bool)
        can_bind[order] = True
        is_sure = certainty == Certainty.SURE
        self.dropped["cycle"] += int(np.count_nonzero(is_sure & ~can_bind))
        can_bind &= is_sure
        slack_ns = take(time_ns, target)
        slack_ns -= take(time_ns, source)
        slack_ns -= lag_ns
        np.minimum(weight_ns, slack_ns, out=weight_ns)
        slack_ns -= weight_ns
        is_root = np.ones(self.nodes, bool)
        is_root[target[can_bind]] = False
        is_explained = np.zeros(self.nodes, bool)
        is_explained[target[can_bind & (slack_ns == 0)]] = True
        open_edges = np.flatnonzero(can_bind & ~take(is_explained, target))
        closest = argmax_by(target[open_edges], -slack_ns[open_edges], self.nodes)
        binding = open_edges[closest[closest != NO_ROW]]
        weight_ns[binding] += slack_ns[binding]
        slack_ns[binding] = 0
        edges = source, target, kind, certainty, weight_ns, slack_ns
        floor_ns = np.minimum(-time_ns, 0)
        floor_ns[thread == NO_ROW], floor_ns[is_root] = _NEVER_NS, 0
        return Graph(time_ns, thread, row, *edges, order, floor_ns)


def _append(columns: list[list[Array]], *values: tuple[Array | int, type]) -> None:
    length = np.size(values[0][0])
    for column, (value, dtype) in zip(columns, values, strict=True):
        column.append(np.broadcast_to(np.asarray(value, dtype), length))


def _join(columns: list[list[Array]]) -> list[Array]:
    """Frees each column's pieces as it goes, since they are as large as the graph."""
    return [np.concatenate(columns.pop(0)) for _ in range(len(columns))]
