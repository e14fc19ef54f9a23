"""Finds a trace's collectives: communication kernels, and calls that are timed on the host."""

import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tb_plugin.backend.analysis.batches import find_batched
from tb_plugin.backend.analysis.collective_args import (
    BATCH,
    PLUMBING,
    CollectiveEvent,
    CollectiveInfo,
    describe,
    find_groups,
    is_complete,
    join_batch,
    relevant_args,
    seq_of,
    type_of,
)
from tb_plugin.backend.analysis.columns import (
    UNKNOWN,
    Columns,
    members_of,
    names_match,
    names_pass,
    processes_of,
)
from tb_plugin.backend.analysis.overlap import Device
from tb_plugin.backend.analysis.steps import STEP_NAME, find_profiler_steps
from tb_plugin.backend.model.collective_types import POINT_TO_POINT
from tb_plugin.backend.model.communication import (
    BACKEND_CALL,
    C10D_LAYER,
    CPU_COLLECTIVE,
    communication_pattern,
)
from tb_plugin.backend.model.trace import NO_STRING, OPERATORS, Kind, is_kind
from tb_plugin.sampler.arrays import NO_ROW, Bools, Ints
from tb_plugin.sampler.blocks import gather

_C10D = re.compile(r"^c10d::")
_GRAPH_LAUNCH = re.compile(r"GraphLaunch")
_MAX_ANCESTORS = 6


@dataclass(frozen=True)
class Collectives:
    """Parallel columns, in time order. The steps and `seq` can be UNKNOWN.

    A call of several kernels lasts from the start of the first to the end of the last. The sends
    and receives of one batch are a row each, next to each other, with the same event and times.
    """

    event: Ints  # its first kernel, or its slice on the host
    launch: Ints  # the launch call; on the host, the c10d operator that asked, or else `event`
    process: Ints
    member: Ints  # as in `Thread`
    start_ns: Ints
    duration_ns: Ints
    step: Ints  # the one that launched it
    after_step: Ints  # the last that had begun by the launch
    seq: Ints
    description: Ints  # a position in `descriptions`, since each step repeats the same few
    descriptions: list[CollectiveInfo]

    def filling(self, device: Device, start_ns: int, end_ns: int) -> int:
        """The position of the device's collective that fills most of a stretch of time."""
        own = np.flatnonzero((self.process == device.process) | (device.number is None))
        ends_ns = np.minimum(self.start_ns[own] + self.duration_ns[own], end_ns)
        return int(own[np.argmax(ends_ns - np.maximum(self.start_ns[own], start_ns))])


def is_communication(trace: Columns, rows: Ints) -> Bools:
    """Whether each event is a kernel of a collective, or a collective that is timed on the host."""
    kind = trace.events.kind[rows]
    found: Bools = kind == Kind.HOST_COLLECTIVE
    on_host = np.flatnonzero(is_kind(kind, OPERATORS) & ~found)
    found[on_host] = _is_host_call(trace, rows[on_host])
    on_gpu = np.flatnonzero(kind == Kind.KERNEL)
    found[on_gpu] = _is_collective_kernel(trace, rows[on_gpu])
    return found


def _is_host_call(trace: Columns, operators: Ints) -> Bools:
    names = communication_pattern()
    return names_pass(
        trace, operators, lambda n: bool(CPU_COLLECTIVE.match(n)) and not names.is_removed(n)
    )


def _is_collective_kernel(trace: Columns, kernels: Ints) -> Bools:
    events, names = trace.events, communication_pattern()
    found = names_pass(trace, kernels, names.search)
    is_asked = gather(events.collective, kernels) != NO_STRING
    is_asked |= _is_named(trace, gather(events.parent, kernels), C10D_LAYER)
    found[is_asked] = names_pass(
        trace, kernels[is_asked], lambda name: names.judge(name) is not False
    )
    return found


def _is_named(trace: Columns, rows: Ints, pattern: re.Pattern[str]) -> Bools:
    """False for NO_ROW."""
    found: Bools = rows != NO_ROW
    found[found.copy()] = names_match(trace, rows[found], pattern)
    return found


def find_communication(trace: Columns, operators: Ints) -> Ints:
    """The rows of the collectives' kernels and host calls, in time order."""
    events = trace.events
    kernels = np.flatnonzero(events.kind == Kind.KERNEL)
    on_gpu = kernels[_is_collective_kernel(trace, kernels)]
    is_timed_on_host = gather(events.kind, operators) == Kind.HOST_COLLECTIVE
    on_host = operators[is_timed_on_host | _is_host_call(trace, operators)]
    # UCC's calls launch kernels when their tensors are on a GPU. The kernels are then the call.
    is_launcher = np.isin(on_host, events.parent[on_gpu])
    is_launcher &= events.kind[on_host] != Kind.HOST_COLLECTIVE
    return _in_time_order(trace, np.append(on_gpu, on_host[~is_launcher]))


def describe_collectives(trace: Columns, rows: Ints, operators: Ints) -> Collectives:
    """The calls that `find_communication`'s rows make up."""
    events = trace.events
    on_cpu = events.kind[rows] != Kind.KERNEL
    parent, launch = events.parent[rows], np.where(on_cpu, rows, events.launch[rows])
    of_gloo = np.flatnonzero(on_cpu & (events.kind[rows] != Kind.HOST_COLLECTIVE))
    for position, request in _gloo_requests(trace, rows, of_gloo, operators).items():
        parent[position] = launch[position] = request
    asker = np.where(launch == NO_ROW, parent, launch)
    step, after_step = _steps_of(trace, asker, operators)

    chains = _sources(trace, rows, parent)
    is_batch = ~on_cpu & _is_named(trace, parent, BATCH)
    batches = find_batched(trace, parent[is_batch], asker[~on_cpu & (asker != NO_ROW)], operators)
    queued = dict(zip(np.flatnonzero(is_batch).tolist(), batches, strict=True))
    described = _describe_all(trace, rows, chains, queued)
    seq = np.array([UNKNOWN if (seq := seq_of(c)) is None else seq for c in chains], np.int64)

    first = _first_kernels(trace, rows, [parts[0] for parts in described], seq, after_step)
    end_ns = events.start_ns[rows] + events.duration_ns[rows]
    np.maximum.at(end_ns, first, end_ns.copy())
    calls = np.unique(first).tolist()
    at = np.repeat(np.array(calls, np.int64), [len(described[call]) for call in calls])
    whats = [what for call in calls for what in described[call]]
    positions = {what: position for position, what in enumerate(dict.fromkeys(whats))}
    return Collectives(
        event=rows[at],
        launch=launch[at],
        process=processes_of(trace, rows[at]),
        member=members_of(trace, rows[at]),
        start_ns=events.start_ns[rows[at]],
        duration_ns=end_ns[at] - events.start_ns[rows[at]],
        step=step[at],
        after_step=after_step[at],
        seq=seq[at],
        description=np.array([positions[what] for what in whats], np.int64),
        descriptions=list(positions),
    )


def _first_kernels(
    trace: Columns, rows: Ints, described: list[CollectiveInfo], seq: Ints, after_step: Ints
) -> Ints:
    """For each row, the position of the first row of its call.

    Kernels of one GPU are one call if one layer of c10d launched them, or else if they have the
    same group and Seq. Each replay of a graph repeats its Seq, so that proves nothing there.
    """
    events, codes = trace.events, dict[Hashable, int]()
    parent, is_kernel = events.parent[rows], events.kind[rows] == Kind.KERNEL
    by_parent = is_kernel & _is_named(trace, parent, C10D_LAYER)
    has_own_seq = [
        bool(what.group) and not what.in_graph and what.collective not in POINT_TO_POINT
        for what in described
    ]
    by_seq = is_kernel & (seq != UNKNOWN) & np.array(has_own_seq, bool)
    by_seq &= ~_is_named(trace, events.launch[rows], _GRAPH_LAUNCH)
    kind = [codes.setdefault((what.group, what.collective), len(codes)) for what in described]
    keys = np.zeros((len(rows), 5), np.int64)
    keys[:, 0], keys[:, 1] = processes_of(trace, rows), np.where(by_parent, parent, rows)
    by_seq &= ~by_parent
    keys[by_seq, 1] = NO_ROW
    keys[by_seq, 2:] = np.column_stack((np.array(kind, np.int64), seq, after_step))[by_seq]
    _, firsts, call = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return firsts[call.ravel()]


def _steps_of(trace: Columns, launch: Ints, operators: Ints) -> tuple[Ints, Ints]:
    """The step around each launch and the last to begin before it, in the launch's own process."""
    step, after_step = np.full((2, len(launch)), UNKNOWN)
    if not (is_launched := launch != NO_ROW).any():
        return step, after_step
    marks = operators[names_match(trace, operators, STEP_NAME)]
    launcher, marker = members_of(trace, launch), members_of(trace, marks)
    for member in np.unique(launcher[is_launched]).tolist():
        steps = find_profiler_steps(trace, marks[marker == member])
        is_its = is_launched & (launcher == member)
        launch_ns = trace.events.start_ns[launch[is_its]]
        step[is_its], after_step[is_its] = steps.at(launch_ns), steps.last_begun(launch_ns)
    return step, after_step


def _in_time_order(trace: Columns, rows: Ints) -> Ints:
    return rows[np.argsort(trace.events.start_ns[rows], kind="stable")]


def _gloo_requests(trace: Columns, rows: Ints, positions: Ints, operators: Ints) -> dict[int, int]:
    """The `c10d::` operator behind each of gloo's calls, which run in turn on its own threads."""
    if not len(positions):
        return {}
    events = trace.events

    def by_type(events_rows: Ints) -> dict[str | None, list[int]]:
        found = defaultdict(list)
        for place, name in enumerate(trace.strings(events.name[events_rows])):
            found[type_of(name)].append(place)
        return found

    requests = _in_time_order(trace, operators[names_match(trace, operators, _C10D)])
    requests_by_type, request_of = by_type(requests), dict[int, int]()
    for kind, places in by_type(rows[positions]).items():
        calls, asked = positions[places], requests[requests_by_type[kind]]
        if len(calls) == len(asked) and all(events.start_ns[asked] <= events.start_ns[rows[calls]]):
            request_of.update(zip(calls.tolist(), asked.tolist(), strict=True))
    return request_of


def _sources(trace: Columns, rows: Ints, parent: Ints) -> list[list[CollectiveEvent]]:
    """Each event and then the operators above it, from the innermost, with the args that help."""
    levels = [rows, parent]
    while len(levels) <= _MAX_ANCESTORS:
        levels.append(np.where(levels[-1] == NO_ROW, NO_ROW, trace.events.parent[levels[-1]]))
    chains = [[row for row in chain if row != NO_ROW] for chain in np.column_stack(levels).tolist()]
    related = np.setdiff1d(np.concatenate(levels), [NO_ROW])
    names = dict(zip(related.tolist(), trace.strings(trace.events.name[related]), strict=True))
    pattern = communication_pattern()
    communicating = {
        name for name in set(names.values()) if PLUMBING.match(name) or pattern.search(name)
    }

    def read_args(wanted: list[int]) -> dict[int, dict[str, Any]]:
        found = map(relevant_args, trace.args_of(np.array(wanted, np.int64)))
        return dict(zip(wanted, found, strict=True))

    # Today's kernels carry their args. The operators' args are read only for the others.
    args = read_args(rows.tolist())
    args |= read_args(
        [
            row
            for own, *above in chains
            if not is_complete(args[own]) and not BACKEND_CALL.match(names[own])
            for row in above
            if names[row] in communicating
        ]
    )
    sources = {
        row: CollectiveEvent(name, args.get(row, {}), name in communicating)
        for row, name in names.items()
    }
    return [[sources[row] for row in chain] for chain in chains]


def _describe_all(
    trace: Columns,
    rows: Ints,
    chains: list[list[CollectiveEvent]],
    queued: dict[int, list[CollectiveEvent]],
) -> list[list[CollectiveInfo]]:
    """Each row's description, or a batch's several. `queued` has the batches, by position."""
    events, groups = trace.events, find_groups(trace.metadata)
    # One call that launches many kernels replays a graph. Counts are offset by one, for NO_ROW.
    launched = np.bincount(events.launch[events.kind == Kind.KERNEL] + 1, minlength=1)
    launched[0] = 0
    in_graphs = (launched[events.launch[rows] + 1] > 1).tolist()
    streams = [
        trace.threads[thread].tid if kind == Kind.KERNEL else None
        for thread, kind in zip(
            events.thread[rows].tolist(), events.kind[rows].tolist(), strict=True
        )
    ]
    known: dict[Hashable, CollectiveInfo] = {}
    on_hosts = (events.kind[rows] == Kind.HOST_COLLECTIVE).tolist()

    def describe_once(position: int, chain: list[CollectiveEvent]) -> CollectiveInfo:
        stream, in_graph, on_host = streams[position], in_graphs[position], on_hosts[position]
        key = stream, in_graph, on_host, chain[0].name, *[source.key() for source in chain]
        if key not in known:
            what = describe(chain, groups, stream, in_graph)
            known[key] = what._replace(is_request=on_host and what.fused is None)
        return known[key]

    described = [[describe_once(position, chain)] for position, chain in enumerate(chains)]
    for position, records in queued.items():
        own, *above = chains[position]
        # A batch within a collective, as for an uneven all-gather, is that collective.
        is_described = described[position][0].collective not in ("sendrecv", *POINT_TO_POINT)
        if records and not (is_described and described[position][0].bytes):
            own = own._replace(args={})
            parts = [describe_once(position, [own, record, *above]) for record in records]
            described[position] = join_batch(parts)
    return described
