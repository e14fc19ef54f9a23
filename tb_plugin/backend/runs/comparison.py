"""Compares two runs by their mean step, and finds how they were profiled differently."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from tb_plugin.backend.analysis.breakdown import break_down_for_means, unknown_parts
from tb_plugin.backend.analysis.gpus import gpu_names
from tb_plugin.backend.analysis.grouping import Tally, group_by, names_of
from tb_plugin.backend.model.args import CALL_STACK, INPUT_SHAPES
from tb_plugin.backend.model.notes import Note, warning
from tb_plugin.backend.model.trace import GPU_WORK, Kind, rows_of_kind
from tb_plugin.backend.model.wording import format_list
from tb_plugin.backend.runs.scope import Scope, has_gpu_work
from tb_plugin.backend.runs.totals import add_operators
from tb_plugin.backend.store.aside import Aside
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.blocks import blocks, gather

_SAMPLED_OPERATORS = 200
_STEPLESS = (
    "The current trace has no steps, so all of it is compared with one step. Give a step marker."
)
_STEPLESS_BASELINE = (
    "The baseline has no steps, so all of it is compared with one step. Give the baseline a step "
    "marker."
)


class MeanStep:
    """One side of a comparison. A range, or a trace without steps, counts as one step."""

    def __init__(self, scopes: list[Scope]) -> None:
        self.scopes, self.steps, span_ns, parts_ns = scopes, 0, 0, Counter[str]()
        self._breakdowns = [break_down_for_means(scope, scope.trace.summary()) for scope in scopes]
        self.has_steps = any(each.has_steps for each in self._breakdowns)
        for scope, each in zip(scopes, self._breakdowns, strict=True):
            self.steps += int(each.is_full.sum())
            span_ns += int(each.span_ns[each.is_full].sum())
            for name in each.parts_ns.keys() - unknown_parts(scope.trace.summary()):
                parts_ns[name] += int(each.parts_ns[name][each.is_full].sum())
        self.span_ns = span_ns / self.steps
        self.parts_ns = {name: part_ns / self.steps for name, part_ns in parts_ns.items()}

    def has_recorded(self, kind: str) -> bool:
        """Whether its traces have any "operator" or "kernel". If not, their times are unknown."""
        if kind == "operator":
            return any(scope.trace.summary().has_operators for scope in self.scopes)
        return has_gpu_work(self.scopes)

    def by_name(self, kind: str) -> dict[str, dict[str, Any]]:
        """For each "operator" or "kernel": calls and self times in ns a step, and the slowest call.

        What lies outside every step is left out, or a short run would differ from a long one.
        """
        tally = Tally()
        for scope, breakdown in zip(self.scopes, self._breakdowns, strict=True):
            steps = breakdown.steps.only(breakdown.is_full)
            holds = steps.hold if breakdown.has_steps else scope.holds
            if kind == "operator":
                add_operators(tally, scope, holds)
                continue
            events = (trace := scope.trace.open()).events
            rows = rows_of_kind(events.kind, GPU_WORK)
            rows = rows[holds(events, rows)]
            names, time_ns = names_of(trace, rows), gather(events.duration_ns, rows)
            groups = group_by(names, out=names.code)
            tally.add(scope.trace.file, events, rows, groups, time_ns, {"device_self_ns": time_ns})
        cells = tally.cells("name") | {"calls": tally["calls"] / self.steps}
        cells |= {side: tally[f"{side}_self_ns"] / self.steps for side in ("host", "device")}
        columns = [np.array(column, object) for column in cells.values()]
        return {row[0]: dict(zip(cells, row, strict=True)) for row in zip(*columns, strict=True)}


def compare_by_name(
    kind: str, baseline: MeanStep, current: MeanStep
) -> Iterator[tuple[str, str, dict[str, Any], dict[str, Any]]]:
    """Each name, which self time changed more, and its `by_name` figures before and after.

    A name that one side lacks has figures of 0 there, or of None if that side recorded none of
    its kind.
    """
    if len(baseline.scopes) == 1:  # many small traces would only contend for the GIL
        with Aside() as aside:
            of_baseline = aside.start(lambda: baseline.by_name(kind))
            after, before = current.by_name(kind), of_baseline.result()
    else:
        before, after = baseline.by_name(kind), current.by_name(kind)
    old_absent, new_absent = (
        dict.fromkeys(("calls", "host", "device"), 0.0 if side.has_recorded(kind) else None)
        for side in (baseline, current)
    )
    times = ["device"]
    if kind == "operator":  # a trace without GPU work may only have left it out
        has_gpu = has_gpu_work(baseline.scopes) and has_gpu_work(current.scopes)
        times = ["host", "device"] if has_gpu else ["host"]
    for name in before | after:
        old, new = before.get(name, old_absent), after.get(name, new_absent)
        sizes = {t: (abs((new[t] or 0) - (old[t] or 0)), new[t] or 0) for t in times}
        yield name, max(times, key=sizes.__getitem__), old, new


def find_differences(baseline: MeanStep, current: MeanStep) -> Iterator[Note]:
    """Warnings, where the times may differ for another reason than the model's."""
    traces = [side.scopes[0].trace.open() for side in (baseline, current)]
    before, after = map(_profiler_settings, traces)
    if before != after:
        extra = {"baseline": sorted(before - after), "current trace": sorted(after - before)}
        only = [f"Only the {side} has {format_list(has)}." for side, has in extra.items() if has]
        text = "Recording takes host time, so some of the change may be the profiler's own."
        yield warning("settings_differ", " ".join(["The profiler's settings differ.", *only, text]))
    old, new = (format_list(gpu_names(trace.metadata)) for trace in traces)
    if old and new and old != new:
        yield warning("gpus_differ", f"The GPUs differ: {old} in the baseline, and {new} now.")
    for kind, what in (("operator", "operators"), ("kernel", "GPU work")):
        if (is_in_baseline := baseline.has_recorded(kind)) != current.has_recorded(kind):
            name = "current trace" if is_in_baseline else "baseline"
            text = f"The {name} has no {what}, so those rows show one side and no change."
            yield warning("recorded_on_one_side", text)
    stepless = current if baseline.has_steps else baseline
    if baseline.has_steps != current.has_steps and stepless.scopes[0].is_whole:
        yield warning("steps_on_one_side", _STEPLESS if stepless is current else _STEPLESS_BASELINE)


def _profiler_settings(trace: StoredTrace) -> set[str]:
    """Those that its header names or its events show. Older traces' headers name none."""
    kind = trace.events.kind
    operators, kinds = np.empty(0, np.int64), set[int]()
    for block in blocks(len(kind)):
        low, high = int(kind[block].min()), int(kind[block].max())
        kinds.update(each for each in {*range(low, high + 1)} - kinds if each in kind[block])
        if len(operators) < _SAMPLED_OPERATORS:
            found = block.start + np.flatnonzero(kind[block] == int(Kind.OPERATOR))
            operators = np.append(operators, found)[:_SAMPLED_OPERATORS]
    coded = trace.pick_args(operators, INPUT_SHAPES, CALL_STACK).coded
    is_seen = {
        "ProfilerActivity.CPU": len(operators) > 0,
        "ProfilerActivity.CUDA": not kinds.isdisjoint(GPU_WORK),
        "record_shapes": coded[INPUT_SHAPES].code.any(),
        "with_stack": Kind.PYTHON_FRAME in kinds or coded[CALL_STACK].code.any(),
        "profile_memory": Kind.ALLOCATION in kinds,
        "with_flops": False,
        "with_modules": False,
    }
    return {name for name, seen in is_seen.items() if seen or trace.metadata.get(name) == 1}
