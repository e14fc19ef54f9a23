"""The changes that a user can ask about: `KIND:REGEX=FACTOR[@RANK]`, and the questions by name."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

import numpy as np
import re2

from tb_plugin.backend.analysis.event_search import NameTable, find_events, scan_events
from tb_plugin.backend.analysis.graph_replays import find_replays
from tb_plugin.backend.analysis.judged_time import time_with_work
from tb_plugin.backend.analysis.lost_records import LONGEST_GAP_NS
from tb_plugin.backend.analysis.overlap import has_gpu
from tb_plugin.backend.analysis.parts import DATA_LOADER
from tb_plugin.backend.model.errors import OptionError
from tb_plugin.backend.model.trace import OPERATORS, Kind
from tb_plugin.backend.replay.effects import Apply, Change, Effects
from tb_plugin.backend.replay.graph import Edge
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import NO_ROW, Bools, Ints
from tb_plugin.sampler.forest import Forest, positions_in
from tb_plugin.sampler.interval_set import IntervalSet

MAX_FACTOR, MAX_CHANGES, MAX_PATTERN_CHARACTERS = 1000, 32, 10_000
STALL_NS = 1_000_000  # host time this long between two launches is more than the cost of launching

_CHANGE = re.compile(r"(?P<kind>\w+):(?P<pattern>.*)=(?P<factor>[^=@]*)(?:@(?P<rank>.*))?", re.S)
_RANK = re.compile(r"[0-9]{1,9}")
_EXAMPLE = "as in kernel:gemm=0.5, host:DataLoader=0@2 or free-network"
_HOST_SLICES = (*OPERATORS, Kind.RUNTIME_CALL, Kind.PYTHON_FRAME, Kind.OVERHEAD)
_Search = Callable[[str], object]


def simple(text: str, assumption: str, apply: Apply, rank: int | None = None) -> Change:
    """A change that treats each trace by itself."""
    return Change(text, assumption, lambda _: apply, rank)


def parse_changes(lines: str) -> list[Change]:
    """One change on each line. Raises OptionError."""
    texts = [line.strip() for line in lines.split("\n") if line.strip()]
    if len(texts) > MAX_CHANGES:
        raise OptionError(f"scale may be given at most {MAX_CHANGES} times")
    return [parse_change(text) for text in texts]


def parse_change(text: str) -> Change:
    name, has_rank, rank_text = text.partition("@")
    if name in QUESTIONS:
        question = QUESTIONS[name]
        return question._replace(text=text, rank=_rank(rank_text) if has_rank else None)
    if not (parts := _CHANGE.fullmatch(text)):
        raise OptionError(
            f"scale must be KIND:REGEX=FACTOR[@RANK] or one of {', '.join(QUESTIONS)}, {_EXAMPLE}"
        )
    if parts["kind"] not in _KINDS:
        raise OptionError(f"The kind in a scale must be one of {', '.join(_KINDS)}, {_EXAMPLE}")
    scale, subject = _KINDS[parts["kind"]]
    factor, search = _factor(parts["factor"]), _search(parts["pattern"])
    rank = None if parts["rank"] is None else _rank(parts["rank"])
    where = "" if rank is None else f" on rank {rank}"
    how = "no time" if factor == 0 else f"{factor:g} times as long"
    assumption = f"{subject.format(repr(parts['pattern']))}{where} takes {how}."
    return simple(text, assumption, partial(scale, search, factor), rank)


def _factor(text: str) -> float:
    try:
        if 0 <= (factor := float(text)) <= MAX_FACTOR:
            return factor
    except ValueError:
        pass
    raise OptionError(
        f"The factor in a scale must be a number from 0 to {MAX_FACTOR:,}, {_EXAMPLE}"
    )


def _rank(text: str) -> int:
    if not _RANK.fullmatch(text):
        raise OptionError(f"The rank in a scale must be a whole number, {_EXAMPLE}")
    return int(text)


def _search(pattern: str) -> _Search:
    """RE2 takes time in proportion to the name, whatever the pattern."""
    if len(pattern) > MAX_PATTERN_CHARACTERS:
        raise OptionError(f"The pattern in a scale may have {MAX_PATTERN_CHARACTERS:,} characters")
    options = re2.Options()
    options.never_capture, options.log_errors = True, False
    try:
        compiled = re2.compile(pattern.encode(errors="replace"), options)
    except re2.error:
        raise OptionError(
            f"The pattern in a scale must be a regular expression, {_EXAMPLE}"
        ) from None
    return lambda name: compiled.search(name.encode())


def _are_named(trace: StoredTrace, rows: Ints, search: _Search) -> Bools:
    return NameTable.testing(trace, search).passes(rows)


def _scale_kernels(search: _Search, factor: float, effects: Effects) -> None:
    effects.scale_work(effects.work[_are_named(effects.trace, effects.work, search)], factor)


def _scale_operators(search: _Search, factor: float, effects: Effects) -> None:
    """Work that a CUDA graph replays is also within the operators that the graph captured."""
    trace, owner, work = effects.trace, effects.part.trace, effects.work
    is_found = _nearest_named(trace, trace.events.parent[work], search) != NO_ROW
    for source in find_replays(trace, owner.cache, owner.path).sources(trace, work):
        if source.begin_ns is not None:
            named = _nearest_named(source.trace, source.operator, search)
            is_in_graph = source.trace.events.start_ns[named] >= source.begin_ns
            is_found[source.at] |= (named != NO_ROW) & is_in_graph
    effects.scale_work(work[is_found], factor)


def _nearest_named(trace: StoredTrace, operators: Ints, search: _Search) -> Ints:
    """For each operator or NO_ROW, the innermost that matches among it and those around it."""
    events = trace.events
    last_ns = events.start_ns[operators[operators != NO_ROW]].max(initial=0)
    calls = find_events(trace, OPERATORS, before_ns=int(last_ns) + 1)
    nearest = Forest.among(calls, events.parent).nearest(_are_named(trace, calls, search))
    position = positions_in(calls, len(events.kind))[operators]
    named: Ints = np.append(calls, NO_ROW)[np.append(nearest, NO_ROW)[position]]
    return named


def _scale_collectives(search: _Search, factor: float, effects: Effects) -> None:
    found, rows = effects.part.trace.summary().collectives, effects.part.comm
    has_type = [bool(what.collective and search(what.collective)) for what in found.descriptions]
    of_type = found.event[np.array(has_type, bool)[found.description]]
    effects.scale_work(
        rows[_are_named(effects.trace, rows, search) | np.isin(rows, of_type)], factor
    )


def _scale_host(search: _Search, factor: float, effects: Effects) -> None:
    trace, names = effects.trace, NameTable.testing(effects.trace, search)
    parts = (effects.within(rows[names.passes(rows)]) for rows in scan_events(trace, _HOST_SLICES))
    effects.scale_host(IntervalSet.merge(*parts), factor)


def data_loading(effects: Effects) -> IntervalSet:
    return effects.remembered(
        "data loading", lambda: effects.within(find_events(effects.trace, OPERATORS, DATA_LOADER))
    )


def between_launches(effects: Effects, *, is_stall: bool) -> IntervalSet:
    """The host's time from one launch to the next, outside data loading: the long or the short."""

    def find() -> IntervalSet:
        loading, (_, start, end) = data_loading(effects), effects.host_edges
        is_chosen = (end - start - loading.within(start, end) >= STALL_NS) == is_stall
        return IntervalSet.union(start[is_chosen], end[is_chosen]).outside(loading)

    return effects.remembered(("between launches", is_stall), find)


def hide_collectives(effects: Effects, rows: Ints) -> None:
    """Nothing but other collectives waits for these."""
    is_wait = np.isin(effects.kind, (Edge.STREAM, Edge.STREAM_WAIT, Edge.HOST_WAIT))
    is_wait &= effects.is_of(effects.source, rows)
    effects.lift(is_wait & ~effects.is_of(effects.target, effects.part.comm))


def _remove_launches(effects: Effects) -> None:
    if len(effects.work):
        effects.scale_host(between_launches(effects, is_stall=False), 0)


def _remove_stalls(effects: Effects) -> None:
    """Without steps, the time before the first work and after the last is no stall."""
    summary = effects.part.trace.summary()
    if not has_gpu(summary.devices):
        return
    stalls = between_launches(effects, is_stall=True)
    if effects.part.is_whole_trace:
        threads = np.arange(len(effects.trace.threads))
        bounds = (effects.part.axis.key(threads, at_ns) for at_ns in time_with_work(summary))
        stalls = stalls.inside(IntervalSet.union(*bounds))
    effects.scale_host(stalls, 0)


def _close_gaps(effects: Effects) -> None:
    """Takes each gap off the kernel before it, which lets the next start just as much earlier."""
    is_work = effects.kind == Edge.WORK
    ends, duration_ns = effects.target[is_work], effects.weight_ns[is_work]
    is_gap = (effects.kind == Edge.STREAM) & (effects.weight_ns <= LONGEST_GAP_NS)
    _, before, gap = np.intersect1d(ends, effects.source[is_gap], return_indices=True)
    factor = 1 - effects.weight_ns[is_gap][gap] / np.maximum(duration_ns[before], 1)
    effects.scale_work(effects.work[before], factor)


def _level_ranks(each_trace: Callable[[], Iterator[Effects]]) -> Apply:
    """GPU work, data loading and other host time each shrink to their median over the ranks.

    Of two ranks the lower figure counts, so that the slower catches up in full.
    """

    def times_ns(effects: Effects) -> tuple[list[IntervalSet], list[float]]:
        loading, other = effects.host_time.split_by(data_loading(effects))
        work_ns = int(effects.weight_ns[effects.kind == Edge.WORK].sum())
        steps = len(effects.part.step_number)
        return [loading, other], [ns / steps for ns in (loading.total_ns, other.total_ns, work_ns)]

    by_part_ns = zip(*(times_ns(each)[1] for each in each_trace()), strict=True)
    medians_ns = [min(each_ns) if len(each_ns) == 2 else median(each_ns) for each_ns in by_part_ns]

    def apply(effects: Effects) -> None:
        stretches, own_ns = times_ns(effects)
        for at, (usual_ns, time_ns) in enumerate(zip(medians_ns, own_ns, strict=True)):
            if time_ns > usual_ns and at < len(stretches):
                effects.scale_host(stretches[at], usual_ns / time_ns)
            elif time_ns > usual_ns:
                effects.scale_work(effects.work, usual_ns / time_ns)

    return apply


_KINDS: dict[str, tuple[Callable[[_Search, float, Effects], None], str]] = {
    "kernel": (_scale_kernels, "GPU work that matches {}"),
    "op": (_scale_operators, "GPU work launched within an operator that matches {}"),
    "comm": (_scale_collectives, "The transfer of each collective that matches {}"),
    "host": (_scale_host, "Host code within a slice that matches {}"),
}
QUESTIONS = {
    change.text: change
    for change in (
        simple(
            "free-network",
            "Transfers take no time, but ranks still wait for each other.",
            lambda effects: effects.scale_work(effects.part.comm, 0),
        ),
        simple(
            "faster-network",
            "Every transfer takes half as long.",
            lambda effects: effects.scale_work(effects.part.comm, 0.5),
        ),
        simple(
            "perfect-overlap",
            "No compute waits for a collective, though collectives take as long as they do now.",
            lambda effects: hide_collectives(effects, effects.part.comm),
        ),
        simple(
            "cuda-graphs",
            "Launching costs the host nothing, as with CUDA graphs. Data loading and host work of "
            "1 ms or more between two launches stay.",
            _remove_launches,
        ),
        simple(
            "no-host-stalls",
            "Wherever the host takes 1 ms or more between two launches, it takes no time. Data "
            "loading stays.",
            _remove_stalls,
        ),
        simple(
            "no-kernel-gaps", "A queued kernel starts as soon as the last one ends.", _close_gaps
        ),
        simple(
            "no-data-loading",
            "Each batch is ready when the step asks for it.",
            lambda effects: effects.scale_host(data_loading(effects), 0),
        ),
        simple(
            "no-blocking-calls",
            "The host never waits for the GPU in a sync or a copy, and so can run ahead.",
            lambda effects: effects.lift(effects.kind == Edge.SYNC),
        ),
        Change(
            "median-rank",
            "No rank spends more on GPU work, data loading or host code than the median rank.",
            _level_ranks,
        ),
    )
}
