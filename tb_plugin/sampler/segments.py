"""Many runs of rows at once, each given by its first row and the row after its last."""

from typing import Any

import numpy as np

from tb_plugin.sampler.arrays import Ints, prefix_sums

_FEW_RUNS = 64  # searching these one by one takes fewer calls of numpy than halving all at once


def first_not_before(values: Ints, first: Ints, stop: Ints, value: int) -> Ints:
    """Equals `first + searchsorted(values[first:stop], value)` for each run."""
    if len(first) <= _FEW_RUNS:
        ends = zip(first.tolist(), stop.tolist(), strict=True)
        return np.array([at + values[at:end].searchsorted(value) for at, end in ends], np.int64)
    low, high = first.astype(np.int64), stop.astype(np.int64)
    runs = np.flatnonzero(low < high)
    while len(runs):
        middle = (low[runs] + high[runs]) // 2
        is_before = values[middle] < value
        low[runs[is_before]], high[runs[~is_before]] = middle[is_before] + 1, middle[~is_before]
        runs = runs[low[runs] < high[runs]]
    return low


def rows_of(first: Ints, stop: Ints, dtype: type[np.signedinteger[Any]] = np.int64) -> Ints:
    """The rows of all the runs, one run after another."""
    before = prefix_sums(stop - first)
    rows: Ints = np.repeat((first - before[:-1]).astype(dtype), stop - first)
    rows += np.arange(before[-1], dtype=dtype)
    return rows
