"""Gives the kernels that CUDA graphs replayed their launches, which lie in capture traces."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.analysis.columns import names_match
from tb_plugin.backend.analysis.event_search import NameTable, scan_events
from tb_plugin.backend.analysis.graph_captures import (
    ANY_KERNEL,
    COPY,
    MEMSET,
    CapturedGraph,
    find_capture_files,
    read_graphs,
)
from tb_plugin.backend.analysis.graph_matching import GraphFit, ReplayedWork, best_fits, choose
from tb_plugin.backend.files.location import AnyPath
from tb_plugin.backend.model.errors import TraceError
from tb_plugin.backend.model.kernel_classes import MATRIX_CLASSES, Classifier
from tb_plugin.backend.model.notes import Note, info, warning
from tb_plugin.backend.model.serving import parse_batch
from tb_plugin.backend.model.trace import GPU_WORK, Kind
from tb_plugin.backend.model.wording import format_count, format_duration
from tb_plugin.backend.store.cache import Cache, cache_key
from tb_plugin.backend.store.memory_cache import RESULTS
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import NO_ROW, Ints
from tb_plugin.sampler.take import take

GRAPH_LAUNCH = re.compile("GraphLaunch")
# How a graph runs its copies and memsets, on ROCm and on CUDA.
_COPY_KERNEL = re.compile(r"^(__amd_rocclr_copyBuffer|memcpy(32|128)(_post)?$)")
_MEMSET_KERNEL = re.compile(r"^(__amd_rocclr_fillBuffer|memset32$)")

_NO_CAPTURE = (
    "CUDA graphs replay {} of GPU work, which has no operators or shapes. To get them, also "
    "profile the graphs' capture with record_shapes=True, and put that trace in a folder "
    "capture_traces beside this one. In vLLM set capture_torch_profiler in --profiler-config. In "
    "SGLang pass --enable-profile-cuda-graph and set SGLANG_GRAPH_BATCH_CAPTURE=1."
)
_MATCHED = (
    "{} of GPU work replayed by CUDA graphs has its operators from {}. Those operators take no "
    "host time in a replay."
)
_UNMATCHED = (
    "{} of replayed GPU work has no operator: its kernels' names, order or batch size fit no "
    "captured graph, or fit several."
)
_UNNAMED = (
    "The capture trace does not name its kernels, so they are matched by their number and order, "
    "and checked against their operators."
)


class ReplayedKernels(NamedTuple):
    """The GPU work that one capture trace explains. Only `work` has rows of the profiled trace."""

    path: AnyPath
    work: Ints
    launch: Ints  # the captured call
    operator: Ints  # the innermost one around that call and within the graph, or NO_ROW
    begin_ns: Ints  # of its graph's capture; what began sooner is no part of the graph


class WorkSource(NamedTuple):
    """Some GPU work, and the trace that holds its operators: its own, or a capture trace."""

    trace: StoredTrace
    at: Ints  # positions among the work that was asked about
    operator: Ints  # for each, the innermost one as a row of `trace`, or NO_ROW
    begin_ns: Ints | None = None  # as in ReplayedKernels; None for the profiled trace


@dataclass(frozen=True)
class GraphReplays:
    """What capture traces add to one trace. It keeps no trace open."""

    cache: Cache
    parts: list[ReplayedKernels] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    version: tuple[str, ...] = ()  # changes with the files that it is made from

    @property
    def warnings(self) -> list[Note]:
        return [note for note in self.notes if note.severity == "warning"]

    def sources(self, trace: StoredTrace, work: Ints) -> Iterator[WorkSource]:
        """Splits rows of GPU work by where their operators are. The trace's own come last."""
        is_own = np.ones(len(work), bool)
        for part in self.parts:
            place = np.minimum(np.searchsorted(part.work, work), len(part.work) - 1)
            at = np.flatnonzero((part.work[place] == work) & (part.operator[place] != NO_ROW))
            if len(at):
                is_own[at], place = False, place[at]
                capture = self.cache.open(part.path)
                yield WorkSource(capture, at, part.operator[place], part.begin_ns[place])
        at = np.arange(len(work), dtype=np.int32)
        if not is_own.all():
            at, work = at[is_own], work[is_own]
        yield WorkSource(trace, at, take(trace.events.parent, work))


def find_replays(trace: StoredTrace | None, cache: Cache, path: AnyPath) -> GraphReplays:
    """Matches the trace's graph launches with the graphs captured in it or in the traces beside it.

    Indexes those traces if need be. A trace with no graph launch costs one pass over its launches.
    Without `trace`, it is opened only if that has not been done for it yet, or if it has graphs.
    """
    keys, unread = {path: cache_key(path)}, []
    work = RESULTS.get(("replayed", keys[path]), lambda: _replayed_work(trace or cache.open(path)))
    if not len(work):
        return GraphReplays(cache)
    opened = trace or cache.open(path)
    for file in find_capture_files(path, opened.facts.rank):
        try:
            keys[file] = cache_key(file)
            cache.open(file)
        except TraceError as error:
            keys.pop(file, None)
            unread.append(warning("capture_unreadable", f"A capture trace is left out: {error}"))

    def match() -> tuple[list[ReplayedKernels], list[Note]]:
        graphs = [graph for file in keys for graph in read_graphs(cache.open(file), file)]
        parts = _attribute(opened, work, graphs, cache)
        return parts, list(_describe(opened, work, graphs, parts))

    parts, notes = RESULTS.get(("graph replays", path), match, version=tuple(keys.items()))
    return GraphReplays(cache, parts, unread + notes, tuple(keys.values()))


def _replayed_work(trace: StoredTrace) -> Ints:
    names, found = NameTable.testing(trace, GRAPH_LAUNCH.search), [np.empty(0, np.int64)]
    for work in () if names.rules_out_all() else scan_events(trace, GPU_WORK):
        launch = take(trace.events.launch, work)
        found.append(work[(launch != NO_ROW) & names.passes(launch)])
    return np.concatenate(found)


def _attribute(
    trace: StoredTrace, work: Ints, graphs: list[CapturedGraph], cache: Cache
) -> list[ReplayedKernels]:
    graph, launch = _match(trace, work, graphs, cache)
    begin_ns = np.array([each.begin_ns for each in graphs], np.int64)
    parts = []
    for file in dict.fromkeys(each.path for each in graphs):
        is_in_file = np.array([*(each.path == file for each in graphs), False])
        if len(at := np.flatnonzero(is_in_file[graph])):
            captured = cache.open(file).events
            operator = captured.parent[launch[at]]
            operator[captured.start_ns[operator] < begin_ns[graph[at]]] = NO_ROW
            parts.append(ReplayedKernels(file, work[at], launch[at], operator, begin_ns[graph[at]]))
    return parts


def _match(
    trace: StoredTrace, work: Ints, graphs: list[CapturedGraph], cache: Cache
) -> tuple[Ints, Ints]:
    """For each row of replayed work, its graph and its captured call; or NO_ROW in both.

    The loop is over replays, and equal ones are compared with the graphs once.
    """
    events = trace.events
    graph_of, launch_of = np.full((2, len(work)), NO_ROW)
    if not graphs:
        return graph_of, launch_of
    launch = events.launch[work]
    order = np.lexsort((work, events.start_ns[work], launch, events.start_ns[launch]))
    bounds = np.flatnonzero(np.diff(launch[order], prepend=NO_ROW, append=NO_ROW)).tolist()
    names, streams = events.name[work[order]], events.thread[work[order]]
    known: dict[tuple[bytes, bytes, int | None], list[GraphFit]] = {}
    sizes: dict[int, int | None] = {}
    previous = None
    for first, stop in pairwise(bounds):
        at = order[first:stop]
        if (holder := int(events.parent[launch[at[0]]])) not in sizes:
            sizes[holder] = _batch_size(trace, holder)
        key = names[first:stop].tobytes(), streams[first:stop].tobytes(), sizes[holder]
        if key not in known:
            replay = ReplayedWork(_nodes(trace, work[at]), tuple(streams[first:stop].tolist()))
            fits = best_fits(replay, sizes[holder], graphs)
            known[key] = [fit for fit in fits if _suits(replay, graphs[fit.graph], cache)]
        fit = choose(known[key], graphs, previous)
        previous = fit.graph if fit else None
        if fit:
            at, node = at[fit.node != NO_ROW], fit.node[fit.node != NO_ROW]
            graph_of[at], launch_of[at] = fit.graph, graphs[fit.graph].launch[node]
    return graph_of, launch_of


def _nodes(trace: StoredTrace, rows: Ints) -> tuple[str, ...]:
    kind = trace.events.kind[rows]
    names = np.array(trace.strings(trace.events.name[rows]), object)
    names[(kind == Kind.COPY) | names_match(trace, rows, _COPY_KERNEL)] = COPY
    names[(kind == Kind.MEMSET) | names_match(trace, rows, _MEMSET_KERNEL)] = MEMSET
    return tuple(names)


def _batch_size(trace: StoredTrace, row: int) -> int | None:
    """What the serving step around a row sizes its graph by: requests in SGLang, else tokens."""
    while row != NO_ROW:
        name = trace.string(int(trace.events.name[row]))
        if (batch := parse_batch(name)).requests is not None:
            by_requests = name.startswith("step[") and batch.phase == "decode"
            return batch.requests if by_requests else batch.tokens
        row = int(trace.events.parent[row])
    return None


def _suits(replay: ReplayedWork, graph: CapturedGraph, cache: Cache) -> bool:
    """Whether a graph whose kernels have no names has operators that could launch the replay's.

    Inductor's operator has its kernel's name, and a GEMM or attention runs a kernel of its class.
    """
    if ANY_KERNEL not in graph.nodes:
        return True
    capture, classifier = cache.open(graph.path), Classifier()
    kernels_of: dict[int, list[str]] = {}
    for row, kernel in zip(capture.events.parent[graph.launch].tolist(), replay.nodes, strict=True):
        kernels_of.setdefault(row, []).append(kernel)
    kernels_of.pop(NO_ROW, None)
    operators = capture.strings(capture.events.name[list(kernels_of)])
    for operator, kernels in set(zip(operators, map(tuple, kernels_of.values()), strict=True)):
        if operator.startswith("triton_") and operator not in kernels:
            return False
        is_matrix = (
            operator.startswith("aten::") and classifier.of_operator(operator) in MATRIX_CLASSES
        )
        if is_matrix and {*map(classifier.of_kernel, kernels)}.isdisjoint(
            [*MATRIX_CLASSES, "other"]
        ):
            return False
    return True


def _describe(
    trace: StoredTrace, work: Ints, graphs: list[CapturedGraph], parts: list[ReplayedKernels]
) -> Iterator[Note]:
    duration_ns = trace.events.duration_ns
    total_ns = int(duration_ns[work].sum())
    if not graphs:
        yield info("no_capture_trace", _NO_CAPTURE.format(format_duration(total_ns)))
        return
    matched_ns = sum(int(duration_ns[part.work].sum()) for part in parts)
    if parts:
        files = format_count(len(parts), "capture trace")
        yield info("graphs_attributed", _MATCHED.format(format_duration(matched_ns), files))
        if any(ANY_KERNEL in graph.nodes for graph in graphs):
            yield info("graphs_matched_by_order", _UNNAMED)
    if sum(len(part.work) for part in parts) < len(work):
        yield warning("graphs_unmatched", _UNMATCHED.format(format_duration(total_ns - matched_ns)))
