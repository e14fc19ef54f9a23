"""What is matched, and what comes of it."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path

from tb_plugin.backend.analysis.collective_args import Description
from tb_plugin.backend.analysis.columns import optional
from tb_plugin.backend.discovery import worker_name
from tb_plugin.backend.views.run import Run, RunTrace

SAME_JOB_NS = 600 * 10**9  # far more than the clocks of a cluster disagree


@dataclass(eq=False, slots=True)
class Call:
    """One collective on one rank. `Collectives` says what the fields mean."""

    trace: RunTrace
    position: int
    what: Description
    event: int
    process: int
    start_ns: int
    duration_ns: int
    step: int | None
    after_step: int | None
    seq: int | None
    match: "Match | None" = field(default=None, repr=False)


@dataclass(eq=False, slots=True)
class Match:
    """One collective on several ranks."""

    method: str  # "seq", or "order" where it is inferred
    calls: list[Call]
    last: Call  # the shortest: it found the others waiting
    transfer_ns: int
    wait_ns: int  # summed over the others

    @classmethod
    def join(cls, calls: list[Call], method: str) -> "Match":
        durations_ns = [call.duration_ns for call in calls]
        transfer_ns = min(durations_ns)
        last = calls[durations_ns.index(transfer_ns)]
        match = cls(method, calls, last, transfer_ns, sum(durations_ns) - len(calls) * transfer_ns)
        for call in calls:
            call.match = match
        return match


class Span:
    """One trace of a worker."""

    def __init__(self, trace: RunTrace) -> None:
        summary = trace.summary()
        found, steps, origin_ns = summary.collectives, summary.steps, trace.facts.origin_ns
        self.trace = trace
        self.calls = list(
            map(
                Call,
                repeat(trace),
                range(len(found.event)),
                map(found.descriptions.__getitem__, found.description.tolist()),
                found.event.tolist(),
                found.process.tolist(),
                found.start_ns.tolist(),
                found.duration_ns.tolist(),
                optional(found.step),
                optional(found.after_step),
                optional(found.seq),
            )
        )
        self.streams = sorted(
            {what.stream for what in found.descriptions if what.stream is not None},
            key=lambda stream: (len(stream), stream),
        )
        windows = zip(steps.start_ns.tolist(), steps.end_ns.tolist(), strict=True)
        # Each step's start and end on the wall clock, by its number.
        self.steps: dict[int, tuple[int, int]] = {
            number: (origin_ns + start_ns, origin_ns + end_ns)
            for number, (start_ns, end_ns) in zip(steps.number.tolist(), windows, strict=True)
        }


Worker = list[Span]  # one rank's traces, in time order


@dataclass
class Job:
    """Workers that may have communicated with each other."""

    folder: Path
    workers: list[Worker]
    matches: list[Match] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def spans(self) -> list[Span]:
        return [span for worker in self.workers for span in worker]

    @property
    def calls(self) -> list[Call]:
        return [call for span in self.spans for call in span.calls]

    @property
    def world_size(self) -> int:
        """0 where no trace says."""
        return max(span.trace.facts.world_size or 0 for span in self.spans)


def find_jobs(run: Run) -> list[Job]:
    """A folder is a job, unless the folders merely share out one job's ranks."""
    folders: dict[Path, list[RunTrace]] = defaultdict(list)
    for trace in run.by_rank():
        folders[trace.path.parent].append(trace)
    if len(folders) > 1 and _share_one_job(list(folders.values())):
        return [Job(min(folders), _workers(run.by_rank()))]
    return [Job(folder, _workers(traces)) for folder, traces in sorted(folders.items())]


def _share_one_job(folders: list[list[RunTrace]]) -> bool:
    ranks = [rank for traces in folders for rank in {trace.facts.rank for trace in traces}]
    sizes = {trace.facts.world_size for traces in folders for trace in traces}
    starts_ns = [min(trace.facts.origin_ns for trace in traces) for traces in folders]
    is_shared_out = None not in ranks and len(set(ranks)) == len(ranks) and len(sizes) == 1
    return is_shared_out and max(starts_ns) - min(starts_ns) < SAME_JOB_NS


def _workers(traces: list[RunTrace]) -> list[Worker]:
    workers: dict[Hashable, Worker] = defaultdict(list)
    for trace in traces:
        rank = trace.facts.rank
        workers[worker_name(trace.path) if rank is None else rank].append(Span(trace))
    return [sorted(spans, key=lambda s: s.trace.facts.origin_ns) for spans in workers.values()]
