"""How much later an event could end, with all else the same, before the steps take longer."""

import numpy as np

from tb_plugin.backend.replay.graph import Certainty, Edge
from tb_plugin.backend.replay.job_graph import CaptureGraph
from tb_plugin.backend.replay.trace_graph import TraceGraph
from tb_plugin.backend.store.memory_cache import RESULTS
from tb_plugin.sampler.arrays import Ints
from tb_plugin.sampler.dag import longest_paths

_UNBOUNDED_NS = 2**61


def node_slacks_ns(capture: CaptureGraph) -> Ints:
    """The least slack along any way from each node to the end of some rank's steps.

    A rank's own end has as much slack as its steps are shorter than the slowest rank's.
    """
    graph = capture.graph
    slowest, _, longest_ns = capture.longest(np.zeros(len(graph.time_ns), np.int8))
    initial_ns = np.full(len(graph.time_ns), -_UNBOUNDED_NS)
    for part in capture.traces:
        allowed_ns = longest_ns * len(part.step_number) // len(slowest.step_number)
        initial_ns[part.ends] = graph.time_ns[part.ends] - graph.time_ns[part.start] - allowed_ns
    backwards = graph.order[::-1], graph.certainty <= Certainty.LIKELY, graph.target, graph.source
    return -longest_paths(*backwards, -graph.slack_ns, initial_ns)[0]


def event_slack_ns(capture: CaptureGraph, part: TraceGraph, row: int) -> int | None:
    """Of GPU work, a collective or a host slice. Costs one pass over the trace's edges.

    None if the event ends before the steps start, or if nothing in them waits for it.
    """
    graph, events = capture.graph, part.trace.open().events
    end_ns = int(events.start_ns[row] + events.duration_ns[row])
    if end_ns <= max(part.start_ns, graph.time_ns[part.start]):
        return None
    if len(own := np.flatnonzero(graph.row[part.nodes] == row)):
        node, spare_ns = part.nodes.start + int(own[-1]), 0  # its start comes first
    else:
        edges = part.edges.start + np.flatnonzero(graph.kind[part.edges] <= Edge.BLOCKED)
        edges = edges[graph.thread[graph.target[edges]] == events.thread[row]]
        from_ns, until_ns = (graph.time_ns[ends[edges]] for ends in (graph.source, graph.target))
        if not len(edges := edges[(from_ns < end_ns) & (end_ns <= until_ns)]):
            return None
        node = int(graph.target[edges[0]])
        spare_ns = int(graph.slack_ns[edges[0]]) if end_ns < graph.time_ns[node] else 0
    slacks_ns = RESULTS.get("slacks", lambda: node_slacks_ns(capture), owner=capture.traces[0])
    return None if slacks_ns[node] >= _UNBOUNDED_NS else int(slacks_ns[node]) + spare_ns
