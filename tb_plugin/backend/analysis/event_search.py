"""Finds events by kind and name in an index of any size, with no temporary as long as the trace."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tb_plugin.backend.analysis.overlap import intervals_of
from tb_plugin.backend.model.trace import Kind, is_kind
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import Array, Bools, Ints
from tb_plugin.sampler.blocks import blocks, mark_used
from tb_plugin.sampler.interval_set import IntervalSet
from tb_plugin.sampler.marks import climb_marked, find_marked
from tb_plugin.sampler.take import take

_UNJUDGED = -128
_ROWS_PER_JUDGEMENT = 2000  # about as many are scanned in the time that a name is searched
_SAMPLE_STEP = 61


class NameTable:
    """What `judge` says of names, as a number from -127 to 127. It sees each name only once."""

    def __init__(self, trace: StoredTrace, judge: Callable[[str], int]) -> None:
        self._trace, self._judge = trace, judge
        self._table = np.full(trace.string_count, _UNJUDGED, np.int8)

    @classmethod
    def testing(cls, trace: StoredTrace, test: Callable[[str], object]) -> "NameTable":
        """For `passes`."""
        return cls(trace, lambda name: bool(test(name)))

    def of(self, rows: Ints) -> Array:
        """For each of some events."""
        names = take(self._trace.events.name, rows)
        verdicts = take(self._table, names)
        if verdicts.min(initial=0) == _UNJUDGED:
            new = np.flatnonzero(mark_used(names[verdicts == _UNJUDGED], len(self._table)))
            self._table[new] = list(map(self._judge, self._trace.strings(new)))
            verdicts = take(self._table, names)
        return verdicts

    def passes(self, rows: Ints) -> Bools:
        passes: Bools = np.empty(len(rows), bool)
        for block in blocks(len(rows)):
            passes[block] = self.of(rows[block])
        return passes

    def rules_out_all(self) -> bool:
        """True only if no name passes. It looks only where that costs less than a scan."""
        if len(self._table) * _ROWS_PER_JUDGEMENT > len(self._trace.events.name):
            return False
        self._table[:] = list(map(self._judge, self._trace.all_strings()))
        return not self._table.any()

    def find(self, block: slice) -> Ints:
        """The rows of a block that pass."""
        rows: Ints = block.start + find_marked(self._trace.events.name[block], self._table)
        return rows[self.passes(rows)] if len(rows) else rows

    def climb(self, rows: Ints, wanted: int, levels: int) -> tuple[Ints, Array]:
        """`climb_marked` through the events' parents. Verdicts must be bits, and not negative."""
        events = self._trace.events
        while True:
            top, met = climb_marked(rows, events.parent, events.name, self._table, wanted, levels)
            if met.min(initial=0) >= 0:
                return top, met
            self.of(new := top[met < 0])
            if len(new) > _SAMPLE_STEP:  # each level of new names costs a pass, so meet them in few
                self.climb(new[::_SAMPLE_STEP], wanted, levels)


def find_events(
    trace: StoredTrace,
    kinds: Sequence[Kind],
    pattern: re.Pattern[str] | None = None,
    *,
    before_ns: int | None = None,
    dtype: type[np.signedinteger[Any]] = np.int64,
) -> Ints:
    """The rows, ascending, of those kinds that have the pattern in their name and start in time."""
    during = None if before_ns is None else _time_before(trace, before_ns)
    found = scan_events(trace, kinds, pattern, during=during)
    return np.concatenate([np.empty(0, dtype), *(rows.astype(dtype, copy=False) for rows in found)])


def has_event(
    trace: StoredTrace, kinds: Sequence[Kind], pattern: re.Pattern[str] | None = None
) -> bool:
    return next(scan_events(trace, kinds, pattern), None) is not None


def is_within_event(
    trace: StoredTrace, kinds: Sequence[Kind], pattern: re.Pattern[str], time_ns: Ints
) -> Bools:
    """Whether each time lies in one of the events that `find_events` would find."""
    events, names = trace.events, NameTable.testing(trace, pattern.search)
    lanes, is_within = trace.lanes.offsets, np.zeros(len(time_ns), bool)
    is_long = np.diff(lanes) > len(time_ns)
    firsts, stops = lanes[:-1][is_long].tolist(), lanes[1:][is_long].tolist()
    holders = [np.empty(0, np.int64)]
    for first, stop in zip([0, *stops], [*firsts, len(events.kind)], strict=True):  # short lanes
        for block in blocks(stop - first):
            is_of_kind = is_kind(events.kind[first:stop][block], kinds)
            rows = first + block.start + np.flatnonzero(is_of_kind)
            holders.append(rows[names.passes(rows)])
    for first, stop in zip(firsts, stops, strict=True):
        # A lane's events are disjoint, so only the last to begin can hold a time.
        rows = first - 1 + events.start_ns[first:stop].searchsorted(time_ns, "right")
        holds = (rows >= first) & (time_ns < events.start_ns[rows] + events.duration_ns[rows])
        holds &= is_kind(events.kind[rows], kinds)
        is_within[holds] |= names.passes(rows[holds])
    is_within |= intervals_of(events, np.concatenate(holders)).holds(time_ns)
    return is_within


def count_events(trace: StoredTrace, kind: Kind, during: IntervalSet) -> int:
    """How many events of that kind start in some time."""
    events, count = trace.events, 0
    for block, is_whole in _blocks_during(trace, during):
        if (is_counted := events.kind[block] == int(kind)).any() and not is_whole:
            is_counted &= during.holds(events.start_ns[block])
        count += int(np.count_nonzero(is_counted))
    return count


def scan_events(
    trace: StoredTrace,
    kinds: Sequence[Kind],
    pattern: re.Pattern[str] | None = None,
    *,
    during: IntervalSet | None = None,
) -> Iterator[Ints]:
    """The rows of `find_events` a block at a time, without the blocks that have none.

    With `during`, only the events that start in that time.
    """
    events, names = trace.events, pattern and NameTable.testing(trace, pattern.search)
    if names and names.rules_out_all():
        return
    for block, is_whole in _blocks_during(trace, during):
        kind = events.kind[block]
        if kind.min() > max(kinds) or kind.max() < min(kinds):
            continue
        if names:
            rows = names.find(block)
            rows = rows[is_kind(take(events.kind, rows), kinds)]
        else:
            rows = np.flatnonzero(is_kind(kind, kinds))
            rows += block.start
        if during is not None and not is_whole:
            rows = rows[during.holds(take(events.start_ns, rows))]
        if len(rows):
            yield rows


def _time_before(trace: StoredTrace, before_ns: int) -> IntervalSet:
    """All time before then, cut to the events' starts so that its length fits 64 bits."""
    lanes, start_ns = trace.lanes.offsets, trace.events.start_ns
    last_ns = int(start_ns[lanes[1:] - 1].max(initial=0))
    return IntervalSet.between(start_ns[lanes[:-1]].min(initial=0), min(before_ns, last_ns + 1))


def _blocks_during(trace: StoredTrace, during: IntervalSet | None) -> Iterator[tuple[slice, bool]]:
    """The blocks whose events may start in that time, and whether all of them do."""
    lanes, start_ns = trace.lanes.offsets, trace.events.start_ns
    for block in blocks(len(start_ns)):
        if during is None:
            yield block, True
            continue
        # A lane is in time order, so the earliest and the latest lie at an end of one.
        firsts = lanes[slice(*lanes.searchsorted([block.start + 1, block.stop]))]
        edge_starts_ns = start_ns[
            np.concatenate([firsts, firsts - 1, [block.start, block.stop - 1]])
        ]
        from_ns, until_ns = edge_starts_ns.min(keepdims=True), edge_starts_ns.max(keepdims=True) + 1
        if covered_ns := during.within(from_ns, until_ns)[0]:
            yield block, covered_ns == (until_ns - from_ns)[0]
