"""Splits each device's time into compute, communication, both, memory and idle."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.analysis.columns import Columns, names_match, processes_of
from tb_plugin.backend.analysis.steps import Steps
from tb_plugin.backend.model.categories import HOST_COMPUTE
from tb_plugin.backend.model.communication import C10D_LAYER
from tb_plugin.backend.model.trace import GPU_WORK, Events, Kind, is_kind
from tb_plugin.sampler.arrays import NO_ROW, Ints
from tb_plugin.sampler.blocks import gather
from tb_plugin.sampler.forest import Forest
from tb_plugin.sampler.interval_set import IntervalSet
from tb_plugin.sampler.take import take

ATEN = re.compile(r"^aten::")
_COLLECTIVE_OR_WAIT = re.compile(rf"{C10D_LAYER.pattern}|^_c10d_functional::")


class States(NamedTuple):
    """Disjoint. What none of them covers is idle."""

    compute_only: IntervalSet
    overlap: IntervalSet
    exposed_comm: IntervalSet
    exposed_memory: IntervalSet


class Device(NamedTuple):
    """One GPU of a trace, from the start of its first work to the end of its last."""

    process: int
    number: int | None  # None for the CPU, which counts only in a trace without GPU work
    start_ns: int
    end_ns: int
    states: States


def has_gpu(devices: Sequence[Device]) -> bool:
    return any(device.number is not None for device in devices)


def bounds_of(events: Events, rows: Ints) -> tuple[Ints, Ints]:
    """The events' starts and ends."""
    start_ns, end_ns = take(events.start_ns, rows), take(events.duration_ns, rows)
    return start_ns, np.add(start_ns, end_ns, out=end_ns)


def intervals_of(events: Events, rows: Ints) -> IntervalSet:
    return IntervalSet.union(*bounds_of(events, rows))


def find_devices(trace: Columns, operators: Ints, communication: Ints) -> list[Device]:
    events = trace.events
    work = np.flatnonzero(is_kind(events.kind, GPU_WORK))
    if not len(work):
        compute = _host_compute(trace, operators)
        rows = np.append(compute, communication)
        if not len(rows):
            return []
        process = int(processes_of(trace, rows[:1])[0])
        return [_device(trace, process, None, compute, communication, work)]
    is_memory = events.kind[work] != Kind.KERNEL
    is_comm = np.isin(work, communication)
    process_of_work, devices = processes_of(trace, work), []
    for position, process in enumerate(np.flatnonzero(np.bincount(process_of_work)).tolist()):
        pid, mine = trace.processes[process].pid, process_of_work == process
        number = int(pid) if pid.isdecimal() and len(pid) < 10 else position
        kinds = (~is_memory & ~is_comm, is_comm, is_memory)
        devices.append(_device(trace, process, number, *(work[mine & kind] for kind in kinds)))
    return devices


def _host_compute(trace: Columns, operators: Ints) -> Ints:
    """The `aten::` operators that lie in no collective and no wait."""
    events = trace.events
    is_excluded = np.zeros(len(events.parent), bool)
    is_excluded[operators[names_match(trace, operators, _COLLECTIVE_OR_WAIT)]] = True
    is_compute = names_match(trace, operators, HOST_COMPUTE)
    rows = operators[is_compute & (gather(events.kind, operators) == Kind.OPERATOR)]
    return np.compress(gather(Forest(events.parent).nearest(is_excluded), rows) == NO_ROW, rows)


def _device(
    trace: Columns, process: int, number: int | None, compute: Ints, comm: Ints, memory: Ints
) -> Device:
    bounds = [bounds_of(trace.events, rows) for rows in (compute, comm, memory)]
    computing, communicating, copying = (IntervalSet.union(*each) for each in bounds)
    overlap, exposed_comm = communicating.split_by(computing)
    compute_only = computing.outside(overlap)
    kernels = IntervalSet.merge(computing, communicating)
    exposed_memory = copying.outside(kernels)
    start_ns = min(int(starts_ns.min()) for starts_ns, _ in bounds if len(starts_ns))
    end_ns = max(int(ends_ns.max()) for _, ends_ns in bounds if len(ends_ns))
    states = States(compute_only, overlap, exposed_comm, exposed_memory)
    return Device(process, number, start_ns, end_ns, states)


def longest_intervals(intervals: IntervalSet, count: int) -> list[tuple[int, int]]:
    """The starts and ends of the longest, the longest first."""
    at = np.argsort(-intervals.length_ns, kind="stable")[:count]
    return list(zip(intervals.start_ns[at].tolist(), intervals.end_ns[at].tolist(), strict=True))


def states_within(device: Device, window: IntervalSet) -> list[int]:
    """The time in each of the `States`."""
    return [int(state.within(window.start_ns, window.end_ns).sum()) for state in device.states]


def states_by_step(
    device: Device, steps: Steps, whole: IntervalSet
) -> Iterator[tuple[int | None, int | None, int, list[int]]]:
    """Each step's number, start and length, and the time in each of the `States` within it.

    What is left of `whole` comes last, with no number, and no start if it is in pieces.
    """
    in_steps_ns = [state.within(steps.start_ns, steps.end_ns) for state in device.states]
    by_step = np.column_stack([steps.number, steps.start_ns, steps.end_ns, *in_steps_ns]).tolist()
    for number, start_ns, end_ns, *states_ns in by_step:
        yield number, start_ns, end_ns - start_ns, states_ns
    outside = whole.outside(steps.window)
    if outside.total_ns or not by_step:
        states_ns = states_within(device, outside)
        start_ns = int(outside.start_ns[0]) if len(outside.start_ns) == 1 else None
        yield None, start_ns, outside.total_ns, states_ns
