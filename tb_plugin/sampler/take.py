"""`take` in C where that is built. numpy's first widens the rows to 64 bits, and copies fields."""

import numpy as np

from tb_plugin.sampler.arrays import Array
from tb_plugin.sampler.native import SWEEPS, load_extension

_MIN_ROWS = 2048  # for fewer, numpy is done before the extension is called
_ROW_TYPES = frozenset(map(np.dtype, (np.uint8, np.int32, np.int64)))


def take(table: Array, rows: Array, field: str | None = None, out: Array | None = None) -> Array:
    """Equals `table[rows]`, or `table[field][rows]`, for one dimension. `out` has that type."""
    values = table[field] if field else table
    out = np.empty(len(rows), values.dtype) if out is None else out
    if (
        len(rows) >= _MIN_ROWS
        and rows.dtype in _ROW_TYPES
        and values.dtype.kind in "biuf"
        and values.itemsize in (1, 4, 8)
        and table.flags.c_contiguous
        and (native := load_extension(SWEEPS))
    ):
        offset = table.dtype.fields[field][1] if field and table.dtype.fields else 0
        rows = np.ascontiguousarray(rows)
        native.take_rows(table, offset, values.itemsize, table.itemsize, rows, rows.itemsize, out)
    else:
        out[:] = values[rows]
    return out
