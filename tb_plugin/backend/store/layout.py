"""Lays a trace's events out in lanes, and the lanes in tracks."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.model.trace import GPU_WORK, INSTANTS, Events, Kind
from tb_plugin.sampler.arrays import Ints
from tb_plugin.sampler.blocks import gather
from tb_plugin.sampler.forest import positions_in
from tb_plugin.sampler.ordering import partition
from tb_plugin.sampler.sweeps import Intervals, Role, pack_lanes


class Layer(IntEnum):
    """Kinds that do not nest with each other in real traces get lanes of their own, top down."""

    ANNOTATIONS = 0
    WORK = 1
    WAITS = 2
    INSTANTS = 3
    PYTHON_FRAMES = 4


_LAYER_OF_KIND = np.full(len(Kind), Layer.WORK, np.uint8)
_LAYER_OF_KIND[[Kind.ANNOTATION, Kind.GPU_ANNOTATION]] = Layer.ANNOTATIONS
_LAYER_OF_KIND[[Kind.GPU_SYNC, Kind.OVERHEAD]] = Layer.WAITS
_LAYER_OF_KIND[list(INSTANTS)] = Layer.INSTANTS
_LAYER_OF_KIND[Kind.PYTHON_FRAME] = Layer.PYTHON_FRAMES

_ROLE_OF_KIND = np.full(len(Kind), Role.CONTAINER, np.uint8)
# A kernel is never a kernel's child.
_ROLE_OF_KIND[[*GPU_WORK, *INSTANTS, Kind.HOST_COLLECTIVE]] = Role.IGNORED


class Layout(NamedTuple):
    new_row: Ints  # each event's, by lane and then time. An extra place maps NO_ROW to itself
    lane_offsets: Ints


class LaneTrack(NamedTuple):
    """A thread's Python frames, or all its other events."""

    thread: int
    is_python: bool
    first_lane: int
    lanes: int
    main_lane: int  # counted within the track: the one that stands for it when it is collapsed
    events: int


def lay_out(events: Events) -> Layout:
    intervals = Intervals(events.thread, events.start_ns, events.duration_ns)
    role, layer = (gather(of_kind, events.kind) for of_kind in (_ROLE_OF_KIND, _LAYER_OF_KIND))
    order, lane_offsets = partition(pack_lanes(intervals, role, layer))
    return Layout(positions_in(order, len(order)), lane_offsets)


def find_tracks(events: Events, lane_offsets: Ints) -> list[LaneTrack]:
    """`events` are in lane order."""
    thread = events.thread[lane_offsets[:-1]]
    layer = _LAYER_OF_KIND[events.kind[lane_offsets[:-1]]]
    is_python = layer == Layer.PYTHON_FRAMES
    firsts = np.flatnonzero(np.diff(2 * thread + is_python, prepend=-1)).tolist()
    return [
        LaneTrack(
            thread=int(thread[first]),
            is_python=bool(is_python[first]),
            first_lane=first,
            lanes=stop - first,
            main_lane=int(np.argmax(layer[first:stop] == Layer.WORK)),
            events=int(lane_offsets[stop] - lane_offsets[first]),
        )
        for first, stop in zip(firsts, [*firsts[1:], len(thread)], strict=False)
    ]
