"""Where the largest value of any range is, without reading the range."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from tb_plugin.sampler.arrays import Array, Ints
from tb_plugin.sampler.blocks import blocks
from tb_plugin.sampler.native import SWEEPS, load_extension

_FIRST_STORED_HEIGHT = 3  # as in look_up.h


@dataclass(frozen=True)
class Pyramid:
    """`values`, and the largest of each aligned block of 8, 16, 32, ... of them, level by level."""

    values: Array
    block_max: Array
    block_row: Ints

    @classmethod
    def build(cls, values: Array) -> "Pyramid":
        sizes = [len(values) >> at for at in range(_FIRST_STORED_HEIGHT, len(values).bit_length())]
        block_max, block_row = np.empty(sum(sizes), values.dtype), np.empty(sum(sizes), np.int32)
        width = 1 << _FIRST_STORED_HEIGHT
        for part in blocks(len(values) // width):
            firsts = np.arange(width * part.start, width * part.stop, width)
            rows = firsts + values[firsts[0] : firsts[-1] + width].reshape(-1, width).argmax(axis=1)
            block_row[part], block_max[part] = rows, values[rows]
        for start, size, pairs in zip(accumulate(sizes, initial=0), sizes, sizes[1:], strict=False):
            left, right = (slice(start + side, start + 2 * pairs, 2) for side in (0, 1))
            above = slice(start + size, start + size + pairs)
            is_right = block_max[right] > block_max[left]
            block_row[above] = np.where(is_right, block_row[right], block_row[left])
            np.maximum(block_max[left], block_max[right], out=block_max[above])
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
        height = 0
        while len(ranges):
            # An odd end lies half outside a block of the next level, so it is read at this one.
            for end, step in ((low, 0), (high, -1)):
                odd = np.flatnonzero(end & 1)
                rows, owners = self._largest_rows(height, end[odd] + step), ranges[odd]
                wins = np.flatnonzero(self.values[rows] > best[owners])
                rows, owners = rows[wins], owners[wins]
                best[owners], best_row[owners] = self.values[rows], rows
            low, high = (low + 1) >> 1, high >> 1
            unread = np.flatnonzero(low < high)
            ranges, low, high, height = ranges[unread], low[unread], high[unread], height + 1
        return best_row

    def _largest_rows(self, height: int, nodes: Ints) -> Ints:
        """The row of the first of the largest values in each of those blocks of `2**height`."""
        if height >= _FIRST_STORED_HEIGHT:
            offset = sum(len(self.values) >> at for at in range(_FIRST_STORED_HEIGHT, height))
            return self.block_row[offset + nodes]
        firsts = nodes << height
        rows: Ints = firsts + self.values[firsts[:, None] + np.arange(1 << height)].argmax(axis=1)
        return rows
