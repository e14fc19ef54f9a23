"""A union of intervals that says how much of any stretch of time it covers."""

from dataclasses import dataclass

import numpy as np

from tb_plugin.sampler.arrays import Bools, Ints, prefix_sums


@dataclass(frozen=True)
class Coverage:
    """Half-open intervals in time order, none empty and no two touching."""

    start_ns: Ints
    before_ns: Ints  # the prefix sums of their lengths

    @classmethod
    def union(cls, start_ns: Ints, end_ns: Ints) -> "Coverage":
        # Which end belongs to which start does not matter to a union, so each is sorted alone.
        lasts = end_ns > start_ns
        starts, ends = np.sort(start_ns[lasts]), np.sort(end_ns[lasts])
        gaps = np.flatnonzero(starts[1:] > ends[:-1])
        starts, ends = np.append(starts[:1], starts[gaps + 1]), np.append(ends[gaps], ends[-1:])
        return cls(starts, prefix_sums(ends - starts))

    @property
    def length_ns(self) -> Ints:
        return np.diff(self.before_ns)

    @property
    def end_ns(self) -> Ints:
        return self.start_ns + self.length_ns

    @property
    def total_ns(self) -> int:
        return int(self.before_ns[-1])

    def within(self, start_ns: Ints, end_ns: Ints) -> Ints:
        """The time covered in each window, at O(log intervals) a window."""
        return self._before(end_ns) - self._before(start_ns)

    def split_by(self, other: "Coverage") -> tuple["Coverage", "Coverage"]:
        """The parts inside the other, and those outside it."""
        edges = np.sort(np.concatenate((self.start_ns, self.end_ns, other.start_ns, other.end_ns)))
        left, right = edges[:-1], edges[1:]
        mine, theirs = self._holds(left), other._holds(left)
        inside, outside = mine & theirs, mine & ~theirs
        return self.union(left[inside], right[inside]), self.union(left[outside], right[outside])

    def _holds(self, time_ns: Ints) -> Bools:
        begun = np.searchsorted(self.start_ns, time_ns, "right")
        holds: Bools = begun > np.searchsorted(self.end_ns, time_ns, "right")
        return holds

    def _before(self, time_ns: Ints) -> Ints:
        if not len(self.start_ns):
            return np.zeros(len(time_ns), np.int64)
        last = np.maximum(np.searchsorted(self.start_ns, time_ns, "right") - 1, 0)
        length_ns = self.before_ns[last + 1] - self.before_ns[last]
        before_ns: Ints = self.before_ns[last] + np.clip(
            time_ns - self.start_ns[last], 0, length_ns
        )
        return before_ns
