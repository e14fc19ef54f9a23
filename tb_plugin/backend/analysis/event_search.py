"""Finds events by kind and name in an index of any size, with no temporary as long as the trace."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tb_plugin.backend.model.trace import Kind, is_kind
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import Array, Bools, Ints
from tb_plugin.sampler.blocks import blocks, mark_used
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
    found = scan_events(trace, kinds, pattern, before_ns=before_ns)
    return np.concatenate([np.empty(0, dtype), *(rows.astype(dtype, copy=False) for rows in found)])


def has_event(
    trace: StoredTrace, kinds: Sequence[Kind], pattern: re.Pattern[str] | None = None
) -> bool:
    return next(scan_events(trace, kinds, pattern), None) is not None


def scan_events(
    trace: StoredTrace,
    kinds: Sequence[Kind],
    pattern: re.Pattern[str] | None = None,
    *,
    before_ns: int | None = None,
) -> Iterator[Ints]:
    """The rows of `find_events` a block at a time, without the blocks that have none."""
    events, lanes = trace.events, trace.lanes.offsets
    names = pattern and NameTable.testing(trace, pattern.search)
    if names and names.rules_out_all():
        return
    for block in blocks(len(events.kind)):
        if before_ns is not None:
            # A lane is in time order, so the block's earliest event begins it or one of its lanes.
            first, stop = lanes.searchsorted([block.start, block.stop])
            if events.start_ns[np.append(lanes[first:stop], block.start)].min() >= before_ns:
                continue
        kind = events.kind[block]
        if kind.min() > max(kinds) or kind.max() < min(kinds):
            continue
        if names:
            rows = names.find(block)
            rows = rows[is_kind(take(events.kind, rows), kinds)]
        else:
            rows = np.flatnonzero(is_kind(kind, kinds))
            rows += block.start
        if before_ns is not None:
            rows = rows[take(events.start_ns, rows) < before_ns]
        if len(rows):
            yield rows
