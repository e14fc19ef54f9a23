"""Passes over codes, such as events' names, that look each one up in a small table.

Each runs in C where that is built, and otherwise in numpy. Codes and rows fit 32 bits.
"""

import numpy as np

from tb_plugin.sampler.arrays import NO_ROW, Array, Ints
from tb_plugin.sampler.blocks import gather, mark_used
from tb_plugin.sampler.forest import positions_in
from tb_plugin.sampler.native import SWEEPS, load_extension


def find_marked(codes: Ints, table: Array) -> Ints:
    """Equals `np.flatnonzero(table[codes])`, for a table of int8."""
    if native := load_extension(SWEEPS):
        found = np.empty(len(codes), np.int32)
        count = native.find_marked(_narrow(codes), np.ascontiguousarray(table, np.int8), found)
        return found[:count].astype(np.int64)
    return np.flatnonzero(table[codes])


def climb_marked(
    rows: Ints, parent: Ints, code: Ints, table: Array, wanted: int, levels: int
) -> tuple[Ints, Array]:
    """Climbs from each row, or NO_ROW, through at most `levels` rows, itself included.

    A row's mark is the int8 `table[code[row]]`. Returns the highest row whose mark has a `wanted`
    bit, or else the row itself; and the OR of the marks. A climb ends at a negative mark, and
    returns that row.
    """
    if native := load_extension(SWEEPS):
        columns = *map(_narrow, (rows, parent, code)), np.ascontiguousarray(table, np.int8)
        found, count = native.climb_marked(*columns, wanted, levels), len(rows)
        return np.frombuffer(found, np.int32, count), np.frombuffer(found, np.int8, -1, 4 * count)
    top, met = rows.astype(np.int32), np.zeros(len(rows), np.int8)
    at, above = np.arange(len(rows)), rows
    for _ in range(levels):
        goes_on = (above != NO_ROW) & (met[at] >= 0)
        at, above = at[goes_on], above[goes_on]
        if not len(at):
            break
        mark = table[code[above]]
        is_found = (mark < 0) | (mark & wanted != 0)
        top[at[is_found]] = above[is_found]
        met[at] |= mark
        above = parent[above]
    return top, met


def rank_codes(codes: Ints, bound: int, out: Ints | None = None) -> tuple[Ints, Ints]:
    """Each code's position among the distinct ones, and those. All are from 0 to below `bound`.

    `out` has 32 bits, and may be `codes`.
    """
    if bound < 2**31 and (native := load_extension(SWEEPS)):
        rank = np.empty(len(codes), np.int32) if out is None else out
        return rank, np.frombuffer(native.rank_codes(_narrow(codes), bound, rank), np.int64)
    distinct = np.flatnonzero(mark_used(codes, bound))
    return gather(positions_in(distinct, bound), codes, out), distinct


def _narrow(column: Ints) -> Ints:
    return np.ascontiguousarray(column, np.int32)
