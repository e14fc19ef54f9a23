"""Totals of operators and of GPU work over a run's traces. One trace is open at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from tb_plugin.backend.analysis.call_stacks import call_stacks, caller_of
from tb_plugin.backend.analysis.call_totals import CallGroups, LaunchedWork, total_calls
from tb_plugin.backend.analysis.collectives import is_communication
from tb_plugin.backend.analysis.event_search import find_events
from tb_plugin.backend.analysis.graph_replays import GraphReplays, WorkSource, find_replays
from tb_plugin.backend.analysis.grouping import (
    Cells,
    Groups,
    Key,
    Tally,
    group_by,
    names_of,
    number_distinct,
    operator_name_codes,
    operator_names,
    ratio,
    recoded,
    regroup,
)
from tb_plugin.backend.analysis.replayed_calls import replayed_calls
from tb_plugin.backend.model import args
from tb_plugin.backend.model.args import ABSENT, Coded, PickedArgs
from tb_plugin.backend.model.operator_inputs import TOO_LONG, format_shapes
from tb_plugin.backend.model.tensor_cores import uses_tensor_cores
from tb_plugin.backend.model.trace import GPU_WORK, OPERATORS, Events, Kind, is_kind, rows_of_kind
from tb_plugin.backend.runs.name_filter import NameFilter
from tb_plugin.backend.runs.scope import Scope, has_gpu_work
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import (
    NO_ROW,
    Array,
    Bools,
    Floats,
    Ints,
    argmax_by,
    float_sum_by,
    group_offsets,
    sum_by,
)
from tb_plugin.sampler.blocks import fill_blocks, gather, map_blocks
from tb_plugin.sampler.forest import Forest, find_positions, positions_in
from tb_plugin.sampler.take import take

Describe = Callable[[StoredTrace, Ints], Sequence[Coded]]  # a column for each key after the name
Holds = Callable[[Events, Ints], Bools]  # which of some rows count

_PERCENTILES = {"min_ns": 0, "p50_ns": 50, "p90_ns": 90, "p99_ns": 99, "max_ns": 100}
_LAUNCH_KEYS = "operator", "grid", "block", "registers", "shared_memory_bytes"
_RATE_ARGS = args.BLOCKS_PER_SM, args.OCCUPANCY_PCT
_LAUNCH_ARGS = args.GRID, args.BLOCK, args.REGISTERS, args.SHARED_MEMORY_BYTES
_BINS_PER_OCTAVE, _MIN_BINS, _MAX_BINS = 8, 16, 48
_MAX_BYTES = 2**48  # no address space is larger


def total_operators(
    scopes: Sequence[Scope], only: NameFilter | None, keys: Sequence[str], describe: Describe | None
) -> tuple[Cells, int]:
    """A row for each name and `keys`, and the ns of GPU work that no operator launched."""
    tally = Tally()
    unowned_ns = sum(add_operators(tally, scope, scope.holds, only, describe) for scope in scopes)
    cells, has_gpu = tally.cells("name", *keys), has_gpu_work(scopes)
    for name in ("total_ns", "self_ns"):
        cells[f"host_{name}"] = tally[f"host_{name}"]
        cells[f"device_{name}"] = np.where(has_gpu, tally[f"device_{name}"], np.nan)
    cells["tensor_core_pct"] = 100 * ratio(tally["tensor_core_ns"], tally["device_total_ns"])
    return cells, unowned_ns


def add_operators(
    tally: Tally,
    scope: Scope,
    holds: Holds,
    only: NameFilter | None = None,
    describe: Describe | None = None,
) -> int:
    """Adds the calls of one trace that `holds` takes, with those that its CUDA graphs replay.

    Returns the ns of GPU work that no operator launched.
    """
    trace = scope.trace.open()
    work = rows_of_kind(trace.events.kind, GPU_WORK)
    query = _Query(scope.trace.file, holds, only, describe)
    is_replayed = np.zeros(len(work), bool)
    for source in _replays_of(scope, trace).sources(trace, work):
        if source.begin_ns is not None:
            is_replayed[source.at] = True
            _add_replayed_calls(tally, query, trace, work, source)
    _add_calls(tally, query, trace, work, is_replayed)
    unowned = work[(gather(trace.events.parent, work) == NO_ROW) & ~is_replayed]
    return int(trace.events.duration_ns[unowned[holds(trace.events, unowned)]].sum())


class _Query(NamedTuple):
    file: str
    holds: Holds
    only: NameFilter | None
    describe: Describe | None


def _replays_of(scope: Scope, trace: StoredTrace) -> GraphReplays:
    return find_replays(trace, scope.trace.cache, scope.trace.path)


def _add_calls(
    tally: Tally, query: _Query, trace: StoredTrace, work: Ints, is_replayed: Bools
) -> None:
    """Work that `is_replayed` is the self time of a captured operator, and not of these."""
    with ThreadPoolExecutor(1) as aside:
        on_tensor_cores = aside.submit(_are_on_tensor_cores, trace, work)
        groups, keys = _group_calls(query, trace)
    launched = LaunchedWork(work, on_tensor_cores.result(), is_replayed)
    if keys:
        totals = total_calls(trace.events, trace.lanes.offsets, groups, launched)
        rows, used = totals.pop("row"), regroup(totals.pop("group"), keys)
        tally.add(query.file, trace.events, rows, used, totals.pop("time_ns"), totals)


def _group_calls(query: _Query, trace: StoredTrace) -> tuple[CallGroups, list[Key]]:
    """Also each group's key. Unless the query describes them, calls are grouped batch by batch."""
    events = trace.events
    code_of_name, names = operator_name_codes(trace)
    if query.only:
        code_of_name *= query.only.takes(Coded(code_of_name, names))

    def name_codes(rows: Ints) -> Ints:
        """0 for the calls that do not count."""
        code = take(code_of_name, take(events.name, rows))
        code *= query.holds(events, rows)
        return code

    if not query.describe:
        return CallGroups(name_codes, len(names)), [(name,) for name in names]

    def counted_in(block: slice) -> Ints:
        calls = np.flatnonzero(is_kind(events.kind[block], OPERATORS)).astype(np.int32)
        calls += block.start
        is_in = query.holds(events, calls) if query.only is None else name_codes(calls) > 0
        return calls if is_in.all() else calls[is_in]

    rows = np.concatenate(list(map_blocks(counted_in, len(events.kind))))
    described = query.describe(trace, rows)
    if all(len(column.values) == 1 for column in described):  # the profiler did not record them
        unknown = [None] * len(described)
        return CallGroups(name_codes, len(names)), [(name, *unknown) for name in names]
    code = gather(events.name, rows)
    group, keys = group_by(Coded(gather(code_of_name, code, code), names), *described, out=code)

    def groups_of(calls: Ints) -> Ints:
        at = find_positions(rows, calls)
        return np.where(at == NO_ROW, 0, take(group, at) + 1)

    return CallGroups(groups_of, len(keys) + 1), [(), *keys] if keys else []


def _add_replayed_calls(
    tally: Tally, query: _Query, trace: StoredTrace, work: Ints, source: WorkSource
) -> None:
    """They start when their graph is launched, take no host time, and lead to a kernel."""
    events, capture = trace.events, source.trace
    file, holds, only, describe = query
    calls = replayed_calls(events, work, source)
    operators, operator_of_call = np.unique(calls.operator, return_inverse=True)
    names, work_ns = operator_names(capture, operators), events.duration_ns[calls.work]
    groups = group_by(names, *(describe(capture, operators) if describe else ()))
    is_outermost = Forest.among(operators, capture.events.parent).is_outermost(groups.group)
    longest = calls.work[argmax_by(calls.call, work_ns, len(calls.operator))]
    is_in = holds(events, events.launch[longest])
    if only:
        is_in &= only.takes(names)[operator_of_call]

    def total(time_ns: Ints) -> Ints:
        return sum_by(calls.call, time_ns, len(calls.operator))[is_in]

    total_ns, counts = total(work_ns), is_outermost[operator_of_call[is_in]]
    sums = {
        "device_total_ns": total_ns * counts,
        "device_self_ns": total(work_ns * calls.is_innermost),
        "tensor_core_ns": total(work_ns * _are_on_tensor_cores(trace, calls.work)) * counts,
    }
    used = regroup(groups.group[operator_of_call[is_in]], groups.keys)
    tally.add(file, events, longest[is_in], used, total_ns, sums)


def describe_inputs(trace: StoredTrace, rows: Ints) -> list[Coded]:
    """Each operator's input shapes and input types, as text."""
    shapes, types = args.INPUT_SHAPES, args.INPUT_TYPES
    coded = trace.pick_args(rows, shapes, types).coded
    texts = list(map(format_shapes, coded[shapes].values))  # both args share their values

    def format_types(position: int) -> str:
        if texts[position] == TOO_LONG:
            return TOO_LONG
        return ", ".join(str(kind) or "None" for kind in _as_list(coded[types].values[position]))

    positions = list(range(len(texts)))
    return [
        recoded(Coded(coded[shapes].code, texts), str, in_place=True),
        recoded(Coded(coded[types].code, positions), format_types, in_place=True),
    ]


def describe_stacks(trace: StoredTrace, rows: Ints) -> list[Coded]:
    """Each operator's caller and Python stack, as text."""
    stacks = call_stacks(trace, trace.flows, rows)
    if len(stacks.values) == 1:
        return [stacks, stacks]
    return [recoded(stacks, caller_of), recoded(stacks, ";".join, in_place=True)]


def _are_on_tensor_cores(trace: StoredTrace, work: Ints) -> Bools:
    code, names = names_of(trace, work)
    is_on: Bools = gather(np.array([False, *map(uses_tensor_cores, names[1:])]), code)
    is_on &= gather(trace.events.kind, work) == Kind.KERNEL
    return is_on


class WorkFilter(NamedTuple):
    """The GPU work in some scopes: all of it, or that of one operator or one name."""

    scopes: Sequence[Scope]
    operator: NameFilter | None
    name: NameFilter | None

    def find(self, *kinds: Kind) -> Iterator[tuple[Scope, StoredTrace, Ints, Ints]]:
        """Each scope, its trace, the rows of its work, and their durations in ns."""
        for scope in self.scopes:
            trace = scope.trace.open()
            events = trace.events
            rows = find_events(trace, kinds, dtype=np.int32)
            if not scope.is_whole:
                rows = rows[scope.holds(events, rows)]
            if self.name:
                rows = rows[self.name.takes(names_of(trace, rows))]
            if self.operator:
                is_within = _are_within(trace, events.parent[rows], self.operator)
                for source in _replays_of(scope, trace).sources(trace, rows):
                    if source.begin_ns is not None:
                        calls = replayed_calls(events, rows, source)
                        is_wanted = self.operator.takes(
                            operator_names(source.trace, calls.operator)
                        )
                        is_within |= np.isin(rows, calls.work[is_wanted[calls.call]])
                rows = rows[is_within]
            yield scope, trace, rows, take(events.duration_ns, rows)


def _are_within(trace: StoredTrace, operators: Ints, wanted: NameFilter) -> Bools:
    """Whether each operator, or one around it, has a wanted name. False for NO_ROW."""
    events = trace.events
    calls = rows_of_kind(events.kind, OPERATORS)
    is_wanted = wanted.takes(operator_names(trace, calls))
    within = np.append(Forest.among(calls, events.parent).nearest(is_wanted), NO_ROW)
    is_within: Bools = within[positions_in(calls, len(events.kind))[operators]] != NO_ROW
    return is_within


def total_kernels(work: WorkFilter, by_launch: bool) -> Cells:
    """A row for each name, or with `by_launch` for each name, operator and configuration."""
    tally, keys, durations_ns, delays_ns = Tally(), list[Ints](), list[Ints](), list[Ints]()
    for scope, trace, rows, duration_ns in work.find(Kind.KERNEL):
        keys.append(_add_kernels(tally, scope, trace, rows, duration_ns, by_launch))
        durations_ns.append(duration_ns)
        delays_ns.append(_launch_delays_ns(trace.events, rows))
    key, duration_ns, delay_ns = map(_joined, (keys, durations_ns, delays_ns))
    launch_keys = _LAUNCH_KEYS if by_launch else ()
    cells, has_delay = _time_cells(tally, "name", *launch_keys), delay_ns != ABSENT
    with ThreadPoolExecutor(1) as aside:
        sorting = aside.submit(_percentiles, key, duration_ns, len(tally), [*_PERCENTILES.values()])
        launched = slice(None) if has_delay.all() else has_delay
        [median_delay_ns] = _percentiles(key[launched], delay_ns[launched], len(tally), [50])
    cells.update(zip(_PERCENTILES, sorting.result(), strict=True), launch_delay_ns=median_delay_ns)
    cells["tensor_cores"] = [uses_tensor_cores(name) for name in cells["name"]]
    cells["communication"] = (tally["collectives"] > 0).tolist()
    for name in ("blocks_per_sm", "occupancy_pct"):
        cells[name] = ratio(tally[name], tally[f"{name} weight"])
    return cells


def _add_kernels(
    tally: Tally, scope: Scope, trace: StoredTrace, rows: Ints, duration_ns: Ints, by_launch: bool
) -> Ints:
    """Returns each kernel's key. Each column is summed as it is made, so that few are in memory."""
    picked = trace.pick_args(rows, *_RATE_ARGS, *(_LAUNCH_ARGS if by_launch else ()))
    names = names_of(trace, rows)
    launches = _describe_launches(scope, trace, rows, picked) if by_launch else []
    group, keys = group_by(names, *launches, out=names.code)
    del launches
    sums: dict[str, Array] = {
        "calls": np.bincount(group, minlength=len(keys)),
        "total_ns": float_sum_by(group, duration_ns, len(keys)),
        "collectives": np.bincount(group[is_communication(trace, rows)], minlength=len(keys)),
    }
    rates = {"blocks_per_sm": picked.blocks_per_sm, "occupancy_pct": picked.occupancy_pct}
    for name, read in rates.items():
        values = read()
        is_unknown = np.isnan(values)
        unknown_ns = float_sum_by(group[is_unknown], duration_ns[is_unknown], len(keys))
        values[is_unknown] = 0
        values *= duration_ns
        sums[name] = float_sum_by(group, values, len(keys))
        sums[f"{name} weight"] = sums["total_ns"] - unknown_ns
    slowest, each = argmax_by(group, duration_ns, len(keys)), Groups(np.arange(len(keys)), keys)
    key = tally.add(scope.trace.file, trace.events, rows[slowest], each, duration_ns[slowest], sums)
    return take(key.astype(np.int32), group)


def _joined(parts: list[Ints]) -> Ints:
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.int32), *parts])


def total_copies(work: WorkFilter) -> Cells:
    """A row for each name of copy or memset. Calls without a size are in no bandwidth."""
    tally = Tally()
    for scope, trace, rows, duration_ns in work.find(Kind.COPY, Kind.MEMSET):
        size_bytes = trace.pick_args(rows, args.COPIED_BYTES).floats(args.COPIED_BYTES)
        is_sized = (size_bytes >= 0) & (size_bytes < _MAX_BYTES)
        sums = {"total_ns": duration_ns, "bytes": np.where(is_sized, size_bytes, 0)}
        sums |= {"sized_calls": is_sized, "sized_ns": duration_ns * is_sized}
        tally.add(
            scope.trace.file, trace.events, rows, group_by(names_of(trace, rows)), duration_ns, sums
        )
    return _time_cells(tally, "name") | {
        "bytes": np.ma.masked_array(tally["bytes"].astype(np.int64), tally["sized_calls"] == 0),
        "bandwidth_gbps": ratio(tally["bytes"], tally["sized_ns"]),
    }


def bin_kernels(work: WorkFilter) -> Cells:
    """A row for each used bin of durations. Bins grow by a constant factor."""
    # Two passes, since a run may have more traces than can be open at once.
    each_ns = (duration_ns for *_, duration_ns in work.find(Kind.KERNEL))
    edges_ns, tally = _bin_edges(np.concatenate([[], *each_ns])), Tally()
    edges_us = (edges_ns / 1000).tolist()
    for scope, trace, rows, duration_ns in work.find(Kind.KERNEL):
        at = np.searchsorted(edges_ns, duration_ns, "right") - 1
        groups = group_by(Coded(at, edges_us[:-1]), Coded(at, edges_us[1:]))
        tally.add(
            scope.trace.file, trace.events, rows, groups, duration_ns, {"total_ns": duration_ns}
        )
    return _time_cells(tally, "from_us", "below_us")


def _bin_edges(durations_ns: Floats) -> Ints:
    if not len(durations_ns):
        return np.zeros(1, np.int64)
    min_ns, beyond_ns = durations_ns.min(), durations_ns.max() + 1
    count = np.clip(_BINS_PER_OCTAVE * np.log2(beyond_ns / max(min_ns, 1)), _MIN_BINS, _MAX_BINS)
    edges_ns = np.geomspace(max(min_ns, 1), beyond_ns, int(count) + 1)[1:-1]
    # In a trace of whole microseconds, finer bins would show gaps that are not there.
    unit_ns = 1 if (durations_ns % 1000).any() else 1000
    edges_ns = np.ceil(np.array([min_ns, *edges_ns, beyond_ns]) / unit_ns) * unit_ns
    return np.unique(edges_ns.astype(np.int64))


def _time_cells(tally: Tally, *keys: str) -> Cells:
    cells, total_ns = tally.cells(*keys), tally["total_ns"]
    return cells | {
        "total_ns": total_ns,
        "share_pct": 100 * ratio(total_ns, np.full(len(tally), total_ns.sum())),
        "mean_ns": total_ns / cells["calls"],
        "max_ns": cells["slowest_ns"],
    }


def _describe_launches(
    scope: Scope, trace: StoredTrace, rows: Ints, picked: PickedArgs
) -> list[Coded]:
    code, names = np.zeros(len(rows), np.int32), list[str | None]()
    for source in _replays_of(scope, trace).sources(trace, rows):
        found = operator_names(source.trace, source.operator)
        code[source.at], names = len(names) + found.code, names + found.values
    columns = [recoded(Coded(code, names), lambda name: name, in_place=True)]
    for arg in (args.GRID, args.BLOCK):
        columns.append(recoded(picked.coded[arg], lambda dims: ", ".join(map(str, _as_list(dims)))))
    for arg in (args.REGISTERS, args.SHARED_MEMORY_BYTES):
        columns.append(_coded_integers(picked.integers[arg]))
    return columns


def _coded_integers(integers: Ints) -> Coded:
    is_known = integers != ABSENT
    low = int(integers.min(where=is_known, initial=0)) - 1
    if (bound := int(integers.max(initial=0)) - low + 1) < 2**31:
        code = fill_blocks(lambda at: np.maximum(integers[at], low) - low, len(integers), np.int32)
        code, distinct = number_distinct(code, bound, out=code)
        distinct = distinct + low
    else:
        code, distinct = number_distinct(integers)
    if is_known.all():
        code += 1
        return Coded(code, [None, *distinct.tolist()])
    return Coded(code, [None, *distinct[1:].tolist()])


def _launch_delays_ns(events: Events, rows: Ints) -> Ints:
    """From the end of each launch call, or ABSENT. It is 0 for a kernel that starts earlier."""

    def delays_ns(block: slice) -> Ints:
        launch = take(events.launch, rows[block])
        returned_ns = take(events.start_ns, launch) + take(events.duration_ns, launch)
        delay_ns = take(events.start_ns, rows[block]) - returned_ns
        return np.where(launch == NO_ROW, ABSENT, np.maximum(delay_ns, 0))

    return fill_blocks(delays_ns, len(rows), np.int64)


def _percentiles(key: Ints, values: Ints, keys: int, percents: Sequence[int]) -> Floats:
    """Equals `np.percentile` of each key's values, with a row for each percent."""
    ordered = _sorted_by_key(key, values, keys) if len(key) else np.zeros(1, np.int64)
    offsets = group_offsets(key, keys)
    counts = np.diff(offsets)
    place = np.outer(percents, np.maximum(counts - 1, 0)) / 100
    below, above = (
        ordered.take(offsets[:-1] + to(place).astype(int), mode="clip")
        for to in (np.floor, np.ceil)
    )
    return np.where(counts > 0, below + (above - below) * (place % 1), np.nan).round()


def _sorted_by_key(key: Ints, values: Ints, keys: int) -> Ints:
    """Values that are never negative. Sorting one column is far quicker than finding an order."""
    bits = int(values.max(initial=0)).bit_length()
    if keys << bits >= 2**63:
        return values[np.lexsort((values, key))]
    packed: Ints = np.left_shift(key, bits, dtype=np.int64)
    packed |= values
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def _as_list(value: Any) -> list[Any]:
    return value if type(value) is list else [value]
