"""Splits one chunk's rows into a table of events and one of flow points, on the chunk's thread."""

import numpy as np

from tb_plugin.backend.readers.chrome.batch import MISSING, ArgColumn, Columns
from tb_plugin.backend.readers.notices import Notice, Notices
from tb_plugin.sampler.arrays import Array, Ints
from tb_plugin.sampler.take import take

_UNKNOWN, _EVENT, _FLOW, _OTHER = range(4)
_TABLE_OF_PHASE = np.full(256, _UNKNOWN, np.uint8)
_TABLE_OF_PHASE[list(b"XBEiI")] = _EVENT
_TABLE_OF_PHASE[list(b"stf")] = _FLOW
_TABLE_OF_PHASE[list(b"CM")] = _OTHER


def split_by_phase(
    rows: Array, arg_columns: tuple[ArgColumn, ...], notices: Notices
) -> tuple[Columns, Columns, Ints]:
    """The events, the flow points and the `M` rows. All numbers still count within the chunk.

    A rare arg has a column only if some row has it. Rows that fit no table go to `notices`.
    """
    phase = rows["phase"].astype(np.uint8)
    table = take(_TABLE_OF_PHASE, phase)
    notices.add_each(Notice.UNKNOWN_PHASE, rows["offset"][table == _UNKNOWN])
    rare = [c.name for c in arg_columns if c.is_rare and (rows[c.name] != MISSING).any()]
    args = [column.name for column in arg_columns if not column.is_rare]
    shared = ("ts_ns", "offset", "category", "thread", *rare)

    records = np.flatnonzero(table == _EVENT)
    events = {name: take(rows, records, name) for name in (*shared, "dur_ns", "name", *args)}
    events |= {"phase": phase[records], "record": records.astype(np.int32)}

    records = np.flatnonzero(table == _FLOW)
    points = {name: take(rows, records, name) for name in (*shared, "id")}
    points["opens"] = phase[records] == ord("s")
    if (is_lost := (points["ts_ns"] == MISSING) | (points["id"] == MISSING)).any():
        notices.add_each(Notice.BAD_FLOW_POINT, points["offset"][is_lost])
        points = {name: values[~is_lost] for name, values in points.items()}
    return events, points, np.flatnonzero(phase == ord("M"))
