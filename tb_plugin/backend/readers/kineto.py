"""Kineto, the PyTorch profiler's dialect of trace-event JSON, from PyTorch 1.8 on."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tb_plugin.backend.files.location import AnyPath
from tb_plugin.backend.model.trace import (
    GPU_WORK,
    LABEL_COLUMNS,
    OPERATORS,
    Events,
    Facts,
    Flows,
    Identity,
    Kind,
    TraceColumns,
    is_kind,
    rows_of_kind,
)
from tb_plugin.backend.readers.chrome.batch import ArgColumn
from tb_plugin.backend.readers.chrome.collect import RawTrace, read_raw
from tb_plugin.backend.readers.chrome.envelope import read_header
from tb_plugin.backend.readers.chrome.stream import CHUNK_BYTES
from tb_plugin.backend.readers.chrome.threads import Owners, find_owners
from tb_plugin.backend.readers.chrome.times import Times, settle_times
from tb_plugin.backend.readers.kineto_kinds import find_kinds
from tb_plugin.backend.readers.links import FlowPoints, bind_flows, host_parents, rows_by_id
from tb_plugin.backend.readers.merged import RANK_COLUMN, count_by_rank, separate_ranks
from tb_plugin.backend.readers.notices import Notice, Notices
from tb_plugin.backend.readers.source import open_source
from tb_plugin.backend.readers.spill import Scratch
from tb_plugin.sampler.arrays import NO_ROW, Array, Ints
from tb_plugin.sampler.blocks import aside, gather
from tb_plugin.sampler.ordering import order_intervals
from tb_plugin.sampler.sweeps import Intervals
from tb_plugin.sampler.take import take

_ARG_COLUMNS = (
    ArgColumn("correlation", ("correlation",)),
    ArgColumn("external_id", ("external id", "External id")),
    ArgColumn("collective", ("Collective name",), is_text=True),
    RANK_COLUMN,
)
_PEEK_BYTES = 8 << 20
_LAUNCH_FLOWS = ("ac2g", "async_cpu_to_gpu", "async")
_ON_DEVICE = (*GPU_WORK, Kind.GPU_SYNC)


def recognises(path: AnyPath, head: bytes) -> bool:
    """Any file, since megabytes of metadata may come before the first event."""
    return True


def peek(path: AnyPath, head: bytes) -> Identity:
    with open_source(path) as source:
        return _identity(read_header(source, Notices(), _PEEK_BYTES).metadata)


def read(
    path: AnyPath,
    scratch: Scratch,
    on_progress: Callable[[float], None],
    chunk_bytes: int = CHUNK_BYTES,
) -> TraceColumns:
    raw, ranks = separate_ranks(read_raw(path, _ARG_COLUMNS, scratch, on_progress, chunk_bytes))
    is_instant = raw.has_phase(b"iI")
    kind = find_kinds(raw, is_instant)
    times = settle_times(raw, is_instant, kind == Kind.PROFILER_MARKER)
    owners = find_owners(raw, times)
    events, flows, label_rows = _link_events(raw, kind, times, owners, scratch)
    base_ns = _integer(raw.metadata.get("baseTimeNanoseconds")) or 0
    identity, merged_ranks = _identity(raw.metadata), []
    if ranks:
        is_work = times.keeps_event & (kind != Kind.PROFILER_MARKER)
        merged_ranks = count_by_rank(raw, ranks, is_work, owners.processes)
        identity, owners = identity._replace(rank=None), _with_ranks(owners, ranks.of_pid)
    facts = Facts(
        **identity._asdict(),
        merged_ranks=merged_ranks,
        origin_ns=base_ns + times.origin_ns,
        duration_ns=times.duration_ns,
        slices=int(np.count_nonzero(raw.has_phase(b"XB"))),
        instants=int(np.count_nonzero(is_instant)),
        counter_readings=len(raw.readings["value"]),
        flow_points=len(raw.flow_points["id"]),
        notes=raw.notices.notes(),
    )
    return TraceColumns(
        facts=facts,
        metadata=raw.metadata,
        strings=raw.strings,
        processes=owners.processes,
        threads=owners.threads,
        counters=owners.counters,
        events=events,
        flows=flows,
        closers=times.closers,
        readings=owners.readings,
        args=raw.args.finish(),
        label_rows=label_rows,
    )


def _with_ranks(owners: Owners, rank_of_pid: dict[str, int]) -> Owners:
    ranks = [rank_of_pid.get(owners.processes[thread.process].pid) for thread in owners.threads]
    members = {rank: turn for turn, rank in enumerate(dict.fromkeys(ranks))}
    threads = [
        thread._replace(member=members[rank], rank=rank)
        for thread, rank in zip(owners.threads, ranks, strict=True)
    ]
    return replace(owners, threads=threads)


def _identity(metadata: dict[str, Any]) -> Identity:
    job = metadata.get("distributedInfo")
    job = job if isinstance(job, dict) else {}
    is_synthetic = isinstance(metadata.get("synthetic"), dict)
    return Identity(_integer(job.get("rank")), _integer(job.get("world_size")), is_synthetic)


def _integer(value: Any) -> int | None:
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return int(text) if text.isdecimal() and len(text) < 20 and int(text) < 2**63 else None


def _link_events(
    raw: RawTrace, kind: Array, times: Times, owners: Owners, scratch: Scratch
) -> tuple[Events, Flows, Ints]:
    """Puts the events in order, and finds their parents, launches and flows.

    The LABEL_COLUMNS stay as they are. Also returns each event's row in them.
    """
    # Events that are left out sort last, in a thread of their own, and are cut off.
    thread = gather(owners.thread_of_string, raw.events["thread"])
    thread[~times.keeps_event] = len(owners.threads)
    # Where the times are equal, an operator holds a call, and else the earlier holds the later.
    is_inner = ~is_kind(kind, OPERATORS)
    rows = order_intervals(thread, raw.events["ts_ns"], times.event_duration_ns, is_inner)
    rows = rows[: np.count_nonzero(times.keeps_event)]

    with aside(len(rows)) as other:
        starting = other.submit(scratch.gather, raw.events["ts_ns"], rows, less=times.origin_ns)
        duration_ns = scratch.gather(times.event_duration_ns, rows)
        kind, thread = take(kind, rows), take(thread, rows)
    intervals = Intervals(thread, start_ns := starting.result(), duration_ns)

    def ids_of(column: str, events: Ints) -> Ints:
        return take(raw.events[column], take(rows, events))

    def flows(of_launches: bool) -> tuple[Flows, Ints]:
        return bind_flows(_flow_points(raw, times, owners, of_launches), intervals, kind)

    def having_id(column: str, asking: Ints, kinds: tuple[Kind, ...]) -> Ints:
        known = rows_of_kind(kind, kinds)
        return rows_by_id(asking, ids_of(column, asking), known, ids_of(column, known), start_ns)

    with aside(len(rows)) as other:
        nesting = other.submit(host_parents, intervals, kind)
        binding = other.submit(flows, of_launches=False)
        launch = np.full(len(rows), NO_ROW, np.int32)
        launched = np.flatnonzero(is_kind(kind, _ON_DEVICE))
        launch[launched] = having_id("correlation", launched, (Kind.RUNTIME_CALL,))
    other_flows, unbound = binding.result()
    raw.notices.add_each(Notice.UNBOUND_FLOW, unbound)
    # Launch flows say what `correlation` says, so they matter only for events without one.
    correlation = ids_of("correlation", launched)
    if (correlation <= 0).any() or is_kind(kind, [Kind.OTHER]).any():
        arrows, unbound = flows(of_launches=True)
        is_new = (launch[arrows.target] == NO_ROW) & (kind[arrows.source] == Kind.RUNTIME_CALL)
        # An arrow to a host event is no launch, and could make an operator its own parent.
        is_new &= is_kind(kind[arrows.target], (*_ON_DEVICE, Kind.OTHER))
        launch[arrows.target[is_new]] = arrows.source[is_new]
        if (launch[launched[correlation <= 0]] == NO_ROW).any():
            raw.notices.add_each(Notice.UNBOUND_FLOW, unbound)
    parent, linked = nesting.result(), np.flatnonzero(launch != NO_ROW)
    parent[linked] = parent[launch[linked]]

    # Around PyTorch 2.0 a kernel's `External id` is its `correlation`, and names no operator.
    orphans = launched[launch[launched] == NO_ROW]
    orphans = orphans[ids_of("external_id", orphans) != ids_of("correlation", orphans)]
    if len(orphans):
        parent[orphans] = having_id("external_id", orphans, OPERATORS)

    labels = {name: raw.events[name] for name in LABEL_COLUMNS}
    events = Events(start_ns, duration_ns, kind, thread, parent=parent, launch=launch, **labels)
    return events, other_flows, rows


def _flow_points(raw: RawTrace, times: Times, owners: Owners, of_launches: bool) -> FlowPoints:
    points = raw.flow_points
    is_launch = np.array([text in _LAUNCH_FLOWS for text in raw.strings], bool)
    rows = np.flatnonzero(gather(is_launch, points["category"]) == of_launches)
    return FlowPoints(
        category=points["category"][rows],
        id=points["id"][rows],
        opens=points["opens"][rows],
        thread=owners.thread_of_string[points["thread"][rows]],
        time_ns=points["ts_ns"][rows] - times.origin_ns,
        offset=points["offset"][rows],
    )
