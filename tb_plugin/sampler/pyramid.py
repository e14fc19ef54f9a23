"""Where the largest value of any range is, without reading the range."""

from dataclasses import dataclass

import numpy as np

from tb_plugin.sampler.arrays import Array, Ints
from tb_plugin.sampler.native import SWEEPS, load_extension


@dataclass(frozen=True)
class Pyramid:
    """`values`, and the largest of each aligned block of 2, 4, 8, ... of them, level by level."""

    values: Array
    block_max: Array
    block_row: Ints

    @classmethod
    def build(cls, values: Array) -> "Pyramid":
        blocks = sum(len(values) >> height for height in range(1, len(values).bit_length()))
        block_max, block_row = np.empty(blocks, values.dtype), np.empty(blocks, np.int32)
        if values.dtype == np.int64 and (native := load_extension(SWEEPS)):
            native.fill_pyramid(np.ascontiguousarray(values), block_max, block_row)
            return cls(values, block_max, block_row)
        level, rows, offset = values, np.arange(len(values), dtype=np.int32), 0
        while pairs := len(level) // 2:
            left, right = slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)
            above = slice(offset, offset + pairs)
            block_row[above] = np.where(level[right] > level[left], rows[right], rows[left])
            np.maximum(level[left], level[right], out=block_max[above])
            level, rows, offset = block_max[above], block_row[above], offset + pairs
        return cls(values, block_max, block_row)

    def argmax(self, first: Ints, stop: Ints) -> Ints:
        """For each non-empty range, a row of the largest of `values[first:stop]`. O(log length)."""
        if self.values.dtype == np.int64 and (native := load_extension(SWEEPS)):
            ends = (np.ascontiguousarray(each, np.int64) for each in (first, stop))
            values = np.ascontiguousarray(self.values)
            found = native.largest_rows(values, self.block_max, self.block_row, *ends)
            return np.frombuffer(found, np.int64)
        best, best_row = self.values[first], first.copy()
        ranges = np.flatnonzero(stop - first > 1)
        low, high = first[ranges], stop[ranges]
        level, level_rows, offset = self.values, None, 0
        while len(ranges):
            # An odd end lies half outside a block of the next level, so it is read at this one.
            for end, step in ((low, 0), (high, -1)):
                odd = np.flatnonzero(end & 1)
                nodes, owners = end[odd] + step, ranges[odd]
                found = level[nodes]
                wins = np.flatnonzero(found > best[owners])
                nodes, owners = nodes[wins], owners[wins]
                best[owners] = found[wins]
                best_row[owners] = nodes if level_rows is None else level_rows[nodes]
            low, high = (low + 1) >> 1, high >> 1
            unread = np.flatnonzero(low < high)
            ranges, low, high = ranges[unread], low[unread], high[unread]
            above = slice(offset, offset + len(level) // 2)
            level, level_rows, offset = self.block_max[above], self.block_row[above], above.stop
        return best_row
