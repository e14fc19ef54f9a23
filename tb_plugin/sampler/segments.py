"""Many runs of rows at once, each given by its first row and the row after its last."""

from bisect import bisect_left
from typing import Any

import numpy as np

from tb_plugin.sampler.arrays import Ints, prefix_sums
from tb_plugin.sampler.native import SWEEPS, load_extension

_FEW_RUNS = 64  # searching these one by one is quicker than halving all at once


def first_not_before(values: Ints, first: Ints, stop: Ints, value: int) -> Ints:
    """Equals `first + searchsorted(values[first:stop], value)` for each run."""
    if len(first) <= _FEW_RUNS:
        ends = zip(first.tolist(), stop.tolist(), strict=True)
        return np.array([bisect_left(values, value, at, end) for at, end in ends], np.int64)
    low, high = first.astype(np.int64), stop.astype(np.int64)
    runs = np.flatnonzero(low < high)
    while len(runs):
        middle = (low[runs] + high[runs]) // 2
        is_before = values[middle] < value
        low[runs[is_before]], high[runs[~is_before]] = middle[is_before] + 1, middle[~is_before]
        runs = runs[low[runs] < high[runs]]
    return low


def count_edges(edges: Ints, values: Ints) -> Ints:
    """Equals `edges.searchsorted(values, "right")`, in 32 bits.

    A value that lies between the same edges as the one before it costs no search.
    """
    if edges.dtype == values.dtype == np.int64 and (native := load_extension(SWEEPS)):
        columns = map(np.ascontiguousarray, (edges, values))
        return np.frombuffer(native.count_edges(*columns), np.int32)
    return edges.searchsorted(values, "right").astype(np.int32)


def rows_of(first: Ints, stop: Ints, dtype: type[np.signedinteger[Any]] = np.int64) -> Ints:
    """The rows of all the runs, one run after another."""
    before = prefix_sums(stop - first)
    rows: Ints = np.repeat((first - before[:-1]).astype(dtype), stop - first)
    rows += np.arange(before[-1], dtype=dtype)
    return rows
