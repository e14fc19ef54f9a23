"""The figures from which findings are detected. They come from the traces' summaries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.analysis.breakdown import (
    Breakdown,
    break_down,
    parts_within,
    working_devices,
)
from tb_plugin.backend.analysis.event_search import scan_events
from tb_plugin.backend.analysis.judged_time import judged_time
from tb_plugin.backend.analysis.overlap import longest_intervals
from tb_plugin.backend.analysis.parts import Parts
from tb_plugin.backend.distributed.stragglers import find_stragglers
from tb_plugin.backend.findings.kernel_work import KernelWork
from tb_plugin.backend.model.trace import GPU_WORK, Kind
from tb_plugin.backend.model.wording import format_duration, format_share
from tb_plugin.backend.replay.changes import STALL_NS
from tb_plugin.backend.runs.job import Job
from tb_plugin.backend.runs.job_scopes import cut_paths
from tb_plugin.backend.runs.run import Run, RunTrace
from tb_plugin.backend.runs.scope import Scope
from tb_plugin.backend.runs.trace_notes import label_traces
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import Ints, prefix_sums
from tb_plugin.sampler.interval_set import IntervalSet
from tb_plugin.sampler.take import take


class Location(NamedTuple):
    """Where the timeline shows a finding."""

    trace: RunTrace
    start_ns: int
    end_ns: int
    event: int | None = None
    device: int | None = None
    rank: int | None = None  # where that is neither the trace's nor the device's


@dataclass(frozen=True)
class DeviceStats:
    """One device's figures, from its trace's summary alone. It keeps no file open."""

    scope: Scope
    label: str
    position: int  # among the summary's devices
    gpu: int | None
    breakdown: Breakdown
    window: IntervalSet  # the time that is judged
    lost_ns: dict[str, int]  # each part, and "stalls" and "launches", which make up "host"
    longest_exposed_ns: tuple[int, int]  # the start and end of that communication, in the scope

    def open(self) -> StoredTrace:
        return self.scope.trace.open()

    def parts(self) -> Parts:
        return self.scope.trace.summary().parts[self.position]

    def lost(self, part: str) -> IntervalSet:
        """The intervals behind one figure of `lost_ns`."""
        if part in Parts._fields:
            whole: IntervalSet = getattr(self.parts(), part)
            return whole.inside(self.window)
        return _host_waits(self.parts(), is_stall=part == "stalls").inside(self.window)

    def work(self, kinds: Sequence[Kind] = GPU_WORK, during: IntervalSet | None = None) -> Ints:
        """The rows of its GPU's work: all of it, or what starts in some time."""
        return np.concatenate([np.empty(0, np.int64), *self.scan_work(kinds, during)])

    def scan_work(
        self, kinds: Sequence[Kind] = GPU_WORK, during: IntervalSet | None = None
    ) -> Iterator[Ints]:
        """The rows of `work` a block at a time."""
        if self.gpu is None:
            return
        trace, process = self.open(), self.scope.trace.summary().devices[self.position].process
        is_own_thread = np.array([thread.process == process for thread in trace.threads])
        for rows in scan_events(trace, kinds, during=during):
            is_kept = take(is_own_thread, take(trace.events.thread, rows))
            yield rows if is_kept.all() else rows[is_kept]

    def kernel_durations_ns(self, start_ns: int, end_ns: int) -> Ints:
        during = self.window.inside(IntervalSet.between(start_ns, end_ns))
        return self.open().events.duration_ns[self.work([Kind.KERNEL], during)]

    def place(self, start_ns: int, end_ns: int, event: int | None = None) -> Location:
        event = None if event is None else int(event)
        return Location(self.scope.trace, int(start_ns), int(end_ns), event, self.gpu)

    @property
    def span_ns(self) -> int:
        return self.window.total_ns

    @property
    def start_ns(self) -> int:
        return int(self.window.start_ns[0]) if self.span_ns else 0

    @property
    def end_ns(self) -> int:
        return int(self.window.end_ns[-1]) if self.span_ns else 0

    @property
    def steps(self) -> int:
        """How many steps the judged time holds. Without steps, all of it counts as one."""
        return max(1, round(self.breakdown.is_full.sum() / self.breakdown.steps.concurrency))

    def per_step_ns(self, part: str) -> float:
        return self.lost_ns[part] / self.steps

    def share(self, part: str) -> float:
        return self.lost_ns[part] / max(1, self.span_ns)

    def format_loss(self, part: str) -> str:
        lost_ns = self.lost_ns[part]
        share = f"{format_share(lost_ns, self.span_ns)} of the time"
        if not self.scope.is_range and self.scope.step is None and self.steps > 1:
            share += f", {format_duration(self.per_step_ns(part))} a step"
        return f"{format_duration(lost_ns)} ({share})"


class RunStats:
    """What the rules are given: the figures of every working device of one job.

    A cut file may lack whole tracks, so none of its time is judged.
    """

    def __init__(self, run: Run, job: Job, scopes: list[Scope], *, is_quick: bool) -> None:
        """`scopes` are those of the job's traces. With `is_quick`, no kernel is judged."""
        self.is_quick = is_quick
        self.run = run = replace(run, traces=[scope.trace for scope in scopes])
        self.scopes, self.labels, self._cut = scopes, label_traces(job.traces), cut_paths(job)
        self.devices = [device for scope in self.scopes for device in self._devices_of(scope)]
        self.judged = [device for device in self.devices if device.span_ns]
        self.stragglers = list(find_stragglers(run, scopes))

    @cached_property
    def busiest(self) -> DeviceStats | None:
        """The GPU that computes the most."""
        gpus = (device for device in self.judged if device.gpu is not None)
        return max(gpus, key=lambda device: device.per_step_ns("compute"), default=None)

    @cached_property
    def kernels(self) -> KernelWork | None:
        """Of the busiest GPU alone, so that a job of any size opens one index for them."""
        if self.is_quick or not (device := self.busiest) or not device.lost_ns["compute"]:
            return None
        return KernelWork(self.run, device.scope.trace, device.position, device.window)

    def _devices_of(self, scope: Scope) -> Iterator[DeviceStats]:
        summary = scope.trace.summary()
        window, positions = judged_time(scope, summary), working_devices(summary)
        if scope.trace.path in self._cut:
            window = IntervalSet.merge()
        for position in positions:
            parts, label = summary.parts[position], self.labels[scope.trace.path]
            gpu = summary.devices[position].number if summary.devices else None
            if len(positions) > 1:
                label = f"GPU {gpu}" if len(self.scopes) == 1 else f"GPU {gpu} of {label}"
            found = parts_within([parts], window.start_ns, window.end_ns)
            lost_ns = {name: int(part_ns.sum()) for name, part_ns in found.items()}
            stalls = _host_waits(parts, is_stall=True).inside(window)
            lost_ns |= {"stalls": stalls.total_ns, "launches": lost_ns["host"] - stalls.total_ns}
            exposed = parts.exposed_comm.inside(scope.timed_window if scope.is_whole else window)
            [longest] = longest_intervals(exposed, 1) or [(0, 0)]
            breakdown = break_down(scope, [parts])
            yield DeviceStats(scope, label, position, gpu, breakdown, window, lost_ns, longest)


def _host_waits(parts: Parts, *, is_stall: bool) -> IntervalSet:
    """The long waits for the host, or the short ones."""
    length_ns = parts.host.length_ns
    is_kept = length_ns >= STALL_NS if is_stall else length_ns < STALL_NS
    return IntervalSet(parts.host.start_ns[is_kept], prefix_sums(length_ns[is_kept]))
