"""Kineto, the PyTorch profiler's dialect of trace-event JSON, from PyTorch 1.8 on."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tb_plugin.backend.model import (
    GPU_WORK,
    OPERATORS,
    Events,
    Facts,
    Flows,
    Kind,
    TraceColumns,
    is_kind,
)
from tb_plugin.backend.readers.chrome.batch import MISSING, ArgColumn
from tb_plugin.backend.readers.chrome.collect import Collector, RawTrace
from tb_plugin.backend.readers.chrome.envelope import read_header
from tb_plugin.backend.readers.chrome.stream import CHUNK_BYTES, EventStream
from tb_plugin.backend.readers.chrome.threads import Owners, find_owners
from tb_plugin.backend.readers.chrome.times import Times, settle_times
from tb_plugin.backend.readers.links import FlowPoints, bind_flows, host_parents, rows_by_id
from tb_plugin.backend.readers.notices import Notices
from tb_plugin.backend.readers.source import open_source
from tb_plugin.backend.readers.spill import Scratch
from tb_plugin.sampler.arrays import NO_ROW, Array, Bools, Ints, order_intervals
from tb_plugin.sampler.sweeps import Intervals

_CATEGORIES = {
    Kind.OPERATOR: ("cpu_op", "operator", ""),  # the legacy exporter writes no category
    Kind.ANNOTATION: ("user_annotation", "user"),
    Kind.PYTHON_FRAME: ("python_function",),
    Kind.RUNTIME_CALL: (
        *("runtime", "cuda_runtime", "cuda_driver", "xpu_runtime", "xpu_driver", "mtia_runtime"),
        *("glow_runtime", "privateuse1_runtime", "privateuse1_driver"),
    ),
    Kind.KERNEL: ("kernel",),
    Kind.COPY: ("gpu_memcpy", "memcpy"),
    Kind.MEMSET: ("gpu_memset", "memset"),
    Kind.GPU_ANNOTATION: ("gpu_user_annotation",),
    Kind.GPU_SYNC: ("cuda_sync", "cuda_event", "xpu_sync"),
    Kind.OVERHEAD: ("overhead",),
    Kind.PROFILER_MARKER: ("trace",),
}
_KIND_OF_CATEGORY = {name: kind for kind, names in _CATEGORIES.items() for name in names}
_MARKER_INSTANTS = ("Record Window End", "Iteration Start: ")
_LAUNCH_FLOWS = ("ac2g", "async_cpu_to_gpu", "async")
_ARG_COLUMNS = (
    ArgColumn("correlation", ("correlation",)),
    ArgColumn("external_id", ("external id", "External id")),
    ArgColumn("collective", ("Collective name",), is_text=True),
)
_PEEK_BYTES = 8 << 20


class Identity(NamedTuple):
    rank: int | None
    world_size: int | None
    synthetic: bool


def peek(path: Path) -> Identity:
    """What the file's beginning says. Raises FormatError if it is not the beginning of a trace."""
    with open_source(path) as source:
        return _identity(read_header(source, Notices(), _PEEK_BYTES).metadata)


def read(
    path: Path,
    scratch: Scratch,
    on_progress: Callable[[float], None],
    chunk_bytes: int = CHUNK_BYTES,
) -> TraceColumns:
    notices = Notices()
    collector = Collector(scratch, _ARG_COLUMNS, notices)
    with open_source(path) as source:
        stream = EventStream(source, _ARG_COLUMNS, notices, chunk_bytes)
        for offset, batch in stream:
            collector.add(offset, batch)
            on_progress(source.fraction_read)
    raw = collector.finish()

    phase = raw.events["phase"]
    is_instant = (phase == ord("i")) | (phase == ord("I"))
    kind = _kinds(raw, is_instant)
    times = settle_times(raw, is_instant, kind == Kind.PROFILER_MARKER, notices)
    owners = find_owners(raw, times)
    events, flows = _link(raw, kind, times, owners)

    base_ns = _integer(stream.metadata.get("baseTimeNanoseconds")) or 0
    facts = Facts(
        **_identity(stream.metadata)._asdict(),
        origin_ns=base_ns + times.origin_ns,
        duration_ns=times.duration_ns,
        slices=int(np.count_nonzero((phase == ord("X")) | (phase == ord("B")))),
        instants=int(np.count_nonzero(is_instant)),
        counter_readings=len(raw.readings["value"]),
        flow_points=len(raw.flow_points["id"]),
        warnings=notices.sentences(),
    )
    return TraceColumns(
        facts=facts,
        metadata=stream.metadata,
        strings=raw.strings,
        processes=owners.processes,
        threads=owners.threads,
        counters=owners.counters,
        events=events,
        flows=flows,
        closers=times.closers,
        readings=owners.readings,
        args=raw.args,
    )


def _identity(metadata: dict[str, Any]) -> Identity:
    job = metadata.get("distributedInfo")
    job = job if isinstance(job, dict) else {}
    is_synthetic = isinstance(metadata.get("synthetic"), dict)
    return Identity(_integer(job.get("rank")), _integer(job.get("world_size")), is_synthetic)


def _integer(value: Any) -> int | None:
    text = str(value)
    return int(text) if text.isdecimal() and len(text) < 20 and int(text) < 2**63 else None


def _kinds(raw: RawTrace, is_instant: Bools) -> Array:
    def instant_kind(name: str) -> Kind:
        if name.startswith(_MARKER_INSTANTS):
            return Kind.PROFILER_MARKER
        return Kind.ALLOCATION if name == "[memory]" else Kind.INSTANT

    by_category = [_KIND_OF_CATEGORY.get(text.lower(), Kind.OTHER) for text in raw.strings]
    kind = np.array(by_category, np.uint8).take(raw.events["category"])
    by_name = np.array([instant_kind(text) for text in raw.strings], np.uint8)
    kind[is_instant] = by_name.take(raw.events["name"][is_instant])
    return kind


def _link(raw: RawTrace, kind: Array, times: Times, owners: Owners) -> tuple[Events, Flows]:
    # Events that are left out sort last, in a thread of their own, and are cut off.
    thread = owners.thread_of_string.take(raw.events["thread"])
    thread[~times.keeps_event] = len(owners.threads)
    # Where the times are equal, an operator holds a call, and else the earlier holds the later.
    is_inner = ~is_kind(kind, OPERATORS)
    rows = order_intervals(thread, raw.events["ts_ns"], times.event_duration_ns, is_inner)
    rows = rows[: np.count_nonzero(times.keeps_event)]

    kind, thread, start_ns = kind.take(rows), thread.take(rows), raw.events["ts_ns"].take(rows)
    start_ns -= times.origin_ns
    intervals = Intervals(thread, start_ns, times.event_duration_ns.take(rows))
    parent = host_parents(intervals, kind)

    def flows(of_launches: bool) -> Flows:
        return bind_flows(_flow_points(raw, times, owners, of_launches), intervals, kind, parent)

    def having_id(column: str, asking: Ints, kinds: tuple[Kind, ...]) -> Ints:
        ids, candidates = raw.events[column], np.flatnonzero(is_kind(kind, kinds))
        return rows_by_id(asking, ids[rows[asking]], candidates, ids[rows[candidates]], start_ns)

    other_flows = flows(of_launches=False)
    launch = np.full(len(rows), NO_ROW, np.int32)
    launched = np.flatnonzero(is_kind(kind, (*GPU_WORK, Kind.GPU_SYNC)))
    launch[launched] = having_id("correlation", launched, (Kind.RUNTIME_CALL,))
    # Launch flows say what `correlation` says, so they matter only for events without one.
    correlation = raw.events["correlation"][rows[launched]]
    if (correlation <= 0).any() or (kind == Kind.OTHER).any():
        arrows = flows(of_launches=True)
        is_new = (launch[arrows.target] == NO_ROW) & (kind[arrows.source] == Kind.RUNTIME_CALL)
        launch[arrows.target[is_new]] = arrows.source[is_new]
    linked = np.flatnonzero(launch != NO_ROW)
    parent[linked] = parent[launch[linked]]

    # Around PyTorch 2.0 a kernel's `External id` is its `correlation`, and names no operator.
    is_orphan = launch[launched] == NO_ROW
    orphans = launched[is_orphan & (raw.events["external_id"][rows[launched]] != correlation)]
    if len(orphans):
        parent[orphans] = having_id("external_id", orphans, OPERATORS)

    copied = {
        name: raw.events[name].take(rows) for name in ("name", "category", "collective", "record")
    }
    events = Events(
        start_ns, intervals.duration, kind, thread, parent=parent, launch=launch, **copied
    )
    return events, other_flows


def _flow_points(raw: RawTrace, times: Times, owners: Owners, of_launches: bool) -> FlowPoints:
    points = raw.flow_points
    is_launch = np.array([text in _LAUNCH_FLOWS for text in raw.strings], bool)
    rows = np.flatnonzero(is_launch.take(points["category"]) == of_launches)
    rows = rows[(points["ts_ns"][rows] != MISSING) & (points["id"][rows] != MISSING)]
    return FlowPoints(
        category=points["category"][rows],
        id=points["id"][rows],
        opens=points["opens"][rows],
        thread=owners.thread_of_string[points["thread"][rows]],
        time_ns=points["ts_ns"][rows] - times.origin_ns,
    )
