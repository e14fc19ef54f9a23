"""Samples counters, so that no peak or trough is lost at any zoom."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tb_plugin.sampler.arrays import Floats, Ints
from tb_plugin.sampler.grid import Grid
from tb_plugin.sampler.pyramid import Pyramid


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
    value: Pyramid
    negated_value: Pyramid

    def describe(self) -> list[dict[str, float]]:
        """How many readings each counter has, and the least and the greatest."""
        first, stop = self.offsets[:-1], self.offsets[1:]
        lows = self.value.values[self.negated_value.argmax(first, stop)].tolist()
        highs = self.value.values[self.value.argmax(first, stop)].tolist()
        columns = zip((stop - first).tolist(), lows, highs, strict=True)
        return [{"events": events, "min": low, "max": high} for events, low, high in columns]

    def sample(self, counter: int, grid: Grid) -> CounterSample:
        """Equals the min, max and last of each bucket's readings, at O(buckets x log readings)."""
        lane_first, lane_stop = self.offsets[counter : counter + 2]
        rows = lane_first + grid.first_rows(self.time_ns[lane_first:lane_stop])
        bucket = np.flatnonzero(rows[1:] > rows[:-1])
        first, stop, values = rows[bucket], rows[bucket + 1], self.value.values
        return CounterSample(
            before=float(values[rows[0] - 1]) if rows[0] > lane_first else None,
            bucket=bucket,
            low=values[self.negated_value.argmax(first, stop)],
            high=values[self.value.argmax(first, stop)],
            last=values[stop - 1],
        )
