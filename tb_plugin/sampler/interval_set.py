"""A union of intervals that says how much of any stretch of time it covers."""

from dataclasses import dataclass

import numpy as np

from tb_plugin.sampler.arrays import Bools, Ints, prefix_sums, sum_by
from tb_plugin.sampler.grid import Grid
from tb_plugin.sampler.native import SWEEPS, load_extension
from tb_plugin.sampler.segments import count_edges

_EITHER, _BOTH, _ONLY_FIRST = range(3)  # as in interval_sets.h


@dataclass(frozen=True)
class IntervalSet:
    """Half-open intervals in time order, none empty and no two touching."""

    start_ns: Ints
    before_ns: Ints  # the prefix sums of their lengths

    @classmethod
    def union(cls, start_ns: Ints, end_ns: Ints) -> "IntervalSet":
        if united := _unite_in_c(start_ns, end_ns):
            return united
        # Which end belongs to which start does not matter to a union, so each is sorted alone.
        lasts = end_ns > start_ns
        starts, ends = start_ns[lasts], end_ns[lasts]
        for times in (starts, ends):
            times.sort(kind="stable")  # they come in long ascending runs, which this merges
        if united := _unite_in_c(starts, ends):
            return united
        gaps = np.flatnonzero(starts[1:] > ends[:-1])
        starts, ends = np.append(starts[:1], starts[gaps + 1]), np.append(ends[gaps], ends[-1:])
        return cls(starts, prefix_sums(ends - starts))

    @classmethod
    def merge(cls, *parts: "IntervalSet") -> "IntervalSet":
        if len(parts) == 2 and (merged := _combine_in_c(parts[0], parts[1], _EITHER)):
            return merged
        none = np.empty(0, np.int64)
        start_ns = np.concatenate([none, *(part.start_ns for part in parts)])
        return cls.union(start_ns, np.concatenate([none, *(part.end_ns for part in parts)]))

    @classmethod
    def between(cls, start_ns: int, end_ns: int) -> "IntervalSet":
        return cls.union(np.array([start_ns], np.int64), np.array([end_ns], np.int64))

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
        first, stop = self.start_ns.searchsorted(start_ns), self.start_ns.searchsorted(end_ns)
        return self._before(end_ns, stop) - self._before(start_ns, first)

    def before(self, time_ns: Ints) -> Ints:
        """The time covered before each time."""
        return self._before(time_ns, self.start_ns.searchsorted(time_ns))

    def between_times(self, time_ns: Ints) -> Ints:
        """Equals `within(time_ns[:-1], time_ns[1:])`, but looks each time up once."""
        return np.diff(self.before(time_ns))

    def by_bucket(self, grid: Grid) -> Ints:
        """Equals `within` for each bucket, but looks each edge up once."""
        return np.diff(self._before(grid.edges_ns, grid.first_rows(self.start_ns)))

    def holds(self, time_ns: Ints) -> Bools:
        if len(self.start_ns) == 1:
            return (time_ns >= int(self.start_ns[0])) & (time_ns < int(self.end_ns[0]))
        edges_ns = np.column_stack([self.start_ns, self.end_ns]).ravel()
        return (count_edges(edges_ns, time_ns) & 1).astype(bool)

    def split_by(self, other: "IntervalSet") -> tuple["IntervalSet", "IntervalSet"]:
        """The parts inside the other, and those outside it."""
        return self.inside(other), self.outside(other)

    def inside(self, other: "IntervalSet") -> "IntervalSet":
        if len(other.start_ns) == 1:
            return self._clipped(other.start_ns, other.end_ns)
        return _combine_in_c(self, other, _BOTH) or self._cut_to(other.start_ns, other.end_ns)

    def outside(self, other: "IntervalSet") -> "IntervalSet":
        if rest := _combine_in_c(self, other, _ONLY_FIRST):
            return rest
        limits = np.iinfo(np.int64)
        holes = np.append(limits.min, other.end_ns), np.append(other.start_ns, limits.max)
        return self._cut_to(*holes)

    def _clipped(self, start_ns: Ints, end_ns: Ints) -> "IntervalSet":
        """Equals `_cut_to` for one window, of which only the first and last interval can change."""
        edges_ns = np.append(start_ns, end_ns)
        low_ns, high_ns = self._before(edges_ns, self.start_ns.searchsorted(edges_ns))
        if low_ns == high_ns:
            return IntervalSet.merge()
        first = self.before_ns.searchsorted(low_ns, "right") - 1
        stop = self.before_ns.searchsorted(high_ns)
        before_ns = self.before_ns[first : stop + 1] - low_ns
        before_ns[[0, -1]] = 0, high_ns - low_ns
        return IntervalSet(np.maximum(self.start_ns[first:stop], start_ns[0]), before_ns)

    def _cut_to(self, start_ns: Ints, end_ns: Ints) -> "IntervalSet":
        """The windows are in time order, none empty and no two touching."""
        own_end_ns = self.end_ns
        first = np.searchsorted(end_ns, self.start_ns, "right")
        pieces = np.searchsorted(start_ns, own_end_ns) - first
        own = np.repeat(np.arange(len(first)), pieces)
        window = np.arange(len(own)) + (first - prefix_sums(pieces)[:-1])[own]
        starts = np.maximum(self.start_ns[own], start_ns[window])
        return IntervalSet(
            starts, prefix_sums(np.minimum(own_end_ns[own], end_ns[window]) - starts)
        )

    def _before(self, time_ns: Ints, started: Ints) -> Ints:
        """The time covered before each time, given how many intervals start before it."""
        if not len(self.start_ns):
            return np.zeros(len(time_ns), np.int64)
        last = np.maximum(started - 1, 0)
        into_ns = np.maximum(time_ns - self.start_ns[last], 0)
        before_ns: Ints = np.minimum(self.before_ns[last] + into_ns, self.before_ns[1:][last])
        return before_ns


def _unite_in_c(start_ns: Ints, end_ns: Ints) -> IntervalSet | None:
    """None unless the starts ascend."""
    return _call_c("unite_ordered", (start_ns, end_ns))


def _combine_in_c(first: IntervalSet, second: IntervalSet, how: int) -> IntervalSet | None:
    columns = first.start_ns, first.before_ns, second.start_ns, second.before_ns
    return _call_c("combine_sets", columns, how)


def _call_c(function: str, columns: tuple[Ints, ...], *options: int) -> IntervalSet | None:
    """None where numpy has to do it."""
    if any(each.dtype != np.int64 for each in columns) or not (native := load_extension(SWEEPS)):
        return None
    made = getattr(native, function)(*map(np.ascontiguousarray, columns), *options)
    return IntervalSet(*(np.frombuffer(each, np.int64) for each in made)) if made else None


def union_lengths(group: Ints, start_ns: Ints, end_ns: Ints, groups: int) -> Ints:
    """Equals the `total_ns` of each group's `IntervalSet.union`."""
    start_ns, end_ns = (times[np.lexsort((times, group))] for times in (start_ns, end_ns))
    group = np.sort(group)
    follows = np.flatnonzero(group[1:] == group[:-1]) + 1
    start_ns[follows] = np.maximum(start_ns[follows], end_ns[follows - 1])
    return sum_by(group, end_ns - start_ns, groups)
