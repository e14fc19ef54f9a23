"""Assigns each moment of a trace to one part: what the GPU was doing, or why it was idle."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.analysis.columns import Columns, names_match, processes_of
from tb_plugin.backend.analysis.lost_records import LONGEST_GAP_NS, unrecorded_time
from tb_plugin.backend.analysis.operators import causes_of
from tb_plugin.backend.analysis.overlap import Device, States, bounds_of, has_gpu, intervals_of
from tb_plugin.backend.model.trace import GPU_WORK, Events, Kind, is_kind
from tb_plugin.sampler.arrays import NO_ROW, Ints
from tb_plugin.sampler.interval_set import IntervalSet

# PyTorch's own annotations, Lightning's, TorchRec's, and what people call theirs.
DATA_LOADER = re.compile(
    r"^enumerate\(Data(Loader|Pipe)\)"
    r"|\.(train|val|test|predict|sanity_check)_(dataloader_idx_\d+_)?next$|dataloader_next$"
    r"|(^|\])(get|fetch_next)_(train|val|validate|test|predict|sanity_check)_batch$"
    r"|^## ?(next_batch|load_batch)\b.*##$"
    r"|^data[_ -]?load(er|ing)?$",
    re.IGNORECASE,
)
_BLOCKING_CALL = re.compile(r"[Ss]ynchronize|Memcpy(?!\w*Async)")
PAGEABLE = re.compile(r"Pageable")  # such a copy blocks the host, though its call says Async


class Parts(NamedTuple):
    """Of one device, and disjoint. What none covers is idle time with no known reason."""

    compute: IntervalSet
    exposed_comm: IntervalSet
    exposed_memory: IntervalSet
    data_loader: IntervalSet  # idle while the host fetches a batch
    sync: IntervalSet  # idle while the host is in a blocking call, or catches up after it
    host: IntervalSet  # idle for any other reason until the next work is launched
    gaps: IntervalSet  # briefly idle though the next work is launched


def find_parts(
    trace: Columns, operators: Ints, devices: Sequence[Device], lost: Ints, duration_ns: int
) -> list[Parts]:
    """For each device. A trace with none has one all the same.

    `lost` are the launches whose kernels have no record.
    """
    loading = find_data_loading(trace, operators)
    if has_gpu(devices):
        return [_gpu_parts(trace, device, loading, lost, duration_ns) for device in devices]
    nothing, loads = IntervalSet.merge(), intervals_of(trace.events, loading)
    states = devices[0].states if devices else States(nothing, nothing, nothing, nothing)
    # The loader's own operators are not the model's compute.
    compute = IntervalSet.merge(states.compute_only, states.overlap).outside(loads)
    return [Parts(compute, states.exposed_comm.outside(loads), nothing, loads, *[nothing] * 3)]


def _gpu_parts(
    trace: Columns, device: Device, loading: Ints, lost: Ints, duration_ns: int
) -> Parts:
    events, states, work = trace.events, device.states, find_work(trace, device)
    busy = intervals_of(events, work)
    unlaunched, gaps = _split_idle(events, work, busy, duration_ns)
    lost = of_feeding_processes(trace, lost, work)
    unlaunched = unlaunched.outside(unrecorded_time(events, lost, work, busy, duration_ns))
    loads = intervals_of(events, of_feeding_processes(trace, loading, work))
    held_up = IntervalSet.union(*held_up_by(events, find_blocking_calls(trace, work), busy))
    data_loader, otherwise = unlaunched.split_by(loads)
    sync, host = otherwise.split_by(held_up)
    compute = IntervalSet.merge(states.compute_only, states.overlap)
    return Parts(compute, states.exposed_comm, states.exposed_memory, data_loader, sync, host, gaps)


def find_work(trace: Columns, device: Device) -> Ints:
    work = np.flatnonzero(is_kind(trace.events.kind, GPU_WORK))
    return np.compress(processes_of(trace, work) == device.process, work)


def launching_threads(events: Events, work: Ints) -> Ints:
    launches = events.launch[work]
    return np.flatnonzero(np.bincount(events.thread[launches[launches != NO_ROW]]))


def of_feeding_processes(trace: Columns, rows: Ints, work: Ints) -> Ints:
    """Those in the processes that launch the work, or all if no launch is recorded."""
    feeders = [trace.threads[thread].process for thread in launching_threads(trace.events, work)]
    return rows[np.isin(processes_of(trace, rows), feeders)] if feeders else rows


def find_data_loading(trace: Columns, operators: Ints) -> Ints:
    return operators[names_match(trace, operators, DATA_LOADER)]


def find_blocking_calls(trace: Columns, work: Ints) -> Ints:
    """The runtime calls that wait for the GPU, on the threads that launch its work."""
    events = trace.events
    launches = events.launch[work]
    calls = np.flatnonzero(events.kind == Kind.RUNTIME_CALL)
    calls = calls[names_match(trace, calls, _BLOCKING_CALL)]
    copies = work[(events.kind[work] == Kind.COPY) & (launches != NO_ROW)]
    of_pageable = events.launch[copies[names_match(trace, copies, PAGEABLE)]]
    calls = calls[np.isin(events.thread[calls], launching_threads(events, work))]
    return np.union1d(calls, of_pageable)


def held_up_by(events: Events, calls: Ints, busy: IntervalSet) -> tuple[Ints, Ints]:
    """The window in which each blocking call is to blame for an idle GPU.

    The work that a call waits for is the lead that the host loses. That lead would have kept the
    GPU busy for as long again after the call.
    """
    start_ns, end_ns = bounds_of(events, calls)
    return start_ns, end_ns + busy.within(start_ns, end_ns)


def _split_idle(
    events: Events, work: Ints, busy: IntervalSet, duration_ns: int
) -> tuple[IntervalSet, IntervalSet]:
    """Idle time before and after the launch of the work that ends it, where that is known."""
    work = work[events.duration_ns[work] > 0]
    work = work[np.argsort(events.start_ns[work], kind="stable")]
    ender = work[np.searchsorted(events.start_ns[work], busy.start_ns)]
    cause = causes_of(events, ender)
    if not (is_known := cause != NO_ROW).any():
        return IntervalSet.merge(), IntervalSet.merge()
    idle_from_ns, cause = np.append(0, busy.end_ns), cause[is_known]
    start_ns, end_ns = idle_from_ns[:-1][is_known], busy.start_ns[is_known]
    launched_ns = np.clip(events.start_ns[cause] + events.duration_ns[cause], start_ns, end_ns)
    # An operator may only queue its work for another thread to launch, as on Ascend.
    is_queued = (events.kind[cause] != Kind.RUNTIME_CALL) & (end_ns - launched_ns <= LONGEST_GAP_NS)
    launched_ns[is_queued] = end_ns[is_queued]
    unlaunched = np.append(start_ns, idle_from_ns[-1]), np.append(launched_ns, duration_ns)
    is_gap = end_ns - launched_ns <= LONGEST_GAP_NS
    return IntervalSet.union(*unlaunched), IntervalSet.union(launched_ns[is_gap], end_ns[is_gap])
