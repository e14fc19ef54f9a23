"""How much communication is hidden behind compute: in all, by step, and where it is not."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tb_plugin.backend.analysis.overlap import Device
from tb_plugin.backend.store.summary import Summary
from tb_plugin.backend.views.common import (
    BYTES,
    COLLECTIVE,
    DEVICE,
    EVENT,
    FILE,
    OPERATOR,
    RANK,
    START,
    STEP,
    say_duration,
    say_list,
)
from tb_plugin.backend.views.run import Run, RunTrace
from tb_plugin.backend.views.table import Column, Table, table_of
from tb_plugin.sampler.coverage import Coverage

_BREAKDOWN = (
    Column("compute_us", "us", "Time with a compute kernel running"),
    Column("comm_us", "us", "Time with a communication kernel running"),
    Column("overlap_us", "us", "Time with both: the communication that is hidden"),
    Column("exposed_comm_us", "us", "Communication with no compute beside it"),
    Column("exposed_memory_us", "us", "Copies and memsets with no kernel beside them"),
    Column("idle_us", "us", "Time with no work on the device"),
    Column("overlap_pct", "%", "The share of the communication that is hidden"),
)
_SPAN = Column("span_us", "us", "From the start of the device's first work to the end of its last")
_STEP_SPAN = Column("span_us", "us", "The step's length on the host")
_STEP_OR_OUTSIDE = Column("step", None, "The step's number; empty for what lies outside every step")
_EXPOSED = Column("exposed_us", "us", "How long the device communicated without computing")
MOST_STRETCHES = 100

NO_COMMUNICATION = (
    "There is no communication in this run, so nothing to hide. Collectives are recorded when a "
    "job has more than one rank, and on GPUs only with ProfilerActivity.CUDA."
)


def overlap(run: Run) -> Table:
    rows, on_cpu, without_work = [], [], []
    for trace in run.by_rank():
        devices = trace.summary().devices
        for device in devices:
            totals_ns = [state.total_ns for state in device.states]
            cells = _breakdown(device.end_ns - device.start_ns, *totals_ns)
            rows.append(
                (trace.facts.rank, device.number, *cells, trace.file, device.start_ns / 1000)
            )
        on_cpu += [trace.label] * any(device.number is None for device in devices)
        without_work += [trace.label] * (not devices)
    table = table_of((RANK, DEVICE, _SPAN, *_BREAKDOWN, FILE, START), rows)
    notes = [_verdict(table)] if rows else []
    if on_cpu:
        notes.append(
            f"There is no GPU work in {say_list(on_cpu)}. There, compute is the time in aten:: "
            "operators outside collectives, and communication is the time in gloo's calls."
        )
    if without_work:
        notes.append(f"There is no GPU work and no aten:: operator in {say_list(without_work)}.")
    table.notes = notes
    return table


def overlap_by_step(run: Run) -> Table:
    rows, without_steps = [], []
    for trace in run.by_rank():
        summary = trace.summary()
        without_steps += [trace.label] * (not len(summary.steps.number))
        for device in summary.devices:
            for step, cells, start_us in _steps(summary, device):
                rows.append((trace.facts.rank, device.number, step, *cells, trace.file, start_us))
    table = table_of((RANK, DEVICE, _STEP_OR_OUTSIDE, _STEP_SPAN, *_BREAKDOWN, FILE, START), rows)
    if without_steps:
        table.notes.append(
            f"There are no steps in {say_list(without_steps)}, so the whole trace is one row. "
            "Give the profiler a schedule, and call its step() after each iteration."
        )
    return table


def exposed(run: Run) -> Table:
    rows: list[tuple[Any, ...]] = []
    for trace in run.by_rank():
        summary = trace.summary()
        rows += [row for device in summary.devices for row in _stretches(trace, summary, device)]
        rows = sorted(rows, key=lambda row: -row[0])[:MOST_STRETCHES]
    columns = (_EXPOSED, RANK, DEVICE, STEP, COLLECTIVE, BYTES, OPERATOR, FILE, START, EVENT)
    return table_of(columns, rows, [] if rows else ["No communication is exposed in this run."])


def _breakdown(
    span_ns: int, compute_only_ns: int, overlap_ns: int, exposed_ns: int, memory_ns: int
) -> tuple[float | None, ...]:
    compute_ns, comm_ns = compute_only_ns + overlap_ns, overlap_ns + exposed_ns
    idle_ns = span_ns - compute_ns - exposed_ns - memory_ns
    times_ns = (span_ns, compute_ns, comm_ns, overlap_ns, exposed_ns, memory_ns, idle_ns)
    return *(ns / 1000 for ns in times_ns), 100 * overlap_ns / comm_ns if comm_ns else None


def _verdict(table: Table) -> str:
    if not (comm_us := sum(table["comm_us"])):
        return NO_COMMUNICATION
    exposed_us = sum(table["exposed_comm_us"])
    return (
        f"{100 * sum(table['overlap_us']) / comm_us:.3g}% of the communication is hidden behind "
        f"compute. The rest is exposed: {say_duration(1000 * exposed_us / len(table))} a device, "
        f"or {100 * exposed_us / sum(table['span_us']):.3g}% of its time."
    )


def _steps(
    summary: Summary, device: Device
) -> Iterator[tuple[int | None, tuple[float | None, ...], float | None]]:
    """Work is clipped to each step's window, so that a row sums to its step."""
    steps = summary.steps
    in_steps_ns = [state.within(steps.start_ns, steps.end_ns) for state in device.states]
    by_step = np.column_stack([steps.number, steps.start_ns, steps.end_ns, *in_steps_ns]).tolist()
    for number, start_ns, end_ns, *states_ns in by_step:
        yield number, _breakdown(end_ns - start_ns, *states_ns), start_ns / 1000
    span = Coverage.union(np.array([device.start_ns]), np.array([device.end_ns]))
    _, outside = span.split_by(Coverage.union(steps.start_ns, steps.end_ns))
    if outside.total_ns:
        states_ns = [int(s.within(outside.start_ns, outside.end_ns).sum()) for s in device.states]
        # In several pieces, it has no one place on the timeline.
        start_us = int(outside.start_ns[0]) / 1000 if len(outside.start_ns) == 1 else None
        yield None, _breakdown(outside.total_ns, *states_ns), start_us


def _stretches(trace: RunTrace, summary: Summary, device: Device) -> Iterator[tuple[Any, ...]]:
    """The longest, each with the collective that fills most of it."""
    stretches, found = device.states.exposed_comm, summary.collectives
    is_on_cpu = device.number is None
    mine = [
        position
        for position, (process, stream) in enumerate(zip(found.process, found.stream, strict=True))
        if is_on_cpu or (process == device.process and stream is not None)
    ]
    starts_ns = np.array(found.start_ns, np.int64)[mine]
    ends_ns = starts_ns + np.array(found.duration_ns, np.int64)[mine]
    lengths_ns = stretches.length_ns
    for longest in np.argsort(-lengths_ns, kind="stable")[:MOST_STRETCHES]:
        start_ns, length_ns = int(stretches.start_ns[longest]), int(lengths_ns[longest])
        shared_ns = np.minimum(ends_ns, start_ns + length_ns) - np.maximum(starts_ns, start_ns)
        at = mine[int(np.argmax(shared_ns))]
        what = found.description[at]
        yield (
            *(length_ns / 1000, trace.facts.rank, device.number, found.step[at]),
            *(what.collective or found.name[at], what.bytes, found.operator[at]),
            *(trace.file, start_ns / 1000, found.event[at]),
        )
