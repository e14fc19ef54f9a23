"""An event in brief: its label, which is its name and kind, and where it is drawn."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tb_plugin.backend.analysis.collectives import is_communication
from tb_plugin.backend.analysis.grouping import number_distinct
from tb_plugin.backend.model.trace import NO_STRING, Events, Kind
from tb_plugin.backend.store.memory_cache import RESULTS
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import NO_ROW, Array, Ints
from tb_plugin.sampler.take import take

Outline = dict[str, Any]

_KIND_NAMES = np.array([kind.name.lower() for kind in Kind])


def outlines(trace: StoredTrace, events: Sequence[int] | Ints) -> list[Outline]:
    rows = np.asarray(events, np.int64)
    labels, label = label_events(trace, rows)
    track, lane = locate(trace, rows)
    return as_records(
        id=rows,
        name=[labels[each][0] for each in label.tolist()],
        kind=[labels[each][1] for each in label.tolist()],
        track=track,
        lane=lane,
        start_ns=trace.events.start_ns[rows],
        duration_ns=trace.events.duration_ns[rows],
    )


def as_records(**columns: Ints | list[str]) -> list[dict[str, Any]]:
    """One dict of plain Python values for each row of the parallel columns."""
    lists = [each if isinstance(each, list) else each.tolist() for each in columns.values()]
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*lists, strict=True)]


def outline(trace: StoredTrace, row: int) -> Outline | None:
    return None if row == NO_ROW else outlines(trace, [row])[0]


def locate(trace: StoredTrace, rows: Ints) -> tuple[Ints, Ints]:
    """Each event's track, and its lane within that."""
    first_lanes = RESULTS.get(
        "first lanes",
        lambda: np.array([track.first_lane for track in trace.lane_tracks], np.int64),
        owner=trace,
    )
    lane = np.searchsorted(trace.lanes.offsets, rows, "right") - 1
    track = np.searchsorted(first_lanes, lane, "right") - 1
    return track, lane - first_lanes[track]


def label_events(trace: StoredTrace, rows: Ints) -> tuple[list[tuple[str, str]], Ints]:
    """The distinct pairs of name and kind among the rows, and each row's position in those."""
    keys = _label_keys(trace.events, rows)
    distinct, firsts, positions = np.unique(keys, return_index=True, return_inverse=True)
    names, kind = trace.strings(distinct >> 8), (distinct & 0xFF) >> 1
    communicates = (kind == Kind.TENSOR_PHASE) & (distinct & 1 == 1)
    communicates |= is_communication(trace, rows[firsts])
    sorts = np.where(communicates, "communication", _KIND_NAMES[kind]).tolist()
    return list(zip(names, sorts, strict=True)), positions


def number_labels(events: Events, rows: Ints) -> tuple[Ints, int]:
    """Numbers the distinct `_label_keys` from 0, in their order, and counts them."""
    name, variants = take(events.name, rows), 2 * len(Kind)
    if (names := int(name.max(initial=0)) + 1) * variants > 4 * len(rows):  # too sparse for a table
        name, distinct = number_distinct(name, names)
        names = len(distinct)
    key = np.multiply(name, variants, dtype=np.int32 if names * variants < 2**31 else np.int64)
    key += _variants(events, rows)
    number, keys = number_distinct(key, names * variants)
    return number, len(keys)


def _label_keys(events: Events, rows: Ints) -> Ints:
    """Events with one key have one label."""
    keys: Ints = events.name[rows].astype(np.int64) << 8 | _variants(events, rows)
    return keys


def _variants(events: Events, rows: Ints) -> Array:
    """What tells apart the labels of one name: twice the kind, plus 1 with a collective."""
    variant: Array = 2 * take(events.kind, rows) + (take(events.collective, rows) != NO_STRING)
    return variant
