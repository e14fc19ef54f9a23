"""A window of time, sampled to a number of pixels."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tb_plugin.backend.analysis.overlap import Device
from tb_plugin.backend.errors import OptionError
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.backend.timeline.labels import label_events
from tb_plugin.backend.timeline.overlap import sample_overlap
from tb_plugin.sampler.grid import Grid

MAX_PIXELS = 16_384
MAX_TIME_NS = 2**62 - 1
MAX_LABEL_CHARACTERS = 200


class TrackPart(NamedTuple):
    track: int
    lanes: range | None = None  # all of them


def sample_window(
    trace: StoredTrace,
    start_ns: int,
    end_ns: int,
    pixels: int,
    parts: Iterable[TrackPart] | None,
    devices: Sequence[Device] = (),
) -> dict[str, Any]:
    """docs/api.md describes the result. Lanes with nothing in the window are left out."""
    if not 1 <= pixels <= MAX_PIXELS:
        raise OptionError(f"pixels must be from 1 to {MAX_PIXELS}")
    for name, time_ns in (("start_ns", start_ns), ("end_ns", end_ns)):
        if abs(time_ns) > MAX_TIME_NS:
            raise OptionError(f"{name} must be within 2^62 of the trace's origin")
    if end_ns <= start_ns:
        raise OptionError("end_ns must be greater than start_ns")
    grid = Grid(start_ns, end_ns, pixels)
    first_device = len(trace.lane_tracks) + len(trace.counters)
    lanes, others = _choose(trace, parts, first_device + len(devices))
    labels, sampled_lanes = _sample_lanes(trace, lanes, grid)
    return {
        "start_ns": start_ns,
        "end_ns": end_ns,
        "pixels": grid.buckets,
        "labels": [{"name": _shorten(name), "kind": kind} for name, kind in labels],
        "lanes": sampled_lanes,
        "counters": [
            _sample_counter(trace, track, grid) for track in others if track < first_device
        ],
        "overlap": [
            sample_overlap(track, devices[track - first_device], grid)
            for track in others
            if track >= first_device
        ],
    }


def _choose(
    trace: StoredTrace, parts: Iterable[TrackPart] | None, tracks: int
) -> tuple[list[tuple[int, int]], list[int]]:
    """The distinct (track, lane) pairs, and the tracks without lanes, in order."""
    slice_tracks = len(trace.lane_tracks)
    all_tracks = range(tracks)
    lanes: set[tuple[int, int]] = set()
    others = set()
    for track, wanted in map(TrackPart, all_tracks) if parts is None else set(parts):
        if track not in all_tracks:
            raise OptionError(f"tracks names track {track}, and there are {len(all_tracks)}")
        if track >= slice_tracks:
            others.add(track)
            continue
        present = range(trace.lane_tracks[track].lanes)
        chosen = present if wanted is None else present[wanted.start : wanted.stop]
        lanes.update((track, lane) for lane in chosen)
    return sorted(lanes), sorted(others)


def _sample_lanes(
    trace: StoredTrace, lanes: list[tuple[int, int]], grid: Grid
) -> tuple[list[tuple[str, str]], list[dict[str, Any]]]:
    tracks, events = trace.lane_tracks, trace.events
    sample = trace.lanes.sample([tracks[track].first_lane + lane for track, lane in lanes], grid)
    labels, label = label_events(trace, np.concatenate((sample.wide_row, sample.longest_row)))
    slices = {
        "id": sample.wide_row,
        "start_ns": events.start_ns[sample.wide_row],
        "duration_ns": events.duration_ns[sample.wide_row],
        "label": label[: len(sample.wide_row)],
    }
    buckets = {
        "pixel": sample.bucket,
        "count": sample.started,
        "busy_ns": sample.busy_ns,
        "longest_id": sample.longest_row,
        "longest_ns": events.duration_ns[sample.longest_row],
        "label": label[len(sample.wide_row) :],
    }
    positions = np.arange(len(lanes) + 1)
    slices_at = np.searchsorted(sample.wide_lane, positions).tolist()
    buckets_at = np.searchsorted(sample.lane, positions).tolist()
    return labels, [
        {
            "track": track,
            "lane": lane,
            "slices": {key: v[slices_at[i] : slices_at[i + 1]] for key, v in slices.items()},
            "buckets": {key: v[buckets_at[i] : buckets_at[i + 1]] for key, v in buckets.items()},
        }
        for i, (track, lane) in enumerate(lanes)
        if slices_at[i] < slices_at[i + 1] or buckets_at[i] < buckets_at[i + 1]
    ]


def _sample_counter(trace: StoredTrace, track: int, grid: Grid) -> dict[str, Any]:
    sample = trace.counter_lanes.sample(track - len(trace.lane_tracks), grid)
    return {
        "track": track,
        "before": sample.before,
        "pixel": sample.bucket,
        "min": sample.low,
        "max": sample.high,
        "last": sample.last,
    }


def _shorten(name: str) -> str:
    return name if len(name) <= MAX_LABEL_CHARACTERS else name[: MAX_LABEL_CHARACTERS - 1] + "…"
