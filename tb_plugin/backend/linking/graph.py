"""The data dependencies of each step of an execution trace, and each step's longest path."""

import re
from dataclasses import dataclass

import numpy as np
import orjson

from tb_plugin.backend.analysis.columns import UNKNOWN
from tb_plugin.backend.linking.dependencies import find_dependencies, find_operators
from tb_plugin.backend.linking.result import NodeLinks
from tb_plugin.backend.readers.execution_trace import schemas
from tb_plugin.backend.store.execution_trace import StoredEt
from tb_plugin.sampler.arrays import NO_ROW, Array, Bools, Ints

MEASURES = ("device", "host", "count")  # of a path's length

_STEP_NAME = re.compile(r"ProfilerStep#([0-9]{1,18})")


@dataclass(frozen=True)
class Graph:
    """Nodes are rows of the ET. Edges are ordered by target, and lead from an earlier row."""

    operator: Ints  # for each node: the graph's node that it is, or lies in; or NO_ROW
    step: Ints  # for each node: the number of the last ProfilerStep begun, or UNKNOWN
    paths: Array  # for each node: bit i is set if it is on its step's longest path by MEASURES[i]
    source: Ints
    target: Ints
    tensor: Ints  # the largest that passes along the edge, as a row of the ET's tensors

    def operators_of(self, step: int) -> Ints:
        return np.flatnonzero((self.operator == np.arange(len(self.step))) & (self.step == step))

    def is_on_path(self, rows: Ints, measure: str) -> Bools:
        is_on: Bools = self.paths[rows] & (1 << MEASURES.index(measure)) != 0
        return is_on


def build_graph(et: StoredEt, links: NodeLinks | None) -> Graph:
    operator, step = find_operators(et, links), _find_steps(et)
    source, target, tensor = find_dependencies(et, operator)
    size_bytes = et.tensors.elements[tensor] * et.tensors.element_bytes[tensor]
    order = np.lexsort((tensor, -size_bytes, source, target))
    order = order[step[source[order]] == step[target[order]]]
    pair = target[order].astype(np.int64) * len(step) + source[order]
    edges = order[np.diff(pair, prepend=-1) != 0]
    paths = np.zeros(len(step), np.uint8)
    graph = Graph(operator, step, paths, source[edges], target[edges], tensor[edges])
    for bit, measure in enumerate(MEASURES):
        if measure in measures_of(links):
            paths[_longest_paths(graph, weights_of(links, measure, len(step)))] |= 1 << bit
    return graph


def measures_of(links: NodeLinks | None) -> tuple[str, ...]:
    """Those that have a meaning, the most telling first."""
    if links is None:
        return MEASURES[2:]
    return MEASURES if (links.device_total_ns > 0).any() else MEASURES[1:]


def weights_of(links: NodeLinks | None, measure: str, nodes: int) -> Ints:
    """An unlinked node weighs nothing, and still passes its dependencies on."""
    if links is None or measure == "count":
        return np.ones(nodes, np.int64)
    return np.maximum(links.device_total_ns if measure == "device" else links.host_total_ns, 0)


def _find_steps(et: StoredEt) -> Ints:
    """By order and not by nesting, since the backward pass has a thread of its own."""
    found = (_STEP_NAME.fullmatch(text) for text in et.all_strings)
    number = np.array([int(each[1]) if each else UNKNOWN for each in found])[et.nodes.name]
    if (unwritten := _unwritten_step(et, number)) is not None:
        number[unwritten] = number.max() + 1
    last_begun = np.maximum.accumulate(np.where(number == UNKNOWN, NO_ROW, np.arange(len(number))))
    step: Ints = np.append(number, UNKNOWN)[last_begun]
    return step


def _unwritten_step(et: StoredEt, number: Ints) -> int | None:
    """The first row in a last step that has no node, since the observer stopped before its end."""
    if not len(marks := np.flatnonzero(number != UNKNOWN)):
        return None
    nodes, last = et.nodes, marks[-1]
    is_beside = (nodes.parent == nodes.parent[last]) & (nodes.thread == nodes.thread[last])
    later = last + 1 + np.flatnonzero(is_beside[last + 1 :])[:1]
    for row, text in zip(later.tolist(), et.texts_of(later), strict=True):
        if et.row_of(schemas.parent_id(orjson.loads(text))) is None:
            return int(row)
    return None


def _longest_paths(graph: Graph, weights: Ints) -> list[int]:
    """One pass does, as the edges are in topological order. A chain leaves numpy nothing to do."""
    own = weights.tolist()
    length, previous = list(own), [NO_ROW] * len(own)
    for source, target in zip(graph.source.tolist(), graph.target.tolist(), strict=True):
        if length[source] + own[target] > length[target]:
            length[target], previous[target] = length[source] + own[target], source
    rows = np.flatnonzero(graph.operator == np.arange(len(own)))
    rows = rows[np.lexsort((-np.array(length)[rows], graph.step[rows]))]
    path = []
    for row in rows[np.diff(graph.step[rows], prepend=UNKNOWN - 1) != 0].tolist():
        while row != NO_ROW:
            path.append(row)
            row = previous[row]
    return path
