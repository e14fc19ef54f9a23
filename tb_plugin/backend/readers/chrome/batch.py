"""The rows that the C scanner and the Python reader both fill."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.readers.notices import Notices
from tb_plugin.sampler.arrays import Array

MISSING = -(2**63)
MAX_TIME_NS = 4 * 10**18  # a sum or a difference of two times still fits int64
MAX_EVENT_BYTES = 64 << 20
PHASES = 128  # a phase is an ASCII letter, or else 0
THREAD_SEPARATOR = "\0"

Columns = dict[str, Array]


class ArgColumn(NamedTuple):
    """An argument read while scanning: an id, or else text that is interned."""

    name: str
    keys: tuple[str, ...]
    is_text: bool = False
    is_rare: bool = False  # a number that most files lack: it gets a column only where it occurs


@cache
def row_dtype(arg_columns: tuple[ArgColumn, ...]) -> np.dtype[np.void]:
    """Mirrors `Row` in scan_events.h. `thread` is the string of pid, THREAD_SEPARATOR and tid."""
    wide = ["ts_ns", "dur_ns", "id"]
    narrow = ["offset", "name", "category", "thread", "record"]
    return np.dtype(
        [(name, np.int64) for name in wide]
        + [(name, np.int32) for name in narrow]
        + [("phase", np.uint8)]
        + [(column.name, np.int64) for column in arg_columns],
        align=True,
    )


READING_DTYPE = np.dtype([("record", np.int32), ("series", np.int32), ("number", "S32")])
PARSED_READING_DTYPE = np.dtype(
    [("record", np.int32), ("series", np.int32), ("number", np.float64)]
)


@dataclass(frozen=True)
class Batch:
    """The events of one chunk, in file order. Offsets count from the chunk's first byte."""

    records: int  # how many rows there are, of any phase
    events: Columns  # the rows of phases X, B, E, i and I
    flow_points: Columns
    others: Columns  # of phases C and M
    strings: list[str]
    readings: Array  # one for each argument of a counter event, as PARSED_READING_DTYPE
    metadata_args: list[bytes]  # the args of the `M` rows
    args_block: bytes
    list_ends: list[bytes]  # the text from each `]` that closed the list to the next event
    notices: Notices
    end: int  # the first byte not taken
