"""Chooses the method, sums up the result, and keeps it in the cache."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from tb_plugin.backend.analysis.columns import processes_of
from tb_plugin.backend.errors import TraceError
from tb_plugin.backend.linking.by_id import link_by_id
from tb_plugin.backend.linking.by_order import link_by_order
from tb_plugin.backend.linking.durations import measure
from tb_plugin.backend.linking.pairs import Pairs
from tb_plugin.backend.linking.repeats import find_spread
from tb_plugin.backend.linking.result import (
    Coverage,
    Kernels,
    Linked,
    Method,
    MismatchError,
    NodeLinks,
    Reason,
)
from tb_plugin.backend.linking.sides import Sides, read_sides
from tb_plugin.backend.model import GPU_WORK, is_kind
from tb_plugin.backend.store.cache import Cache, OnProgress
from tb_plugin.backend.store.container import ContainerWriter
from tb_plugin.backend.store.execution_trace import ET_VERSION, StoredEt, open_et
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import Array

# Raise this whenever the same files would be linked differently.
LINK_VERSION = 7

_NOTABLE_OVERHEAD = 1.1
_SHORTEST_TIMED_NS = 5000  # whole microseconds say little of anything shorter


class PairError(TraceError):
    """Both files can be read, but they do not belong together."""


def link(
    et_path: Path,
    trace_path: Path,
    cache: Cache,
    *,
    annotation: str | None = None,
    exact: bool = False,
    on_progress: OnProgress = lambda fraction: None,
) -> Linked:
    """Works once for each pair of files and options. A refusal is remembered too."""
    et = open_et(et_path, cache, lambda read: on_progress(0.8 * read))
    trace = cache.open(trace_path)

    def write(out: ContainerWriter) -> None:
        try:
            links, kernels, coverage = _link(et, trace, annotation, exact)
        except MismatchError as error:
            out.add_document("refusal", str(error))
            return
        out.add_table("links", links)
        out.add_table("kernels", kernels)
        out.add_document("coverage", asdict(coverage))
        out.add_document("refusal", None)

    what = f"links {ET_VERSION} {LINK_VERSION} {exact} {annotation or ''}"
    kept = cache.derive(what, [et_path, trace_path], write)
    if refusal := kept.document("refusal"):
        raise PairError(et_path, f"cannot be linked to {trace_path}: {refusal}")
    coverage = Coverage(**kept.document("coverage"))
    return Linked(et, kept.table("links", NodeLinks), kept.table("kernels", Kernels), coverage)


def _link(
    et: StoredEt, trace: StoredTrace, annotation: str | None, exact: bool
) -> tuple[NodeLinks, Kernels, Coverage]:
    sides = read_sides(et, trace)
    if not sides.is_same_process:
        _check_other_process(et, trace, sides, exact)
    pairs = _pair(sides, len(et.nodes.id), annotation, exact)
    is_known = np.zeros(len(sides.names), bool)
    for thread in sides.trace:
        is_known[thread.name] = True
    for thread in sides.et:
        is_absent = ~is_known[thread.name] & (pairs.reason[thread.row] != Reason.OUTSIDE)
        pairs.reason[thread.row[is_absent]] = Reason.NAME_ABSENT
    links, kernels = measure(et.nodes, trace.events, pairs, find_spread(sides, pairs.event))
    overhead = _overhead(links)
    coverage = Coverage(
        operators=int(et.nodes.is_operator.sum()),
        linked=pairs.linked,
        by_method=_count(links.method, Method),
        by_reason=_count(links.reason, Reason),
        edit_distance=pairs.edit_distance,
        iterations=1 + int(links.others.max()),
        chosen_by=pairs.chosen_by,
        is_same_process=sides.is_same_process,
        overhead=overhead,
        warnings=[*et.facts.warnings, *_warnings(et, sides, pairs, overhead)],
    )
    return links, kernels, coverage


def _check_other_process(et: StoredEt, trace: StoredTrace, sides: Sides, exact: bool) -> None:
    ranks = et.facts.rank, trace.facts.rank
    if None not in ranks and ranks[0] != ranks[1]:
        raise MismatchError(f"the execution trace is of rank {ranks[0]}, the trace of {ranks[1]}")
    work = np.flatnonzero(is_kind(trace.events.kind, GPU_WORK))
    gpus = [trace.processes[at].pid for at in np.unique(processes_of(trace, work))]
    is_elsewhere = et.facts.gpus and gpus and set(gpus).isdisjoint(map(str, et.facts.gpus))
    if is_elsewhere and trace.facts.rank is not None and ranks[0] is None:
        raise MismatchError(
            f"they are of different ranks: {_processes(et, sides)}; and the first uses GPU "
            f"{et.facts.gpus[0]}, the second GPU {gpus[0]}"
        )
    if exact:
        raise MismatchError(f"no exact match: {_processes(et, sides)}")


def _pair(sides: Sides, nodes: int, annotation: str | None, exact: bool) -> Pairs:
    by_id = link_by_id(sides, nodes)
    if by_id and 2 * by_id.linked >= sum(map(len, sides.et)):
        return by_id
    try:
        by_order = link_by_order(sides, nodes, annotation, exact)
    except MismatchError:
        if by_id and by_id.linked:
            return by_id
        raise
    # A few shared ids may be only the edge of a recording that the trace otherwise missed.
    if by_id and 2 * by_id.linked >= by_order.linked:
        return by_id
    by_order.warnings += by_id.warnings if by_id else []
    return by_order


def _count(column: Array, kinds: type[Method] | type[Reason]) -> dict[str, int]:
    counts = np.bincount(column, minlength=len(kinds))
    return {kind.label: int(counts[kind]) for kind in kinds if kind.label and counts[kind]}


def _overhead(links: NodeLinks) -> float | None:
    """The median over the operators, so that one wait for data does not decide it."""
    is_counted = links.median_ns >= _SHORTEST_TIMED_NS
    ratios = links.host_total_ns[is_counted] / links.median_ns[is_counted]
    return float(np.median(ratios)) if len(ratios) else None


def _warnings(et: StoredEt, sides: Sides, pairs: Pairs, overhead: float | None) -> Iterator[str]:
    if not sides.is_same_process:
        yield f"These are the times of another run or rank: {_processes(et, sides)}."
    yield from pairs.warnings
    if overhead and overhead >= _NOTABLE_OVERHEAD:
        yield (
            f"Host times in the linked iteration are typically {overhead:.1f} times those of the "
            "others. The execution trace's observer adds overhead to the iteration that it "
            "records, so the medians are nearer to the usual times."
        )


def _processes(et: StoredEt, sides: Sides) -> str:
    pids = ", ".join(sides.trace_pids[:4])
    return f"the execution trace is of process {et.facts.pid}, the trace of {pids}"
