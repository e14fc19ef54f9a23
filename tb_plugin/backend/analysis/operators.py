"""The host and device time of each call of an operator or annotation."""

from dataclasses import dataclass

import numpy as np

from tb_plugin.backend.model.trace import GPU_WORK, OPERATORS, Events, is_kind, rows_of_kind
from tb_plugin.sampler.arrays import NO_ROW, Bools, Ints, self_times, sum_by
from tb_plugin.sampler.blocks import blocks, gather
from tb_plugin.sampler.forest import Forest, positions_in
from tb_plugin.sampler.take import take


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
    cause = take(events.launch, work)
    unlaunched = np.flatnonzero(cause == NO_ROW)
    cause[unlaunched] = events.parent[work[unlaunched]]
    return cause


def launched_at_ns(events: Events, rows: Ints) -> Ints:
    """When the host began each event: for GPU work its cause, else itself.

    Negative for work that was already queued when the trace began.
    """
    at_ns, uncaused = np.empty(len(rows), np.int64), [np.empty(0, np.intp)]
    for block in blocks(len(rows)):
        source = rows[block]
        if (is_work := is_kind(take(events.kind, source), GPU_WORK)).any():
            cause = causes_of(events, source)
            uncaused.append(block.start + np.flatnonzero(is_work & (cause == NO_ROW)))
            source = np.where(is_work & (cause != NO_ROW), cause, source)
        take(events.start_ns, source, out=at_ns[block])
    if len(at := np.concatenate(uncaused)):
        at_ns[at[_begins_with_backlog(events)[events.thread[rows[at]]]]] = -1
    return at_ns


def _begins_with_backlog(events: Events) -> Bools:
    """For each stream, whether all its work without a cause comes before all that has one.

    A stream runs in the order of launch, so that work is older than the trace. Where the two are
    mixed, or none has a cause, the profiler has missed launches.
    """
    work, never_ns = rows_of_kind(events.kind, GPU_WORK), np.iinfo(np.int64).max
    streams = int(events.thread[work[-1]]) + 1  # rows are in the order of their threads
    first_caused_ns, last_uncaused_ns = np.full(streams, never_ns), np.full(streams, -never_ns)
    for block in blocks(len(work)):
        rows = work[block]
        stream, start_ns = take(events.thread, rows), take(events.start_ns, rows)
        is_caused = causes_of(events, rows) != NO_ROW
        np.minimum.at(first_caused_ns, stream, np.where(is_caused, start_ns, never_ns))
        np.maximum.at(last_uncaused_ns, stream[~is_caused], start_ns[~is_caused])
    has_backlog: Bools = (first_caused_ns != never_ns) & (last_uncaused_ns <= first_caused_ns)
    return has_backlog
