"""One device's memory in a scope: its levels, its blocks, and the operators that allocate them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tb_plugin.backend.analysis.call_profile import modules_of
from tb_plugin.backend.analysis.call_tree_kinds import class_of
from tb_plugin.backend.analysis.columns import names_match
from tb_plugin.backend.analysis.grouping import Cells, operator_names, recoded
from tb_plugin.backend.analysis.ledger import Ledger, keep_ledgers
from tb_plugin.backend.analysis.time_scope import TimeScope
from tb_plugin.backend.files.location import AnyPath
from tb_plugin.backend.model.args import ABSENT, Coded
from tb_plugin.backend.model.trace import OPERATORS, Kind, is_kind
from tb_plugin.backend.model.versions import LEDGER_VERSION
from tb_plugin.backend.store.cache import Cache
from tb_plugin.backend.store.container import ContainerWriter
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import NO_ROW, Array, Bools, Ints, argmax_by, sum_by
from tb_plugin.sampler.counters import CounterLanes
from tb_plugin.sampler.forest import Forest, positions_in
from tb_plugin.sampler.grid import Grid
from tb_plugin.sampler.paths import merge_paths

_OUTSIDE = "(outside operators)"
_ONLY_ALLOCATES = re.compile(r"^aten::(new_)?(empty(_like|_strided|_permuted)?|resize_(as_)?)$")
_CURVE_BUCKETS = 1000


@dataclass(frozen=True)
class DeviceMemory:
    """Entries `first:stop` of the ledger lie in the scope, and so moments `first` to `stop`."""

    scope: TimeScope
    trace: StoredTrace
    cache: Cache
    path: AnyPath
    device: int
    ledger: Ledger
    first: int
    stop: int
    unsized: int  # how many of the trace's memory events are in no ledger

    @cached_property
    def peak(self) -> int:
        """The first moment at which the most is allocated."""
        return self.first + int(self.ledger.allocated_bytes[self.first : self.stop + 1].argmax())

    def levels(self) -> Cells:
        """One row: what is held at the peak and at both ends, and what reached the peak."""
        ledger, first, stop, peak = self.ledger, self.first, self.stop, self.peak
        change_bytes = ledger.change_bytes[first:stop]
        reserved_bytes = ledger.reserved_bytes[first : stop + 1]
        row: Cells = {
            "peak_allocated_bytes": int(ledger.allocated_bytes[peak]),
            "peak_reserved_bytes": int(reserved_bytes.max()) if len(reserved_bytes) else None,
            "first_allocated_bytes": int(ledger.allocated_bytes[first]),
            "last_allocated_bytes": int(ledger.allocated_bytes[stop]),
            "allocations": int(np.count_nonzero(change_bytes > 0)),
            "releases": int(np.count_nonzero(change_bytes < 0)),
            "start_us": self.scope.start_ns / 1000,
        }
        if peak > first:
            [code], names = self._operators(np.array([peak - 1]))
            row |= {"operator": names[code], "event_id": int(ledger.row[peak - 1])}
            row["start_us"] = int(ledger.time_ns[peak - 1]) / 1000
        return row

    def curve(self) -> Cells:
        """A row for each bucket of time with entries, and one of no length for each end."""
        ledger, scope, first, stop = self.ledger, self.scope, self.first, self.stop
        time_ns = ledger.time_ns[first:stop]
        end_ns = max(scope.end_ns, int(time_ns.max(initial=scope.start_ns)) + 1)
        grid, cells = Grid(scope.start_ns, end_ns, _CURVE_BUCKETS), {}
        levels = {"allocated": ledger.allocated_bytes, "reserved": ledger.reserved_bytes}
        for level, at_moment in levels.items():
            if len(held := at_moment[first : stop + 1]):
                lanes = CounterLanes(np.array([0, len(time_ns)]), time_ns, held[1:])
                sample = lanes.sample(0, grid)
                found = {"least": sample.low, "most": sample.high, "last": sample.last}
                for which, readings in found.items():
                    cells[f"{level}_{which}_bytes"] = np.r_[held[0], readings, held[-1]]
        for name, edge in (("start_us", sample.bucket), ("end_us", sample.bucket + 1)):
            edges_ns = np.minimum(grid.edges_ns[edge], scope.end_ns)
            cells[name] = np.r_[scope.start_ns, edges_ns, scope.end_ns] / 1000
        return cells

    def find_blocks(self, at_peak: bool, operator: str | None) -> Ints:
        """Those allocated or released in the scope, or those alive at the peak; largest first."""
        ledger = self.ledger
        blocks = ledger.alive_at(self.peak) if at_peak else ledger.blocks()
        if not at_peak:
            is_released_in = ledger.is_paired[blocks] & self._holds(ledger.neighbour[blocks])
            blocks = blocks[self._holds(blocks) | is_released_in]
        if operator is not None:
            code, names = self._label(blocks, self._operators(blocks), _OUTSIDE)
            blocks = blocks[(names == operator)[code]]
        return blocks[np.argsort(-np.abs(ledger.change_bytes[blocks]), kind="stable")]

    def describe_blocks(self, blocks: Ints) -> Cells:
        ledger, modules = self.ledger, self._modules(blocks)
        change_bytes, address = ledger.change_bytes[blocks], ledger.address[blocks]
        is_allocation, is_paired = change_bytes > 0, ledger.is_paired[blocks]
        own_ns = ledger.time_ns[blocks]
        last_ns = ledger.time_ns[np.where(is_paired, ledger.neighbour[blocks], blocks)]
        code, names = self._label(blocks, self._operators(blocks), _OUTSIDE)
        return {
            "operator": names[code],
            "module": np.array(modules.values, object)[modules.code],
            "bytes": np.abs(change_bytes),
            "start_us": np.where(is_allocation, own_ns / 1000, np.nan),
            "released_us": np.where(is_paired | ~is_allocation, last_ns / 1000, np.nan),
            "lifetime_us": np.where(is_paired, (last_ns - own_ns) / 1000, np.nan),
            "address": np.ma.masked_array(address, address == ABSENT),
            "event_id": ledger.row[blocks],
        }

    def alive_at_peak(self, by_module: bool) -> Cells:
        """By operator or class of module. What no event accounts for is from before the trace."""
        ledger = self.ledger
        blocks = ledger.alive_at(self.peak)[::-1]  # of equal blocks, the latest is the link
        if by_module:
            classes = recoded(self._modules(blocks), class_of)
            code, names = self._label(blocks, classes, "(outside modules)")
        else:
            code, names = self._label(blocks, self._operators(blocks), _OUTSIDE)
        block_bytes = np.abs(ledger.change_bytes[blocks])
        size_bytes = sum_by(code, block_bytes, len(names))
        largest = np.append(ledger.row[blocks], NO_ROW)[argmax_by(code, block_bytes, len(names))]
        unseen_bytes = np.zeros(len(names), np.int64)
        unseen_bytes[-1] = max(0, ledger.allocated_bytes[self.peak] - size_bytes.sum())
        size_bytes += unseen_bytes
        count = np.ma.masked_array(np.bincount(code, minlength=len(names)), unseen_bytes > 0)
        order = np.argsort(-size_bytes, kind="stable")[: np.count_nonzero(size_bytes)]
        return {
            "module" if by_module else "operator": names[order],
            "bytes": size_bytes[order],
            "peak_pct": 100 * size_bytes[order] / max(1, size_bytes.sum()),
            "allocations": count[order],
            "event_id": np.ma.masked_equal(largest[order], NO_ROW),
        }

    def by_operator(self) -> Cells:
        """What each operator allocates and releases; the one that allocates most comes first."""
        events, entries = self.trace.events, slice(self.first, self.stop)
        change_bytes = self.ledger.change_bytes[entries]
        calls = np.flatnonzero(is_kind(events.kind, OPERATORS))
        position = positions_in(calls, len(events.kind))
        # One more call, with no name, stands for what lies outside them all.
        forest = Forest(np.append(position[events.parent[calls]], np.int32(NO_ROW)))
        code, names = operator_names(self.trace, np.append(calls, NO_ROW))
        owner = position[events.parent[self.ledger.row[entries]]] % len(code)
        paths = merge_paths(forest.parent, code)
        is_outermost = paths.forest.is_outermost(paths.label)
        cells: Cells = {"name": np.array([_OUTSIDE, *names[1:]], object)}
        for column, values in (
            ("allocated_{}_bytes", np.maximum(change_bytes, 0)),
            ("allocations_{}", change_bytes > 0),
            ("net_{}_bytes", change_bytes),
        ):
            own = sum_by(paths.of_node[owner], values, len(paths.label))
            total = paths.forest.subtree_sums(own) * is_outermost
            cells[column.format("self")] = sum_by(paths.label, own, len(names))
            cells[column.format("total")] = sum_by(paths.label, total, len(names))

        # A release counts as 1 byte, so that a call that only releases still has a row.
        weight = forest.subtree_sums(sum_by(owner, np.maximum(change_bytes, 1), len(code)))
        heaviest, is_outside = argmax_by(code, weight, len(names)), np.arange(len(names)) == 0
        is_counted = self.scope.holds(events, calls) | (weight[:-1] > 0)
        cells["calls"] = np.ma.masked_array(sum_by(code[:-1], is_counted, len(names)), is_outside)
        cells["event_id"] = np.ma.masked_array(np.append(calls, NO_ROW)[heaviest], is_outside)
        order = np.argsort(-cells["allocated_total_bytes"], kind="stable")
        return {name: column[order[weight[heaviest[order]] > 0]] for name, column in cells.items()}

    def _holds(self, entries: Ints) -> Bools:
        return (entries >= self.first) & (entries < self.stop)

    def _operators(self, entries: Ints) -> Coded:
        """The innermost operator around each entry, past those such as aten::empty."""
        events = self.trace.events
        found = events.parent[self.ledger.row[entries]]
        climbing = np.flatnonzero(found != NO_ROW)
        while len(climbing):
            climbing = climbing[names_match(self.trace, found[climbing], _ONLY_ALLOCATES)]
            outer = events.parent[found[climbing]]
            climbing = climbing[(outer != NO_ROW) & (events.kind[outer] == Kind.OPERATOR)]
            found[climbing] = events.parent[found[climbing]]
        return operator_names(self.trace, found)

    def _modules(self, blocks: Ints) -> Coded:
        operators = self.trace.events.parent[self.ledger.row[blocks]]
        rows = np.where(self.ledger.change_bytes[blocks] > 0, operators, NO_ROW)
        return modules_of(self.trace, self.cache, self.path, rows)

    def _label(self, blocks: Ints, owners: Coded, unknown: str) -> tuple[Ints, Array]:
        """Each block's owner, as a position in the names. The last is for earlier blocks."""
        code = np.where(self.ledger.change_bytes[blocks] < 0, len(owners.values), owners.code)
        return code, np.array([unknown, *owners.values[1:], "(before the trace)"], object)


def memory_by_device(scope: TimeScope, cache: Cache, path: AnyPath) -> Iterator[DeviceMemory]:
    """GPUs first. The ledgers are built once and kept in the cache."""
    trace = cache.open(path)

    def write(out: ContainerWriter) -> None:
        ledgers, unsized = keep_ledgers(trace)
        out.add_document("contents", [list(ledgers), unsized])
        for device, ledger in ledgers.items():
            out.add_table(f"{device}", ledger)

    stored = cache.derive(f"ledgers {LEDGER_VERSION}", [path], write, or_in_memory=True)
    devices, unsized = stored.document("contents")
    # A trace's last event may be a release, at its very end.
    start_ns, end_ns = scope.start_ns, scope.end_ns + (scope.end_ns == trace.facts.duration_ns)
    if scope.is_of_steps and scope.window.total_ns:  # the host allocates, wherever steps are timed
        start_ns, end_ns = int(scope.window.start_ns[0]), int(scope.window.end_ns[-1])
    for device in devices:
        ledger = stored.table(f"{device}", Ledger)
        first, stop = np.searchsorted(ledger.time_ns, [start_ns, end_ns]).tolist()
        yield DeviceMemory(scope, trace, cache, path, device, ledger, first, stop, unsized)
