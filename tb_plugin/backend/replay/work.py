"""Work that runs in order on streams: the GPU's, or the collectives on gloo's threads."""

from functools import cached_property

import numpy as np

from tb_plugin.backend.analysis.collectives import Collectives
from tb_plugin.backend.analysis.columns import processes_of
from tb_plugin.backend.model.trace import Events
from tb_plugin.backend.replay.graph import GraphBuilder
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import NO_ROW, Bools, Ints
from tb_plugin.sampler.ordering import order_intervals
from tb_plugin.sampler.take import take

ROUNDING_NS = 1000  # old traces have whole microseconds


class TimeAxis:
    """Lays the threads of a trace end to end, so that one sorted array serves them all."""

    def __init__(self, duration_ns: int) -> None:
        self.span_ns = duration_ns + 3

    def key(self, thread: Ints | int, time_ns: Ints | int) -> Ints:
        first = np.multiply(thread, self.span_ns, dtype=np.int64)
        first += 1
        keys: Ints = first + np.clip(time_ns, -1, self.span_ns - 2)
        return keys

    def split(self, key: Ints) -> tuple[Ints, Ints]:
        """Each key's thread and time."""
        thread = key // self.span_ns  # several times faster than `np.divmod`
        return thread, key - thread * self.span_ns - 1


class Work:
    """Parallel columns, by stream and then by start. An item is a position in them.

    `launch` is the row of the call that issued each, or NO_ROW. `start` and `end` are its nodes.
    A collective of several kernels is one item, with the row of the first.
    """

    def __init__(
        self,
        trace: StoredTrace,
        graph: GraphBuilder,
        rows: Ints,
        launch: Ints,
        is_comm: Bools,
        calls: Collectives | None = None,
    ) -> None:
        events, self.axis = trace.events, TimeAxis(trace.facts.duration_ns)
        times_ns = events.start_ns[rows], events.duration_ns[rows]
        order = order_intervals(events.thread[rows], *times_ns, np.zeros(len(rows), np.int8))
        self.end_ns: Ints = (times_ns[0] + times_ns[1])[order]
        if calls and len(later := _later_kernels(events, rows[order], is_comm[order], calls)):
            kept = np.delete(np.arange(len(order)), later)
            order, self.end_ns = order[kept], np.maximum.reduceat(self.end_ns, kept)
        self.row, self.launch, self.is_comm = rows[order], launch[order], is_comm[order]
        self.stream, self.start_ns = events.thread[self.row], events.start_ns[self.row]
        self.is_launched = self.launch != NO_ROW
        self.launch_ns = np.where(self.is_launched, events.start_ns[self.launch], -1)
        self.launcher = np.where(self.is_launched, events.thread[self.launch], NO_ROW)
        self.process = np.where(self.is_launched, processes_of(trace, self.launch), NO_ROW)
        self.follows: Bools = np.diff(self.stream, prepend=NO_ROW) == 0  # another on its stream
        self.start = graph.add_nodes(self.start_ns, self.stream, self.row)
        self.end = graph.add_nodes(self.end_ns, self.stream, self.row)

    def __len__(self) -> int:
        return len(self.row)

    def last_launched(self, stream: Ints | int, time_ns: Ints) -> Ints:
        """The last item of each stream that was launched before each time, or NO_ROW."""
        return self._last(self._launch_keys, stream, time_ns - 1)

    def last_ended(self, stream: Ints | int, time_ns: Ints) -> Ints:
        """The last item of each stream that had ended by each time, or NO_ROW."""
        return self._last(self._end_keys, stream, time_ns + ROUNDING_NS)

    def next_launched(self, stream: Ints | int, time_ns: Ints) -> Ints:
        """The first item of each stream that was launched at or after each time, or NO_ROW."""
        found = np.searchsorted(self._launch_keys, self.axis.key(stream, time_ns))
        is_there = (found < len(self)) & (self.stream.take(found, mode="clip") == stream)
        return np.where(is_there, found, NO_ROW)

    def _last(self, keys: Ints, stream: Ints | int, time_ns: Ints) -> Ints:
        found = np.searchsorted(keys, self.axis.key(stream, time_ns), "right") - 1
        return np.where(self.stream[found] == stream, found, NO_ROW)

    @cached_property
    def _launch_keys(self) -> Ints:
        return np.maximum.accumulate(self.axis.key(self.stream, self.launch_ns))

    @cached_property
    def _end_keys(self) -> Ints:
        return np.maximum.accumulate(self.axis.key(self.stream, self.end_ns))


def _later_kernels(events: Events, rows: Ints, is_comm: Bools, calls: Collectives) -> Ints:
    """The positions of the kernels that directly follow another of their collective's."""
    at = np.flatnonzero(is_comm)
    is_later = ~np.isin(rows[at], calls.event)
    if not is_later.any() or is_later.all():
        return at[:0]
    turn = np.arange(len(at))
    first = np.maximum.accumulate(np.where(is_later, 0, turn))
    own, head = rows[at], rows[at[first]]
    by_row = np.argsort(calls.event)
    call = by_row[np.searchsorted(calls.event[by_row], head).clip(max=len(by_row) - 1)]
    is_later &= (calls.event[call] == head) & (at - at[first] == turn - first)
    is_later &= events.thread[own] == events.thread[head]
    is_later &= events.start_ns[own] < (calls.start_ns + calls.duration_ns)[call]
    return np.compress(is_later, at)


class Timeline:
    """Some items, sorted by an owner, such as the launching thread, and then by a time."""

    def __init__(self, axis: TimeAxis, items: Ints, owner: Ints, time_ns: Ints) -> None:
        keys = axis.key(take(owner, items), take(time_ns, items))
        if (keys[1:] < keys[:-1]).any():
            order = np.argsort(keys, kind="stable")
            keys, items = take(keys, order), take(items, order)
        self._axis, self._keys, self._items, self._owner = axis, keys, items, owner

    def last(self, owner: Ints, time_ns: Ints, skip: int = 0) -> Ints:
        """Each owner's last item up to each time, or the one `skip` places before it."""
        at = np.searchsorted(self._keys, self._axis.key(owner, time_ns), "right") - 1 - skip
        return self._at(np.maximum(at, -1), owner)

    def next(self, owner: Ints, time_ns: Ints) -> Ints:
        """Each owner's first item from each time on, or NO_ROW."""
        return self._at(np.searchsorted(self._keys, self._axis.key(owner, time_ns)), owner)

    def count(self, owner: Ints, time_ns: Ints) -> Ints:
        """How many items each owner has up to each time."""
        before = np.searchsorted(self._keys, self._axis.key(owner, -1))
        return np.searchsorted(self._keys, self._axis.key(owner, time_ns), "right") - before

    def _at(self, at: Ints, owner: Ints) -> Ints:
        if not len(self._items):
            return np.full(np.shape(at), NO_ROW)
        item = self._items.take(at, mode="clip")
        is_there = (at >= 0) & (at < len(self._items)) & (self._owner[item] == owner)
        return np.where(is_there, item, NO_ROW)
