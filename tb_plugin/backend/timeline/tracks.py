"""Tracks as users see them. Ids count the tracks of slices first, and then the counters."""

from typing import Any

import numpy as np

from tb_plugin.backend.model import GPU_WORK, Kind, is_kind
from tb_plugin.backend.store.layout import LaneTrack
from tb_plugin.backend.store.trace import StoredTrace


def describe_tracks(trace: StoredTrace) -> list[dict[str, Any]]:
    """In display order: by process, and there the counters last."""
    gpus = {trace.threads[t.thread].process for t in trace.lane_tracks if _is_stream(trace, t)}
    tracks: list[dict[str, Any]] = [
        {
            "process": trace.threads[track.thread].process,
            "name": _track_name(trace, track),
            "type": "python" if track.is_python else "slices",
            "events": track.events,
            "lanes": track.lanes,
            "main_lane": track.main_lane,
        }
        for track in trace.lane_tracks
    ]
    counters = trace.counter_lanes
    first, stop = counters.offsets[:-1], counters.offsets[1:]
    lows = counters.value.values[counters.negated_value.argmax(first, stop)].tolist()
    highs = counters.value.values[counters.value.argmax(first, stop)].tolist()
    readings = (stop - first).tolist()
    for counter, events, low, high in zip(trace.counters, readings, lows, highs, strict=True):
        tracks.append(
            {**counter._asdict(), "type": "counter", "events": events, "min": low, "max": high}
        )
    for track_id, track in enumerate(tracks):
        track["id"] = track_id
        track["process_name"] = _process_name(trace, track["process"], track["process"] in gpus)
    for track, lanes in zip(tracks, trace.lane_tracks, strict=False):
        # Kineto gives each of its own markers a process. One heading at the bottom does for all.
        if name := _marker_name(trace, lanes):
            track.update(process=len(trace.processes) + 1, process_name="Profiler", name=name)
        # It writes pid 0, which is also a GPU's, for a Python thread that it knows nothing of.
        elif lanes.is_python and track["process"] in gpus:
            track.update(process=len(trace.processes), process_name="Other Python threads")
    return sorted(tracks, key=lambda track: int(track["process"]))


def extent_ns(trace: StoredTrace) -> tuple[int, int]:
    """The time range, widened to take in the profiler's own markers."""
    offsets, events = trace.lanes.offsets, trace.events
    last = offsets[1:] - 1
    end_ns = (events.start_ns[last] + events.duration_ns[last]).max(initial=trace.facts.duration_ns)
    return int(events.start_ns[offsets[:-1]].min(initial=0)), int(end_ns)


def locate(trace: StoredTrace, row: int) -> tuple[int, int]:
    """An event's track, and its lane within that."""
    lane = int(np.searchsorted(trace.lanes.offsets, row, "right")) - 1
    first_lanes = [track.first_lane for track in trace.lane_tracks]
    track_id = int(np.searchsorted(first_lanes, lane, "right")) - 1
    return track_id, lane - first_lanes[track_id]


def _is_stream(trace: StoredTrace, track: LaneTrack) -> bool:
    first_row = trace.lanes.offsets[track.first_lane + track.main_lane]
    kinds = (*GPU_WORK, Kind.GPU_ANNOTATION, Kind.GPU_SYNC)
    return bool(is_kind(trace.events.kind[first_row], kinds))


def _marker_name(trace: StoredTrace, track: LaneTrack) -> str | None:
    """The name of a track's first event, if it holds nothing but the profiler's own markers."""
    first, stop = trace.lanes.offsets[[track.first_lane, track.first_lane + track.lanes]]
    kinds = trace.events.kind[first:stop]
    if kinds[0] != Kind.PROFILER_MARKER or (kinds != Kind.PROFILER_MARKER).any():
        return None
    return trace.string(int(trace.events.name[first]))


def _track_name(trace: StoredTrace, track: LaneTrack) -> str:
    thread = trace.threads[track.thread]
    name = thread.name or thread.tid or "events"
    if not thread.name and thread.tid.lstrip("-").isdecimal():
        name = f"{'stream' if _is_stream(trace, track) else 'thread'} {thread.tid}"
    return f"Python · {name}" if track.is_python else name


def _process_name(trace: StoredTrace, position: int, is_gpu: bool) -> str:
    pid, name, label = trace.processes[position]
    if is_gpu:  # Kineto gives each GPU the host process's name
        return label or f"GPU {pid}"
    if not pid.lstrip("-").isdecimal():
        return name or pid or "Global"
    what = f"{name} (pid {pid})" if name else f"Process {pid}"
    return f"{label} · {what}" if label else what
