"""The graph of a job: one for each capture, over all its ranks."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from tb_plugin.backend.analysis.breakdown import break_down_for_means
from tb_plugin.backend.analysis.lost_records import find_lost_launches
from tb_plugin.backend.files.location import AnyPath
from tb_plugin.backend.model.notes import Note, info, warning
from tb_plugin.backend.model.wording import format_count, format_duration, format_share
from tb_plugin.backend.replay.graph import Certainty, Graph, GraphBuilder
from tb_plugin.backend.replay.joins import JoinFinder
from tb_plugin.backend.replay.trace_graph import StepWindows, TraceGraph, add_trace
from tb_plugin.backend.runs.job import find_jobs
from tb_plugin.backend.runs.run import Run
from tb_plugin.backend.runs.scope import Scope, scopes_of
from tb_plugin.backend.store.cache import cache_key
from tb_plugin.backend.store.memory_cache import RESULTS
from tb_plugin.sampler.arrays import Ints, prefix_sums

MAX_SLICES = 20_000_000  # over all traces; a replay takes about 120 bytes for each
_ENOUGH_SLICES, _ENOUGH_STEPS = 4_000_000, 16  # more steps than both would add little but time
_ALL_TIME_NS = 2**62
_NOTABLE_SHARE, _NOTABLE_OVERRUN = 0.1, 1.25
_Capture = list[tuple[Scope, StepWindows]]
_DROPPED = {
    "early_work": "The replay ignores {}, where the work starts well before it is launched.",
    "impossible_wait": "The replay ignores {}, where the waiting work starts too early for it.",
    "cycle": "The replay ignores {} to break a cycle, such as wrongly matched collectives make.",
}


@dataclass(frozen=True)
class CaptureGraph:
    graph: Graph
    traces: list[TraceGraph]

    def longest(self, shift_ns: Ints) -> tuple[TraceGraph, int, int]:
        """The trace whose steps take longest, the node that ends them, and how long they take."""
        spans = [self._span(each, shift_ns) for each in self.traces]
        at = max(range(len(spans)), key=lambda at: spans[at][1] / len(self.traces[at].step_number))
        return self.traces[at], *spans[at]

    def unexplained_ns(self) -> tuple[int, int]:
        """How much of the measured critical path has no cause in the trace, and its length."""
        graph = self.graph
        shift_ns, via = graph.shifts(
            -graph.slack_ns, graph.certainty == Certainty.SURE, graph.floor_ns
        )
        _, last, span_ns = self.longest(shift_ns)
        edges = graph.edges_to(via, last)[::-1]
        within_ns = np.diff(np.minimum(prefix_sums(graph.weight_ns[edges]), span_ns))
        return int(within_ns[graph.is_unexplained(edges)].sum()), span_ns

    def _span(self, trace: TraceGraph, shift_ns: Ints) -> tuple[int, int]:
        nodes = np.append(trace.ends, trace.start)
        time_ns = self.graph.time_ns[nodes] + shift_ns[nodes]
        span_ns = int(time_ns.max() - time_ns[-1]) - trace.skipped.total_ns
        return int(nodes[time_ns.argmax()]), max(0, span_ns)


@dataclass(frozen=True)
class JobGraph:
    """`notes` say what the graph leaves out or had to infer."""

    captures: list[CaptureGraph]
    notes: list[Note]

    @cached_property
    def has_steps(self) -> bool:
        return any(each.traces[0].step_number[0] >= 0 for each in self.captures)

    @cached_property
    def ranks(self) -> set[int]:
        return {rank for each in self.captures for part in each.traces for rank in part.ranks}


def job_graphs(run: Run) -> list[JobGraph]:
    """A graph for each of the run's jobs that has host or GPU work in the run's scope."""
    scopes = {scope.trace.path: scope for scope in scopes_of(run)}
    graphs = []
    for job in find_jobs(run):
        captures = [
            chosen
            for capture in job.captures
            if (chosen := [scopes[each.path] for each in capture.traces if each.path in scopes])
        ]
        if captures:
            lossy = {
                gap.trace.path for gap in job.gaps if gap.trace and gap.kind == "gpu_records_lost"
            }
            graphs.append(_remembered(run, captures, lossy))
    return [graph for graph in graphs if graph.captures]


def _remembered(run: Run, captures: list[list[Scope]], lossy: set[AnyPath]) -> JobGraph:
    windows = [
        [(scope, _windows(scope)) for scope in each if _has_work(scope)] for each in captures
    ]
    recorded = _count_steps(windows)
    windows = _whole_steps([each for each in windows if each], lossy)
    notes = []
    if (kept := _count_steps(windows)) < recorded:
        text = (
            f"The replay uses {kept:,} of {format_count(recorded, 'step')}, because some rank "
            "lacks the others or their GPU records."
        )
        notes.append(info("steps_left_out", text))
    if (ranks := _ranks_that_fit(windows)) < (all_ranks := max(map(len, windows), default=0)):
        windows = [each[:ranks] for each in windows]
        text = (
            "Even one step of this job is too large to replay on all ranks, so this is from the "
            f"first {ranks:,} of its {all_ranks:,} traces."
        )
        notes.append(warning("sampled_ranks", text))
    traces = [scope.trace for each in windows for scope, _ in each]
    known = run.cache.known_keys
    version = (
        recorded,
        all_ranks,
        *(known.get(trace.path) or cache_key(trace.path) for trace in traces),
        *(b"".join(map(np.ndarray.tobytes, steps[:4])) for each in windows for _, steps in each),
    )
    key = "graph", run.cache.folder, *(trace.path for trace in traces)
    return RESULTS.get(
        key, lambda: _build(replace(run, traces=traces), windows, notes), version=version
    )


def _ranks_that_fit(captures: list[_Capture]) -> int:
    """Of how many of each capture's traces one step fits in MAX_SLICES. At least one."""
    slices = np.zeros(max(map(len, captures), default=0))
    for capture in captures:
        slices[: len(capture)] += [
            scope.trace.facts.slices / max(1, len(scope.all_steps.number)) for scope, _ in capture
        ]
    return max(1, int(np.count_nonzero(np.cumsum(slices) <= MAX_SLICES)))


def _count_steps(captures: list[_Capture]) -> int:
    return sum(max((len(steps.number) for _, steps in each), default=0) for each in captures)


def _whole_steps(captures: list[_Capture], lossy: set[AnyPath]) -> list[_Capture]:
    """Keeps the captures and steps that all the ranks have, if there are any.

    In the others, waiting for the rank that is missing would pass for transfer. `lossy` are the
    traces whose GPU records stop early.
    """
    scopes = [scope for each in captures for scope, _ in each]
    if not any(len(scope.trace.summary().collectives.event) for scope in scopes):
        return captures
    ranks, kept = max(map(len, captures)), []
    for capture in (each for each in captures if len(each) == ranks):
        numbers = [
            _with_all_work(scope, steps) if scope.trace.path in lossy else steps.number
            for scope, steps in capture
        ]
        shared = reduce(np.intersect1d, numbers)
        is_cut = len(shared) and any(len(steps.number) > len(shared) for _, steps in capture)
        kept.append(
            [(scope, steps.only(np.isin(steps.number, shared))) for scope, steps in capture]
            if is_cut
            else capture
        )
    return kept


def _with_all_work(scope: Scope, steps: StepWindows) -> Ints:
    """The numbers of the steps in which each launch has its kernel."""
    trace = scope.trace.open()
    lost_ns = np.sort(trace.events.start_ns[find_lost_launches(trace)])
    is_whole = np.searchsorted(lost_ns, steps.start_ns) == np.searchsorted(lost_ns, steps.end_ns)
    return np.compress(is_whole, steps.number)


def _has_work(scope: Scope) -> bool:
    summary = scope.trace.summary()
    return summary.has_compute and bool(summary.devices) and scope.end_ns > scope.start_ns


def _windows(scope: Scope) -> StepWindows:
    """The steps that the Overview takes its means over."""
    found = break_down_for_means(scope, scope.trace.summary())
    steps = found.steps.only(found.is_full)
    is_open = scope.is_whole and not found.has_steps
    is_on_gpu = bool((steps.start_ns != steps.host_start_ns).any())
    windows_ns = steps.host_start_ns, steps.host_end_ns
    others = scope.all_steps.only(~scope.has_step & scope.is_of_steps)
    others_ns = others.host_start_ns, others.end_ns
    return StepWindows(steps.number, steps.event, *windows_ns, is_open, is_on_gpu, *others_ns)


def _steps_to_replay(steps: int, job_slices: int) -> int:
    def within(slices: int) -> int:
        return steps * slices // max(slices, job_slices)

    return max(1, min(within(MAX_SLICES), max(_ENOUGH_STEPS, within(_ENOUGH_SLICES))))


def _build(run: Run, captures: list[_Capture], notes: list[Note]) -> JobGraph:
    slices = sum(trace.facts.slices for trace in run.traces)
    built, dropped, kept_steps, all_steps = [], Counter[str](), 0, 0
    finder = JoinFinder(run)
    for capture in captures:
        graph, traces = GraphBuilder(), []
        all_joins = finder.add(graph, [scope.trace for scope, _ in capture])
        for (scope, steps), joins in zip(capture, all_joins, strict=True):
            count, until_ns = _steps_to_replay(len(steps.number), slices), _ALL_TIME_NS
            kept_steps, all_steps = kept_steps + count, all_steps + len(steps.number)
            if count < len(steps.number):
                steps = steps.only(slice(count))
                until_ns = int(steps.end_ns.max())
            ranks = finder.member_ranks(scope.trace)
            traces.append(add_trace(graph, scope.trace, steps, joins, ranks, until_ns))
        built.append(CaptureGraph(graph.finish(), traces))
        dropped += graph.dropped
    notes += [
        warning(code, _DROPPED[code].format(format_count(count, "edge")))
        for code, count in dropped.items()
    ]
    if kept_steps < all_steps:
        first = format_share(kept_steps, all_steps)
        text = f"The job is too large to replay whole, so this is from the first {first} of steps."
        notes.append(warning("sampled_steps", text))
    unexplained_ns, span_ns = np.sum([each.unexplained_ns() for each in built] or [(0, 0)], axis=0)
    if unexplained_ns > _NOTABLE_SHARE * span_ns:
        text = (
            f"For {format_share(unexplained_ns, span_ns)} of the critical path the trace shows no "
            "cause, as when the GPU is still running work from before profiling began. A replay "
            "keeps that time as it is, so a real gain may be larger."
        )
        notes.append(warning("unexplained_path", text))
    notes += _overrun([scope for each in captures for scope, _ in each], built)
    return JobGraph(built, notes + _limits([each for capture in built for each in capture.traces]))


def _overrun(scopes: list[Scope], captures: list[CaptureGraph]) -> list[Note]:
    """Says why a replay's time is well above that of the steps or the range on the Overview."""
    spans = [each.longest(np.zeros(len(each.graph.time_ns), np.int8)) for each in captures]
    scope_of = {scope.trace.path: scope for scope in scopes}
    replayed_ns = own_ns = 0.0
    for part, _, span_ns in spans:
        found = break_down_for_means(scope_of[part.trace.path], part.trace.summary())
        replayed_ns += span_ns / len(part.step_number) / len(spans)
        own_ns += float(np.mean(found.span_ns[found.is_full])) / len(spans)
    if replayed_ns <= _NOTABLE_OVERRUN * own_ns:
        return []
    own, replayed = format_duration(own_ns), format_duration(replayed_ns)
    if scopes[0].is_range:
        text = (
            f"The range lasts {own}, but the replay counts {replayed}: it goes on until all the "
            "work that was launched in the range is done."
        )
    else:
        text = (
            f"A step itself lasts {own}, but the replay counts {replayed}: it includes the time "
            "between steps, and goes on until all the work that they launched is done."
        )
    return [info("longer_than_scope", text)]


def _limits(traces: list[TraceGraph]) -> list[Note]:
    notes = []
    if partial := sum(len(each.partial_comm) for each in traces):
        notes.append(
            warning(
                "untraced_ranks",
                f"{format_count(partial, 'collective')} could not be matched on every rank. "
                "Waiting for a rank without a trace cannot be told from transfer, which widens "
                "the range.",
            )
        )
    if inferred := sum(each.inferred_waits for each in traces):
        notes.append(
            info(
                "inferred_waits",
                f"{format_count(inferred, 'wait')} between streams had to be inferred. A trace "
                "with cuda_sync events, as tb_plugin.record.profile writes, names them exactly.",
            )
        )
    return notes
