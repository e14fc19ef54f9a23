"""Splits one chunk's rows into tables by their phases, on the chunk's thread."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tb_plugin.backend.readers.chrome.batch import MISSING, PHASES, ArgColumn, Columns, row_dtype
from tb_plugin.backend.readers.chrome.scanner import Scanner
from tb_plugin.backend.readers.notices import Notice, Notices

_EVENTS, _FLOWS, _OTHERS = b"XBEiI", b"stf", b"CM"
_IS_EVENT, _IS_FLOW, _IS_OTHER = (
    bytes(phase in phases for phase in range(PHASES)) for phases in (_EVENTS, _FLOWS, _OTHERS)
)
_IS_UNKNOWN = bytes(phase not in _EVENTS + _FLOWS + _OTHERS for phase in range(PHASES))


def split_by_phase(
    scanner: Scanner, arg_columns: tuple[ArgColumn, ...], notices: Notices
) -> tuple[Columns, Columns, Columns]:
    """The events, the flow points, and the `C` and `M` rows. All numbers count within the chunk.

    A rare arg has a column only if some row has it. Rows that fit no table go to `notices`.
    """
    fields: Mapping[str, Any] = row_dtype(arg_columns).fields or {}

    def table(is_chosen: bytes, names: Iterable[str]) -> Columns:
        wanted = {name: fields[name] for name in names}
        found = scanner.columns(is_chosen, [(at[1], at[0].itemsize) for at in wanted.values()])
        pairs = zip(wanted.items(), found, strict=True)
        return {name: np.frombuffer(column, at[0]) for (name, at), column in pairs}

    notices.add_each(Notice.UNKNOWN_PHASE, table(_IS_UNKNOWN, ["offset"])["offset"])
    rare = [c.name for at, c in enumerate(arg_columns) if c.is_rare and scanner.has_arg(at)]
    args = [column.name for column in arg_columns if not column.is_rare]
    shared = ("ts_ns", "offset", "thread", "phase")

    points = table(_IS_FLOW, (*shared, *rare, "category", "id"))
    points["opens"] = points.pop("phase") == ord("s")
    if (is_lost := (points["ts_ns"] == MISSING) | (points["id"] == MISSING)).any():
        notices.add_each(Notice.BAD_FLOW_POINT, points["offset"][is_lost])
        points = {name: values[~is_lost] for name, values in points.items()}
    events = table(_IS_EVENT, (*shared, *rare, "category", "name", "record", "dur_ns", *args))
    return events, points, table(_IS_OTHER, (*shared, "name", "record", "id"))
