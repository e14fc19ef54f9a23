"""Groups events by name or by any other coded column, and totals the groups."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tb_plugin.backend.analysis.columns import Columns
from tb_plugin.backend.analysis.steps import without_step_number
from tb_plugin.backend.model.args import Coded
from tb_plugin.backend.model.trace import OPERATORS, Events, is_kind
from tb_plugin.sampler.arrays import (
    NO_ROW,
    Array,
    Floats,
    Ints,
    argmax_by,
    float_sum_by,
    run_offsets,
)
from tb_plugin.sampler.blocks import fill_blocks, gather, map_blocks, mark_used
from tb_plugin.sampler.marks import rank_codes

Key = tuple[Any, ...]
Cells = dict[str, Any]  # columns of results, by name; NaN or a mask stands for unknown

_MAX_SPARSENESS = 8  # up to this many possible keys for each row, a table beats a sort


class Groups(NamedTuple):
    """Row i has the key `keys[group[i]]`. Every key has a row."""

    group: Ints
    keys: list[Key]


def group_by(*columns: Coded, out: Ints | None = None) -> Groups:
    """Keys are in the order of their codes. `out` has 32 bits, and may be the first's codes."""
    (code, values), *others = columns
    group, used = number_distinct(code, len(values), out)
    codes = [used]  # each column's, for each key
    for code, values in others:
        group, used = _number_pairs(group, len(used), code, len(values))
        earlier, own = np.divmod(used, max(len(values), 1))
        codes = [*(each[earlier] for each in codes), own]
    pairs = zip(columns, codes, strict=True)
    parts = [map(column.values.__getitem__, each.tolist()) for column, each in pairs]
    return Groups(group, list(zip(*parts, strict=True)))


def _number_pairs(major: Ints, majors: int, minor: Ints, minors: int) -> tuple[Ints, Ints]:
    """`number_distinct` of `major * minors + minor`, where `major` has no gaps. Overwrites it."""
    if not minor.any():
        return major, np.arange(majors) * minors

    bound = majors * minors
    pairs = major if bound < 2**31 else major.astype(np.int64)
    pairs *= minors
    pairs += minor
    return number_distinct(pairs, bound, major)


def number_distinct(
    numbers: Ints, bound: int | None = None, out: Ints | None = None
) -> tuple[Ints, Ints]:
    """Each one's position among the distinct numbers, in 32 bits, and those in ascending order.

    With a `bound`, none is negative and all are below it. `np.unique` is several times slower.
    `out` may be `numbers` itself, which saves the time of fresh memory.
    """
    if bound is None or bound > _MAX_SPARSENESS * len(numbers):
        in_order = np.sort(numbers)
        distinct = in_order[run_offsets(in_order)[:-1]]
        search = distinct.searchsorted
        return fill_blocks(lambda block: search(numbers[block]), len(numbers), np.int32), distinct
    return rank_codes(numbers, bound, out)


def number_keys(*columns: Array) -> tuple[Ints, int]:
    """Numbers the distinct rows of whole numbers from 0, in sorted order, and counts them."""
    rows = len(columns[0])
    number, bound = np.zeros(rows, np.int64), 1
    for column in columns if rows else ():
        low = int(column.min())
        width = int(column.max()) - low + 1
        if width > _MAX_SPARSENESS * rows:
            column, distinct = number_distinct(column)
            low, width = 0, len(distinct)
        if bound * width > np.iinfo(np.int64).max // 2:
            number[:], distinct = number_distinct(number)
            bound = len(distinct)
        if width > 1:
            number *= width
            number += np.subtract(column, low, dtype=np.int64)
            bound *= width
    group, distinct = number_distinct(number, bound)
    return group, len(distinct)


def first_rows(group: Ints, groups: int) -> Ints:
    """Where each group is first met, or NO_ROW."""
    first = np.full(groups, NO_ROW)
    first[group[::-1]] = np.arange(len(group) - 1, -1, -1)  # the first is written last
    return first


def number_as_met(*columns: Array) -> tuple[Ints, Ints]:
    """Like `number_keys`, but in the order in which keys are met. Also each one's first row."""
    number, count = number_keys(*columns)
    first = first_rows(number, count)
    order, place = np.argsort(first, kind="stable"), np.empty(count, np.int64)
    place[order] = np.arange(count)
    return place[number], first[order]


def used_codes(codes: Ints) -> list[int]:
    """Equals `np.unique` of small numbers that are never negative, in one pass."""
    used: list[int] = np.flatnonzero(np.bincount(codes)).tolist()
    return used


def regroup(group: Ints, keys: Sequence[Key]) -> Groups:
    """Without the keys that no row has."""
    used = group_by(Coded(group, list(keys)))
    return Groups(used.group, [key for (key,) in used.keys])


def names_of(trace: Columns, rows: Ints) -> Coded:
    """The events' names, and None for NO_ROW."""
    names = gather(trace.events.name, rows)
    names += 1
    if rows.min(initial=0) < 0:
        names[rows < 0] = 0
    code, used = number_distinct(names, int(names.max(initial=0)) + 1, out=names)
    if 0 not in used[:1]:  # None has the first code
        code += 1
    return Coded(code, [None, *trace.strings(used[used > 0] - 1)])


def recoded(coded: Coded, change: Callable[[Any], Hashable], *, in_place: bool = False) -> Coded:
    """Changes each known value. Those that become equal get one code.

    With `in_place`, codes of 32 bits are overwritten, so `coded` is of no more use.
    """
    codes: dict[Hashable, int] = {None: 0}
    new = [0, *(codes.setdefault(change(value), len(codes)) for value in coded.values[1:])]
    is_reused = in_place and coded.code.dtype == np.int32 and coded.code.flags.carray
    out = coded.code if is_reused else None
    return Coded(gather(np.array(new, np.int32), coded.code, out), list(codes))


def ratio(part: Array, whole: Array) -> Floats:
    """Unknown where the whole is 0."""
    quotient: Floats = np.divide(part, whole, out=np.full(len(part), np.nan), where=whole != 0)
    return quotient


def operator_names(trace: Columns, rows: Ints) -> Coded:
    return recoded(names_of(trace, rows), without_step_number, in_place=True)


def operator_name_codes(trace: Columns) -> Coded:
    """`operator_names` of all calls, as a code for each of the strings up to their last name."""
    events = trace.events

    def used_in(block: slice) -> Ints:
        names = events.name[block].compress(is_kind(events.kind[block], OPERATORS))
        return np.flatnonzero(mark_used(names, int(names.max(initial=0)) + 1))

    used = np.unique(np.concatenate(list(map_blocks(used_in, len(events.kind)))))
    each = Coded(np.arange(1, len(used) + 1), [None, *trace.strings(used)])
    code = np.zeros(used.max(initial=0) + 1, np.int32)
    code[used], names = recoded(each, without_step_number)
    return Coded(code, names)


class Tally:
    """Sums by key over any number of traces, with each key's slowest call. It keeps no trace."""

    def __init__(self) -> None:
        self._positions: dict[Key, int] = {}
        self._sums: dict[str, Floats] = {}
        self._files: list[str] = []
        self._slowest = np.empty((0, 4), np.int64)  # time, file, start and event

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, name: str) -> Floats:
        """Each key's sum. Whole numbers are exact up to 2^53, which is 104 days in ns."""
        sums = self._sums.get(name, np.empty(0))
        return np.append(sums, np.zeros(len(self) - len(sums)))

    def add(
        self,
        file: str,
        events: Events,
        rows: Ints,
        groups: Groups,
        time_ns: Ints,
        sums: Mapping[str, Array],
    ) -> Ints:
        """Counts the rows as "calls", and finds the slowest by `time_ns`. Returns their keys."""
        group, keys = groups
        known = self._positions
        position = np.array([known.setdefault(key, len(known)) for key in keys], np.int64)
        totals: dict[str, Array] = {n: float_sum_by(group, sums[n], len(keys)) for n in sums}
        if "calls" not in totals:
            totals["calls"] = np.bincount(group, minlength=len(keys))
        for name, total in totals.items():
            self._sums[name] = self[name]
            self._sums[name][position] += total
        slowest = argmax_by(group, time_ns, len(keys))
        event, file_number = rows[slowest], np.full(len(keys), len(self._files))
        found = np.column_stack([time_ns[slowest], file_number, events.start_ns[event], event])
        self._files.append(file)
        self._slowest = np.vstack([self._slowest, np.full((len(self) - len(self._slowest), 4), -1)])
        is_slower = time_ns[slowest] > self._slowest[position, 0]
        self._slowest[position[is_slower]] = found[is_slower]
        return position[group]

    def cells(self, *key_names: str) -> Cells:
        """A column for each part of the key, the calls, and where the slowest call is."""
        slowest_ns, file, start_ns, event = self._slowest.T
        cells: Cells = {n: [key[at] for key in self._positions] for at, n in enumerate(key_names)}
        cells |= {"calls": self["calls"].astype(np.int64), "slowest_ns": slowest_ns}
        files = [self._files[number] for number in file.tolist()]
        return cells | {"file": files, "start_ns": start_ns, "event_id": event}
