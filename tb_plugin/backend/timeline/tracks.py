"""The list of the kinds of track, and the ids that a trace's tracks get from it."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np

from tb_plugin.backend.files.location import AnyPath
from tb_plugin.backend.model.errors import OptionError
from tb_plugin.backend.store.cache import Cache
from tb_plugin.backend.store.container import Container, ContainerWriter
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.backend.timeline.counters import QueueAndMemory, RecordedCounters, Utilisation
from tb_plugin.backend.timeline.overlap import OverlapTracks
from tb_plugin.backend.timeline.selection import TrackPart, TrackSelection
from tb_plugin.backend.timeline.slice_tracks import SliceTracks, process_names
from tb_plugin.backend.timeline.track_group import Json, TrackGroup, TrackSource

# Ids run through these in order. Slices come first, so their ids index `trace.lane_tracks`.
MAIN_KINDS: list[type[TrackGroup]] = [SliceTracks, RecordedCounters, OverlapTracks]
# These may take a while to make. The page asks for them later, and they are made only then.
LATER_KINDS: list[type[TrackGroup]] = [Utilisation, QueueAndMemory]


def describe_tracks(trace: StoredTrace) -> list[Json]:
    """The tracks that the file itself records, in display order, as the Python API gives them."""
    tracks = main_tracks(TrackSource(trace))
    return [{key: value for key, value in track.items() if key != "address"} for track in tracks]


def main_tracks(source: TrackSource) -> list[Json]:
    """The tracks of MAIN_KINDS, in display order."""
    groups = sorted(_groups(source, MAIN_KINDS), key=lambda group: not group.goes_first)
    return sorted(_describe(source.trace, groups), key=lambda track: int(track["process"]))


def later_tracks(source: TrackSource) -> list[Json]:
    """The tracks of LATER_KINDS, in the order of their ids."""
    return _describe(source.trace, _groups(source, MAIN_KINDS + LATER_KINDS)[len(MAIN_KINDS) :])


def derive_tracks(trace: StoredTrace, cache: Cache, path: AnyPath) -> None:
    """Leaves in the cache every file that the tracks of the trace at `path` need."""

    def derive(what: str, write: Callable[[ContainerWriter], None]) -> Container:
        return cache.derive(what, [path], write, or_in_memory=True)

    later_tracks(TrackSource(trace, (), derive))  # none is made from the summary's devices


def track_groups(source: TrackSource, parts: Collection[TrackPart] | None) -> list[TrackGroup]:
    """The groups of MAIN_KINDS, and those of LATER_KINDS too if `parts` reach beyond them."""
    groups = _groups(source, MAIN_KINDS)
    if source.derive and any(part.track >= groups[-1].ids.stop for part in parts or ()):
        return _groups(source, MAIN_KINDS + LATER_KINDS)
    return groups


def select_tracks(source: TrackSource, parts: Collection[TrackPart] | None) -> TrackSelection:
    """Resolves track ids, or raises OptionError. Without `parts`, selects all the main tracks."""
    groups, lane_tracks = track_groups(source, parts), source.trace.lane_tracks
    count = groups[-1].ids.stop
    lanes, others = set[tuple[int, int, int]](), set[int]()
    for track, wanted in map(TrackPart, range(count)) if parts is None else set(parts):
        if not 0 <= track < count:
            raise OptionError(f"tracks names track {track}, but the trace has {count} tracks")
        if track >= len(lane_tracks):
            others.add(track)
            continue
        present = range(lane_tracks[track].lanes)
        chosen = present if wanted is None else present[wanted.start : wanted.stop]
        lanes.update((track, lane, lane_tracks[track].first_lane + lane) for lane in chosen)
    columns = np.array(sorted(lanes), np.int64).reshape(-1, 3).T
    by_kind: dict[type, list[int]] = {
        type(group): [group.ids.index(track) for track in sorted(others) if track in group.ids]
        for group in groups
    }
    return TrackSelection(columns[0], columns[1], columns[2], by_kind)


def _groups(source: TrackSource, kinds: Sequence[type[TrackGroup]]) -> list[TrackGroup]:
    groups: list[TrackGroup] = []
    for kind in kinds:
        groups.append(kind(source, first_id=groups[-1].ids.stop if groups else 0))
    return groups


def _describe(trace: StoredTrace, groups: Sequence[TrackGroup]) -> list[Json]:
    names, uses, tracks = process_names(trace), Counter[str](), []
    for group in groups:
        for track_id, track in zip(group.ids, group.describe(), strict=True):
            if "process_name" not in track:
                track["process_name"] = names[track["process"]]
            # The members of a job that share a file can have the same pids and tids.
            uses[address := track["address"]] += 1
            unique = address if uses[address] == 1 else f"{address}-{uses[address]}"
            tracks.append({**track, "id": track_id, "address": unique})
    return tracks
