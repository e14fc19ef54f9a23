"""`take` in C where that is built. numpy's first widens the rows to 64 bits."""

import numpy as np

from tb_plugin.sampler.arrays import Array
from tb_plugin.sampler.native import SWEEPS, load_extension

_MIN_ROWS = 2048  # for fewer, numpy is done before the extension is called
_ROW_TYPES = frozenset(map(np.dtype, (np.uint8, np.int32, np.int64)))


def take(values: Array, rows: Array, out: Array | None = None) -> Array:
    """Equals `values[rows]` for one dimension. `out` has that type."""
    out = np.empty(len(rows), values.dtype) if out is None else out
    if (
        len(rows) >= _MIN_ROWS
        and rows.dtype in _ROW_TYPES
        and values.dtype.kind in "biuf"
        and values.itemsize in (1, 4, 8)
        and values.flags.c_contiguous
        and (native := load_extension(SWEEPS))
    ):
        rows = np.ascontiguousarray(rows)
        native.take_rows(values, values.itemsize, rows, rows.itemsize, out)
    else:
        out[:] = values[rows]
    return out
