"""The host and device time of each call of an operator or annotation."""

from dataclasses import dataclass

import numpy as np

from tb_plugin.backend.model.trace import GPU_WORK, OPERATORS, Events, is_kind
from tb_plugin.sampler.arrays import NO_ROW, Bools, Ints, self_times, sum_by
from tb_plugin.sampler.blocks import gather
from tb_plugin.sampler.forest import Forest, positions_in


@dataclass(frozen=True)
class Calls:
    """Operators and annotations, in the order of their rows."""

    row: Ints
    forest: Forest  # of positions in these columns
    host_total_ns: Ints
    host_self_ns: Ints  # without child operators; runtime calls stay in
    device_total_ns: Ints  # the GPU work launched by it and by those in it
    device_self_ns: Ints
    work: Ints  # the rows of GPU work
    launcher: Ints  # for each of those, the position of its innermost call, or NO_ROW


def time_calls(events: Events) -> Calls:
    """Takes about 130 bytes a call. For totals of a very large trace, use `total_calls`."""
    rows = np.flatnonzero(is_kind(events.kind, OPERATORS))
    work = np.flatnonzero(is_kind(events.kind, GPU_WORK))
    position = positions_in(rows, len(events.kind))
    forest = Forest(gather(position, gather(events.parent, rows)))
    launcher = gather(position, gather(events.parent, work))
    total_ns = events.duration_ns[rows]
    device_self_ns = sum_by(launcher - NO_ROW, events.duration_ns[work], len(rows) + 1)[1:]
    return Calls(
        row=rows,
        forest=forest,
        host_total_ns=total_ns,
        host_self_ns=self_times(total_ns, forest.parent),
        device_total_ns=forest.subtree_sums(device_self_ns),
        device_self_ns=device_self_ns,
        work=work,
        launcher=launcher,
    )


def causes_of(events: Events, work: Ints) -> Ints:
    """For GPU work, its launch, else its operator, else NO_ROW."""
    launch = events.launch[work]
    return np.where(launch != NO_ROW, launch, events.parent[work])


def launched_at_ns(events: Events, rows: Ints) -> Ints:
    """When the host began each event: for GPU work its cause, else itself.

    Negative for work that was already queued when the trace began.
    """
    at_ns, work = events.start_ns[rows], np.flatnonzero(is_kind(events.kind[rows], GPU_WORK))
    cause = causes_of(events, rows[work])
    at_ns[work[cause != NO_ROW]] = events.start_ns[cause[cause != NO_ROW]]
    if len(uncaused := work[cause == NO_ROW]):
        at_ns[uncaused[_begins_with_backlog(events)[events.thread[rows[uncaused]]]]] = -1
    return at_ns


def _begins_with_backlog(events: Events) -> Bools:
    """For each stream, whether all its work without a cause comes before all that has one.

    A stream runs in the order of launch, so that work is older than the trace. Where the two are
    mixed, or none has a cause, the profiler has missed launches.
    """
    work = np.flatnonzero(is_kind(events.kind, GPU_WORK))
    stream, start_ns = events.thread[work], events.start_ns[work]
    is_caused, never_ns = causes_of(events, work) != NO_ROW, np.iinfo(np.int64).max
    first_caused_ns = np.full(stream.max() + 1, never_ns)
    np.minimum.at(first_caused_ns, stream[is_caused], start_ns[is_caused])
    has_backlog: Bools = first_caused_ns != never_ns
    has_backlog[stream[~is_caused & (start_ns > first_caused_ns[stream])]] = False
    return has_backlog
