"""Where the time of each step went. It reads a trace's summary, and never its events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tb_plugin.backend.analysis.columns import UNKNOWN
from tb_plugin.backend.analysis.overlap import has_gpu
from tb_plugin.backend.analysis.parts import Parts
from tb_plugin.backend.analysis.steps import Steps
from tb_plugin.backend.analysis.summary import Summary
from tb_plugin.backend.analysis.time_scope import TimeScope
from tb_plugin.sampler.arrays import NO_ROW, Bools, Ints
from tb_plugin.sampler.interval_set import IntervalSet

PART_NAMES = {
    "compute": "compute",
    "exposed_comm": "exposed communication",
    "exposed_memory": "exposed copies",
    "data_loader": "DataLoader",
    "sync": "synchronisation",
    "host": "waiting for the host",
    "gaps": "gaps between kernels",
    "other": "other",
}
BUSY_PARTS = ("compute", "exposed_comm", "exposed_memory")
_IDLE_REASONS = ("data_loader", "sync", "host", "gaps")
_STUB_SHARE = 0.02
_STRAY_SHARE = 0.2
_TOUCHED_SHARE = 0.01  # of the busiest GPU's work


@dataclass(frozen=True)
class Breakdown:
    """The time of each step, split into the parts of PART_NAMES."""

    steps: Steps  # clipped to the scope; where it has none, the scope itself, numbered UNKNOWN
    parts_ns: dict[str, Ints]  # for each step, they sum to its span

    @property
    def span_ns(self) -> Ints:
        return self.steps.end_ns - self.steps.start_ns

    @property
    def has_steps(self) -> bool:
        return bool(self.steps.number[0] != UNKNOWN)

    @cached_property
    def is_full(self) -> Bools:
        """Whether each step counts in a mean. Where none would, all do."""
        steps = self.steps
        is_untimed = steps.is_on_gpu & (steps.gpu_end_ns == UNKNOWN)
        is_full: Bools = ~(self.is_stub | steps.is_cut | is_untimed)
        return is_full if is_full.any() else ~is_full

    @cached_property
    def is_stub(self) -> Bools:
        """True for the step that a profiler leaves when it stops right after its `step()`."""
        span_ns = self.span_ns
        is_last = self.steps.number == self.steps.number[-1]  # each process has its own
        shortest_ns = span_ns[~is_last].min(initial=span_ns.max())
        # A serving step of any length is real: one decode can follow long prefills.
        is_stub: Bools = is_last & (span_ns < _STUB_SHARE * shortest_ns)
        is_stub &= self.steps.phase == UNKNOWN
        return is_stub

    def mean_ns(self) -> dict[str, float]:
        """The parts of the mean step."""
        means_ns = np.array(list(self.parts_ns.values())).compress(self.is_full, 1).mean(1)
        return dict(zip(self.parts_ns, means_ns.tolist(), strict=True))


def break_down(scope: TimeScope, parts: Sequence[Parts]) -> Breakdown:
    """Each step in the scope, as the mean over the devices whose `parts` are given."""
    steps = scope.steps if len(scope.steps.number) else _as_one_step(scope)
    return Breakdown(steps, parts_within(parts, steps.start_ns, steps.end_ns))


def break_down_for_means(scope: TimeScope, summary: Summary) -> Breakdown:
    """Like `break_down` of the working devices, but a range counts as one step."""
    windows = windows_of(scope)
    parts_ns = parts_within(working_parts(summary), windows.start_ns, windows.end_ns)
    return Breakdown(windows, parts_ns)


def unknown_parts(summary: Summary) -> tuple[str, ...]:
    """The parts that this trace cannot show. Their time is in the other parts."""
    if not summary.has_compute:
        return Parts._fields
    if not has_gpu(summary.devices):
        return ("exposed_memory", "sync", "host", "gaps")
    if not knows_launches(summary):
        return _IDLE_REASONS
    return () if summary.has_operators else ("data_loader",)


def knows_launches(summary: Summary) -> bool:
    return any(getattr(parts, name).total_ns for parts in summary.parts for name in _IDLE_REASONS)


def working_devices(summary: Summary) -> list[int]:
    """Positions in its `parts`. A process often touches a GPU that is not its own."""
    if len(summary.parts) == 1:
        return [0]
    busy_ns = [sum(getattr(parts, name).total_ns for name in BUSY_PARTS) for parts in summary.parts]
    return [at for at, each_ns in enumerate(busy_ns) if each_ns >= _TOUCHED_SHARE * max(busy_ns)]


def working_parts(summary: Summary) -> list[Parts]:
    if not summary.has_compute:  # no part is known, so all the time is "other"
        return [Parts(*[IntervalSet.between(0, 0)] * len(Parts._fields))]
    return [summary.parts[at] for at in working_devices(summary)]


def windows_of(scope: TimeScope) -> Steps:
    """What a scope's means are over: its steps, but a range as one, since it cuts steps short.

    So do the pieces of steps in an export that holds no whole one.
    """
    steps = scope.steps
    if scope.is_range or not len(steps.number):
        return _as_one_step(scope)
    if steps.is_cut.all():
        start_ns, end_ns = int(steps.start_ns.min()), int(steps.end_ns.max())
        return _as_one_step(replace(scope, start_ns=start_ns, end_ns=end_ns))
    return steps


def _as_one_step(scope: TimeScope) -> Steps:
    whole = UNKNOWN, NO_ROW, scope.start_ns, scope.end_ns
    return Steps.of_windows(*[np.array([value], np.int64) for value in whole])


def steps_miss_work(parts: Sequence[Parts], steps: Steps) -> bool:
    """Whether much of a trace's work lies outside its steps, as when they only mark launching."""
    in_steps = steps.window
    busy = [getattr(each, name) for each in parts for name in BUSY_PARTS]
    inside_ns = _each_within(busy, in_steps.start_ns, in_steps.end_ns).sum()
    return bool(inside_ns < (1 - _STRAY_SHARE) * sum(part.total_ns for part in busy))


def parts_within(parts: Sequence[Parts], start_ns: Ints, end_ns: Ints) -> dict[str, Ints]:
    """The mean over devices. Running totals are rounded, so that the parts sum exactly."""
    totals_ns = np.zeros((len(Parts._fields), len(start_ns)), np.int64)
    for each in parts:
        totals_ns += _each_within(each, start_ns, end_ns)
    running_ns = np.cumsum(totals_ns, axis=0) // len(parts)
    means_ns = np.diff(running_ns, axis=0, prepend=0, append=[end_ns - start_ns])
    return dict(zip(PART_NAMES, means_ns, strict=True))


def _each_within(sets: Sequence[IntervalSet], start_ns: Ints, end_ns: Ints) -> Ints:
    """A row of `within` for each set, in half the calls: a run can have a thousand small traces."""
    edges_ns = np.concatenate((start_ns, end_ns))
    before_ns = np.array([each.before(edges_ns) for each in sets], np.int64, ndmin=2)
    return before_ns[:, len(start_ns) :] - before_ns[:, : len(start_ns)]


def outside_steps(scope: TimeScope, summary: Summary, found: Breakdown) -> Breakdown | None:
    """The time outside every step, as one step. Its start is UNKNOWN if it is in several pieces."""
    outside = scope.timed_window.outside(found.steps.window)
    if not outside.total_ns:
        return None
    start_ns = outside.start_ns if len(outside.start_ns) == 1 else np.array([UNKNOWN])
    end_ns = start_ns + outside.total_ns
    place = Steps.of_windows(np.array([UNKNOWN]), np.array([NO_ROW]), start_ns, end_ns)
    parts_ns = parts_within(working_parts(summary), outside.start_ns, outside.end_ns)
    return Breakdown(place, {name: part.sum(keepdims=True) for name, part in parts_ns.items()})
