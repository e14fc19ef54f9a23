"""`take` and `put` in C where that is built. numpy's first widen the rows to 64 bits."""

from types import ModuleType

import numpy as np

from tb_plugin.sampler.arrays import Array
from tb_plugin.sampler.native import SWEEPS, load_extension

_MIN_ROWS = 2048  # for fewer, numpy is done before the extension is called
_ROW_TYPES = frozenset(map(np.dtype, (np.uint8, np.int32, np.int64)))


def take(values: Array, rows: Array, out: Array | None = None) -> Array:
    """Equals `values[rows]` for one dimension. `out` has that type."""
    out = np.empty(len(rows), values.dtype) if out is None else out
    if native := _extension_for(values, rows):
        native.take_rows(values, values.itemsize, np.ascontiguousarray(rows), rows.itemsize, out)
    else:
        out[:] = values[rows]
    return out


def put(column: Array, rows: Array, values: Array) -> None:
    """Equals `column[rows] = values` for one dimension."""
    if column.flags.writeable and (native := _extension_for(column, rows)):
        rows, values = np.ascontiguousarray(rows), np.ascontiguousarray(values, column.dtype)
        native.take_rows(column, column.itemsize, rows, rows.itemsize, values, True)
    else:
        column[rows] = values


def _extension_for(column: Array, rows: Array) -> ModuleType | None:
    is_suited = (
        len(rows) >= _MIN_ROWS
        and rows.dtype in _ROW_TYPES
        and column.dtype.kind in "biuf"
        and column.itemsize in (1, 4, 8)
        and column.flags.c_contiguous
    )
    return load_extension(SWEEPS) if is_suited else None
