"""Array types and small array algorithms that the other modules share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tb_plugin.sampler.native import SWEEPS, load_extension

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]

NO_ROW = -1
_MIN_NATIVE_ROWS = 1024  # for fewer, numpy is done before the extension is called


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


def run_offsets(*columns: Array) -> Ints:
    """Run r of neighbouring rows that are equal in every column is `offsets[r]:offsets[r + 1]`."""
    is_edge = np.zeros(len(columns[0]) + 1, bool)
    is_edge[[0, -1]] = True
    for column in columns:
        is_edge[1:-1] |= column[1:] != column[:-1]
    return np.flatnonzero(is_edge)


def run_numbers(offsets: Ints) -> Ints:
    """For each row, the run that it is in."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def sum_by(group: Ints, values: Array, groups: int) -> Ints:
    """The sum of each group's whole values, exact up to 2^53, which is 104 days in ns."""
    return float_sum_by(group, values, groups).astype(np.int64)


def float_sum_by(group: Ints, values: Array, groups: int) -> Floats:
    """Equals `np.bincount(group, values, groups)`, which would first convert both columns."""
    if sums := _total_in_c("sum_groups", group, values, groups):
        return np.frombuffer(sums, np.float64)
    return np.bincount(group, values, groups).astype(np.float64, copy=False)


def argmax_by(group: Ints, values: Ints, groups: int) -> Ints:
    """For each group, the position of its largest value: the first of equals, or NO_ROW if none."""
    if best := _total_in_c("argmax_groups", group, values, groups):
        return np.frombuffer(best, np.int64)
    largest = np.full(groups, np.iinfo(np.int64).min)
    np.maximum.at(largest, group, values)
    ties = np.flatnonzero(values == largest[group])[::-1]  # reversed, so the first is written last
    position = np.full(groups, NO_ROW)
    position[group[ties]] = ties
    return position


def _total_in_c(function: str, group: Ints, values: Array, groups: int) -> bytearray | None:
    """None where numpy has to do it: for other types, and for a group beyond `groups`."""
    is_suited = (
        len(group) >= _MIN_NATIVE_ROWS and group.dtype == np.int32 and values.dtype == np.int64
    )
    if not (native := is_suited and load_extension(SWEEPS)):
        return None
    totals: bytearray | None = getattr(native, function)(
        np.ascontiguousarray(group), np.ascontiguousarray(values), groups
    )
    return totals


def self_times(total: Ints, parent: Ints, child_total: Ints | None = None) -> Ints:
    """Each total without its children's. `parent` has a position in `total`, or NO_ROW, for each
    child. The children are the same rows, unless `child_total` gives others.

    Never negative, though rounding to whole microseconds can make children outlast their parent.
    """
    in_children = sum_by(
        parent - NO_ROW, total if child_total is None else child_total, len(total) + 1
    )
    own: Ints = np.maximum(total - in_children[1:], 0)
    return own
