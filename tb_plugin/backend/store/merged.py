"""Takes one rank out of a merged file's index, as if it had been read from a file of its own."""

from dataclasses import replace
from typing import Any

import numpy as np

from tb_plugin.backend.model.errors import FormatError
from tb_plugin.backend.model.trace import (
    GPU_WORK,
    OPERATORS,
    ArgsBlocks,
    Events,
    Flows,
    Kind,
    Process,
    Readings,
    TraceColumns,
    is_kind,
)
from tb_plugin.backend.model.wording import format_list
from tb_plugin.backend.readers.merged import without_rank_prefix
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import NO_ROW, Ints, prefix_sums
from tb_plugin.sampler.ordering import order_intervals
from tb_plugin.sampler.segments import rows_of


def extract_rank(whole: StoredTrace, rank: int) -> TraceColumns:
    """Reads only that rank's rows, and no text of the file."""
    counts = {each.rank: each for each in whole.facts.merged_ranks}
    if not counts:
        raise FormatError("the file is not merged from several ranks. Name it without #rank")
    if rank not in counts:
        raise FormatError(f"the merged file has no rank {rank}, only {format_list(counts)}")
    processes = _renumber(list(counts[rank].processes))
    threads = _renumber([at for at, each in enumerate(whole.threads) if each.process in processes])
    counters = [at for at, each in enumerate(whole.counters) if each.process in processes]
    rows, events, flows = _events(whole, list(threads))
    readings = _readings(whole, counters)

    bounds = events.kind != Kind.PROFILER_MARKER
    first_ns = int(np.append(events.start_ns[bounds], readings.time_ns).min())
    last_ns = int(np.append((events.start_ns + events.duration_ns)[bounds], readings.time_ns).max())
    # Without a header that says so, ranks 0 to N - 1 are taken for the whole job.
    world_size = whole.facts.world_size or (len(counts) if max(counts) < len(counts) else None)
    world_size = world_size if world_size and world_size > max(counts) else None
    facts = replace(
        whole.facts,
        rank=rank,
        slices=counts[rank].slices,
        instants=counts[rank].instants,
        flow_points=counts[rank].flow_points,
        world_size=world_size,
        origin_ns=whole.facts.origin_ns + first_ns,
        duration_ns=last_ns - first_ns,
        counter_readings=len(readings.value),
        merged_ranks=(),
    )
    process_of_row = np.array([whole.threads[at].process for at in threads])[events.thread]
    return TraceColumns(
        facts=facts,
        metadata=_metadata(whole, rank, world_size),
        strings=whole.all_strings(),
        processes=[_process(whole, at, rows[process_of_row == at]) for at in processes],
        threads=[
            each._replace(process=processes[each.process], member=0, rank=None)
            for each in map(whole.threads.__getitem__, threads)
        ],
        counters=[
            each._replace(process=processes[each.process])
            for each in map(whole.counters.__getitem__, counters)
        ],
        events=replace(events, start_ns=events.start_ns - first_ns),
        flows=flows,
        closers=whole.closers,
        readings=replace(readings, time_ns=readings.time_ns - first_ns),
        args=_blocks_with(whole.args, np.append(events.record, whole.closers.end_record)),
    )


def _renumber(kept: list[int]) -> dict[int, int]:
    return {old: new for new, old in enumerate(kept)}


def _events(whole: StoredTrace, threads: list[int]) -> tuple[Ints, Events, Flows]:
    """The rows of these threads in a reader's order, and their events and flows."""
    events, offsets = whole.events, whole.lanes.offsets
    lanes = np.flatnonzero(np.isin(events.thread[offsets[:-1]], threads))
    rows = rows_of(offsets[lanes], offsets[lanes + 1])
    rows = rows[np.argsort(events.record[rows], kind="stable")]  # the file's order breaks ties
    keys = events.thread[rows], events.start_ns[rows], events.duration_ns[rows]
    rows = rows[order_intervals(*keys, ~is_kind(events.kind[rows], OPERATORS))]
    new_row = np.full(len(events.kind) + 1, NO_ROW, np.int32)  # the extra place is for NO_ROW
    new_row[rows] = np.arange(len(rows))
    columns = {name: column[rows] for name, column in vars(events).items()}
    columns["thread"] = np.searchsorted(threads, columns["thread"]).astype(np.int32)
    columns |= {name: new_row[columns[name]] for name in ("parent", "launch")}
    source, target = new_row[whole.flows.source], new_row[whole.flows.target]
    is_own = (source != NO_ROW) & (target != NO_ROW)
    flows = Flows(source[is_own], target[is_own], whole.flows.category[is_own])
    return rows, Events(**columns), flows


def _readings(whole: StoredTrace, counters: list[int]) -> Readings:
    lanes, chosen = whole.counter_lanes, np.array(counters, np.int64)
    first, stop = lanes.offsets[chosen], lanes.offsets[chosen + 1]
    rows = rows_of(first, stop)
    counter = np.repeat(np.arange(len(chosen), dtype=np.int32), stop - first)
    return Readings(counter, lanes.time_ns[rows], lanes.value[rows])


def _process(whole: StoredTrace, position: int, rows: Ints) -> Process:
    """With the pid that it had before the merge, since a GPU's pid is its number."""
    process = whole.processes[position]
    on_gpu = rows[is_kind(whole.events.kind[rows], GPU_WORK)]
    args = next(iter(whole.args_of((on_gpu if len(on_gpu) else rows)[:1])), {})
    pid = args.get("pid_raw", args.get("device") if len(on_gpu) else None)
    own_pid = str(pid) if type(pid) is int else without_rank_prefix(process.pid)
    return process._replace(pid=own_pid)


def _metadata(whole: StoredTrace, rank: int, world_size: int | None) -> dict[str, Any]:
    job = whole.metadata.get("distributedInfo")
    own = (job if isinstance(job, dict) else {}) | {"rank": rank, "world_size": world_size}
    return whole.metadata | {"distributedInfo": own}


def _blocks_with(args: ArgsBlocks, records: Ints) -> ArgsBlocks:
    blocks = np.unique(np.searchsorted(args.first_record, records, "right") - 1)
    starts, ends = args.offset[blocks], args.offset[blocks + 1]
    compressed = [args.compressed[start:end] for start, end in zip(starts, ends, strict=True)]
    return ArgsBlocks(
        args.first_record[blocks], prefix_sums(ends - starts), np.concatenate(compressed)
    )
