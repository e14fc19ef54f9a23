"""A window cut into buckets."""

import numpy as np

from tb_plugin.sampler.arrays import Ints
from tb_plugin.sampler.native import SWEEPS, load_extension


class Grid:
    """One half-open bucket a pixel, with edges on whole nanoseconds; none is narrower than 1 ns."""

    def __init__(self, start_ns: int, end_ns: int, pixels: int) -> None:
        span_ns = end_ns - start_ns
        self.buckets = min(pixels, span_ns)
        whole_ns, rest_ns = divmod(span_ns, self.buckets)
        steps = np.arange(self.buckets + 1, dtype=np.int64)
        self.edges_ns: Ints = start_ns + steps * whole_ns + steps * rest_ns // self.buckets
        self.widest_bucket_ns = whole_ns + bool(rest_ns)

    def first_rows(self, times_ns: Ints) -> Ints:
        """For each edge, the first of the sorted times that is not before it."""
        if native := load_extension(SWEEPS):
            found = native.first_rows(np.ascontiguousarray(times_ns, np.int64), self.edges_ns)
            return np.frombuffer(found, np.int64)
        low, high = np.searchsorted(times_ns, self.edges_ns[[0, -1]])
        first: Ints = low + np.searchsorted(times_ns[low:high], self.edges_ns)
        return first
