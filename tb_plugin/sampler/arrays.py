"""Array types and small array algorithms that the other modules share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]

NO_ROW = -1


def order_by_group(group: Ints) -> Ints:
    """Equals a stable argsort of non-negative ids; numpy sorts 16-bit keys in linear time."""
    fits = len(group) and group.max() < 2**16
    return np.argsort(group.astype(np.uint16) if fits else group, kind="stable")


def group_offsets(group: Ints, groups: int = 0) -> Ints:
    """Once rows are ordered by group, those of group g are `offsets[g]:offsets[g + 1]`."""
    return prefix_sums(np.bincount(group, minlength=groups))


def prefix_sums(values: Ints) -> Ints:
    """`sums[j] - sums[i]` is `values[i:j].sum()`, even where the running total wraps round."""
    sums = np.zeros(len(values) + 1, np.int64)
    np.cumsum(values, out=sums[1:])
    return sums


def sum_by(group: Ints, values: Array, groups: int) -> Ints:
    """The sum of each group's whole values, exact up to 2^53, which is 104 days in ns."""
    return np.bincount(group, values, groups).astype(np.int64)
