"""Samples counters, so that no peak or trough is lost at any zoom."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tb_plugin.sampler.arrays import Array, Floats, Ints, prefix_sums
from tb_plugin.sampler.grid import Grid
from tb_plugin.sampler.pyramid import Pyramid
from tb_plugin.sampler.segments import rows_of

_READINGS_PER_BLOCK = 32


class CounterSample(NamedTuple):
    """The buckets in which the counter has readings."""

    before: float | None  # the last reading before the window
    bucket: Ints
    low: Floats
    high: Floats
    last: Floats


@dataclass(frozen=True)
class CounterLanes:
    """Rows `offsets[i]:offsets[i + 1]` are the readings of counter i, in time order."""

    offsets: Ints
    time_ns: Ints
    value: Array

    def describe(self) -> list[dict[str, float]]:
        """How many readings each counter has, and the least and the greatest."""
        first, stop = self.offsets[:-1], self.offsets[1:]
        lows, highs = self._extremes(first, stop)
        columns = zip((stop - first).tolist(), lows.tolist(), highs.tolist(), strict=True)
        return [{"events": events, "min": low, "max": high} for events, low, high in columns]

    def sample(self, counter: int, grid: Grid) -> CounterSample:
        """Equals the min, max and last of each bucket's readings, at O(buckets x log readings)."""
        lane_first, lane_stop = self.offsets[counter : counter + 2]
        rows = lane_first + grid.first_rows(self.time_ns[lane_first:lane_stop])
        bucket = np.flatnonzero(rows[1:] > rows[:-1])
        first, stop = rows[bucket], rows[bucket + 1]
        before = float(self.value[rows[0] - 1]) if rows[0] > lane_first else None
        return CounterSample(before, bucket, *self._extremes(first, stop), self.value[stop - 1])

    def _extremes(self, first: Ints, stop: Ints) -> tuple[Floats, Floats]:
        """The least and the greatest value of each run of readings. No run is empty."""
        size = _READINGS_PER_BLOCK
        first_block, stop_block = first // size + 1, stop // size
        # The readings at a run's two ends are read one by one, and at least one is at its head.
        head_stop = np.minimum(first_block * size, stop)
        tail_first = np.maximum(stop_block * size, head_stop)
        ends = np.column_stack([first, tail_first]), np.column_stack([head_stop, stop])
        values = self.value[rows_of(ends[0].ravel(), ends[1].ravel())]
        offsets = prefix_sums(head_stop - first + stop - tail_first)[:-1]
        low, high = np.minimum.reduceat(values, offsets), np.maximum.reduceat(values, offsets)
        if len(long := np.flatnonzero(first_block < stop_block)):
            negated_lows, highs = (
                each.values[each.argmax(first_block[long], stop_block[long])]
                for each in self._blocks
            )
            low[long], high[long] = (
                np.minimum(low[long], -negated_lows),
                np.maximum(high[long], highs),
            )
        return low, high

    @cached_property
    def _blocks(self) -> tuple[Pyramid, Pyramid]:
        """Over each block's least value, negated, and its greatest. They take one pass to make."""
        firsts = np.arange(0, len(self.value), _READINGS_PER_BLOCK)
        lows, highs = (each.reduceat(self.value, firsts) for each in (np.minimum, np.maximum))
        return Pyramid.build(-lows), Pyramid.build(highs)
