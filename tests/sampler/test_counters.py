import numpy as np
import pytest

from tb_plugin.sampler.counters import CounterLanes
from tb_plugin.sampler.grid import Grid


@pytest.mark.parametrize("buckets", [1, 3, 20, 50, 1000])
@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_each_bucket_has_the_extremes_of_its_readings(buckets, dtype):
    random, offsets = np.random.default_rng(buckets), np.array([0, 1, 64, 1501, 3000])
    time_ns = np.concatenate([np.sort(random.integers(0, 1000, n)) for n in np.diff(offsets)])
    values = random.integers(-(10**6), 10**6, 3000).astype(dtype)
    lanes, grid = CounterLanes(offsets, time_ns, values), Grid(0, 1000, buckets)
    for counter, described in enumerate(lanes.describe()):
        own = slice(*offsets[counter : counter + 2])
        assert (described["min"], described["max"]) == (values[own].min(), values[own].max())
        bucket = np.searchsorted(grid.edges_ns, time_ns[own], "right") - 1
        readings = {each: values[own][bucket == each] for each in np.unique(bucket)}
        expected = [(each, min(found), max(found), found[-1]) for each, found in readings.items()]
        assert list(zip(*lanes.sample(counter, grid)[1:], strict=True)) == expected
